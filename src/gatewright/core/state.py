"""`State` holds all that is known about a run.

The state is never stored. It is rebuilt from the run's events by `fold.apply`, and only the fold changes it. Every
other module of the core reads it and returns an event.

Three ideas carry the rest.

A *visit* is work that has reached a node of the graph and has not left it. A run with no parallel branches has one
visit at a time. Whatever counts attempts or holds an answer lives on the visit, and so starts afresh whenever the work
arrives again.

A *step* is one thing that the engine does for a visit, such as running an agent. It records the candidate that it
started from, which is the only commit that its result says anything about.

*Evidence* is filed under what it is about: a check's result under a tree, and a review or an approval under a commit.
There is nowhere else to put it, so it cannot count for other work. The one exception is explicit, in `fold._rebased`: a
clean rebase inherits the approval, and the reviews too unless the target changed the same files. Its checks run again.

For example, the default graph is builder -> tests -> critic -> gate. While the critic reviews commit C, with tree T:

    work.visits          {("critic", 0): Visit(candidates=[C])}
    ledger.running       {4: Step(node="critic", candidate=C)}
    evidence.checks      {(T, Check("pytest")): the step that passed}
    evidence.commits[C]  CommitEvidence(writer="builder", reviews={})

If the critic fails it and the builder makes commit D, then `evidence.commits[D]` starts empty. Nothing has to remember
to discard the old review.

Features plug in at two places, which are defined here: `Landing` says how accepted work reaches its target, and `Lead`
runs a program's tasks.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Literal, ParamSpec, TypeVar

from gatewright.events.config import Limits
from gatewright.events.events import Answered, Cause, Ended, Event, Repeated, RunStarted
from gatewright.events.jobs import Candidate, Checked, Clash, Job, Outcome
from gatewright.events.program_records import TaskUsage
from gatewright.events.receipt import Batch, Concern, Consent
from gatewright.events.records import Arrival, Feedback, PassResult, Question, Spec
from gatewright.events.replies import Finding, Reply, Resources, Usage
from gatewright.graph.document import Measure
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Check, Shape

if TYPE_CHECKING:
    from gatewright.core.moves import Proposal
    from gatewright.core.questions import QuestionKind


P = ParamSpec("P")
T = TypeVar("T")
Spending = dict[Measure, float]
BY_HAND = "by hand"
Place = tuple[str, int]  # a node, and which copy of it: 0 unless it runs once for each of a list of items
AttemptKind = Literal["first", "repair", "retry"]
NO_TASKS = TaskUsage()


def nothing_spent() -> Spending:
    return {"usd": 0, "dispatches": 0, "minutes": 0, "tokens": 0, "turns": 0}


@dataclass
class Step:
    """A step is one job, from the event that starts it to the event that gives its outcome."""

    id: int
    node: str
    copy: int
    job: Job
    candidate: Candidate  # what it started from, and so what its evidence is about
    round: int
    totals: list[Spending]  # those that it is charged to: the run's, and those of the loops around its node
    opened: int  # this and `closed` are positions in the journal
    closed: int | None = None
    spent: Spending = field(default_factory=nothing_spent)
    estimated: bool = False  # its dollars are our estimate, and not the harness's report
    usage: Usage = field(default_factory=Usage)
    resources: Resources = field(default_factory=Resources)
    kind: AttemptKind = "first"
    is_prepared: bool = False  # its `Prepared` event has been recorded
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

    @property
    def made(self) -> Candidate | None:
        """Return the candidate that it has made, if that is a new one."""
        candidate: Candidate | None = getattr(self.outcome, "candidate", None)
        return candidate if candidate and candidate.commit != self.candidate.commit else None

    @property
    def verdict(self) -> str | None:
        return self.reply.verdict if self.reply else None


@dataclass(eq=False)
class Visit:
    """A visit is work that has arrived at a node and not yet left it. Each live branch of the graph has one."""

    node: str
    copy: int
    arrivals: list[Arrival]  # one for each way by which the work came
    candidates: list[Candidate]  # several, until what parallel writers made has been merged

    # The work as it arrived, by which a node that has changed nothing is recognised.
    on_arrival: Candidate
    message_on_arrival: str
    digest_on_arrival: str  # of the node's reports

    opened: int = 0  # a position in the journal
    begun: bool = False  # a step has started or a question was asked, so no other branch can join it
    later: list[tuple[Arrival, Candidate]] = field(default_factory=list)  # what arrived after it had begun
    merged: bool = False
    step: Step | None = None  # never a running step, but a finished one whose consequence is yet to be decided
    last_attempt: Step | None = None  # the last step in which its agent really ran

    # Attempts that the engine repeats by itself.
    repeats: Counter[Cause] = field(default_factory=Counter)
    correction: Repeated | None = None  # why the latest attempt was repeated, which the agent is told
    outages: int = 0  # how often it has waited for its provider
    limited: dict[str, float | None] = field(default_factory=dict)  # harnesses at a usage limit, and until when

    # What a person has said here.
    answers: dict[str, Answered] = field(default_factory=dict)  # by the question's subject
    settled: bool = False  # the person has done this node's work, or declared it done
    authorised: bool = False  # the person has allowed one attempt at an irreversible step
    retry: bool = False  # the person has granted a fresh set of attempts
    afresh: bool = False  # those attempts do without the conversation that the agent was to continue
    objection: Feedback | None = None  # the person wants the work to go back to its writer

    # The loops whose pass another branch has already ended. The value is the node that a stop sent that branch to, or
    # None if it began the next round. This branch does the same, without using up another round.
    passes_ended_by_others: dict[str, str | None] = field(default_factory=dict)

    @property
    def place(self) -> Place:
        return self.node, self.copy

    @property
    def candidate(self) -> Candidate:
        return self.candidates[0]

    @property
    def edges(self) -> list[str]:
        return list(dict.fromkeys(edge for arrival in self.arrivals for edge in arrival.edges))

    @property
    def feedback(self) -> list[Feedback]:
        return list(dict.fromkeys(item for arrival in self.arrivals for item in arrival.feedback))

    @property
    def returned(self) -> bool:
        """Return whether a failure has sent the work back here."""
        return any(arrival.returned for arrival in self.arrivals)

    @property
    def items(self) -> list[str]:
        """Return the items that the visit is to be split into, or the one that this copy is for."""
        return [item for arrival in self.arrivals for item in arrival.items]

    @property
    def back_to(self) -> str | None:
        """Return the gate or stop that asked for this review, and to which a pass returns."""
        return next((arrival.back_to for arrival in self.arrivals if arrival.back_to), None)

    @property
    def is_turned_away(self) -> bool:
        """Return whether the provider has just refused its agent, or could not be reached."""
        reply = self.step.reply if self.step else None
        return reply is not None and reply.ending in ("limited", "offline")


@dataclass
class LoopCounters:
    """These count a loop's rounds and spending since the work last entered it from outside."""

    round: int = 0
    spent: Spending = field(default_factory=nothing_spent)
    jumped: set[int] = field(default_factory=set)  # the indexes of the stops whose `then` has been followed
    invalid: bool = False  # a critic could not read its evidence in this round
    passes: list[PassResult] = field(default_factory=list)  # since a person last let the loop go on


