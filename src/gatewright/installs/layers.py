"""This module keeps one copy of what `setup` installs, for all the workspaces of agents.

That copy is a layer. It is made of what `setup` left in a fresh clone of a base, before any agent ran there:

    files/   its large `node_modules` and `.venv` folders    the sandbox shows these under each workspace's own files
    home/    its HOME, with the download caches              and this under each workspace's HOME
    copied/  all else that it left, and any text that names  each workspace gets a copy, with its own path in the text
             the workspace, such as a script's `#!` line

No step can write to a layer. What an agent adds, changes or deletes is kept in its own workspace, by an overlay mount.
Hard links alone would not do, since a write to one is a write to all. Checks use no layer, so an overlay's small
differences from a plain folder decide no result.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.process.sandbox.bubblewrap import home_in
from gatewright.repo import disk
from gatewright.repo.objects import Listing
from gatewright.repo.pool import LAYER, LAYER_RECORD, LAYERS, remove_unused_layers
from gatewright.repo.workspace import Workspace

PACKAGE_FOLDERS = ("node_modules", ".venv")
LEAST_BYTES = 10 * 2**20  # less is not worth a mount for every step
LARGEST_TEXT = 2**24
OPAQUE = "user.overlay.opaque"  # an overlay's mark on a folder that was deleted and made again


class _Record(msgspec.Struct, frozen=True):
    origin: bytes  # the workspace in which `setup` ran
    paths: tuple[bytes, ...] = ()  # all that it left there
    shared: tuple[bytes, ...] = ()  # those of them that are in `files`


@dataclass(frozen=True)
class Layer:
    """A layer that is made but has no `home` is empty: it only tells workspaces that there is too little to share."""

    folder: Path

    @classmethod
    def named(cls, workspace: Workspace, key: str) -> "Layer":
        return cls(workspace.folder.parent / LAYERS / key)

    @classmethod
    def under(cls, workspace: Workspace) -> "Layer | None":
        link = workspace.folder / LAYER
        return cls(link.readlink()) if link.is_symlink() else None

    @property
    def lock(self) -> Path:
        """Return the file whose lock is held to make the layer, to start using it and to delete it."""
        return self.folder.with_suffix(".lock")

    @property
    def is_made(self) -> bool:
        return (self.folder / LAYER_RECORD).exists()

    @property
    def is_empty(self) -> bool:
        return self.is_made and not home_in(self.folder).exists()

    def make(self, workspace: Workspace, caches: Path) -> None:
        """Take what `setup` has just left in a fresh workspace. `caches` may hold some of the same files."""
        disk.make_empty(self.folder)
        record, home = _Record(os.fsencode(workspace.path)), home_in(workspace.folder)
        sizes = {path.rstrip("/"): _size(workspace.path / path) for path in workspace.installed}
        shared = [path for path, size in sizes.items() if Path(path).name in PACKAGE_FOLDERS and size >= LEAST_BYTES]
        saved = sum(sizes[path] for path in shared)
        if saved + _size(home) >= max(LEAST_BYTES, sum(sizes.values()) - saved):
            files, copied = self.folder / "files", self.folder / "copied"
            for path in sizes:
                _move(workspace.path / path, (files if path in shared else copied) / path)
            for file in [Path(entry) for entry in _walk(files) if _names_origin(entry.path, record.origin)]:
                _move(file, copied / file.relative_to(files))
            home.rename(home_in(self.folder))
            _break_hard_links(workspace.path, self.folder / "draft")
            others = [layer for layer in self.folder.parent.iterdir() if layer != self.folder]
            _link_equal_files([caches, *others], self.folder)
            record = _Record(record.origin, tuple(map(os.fsencode, sizes)), tuple(map(os.fsencode, shared)))
        disk.write_durably(self.folder / LAYER_RECORD, msgspec.msgpack.encode(record))

    def keep_for(self, workspace: Workspace) -> None:
        """Mark it as used by the workspace, which must use no other. From now on its steps see the layer."""
        if not Layer.under(workspace):
            if not self.is_empty:
                disk.remove(home_in(workspace.folder))
            (workspace.folder / LAYER).symlink_to(self.folder)

    def fill(self, workspace: Workspace, tree: Listing) -> bool:
        """Make what `setup` left in the workspace the same as in the layer. Return whether that could be done."""
        record = self._record()
        paths = [path for path in map(os.fsdecode, record.paths) if _is_free(workspace, tree, path)]
        if not set(paths).issuperset(shared := [*map(os.fsdecode, record.shared)]):
            return False
        try:
            for path in paths:
                disk.remove(workspace.path / path)
                _copy(self.folder / "copied" / path, workspace.path / path, record.origin, os.fsencode(workspace.path))
        except PermissionError:  # `setup` has left a file that cannot be read
            return False
        for path in shared:
            (workspace.path / path).mkdir(exist_ok=True)  # from outside, this shows that the packages are still there
            for folder in disk.parents(path):
                with suppress(OSError):  # it has no such mark
                    os.removexattr(workspace.path / folder, OPAQUE)
        return True

    def leave(self, workspace: Workspace) -> None:
        """Stop using the layer, and delete what would be incomplete without it. Reset the workspace afterwards."""
        workspace.mark_prepared(None)
        if not self.is_empty:
            for path in map(os.fsdecode, self._record().shared) if self.is_made else workspace.installed:
                disk.remove_within(workspace.path, path.rstrip("/"))
            disk.remove(home_in(workspace.folder))
        (workspace.folder / LAYER).unlink()
        remove_unused_layers(workspace.folder.parent)

    def _record(self) -> _Record:
        return msgspec.msgpack.decode((self.folder / LAYER_RECORD).read_bytes(), type=_Record)


def _is_free(workspace: Workspace, tree: Listing, path: str) -> bool:
    has_place = all(disk.is_folder(workspace.path / folder) for folder in disk.parents(path))
    return has_place and path not in tree and path not in tree.folders


def _walk(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yield the files and links under a folder, as far as it can be read."""
    pending = [folder]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield entry


