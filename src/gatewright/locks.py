"""These locks are released when their owner dies.

A flock belongs to the open file, so a child that inherits the descriptor keeps the lock until it too is gone. That is
how a workspace stays taken until the last process in it has been killed.
"""

import fcntl
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path, *, shared: bool = False) -> BinaryIO | None:
    """Take the lock if it is free. Closing the returned file releases it."""
    return _lock(path, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def wait_for_lock(path: Path) -> BinaryIO:
    file = _lock(path, fcntl.LOCK_EX)
    assert file is not None
    return file


def _make_folder(folder: Path) -> None:
    """Make a folder with its parents, unless one of those is the `.git` of a repository that has been moved away."""
    if not any(parent.name == ".git" and not parent.exists() for parent in folder.parents):
        folder.mkdir(parents=True, exist_ok=True)


def _lock(path: Path, operation: int) -> BinaryIO | None:
    if not path.parent.is_dir():
        _make_folder(path.parent)
    file = path.open("ab")
    try:
        fcntl.flock(file, operation)
    except BaseException as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return file
