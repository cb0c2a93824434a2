"""What is known about a run. Only `fold.py` changes it."""

from collections import Counter
from dataclasses import dataclass, field

from gatewright.core.config import Limits
from gatewright.core.events import Answered, Arrival, Cause, Ended, Question, Repeated, RunStarted
from gatewright.core.jobs import Candidate, Checked, Job, Outcome
from gatewright.core.reply import Reply, Usage
from gatewright.graph.document import Measure
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Check, Shape

Tally = dict[Measure, float]


def nothing_spent() -> Tally:
    return {"usd": 0, "dispatches": 0, "minutes": 0, "tokens": 0, "turns": 0}


@dataclass
class Step:
    """One job, from its intent to its outcome: a line of the ledger."""

    id: int
    node: str
    job: Job
    candidate: Candidate  # what it started from, and so what its evidence is about
    round: int
    accounts: list[Tally]  # the run's and its loops'
    spent: Tally = field(default_factory=nothing_spent)
    estimated: bool = False
    usage: Usage = field(default_factory=Usage)
    reply: Reply | None = None
    outcome: Outcome | None = None


@dataclass
class Visit:
    """Work that has arrived at a node and not yet left it. Each live branch of the graph is one visit."""

    arrival: Arrival
    found: Candidate  # on arrival, to tell progress from none
    found_message: str
    step: Step | None = None  # finished, and waiting for the core to draw the consequence
    answer: Answered | None = None
    edited: bool = False  # a person did this node's work
    repeats: Counter[Cause] = field(default_factory=Counter)
    correction: Repeated | None = None
    retry: bool = False  # a person granted a fresh set of attempts
    outages: int = 0
    interrupted: bool = False

    @property
    def node(self) -> str:
        return self.arrival.node


@dataclass
class Lap:
    """A loop's counters since it was last entered from outside."""

    round: int = 0
    spent: Tally = field(default_factory=nothing_spent)
    jumped: set[int] = field(default_factory=set)


class State:
    def __init__(self, started: RunStarted) -> None:
        spec = started.spec
        self.spec = spec
        self.shape = Shape(to_graph(spec.document), spec.config.test, spec.commands, spec.tracked)

        # Where the work is
        self.candidate = started.candidate
        self.commit_message = ""
        self.visits: dict[str, Visit] = {}
        self.laps = {loop.id: Lap() for loop in self.shape.graph.loops}
        self.writer: str | None = None  # the node that edited last, to which work is sent back
        self.dispatched: set[str] = set()
        self.sent_back = 0
        self.ending: Ended | None = None

        # The ledger
        self.steps: dict[int, Step] = {}
        self.running: dict[int, Step] = {}
        self.spent = nothing_spent()
        self.unmetered: set[str] = set()  # harnesses that finished without a cost, and so cannot be stopped at one

        # Evidence
        self.checks: dict[tuple[str, Check], Step] = {}  # by tree
        self.rechecked: set[tuple[str, Check]] = set()
        self.reviews: dict[str, Step] = {}  # on the candidate, by critic
        self.approvals: set[str] = set()  # of the candidate, by gate
        self.refused = False
        self.reports: dict[str, int] = {}  # the step that wrote the latest version

        # The owner's word
        self.questions: dict[str, Question] = {}
        self.asked = 0
        self.limits = Limits()
        self.extra_rounds: Counter[str] = Counter()
        self.allowed: set[str] = set()
        self.notes: list[str] = []
        self.unheard = False
        self.paused = False
        self.cancelling = False

        # Landing
        self.land = spec.land
        self.landing_begun = False
        self.rebases = 0
        self.hook_refused_at: str | None = None  # the stop node to return to with a new commit message
        self.sealed: str | None = None
        self.landed: str | None = None

    def checked(self, check: Check, tree: str | None = None) -> Checked | None:
        """The check's result on the candidate, or on another tree."""
        step = self.checks.get((tree or self.candidate.tree, check))
        return step.outcome if step and isinstance(step.outcome, Checked) else None

    def round_at(self, node: str) -> int:
        loops = self.shape.loops_of(node)
        return self.laps[loops[0].id].round if loops else 0

    def question_at(self, node: str) -> Question | None:
        return next((question for question in self.questions.values() if question.node == node), None)

    @property
    def will_land(self) -> bool:
        return bool(self.approvals) if self.land is None else self.land
