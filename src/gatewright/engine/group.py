"""A `RunGroup` is the runs that one engine drives together, under one lock and in one transaction."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from gatewright.core import limits
from gatewright.core.decide import decide, must_stop
from gatewright.core.limits import SpendingAllowance
from gatewright.core.state import State, Step
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Event
from gatewright.journal.history import History

if TYPE_CHECKING:
    from gatewright.engine.step import StepContext


# This says which run of the group is meant: a task by its id, or with None the head.
TaskId = str | None
Move = tuple[TaskId, Event]


class Superseded(GatewrightError):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another engine has taken {name} over.", f"Follow it with: gatewright status {name}")


class RunGroup:
    """This group has a single run, its head. A program's extends it with a run for each task.

    A parameter named `head` is the head's state, which the caller is reading or writing.
    """

    def __init__(self, store: RunStore, head: History) -> None:
        self.store = store
        self.head = head
        with head.reading() as state:
            self.name = state.spec.name

    # Reading and writing its runs

    def writing(self) -> AbstractContextManager[State]:
        """Open one transaction for all of the runs, and yield the head's state."""
        return self.head.writing()

    def history(self, task: TaskId) -> History | None:
        """Return the member's history, or None if its run has not started."""
        return self.head if task is None else None

    def find(self, task: TaskId) -> State | None:
        with self.store.journal.mutex:
            history = self.history(task)
            return history.latest() if history else None

    def state(self, task: TaskId) -> State:
        state = self.find(task)
        assert state
        return state

    def append(self, task: TaskId, event: Event) -> None:
        history = self.history(task)
        assert history
        history.append(event)

    def forget(self, task: str) -> None:
        """Free the memory of a task whose run has ended."""

    # Deciding

    def moves(self, head: State) -> Iterator[Move]:
        """Yield events until nothing is left to decide. Append each before asking for the next."""
        while event := decide(head):
            yield None, event

    def next_move(self) -> Move | None:
        with self.head.reading() as head:
            return next(self.moves(head), None)

    def report(self, head: State, task: TaskId) -> None:
        """Tell the head how a task stands, if that has changed."""

    def must_stop(self, head: State, own: State, step: Step) -> bool:
        """Return whether a running step of the member `own` has to be interrupted."""
        return must_stop(own, step)

    # Being driven

    def take_over(self, *, only_recover: bool) -> list[str]:
        """Make this process the group's engine, and return the tasks that may have unfinished steps.

        With `only_recover`, the engine will finish those steps and start no others.
        """
        return []

    def epoch_of(self, head: State, task: TaskId) -> int | None:
        """Return the epoch of the task's lease. It goes up each time that its program lets the task work again."""
        return None

    def require_current(self, head: State, task: TaskId = None, epoch: int | None = None) -> None:
        """Raise `Superseded` if another engine has taken the group over, or the task's epoch is a later one."""

    def notice_changes(self) -> None:
        """Record an event if something outside the journal has changed that the head depends on."""

    def equip(self, task: TaskId, context: "StepContext") -> None:
        """Add to a step's context what the group knows and its run does not."""

    def fair_share(self, head: State, task: TaskId, step: int) -> SpendingAllowance:
        """Return how much a running agent may spend in all, as things stand."""
        return limits.fair_share(self.state(task), step)
