"""Moves a target, as a detached process if files move with it. Only `landing` starts it, with the branch's lock held.

`merge --ff-only` is no compare-and-swap: it lands on a rewound target, and on another branch after a switch. So:

1. Write down the intent.
2. Lock the worktree's index, and check that nothing of the user's is in the way.
3. Lock the branch at its old commit, and HEAD with it.
4. Write the files, then the index.
5. Move the branch. This is the moment at which the work has landed.

Whatever stops before the last step is undone, by this process if it lives and otherwise by the next, which then starts
from the top. So there is one way forward, and a landing that nobody comes back for is never finished by another.
"""

import fcntl
import json
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.repo.disk import read_if_present
from gatewright.repo.fast_forward import FastForward
from gatewright.repo.git import Git, GitError
from gatewright.repo.git_limits import limit_git
from gatewright.repo.git_locks import head_lock_fingerprint, index_lock, ref_transaction, remove_own_locks
from gatewright.repo.git_process import GitStuck
from gatewright.repo.intent import BlockedError, Intent, Move, intent_path
from gatewright.repo.repository import Repository
from gatewright.repo.worktrees import checkouts_of, operation_holding, operation_in
from gatewright.room import is_full, require_room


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
                require_room(self.repo.common_dir, said=error.stderr)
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
        """The worktree that has the branch checked out, provided that the branch is free to move."""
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
    """Only the time limit ends a git that is writing the user's files, since stopping would leave them mixed."""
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


if __name__ == "__main__":
    main(*sys.argv[1:])
