"""A `RunStore` is where a repository's runs live: the journal, and each run's files, lock and workspaces."""

import difflib
import hashlib
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from gatewright import disk_full
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.events.events import RunStarted
from gatewright.events.records import Spec
from gatewright.events.replies import Reply, failed
from gatewright.journal.database import DamagedRun
from gatewright.journal.history import History
from gatewright.journal.store import Journal
from gatewright.locks import try_lock
from gatewright.repo import disk
from gatewright.repo.remote import Remote
from gatewright.repo.repository import Repository
from gatewright.run_name import RunName

if TYPE_CHECKING:
    from gatewright.repo.pool import Pools


USAGE_LIMITS = "holds"  # a folder in the repository's state, with the time at which each harness's limit resets
FREED_LOG = "log.freed"  # in a step's folder, in place of a log that was deleted for its age or size


class Moved(GatewrightError):
    def __init__(self, root: Path, name: str = "NAME") -> None:
        remedy = f"If it was moved, nothing is lost. Go to its new folder, then: gatewright resume {name}"
        super().__init__(f"The repository is no longer at {root}.", remedy)


class RunStore:
    _inode: int | None = None  # of the git directory, which tells it from a new one at its old path

    def __init__(self, path: Path, new_state: Callable[[RunStarted], State]) -> None:
        """`new_state` makes the state of a run from its first event, with the landing and the lead that it needs."""
        self.repo = Repository.discover(path.absolute())
        self.journal = Journal(self.repo.state_dir)
        self.new_state = new_state
        self._inode = self.repo.common_dir.stat().st_ino
        self._is_ours = {str(self.repo.root): True}  # for each checkout that a run names

    @cached_property
    def pools(self) -> "Pools":
        from gatewright.repo.pool import Pools  # it is slow to import, and reading a run does not need it

        return Pools(self.repo)

    # Runs

    def history(self, name: str) -> History:
        try:
            run = self.journal.find(name)
            if run is None:
                name = self.spelling(name)
                run = self.journal.find(name)  # it may have started this moment
            if run is None:
                raise DamagedRun(name, f"all its events are gone from {self.journal.path}")
            return History(self.journal, run, self._state_here)
        except DamagedRun as error:
            raise DamagedRun(error.name, error.problem, self.pools.paths_of(self.claims(error.name))) from error

    def spelling(self, name: str) -> str:
        """Return the name as its run spells it, or raise an error that suggests a close one."""
        if known := self.journal.spelling(name):
            return known
        close = difflib.get_close_matches(name, self.journal.names(), n=1)
        remedy = f"Did you mean {close[0]}?" if close else "List the runs with: gatewright status"
        raise GatewrightError(f"There is no run named {name!r} in {self.repo.root}.", remedy)

    def claims(self, name: str) -> list[str]:
        """Return the names on the claims of the workspaces that hold unsaved edits of this run."""
        return [owner for owner in self.pools.claims() if owner.rpartition("/")[0] == name]

    def folder(self, name: str, step: int | None = None) -> Path:
        """Return the folder of a run, or of one of its steps. That has `prompt.md`, `log`, `action` and `reports/`."""
        self.require_in_place()
        return self.repo.state_dir / "runs" / name / ("" if step is None else str(step))

    def require_space(self) -> None:
        disk_full.require_space(self.repo.state_dir, self.pools.root)

    # Who is driving

    def lock_run(self, name: str) -> BinaryIO | None:
        """Take the right to drive a run, unless another process has it. Closing the file gives it up."""
        while not (lock := try_lock(self._lock_file(name))):
            if self.is_driven(name):
                return None
            time.sleep(0.005)  # somebody was only looking
        return lock

    def is_driven(self, name: str) -> bool:
        if not self._lock_file(name).exists():
            return False
        if lock := try_lock(self._lock_file(name), shared=True):
            lock.close()
        return lock is None

    def keep_undriven(self, name: str) -> BinaryIO | None:
        """Have any engine wait until the returned file is closed. Return None if one is driving the run already."""
        return try_lock(self._lock_file(name), shared=True)

    def _lock_file(self, name: str) -> Path:
        self.require_in_place()
        return self.repo.state_dir / "locks" / RunName.parse(name).head  # a task is driven with its program

    # A repository that has been moved

    @property
    def has_moved(self) -> bool:
        try:  # Each step asks several times, and `os` is quicker than pathlib.
            is_same = self._inode in (None, os.stat(self.repo.common_dir).st_ino)  # noqa: PTH116
        except OSError:
            return True
        return not (is_same and os.path.isdir(self.repo.root))  # noqa: PTH112

    def require_in_place(self) -> None:
        """Raise `Moved` if it has. Making a folder with its parents would otherwise bring the old folder back."""
        if self.has_moved:
            raise Moved(self.repo.root)

    def _state_here(self, started: RunStarted) -> State:
        """Return a run's first state, with its paths corrected if the repository has been moved or copied since."""
        spec = started.spec
        old, root = Path(spec.checkout), self.repo.root
        if spec.checkout not in self._is_ours:
            self._is_ours[spec.checkout] = self._is_worktree(old)
        if self._is_ours[spec.checkout]:
            return self.new_state(started)
        source = spec.source
        if source and source.is_a_file and Path(source.name).is_relative_to(old):
            source = replace(source, name=str(root / Path(source.name).relative_to(old)))
        return self.new_state(replace(started, spec=replace(spec, checkout=str(root), source=source)))

    def _is_worktree(self, path: Path) -> bool:
        with suppress(GatewrightError):
            return path.is_dir() and Repository.discover(path).common_dir == self.repo.common_dir
        return False


