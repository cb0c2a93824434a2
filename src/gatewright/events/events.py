"""These events are everything that can happen to a run. The journal stores them, and all state is a fold over them.

There are three sources. The core decides (`core/decide.py`), the engine reports what its steps did, and people act
(`core/commands.py`). The core's decisions are stored rather than derived again on reading, so a journal means the same
to every later version, whatever that version would have decided.

A reader of the kernel can skip the events about programs and pull requests. They are here because the union is
closed: the journal must be able to decode every event, whichever feature wrote it.
"""

from typing import Literal

from msgspec import field

from gatewright.events.config import Config, Limits
from gatewright.events.jobs import Candidate, Job, Outcome, Tagged
from gatewright.events.program_records import Attachment, Build, QueueSlot, Revision, Task, TaskStatus
from gatewright.events.records import Arrival, PassResult, Question, Spec
from gatewright.events.replies import Reply, Resources, Usage


class RunStarted(Tagged, frozen=True, tag="run-started"):
    spec: Spec
    candidate: Candidate


# What the core decides

Why = Literal[
    "entry",
    "edge",
    "stop",
    "items",
    "gathered",
    "sent-back",
    "review-again",
    "reviewed",
    "steered",
    "new-message",
    "new-tasks",
]
Cause = Literal["crashed", "malformed", "idle", "invalid-evidence", "blocked", "answered", "left-out"]


class Routed(Tagged, frozen=True, tag="routed"):
    """The visit to `source` is over, and the work arrives at other nodes."""

    source: str | None
    why: Why
    arrivals: tuple[Arrival, ...]
    result: str = ""
    rounds: tuple[str, ...] = ()  # the loops that begin another round
    stop: tuple[str, int] | None = None  # the loop, and which of its stops, whose `then` this follows
    progress: PassResult = PassResult()
    copy: int = 0


class Repeated(Tagged, frozen=True, tag="repeated"):
    """The node gets another attempt within the round."""

    node: str
    cause: Cause
    problem: str
    copy: int = 0


class StepStarted(Tagged, frozen=True, tag="step-started"):
    """The core has chosen a step. This is on disk before the step has any effect."""

    step: int
    node: str
    job: Job
    copy: int = 0


class Asked(Tagged, frozen=True, tag="asked"):
    question: Question


class Withdrawn(Tagged, frozen=True, tag="withdrawn"):
    """What the question was about has gone away, as when a limit is raised."""

    question: str


class Ended(Tagged, frozen=True, tag="ended"):
    outcome: Literal["succeeded", "halted", "cancelled"]
    reason: str
    node: str | None = None
    copy: int = 0


class Reopened(Tagged, frozen=True, tag="reopened"):
    """What had landed fails on the target's tip. The run waits for a person before it spends any more."""


class Stopping(Tagged, frozen=True, tag="stopping"):
    """The run is to end once its running steps have been stopped and saved. A person's `cancel` writes this too."""

    ending: Ended


class RepairAdded(Tagged, frozen=True, tag="repair-added"):
    task: Task


class Leased(Tagged, frozen=True, tag="leased"):
    """The program lets a task work, until it stops or another engine takes over. Earlier epochs are void."""

    task: str
    epoch: int


class Queued(Tagged, frozen=True, tag="queued"):
    """A task's work has been accepted, and joins its program's landing queue."""

    candidate: Candidate


class Delivered(Tagged, frozen=True, tag="delivered"):
    """The pull request has been merged, and that is the run's landing."""

    node: str
    commit: str  # on the upstream
    offer: str  # the commit that was pushed


# What a program and its tasks tell each other


class Reported(Tagged, frozen=True, tag="reported"):
    """A task tells its program how it stands."""

    task: str
    position: int  # in the task's own events
    status: TaskStatus = field(name="standing")


class Placed(Tagged, frozen=True, tag="placed"):
    """The program gives a task a place in its landing queue, or takes that away."""

    slot: QueueSlot | None = field(name="berth")


class Told(Tagged, frozen=True, tag="told"):
    """The task has received the next of the commands that a person gave to its program."""


class Retasked(Tagged, frozen=True, tag="retasked"):
    """The task's goal or paths have changed in its program's source."""

    goal: str
    paths: tuple[str, ...]


class Revived(Tagged, frozen=True, tag="revived"):
    """A task that was cancelled goes on from where it was."""


# What the engine reports


class Attached(Tagged, frozen=True, tag="attached"):
    """A program has started, and records the repository, code and tasks that it started with."""

    attachment: Attachment
    revision: Revision | None  # unless an agent has yet to write the plan


class Nudged(Tagged, frozen=True, tag="nudged"):
    """A program's source may have changed."""

    takes_over: bool = False  # a new engine has begun to drive it


class Measured(Tagged, frozen=True, tag="measured"):
    step: int
    resources: Resources  # the step's total so far


class SettingUp(Tagged, frozen=True, tag="setting-up"):
    step: int


class Prepared(Tagged, frozen=True, tag="prepared"):
    """The workspace of a task's agent is ready and its prompt is written, so it is about to be launched."""

    step: int
    path: str
    branch: str
    commit: str  # the candidate, or its stand-in if files are hidden from the agent
    seconds: float  # that the agent may take