def _size(path: Path) -> int:
    files = _walk(path) if disk.is_folder(path) else [path]
    return 512 * sum(os.lstat(file).st_blocks for file in files)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _names_origin(path: str | Path, origin: bytes) -> bool:
    """Return whether it is a link or a text that names the origin. Python corrects the paths in its bytecode itself."""
    found = os.lstat(path)
    if stat.S_ISLNK(found.st_mode):
        return origin in os.fsencode(Path(path).readlink())
    if not stat.S_ISREG(found.st_mode) or found.st_size > LARGEST_TEXT:
        return False
    with open(path, "rb") as file:  # noqa: PTH123 (for every installed file)
        return b"\0" not in file.peek() and origin in (content := file.read()) and b"\0" not in content


def _copy(source: Path, target: Path, origin: bytes, place: bytes) -> None:
    if source.is_symlink():
        target.symlink_to(os.fsdecode(os.fsencode(source.readlink()).replace(origin, place)))
    elif source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name, origin, place)
    elif origin != place and source.is_file() and _names_origin(source, origin):
        target.write_bytes(source.read_bytes().replace(origin, place))
        shutil.copymode(source, target)
        # Python would trust the old bytecode of a file with the same size and second.
        os.utime(target, (source.stat().st_atime, source.stat().st_mtime - 1))
    elif source.is_file():
        shutil.copy2(source, target)


def _break_hard_links(folder: Path, draft: Path) -> None:
    """Give each file an inode of its own. pnpm links the project's files into `node_modules`, and agents edit those."""
    for entry in _walk(folder):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
            shutil.copy2(entry.path, draft)
            draft.replace(entry.path)


def _link_equal_files(others: Iterable[Path], folder: Path) -> None:
    """Replace each of the folder's files by a hard link to an equal one, there or in `others`.

    So a layer for a changed lock file takes room only for what differs. None of these files is ever written in place.
    """
    known: dict[tuple[object, ...], str] = {}
    draft = folder / "draft"
    for top in (*others, folder):
        for entry in _walk(top):
            with suppress(OSError):  # the other file may be deleted meanwhile, or have too many links
                found = entry.stat(follow_symlinks=False)
                likeness = *entry.path.rsplit("/", 2)[1:], found.st_size, found.st_mode
                first = known.setdefault(likeness, entry.path)
                may_be_equal = top == folder and first != entry.path and stat.S_ISREG(found.st_mode)
                if may_be_equal and filecmp.cmp(first, entry.path, shallow=False):
                    try:
                        os.link(first, draft)
                        draft.replace(entry.path)
                    finally:
                        draft.unlink(missing_ok=True)
