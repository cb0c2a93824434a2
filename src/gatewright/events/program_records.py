"""These records describe a program and its tasks. A reader of the kernel can skip them."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import field

from gatewright.events.config import Limits, Team
from gatewright.events.receipt import Batch, Concern, Receipt
from gatewright.events.replies import Record

MOST_TASKS = 10_000
CertificationFailure = Literal[
    "repository_identity_mismatch",
    "integration_ref_mismatch",
    "dirtyloops_generation_mismatch",
    "dirtyloops_adapter_mismatch",
    "source_parity_stale",
]
GOAL = "\N{MATHEMATICAL LEFT WHITE SQUARE BRACKET}the task\N{MATHEMATICAL RIGHT WHITE SQUARE BRACKET}"
Stage = Literal["working", "stopping", "waiting", "paused", "landed", "unchanged", "halted", "cancelled"]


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
    items: tuple[str, ...] = ()  # the open items of a task file that it stands for, and that its commit marks


class Backlog(Record, frozen=True, kw_only=True):
    title: str
    outcome: str  # what the whole is for
    tasks: tuple[Task, ...]  # in the source's order, with every need among them and no cycle
    background: str = ""  # what every task is told of the source
    documents: dict[str, str] = field(default_factory=dict)  # and of each file that goes with it, by its path


class Source(Record, frozen=True):
    """A source gives a program its tasks: a plan file, a Beads epic, one of the run's reports, or the run's goal.

    An issue's sub-issues are a source too. Like the goal they are read once, so no later edit reaches an agent.
    """

    kind: Literal["plan", "task-file", "bd", "beads-file", "report", "goal", "issue"]
    name: str = ""  # the file's absolute path, the epic's id, or the report's name
    is_committed: bool = True  # a file that is not can have no task closed in it
    tag: str = ""  # which of the lists in Task Master's file
    reading: str = ""  # how a task file was read at the start, in words

    @property
    def is_outside(self) -> bool:
        """Return whether a tracker holds the tasks, so that they can change while the program runs."""
        return self.kind not in ("report", "goal", "issue")

    @property
    def is_a_file(self) -> bool:
        """Return whether `name` is a path."""
        return self.kind in ("plan", "task-file")

    @property
    def closes(self) -> Literal["tracker", "commit"] | None:
        """Return how a task that has landed is marked as done: by a call to its tracker, or by its own commit."""
        if self.kind == "bd":
            return "tracker"
        return "commit" if self.kind in ("beads-file", "task-file") else None


# The values that a program's journal holds


class Build(Record, frozen=True, kw_only=True):
    """A build is identified by digests of Gatewright's own code."""

    loaded: str  # as the engine found them when it started
    on_disk: str
    engine: str  # of those on disk, all but the harnesses
    adapters: str
    events: str  # the journal's schema


class Attachment(Record, frozen=True, kw_only=True):
    """An attachment is what a program was certified against."""

    repository: str  # its first commit
    common_dir: str
    build: Build


class TaskTemplate(Record, frozen=True, kw_only=True):
    """A template is a graph that has been checked and made ready for tasks. GOAL stands where each one's goal goes."""

    document: dict[str, Any]
    goal: str
    guarded: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    tracked: tuple[str, ...] = ()


class Revision(Record, frozen=True, kw_only=True):
    """A revision says how the source differs from what the program had."""

    digest: str = ""  # empty if it could not be read
    title: str = ""
    outcome: str = ""
    context: str = ""  # what every task is told of the whole
    tasks: tuple[Task, ...] = ()  # new and changed ones
    removed: tuple[str, ...] = ()
    templates: dict[str, TaskTemplate] = field(default_factory=dict, name="moulds")
    guarded: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the scripts of each task's own checks
    refusals: tuple[str, ...] = ()  # why the rest of the difference is not taken up