class Elapsed(Tagged, frozen=True, tag="elapsed"):
    """This much time has passed while steps were running. The core has no other clock."""

    seconds: float


class Metered(Tagged, frozen=True, tag="metered"):
    """An agent has used this much so far."""

    step: int
    usage: Usage


class Conversing(Tagged, frozen=True, tag="conversing"):
    """The agent has a conversation that can be resumed, should the engine die."""

    step: int
    conversation: str


class Replied(Tagged, frozen=True, tag="replied"):
    """An agent has ended. This is recorded at once, so that a crash during its snapshot does not pay for it twice."""

    step: int
    reply: Reply


class StepFinished(Tagged, frozen=True, tag="step-finished"):
    step: int
    outcome: Outcome


# What people do


class Answered(Tagged, frozen=True, tag="answered"):
    question: str
    candidate: str
    option: str
    by: str
    note: str = ""


class LimitsSet(Tagged, frozen=True, tag="limits-set"):
    limits: Limits


class DailyShareSet(Tagged, frozen=True, tag="daily-share-set"):
    """`watch` has said what the run's total may reach within the day's budget. A person's own total sets that aside."""

    usd: float | None


class RoundsAdded(Tagged, frozen=True, tag="rounds-added"):
    loops: tuple[str, ...]
    rounds: int


class Noted(Tagged, frozen=True, tag="noted"):
    """A person has left a note for the next writer."""

    note: str
    steers: bool = False  # the writer must hear it before the work goes on


class Edited(Tagged, frozen=True, tag="edited"):
    """A person has changed the work by hand."""

    candidate: Candidate
    node: str  # whose work it stands for
    copy: int = 0
    stays: bool = False  # the work was at that node, and does not have to go back to it
    settles: bool = False  # the node is done
    reports: tuple[str, ...] = ()
    rewinds_to: str | None = None  # the earlier candidate whose files it has


class Amended(Tagged, frozen=True, tag="amended"):
    """A person has replaced the goal."""

    goal: str


class Reworded(Tagged, frozen=True, tag="reworded"):
    """A person has written the commit message."""

    message: str


class Reconfigured(Tagged, frozen=True, tag="reconfigured"):
    config: Config
    voids_checks: bool = False  # a check's command has changed, or what it runs with
    guarded: tuple[str, ...] = ()  # the scripts of new commands
    test_in_file: str | None = None


class Paused(Tagged, frozen=True, tag="paused"):
    pass


class Resumed(Tagged, frozen=True, tag="resumed"):
    pass


class Hurried(Tagged, frozen=True, tag="hurried"):
    """Try again at once, instead of waiting for a usage limit or an outage to pass."""


class Recertified(Tagged, frozen=True, tag="recertified"):
    """A program is to go on under the version of Gatewright that is installed now."""

    build: Build


class LandRequested(Tagged, frozen=True, tag="land-requested"):
    by: str


class VerifyRequested(Tagged, frozen=True, tag="verify-requested"):
    tip: Candidate  # the target's, as a change with nothing in it


class ReopenRequested(Tagged, frozen=True, tag="reopen-requested"):
    by: str
    note: str
    tip: Candidate | None = None  # if the run has landed


class TasksLeftOut(Tagged, frozen=True, tag="tasks-left-out"):
    """A person has approved a program without these tasks."""

    tasks: tuple[str, ...]
    by: str
    candidate: Candidate  # what they saw, less the tasks. The approval is for this commit alone
    gate: str | None = None  # at which they were asked. With none, it is for the gate that lands the work
    note: str = ""


class TasksTakenUp(Tagged, frozen=True, tag="tasks-taken-up"):
    """A person wants these tasks after all, which were skipped or left out."""

    tasks: tuple[str, ...]
    by: str
    candidate: Candidate  # with the work of those that had passed


class Granted(Tagged, frozen=True, tag="granted"):
    """A person has answered some kinds of question in advance."""

    by: str
    repairs: int | Literal["unlimited"] | None = None  # attempts beyond each of the engine's own caps
    allow: tuple[str, ...] = ()
    replacements: dict[str, str] = field(
        default_factory=dict
    )  # each of these harnesses is banned, in favour of the other


Command = Literal["pause", "resume", "cancel"]


class Refused(Tagged, frozen=True, tag="refused"):
    """A program was given a command that its state does not allow. Nothing follows from it."""

    command: Command
    reason: str


Decision = (
    Routed
    | Repeated
    | StepStarted
    | Asked
    | Withdrawn
    | Ended
    | Stopping
    | Reopened
    | RepairAdded
    | Leased
    | Queued
    | Delivered
)
TaskEvent = Reported | Placed | Told | Retasked | Revived
StepEvent = SettingUp | Prepared | Metered | Measured | Conversing | Replied | StepFinished
PersonsEvent = (
    Answered
    | LimitsSet
    | DailyShareSet
    | RoundsAdded
    | Noted
    | Edited
    | Amended
    | Reworded
    | Paused
    | Resumed
    | Hurried
    | Recertified
    | TasksLeftOut
    | TasksTakenUp
    | LandRequested
    | Reconfigured
    | VerifyRequested
    | ReopenRequested
    | Granted
)
Event = RunStarted | Decision | TaskEvent | StepEvent | Elapsed | Attached | Nudged | PersonsEvent | Refused
