"""These classes are what the API returns. `--json` prints these as they are, so fields are only ever added."""

from typing import Any, Literal

from msgspec import Struct, field

from gatewright.events.program_records import BudgetUse
from gatewright.events.receipt import Concern as Concern, Receipt, SuiteSummary as SuiteSummary
from gatewright.events.records import PullState
from gatewright.programs.waits import Cause, ProgramPhase
from gatewright.views.observation import Observation

RunState = Literal["running", "waiting", "paused", "interrupted", "succeeded", "halted", "cancelled"]
ENDED = ("succeeded", "halted", "cancelled")  # the states of a run that has ended
TaskStateName = Literal[RunState, "blocked", "ready"]
Basis = Literal["harness", "prices", "estimate"]
Grouping = Literal["role", "model", "round", "task", "day"]
Tone = Literal["start", "good", "bad", "note", "round"]


class View(Struct, frozen=True, kw_only=True):
    pass


class Question(View, frozen=True, kw_only=True):
    run: str
    id: str
    code: str
    node: str
    message: str
    candidate: str
    options: dict[str, str]  # each answer, and what it does
    refusals: tuple[str, ...]  # those of a gate's answers that turn the work down
    commands: tuple[str, ...]  # ways to answer from a shell
    task: str | None = None
    can_edit: bool = False  # `edit` would open the work now
    title: str = ""
    category: str = "problem"  # or "gate" for work that has passed, or "decision" for any other ordinary question
    notes: dict[str, str] = {}  # for each answer that takes a note: "optional", "expected" or "required"


class Spent(View, frozen=True, kw_only=True):
    usd: float
    tokens: int
    dispatches: int
    turns: int
    minutes: float
    estimated: bool


class Limit(View, frozen=True, kw_only=True):
    measure: str
    limit: float
    spent: float
    loop: str | None
    text: str


class Activity(View, frozen=True, kw_only=True):
    step: int
    node: str
    doing: str
    action: str
    started_at: float
    task: str | None = None


class CheckResult(View, frozen=True, kw_only=True):
    command: str
    commit: str | None
    passed: bool | None  # None if it has not run on the candidate's tree
    flaky: bool
    fails_on_base: bool
    step: int | None
    name: str | None = None  # `test`, `hooks`, or its key under [checks]
    tests: SuiteSummary | None = None  # None if no results by test could be read
    proof: str = ""  # what the tests show about the change, in words


class Review(View, frozen=True, kw_only=True):
    node: str
    commit: str
    verdict: str | None
    summary: str
    findings: tuple[dict[str, str], ...]


class EarlierCandidate(View, frozen=True, kw_only=True):
    commit: str
    round: int
    node: str


class Verified(View, frozen=True, kw_only=True):
    """This is the latest `verify` since the run landed."""

    commit: str  # the target's tip at the time
    passed: bool | None  # None while a required check has not run on it


class Task(View, frozen=True, kw_only=True):
    id: str
    title: str
    run: str | None  # once it has started
    state: TaskStateName
    doing: str  # or why it is not at work, in words that follow its id
    waits_for: Cause | None
    landed: str | None  # on the program's branch
    is_queued: bool
    place: int | None  # in the landing queue, from 1
    needs: tuple[str, ...]
    blocker_path: tuple[str, ...] = field(name="blockerPath")  # from itself to a task that nothing holds up
    overlaps: tuple[str, ...]  # the tasks under way whose paths keep it waiting
    usd: float
    estimated: bool
    ci_state: str | None = field(name="ciState")  # None until a check has run
    budgets: dict[str, BudgetUse]
    on_target: bool = False  # its program has landed it
    left_out: bool = False  # a person has skipped it, or approved the program without it
    commit: str | None = None  # that has its change: on the target once it is there. None if that is not known
    reason: str = ""  # what it asks, or why it has ended without passing
    can_reopen: bool = False  # `reopen` of its run would be taken