@dataclass
class CommitEvidence:
    """This holds the reviews and approvals of one commit, and where that commit came from."""

    parents: tuple[str, ...] = ()
    depth: int = 0  # the length of its longest line of parents, which bounds a search of its ancestors
    writer: str | None = None  # the node to which it would be sent back
    reviews: dict[Place, Step] = field(default_factory=dict)
    rebased_from: tuple[str, ...] = ()  # the commits that it is a clean rebase of, newest first
    approval: Consent | None = None  # at a landing gate
    land_request: Consent | None = None  # with the command `land`
    refused: bool = False  # a person has turned it down
    sealed: str | None = None  # the commit that would land: this tree, on the target's tip, with its message
    batch: Batch | None = None  # with which it lands, and whose checks stand for its own
    clash: Clash | None = None  # why it fails, if it passed before it was rebased
    hook_refused_at: str | None = None  # the stop node to return to with a new commit message
    edits_taken: Counter[Check] = field(default_factory=Counter)  # how often from each, since a writer had the work
    checks_without_new_edits: set[Check] = field(default_factory=set)  # they edit only what they edit on the base too


@dataclass
class AskedQuestion:
    question: Question
    position: int
    answer: Answered | None = None
    answered_at: int | None = None
    is_repeat: bool = False  # it gives nothing new to decide, so nobody is notified


