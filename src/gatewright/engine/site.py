"""Where a repository's runs live: its journal, their files, their locks and their workspaces."""

import difflib
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gatewright.errors import GatewrightError
from gatewright.journal.faults import DamagedRun
from gatewright.journal.history import History
from gatewright.journal.store import Journal
from gatewright.locks import try_lock
from gatewright.repo.repository import Repository
from gatewright.room import require_room

if TYPE_CHECKING:
    from gatewright.repo.pool import Pools


class Site:
    def __init__(self, path: Path) -> None:
        self.repo = Repository.discover(path.absolute())
        self.journal = Journal(self.repo.state_dir)

    @cached_property
    def pools(self) -> "Pools":
        from gatewright.repo.pool import Pools

        return Pools(self.repo)

    def history(self, name: str) -> History:
        try:
            if (run := self.journal.find(name)) is None:
                name = self.spelling(name)
                run = self.journal.find(name)  # it may have started this moment
            if run is None:
                raise DamagedRun(name, f"all its events are gone from {self.journal.path}")
            return History(self.journal, run)
        except DamagedRun as error:
            raise DamagedRun(error.name, error.problem, self.pools.paths_of(self.claims(error.name))) from error

    def spelling(self, name: str) -> str:
        if known := self.journal.spelling(name):
            return known
        close = difflib.get_close_matches(name, self.journal.names(), n=1)
        remedy = f"Did you mean {close[0]}?" if close else "List the runs with: gatewright status"
        raise GatewrightError(f"There is no run named {name!r} in {self.repo.root}.", remedy)

    def claims(self, name: str) -> list[str]:
        """The owners of the workspaces that hold edits of this run."""
        return [owner for owner in self.pools.claims() if owner.rpartition("/")[0] == name]

    def folder(self, name: str, step: int | None = None) -> Path:
        """A run's files, or one step's: `prompt.md`, `log`, `action` and `reports/`."""
        return self.repo.state_dir / "runs" / name / ("" if step is None else str(step))

    def require_room(self) -> None:
        require_room(self.repo.state_dir, self.pools.root)

    def take_wheel(self, name: str) -> BinaryIO | None:
        """The right to drive a run, unless another process has it."""
        while not (lock := try_lock(self._lock(name))):
            if self.is_driven(name):
                return None
            time.sleep(0.005)  # somebody was only looking
        return lock

    def is_driven(self, name: str) -> bool:
        if not self._lock(name).exists():
            return False
        if lock := try_lock(self._lock(name), shared=True):
            lock.close()
        return lock is None

    def _lock(self, name: str) -> Path:
        """A task is driven with its program, and no other name has a dot."""
        return self.repo.state_dir / "locks" / name.partition(".")[0]
