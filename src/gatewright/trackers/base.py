"""`Tracker` is the interface to a source of tasks. Its methods raise `GatewrightError` when that cannot be used."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

from gatewright.events.program_records import Backlog, Task


class Tracker(ABC):
    @abstractmethod
    def read(self) -> Backlog:
        """Return the tasks as they are now."""

    @abstractmethod
    def fingerprint(self) -> object:
        """Return a value that changes when the tasks may have. It is asked for twice a second, so keep it cheap."""

    def close(self, task: str, reason: str) -> None:  # noqa: B027
        """Mark a task as done, if `Source.closes` is "tracker". After a crash this may be called twice."""

    def reopen(self, task: str, reason: str) -> None:  # noqa: B027
        """Undo `close`, for a task whose work will not reach the target."""


class CommittedTracker(Tracker):
    """This tracker is a file of the repository, in which a task is closed by the commit that lands it."""

    path: str  # from the repository's root

    @abstractmethod
    def with_task_closed(self, content: bytes, task: Task, reason: str) -> bytes:
        """Return the file with the task marked as done, and no other byte changed."""

    @abstractmethod
    def with_tasks_of(self, content: bytes, other: bytes, tasks: Collection[str]) -> bytes:
        """Return the file with these tasks as another version of it has them."""


def file_fingerprint(path: Path) -> tuple[int, int] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size
