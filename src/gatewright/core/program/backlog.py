"""A program's tasks, as their source gives them."""

from typing import Literal

from gatewright.core.config import Limits, Team
from gatewright.core.reply import Record

MOST_TASKS = 10_000


class Task(Record, frozen=True, kw_only=True):
    id: str
    goal: str
    title: str = ""
    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()  # all that it may change. With none it may change anything, and waits for no other
    checks: tuple[str, ...] = ()  # required, beside `test`
    graph: str | None = None  # a built-in pattern's name, or a file's absolute path
    harness: str | None = None
    limits: Limits = Limits()
    team: Team | None = None
    status: str = "open"  # in the source's own word
    wanted: Literal["yes", "done", "held"] = "yes"  # what that word means


class Backlog(Record, frozen=True, kw_only=True):
    title: str
    outcome: str  # what the whole is for
    tasks: tuple[Task, ...]  # in the source's order, with every need among them and no cycle


class Source(Record, frozen=True):
    """A plan file, an epic (read with `bd`, or from its file), one of the run's reports, or the run's goal."""

    kind: Literal["plan", "bd", "beads-file", "report", "goal"]
    name: str = ""  # the file's absolute path, the epic's id, or the report's name
    is_committed: bool = True  # a Beads file that is not can have no task closed in it
