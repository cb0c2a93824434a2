"""This module makes private git directories that borrow the objects of a repository, and have no way to change it.

They are written by hand: that is several times quicker than `git init`, and `clone --shared` does not share with a
shallow source.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from gatewright.repo.disk import read_if_present, remove
from gatewright.repo.git import Git
from gatewright.repo.remembered import refs_of, settings_of
from gatewright.repo.repository import Repository

# The settings that decide what is ignored, and how a blob differs from its file.
SHARED_SETTINGS = (
    "core.attributesfile", "core.autocrlf", "core.eol", "core.excludesfile", "core.precomposeunicode",
    "core.sharedrepository", "extensions.objectformat", "filter.",
)  # fmt: skip
# Whatever the user's global settings say, the index is one plain file and every change on disk is noticed.
FIXED_SETTINGS = {
    "core.bare": "false",
    "core.checkstat": "default",
    "core.filemode": "true",
    "core.fsmonitor": "false",
    "core.ignorestat": "false",
    "core.sparsecheckout": "false",
    "core.splitindex": "false",
    "core.symlinks": "true",
    "core.trustctime": "true",
    "core.untrackedcache": "false",
    "gc.auto": "0",
}
UNNAMED = "work"  # the branch of a git directory that stands for no run, such as a submodule's
HEADS = "refs/heads/"
REMOTES = "refs/remotes/"
USUAL_DEFAULTS = ("main", "master")


class Branches(Struct, frozen=True):
    current: str
    target: str
    base: str  # a commit


@dataclass(frozen=True)
class Lender:
    """A lender is the user's repository, or one of its submodules."""

    git: Git
    root: Path
    common_dir: Path
    git_dir: Path
    _config: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, repo: Repository) -> "Lender":
        return cls(repo.git, repo.root, repo.common_dir, repo.git_dir)

    @property
    def objects(self) -> Path:
        return self.common_dir / "objects"

    @property
    def config(self) -> dict[str, str]:
        # Not a cached_property, which before Python 3.12 would have all steps take turns at this call to git.
        if not self._config:
            self._config.update(settings_of(self.git, self.common_dir, self.git_dir))
        return self._config

    def fetch_files(self, *commits: str) -> None:
        """Fetch these commits' files in a partial clone, since a borrower has no remote to fetch from."""
        remotes = [key[7:-9] for key, on in self.config.items() if key.endswith(".promisor") and on == "true"]
        remote = self.config.get("extensions.partialclone") or next(iter(remotes), None)
        asked: list[str] = []
        # A missing tree hides the blobs in it, which makes for a second round.
        while remote and (missing := self._missing(commits)) and missing != asked:
            options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none", "--stdin")
            git = self.git.with_config("fetch.negotiationAlgorithm=noop")
            git.run("fetch", remote, *options, stdin="\n".join(missing).encode())
            asked = missing

    def _missing(self, commits: Iterable[str]) -> list[str]:
        listing = self.git.text("rev-list", "--objects", "--no-walk", "--no-object-names", "--missing=print", *commits)
        return [line[1:] for line in listing.split() if line.startswith("?")]

    def submodule(self, name: str, path: str, commit: str) -> "Lender | None":
        """Return the user's local repository of a submodule, if there is one that has the commit."""
        places = [self.git_dir / "modules" / name, self.common_dir / "modules" / name, self.root / path / ".git"]
        for place in filter(Path.is_dir, places):
            git = Git(place).with_variables(GIT_DIR=place, GIT_WORK_TREE=place)
            if git.succeeds("cat-file", "-e", commit):
                return Lender(git, self.root / path, place, place)
        return None

    def make_engine_dir(self, git_dir: Path) -> bool:
        """Make or update a git directory for `engine_git`. Returns whether its settings changed."""
        return self._make_git_dir(git_dir, UNNAMED, {"lfs.storage": str(self.common_dir / "lfs")})

    def make_agent_dir(self, git_dir: Path, branches: Branches, index: Path, ignored: Iterable[str]) -> None:
        """Replace a workspace's `.git` with one that has no objects or refs yet. What is done in it stays in it."""
        remove(git_dir)
        settings = {"commit.gpgsign": "false", "tag.gpgsign": "false"}
        settings |= self._identity() | remote_settings(branches, self.config)
        self._make_git_dir(git_dir, branches.current, settings)
        (git_dir / "hooks").mkdir()
        (git_dir / "objects/info").mkdir(parents=True)
        with (git_dir / "info/exclude").open("ab") as file:
            file.write(os.fsencode("".join(f"\n{pattern}" for pattern in ignored) + "\n"))
        shutil.copy2(index, git_dir / "index")  # Without its time, the copy would hide a same-size edit.

    def lend_history(self, git_dir: Path) -> None:
        """Give a workspace's `.git` every object."""
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(self.objects) + b"\n")
        if shallow := read_if_present(self.common_dir / "shallow"):
            (git_dir / "shallow").write_bytes(shallow)

    def write_refs(self, git_dir: Path, branches: Branches, head: str, *, has_history: bool) -> None:
        """Give a workspace's `.git` its branches, and if it has the objects for them, the user's tags and the like."""
        defaults = (HEADS + name for name in USUAL_DEFAULTS)
        users = refs_of(self.git, self.common_dir, ["refs/tags", REMOTES, *defaults]) if has_history else {}
        refs = refs_for(branches, head, self.config, users)
        (git_dir / "packed-refs").write_bytes(os.fsencode("".join(f"{id} {ref}\n" for ref, id in refs.items())))
        (git_dir / REMOTES / "origin").mkdir(parents=True)
        (git_dir / REMOTES / "origin/HEAD").write_bytes(os.fsencode(f"ref: {default_branch(branches, refs)}\n"))

    def _identity(self) -> dict[str, str]:
        found = {
            key: os.environ.get(variable) or self.config.get(key)
            for key, variable in (("user.name", "GIT_AUTHOR_NAME"), ("user.email", "GIT_AUTHOR_EMAIL"))
        }
        return {key: value for key, value in found.items() if value}

    def _make_git_dir(self, git_dir: Path, branch: str, extra: Mapping[str, str]) -> bool:
        for folder in ("refs/heads", "info"):
            (git_dir / folder).mkdir(parents=True, exist_ok=True)
        _update(git_dir / "HEAD", os.fsencode(f"ref: {HEADS}{branch}\n"))
        _update(git_dir / "info/exclude", read_if_present(self.common_dir / "info/exclude"))
        settings = {key: value for key, value in self.config.items() if key.startswith(SHARED_SETTINGS)}
        settings["core.repositoryformatversion"] = "1" if "extensions.objectformat" in settings else "0"
        settings["core.ignorecase"] = "true" if (git_dir / "head").exists() else "false"
        new_config = _update(git_dir / "config", _config_file({**settings, **FIXED_SETTINGS, **extra}))
        new_attributes = _update(git_dir / "info/attributes", read_if_present(self.common_dir / "info/attributes"))
        return new_config or new_attributes

    def engine_git(self, git_dir: Path, work_tree: Path) -> Git:
        """Return a git that writes to the lender's objects, and never looks at the work tree's own `.git`."""
        git = Git(work_tree).with_variables(GIT_DIR=git_dir, GIT_WORK_TREE=work_tree)
        return git.with_variables(GIT_OBJECT_DIRECTORY=self.objects)


