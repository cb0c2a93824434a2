"""What is known about a run. Only `fold.py` changes it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from gatewright.events.config import Limits
from gatewright.events.events import Answered, Cause, Ended, Repeated, RunStarted
from gatewright.events.jobs import Candidate, Checked, Job, Outcome
from gatewright.events.program_records import QueueSlot
from gatewright.events.receipt import Concern, Consent
from gatewright.events.records import Arrival, Feedback, PassResult, Question, Spec
from gatewright.events.replies import Reply, Resources, Usage
from gatewright.forges.trail import PullRequestState
from gatewright.graph.document import Measure
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Check, Shape
from gatewright.programs.state import ProgramState

P = ParamSpec("P")
T = TypeVar("T")
Spending = dict[Measure, float]
Place = tuple[str, int]  # a node, and which copy of it: 0 unless it runs once for each of a list of items
AttemptKind = Literal["first", "repair", "retry"]


def nothing_spent() -> Spending:
    return {"usd": 0, "dispatches": 0, "minutes": 0, "tokens": 0, "turns": 0}


@dataclass
class Step:
    """One job, from its intent to its outcome: a line of the ledger."""

    id: int
    node: str
    copy: int
    job: Job
    candidate: Candidate  # what it started from, and so what its evidence is about
    round: int
    accounts: list[Spending]  # the run's and its loops'
    opened: int  # positions in the journal
    closed: int | None = None
    spent: Spending = field(default_factory=nothing_spent)
    estimated: bool = False
    usage: Usage = field(default_factory=Usage)
    resources: Resources = field(default_factory=Resources)
    kind: AttemptKind = "first"
    is_prepared: bool = False
    conversation: str | None = None
    reply: Reply | None = None
    outcome: Outcome | None = None

    @property
    def place(self) -> Place:
        return self.node, self.copy

    @property
    def label(self) -> str:
        return f"{self.node}[{self.copy}]" if self.copy else self.node

    @property
    def model(self) -> str | None:
        return (self.reply and self.reply.model) or None


@dataclass
class CommitEvidence:
    """What is known about one commit. Evidence is bound because there is nowhere else to put it."""

    parents: tuple[str, ...] = ()
    depth: int = 0
    writer: str | None = None  # the node to which it would be sent back
    reviews: dict[Place, Step] = field(default_factory=dict)
    rebased_from: tuple[str, ...] = ()  # cleanly, newest first
    approval: Consent | None = None  # at a landing gate
    land_request: Consent | None = None  # with the command `land`
    refused: bool = False
    sealed: str | None = None  # the commit that would land
    hook_refused_at: str | None = None  # the stop node to return to with a new commit message
    edits_taken: Counter[Check] = field(default_factory=Counter)  # how often from each, since a writer had the work
    edits_as_on_base: set[Check] = field(default_factory=set)  # these checks edit nothing that the change gave rise to


@dataclass(eq=False)
class Visit:
    """Work that has arrived at a node and not yet left it. Each live branch of the graph is one visit."""

    node: str
    copy: int
    arrivals: list[Arrival]
    heads: list[Candidate]  # several, until what parallel writers made has been merged
    found: Candidate  # before the node's own work, to tell progress from none
    found_message: str
    found_digest: str  # of its reports
    opened: int = 0  # a position
    begun: bool = False  # and so no longer waiting for other branches to join it
    later: list[tuple[Arrival, Candidate]] = field(default_factory=list)  # what arrived after that
    merged: bool = False

    step: Step | None = None  # finished, and waiting for the core to draw the consequence
    answers: dict[str, Answered] = field(default_factory=dict)  # by subject
    settled: bool = False  # a person has done this node's work, or declared it done
    authorised: bool = False  # for one attempt at an irreversible step
    attempt: Step | None = None  # the last time that its agent really ran
    repeats: Counter[Cause] = field(default_factory=Counter)
    correction: Repeated | None = None
    retry: bool = False  # a person granted a fresh set of attempts
    afresh: bool = False  # ...without the conversation that it was to continue
    objection: Feedback | None = None  # a person wants the work to go back to its writer
    outages: int = 0
    limited: dict[str, float | None] = field(default_factory=dict)  # harnesses at a usage limit, and until when
    # Loops whose pass another branch has ended: this one follows it, to a stop's `then` or into the next round.
    follows: dict[str, str | None] = field(default_factory=dict)

    @property
    def place(self) -> Place:
        return self.node, self.copy

    @property
    def candidate(self) -> Candidate:
        return self.heads[0]

    @property
    def edges(self) -> list[str]:
        return list(dict.fromkeys(edge for arrival in self.arrivals for edge in arrival.edges))

    @property
    def feedback(self) -> list[Feedback]:
        return list(dict.fromkeys(item for arrival in self.arrivals for item in arrival.feedback))

    @property
    def returned(self) -> bool:
        return any(arrival.returned for arrival in self.arrivals)

    @property
    def items(self) -> list[str]:
        """Those that it is to be split into, or the one that this copy is for."""
        return [item for arrival in self.arrivals for item in arrival.items]

    @property
    def back_to(self) -> str | None:
        return next((arrival.back_to for arrival in self.arrivals if arrival.back_to), None)


def is_turned_away(visit: Visit) -> bool:
    return bool(visit.step and visit.step.reply and visit.step.reply.ending in ("limited", "offline"))


def attempt_kind(state: "State", visit: Visit) -> AttemptKind:
    """Of the visit's next dispatch. One that goes on where another was cut short is neither a repair nor a retry."""
    if last := visit.attempt and visit.attempt.reply:
        is_answered = visit.correction is not None and visit.correction.cause in ("answered", "left-out")
        return "retry" if last.ending in ("finished", "crashed") and not is_answered else "first"
    return "repair" if visit.returned and state.shape.can_fix(visit.node) else "first"


