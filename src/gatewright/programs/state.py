"""These classes hold what is known about a program's tasks. Only `programs/fold.py` changes them."""

from dataclasses import dataclass, field

from gatewright.core.state import Lead, State
from gatewright.events.events import Event, TasksLeftOut
from gatewright.events.jobs import SyncProgram
from gatewright.events.program_records import (
    Attachment,
    CertificationFailure,
    Task,
    TaskStatus,
    TaskTemplate,
    TaskUsage,
)
from gatewright.events.records import Feedback

FINISHED = ("landed", "unchanged")
FAILED = ("halted", "cancelled")
AT_REST = ("waiting", "paused", *FINISHED, *FAILED)
EXPLANATIONS: dict[CertificationFailure, str] = {
    "repository_identity_mismatch": "This is not the repository in which it started: it has been moved or copied, "
    "or its history has been replaced.",
    "integration_ref_mismatch": "Its branch is not where it left it. Commits on top of it can be taken up. "
    "Otherwise put it back: git branch -f gatewright/{name} {commit}",
    "dirtyloops_generation_mismatch": "Gatewright has been changed since it started.",
    "dirtyloops_adapter_mismatch": "Gatewright's harnesses have been changed since it started.",
    "source_parity_stale": "The engine that drives it is running other code than is now installed. Stop that engine.",
}


@dataclass(eq=False)
class TaskState:
    task: Task
    number: int = 0  # in the order in which the program learnt of it
    guarded: tuple[str, ...] = ()
    is_repair: bool = False  # the program's own task, for work that came back to it
    height: int = 1  # of the longest chain that it holds up
    dependants: list[str] = field(default_factory=list)
    epoch: int = 0  # of its latest lease
    status: TaskStatus | None = None  # from its first lease on
    orders: list[Event] = field(default_factory=list)  # what its run is to be told
    closed: bool = False  # in the tracker, by this program
    skipped: bool = False  # the program goes on without it, even if it had passed
    on_target: bool = False  # the program has landed since it finished

    @property
    def has_passed(self) -> bool:
        return self.status is not None and self.status.stage in FINISHED

    @property
    def is_done(self) -> bool:
        return self.has_passed and not self.skipped if self.status else self.task.wanted == "done"

    @property
    def is_past_leaving_out(self) -> bool:
        return self.on_target or (self.is_done and not self.status)

    @property
    def has_failed(self) -> bool:
        return self.status is not None and self.status.stage in FAILED

    @property
    def rank(self) -> tuple[bool, bool, int, int]:
        """Work that has begun comes first, and then the longest chain."""
        return self.status is None, not self.is_repair, -self.height, self.number


class ProgramState(Lead):
    """This is the state of a program's lead. `lead.ProgramLead` adds its decisions."""

    def __init__(self, node: str, test: str | None) -> None:
        self.node = node  # the one that runs the tasks
        self.test = test  # the test command that the tasks' templates have

        # The source
        self.digest = self.title = self.outcome = self.context = ""
        self.plan: int | None = None  # if it is a report, the step whose version has come to the lead by an edge
        self.tasks: dict[str, TaskState] = {}
        self.dropped: dict[str, TaskState] = {}  # taken out of the source after they had started
        self.templates: dict[str, TaskTemplate] = {}
        self.size = 0  # the tasks that are its to do
        self.own_limits: dict[str, tuple[int, float]] = {}  # how many tasks set each measure, and to what in all
        self.refusals: tuple[str, ...] = ()
        self.troubles: tuple[str, ...] = ()  # with the tracker
        self.ignored: set[str] = set()
        self.stale = True  # a sync is due

        # Certification
        self.attachment: Attachment | None = None
        self.found: Attachment | None = None  # by the latest sync
        self.head: str | None = None  # of the program's branch, by the same
        self.failures: tuple[CertificationFailure, ...] = ()
        self.recertify = False
        self.catch_up = False
        self.accepts_red_base = False
        self.engines = 0  # that have taken it over

        # The work
        self.begun = False
        self.unfinished: set[str] = set()
        self.ready: list[TaskState] = []  # by rank
        self.leases: dict[str, int] = {}  # the epoch of each that is held
        self.open: dict[str, None] = {}  # the tasks whose runs have started and not ended
        self.untold: dict[str, None] = {}
        self.queue: dict[str, None] = {}
        self.last_joined = 0.0  # the minutes that the program had used when a task last joined the queue
        self.series: list[str] = []  # the tasks' commits that have yet to reach the target
        self.built: list[str] = []  # all of the tasks' commits, oldest first
        self.approval: TasksLeftOut | None = None  # until a gate has been answered
        self.to_reopen: list[str] = []  # left out, and not known to be open in the tracker
        self.unclosed: list[str] = []  # finished, and not known to be closed in the tracker
        self.orders: list[Event] = []  # those that a task added later must hear too
        self.replans: list[Feedback] = []
        self.mended: int | None = None  # the visit for which a repair task was last added
        self.wound_up = False

        # The ledger
        self.usage = TaskUsage()
        self.peak_memory_mib = 0
        self.helper_depth = 0

    def is_synced(self, state: State) -> bool:
        is_syncing = any(isinstance(step.job, SyncProgram) for step in state.ledger.running.values())
        return not (self.stale or is_syncing)

    def has_closed_tasks(self) -> bool:
        return any(task.closed for task in self.tasks.values())

    def task_state(self, task: str) -> TaskState:
        return self.tasks.get(task) or self.dropped[task]

    def status(self, task: str) -> TaskStatus:
        return self.task_state(task).status or TaskStatus()

    def blocked_by(self, task_state: TaskState) -> list[str]:
        return [need for need in task_state.task.needs if need in self.tasks and not self.tasks[need].is_done]

    def skipped_needs(self, task_state: TaskState) -> list[str]:
        return [need for need in self.blocked_by(task_state) if self.tasks[need].skipped]

    def blocker_path(self, task_state: TaskState) -> list[str]:
        """Return the chain of needs from the task to one that nothing holds up.

        It is empty if nothing holds up the task.
        """
        path = [task_state.task.id]
        while blockers := self.blocked_by(self.tasks[path[-1]]):
            path.append(blockers[0])
        return path if len(path) > 1 else []


def program_in(state: State) -> ProgramState | None:
    """Return the state of the run's tasks, if it is a program."""
    return state.lead if isinstance(state.lead, ProgramState) else None


def the_program(state: State) -> ProgramState:
    """Return the same for a run that is known to be a program."""
    assert isinstance(state.lead, ProgramState)
    return state.lead


# Whether a program still works on what it was attached to
#
# The failures' names are those of the decision schema.


def certification_failures(
    attached: Attachment, found: Attachment, *, is_in_place: bool
) -> tuple[CertificationFailure, ...]:
    holds = (
        (attached.repository, attached.common_dir) == (found.repository, found.common_dir),
        is_in_place,
        attached.build.engine == found.build.engine,
        attached.build.adapters == found.build.adapters,
        found.build.loaded == found.build.on_disk,
    )
    return tuple(failure for failure, held in zip(EXPLANATIONS, holds, strict=True) if not held)
