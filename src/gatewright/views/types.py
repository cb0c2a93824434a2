"""These classes are what the API returns. `--json` prints these as they are, so fields are only ever added.

`make reference` copies each field's comment into docs/reference/json.md, so write it for users.
"""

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
    id: str  # such as `q1`, or `TASK/q1` in a program
    code: str  # its kind. See commands.md#questions
    node: str  # where in the graph it is asked
    message: str
    candidate: str  # the commit that it is about
    options: dict[str, str]  # each answer, and what it does
    refusals: tuple[str, ...]  # those of a gate's answers that turn the work down
    commands: tuple[str, ...]  # ways to answer from a shell
    task: str | None = None  # the task that asks it, in a program
    can_edit: bool = False  # whether `edit` would open the work now
    title: str = ""
    #: `gate` for work that has passed, `decision` for any other ordinary question, or `problem`.
    category: str = "problem"
    notes: dict[str, str] = {}  # for each answer that takes a note: `optional`, `expected` or `required`


class Spent(View, frozen=True, kw_only=True):
    usd: float
    tokens: int
    dispatches: int
    turns: int
    minutes: float
    estimated: bool  # whether any of the dollars are an estimate


class Limit(View, frozen=True, kw_only=True):
    measure: str  # the limit's key, such as `usd`
    limit: float
    spent: float
    loop: str | None  # the loop that it bounds, or None for the whole run
    text: str  # the same in words


class Activity(View, frozen=True, kw_only=True):
    step: int
    node: str
    doing: str  # what the step is, in words
    action: str  # the latest thing that its agent or command has done
    started_at: float
    task: str | None = None


class CheckResult(View, frozen=True, kw_only=True):
    command: str
    commit: str | None
    passed: bool | None  # None if it has not run on the candidate's tree
    flaky: bool  # whether it failed before it passed
    fails_on_base: bool  # whether it fails without the change too
    step: int | None
    name: str | None = None  # `test`, `hooks`, or its key under `[checks]`
    tests: SuiteSummary | None = None  # None if no results by test could be read
    proof: str = ""  # what the tests show about the change, in words


class Review(View, frozen=True, kw_only=True):
    node: str
    commit: str
    verdict: str | None
    summary: str
    findings: tuple[dict[str, str], ...]  # each has `id` and `message`, and may have `severity` and `place`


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
    run: str | None  # its run's name, or None until it has started
    state: TaskStateName
    doing: str  # what it is doing or waiting for, in words that follow its id
    waits_for: Cause | None  # why it is not at work. `lease` means that it waits for its turn
    landed: str | None  # its commit on the program's branch
    is_queued: bool  # whether it is in the landing queue
    place: int | None  # its place in that queue, from 1
    needs: tuple[str, ...]  # the tasks that must land first
    blocker_path: tuple[str, ...] = field(name="blockerPath")  # a chain from itself to a task that nothing holds up
    overlaps: tuple[str, ...]  # the tasks under way whose paths keep it waiting
    usd: float
    estimated: bool
    #: From the checks that the engine ran, or None before the first. See decisions.md#actions.
    ci_state: str | None = field(name="ciState")
    budgets: dict[str, BudgetUse]  # under `attempts`, `minutes` and `tokens`
    on_target: bool = False  # whether its program has landed it
    left_out: bool = False  # whether a person has skipped it, or approved the program without it
    #: The commit with its change: on the target once it is there, or None if a pull request took it there.
    commit: str | None = None
    reason: str = ""  # what it asks, or why it has ended without passing
    can_reopen: bool = False  # whether `reopen` of its run would be taken


class Program(View, frozen=True, kw_only=True):
    state: ProgramPhase  # See programs.md#states
    title: str
    source: str
    certification_failures: tuple[str, ...]  # See programs.md#certification
    budgets: dict[str, BudgetUse]  # by the limits' keys
    problems: tuple[str, ...]  # what is wrong with its source or its tracker
    can_leave_out: bool = False  # whether `approve --without` would be taken now
    held_up_by: tuple[str, ...] = ()  # the unfinished tasks that `--without` would have to name
    can_take_up: tuple[str, ...] = ()  # the tasks that `resume --with` would take now


class PullRequest(View, frozen=True, kw_only=True):
    """This is the pull request as it was when the run last looked."""

    number: int
    url: str
    state: PullState
    head: str