class Program(View, frozen=True, kw_only=True):
    state: ProgramPhase
    title: str
    source: str
    certification_failures: tuple[str, ...]
    budgets: dict[str, BudgetUse]  # by the limits' keys
    problems: tuple[str, ...]  # with its source or its tracker
    can_leave_out: bool = False  # `approve` would take `without` now
    held_up_by: tuple[str, ...] = ()  # the unfinished tasks that it would have to name
    can_take_up: tuple[str, ...] = ()  # the tasks that `take_up` would take now


class PullRequest(View, frozen=True, kw_only=True):
    """This is the pull request as it was when the run last looked."""

    number: int
    url: str
    state: PullState
    head: str


class Status(View, frozen=True, kw_only=True):
    name: str
    state: RunState
    reason: str  # why it ended
    goal: str
    target: str
    branch: str
    base: str
    candidate: str
    landed: str | None
    lands_on_approval: bool
    round: int  # from 0
    questions: tuple[Question, ...]
    active: tuple[Activity, ...]
    checks: tuple[CheckResult, ...]
    reviews: tuple[Review, ...]
    reports: dict[str, str]  # where the latest version of each is kept
    spent: Spent
    limits: tuple[Limit, ...]
    manager: str
    conductor: str
    started_at: float
    landings: tuple[str, ...]  # more than one if it was reopened, and `landed` is None until it lands again
    verified: Verified | None
    observation: Observation
    program: Program | None = None
    tasks: tuple[Task, ...] = ()
    task: Task | None = None  # if it is one, its row among its program's tasks
    upstream: str | None = None  # REMOTE/BRANCH, if it lands by pull request
    pull_request: PullRequest | None = None
    concerns: tuple[Concern, ...] = ()
    keep: tuple[str, ...] = ()  # the ignored paths that its checks may take over from earlier ones
    stacked_on: str | None = None  # the run after which it lands
    is_review: bool = False
    account: str = ""  # what its writers say of their work
    commit_message: str = ""  # with which it would land. A program has none, since each task has its own
    outdated_reports: tuple[str, ...] = ()  # those of a critic that has given another verdict since
    refused_calls: tuple[str, ...] = ()  # tool calls that its writers' harnesses would not make
    earlier: tuple[EarlierCandidate, ...] = ()  # what it can be rewound to


class Label(View, frozen=True, kw_only=True):
    label: str
    reason: str


class Explanation(View, frozen=True, kw_only=True):
    name: str
    position: int
    manager: Label
    conductor: Label
    facts: tuple[str, ...]
    next: tuple[str, ...]
    commands: tuple[str, ...]  # ways to answer its open questions
    observation: Observation


class Difference(View, frozen=True, kw_only=True):
    position: int
    recorded: dict[str, Any]  # both in the journal's format
    derived: dict[str, Any] | None


class Replay(View, frozen=True, kw_only=True):
    name: str
    decisions: int
    differences: tuple[Difference, ...]


class ReceiptCheck(View, frozen=True, kw_only=True):
    commit: str
    receipt: Receipt | None
    problems: tuple[str, ...]  # none, if it has a receipt that is about this very commit


class PlannedStep(View, frozen=True, kw_only=True):
    node: str
    kind: str
    does: str
    then: tuple[str, ...]  # where each result leads
    harness: str | None = None
    model: str | None = None
    effort: str | None = None
    tools: tuple[str, ...] = ()


class WorstCase(View, frozen=True, kw_only=True):
    """The worst case is what the limits allow, however the run goes, unless they are raised."""

    dispatches: int
    usd: float | None  # None if unlimited. The responses in flight when it is reached come on top


class PlannedTask(View, frozen=True, kw_only=True):
    id: str
    title: str
    wave: int | None  # from 1: it needs only tasks of earlier ones. None if it is finished, held, or needs a held one
    status: str  # in its source's word
    needs: tuple[str, ...]
    paths: tuple[str, ...]
    checks: tuple[str, ...]
    items: tuple[str, ...] = ()  # the open items of a task file that it stands for


