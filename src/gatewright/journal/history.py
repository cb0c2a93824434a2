"""A `History` holds one run's state, kept up to date with its events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gatewright.core.fold import apply
from gatewright.core.questions import UnknownQuestion
from gatewright.core.state import State
from gatewright.events.events import Event, RunStarted, StepStarted
from gatewright.journal.database import DamagedRun, Deleted, TooNew
from gatewright.journal.store import Entry, Journal


class History:
    def __init__(self, journal: Journal, run: int, new_state: Callable[[RunStarted], State]) -> None:
        self._new_state = new_state
        self._journal = journal
        self._run = run
        self._stamp: object = None
        self._load()

    def _load(self) -> None:
        if not (entries := self.entries()):
            raise Deleted
        first, *rest = entries
        assert isinstance(first.event, RunStarted)
        self._position = first.position
        self.started_at = first.at
        self.step_started_at: dict[int, float] = {}
        try:
            self._state = self._new_state(first.event)
            self._fold(rest)
        except (AssertionError, LookupError, ValueError) as error:
            problem = f"what comes after event {self._position} cannot follow it ({error!r})"
            raise DamagedRun(first.event.spec.name, problem) from error
        self._sound, self._stamp = True, None

    def _fold(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            try:
                apply(self._state, entry.event)
            except UnknownQuestion as error:
                raise TooNew(f"event {entry.position} of run {self._state.spec.name}: the question {error}") from error
            self._position = entry.position
            if isinstance(entry.event, StepStarted):
                self.step_started_at[entry.event.step] = entry.at

    @contextmanager
    def reading(self) -> Iterator[State]:
        """Yield the state as of the latest event. Other runs that are read meanwhile are of the same moment."""
        with self._journal.reading():
            yield self.latest()

    def latest(self) -> State:
        """Fold any new events, and return the state. The caller is already inside a reading or a transaction."""
        if not self._sound:
            self._load()
        if (stamp := self._journal.stamp(self._run)) != self._stamp:
            self._fold(self.entries(self._position))
            self._stamp = stamp
        return self._state

    @contextmanager
    def writing(self) -> Iterator[State]:
        """Yield the latest state, and let nobody else append meanwhile, so what is decided from it cannot be stale."""
        with self._journal.mutex:
            try:
                with self._journal.transaction():
                    yield self.latest()
            except BaseException:
                self.discard_state()
                raise

    def discard_state(self) -> None:
        """Have the next reader fold the run anew, since the state may hold events that were rolled back."""
        self._sound = False

    def append(self, event: Event) -> None:
        self._fold([self._journal.append(self._run, self._position + 1, event)])
        self._stamp = self._journal.stamp(self._run)

    def record(self, decision: Callable[[State], Iterable[Event]]) -> None:
        with self.writing() as state:
            for event in decision(state):
                self.append(event)

    def entries(self, after: int = 0) -> list[Entry]:
        return self._journal.entries(self._run, after)
