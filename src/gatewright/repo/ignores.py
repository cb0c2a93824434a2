"""This module lists what is never part of a change, as gitignore patterns."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.git import Git
from gatewright.repo.objects import Listing, contents

DROPPINGS = (
    "__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".venv/", "*.egg-info/",
    ".nyc_output/", ".coverage", "/coverage.xml", ".tox/", ".nox/", ".hypothesis/", ".eslintcache", ".DS_Store",
)  # fmt: skip
_DROPPING = re.compile(
    "|".join(
        ("^" if pattern.startswith("/") else "(?:^|/)")
        + re.escape(pattern.lstrip("/")).replace(r"\*", "[^/]*")
        + ("" if pattern.endswith("/") else "(?:/|$)")
        for pattern in DROPPINGS
    )
)
# Folders such as `coverage`, `target` and `env` may be somebody's source, so they are known by a file inside them.
_TELLTALE = re.compile(
    r"""
    (.+)/CACHEDIR\.TAG
    | ([^/]+)/pyvenv\.cfg
    | ((?:.+/)?coverage)/
      (?: coverage-(?:final|summary)\.json | lcov\.info | clover\.xml | cobertura-coverage\.xml | prettify\.js
        | tmp/coverage-[\d-]+\.json )
    """,
    re.VERBOSE,
)
READ_BY_GIT = (".gitignore", ".gitattributes", ".gitmodules")


def is_dropping(path: str) -> bool:
    """Say whether `DROPPINGS` matches the path or a folder above it. A folder's path ends in a slash."""
    return _DROPPING.search(path) is not None


def without_tool_output(new_files: list[str], tracked: Iterable[str]) -> list[str]:
    """Leave out the new folders that a compiler, an installer or a coverage tool has filled."""
    folders = {
        folder for path in new_files if (sign := _TELLTALE.fullmatch(path)) for folder in sign.groups() if folder
    }
    if folders:
        folders -= disk.folders_of(tracked)
    return [path for path in new_files if not disk.is_within(path, folders)]


def exactly(path: str) -> str:
    # A pattern is one line, so a line break in a name can only be matched by a wildcard.
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", path))


def rules_of(git: Git, tree: Listing) -> bytes:
    """Return all of a tree's .gitignore files as one, with the deeper ones last so that they still win."""
    files = contents(git, tree.named(".gitignore"))
    outermost_first = sorted(files, key=lambda path: path.count("/"))
    return os.fsencode("".join(f"{rule}\n" for path in outermost_first for rule in _from_root(path, files[path])))


def _from_root(path: str, content: bytes) -> Iterator[str]:
    folder = exactly(path.removesuffix(".gitignore"))
    for line in re.split(r"\r?\n", os.fsdecode(content).removeprefix("\ufeff")):
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if pattern.strip("/ ") and not line.startswith("#"):
            anchored = "/" in pattern.rstrip(" ").removesuffix("/")
            yield negation + folder + (pattern.removeprefix("/") if anchored else f"**/{pattern}")


# Walking a checkout's folders before git does, since git waits for ever if it opens a named pipe
#
# The same walk finds the ignored files and the nested repositories, which would each take another call to git.


@dataclass(frozen=True)
class Scan:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # those that it has looked into
    unreadable: list[str] = field(default_factory=list)  # folders. Git cannot read those either
    special: list[str] = field(default_factory=list)  # pipes, sockets and devices
    repositories: list[str] = field(default_factory=list)  # the folders that have a `.git` folder

    def has_only(self, tracked: Listing) -> bool:
        """Return whether nothing is untracked, so that git need not walk the folders again to look for it."""
        if self.special or self.unreadable:
            return False
        return tracked.folders.issuperset(self.folders) and all(map(tracked.keys().__contains__, self.files))


def scan(root: Path, spared: Iterable[str] = (), tracked_folders: Container[str] = (), start: str = "") -> Scan:
    """List what is under `root`, or its folder `start`, apart from droppings, spared paths and its own `.git`."""
    found, skipped = Scan(), {".git", *(path.rstrip("/") for path in spared)}
    pending = [f"{start}/" if start else ""]
    while pending:
        folder = pending.pop()
        try:
            entries = list(os.scandir(f"{root}/{folder}"))
        except OSError:
            found.unreadable.append(folder)
            continue
        is_gits_own = "/.git/" in folder
        for entry in entries:
            path = folder + entry.name
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                if not (is_gits_own or path in skipped):
                    found.files.append(path)
            elif not entry.is_dir(follow_symlinks=False):
                found.special.append(path)
            elif path in tracked_folders or not (path in skipped or is_dropping(f"{path}/")):
                pending.append(f"{path}/")
                found.folders.append(path)
                if entry.name == ".git":
                    found.repositories.append(folder[:-1])
    return found


def remove_what_blocks_git(root: Path, found: Scan) -> list[str]:
    """Delete the special files that git would open, and return their paths."""
    blocking = [path for path in found.special if path.rpartition("/")[2] in READ_BY_GIT or "/.git/" in path]
    for path in blocking:
        disk.remove_within(root, path)
    return blocking
