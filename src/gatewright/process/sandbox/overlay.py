"""This script mounts overlays where only it can see them, and then becomes the command that follows.

    overlay.py WORK UPPER LOWER [UPPER LOWER ...] -- bwrap ...

An overlay shows the folder LOWER's files in the folder UPPER as well. Whatever is written goes to UPPER, and the kernel
first copies a file of LOWER that is to change. WORK is a folder on the same disk, for the kernel's own use.

Bubblewrap can do this only from version 0.11, and then flushes the whole disk as the sandbox ends. Any user can mount
an overlay in a user namespace since Linux 5.11. Like the supervisor, this runs under `python -I -S` for every step that
needs it, so it imports little.
"""

# pathlib and shutil are slow to import.
# ruff: noqa: PTH101, PTH103, PTH106, PTH108, PTH112, PTH114, PTH123, PTH208

import ctypes
import os
import sys

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_SLAVE = 0x4000, 0x80000
# Without `volatile`, unmounting flushes the disk. With `index`, a write would reach all of a file's hard links.
OPTIONS = "userxattr,volatile,index=off"
LIBC = ctypes.CDLL(None, use_errno=True)


def main(work: str, *arguments: str) -> None:
    end = arguments.index("--")
    enter_namespace()
    for number in range(0, end, 2):
        mount_overlay(arguments[number], arguments[number + 1], f"{work}/{number}")
    os.execv(arguments[end + 1], arguments[end + 1 :])


def enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    if LIBC.unshare(CLONE_NEWNS) != 0:  # only root needs no user namespace
        require(LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNS))
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())
    require(LIBC.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_SLAVE), None))


def mount_overlay(upper: str, lower: str, work: str) -> None:
    remove(work)  # the kernel refuses one that a volatile mount has used
    os.makedirs(work)
    # The folders are named by descriptors, since a comma or a colon in a path would end its option.
    folders = {"upperdir": upper, "lowerdir": lower, "workdir": work}
    named = [f"{name}=/proc/self/fd/{os.open(path, os.O_PATH)}" for name, path in folders.items()]
    options = ",".join([*named, OPTIONS]).encode()
    require(LIBC.mount(b"overlay", os.fsencode(upper), b"overlay", ctypes.c_ulong(0), options))
    for folder, _, _ in os.walk(work):
        os.chmod(folder, 0o700)  # the kernel gives them no permissions, which would stop the user's `rm -r`


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        for name in os.listdir(path):
            remove(f"{path}/{name}")
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def require(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"The shared packages could not be mounted: {error}")
