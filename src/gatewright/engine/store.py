"""Where a repository's runs live: its journal, their files, their locks and their workspaces."""

import difflib
import itertools
import re
import threading
import time
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from gatewright.disk_full import require_space
from gatewright.errors import GatewrightError
from gatewright.events.records import Spec
from gatewright.journal.database import DamagedRun
from gatewright.journal.history import History
from gatewright.journal.store import Journal
from gatewright.locks import try_lock
from gatewright.repo.remote import Remote
from gatewright.repo.repository import Repository

if TYPE_CHECKING:
    from gatewright.repo.pool import Pools

FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "and", "so", "that", "it", "is", "with", "when"}


class Moved(GatewrightError):
    def __init__(self, root: Path, name: str = "NAME") -> None:
        remedy = f"If it was moved, nothing is lost. Go to its new folder, then: gatewright resume {name}"
        super().__init__(f"The repository is no longer at {root}.", remedy)


class RunStore:
    _inode: int | None = None  # of the git directory, which tells it from a new one at its old path

    def __init__(self, path: Path) -> None:
        self.repo = Repository.discover(path.absolute())
        self.journal = Journal(self.repo.state_dir)
        self._inode = self.repo.common_dir.stat().st_ino
        self._checkouts = {str(self.repo.root): True}

    @property
    def has_moved(self) -> bool:
        with suppress(OSError):
            return not (self._inode in (None, self.repo.common_dir.stat().st_ino) and self.repo.root.is_dir())
        return True

    def require_in_place(self) -> None:
        """Call it before making a folder with its parents, which would bring the repository's old folder back."""
        if self.has_moved:
            raise Moved(self.repo.root)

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
            return History(self.journal, run, self._relocated)
        except DamagedRun as error:
            raise DamagedRun(error.name, error.problem, self.pools.paths_of(self.claims(error.name))) from error

    def _relocated(self, spec: Spec) -> Spec:
        """Correct the paths of a run that was started before the repository was moved or copied."""
        old, root = Path(spec.checkout), self.repo.root
        if spec.checkout not in self._checkouts:
            self._checkouts[spec.checkout] = self._is_worktree(old)
        if self._checkouts[spec.checkout]:
            return spec
        if (source := spec.source) and source.kind == "plan" and Path(source.name).is_relative_to(old):
            source = replace(source, name=str(root / Path(source.name).relative_to(old)))
        return replace(spec, checkout=str(root), source=source)

    def _is_worktree(self, path: Path) -> bool:
        with suppress(GatewrightError):
            return path.is_dir() and Repository.discover(path).common_dir == self.repo.common_dir
        return False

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
        self.require_in_place()
        return self.repo.state_dir / "runs" / name / ("" if step is None else str(step))

    def require_space(self) -> None:
        require_space(self.repo.state_dir, self.pools.root)

    def lock_run(self, name: str) -> BinaryIO | None:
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
        self.require_in_place()
        return self.repo.state_dir / "locks" / name.partition(".")[0]


# A run's name, which is also the end of its branch's.


def require_free_name(store: RunStore, name: str, taken: Collection[str] = ()) -> str:
    """`taken` are the names that a remote has branches for."""
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise GatewrightError(f"{name!r} cannot name a run.", "Use up to 60 letters, digits, dashes and underscores.")
    if store.journal.spelling(name):
        remedy = f"Choose another --name, or go on with that run: gatewright resume {name}"
        raise GatewrightError(f"The name {name} is in use by another run.", remedy)
    if name.casefold() in {*_branch_names(store), *taken}:
        raise GatewrightError(f"The name {name} is in use by a branch, gatewright/{name}.", "Choose another --name.")
    return name


def _branch_names(store: RunStore) -> set[str]:
    return {branch.split("/")[1].casefold() for branch in store.repo.branches() if branch.startswith("gatewright/")}


def invent_name(store: RunStore, about: str, taken: Collection[str]) -> str:
    plain = unicodedata.normalize("NFKD", about).encode("ascii", "ignore").decode()
    words = [word for word in re.findall(r"[a-z0-9]+", plain.lower()) if word not in FILLER]
    stem = "-".join(words[:4])[:40].rstrip("-") or "run"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    branches = {*_branch_names(store), *taken}
    return next(name for name in names if name not in branches and not store.journal.spelling(name))


# Where a run's target is: a local branch, or the upstream of one if the run lands by pull request.


def refresh_target(repo: Repository, spec: Spec, stop: threading.Event | None = None) -> None:
    """It may use the network, so not while the journal is being written."""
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
