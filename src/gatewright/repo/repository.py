"""This module reads the user's repository, and keeps Gatewright's own refs and notes in it."""

import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from gatewright.errors import GatewrightError
from gatewright.locks import wait_for_lock
from gatewright.repo import batch
from gatewright.repo.disk import read_if_present
from gatewright.repo.git import Git, GitError, split_at_nuls
from gatewright.repo.objects import SYMLINK, is_ancestor, is_id, tree_entries, tree_of, write_commit
from gatewright.repo.remembered import settings_of
from gatewright.repo.text_diffs import with_text

Status = Literal["added", "modified", "deleted"]
OLDEST_GIT = (2, 38)
STATUSES: dict[str, Status] = {"A": "added", "M": "modified", "T": "modified", "D": "deleted"}
DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
_PINNING = threading.Lock()
# These detach HEAD, so that the branch looks unused, and come back to it when they finish.
AWAY_FROM_BRANCH = {
    "rebase-merge/head-name": "rebase",
    "rebase-merge/update-refs": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisect",
}
ON_BRANCH = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "rebase-apply": "`git am`",
}
REF = "refs/notes/gatewright"
REFLOG_MESSAGE = "gatewright: candidate"


@dataclass(frozen=True)
class FileChange:
    """A change is about one file. The counts of lines are None for a binary file."""

    path: str
    status: Status
    added: int | None
    removed: int | None
    is_link: bool = False  # afterwards


