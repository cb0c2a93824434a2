"""This module moves a target, as a detached process if files move with it.

Only `landing` starts it, with the branch's lock held.

`merge --ff-only` is no compare-and-swap: it lands on a rewound target, and on another branch after a switch. So:

1. Write down the intent.
2. Lock the worktree's index, and check that nothing of the user's is in the way.
3. Lock the branch at its old commit, and HEAD with it.
4. Write the files, then the index.
5. Move the branch. This is the moment at which the work has landed.

Whatever stops before the last step is undone, by this process if it lives and otherwise by the next, which then starts
from the top. So there is one way forward, and a landing that nobody comes back for is never finished by another.
"""

import contextlib
import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.disk_full import SPARE_BYTES, is_full, require_free, require_space
from gatewright.errors import GatewrightError
from gatewright.repo import disk
from gatewright.repo.disk import read_if_present
from gatewright.repo.git import Git, GitError, GitStuck, limit_git, nul_separated
from gatewright.repo.landing_intent import (
    BlockedError,
    Intent,
    Move,
    head_lock_fingerprint,
    index_lock,
    intent_path,
    ref_transaction,
    remove_own_locks,
)
from gatewright.repo.objects import Entries, Listing, put_in_index, total_size, tree_entries
from gatewright.repo.repository import Repository, checkouts_of, operation_holding, operation_in
from gatewright.text import some

SHOWN = 10
SMALLEST_BLOCK = 512


@dataclass(frozen=True)
class Mover:
    repo: Repository
    branch: str
    lock_fd: int
    is_detached: bool = True
    """If not, it may be killed with the engine, and so must write no files."""

    def move(self, old: str, new: str) -> Move:
        try:
            self._repair()
            return self._foregone(old, new) or self._attempt(old, new)
        except (BlockedError, GatewrightError, OSError) as error:
            with limit_git():  # Even after git got stuck, only the branch can say whether the work has landed.
                return self._foregone(old, new) or self._failure(error)

    def _failure(self, error: Exception) -> Move:
        if isinstance(error, GitError):
            try:
                require_space(self.repo.common_dir, said=error.stderr)
            except OSError as full:
                error = full
        if isinstance(error, OSError) and is_full(error):
            return Move("full", str(error.filename or self.repo.common_dir))
        if isinstance(error, GitStuck) and self._record.exists():
            unfinished = "Some files of your checkout may be missing or half updated. The next landing repairs them."
            return Move("blocked", f"{error}\n{unfinished}")
        return Move("blocked", str(error))

    def _foregone(self, old: str, new: str) -> Move | None:
        tip = self.repo.tip(self.branch)
        if tip is None:
            return Move("blocked", f"The branch {self.branch} no longer exists. Create it again.")
        if self.repo.contains(self.branch, new):
            return Move("landed")
        return None if tip == old else Move("moved")

    def _attempt(self, old: str, new: str) -> Move:
        worktree = self._worktree() if self.is_detached else None
        intent = Intent(old, new, str(worktree.git_dir) if worktree else None)
        intent.save(self._record)
        try:
            if worktree:
                self._move_with_files(worktree, intent)
            else:
                with ref_transaction(self._git(self.repo), self.branch, old, new):
                    self._require_still_in(None)
        except BaseException:
            with limit_git():  # Even after git got stuck, the user's files have to be put back if they can be.
                self._repair()
            raise
        self._record.unlink()
        return Move("landed")

    def _move_with_files(self, worktree: Repository, intent: Intent) -> None:
        git, git_dir = self._git(worktree), worktree.git_dir
        with index_lock(git_dir, intent.new), FastForward(git, git_dir, intent.old, intent.new) as files:
            files.check()
            with _unstoppable(), ref_transaction(git, self.branch, intent.old, intent.new):
                self._require_still_in(worktree)
                replace(intent, head_lock=head_lock_fingerprint(git_dir)).save(self._record)
                files.apply()

    def _repair(self) -> None:
        stopped = Intent.load(self._record)
        if stopped is None:
            return
        remove_own_locks(self.repo.common_dir, self.branch, stopped)
        # If the branch or the worktree has gone elsewhere since, the files are the user's by now.
        if stopped.head_lock and self.repo.tip(self.branch) == stopped.old:
            worktree = self._worktree()
            if worktree and str(worktree.git_dir) == stopped.git_dir:
                git, git_dir = self._git(worktree), worktree.git_dir
                with (
                    _unstoppable(),
                    index_lock(git_dir, stopped.new),
                    FastForward(git, git_dir, stopped.old, stopped.new) as files,
                ):
                    files.undo()
        self._record.unlink()

    def _worktree(self) -> Repository | None:
        """Return the worktree that has the branch checked out, provided that the branch is free to move."""
        paths = checkouts_of(self.repo.git, self.repo.common_dir, self.branch)
        if len(paths) > 1:
            places = " and ".join(map(str, paths))
            raise BlockedError(f"{self.branch} is checked out in {places}. Leave it checked out in only one.")
        worktree = self._open(paths[0]) if paths else None
        operation = operation_holding(self.repo.common_dir, self.branch)
        if operation := operation or (operation_in(worktree.git_dir) if worktree else None):
            raise BlockedError(f"A {operation} is in progress on {self.branch}. Finish or abort it.")
        return worktree

    def _open(self, path: Path) -> Repository:
        # Where the git directory is kept apart from the files, git lists it in place of the main worktree.
        return self.repo if path in (self.repo.root, self.repo.git_dir) else Repository.discover(path)

    def _require_still_in(self, worktree: Repository | None) -> None:
        if self._worktree() != worktree:
            raise BlockedError(f"A worktree switched to or from {self.branch} during the landing. Try again.")

    def _git(self, worktree: Repository) -> Git:
        return replace(worktree.git, locks=(self.lock_fd,))

    @property
    def _record(self) -> Path:
        return intent_path(self.repo, self.branch)