def _update(path: Path, content: bytes) -> bool:
    differs = read_if_present(path) != content
    if differs:
        path.write_bytes(content)
    return differs


def _config_file(settings: Mapping[str, str]) -> bytes:
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


# The branches of a workspace's `.git`
#
# A project's tools expect those of a clone: `git diff main...HEAD`, `nx affected` and `diff-cover` all measure a change
# against the target or its upstream. In a workspace both are at the base, however far the user's own have moved since.


def refs_for(branches: Branches, head: str, config: Mapping[str, str], users: Mapping[str, str]) -> dict[str, str]:
    """Return the commit of each ref. `users` holds the user's own refs, of which the local branches mostly stay out."""
    refs = {ref: commit for ref, commit in users.items() if _is_shared(ref)}
    # Work on a feature branch is often compared with the default branch.
    for name in USUAL_DEFAULTS:
        if commit := users.get(HEADS + name):
            refs[HEADS + name] = commit
            refs.setdefault(f"{REMOTES}origin/{name}", commit)
    remote, upstream = _upstream(branches.target, config)
    for ref in (HEADS + branches.target, f"{REMOTES}origin/{branches.target}", f"{REMOTES}{remote}/{upstream}"):
        refs[ref] = branches.base
    refs[HEADS + branches.current] = head
    return refs


def default_branch(branches: Branches, refs: Mapping[str, str]) -> str:
    """Return the ref that `origin/HEAD` stands for."""
    candidates = (f"{REMOTES}origin/{name}" for name in (*USUAL_DEFAULTS, branches.target))
    return next(ref for ref in candidates if ref in refs)


def remote_settings(branches: Branches, config: Mapping[str, str]) -> dict[str, str]:
    """Return settings under which `@{upstream}` and `git fetch origin main` work, and no push does."""
    remote, upstream = _upstream(branches.target, config)
    settings = {}
    for name in dict.fromkeys(["origin", remote]):
        settings[f"remote.{name}.url"] = "."
        settings[f"remote.{name}.pushurl"] = "/dev/null/a-workspace-cannot-push"
        settings[f"remote.{name}.fetch"] = f"+{HEADS}*:{REMOTES}{name}/*"
    for name in (branches.current, branches.target):
        settings[f"branch.{name}.remote"] = remote
        settings[f"branch.{name}.merge"] = HEADS + upstream
    return settings


def _upstream(branch: str, config: Mapping[str, str]) -> tuple[str, str]:
    """Return the remote and the branch that this one tracks, or those that it would track in a clone."""
    remote = config.get(f"branch.{branch}.remote", "")
    if f"remote.{remote}.url" not in config:
        return "origin", branch
    return remote, config.get(f"branch.{branch}.merge", branch).removeprefix(HEADS)


def _is_shared(ref: str) -> bool:
    if ref.startswith(REMOTES):
        return not ref.endswith("/HEAD")
    return not ref.startswith(HEADS)