@dataclass(frozen=True)
class Repository:
    root: Path
    common_dir: Path
    git_dir: Path
    """Where this worktree keeps its HEAD and index."""

    @classmethod
    def discover(cls, path: Path) -> "Repository":
        questions = ("--is-bare-repository", "--show-toplevel", "--git-common-dir", "--git-dir")
        done = Git(path).run("rev-parse", *questions, ok=(0, 128))
        bare, *places = os.fsdecode(done.stdout).removesuffix("\n").split("\n")
        if done.returncode == 0:
            return cls(*((path / place).resolve() for place in places))
        if bare == "true":
            raise GatewrightError(f"{path} is a bare repository.", "Run this in a clone or a worktree of it.")
        if bare == "false":
            raise GatewrightError(f"{path} is inside a git directory.", "Run this among the project's files.")
        if b"not a git repository" in done.stderr:
            remedy = "Run this in your project, or start one with `git init` and a first commit."
            raise GatewrightError(f"{path} is not in a git repository.", remedy)
        raise GitError(f"Opening {path}", done.stderr)

    @property
    def git(self) -> Git:
        return Git(self.root)

    @cached_property
    def state_dir(self) -> Path:
        return self.common_dir / "gatewright"

    def settings(self) -> dict[str, str]:
        return settings_of(self.git, self.common_dir, self.git_dir)

    def require_git_version(self) -> None:
        git_version(self.root)

    def identity(self) -> str:
        return identity_in(self.root)

    def head(self) -> str | None:
        return self.git.text("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1)) or None

    def current_branch(self) -> str | None:
        return self.git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)).removeprefix("refs/heads/") or None

    def branches(self) -> list[str]:
        return [ref.removeprefix("refs/heads/") for ref in self.git.refs("refs/heads")]

    def tip(self, branch: str) -> str | None:
        return self.git.look_up(f"refs/heads/{branch}")

    def contains(self, branch: str, commit: str) -> bool:
        return is_ancestor(self.git, commit, f"refs/heads/{branch}")

    def resolved(self, commit: str) -> str:
        return commit if is_id(commit) else self.git.text("rev-parse", "--verify", f"{commit}^{{commit}}")

    def tree(self, commit: str) -> str:
        return tree_of(self.git, commit)

    def is_dirty(self, apart_from: Collection[str] = ()) -> bool:
        """Return whether anything is staged, edited or untracked."""
        entries = self.git.fields("status", "-z", "--porcelain", "--no-renames", "--untracked-files=normal")
        paths = {entry[3:] for entry in entries}
        # Git names only the folder if nothing in it is tracked.
        if folders := {path for path in paths if path.endswith("/") and any(a.startswith(path) for a in apart_from)}:
            inside = self.git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *folders)
            paths = (paths - folders) | set(inside)
        return not paths.issubset(apart_from)

    def files(self, commit: str) -> list[str]:
        return list(tree_entries(self.git, commit))

    def ignores(self, path: str) -> bool:
        """Return whether an ignore rule of the user's checkout covers the path."""
        git = self.git.with_variables(GIT_LITERAL_PATHSPECS="0")  # check-ignore refuses the setting.
        return git.succeeds("check-ignore", "--quiet", "--", path)

    def files_at(self, commit: str, names: Iterable[str]) -> list[str]:
        """Return the commit's files that are at one of these paths, or in a folder there."""
        return [path for name in names for path in tree_entries(self.git, commit).at(name.rstrip("/"))]

    def read(self, commit: str, path: str) -> bytes | None:
        if ".." in path.split("/"):
            return None
        answer = batch.cat_file(self.git, "--batch=%(objecttype)", [f"{commit}:{path}"])
        kind, _, content = answer.partition(b"\n")
        return content[:-1] if kind == b"blob" else None

    def subjects(self, commit: str, count: int) -> list[str]:
        """Return the latest commits' subjects, newest first. Git words those of merges, so they are left out."""
        return list(_subjects(self, self.resolved(commit), count))

    def changes(self, old: str, new: str) -> list[FileChange]:
        return list(_changes(self, self.tree(old), self.tree(new)))

    def diff(self, old: str, new: str) -> bytes:
        patch = batch.diff_trees(self.git, (*DIFF, "--patch", "--find-renames"), self.tree(old), self.tree(new))
        return with_text(self.git, patch)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Make a work-in-progress commit, which is unsigned and seen by no hook."""
        return write_commit(self.git, tree, parents, message)

    def keep(self, name: str, commit: str, last: str | None = None) -> None:
        """Make a run's candidate reachable, and show it on the run's branch unless the user has taken that over.

        `last` is what was kept before, if anything was. Nothing has to be looked up unless that is wrong.
        """
        if not self._is_in_use(f"gatewright/{name}"):
            with suppress(GitError):
                return self._write_refs(dict.fromkeys(_run_refs(name), last), commit)
        return self._set_run_refs(name, commit)

    def pin(self, name: str, commit: str) -> None:
        """Make a commit reachable before any event names it. Parallel writers each have one that is on no branch."""
        ref = f"refs/gatewright-work/{name}/{commit}"
        with _PINNING:  # agents from whom the same files are hidden all pin the same commit
            (self.common_dir / f"{ref}.lock").unlink(missing_ok=True)  # left by a predecessor that was killed
            batch.update_refs(self.git, REFLOG_MESSAGE, f"update {ref} {commit}\n")

    def merge_base(self, one: str, other: str) -> str:
        return self.git.text("merge-base", one, other)

    def forget(self, name: str) -> None:
        self._write_refs(dict(self.git.refs(f"refs/gatewright-work/{name}/")), None)
        self._set_run_refs(name, None)

    def _set_run_refs(self, name: str, commit: str | None) -> None:
        private, branch = _run_refs(name)
        kept, shown = self.git.look_up(private), self.git.look_up(branch)
        if kept == shown == commit:
            return None
        ours = shown in (None, kept) or is_ancestor(self.git, branch, commit or private)
        if ours and not self._is_in_use(f"gatewright/{name}"):
            try:
                return self._write_refs({private: kept, branch: shown}, commit)
            except GitError:
                pass  # The user has just moved the branch, or has one whose name is in the way.
        return self._write_refs({private: kept}, commit)

    def _is_in_use(self, branch: str) -> bool:
        return bool(checkouts_of(self.git, self.common_dir, branch) or operation_holding(self.common_dir, branch))

    def _write_refs(self, expected: dict[str, str | None], commit: str | None) -> None:
        commands = []
        for ref, old in expected.items():
            lock = self.common_dir / f"{ref}.lock"
            if lock.exists():  # One process writes a run's refs, so this is from a predecessor that was killed.
                lock.unlink(missing_ok=True)
            if commit:
                commands.append(f"update {ref} {commit} {old}\n" if old else f"create {ref} {commit}\n")
            elif old:
                commands.append(f"delete {ref} {old}\n")
        batch.update_refs(self.git, REFLOG_MESSAGE, "".join(commands))


def _run_refs(name: str) -> tuple[str, str]:
    return f"refs/gatewright-runs/{name}", f"refs/heads/gatewright/{name}"


def git_version(folder: Path) -> str:
    version = Git(folder).text("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise GatewrightError(f"{version} is too old.", "Install git 2.38 or newer.")
    return version


def identity_in(folder: Path) -> str:
    git = Git(folder).with_config("user.useConfigOnly=true")
    author, committer = (git.text("var", f"GIT_{role}_IDENT", ok=(0, 128)) for role in ("AUTHOR", "COMMITTER"))
    if not author or not committer or "<>" in author:
        raise GatewrightError(
            "Git does not know who you are, and commits are made in your name.",
            'Run `git config --global user.name "Your Name"` and `git config --global user.email you@example.com`.',
        )
    return author.rsplit(" ", 2)[0]


@lru_cache(maxsize=16)  # each builder of a run is shown the same ones
def _subjects(repo: Repository, commit: str, count: int) -> list[str]:
    options = ("--no-commit-header", "--no-merges", "--format=%s", f"--max-count={count}")
    lines = repo.git.run("rev-list", *options, commit, "--").stdout.splitlines()
    return [line.decode(errors="replace") for line in lines]


@lru_cache(maxsize=64)  # each step of a round asks about the same change
def _changes(repo: Repository, old_tree: str, new_tree: str) -> list[FileChange]:
    output = batch.diff_trees(repo.git, (*DIFF, "-z", "--no-renames", "--raw", "--numstat"), old_tree, new_tree)
    fields = split_at_nuls(output)
    end_of_raw = len(fields) // 3 * 2  # Each file has two raw fields, and one of counts after all of those.
    return [_file_change(*pair) for pair in zip(fields[:end_of_raw:2], fields[end_of_raw:], strict=True)]


def _file_change(raw: str, counts: str) -> FileChange:
    added, removed, path = counts.split("\t", 2)
    status, is_link = STATUSES[raw[-1]], raw.split()[1] == SYMLINK
    if added == "-":
        return FileChange(path, status, None, None, is_link)
    return FileChange(path, status, int(added), int(removed), is_link)


# Who is using a branch


def checkouts_of(git: Git, common_dir: Path, branch: str) -> list[Path]:
    """Return the worktrees that have the branch checked out, leaving out those that were deleted."""
    if all(_is_elsewhere(git_dir, common_dir, branch) for git_dir in _git_dirs(common_dir)):
        return []
    records = git.text("worktree", "list", "--porcelain", "-z").split("\0\0")
    worktrees = [dict(line.partition(" ")[::2] for line in record.split("\0")) for record in records]
    return [Path(w["worktree"]) for w in worktrees if w.get("branch") == f"refs/heads/{branch}" and "prunable" not in w]


def operation_holding(common_dir: Path, branch: str) -> str | None:
    """Return the rebase or bisect, in any worktree, that will come back to the branch."""
    for git_dir in _git_dirs(common_dir):
        for name, operation in AWAY_FROM_BRANCH.items():
            if {branch, f"refs/heads/{branch}"} & set(os.fsdecode(read_if_present(git_dir / name)).split("\n")):
                return operation
    return None


def operation_in(git_dir: Path) -> str | None:
    return next((operation for name, operation in ON_BRANCH.items() if (git_dir / name).exists()), None)


def _git_dirs(common_dir: Path) -> tuple[Path, ...]:
    return (common_dir, *common_dir.glob("worktrees/*"))


def _is_elsewhere(git_dir: Path, common_dir: Path, branch: str) -> bool:
    """Return whether its HEAD plainly names another branch.

    Only git can read a reftable, or follow a symbolic branch.
    """
    ref = os.fsdecode(read_if_present(git_dir / "HEAD")).strip().removeprefix("ref: ")
    is_plain = ref.startswith("refs/heads/") and not (common_dir / "reftable").exists()
    return is_plain and ref != f"refs/heads/{branch}" and not read_if_present(common_dir / ref).startswith(b"ref:")


# Receipts, as git notes under their own ref, and the commits that they are about


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: list[str]
    message: str


def write_note(repo: Repository, commit: str, text: bytes) -> None:
    # `git notes` does not check that the ref is where it found it, so two landings at once would lose a note.
    with wait_for_lock(repo.state_dir / "locks" / ".notes") as lock:
        (repo.common_dir / f"{REF}.lock").unlink(missing_ok=True)  # left by a predecessor that was killed
        git = repo.git.with_config("user.useConfigOnly=true")
        replace(git, locks=(lock.fileno(),)).run(
            "notes", "--ref", REF, "add", "--force", "--file=-", commit, stdin=text
        )


def read_note(repo: Repository, commit: str) -> bytes | None:
    done = repo.git.run("notes", "--ref", REF, "show", commit, ok=(0, 1))
    return None if done.returncode else done.stdout


def find_commit(repo: Repository, revision: str) -> Commit | None:
    commit = repo.git.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", ok=(0, 1))
    if not commit:
        return None
    # The object itself, since a shallow clone hides the parents of its oldest commits.
    headers, _, message = repo.git.text("cat-file", "commit", commit).partition("\n\n")
    fields = [line.partition(" ")[::2] for line in headers.split("\n")]
    return Commit(commit, dict(fields)["tree"], [value for key, value in fields if key == "parent"], message)


def line_of_descent(repo: Repository, tip: str, base: str) -> Iterator[Commit]:
    """Yield the first parents from the tip down to the base, without it. It ends early where the history does."""
    while tip != base and (commit := find_commit(repo, tip)):
        yield commit
        tip = commit.parents[0] if commit.parents else base


def mentioning(repo: Repository, text: str) -> Iterator[Commit]:
    """Yield the commits whose message has this text, newest first: those behind HEAD, and then those on any branch."""
    for starts in (["HEAD"], ["--branches", "--remotes"]):
        found = repo.git.text("rev-list", "--fixed-strings", f"--grep={text}", *starts, "--", ok=(0, 128)).split()
        yield from filter(None, (find_commit(repo, each) for each in found))