@dataclass
class Decline:
    """A person has said no at a gate."""

    position: int
    candidate: Candidate
    by: str
    note: str
    redone: bool = False  # something new has been made from that candidate since


@dataclass(frozen=True)
class LandedCommit:
    commit: str
    candidate: Candidate
    node: str


# The parts of the state


@dataclass(frozen=True)
class PastCandidate:
    """A step or a person has made this candidate, and the work can be rewound to it."""

    candidate: Candidate
    author: str
    round: int
    position: int
    last_step: int  # the number of the latest step whose work it has


@dataclass
class Work:
    """This says where the work is in the graph."""

    latest: Candidate
    loops: dict[str, LoopCounters]
    visits: dict[Place, Visit] = field(default_factory=dict)
    left_off: dict[Place, Visit] = field(default_factory=dict)  # the visits at the run's end, in case it is reopened
    changed_at: int | None = None  # the position at which a file last changed
    commit_message: str = ""  # as a writer last proposed it
    began_afresh_at: int = 0  # the position of the latest landing, rewind or new goal. Critics forget what was before
    landed_at: int = 0  # the position of the latest landing
    landings_before_goal: int = 0  # how many of the run's landings were for a goal that has been replaced
    by_hand: list[PastCandidate] = field(default_factory=list)  # what the run started from, and a person's edits
    steps_undone: set[int] = field(default_factory=set)  # by a rewind
    test_changes: str = ""  # the reason that a writer last gave for changing the base's tests
    dispatched: set[str] = field(default_factory=set)  # the nodes that have run
    conversations: dict[str, Step] = field(default_factory=dict)  # each agent's latest
    sent_back: Counter[Place] = field(default_factory=Counter)  # how often, outside any loop


@dataclass
class Ledger:
    """This lists the run's steps and what they have used."""

    steps: dict[int, Step] = field(default_factory=dict)
    running: dict[int, Step] = field(default_factory=dict)
    # Every agent is told of these, and a long run would otherwise look through all its steps for each.
    summarised: list[Step] = field(default_factory=list)  # a writer has finished them with a summary
    set_aside: dict[str, list[str]] = field(default_factory=dict)  # by node, the commits of work that it left out
    spent: Spending = field(default_factory=nothing_spent)
    resources: Resources = field(default_factory=Resources)
    unmetered: set[str] = field(default_factory=set)  # harnesses that report no cost, and so cannot be stopped at one

    @property
    def helpers_started(self) -> int:
        """Return how many sub-agents the run's harnesses have started by themselves."""
        return sum(step.usage.helpers.started for step in self.steps.values())


