"""These functions handle files, in folders where an agent may have left symbolic links and odd permissions."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

# A link's target, a folder's mode, or a file's mode, inode, size and ctime.
Stamp = bytes | int | tuple[int, int, int, int]
Stamps = dict[bytes, Stamp]  # by path, in bytes because a name need not be UTF-8


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path in a tree, outermost first."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def folders_of(paths: Iterable[str]) -> set[str]:
    innermost = {path.rpartition("/")[0] for path in paths} - {""}
    return innermost | {folder for path in innermost for folder in parents(path)}


def is_within(path: str, others: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{other.rstrip('/')}/") for other in others)


def is_there(path: str) -> bool:
    """Return whether the path exists. `lexists` is several times slower when the answer is no."""
    return os.access(path, os.F_OK, follow_symlinks=False)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def look(root: Path, path: str) -> os.stat_result | None:
    """Return what git would see at the path: nothing, if the way there leads through a link."""
    try:
        return (root / path).lstat() if all(is_folder(root / folder) for folder in parents(path)) else None
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def is_file(root: Path, path: str) -> bool:
    """Return whether the path holds anything but a folder."""
    found = look(root, path)
    return found is not None and not stat.S_ISDIR(found.st_mode)


def files_under(root: Path, path: str) -> Iterator[str]:
    if is_file(root, path):
        yield path
    elif look(root, path):
        for child in sorted((root / path).iterdir()):
            yield from files_under(root, f"{path}/{child.name}")


def read_if_present(path: Path | str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (each step looks for several files, and a Path is slow to make)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def read_regular(root: Path, path: str, most: int = -1) -> bytes:
    """Read a file that an agent may have replaced. A link, a pipe or an unreadable file reads as empty."""
    found = look(root, path)
    if not (found and stat.S_ISREG(found.st_mode) and os.access(root / path, os.R_OK)):
        return b""
    with (root / path).open("rb") as file:
        return file.read(most)


def remove(path: Path) -> None:
    """Delete whatever is there, without following links."""
    if is_folder(path):
        make_empty(path)
        path.rmdir()
    else:
        path.unlink(missing_ok=True)


def remove_within(root: Path, path: str) -> None:
    if look(root, path):
        remove(root / path)


def make_empty(folder: Path) -> None:
    if not is_folder(folder):
        folder.unlink(missing_ok=True)
        folder.mkdir(parents=True)
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(0o755)
    for child in list(os.scandir(folder)):
        if child.is_dir(follow_symlinks=False):
            remove(folder / child.name)
        else:
            (folder / child.name).unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    """Replace a file all at once. The caller holds a lock that covers it."""
    draft = path.with_name(f"{path.name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


# Finding out whether anything has written to a set of files, without reading them
#
# A file's stamp holds its ctime, which the kernel moves on every write and which no program can set.


def take_stamps(root: Path, folders: Iterable[bytes]) -> Stamps:
    """Return the stamps of all in these folders, once a write to any file would change its stamp."""
    stamps, _ = compare_stamps(root, folders, None)
    newest = max((stamp[-1] for stamp in stamps.values() if isinstance(stamp, tuple)), default=0)
    for _ in range(200):  # some file systems count in steps of up to two seconds
        if time_at(root) > newest:
            break
        time.sleep(0.01)
    return stamps


def time_at(folder: Path) -> int:
    """Touch a folder, and return the ctime that its disk gives it. No later change there gets an earlier one."""
    os.utime(folder)
    return folder.stat().st_ctime_ns


def additions_since(root: Path, folders: Iterable[bytes], stamps: Stamps) -> list[bytes] | None:
    """Return what has been added since the stamps were taken, or None if anything has changed or is missing."""
    same, others = compare_stamps(root, folders, stamps)
    return others if len(same) == len(stamps) else None


def compare_stamps(root: Path, folders: Iterable[bytes], expected: Stamps | None) -> tuple[Stamps, list[bytes]]:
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
