"""Finds out whether anything has written to a set of files, without reading them.

A file's stamp holds its ctime, which the kernel moves on every write and which no program can set.
"""

import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

# A link's target, a folder's mode, or a file's mode, inode, size and ctime.
Stamp = bytes | int | tuple[int, int, int, int]
Stamps = dict[bytes, Stamp]  # by path, in bytes because a name need not be UTF-8


def take(root: Path, folders: Iterable[bytes]) -> Stamps:
    """Return the stamps of all in these folders, once a write to any file would change its stamp."""
    stamps, _ = compare(root, folders, None)
    newest = max((stamp[-1] for stamp in stamps.values() if isinstance(stamp, tuple)), default=0)
    for _ in range(200):  # some file systems count in steps of up to two seconds
        root.touch()
        if root.stat().st_ctime_ns > newest:
            break
        time.sleep(0.01)
    return stamps


def additions(root: Path, folders: Iterable[bytes], stamps: Stamps) -> list[bytes] | None:
    """Return what has been added since the stamps were taken, or None if anything has changed or is missing."""
    same, others = compare(root, folders, stamps)
    return others if len(same) == len(stamps) else None


def compare(root: Path, folders: Iterable[bytes], expected: Stamps | None) -> tuple[Stamps, list[bytes]]:
    """Return the entries that are as expected, and the others. It does not look inside the others."""
    top = os.fsencode(root) + b"/"
    same: Stamps = {}
    others = []
    paths = [folder for folder in folders if os.path.lexists(top + folder)]
    for path in paths:
        found = os.lstat(top + path)
        stamp: Stamp = found.st_mode, found.st_ino, found.st_size, found.st_ctime_ns
        if stat.S_ISLNK(found.st_mode):
            stamp = os.readlink(top + path)  # noqa: PTH115 (for every entry of every check)
        elif stat.S_ISDIR(found.st_mode):
            stamp = found.st_mode
        if expected is not None and expected.get(path) != stamp:
            others.append(path)
            continue
        same[path] = stamp
        if isinstance(stamp, int):
            paths += [path + b"/" + name for name in os.listdir(top + path)]  # noqa: PTH208 (the same)
    return same, others