@dataclass
class Evidence:
    """This holds what steps have found out, each result under the commit or the tree that it is about."""

    commits: dict[str, CommitEvidence]
    checks: dict[tuple[str, Check], Step] = field(default_factory=dict)  # by tree
    base_checks: dict[tuple[str, Check], Step] = field(default_factory=dict)  # they explain failures, and prove nothing
    voided_at: int = 0  # the position at which a change of settings last voided every check's result
    # A formatter may rewrite a file that was untidy before the run. Those old edits are not the change's to make.
    rewritten_on_base: set[tuple[Check, str]] = field(default_factory=set)  # the paths that have old edits
    nothing_new_to_rewrite: set[tuple[Check, str]] = field(default_factory=set)  # those that have no others
    faulted: set[str] = field(default_factory=set)  # trees that a critic has failed
    rechecked: set[tuple[str, Check]] = field(default_factory=set)  # failures that are run again. A pass is then flaky
    reports: dict[str, int] = field(default_factory=dict)  # the step that wrote the latest version of each
    digests: dict[Place, str] = field(default_factory=dict)  # of each node's latest reports
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the required headings that each report lacks

    def of(self, candidate: Candidate) -> CommitEvidence:
        return self.commits[candidate.commit]

    def checked(self, check: Check, tree: str) -> Checked | None:
        """Return the check's result on that tree, if it has one."""
        return _result(self.checks.get((tree, check)))

    def base_check(self, check: Check, candidate: Candidate) -> Step | None:
        """Return the latest step that has tried the check on the candidate's base."""
        key = (candidate.base_tree, check)
        steps = filter(None, (self.base_checks.get(key), self.checks.get(key)))
        return max(steps, key=lambda step: step.opened, default=None)

    def checked_on_base(self, check: Check, candidate: Candidate) -> Checked | None:
        return _result(self.base_check(check, candidate))


def _result(step: Step | None) -> Checked | None:
    return step.outcome if step and isinstance(step.outcome, Checked) else None


@dataclass
class Owner:
    """This holds what the run has asked its owner, and what the owner has said."""

    questions: dict[str, Question] = field(default_factory=dict)  # the open ones, by id
    asked: dict[str, AskedQuestion] = field(default_factory=dict)  # all of them
    declines: dict[str, Decline] = field(default_factory=dict)  # the latest at each gate, or edge that needs approval
    notes: list[str] = field(default_factory=list)
    has_unheard_note: bool = False  # a note from `steer` has yet to reach a writer
    has_steered: bool = False
    has_reworded: bool = False  # they have written the commit message
    paused: bool = False

    # What the owner has allowed.
    limits: Limits = field(default_factory=Limits)  # from the command line
    daily_share: float | None = None  # the total in dollars that `watch` lets the run reach for now
    extra_rounds: Counter[str] = field(default_factory=Counter)  # by loop
    extra_attempts: int | Literal["unlimited"] = 0  # attempts beyond each of the engine's own caps
    granted: list[str] = field(default_factory=list)  # patterns of paths that may be changed
    granted_at: int = 0  # the position of the latest of those
    denied: set[str] = field(default_factory=set)  # paths that an agent asked for in vain
    allowed_hosts: list[str] = field(default_factory=list)
    replacements: dict[str, str] = field(default_factory=dict)  # for banned harnesses
    accepted: set[Concern] = field(default_factory=set)
    overruled: list[Finding] = field(default_factory=list)  # they are minor, whatever a critic says
    accepted_failures: list[int] = field(default_factory=list)  # the checks' steps whose old failures are accepted
    left_to_writer: set[str] = field(default_factory=set)  # the keys of obstacles for which the work was sent back