@dataclass
class LoopCounters:
    """A loop's counters since it was last entered from outside."""

    round: int = 0
    spent: Spending = field(default_factory=nothing_spent)
    jumped: set[int] = field(default_factory=set)
    invalid: bool = False  # a critic could not read its evidence in this round
    passes: list[PassResult] = field(default_factory=list)  # since a person last let it go on


@dataclass
class AskedQuestion:
    question: Question
    position: int
    answer: Answered | None = None
    answered_at: int | None = None


@dataclass
class Decline:
    position: int
    candidate: Candidate
    by: str
    note: str
    redone: bool = False


@dataclass(frozen=True)
class LandedCommit:
    commit: str
    candidate: Candidate
    node: str


def shape_of(spec: Spec) -> Shape:
    checks = spec.member.checks if spec.member else ()
    return Shape(to_graph(spec.document), spec.config.test, spec.commands, spec.tracked, checks, spec.config.checks)


class State:
    def __init__(self, started: RunStarted) -> None:
        spec = started.spec
        self.position = 1  # of the latest event
        self.derived: dict[object, Any] = {}  # since that event
        self.spec = spec
        self.shape = shape_of(spec)
        self.board = ProgramState(self.shape.lead.id) if self.shape.lead else None  # if it is a program

        # Where the work is
        self.latest = started.candidate
        self.changed_at: int | None = None
        self.commit_message = ""
        self.visits: dict[Place, Visit] = {}
        self.loops = {loop.id: LoopCounters() for loop in self.shape.graph.loops}
        self.dispatched: set[str] = set()
        self.conversations: dict[str, Step] = {}  # each agent's latest
        self.sent_back: Counter[Place] = Counter()
        self.stopping: Ended | None = None  # how it will end once its steps have been stopped
        self.ending: Ended | None = None
        self.left_off: dict[Place, Visit] = {}  # where it ended, in case it is reopened

        # The ledger
        self.steps: dict[int, Step] = {}
        self.running: dict[int, Step] = {}
        self.spent = nothing_spent()
        self.resources = Resources()
        self.unmetered: set[str] = set()  # harnesses that finished without a cost, and so cannot be stopped at one

        # Evidence
        self.commits = {started.candidate.commit: CommitEvidence()}
        self.checks: dict[tuple[str, Check], Step] = {}  # by tree
        self.base_checks: dict[tuple[str, Check], Step] = {}  # by tree. They explain failures, and prove nothing
        self.checks_voided_at = 0  # a position
        self.edited_on_base: set[tuple[Check, str]] = set()  # the paths that it rewrites even with no change made
        self.only_old_edits: set[tuple[Check, str]] = set()  # ...and in which it found nothing else to edit
        self.faulted: set[str] = set()  # trees that a critic has failed
        self.rechecked: set[tuple[str, Check]] = set()
        self.reports: dict[str, int] = {}  # the step that wrote the latest version
        self.digests: dict[Place, str] = {}
        self.lacking: dict[str, tuple[str, ...]] = {}

        # The owner's word
        self.questions: dict[str, Question] = {}
        self.asked: dict[str, AskedQuestion] = {}
        self.declines: dict[str, Decline] = {}  # the latest at each gate, or edge that needs approval
        self.limits = Limits()
        self.extra_rounds: Counter[str] = Counter()
        self.granted: list[str] = []  # path patterns
        self.granted_at = 0
        self.accepted: set[Concern] = set()
        self.left_to_writer: set[str] = set()  # the obstacles, by key, for which a person has sent the work back
        self.allowed_hosts: list[str] = []
        self.denied: set[str] = set()
        self.repairs: int | Literal["unlimited"] = 0
        self.replacements: dict[str, str] = {}
        self.notes: list[str] = []
        self.unheard = False
        self.paused = False

        # Landing
        self.land = spec.land
        self.trail = PullRequestState() if spec.upstream else None  # if it lands by pull request
        self.landing_begun = False
        self.rebases = 0
        self.landed: str | None = None
        self.landings: list[LandedCommit] = []  # more than one only if it was reopened
        self.verified: Candidate | None = None  # the tip, at the latest `verify` since it landed
        self.afterwards: Literal["verifying", "reopened"] | None = None  # until the work is accepted or sent back

        # If it is a task
        self.told = 0
        self.launches = 0
        self.queued: Candidate | None = None  # as it joined the queue. Each place there is built from this
        self.slot: QueueSlot | None = None
        self.was_speculative = False  # its latest place, even if it has lost that since
        self.contested: tuple[str, ...] = ()
        self.replan = ""

    @property
    def is_estimated(self) -> bool:
        return any(step.estimated for step in self.steps.values()) or bool(self.board and self.board.usage.estimated)

    @property
    def is_busy(self) -> bool:
        return bool(self.running or (self.board and self.board.usage.steps))

    @property
    def is_on_unlanded_work(self) -> bool:
        """Whether it has been built on tasks ahead of it in the queue, whose faults are not its builder's to mend."""
        if not (self.queued and self.was_speculative):
            return False
        (visit,) = self.visits.values()
        return self.shape.is_success(visit.node) and visit.candidate.base != self.queued.base

    @property
    def candidate(self) -> Candidate:
        """Where branches have several, the one that a person is being asked about, or else the newest."""
        question = next(iter(self.questions.values()), None)
        return self.visits[question.node, question.copy].candidate if question else self.latest

    def evidence_of(self, candidate: Candidate) -> CommitEvidence:
        return self.commits[candidate.commit]

    def includes(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether the candidate is the other, or was made from it."""
        floor = self.evidence_of(other).depth
        commits = {candidate.commit}
        while commits and other.commit not in commits:
            commits = {parent for c in commits if self.commits[c].depth > floor for parent in self.commits[c].parents}
        return bool(commits)

    def checked(self, check: Check, tree: str) -> Checked | None:
        step = self.checks.get((tree, check))
        return step.outcome if step and isinstance(step.outcome, Checked) else None

    def base_check(self, check: Check, candidate: Candidate) -> Step | None:
        """Return the latest step that has tried the check on the candidate's base."""
        key = (candidate.base_tree, check)
        steps = filter(None, (self.base_checks.get(key), self.checks.get(key)))
        return max(steps, key=lambda step: step.opened, default=None)

    def checked_on_base(self, check: Check, candidate: Candidate) -> Checked | None:
        step = self.base_check(check, candidate)
        return step.outcome if step and isinstance(step.outcome, Checked) else None

    def round_at(self, node: str) -> int:
        loops = self.shape.loops_of(node)
        return self.loops[loops[0].id].round if loops else 0

    def question_at(self, visit: Visit) -> Question | None:
        return next((q for q in self.questions.values() if (q.node, q.copy) == visit.place), None)

    def consent(self, candidate: Candidate) -> Consent | None:
        """On whose word the candidate would land."""
        about_commit = self.evidence_of(candidate)
        if about_commit.land_request:
            return about_commit.approval or about_commit.land_request
        standing = Consent(how="--land", by=self.spec.owner) if self.land else None
        return None if self.land is False else about_commit.approval or standing


def derived(function: Callable[Concatenate[State, P], T]) -> Callable[Concatenate[State, P], T]:
    """Remembers a result until the run's next event. A program asks the same of each task whenever any has news."""

    @wraps(function)
    def remembering(state: State, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if (key := (function, *args, *kwargs.items())) not in state.derived:
            state.derived[key] = function(state, *args, **kwargs)
        result: T = state.derived[key]
        return result

    return remembering
