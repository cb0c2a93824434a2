"""The runs that one engine drives together: a program and its tasks, or a single run."""

from collections.abc import Iterator
from contextlib import contextmanager

from gatewright.core.state import State
from gatewright.engine.store import RunStore
from gatewright.events.events import Event, RunStarted
from gatewright.journal.history import History
from gatewright.programs import relay
from gatewright.programs.orders import run_name

LINGERING = 16


class RunGroup:
    def __init__(self, store: RunStore, history: History) -> None:
        """From the history of any member."""
        self._store = store
        with history.reading() as state:
            member = state.spec.member
            self.name = member.program if member else state.spec.name
        self.head = store.history(self.name) if member else history
        self._tasks = {member.task: history} if member else {}
        self._leaving: dict[str, None] = {}

    @contextmanager
    def writing(self) -> Iterator[State]:
        """One transaction for all of them. It gives the head's state."""
        try:
            with self.head.writing() as state:
                yield state
        except BaseException:
            for history in self._tasks.values():
                history.doubt()
            self._tasks.clear()
            raise

    def history(self, task: str | None) -> History | None:
        if task is None:
            return self.head
        if task not in self._tasks and self._store.journal.find(name := run_name(self.name, task)) is not None:
            self._tasks[task] = self._store.history(name)
        return self._tasks.get(task)

    def find(self, task: str | None) -> State | None:
        with self._store.journal.mutex:
            return history.latest() if (history := self.history(task)) else None

    def state(self, task: str | None) -> State:
        """For use while the head is being read or written."""
        state = self.find(task)
        assert state
        return state

    def append(self, task: str | None, event: Event) -> None:
        if isinstance(event, RunStarted):
            journal = self._store.journal
            journal.append(journal.add_run(event.spec.name), 1, event)
        else:
            history = self.history(task)
            assert history
            history.append(event)

    def report(self, head: State, task: str | None) -> None:
        """Tell the program how the task stands, if that has changed."""
        if task is not None and (own := self.find(task)) and (news := relay.report(head, task, own)):
            self.head.append(news)

    def forget(self, task: str) -> None:
        """Once a few more have followed it, since the log is about to tell of its end."""
        self._leaving[task] = None
        if len(self._leaving) > LINGERING:
            self._tasks.pop(oldest := next(iter(self._leaving)), None)
            del self._leaving[oldest]

    def next_move(self) -> relay.Move | None:
        with self.head.reading() as head:
            return next(relay.moves(head, self.find), None)


def tell_program(store: RunStore, history: History) -> None:
    """After a person has decided something for a task. If this is cut short, the next engine finds out by itself."""
    with history.reading() as state:
        member = state.spec.member
    if member:
        group = RunGroup(store, history)
        with group.writing() as head:
            group.report(head, member.task)