class Landing(ABC):
    """A landing takes accepted work to the run's target, and remembers how far it has got.

    `landing.DirectLanding` moves a local branch. A task lands through its program's queue instead, and another run by
    pull request. Those two keep state of their own, which they update as events are folded.
    """

    question_kinds: ClassVar[Mapping[str, "QuestionKind"]] = {}  # the questions that only this way of landing asks

    def __init__(self, spec: Spec) -> None:
        self.is_wanted = spec.land  # None lands on approval at a landing gate
        self.has_begun = False
        self.rebases = 0  # since it began
        self.landed: str | None = None  # the commit on the target, unless the run has been reopened since
        self.history: list[LandedCommit] = []  # more than one only if the run was reopened
        self.verified: Candidate | None = None  # the target's tip, at the latest `verify` since it landed
        # This is set while a run that had succeeded is being verified, or has been reopened and not yet sent back.
        self.after_success: Literal["verifying", "reopened"] | None = None

    @abstractmethod
    def propose(self, state: "State", visit: Visit) -> "Proposal":
        """Return the next event for the run's only visit, which is at a success stop."""

    def before_event(self, state: "State", event: Event) -> None:  # noqa: B027
        """Change the state before the fold applies this event."""

    def after_event(self, state: "State", event: Event) -> None:  # noqa: B027
        """Change the state after the fold has applied this event."""

    def is_built_on_others(self, state: "State") -> bool:
        """Return whether the candidate includes other runs' work that has not landed."""
        return False

    @property
    def is_queued(self) -> bool:
        """Return whether the work has joined a queue, where no check may edit it any more."""
        return False

    @property
    def has_looked_outside(self) -> bool:
        """Return whether it goes by a look at something outside the repository, which `resume` has to take again."""
        return False

    @property
    def left_behind(self) -> str:
        """Return a sentence about what the run leaves open elsewhere if it ends now, with a space in front."""
        return ""


class Lead(ABC):
    """A lead runs the tasks of a program. A run without tasks has none.

    It keeps its own state, decides what happens at its node, and tells the core the few things about its tasks that
    bear on the run as a whole.
    """

    question_kinds: ClassVar[Mapping[str, "QuestionKind"]]  # the questions that it asks about its tasks
    usage: TaskUsage  # the sum of what its tasks have used, and are using
    unfinished: set[str]  # the ids of the tasks that have yet to land

    @abstractmethod
    def after_event(self, state: "State", event: Event) -> None:
        """Change the state after the fold has applied this event."""

    @abstractmethod
    def decide(self, state: "State") -> Event | None:
        """Return an event that belongs to no visit: the start of a task, or the next step towards stopping."""

    @abstractmethod
    def decides_for(self, state: "State", visit: Visit) -> bool:
        """Return whether the lead, rather than the visit's node, chooses the visit's next event."""

    @abstractmethod
    def propose(self, state: "State", visit: Visit) -> "Proposal":
        """Return the next event for a visit that the lead decides for."""

    @abstractmethod
    def limit(self, state: "State", measure: Measure) -> float | None:
        """Return the limit of the whole program, or None if it has none."""

    @abstractmethod
    def seconds_until_due(self, state: "State") -> float:
        """Return how much time has to pass for it to decide something new, if nothing else happens."""

    @abstractmethod
    def is_synced(self, state: "State") -> bool:
        """Return whether it has read its source of tasks since that may last have changed."""

    @abstractmethod
    def has_closed_tasks(self) -> bool:
        """Return whether it has closed tasks in a tracker that have not reached the target."""

    @abstractmethod
    def concerns(self) -> Iterator[Concern]:
        """Yield the concerns of its finished tasks."""

    @abstractmethod
    def feedback(self, state: "State", node: str) -> list[Feedback]:
        """Return what that node's agent is to be told about the tasks."""


def shape_of(spec: Spec) -> Shape:
    """Return the shape of a run's graph. This is the one place where a spec's required checks are gathered."""
    of_the_task = spec.member.checks if spec.member else ()
    graph = to_graph(spec.document)
    return Shape(graph, spec.config.test, spec.commands, spec.tracked, of_the_task, spec.config.checks)


