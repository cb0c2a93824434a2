"""This module replays a change on a target that has moved, without touching any checkout."""

import hashlib
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gatewright.repo import batch, landing, repository
from gatewright.repo.git import Git, nul_separated, split_at_nuls
from gatewright.repo.lender import Lender
from gatewright.repo.objects import TreeEntry, contents, is_ancestor, put_in_index, tree_entries
from gatewright.repo.repository import DIFF, Repository

MERGE_SETTINGS = (
    "diff.algorithm=histogram",
    "merge.conflictStyle=merge",
    "merge.default=text",
    "merge.directoryRenames=false",
    "merge.renameLimit=7000",
    "merge.renames=true",
    "merge.renormalize=false",
)
# Only our own labels count, so that a file may hold examples of conflict markers.
MARKER = re.compile(rb"^(<{3,} target|>{3,} candidate)\b", re.MULTILINE)


@dataclass(frozen=True)
class RebaseResult:
    tree: str
    conflicts: tuple[str, ...]
    overlap: bool
    """The target changed a file that the candidate changed too."""


def rebase(repo: Repository, base: str, candidate: str, tip: str) -> RebaseResult:
    """Replay the change from base to candidate on tip, however tip is related to base."""
    if tip == base:
        return RebaseResult(repo.tree(candidate), (), overlap=False)
    lender = Lender.of(repo)
    lender.fetch_files(base, candidate, tip)
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        git_dir, work_tree = Path(scratch, "git"), Path(scratch, "files")
        lender.make_engine_dir(git_dir)
        _write_attributes(repo.git, tip, work_tree)
        # Git 2.38 cannot be told the merge base, so it is given a history that has no other.
        objects = git_dir / "objects"
        ancestor = _write_temporary_commit(objects, repo.tree(base))
        for label, commit in (("target", tip), ("candidate", candidate)):
            (git_dir / "refs/heads" / label).write_text(_write_temporary_commit(objects, repo.tree(commit), ancestor))
        git = lender.engine_git(git_dir, work_tree).with_config(*MERGE_SETTINGS)
        git = git.with_variables(GIT_ALTERNATE_OBJECT_DIRECTORIES="../git/objects")  # a full path might have a colon
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        tree, *conflicts = git.fields("merge-tree", *options, "target", "candidate", ok=(0, 1))
    overlap = not changed_between(repo, base, tip).isdisjoint(change.path for change in repo.changes(base, candidate))
    return RebaseResult(tree, tuple(conflicts), overlap)


def still_conflicted(repo: Repository, commit: str, paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if MARKER.search(repo.read(commit, path) or b""))


def _write_attributes(git: Git, commit: str, work_tree: Path) -> None:
    """Write out the commit's .gitattributes, since git looks on disk for attributes such as `merge=union`."""
    work_tree.mkdir()
    for path, content in contents(git, tree_entries(git, commit).named(".gitattributes")).items():
        if ".." not in path.split("/"):
            (work_tree / path).parent.mkdir(parents=True, exist_ok=True)
            (work_tree / path).write_bytes(content)


def _write_temporary_commit(objects: Path, tree: str, *parents: str) -> str:
    """Write a commit as git stores one, and return its id. Starting git for it would take longer than the merge."""
    person = "Gatewright <gatewright@localhost> 0 +0000"
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {person}", f"committer {person}"]
    body = "\n".join([*lines, "", ""]).encode()
    content = b"commit %d\0%b" % (len(body), body)
    commit = hashlib.new("sha1" if len(tree) == 40 else "sha256", content, usedforsecurity=False).hexdigest()
    (objects / commit[:2]).mkdir(parents=True, exist_ok=True)
    (objects / commit[:2] / commit[2:]).write_bytes(zlib.compress(content))
    return commit


def changed_between(repo: Repository, old: str, new: str) -> set[str]:
    """Return the paths that differ. Unlike `Repository.changes`, this reads no file of a target that has moved far."""
    output = batch.diff_trees(repo.git, (*DIFF, "-z", "--name-only"), repo.tree(old), repo.tree(new))
    return set(split_at_nuls(output))


# Trees that differ from another in a few files, and a program's commits on a target that has moved


def replay_series(
    repo: Repository,
    commits: Sequence[str],
    tip: str,
    outcome: str,
    amend: Callable[[repository.Commit, str, str], str],
) -> str:
    """Replay commits on the tip, and return the last. A file that conflicts is taken as it is in `outcome`.

    `amend` has the last word on each tree. It is given the commit, that tree and the new parent.
    """
    for commit in filter(None, (repository.find_commit(repo, each) for each in commits)):
        if commit.parents == [tip]:
            tip = commit.id
            continue
        if is_ancestor(repo.git, commit.id, tip):  # somebody has merged it by hand
            continue
        merged = rebase(repo, commit.parents[0], commit.id, tip)
        tree = amend(commit, with_files_of(repo, merged.tree, outcome, merged.conflicts), tip)
        if tree != repo.tree(tip):
            tip = landing.seal(repo, tree, tip, commit.message)
    return tip


def with_files_of(repo: Repository, tree: str, other: str, paths: Sequence[str]) -> str:
    """Return the tree with these paths as `other` has them."""
    if not paths:
        return tree
    return with_entries(repo, tree, paths, tree_entries(repo.git, other, *paths))


def with_content(repo: Repository, tree: str, path: str, content: bytes) -> str:
    blob = repo.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
    return with_entries(repo, tree, [path], {path: TreeEntry(tree_entries(repo.git, tree, path)[path].mode, blob)})


def with_entries(repo: Repository, tree: str, removed: Sequence[str], added: Mapping[str, TreeEntry]) -> str:
    with index_of(repo, tree) as git:
        git.run("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(removed))
        put_in_index(git, added)
        return git.text("write-tree")


def with_patch(repo: Repository, tree: str, patch: bytes) -> str:
    """Return the tree with the patch applied. Raise GitError if it does not apply."""
    with index_of(repo, tree) as git:
        git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return git.text("write-tree")


@contextmanager
def index_of(repo: Repository, tree: str) -> Iterator[Git]:
    """Yield a git that has an index of its own, which holds the tree."""
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        git = repo.git.with_variables(GIT_INDEX_FILE=Path(scratch, "index"))
        git = git.with_config("core.splitIndex=false", "core.sparseCheckout=false")
        git.run("read-tree", tree)
        yield git