# The target
#
# A run's target is a local branch, or that branch's upstream if the run lands by pull request.


def refresh_target(repo: Repository, spec: Spec, stop: threading.Event | None = None) -> None:
    """Fetch the target, if it is an upstream. That uses the network, so do not call it while writing the journal."""
    if spec.upstream:
        Remote(repo, spec.upstream.remote, stop or threading.Event()).fetch(spec.upstream.branch)


def target_tip(repo: Repository, spec: Spec) -> str | None:
    if spec.upstream:
        return Remote(repo, spec.upstream.remote).fetched(spec.upstream.branch)
    return repo.tip(spec.target)


def fresh_target_tip(repo: Repository, spec: Spec, stop: threading.Event) -> str | None:
    refresh_target(repo, spec, stop)
    return target_tip(repo, spec)


def target_has(repo: Repository, spec: Spec, commit: str) -> bool:
    if spec.upstream:
        return Remote(repo, spec.upstream.remote).had(spec.upstream.branch, commit)
    return repo.contains(spec.target, commit)


# Usage limits
#
# The store remembers that a harness is at its usage limit, so that other dispatches do not run into it too.


def note_usage_limit(store: RunStore, harness: str, reply: Reply) -> None:
    if reply.failure == "usage-limit" and reply.resets_at:
        file = _usage_limit_file(store, harness)
        file.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # another dispatch is writing the same news
            disk.write_durably(file, repr(reply.resets_at).encode())


def reply_if_at_usage_limit(store: RunStore, harness: str) -> Reply | None:
    """Return what the harness would answer if it is still at its limit, without the cost of asking it."""
    if not disk.is_there(f"{store.repo.state_dir}/{USAGE_LIMITS}"):
        return None
    with suppress(ValueError):
        resets_at = float(disk.read_if_present(_usage_limit_file(store, harness)))
        if resets_at > time.time():
            return failed("usage-limit", f"Not started, since {harness} is at its usage limit.", resets_at=resets_at)
    return None


def forget_usage_limits(store: RunStore) -> None:
    shutil.rmtree(store.repo.state_dir / USAGE_LIMITS, ignore_errors=True)


def _usage_limit_file(store: RunStore, harness: str) -> Path:
    return store.repo.state_dir / USAGE_LIMITS / hashlib.sha256(harness.encode()).hexdigest()[:16]