class State:
    def __init__(self, started: RunStarted, landing: Landing) -> None:
        self.position = 1  # of the latest event
        self.derived: dict[object, Any] = {}  # what `@derived` functions have returned since that event
        self.spec = started.spec
        self.shape = shape_of(self.spec)
        self.stopping: Ended | None = None  # how the run will end once its steps have been stopped
        self.ending: Ended | None = None

        self.work = Work(started.candidate, {loop.id: LoopCounters() for loop in self.shape.graph.loops})
        if not started.candidate.is_empty:
            self.work.by_hand.append(PastCandidate(started.candidate, BY_HAND, 0, self.position, 0))
        self.ledger = Ledger()
        self.evidence = Evidence({started.candidate.commit: CommitEvidence()})
        self.owner = Owner()
        self.landing = landing
        self.lead: Lead | None = None  # a program's is set before any event is folded

    @property
    def task_usage(self) -> TaskUsage:
        return self.lead.usage if self.lead else NO_TASKS

    @property
    def is_estimated(self) -> bool:
        """Return whether any of the dollars spent are an estimate."""
        return any(step.estimated for step in self.ledger.steps.values()) or self.task_usage.estimated > 0

    @property
    def is_busy(self) -> bool:
        """Return whether a step of the run, or of one of its tasks, is under way."""
        return bool(self.ledger.running or self.task_usage.steps)

    @property
    def candidate(self) -> Candidate:
        """Return the candidate that a person is being asked about, or else the newest."""
        question = next(iter(self.owner.questions.values()), None)
        return self.visit_of(question).candidate if question else self.work.latest

    def is_untouched(self, candidate: Candidate) -> bool:
        """Return whether the candidate has none of the run's work: it is empty, or the run began with it."""
        return candidate.is_empty or not self.evidence.of(candidate).parents

    def visit_of(self, question: Question) -> Visit:
        return self.work.visits[question.node, question.copy]

    def question_at(self, visit: Visit) -> Question | None:
        return next((each for each in self.owner.questions.values() if (each.node, each.copy) == visit.place), None)

    def includes(self, candidate: Candidate, other: Candidate) -> bool:
        """Return whether the candidate is the other, or was made from it."""
        known, floor = self.evidence.commits, self.evidence.of(other).depth
        commits = {candidate.commit}
        while commits and other.commit not in commits:
            deep_enough = (known[commit] for commit in commits if known[commit].depth > floor)
            commits = {parent for each in deep_enough for parent in each.parents}
        return bool(commits)

    def past_candidates(self) -> list[PastCandidate]:
        steps = self.ledger.steps.values()
        made = (PastCandidate(step.made, step.label, step.round, step.opened, step.id) for step in steps if step.made)
        return sorted([*self.work.by_hand, *made], key=lambda each: each.position)

    def round_at(self, node: str) -> int:
        """Return the round of the innermost loop around the node, from 0."""
        loops = self.shape.loops_of(node)
        return self.work.loops[loops[0].id].round if loops else 0

    def consent(self, candidate: Candidate) -> Consent | None:
        """Return on whose word the candidate would land, or None if nobody has asked for that."""
        known = self.evidence.of(candidate)
        if known.land_request:
            return known.approval or known.land_request
        if self.landing.is_wanted is False:
            return None
        if known.approval:
            return known.approval
        return Consent(how="--land", by=self.spec.owner) if self.landing.is_wanted else None

    def attempt_kind(self, visit: Visit) -> AttemptKind:
        """Return whether the visit's next dispatch is a first attempt, a repair of returned work, or a retry.

        A dispatch that goes on where another was cut short, or that follows an answer, counts as a first attempt.
        """
        last = visit.last_attempt.reply if visit.last_attempt else None
        if last is None:
            return "repair" if visit.returned and self.shape.can_fix(visit.node) else "first"
        ran_to_its_end = last.ending in ("finished", "crashed")
        has_news = visit.correction is not None and visit.correction.cause in ("answered", "left-out")
        return "retry" if ran_to_its_end and not has_news else "first"


def derived(function: Callable[Concatenate[State, P], T]) -> Callable[Concatenate[State, P], T]:
    """Cache a function's result until the run's next event. A program asks the same of each task again and again."""

    @wraps(function)
    def cached(state: State, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, *args, *kwargs.items())
        if key not in state.derived:
            state.derived[key] = function(state, *args, **kwargs)
        result: T = state.derived[key]
        return result

    return cached
