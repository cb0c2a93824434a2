"""Bringing a worktree's files and index from one commit to another, and back, around the user's own changes."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.git import Git, nul_separated
from gatewright.repo.intent import BlockedError
from gatewright.repo.objects import Entries, Listing, put_in_index, total_size, tree_entries
from gatewright.room import SPARE_BYTES, require_free

SHOWN = 10
SMALLEST_BLOCK = 512


class FastForward:
    """The caller holds the worktree's index.lock, so git works on a draft that then takes the index's place."""

    def __init__(self, git: Git, git_dir: Path, old: str, new: str) -> None:
        self._root = git.cwd
        self._index = git_dir / "index"
        self._draft = git_dir / "gatewright-index"
        self._probe = git_dir / "gatewright-probe"
        self._git = git.with_variables(GIT_INDEX_FILE=self._draft)
        self._old, self._new = old, new
        before, after = tree_entries(git, old), tree_entries(git, new)
        self._paths = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        self._before, self._after = self._changing_files(before), self._changing_files(after)

    def __enter__(self) -> "FastForward":
        self._discard(self._draft)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self._index, self._draft)  # Without its time, the copy would hide a same-size edit.
        return self

    def __exit__(self, *_: object) -> None:
        self._discard(self._draft)
        self._discard(self._probe)

    def check(self) -> None:
        """Refuse if `apply` would touch anything of the user's."""
        self._refresh()
        if edited := self._staged(self._old) | self._unstaged():
            raise BlockedError(f"Uncommitted changes to {self._listed(edited)} are in the way. Commit or stash them.")
        if untracked := set(self._obstacles()):
            raise BlockedError(f"Untracked or ignored files are in the way: {self._listed(untracked)}. Move them.")
        self._git.run("read-tree", "--dry-run", "-m", "-u", self._old, self._new)
        # `undo` needs room too, so a disk that fills halfway would leave the user's files mixed until `resume`.
        require_free(self._root, total_size(self._git, self._after) + SPARE_BYTES)

    def apply(self) -> None:
        self._git.run("read-tree", "-m", "-u", self._old, self._new)
        self._draft.replace(self._index)

    def undo(self) -> None:
        """Take back an `apply` that stopped at any point, unless the user has since edited one of its paths."""
        present = {path for path in {*self._before, *self._after} if disk.is_file(self._root, path)}
        written = present - self._matching(self._before)
        edited = {path for path in written - self._matching(self._after) if not self._is_cut_short(path)}
        if edited := edited | (self._staged(self._old) & self._staged(self._new)):
            raise BlockedError(
                f"A landing was interrupted, and neither the old nor the new version is in {self._listed(edited)}. "
                "Save what you need from there, then restore or delete it."
            )
        for path in written:
            (self._root / path).unlink()
        self._remove_new_folders()
        self._git.run("read-tree", "-m", "-i", self._new, self._old)
        self._git.run("checkout-index", "--index", "-z", "--stdin", stdin=nul_separated(sorted(self._unstaged())))
        self._refresh()
        self._draft.replace(self._index)

    def _is_cut_short(self, path: str) -> bool:
        """Git creates a file and then fills it. Stopped by a kill or a full disk, it leaves whole blocks, or none."""
        file = self._root / path
        if file.is_symlink() or file.stat().st_size % SMALLEST_BLOCK:
            return False
        start, ids = file.read_bytes(), [files[path].id for files in (self._after, self._before) if path in files]
        return any(self._git.run("cat-file", "--filters", f"--path={path}", id).stdout.startswith(start) for id in ids)

    def _changing_files(self, tree: Listing) -> Entries:
        return {path: tree[path] for path in self._paths if path in tree and path not in tree.submodules}

    def _refresh(self) -> None:
        self._git.run("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", ok=(0, 1))

    def _staged(self, commit: str) -> set[str]:
        options = ("--cached", "-z", "--name-only", "--ignore-submodules=none")
        return self._paths.intersection(self._git.fields("diff-index", *options, commit, "--"))

    def _unstaged(self) -> set[str]:
        return self._before.keys() & self._git.fields("ls-files", "-z", "--modified")

    def _obstacles(self) -> Iterator[str]:
        """`read-tree` would overwrite ignored files without a word."""
        # By inode, since on macOS a file that is renamed to another case seems to be in its own way.
        replaced = {found.st_ino for path in self._before if (found := disk.look(self._root, path))}
        for added in self._paths - self._before.keys():
            above = [folder for folder in disk.parents(added) if disk.is_file(self._root, folder)]
            is_submodule_folder = added not in self._after and disk.is_folder(self._root / added)
            for path in above or ([] if is_submodule_folder else disk.files_under(self._root, added)):
                if (self._root / path).lstat().st_ino not in replaced:
                    yield path

    def _matching(self, files: Entries) -> set[str]:
        """The files that are on disk in the given version."""
        self._discard(self._probe)
        git = self._git.with_variables(GIT_INDEX_FILE=self._probe).with_config("core.ignoreStat=false")
        put_in_index(git, files)
        return files.keys() - git.fields("ls-files", "-z", "--modified")

    def _remove_new_folders(self) -> None:
        for folder in sorted(disk.folders_of(self._after.keys() - self._before.keys()), reverse=True):
            with contextlib.suppress(OSError):
                (self._root / folder).rmdir()

    def _listed(self, paths: Iterable[str]) -> str:
        names = [os.fsencode(path).decode(errors="replace") for path in sorted(paths)]
        more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
        return f"{', '.join(names[:SHOWN])}{more} (in {self._root})"

    @staticmethod
    def _discard(index: Path) -> None:
        index.unlink(missing_ok=True)
        index.with_suffix(".lock").unlink(missing_ok=True)
