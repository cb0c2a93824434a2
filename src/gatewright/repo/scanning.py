"""This module walks a checkout's folders before git does, since git waits for ever if it opens a named pipe.

The same walk finds the ignored files and the nested repositories, which would each take another call to git.

A workspace is walked before and after every step, and few of its folders change in between. So a folder is read again
only if its ctime has moved. The kernel moves that whenever a name in the folder comes or goes, and no program can set
it.
"""

import os
import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from gatewright.repo import disk
from gatewright.repo.ignores import is_dropping
from gatewright.repo.objects import Listing

READ_BY_GIT = (".gitignore", ".gitattributes", ".gitmodules")
MISLEADING = frozenset({".git", ".gitattributes", ".gitignore"})  # to git, if they are not tracked
NOTABLE = MISLEADING | {"__pycache__"}
MOST_ROOTS = 128  # whose folders are remembered


class Folder(NamedTuple):
    """A folder has these entries, each by its path from the root."""

    mode: int
    files: list[str]  # and links
    folders: list[str]
    special: list[str]  # pipes, sockets and devices
    notable: set[str]  # the names in `NOTABLE` that it has, in any case, since some disks ignore that


class FolderReader:
    """A reader lists the folders under a root. Make a new one for each walk."""

    def __init__(self, root: Path, clock: Path | None = None) -> None:
        """With a `clock`, it remembers what it reads. That is a folder of ours on the same disk, which it touches."""
        self._prefix = f"{root}/"
        self._known = _known_with(clock) if clock else {}
        self._began_at = disk.time_at(clock) if clock else 0

    def read(self, folder: str) -> Folder:
        """List a folder, whose path is empty or ends in a slash."""
        found = os.stat(self._prefix + folder)  # noqa: PTH116 (for every folder of every step)
        stamp = found.st_ino, found.st_mode, found.st_ctime_ns
        if (known := self._known.get(folder)) and known[0] == stamp:
            return known[1]
        content = Folder(found.st_mode, [], [], [], set())
        for entry in list(os.scandir(self._prefix + folder)):
            if entry.name.lower() in NOTABLE:
                content.notable.add(entry.name.lower())
            path = sys.intern(folder + entry.name)  # the workspaces of a program have mostly the same paths
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                content.files.append(path)
            else:
                (content.folders if entry.is_dir(follow_symlinks=False) else content.special).append(path)
        # A disk's clock moves in steps. A folder that has changed in this one could do so again, and keep its stamp.
        if found.st_ctime_ns < self._began_at:
            self._known[folder] = stamp, content
        return content

    def forget_all_but(self, folders: Container[str]) -> None:
        for folder in [folder for folder in self._known if folder not in folders]:
            del self._known[folder]


def _known_with(clock: Path) -> dict[str, tuple[object, Folder]]:
    """Return the folders that were read with this clock. It may have been moved since, together with their root."""
    found = clock.stat()
    return _known_by_inode(found.st_dev, found.st_ino)


@lru_cache(maxsize=MOST_ROOTS)
def _known_by_inode(_device: int, _inode: int) -> dict[str, tuple[object, Folder]]:
    return {}


@dataclass(frozen=True)
class Scan:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # those that it has looked into
    unreadable: list[str] = field(default_factory=list)  # folders. Git cannot read those either
    special: list[str] = field(default_factory=list)  # pipes, sockets and devices
    repositories: list[str] = field(default_factory=list)  # the folders that have a `.git` folder
    contents: dict[str, Folder] = field(default_factory=dict)  # with nothing left out. A key is as for `read`

    def has_only(self, tracked: Listing) -> bool:
        """Return whether nothing is untracked, so that git need not walk the folders again to look for it."""
        if self.special or self.unreadable:
            return False
        return tracked.folders.issuperset(self.folders) and all(map(tracked.keys().__contains__, self.files))


def scan(
    reader: FolderReader, spared: Iterable[str] = (), tracked_folders: Container[str] = (), start: str = ""
) -> Scan:
    """List what is under the root, or its folder `start`, apart from droppings, spared paths and its own `.git`."""
    found, skipped = Scan(), {".git", *(path.rstrip("/") for path in spared)}
    pending = [f"{start}/" if start else ""]
    while pending:
        folder = pending.pop()
        try:
            content = found.contents[folder] = reader.read(folder)
        except OSError:
            found.unreadable.append(folder)
            continue
        found.special.extend(content.special)
        if "/.git/" not in folder:
            found.files.extend(filterfalse(skipped.__contains__, content.files))
        for path in content.folders:
            if path in tracked_folders or not (path in skipped or is_dropping(f"{path}/")):
                pending.append(f"{path}/")
                found.folders.append(path)
                if path == f"{folder}.git":
                    found.repositories.append(folder[:-1])
    reader.forget_all_but(found.contents)  # A watcher's checks may make new folders for months.
    return found


def remove_what_blocks_git(root: Path, found: Scan) -> list[str]:
    """Delete the special files that git would open, and return their paths."""
    blocking = [path for path in found.special if path.rpartition("/")[2] in READ_BY_GIT or "/.git/" in path]
    for path in blocking:
        disk.remove_within(root, path)
    return blocking
