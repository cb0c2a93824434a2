"""Walks a checkout's folders before git does, since git waits for ever if it opens a named pipe.

The same walk finds the ignored files and the nested repositories, which would each take another call to git.
"""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.ignores import is_dropping

READ_BY_GIT = (".gitignore", ".gitattributes", ".gitmodules")


@dataclass(frozen=True)
class Scan:
    files: list[str] = field(default_factory=list)
    special: list[str] = field(default_factory=list)  # pipes, sockets and devices
    repositories: list[str] = field(default_factory=list)  # the folders that have a `.git` folder


def scan(root: Path, spared: Iterable[str] = (), tracked_folders: Container[str] = (), start: str = "") -> Scan:
    """List what is under `root`, or its folder `start`, apart from droppings, spared paths and its own `.git`."""
    found, skipped = Scan(), {".git", *(path.rstrip("/") for path in spared)}
    pending = [f"{start}/" if start else ""]
    while pending:
        folder = pending.pop()
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:  # Git cannot read such a folder either.
            for entry in entries:
                path = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    if path in tracked_folders or not (path in skipped or is_dropping(f"{path}/")):
                        pending.append(f"{path}/")
                        if entry.name == ".git":
                            found.repositories.append(folder[:-1])
                elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    found.special.append(path)
                elif path not in skipped and "/.git/" not in path:
                    found.files.append(path)
    return found


def remove_what_blocks_git(root: Path, found: Scan) -> list[str]:
    """Delete the special files that git would open, and return their paths."""
    blocking = [path for path in found.special if path.rpartition("/")[2] in READ_BY_GIT or "/.git/" in path]
    for path in blocking:
        disk.remove_within(root, path)
    return blocking
