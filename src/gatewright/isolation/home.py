"""This module keeps the HOME that a workspace's steps get in the sandbox, and the caches that they start with.

Few package managers check what is in their caches, so a change that can write to one can make a later check pass. But
with no cache, every step downloads everything. So the repository has one set of shared caches, which no step can reach,
and each workspace has a copy:

    the base's check   downloads six into its copy   `share` moves what is new to the shared caches
    a builder          patches six in its copy       that is never shared
    a candidate's test patches six in its copy       `renew` finds that by its stamp, and copies it again

The base is on the user's own branch, so its code is as trusted as the user's own caches are. Renewing a copy takes one
`lstat` for each file. Agents whose `setup` installs much have one copy between them, in `installs/layers.py`.
"""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from gatewright.locks import wait_for_lock
from gatewright.process.sandbox import paths
from gatewright.process.sandbox.bubblewrap import home_in
from gatewright.repo import disk
from gatewright.repo.disk import Stamps
from gatewright.repo.pool import APART
from gatewright.repo.workspace import Workspace

Versions = dict[bytes, int]  # for each path in the shared caches, folders first, a number that changes when it does
Stored = TypeVar("Stored")

CACHES = tuple(os.fsencode(f"{folder}/") for folder in paths.CACHE_FOLDERS)
ABOVE_CACHES = frozenset(map(os.fsencode, disk.folders_of(paths.CACHE_FOLDERS)))
# Go touches each entry that it uses and that is an hour old, which would have it copied again for every check.
COPIED_AS_NEW = b".cache/go-build/"


class _Copy(msgspec.Struct, frozen=True):
    versions: Versions = {}
    stamps: Stamps = {}


def renew(workspace: Workspace) -> None:
    """Leave nothing in the workspace's HOME but the shared caches, as they are now."""
    home, shared = home_in(workspace.folder), shared_caches(workspace)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    copy = _load(_record_of(home), _Copy)
    with _lock(shared):
        wanted = _load(_record_of(shared), Versions)
        current = {path: stamp for path, stamp in copy.stamps.items() if copy.versions.get(path) == wanted.get(path)}
        intact, others = disk.compare_stamps(home, _names(home), current)
        for path in others:
            disk.remove(home / os.fsdecode(path))
        missing = [path for path in wanted if path not in intact]
        for path in missing:
            _copy(shared / os.fsdecode(path), home / os.fsdecode(path), keeps_time=not path.startswith(COPIED_AS_NEW))
    if missing or len(intact) != len(copy.stamps):
        _save(_record_of(home), _Copy(wanted, disk.take_stamps(home, _names(home))))


def start(workspace: Workspace) -> None:
    """Give an agent's workspace its first copy. After that its HOME is its own."""
    if not home_in(workspace.folder).exists():
        renew(workspace)


def share(workspace: Workspace) -> None:
    """Move what the last check has downloaded to the shared caches. That check must have been of the user's code."""
    home, shared = home_in(workspace.folder), shared_caches(workspace)
    copied = _load(_record_of(home), _Copy).stamps
    intact, others = disk.compare_stamps(home, _names(home), copied)
    with _lock(shared):
        versions, now = _load(_record_of(shared), Versions), time.time_ns()
        changed = list(_in_caches(home, others))
        for path in changed:
            is_folder = _move(home / os.fsdecode(path), shared / os.fsdecode(path))
            versions[path] = 0 if is_folder else now
        for path in copied.keys() - intact.keys() - set(changed):
            disk.remove_within(shared, os.fsdecode(path))
        # Saved last, so that nothing is copied of a download that a kill has left half moved.
        top = os.fsencode(shared) + b"/"
        _save(_record_of(shared), {path: number for path, number in versions.items() if os.path.lexists(top + path)})


def is_first(workspace: Workspace, key: str) -> bool:
    """Return whether the shared caches have yet to be asked about this key."""
    mark = shared_caches(workspace).with_name(f"filled-{key}")
    mark.parent.mkdir(parents=True, exist_ok=True)
    is_new = not mark.exists()
    mark.touch()
    return is_new


def _in_caches(home: Path, paths: Iterable[bytes]) -> Iterator[bytes]:
    """Yield those of the paths that belong to a cache, with all that they hold."""
    for path in paths:
        place, is_inside = home / os.fsdecode(path), path.startswith(CACHES)
        if not disk.is_folder(place):
            yield from [path] if is_inside and (place.is_symlink() or place.is_file()) else []
        elif is_inside or path + b"/" in CACHES or path in ABOVE_CACHES:
            place.chmod(0o755)  # Go makes its folders read-only
            names = _names(place)
            if names or path.rpartition(b"/")[0] + b"/" not in CACHES:  # or else it may be left from a mount
                yield path
                yield from _in_caches(home, (path + b"/" + name for name in names))


def _move(source: Path, target: Path) -> bool:
    """Return whether it is a folder, which is only made: what it holds is moved by itself."""
    is_folder = disk.is_folder(source)
    if is_folder != disk.is_folder(target):
        disk.remove(target)
    if is_folder:
        target.mkdir(parents=True, exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    return is_folder


def _copy(source: Path, target: Path, *, keeps_time: bool) -> None:
    with suppress(FileNotFoundError):  # a `share` was killed after it had deleted this
        if disk.is_folder(source):
            target.mkdir()
        else:
            (shutil.copy2 if keeps_time else shutil.copy)(source, target, follow_symlinks=False)


def shared_caches(workspace: Workspace) -> Path:
    return workspace.folder.parent / APART / "caches"


def _lock(shared: Path) -> BinaryIO:
    shared.mkdir(parents=True, exist_ok=True)
    return wait_for_lock(shared.with_suffix(".lock"))


def _names(folder: Path) -> list[bytes]:
    return os.listdir(os.fsencode(folder))  # noqa: PTH208 (a name need not be UTF-8)


def _record_of(folder: Path) -> Path:
    return folder.with_suffix(".record")


def _load(file: Path, kind: type[Stored]) -> Stored:
    try:
        return msgspec.msgpack.decode(disk.read_if_present(file), type=kind)
    except msgspec.DecodeError:  # one that is missing or cut short only costs a copy or a download
        return kind()


def _save(file: Path, record: object) -> None:
    file.write_bytes(msgspec.msgpack.encode(record))
