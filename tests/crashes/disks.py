"""Small real disks. Mounting takes no root, but it does take a user namespace, which `test_full_disk` provides."""

import errno
import subprocess
from contextlib import contextmanager

MEGABYTES = 8


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={MEGABYTES}m", "small", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    try:
        path.write_bytes(bytes(MEGABYTES * 2**20))
    except OSError as error:
        assert error.errno == errno.ENOSPC
    else:
        raise AssertionError(f"{path} is not on a small disk")


def fill_command(path):
    return f"cat /dev/zero > '{path}' 2> /dev/null"
