"""A full disk is always an `OSError`, whoever ran into it, so that it is never taken for a fault in the work.

It stops the engine as a kill would: the step stays open, and `resume` finds out what became of it.
"""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
COMPLAINT = re.compile(r"no space left on device|dis[ck] quota exceeded|out of diskspace|ENOSPC|EDQUOT", re.IGNORECASE)
SPARE_BYTES = 256 * 1024  # a program that fails for want of room often gives a little back on its way out
AMPLE_BYTES = 1024**3  # with this much free, a complaint is more likely to be the subject of a failing test


def no_space(path: Path | str) -> OSError:
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in CODES


def require_space(*folders: Path, said: str = "") -> None:
    """`said` is the output of something that failed. It may have deleted what it wrote, leaving only its complaint."""
    for folder in folders:
        _try_writing(folder)
    if COMPLAINT.search(said):
        require_free(min(folders, key=_free_bytes), AMPLE_BYTES)


def require_free(folder: Path, needed: int) -> None:
    if _free_bytes(folder) < needed:
        raise no_space(folder)


def describe(error: OSError, then: str) -> tuple[str, str]:
    """Return the message and the remedy for a full disk."""
    place = f" at {error.filename}" if error.filename else ""
    remedy = f"Nothing is lost. Free some space (`gatewright clean` deletes idle workspaces), then {then}"
    return f"There is no room on the disk{place}: {error.strerror}.", remedy


def _try_writing(folder: Path) -> None:
    """Write a small file, to see whether that works. The count of free blocks knows nothing of quotas or inodes."""
    import tempfile

    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(SPARE_BYTES))
    except OSError as error:
        if is_full(error):
            raise OSError(error.errno, error.strerror, str(folder)) from error


def _free_bytes(folder: Path) -> float:
    with suppress(OSError):
        if (disk := os.statvfs(folder)).f_blocks:  # some file systems count none
            return disk.f_bavail * disk.f_frsize
    return float("inf")