class TaskGraph(View, frozen=True, kw_only=True):
    graph: str
    tasks: tuple[str, ...]
    steps: tuple[PlannedStep, ...]


class Plan(View, frozen=True, kw_only=True):
    """A plan is what a run is going to do."""

    goal: str
    graph: str
    target: str
    base: str
    steps: tuple[PlannedStep, ...]
    setup: str | None
    commands: tuple[str, ...]
    landing: Literal["on approval", "on success", "on request"]
    limits: tuple[Limit, ...]
    worst_case: WorstCase
    sandbox: str  # a line that says what is confined
    warnings: tuple[str, ...]
    upstream: str | None = None  # REMOTE/BRANCH, if it lands by pull request
    attachments: tuple[str, ...] = ()
    from_ref: str | None = None  # whose work it starts with
    # For a program:
    parallel: int | None = None
    tasks: tuple[PlannedTask, ...] = ()
    task_graphs: tuple[TaskGraph, ...] = ()  # the first is for a task that sets nothing for itself
    reading: str | None = None  # how a task file was read: its format, its items and its documents


class ChangedFile(View, frozen=True, kw_only=True):
    path: str
    status: str
    added: int | None  # None for a binary file
    removed: int | None


class Change(View, frozen=True, kw_only=True):
    base: str
    candidate: str
    files: tuple[ChangedFile, ...]
    deleted_tests: tuple[str, ...]
    test_configuration: tuple[str, ...]


class ModelUse(View, frozen=True, kw_only=True):
    """This is what one model used. Tokens by kind are 0 where the harness gives only their sum."""

    model: str | None
    usd: float
    tokens: int
    input: int = 0  # apart from the cache
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Charge(View, frozen=True, kw_only=True):
    step: int
    node: str
    round: int
    harness: str | None
    model: str | None
    spent: Spent
    role: str | None = None
    # Where its dollars come from: the harness, the price list or the role's estimate. None for a check.
    basis: Basis | None = None
    models: tuple[ModelUse, ...] = ()  # sub-agents' included
    task: str | None = None  # by its run's name
    started_at: float = 0
    date: str = ""  # on which it began, as YYYY-MM-DD in the reader's time zone


class Subtotal(View, frozen=True, kw_only=True):
    name: str
    usd: float
    tokens: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    dispatches: int
    estimated: bool


class Cost(View, frozen=True, kw_only=True):
    name: str
    spent: Spent
    flat_rate: bool  # the dollars are what an API would have charged
    charges: tuple[Charge, ...]
    by: dict[Grouping, tuple[Subtotal, ...]] = {}
    cleaned: bool = False  # `clean` has deleted the run


class Bill(View, frozen=True, kw_only=True):
    """A bill is what all of a repository's runs have spent, from the day `since` to the end of the day `until`."""

    usd: float
    tokens: int
    estimated: bool
    since: str | None
    until: str | None
    runs: tuple[Cost, ...]  # a program's includes its tasks'
    by: dict[Grouping, tuple[Subtotal, ...]]


class LogEntry(View, frozen=True, kw_only=True):
    position: int
    at: float
    type: str
    node: str | None
    step: int | None
    tone: Tone
    text: str
    event: dict[str, Any]  # as stored; its fields belong to the journal's format, not to this API
    task: str | None = None  # in a program's log. `position` is then that at which the program heard of it


class Initialised(View, frozen=True, kw_only=True):
    path: str
    harness: str | None
    test: str | None
    setup: str | None
    checks: dict[str, str]
    suggested: dict[str, str]  # checks that are written as comments, since `setup` may not install their tools


class Cleaned(View, frozen=True, kw_only=True):
    workspaces: int
    branches: tuple[str, ...]
    runs: tuple[str, ...]
