"""A full disk is always an `OSError`, whoever ran into it, so that it is never taken for a fault in the work."""

import errno
import os
from pathlib import Path

CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SPARE_BYTES = 256 * 1024  # a program that fails for want of room often gives a little back on its way out


def no_room(path: Path | str) -> OSError:
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in CODES


def require_room(folder: Path, needed: int = 0) -> None:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return
    # Some file systems count no blocks, or no inodes.
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < needed + SPARE_BYTES) or (disk.f_files and not disk.f_favail):
        raise no_room(folder)