class Status(View, frozen=True, kw_only=True):
    name: str
    state: RunState  # See runs.md#states
    reason: str  # why it ended
    goal: str
    target: str  # the branch to land on
    branch: str  # the run's own branch
    base: str  # the commit that the change is measured against
    candidate: str  # the commit that the work has reached
    landed: str | None  # the landed commit. After `reopen` it is None until the run lands again
    lands_on_approval: bool  # whether approving the open gate lands the work
    round: int  # from 0. Text output counts from 1
    questions: tuple[Question, ...]  # those that are open
    active: tuple[Activity, ...]  # the steps that are running
    checks: tuple[CheckResult, ...]  # the required checks
    reviews: tuple[Review, ...]  # those of the candidate
    reports: dict[str, str]  # each report's name, and the path of its latest version
    spent: Spent
    limits: tuple[Limit, ...]
    manager: str  # See supervision.md#the-manager-and-the-conductor
    conductor: str  # See supervision.md#the-manager-and-the-conductor
    started_at: float
    landings: tuple[str, ...]  # every commit that it has landed: more than one if it was reopened
    verified: Verified | None
    observation: Observation
    program: Program | None = None
    tasks: tuple[Task, ...] = ()  # a program's tasks
    task: Task | None = None  # if the run is a task, its row among its program's tasks
    upstream: str | None = None  # REMOTE/BRANCH, if it lands by pull request
    pull_request: PullRequest | None = None
    concerns: tuple[Concern, ...] = ()
    keep: tuple[str, ...] = ()  # the ignored paths that its checks may take over from earlier ones
    stacked_on: str | None = None  # the run after which it lands
    is_review: bool = False  # whether `review` started it
    account: str = ""  # what its writers say of their work
    commit_message: str = ""  # the message that would land. A program has none, since each task has its own
    #: Reports whose critic has given another verdict since. A gate leaves them out.
    outdated_reports: tuple[str, ...] = ()
    refused_calls: tuple[str, ...] = ()  # tool calls that its writers' harnesses would not make
    earlier: tuple[EarlierCandidate, ...] = ()  # what it can be rewound to


class Label(View, frozen=True, kw_only=True):
    label: str
    reason: str


class Explanation(View, frozen=True, kw_only=True):
    name: str
    position: int  # the place in the journal that is explained
    manager: Label
    conductor: Label
    facts: tuple[str, ...]
    next: tuple[str, ...]  # what happens next
    commands: tuple[str, ...]  # ways to answer its open questions
    observation: Observation


class Difference(View, frozen=True, kw_only=True):
    position: int
    recorded: dict[str, Any]  # the stored decision, in the journal's format
    derived: dict[str, Any] | None  # what this version would decide


class Replay(View, frozen=True, kw_only=True):
    name: str
    decisions: int
    differences: tuple[Difference, ...]


class ReceiptCheck(View, frozen=True, kw_only=True):
    commit: str
    receipt: Receipt | None
    problems: tuple[str, ...]  # empty if it has a receipt that is about this very commit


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
    status: str  # its status, in its source's word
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
    commands: tuple[str, ...]  # every command that the run would execute
    landing: Literal["on approval", "on success", "on request"]
    limits: tuple[Limit, ...]
    worst_case: WorstCase
    sandbox: str  # a line that says what is confined
    warnings: tuple[str, ...]
    upstream: str | None = None  # REMOTE/BRANCH, if it lands by pull request
    attachments: tuple[str, ...] = ()
    from_ref: str | None = None  # the branch or commit whose work it starts with
    parallel: int | None = None  # for a program, how many tasks are built at once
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
    test_configuration: tuple[str, ...]  # changed files that say how tests run


class ModelUse(View, frozen=True, kw_only=True):
    """This is what one model used. Tokens by kind are 0 where the harness gives only their sum."""

    model: str | None
    usd: float
    tokens: int
    input: int = 0  # input tokens, apart from the cache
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
    basis: Basis | None = None  # where its dollars come from, or None for a check. See harnesses.md#metering-and-limits
    models: tuple[ModelUse, ...] = ()  # what each model used, sub-agents included
    task: str | None = None  # the name of its task's run
    started_at: float = 0
    date: str = ""  # the day on which it began, as YYYY-MM-DD in the reader's time zone


class Subtotal(View, frozen=True, kw_only=True):
    name: str  # the role, model or task. A round's counts from 1, and a day's is its date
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
    spent: Spent  # for a period, the sum of its charges
    flat_rate: bool  # whether dollars are unlimited, and so only what an API would have charged
    charges: tuple[Charge, ...]  # one for each dispatch, its tasks' included
    #: Subtotals under `role`, `model`, `round`, `day` and, if there are tasks, `task`.
    by: dict[Grouping, tuple[Subtotal, ...]] = {}
    cleaned: bool = False  # whether `clean` has deleted the run


class Bill(View, frozen=True, kw_only=True):
    """A bill is what all of a repository's runs have spent, from the day `since` to the end of the day `until`."""

    usd: float
    tokens: int
    estimated: bool
    since: str | None
    until: str | None
    #: Cleaned runs too. A program's cost includes its tasks'. For a period, only the runs with a dispatch in it.
    runs: tuple[Cost, ...]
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
    #: In a program's log. `position` is then that at which the program heard of it, so several entries may share one.
    task: str | None = None


class Initialised(View, frozen=True, kw_only=True):
    path: str
    harness: str | None
    test: str | None
    setup: str | None
    checks: dict[str, str]
    suggested: dict[str, str]  # checks that are written as comments, since `setup` may not install their tools


class Cleaned(View, frozen=True, kw_only=True):
    workspaces: int  # how many were deleted
    branches: tuple[str, ...]
    runs: tuple[str, ...]