def _unstoppable() -> AbstractContextManager[None]:
    """Keep git from being stopped.

    Only the time limit ends a git that is writing the user's files, since stopping would leave them mixed.
    """
    return limit_git(should_stop=lambda: False)


def stop_request_path(repo: Repository, branch: str) -> Path:
    """Return the file in which an engine names the commit whose landing it wants stopped.

    It is a file because the engine that asks may not be the one that started the landing.
    """
    return intent_path(repo, branch).with_suffix(".stop")


def main(root: str, branch: str, old: str, new: str, lock_fd: str, git_seconds: str) -> None:
    repo = Repository.discover(Path(root))
    with limit_git(float(git_seconds), lambda: read_if_present(stop_request_path(repo, branch)) == new.encode()):
        move = Mover(repo, branch, int(lock_fd)).move(old, new)
    fcntl.flock(int(lock_fd), fcntl.LOCK_UN)  # A daemon that a filter started would otherwise keep the lock.
    print(json.dumps([move.result, move.problem]))


# Bringing a worktree's files and index from one commit to another, and back, around the user's own changes


class FastForward:
    """This class moves a worktree to another commit.

    The caller holds the worktree's index.lock, so git works on a draft that then takes the index's place.
    """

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
        """Return whether git had only begun to write the file.

        Git creates a file and then fills it. Stopped by a kill or a full disk, it leaves whole blocks, or none.
        """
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
        """Yield what is in the way, since `read-tree` would overwrite ignored files without a word."""
        # By inode, since on macOS a file that is renamed to another case seems to be in its own way.
        replaced = {found.st_ino for path in self._before if (found := disk.look(self._root, path))}
        for added in self._paths - self._before.keys():
            above = [folder for folder in disk.parents(added) if disk.is_file(self._root, folder)]
            is_submodule_folder = added not in self._after and disk.is_folder(self._root / added)
            for path in above or ([] if is_submodule_folder else disk.files_under(self._root, added)):
                if (self._root / path).lstat().st_ino not in replaced:
                    yield path

    def _matching(self, files: Entries) -> set[str]:
        """Return the files that are on disk in the given version."""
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
        return f"{some(names, SHOWN)} (in {self._root})"

    @staticmethod
    def _discard(index: Path) -> None:
        index.unlink(missing_ok=True)
        index.with_suffix(".lock").unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