class TaskUsage(Record, frozen=True, kw_only=True):
    """This record holds what a task has used up or is holding. These add up to the program's."""

    usd: float = 0
    tokens: int = 0
    turns: int = 0
    dispatches: int = 0
    attempts: int = 0
    actions: int = 0
    repairs: int = 0
    retries: int = 0
    cpu_ms: int = 0
    disk_mib: int = 0
    estimated: int = 0  # steps
    # Of the steps that are under way:
    steps: int = 0
    waits: int = 0
    builders: int = 0  # 1 if it has any agent
    agents: int = 0
    checks: int = 0
    landing: int = 0
    worktrees: int = 0
    threads: int = 0  # with those that its agents may yet start
    helpers: int = 0
    helpers_active: int = 0
    reserved_usd: float = 0
    memory_mib: int = 0


class StepRequest(Record, frozen=True, kw_only=True):
    """A request describes the step that a task would start, in the terms of the program's limits."""

    kind: Literal["agent", "check", "seal", "land", "other"]
    is_dispatch: bool = False
    estimate_usd: float = 0
    unmetered: bool = False
    helpers: int = 0
    is_repair: bool = False
    is_retry: bool = False


class QueueStatus(Record, frozen=True, kw_only=True):
    """This record says how a task stands in the landing queue."""

    onto: str | None = None  # the commit that it has been built on
    sealed: str | None = None  # the one that would land, while nothing is known against it
    is_stuck: bool = False  # it cannot land there, so the others go round it
    # The commands that may be run once for a whole batch. A task that has to be checked by itself shares none.
    shares: tuple[str, ...] = ()
    shared_checks: Literal["deferred", "due", "passed", "failed"] = "deferred"
    is_ready: bool = False  # nothing but those keeps it from landing


class BudgetUse(Record, frozen=True, omit_defaults=False):
    limit: float | None  # None if there is none
    spent: float


class TaskSummary(Record, frozen=True, kw_only=True):
    ci: str | None  # as `ci.py` has it, once a check has run
    budgets: dict[str, BudgetUse]


class TaskStatus(Record, frozen=True, kw_only=True):
    """A status is all that a program knows of a task's run."""

    stage: Stage = "working"
    usage: TaskUsage = field(default=TaskUsage(), name="tab")
    request: StepRequest | None = field(default=None, name="wants")
    in_queue: QueueStatus | None = field(default=None, name="ticket")
    contested: tuple[str, ...] = ()  # the files in which it has conflicted
    helper_depth: int = 0
    told: int = 0  # of the program's orders
    launches: int = 0  # so that each has its place among the program's events
    landed: str | None = None
    tree: str | None = None  # of that commit
    replan: str = ""  # why a person has given it up for a new plan
    has_yet_to_end: bool = False  # though it has landed
    summary: TaskSummary | None = None  # once it has landed or ended
    concerns: tuple[Concern, ...] = ()  # once it has finished


class QueueSlot(Record, frozen=True):
    """A slot is a task's place in the landing queue."""

    onto: str
    speculative: bool  # what it is built on may never land, so it neither lands nor is sent back yet
    defers: bool = False  # it leaves the checks that it shares to a task behind it
    since: str | None = None  # it runs them for a batch, which starts after this commit
    batch: Batch | None = None  # which has passed, and is landing now
    receipts: tuple[Receipt, ...] = ()  # for the last task of that batch, those of the others


# These last values are not stored. They are what a program hands to its steps, perhaps on another machine.


class KnownTasks(Record, frozen=True, kw_only=True):
    """This is a copy of what a program knows of its tasks, since that goes on changing while a step runs."""

    digest: str = ""
    tasks: dict[str, Task] = field(default_factory=dict)
    started: frozenset[str] = frozenset()
    finished: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()
    repairs: frozenset[str] = frozenset()
    templates: frozenset[str] = frozenset()
    landed: dict[str, str | None] = field(default_factory=dict)  # the commits of those that are to be closed


@dataclass(frozen=True)
class HelperAllowance:
    """An allowance counts the sub-agents that one dispatch may start by itself."""

    total: int = 0
    at_once: int = 0
    depth: int = 0
    owed: bool = False  # the task has yet to have one


class ProgramInput(Record, frozen=True, kw_only=True):
    # For the program's own steps:
    known: KnownTasks = KnownTasks()
    plan: int | None = None  # the step whose version of the plan has been approved
    # For those of its tasks:
    usd_left: float | None = None  # of the program's budget
    helpers: HelperAllowance | None = None
