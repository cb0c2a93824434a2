"""These classes are a grooph format 0 document, field for field. Our own settings sit under the `gatewright` key."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

# A pattern's description is what an error message says instead of the pattern.
Id = Annotated[
    str, Meta(pattern=r"^[a-z][a-z0-9-]*$", description="an id (lower-case letters, digits and hyphens, letter first)")
]
Token = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._:/\[\]-]*$",
        description="a name (letters, digits and . _ : / [ ] -, letter or digit first)",
    ),
]
Line = Annotated[str, Meta(pattern="^[^\x00-\x1f\x7f\x85\u2028\u2029]+$", description="one line of text")]
Place = Annotated[
    str,
    Meta(
        pattern=r"^(graph|(node|edge|loop):[a-z][a-z0-9-]*)$",
        description='"graph", "node:<id>", "edge:<id>" or "loop:<id>"',
    ),
]
Origin = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9-]*@[1-9][0-9]*$", description='"<id>@<version>", from version 1')]
SlotKey = Annotated[str, Meta(pattern="^[^{}\\s\x1c-\x1f\x85]+$", description="a slot key without braces or spaces")]
Heading = Annotated[str, Meta(pattern=r"[^\s#*_.:-]", description="the text of a heading")]
ExitCode = Annotated[int, Meta(ge=0, le=255)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]

Measure = Literal["dispatches", "minutes", "usd", "turns", "tokens"]
Tier = Literal["frontier", "strong", "fast"]
Effort = Literal["low", "medium", "high", "max"]
RoleName = Literal["lead", "planner", "builder", "critic", "tester", "researcher", "red-team", "judge", "synthesizer"]

CRITIC_ROLES = ("critic", "judge", "red-team")
WRITER_ROLES = ("builder", "synthesizer", "planner")


class Part(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Custom(Part, frozen=True):
    custom: str


class Predicate(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A predicate says when a check passes. Every part that is given must hold."""

    exit: ExitCode | Annotated[tuple[ExitCode, ...], Meta(min_length=1)] | Literal["any", "nonzero"] = 0
    prints: str | None = None  # a regular expression that standard output must contain
    never_prints: str | None = None
    at_least: float | None = None  # standard output must be a number, and no smaller than this
    at_most: float | None = None


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Settings are what goes under a `gatewright` key. Unlike the format's, an unknown key here is an error."""


class Contract(Settings, frozen=True):
    """A contract lists the headings that a Markdown file must have."""

    sections: tuple[Heading, ...] = ()
    when: dict[str, tuple[Heading, ...]] = {}  # by verdict


class GraphSettings(Settings, frozen=True):
    contract: dict[str, tuple[Heading, ...] | Contract] = {}


class AgentSettings(Settings, frozen=True):
    harness: Annotated[str, Meta(min_length=1)] | None = None
    role: Id | None = None  # a custom role could not be a critic, so this gives one of the format's another name
    contract: dict[str, tuple[Heading, ...] | Contract] | tuple[Heading, ...] = {}
    tasks: bool | Annotated[str, Meta(min_length=1)] = False  # the lead runs a program: perhaps that of this report


class CheckSettings(Settings, frozen=True):
    passes: Predicate | None = field(default=None, name="pass")
    items: bool = False
    patch: Annotated[str, Meta(min_length=1)] | None = None  # a report that is applied for this check alone


class Model(Part, frozen=True):
    tier: Tier
    pin: dict[str, Token] = {}


class BaseNode(Part, frozen=True, kw_only=True, tag_field="kind"):
    id: Id
    name: str
    description: str = ""
    coupled: bool = False
    gatewright: Settings = Settings()


class Agent(BaseNode, frozen=True, kw_only=True, tag="agent"):
    by: Literal["agent", "person"] = "agent"
    role: RoleName | Custom
    model: Model | None = None
    effort: Effort | None = None
    brief: str
    inputs: tuple[str, ...] = ()
    outputs: Annotated[tuple[str, ...], Meta(min_length=1)]
    allow: tuple[Line, ...] = ("read-files",)
    deny: tuple[Line, ...] = ()
    owns: tuple[str, ...] = ()
    irreversible: tuple[str, ...] = ()
    skills: tuple[Token, ...] = ()
    gatewright: AgentSettings = AgentSettings()

    @property
    def role_name(self) -> str:
        return self.gatewright.role or self.format_role

    @property
    def format_role(self) -> str:
        return self.role.custom if isinstance(self.role, Custom) else self.role

    @property
    def is_critic(self) -> bool:
        return self.role in CRITIC_ROLES

    @property
    def is_writer(self) -> bool:
        return self.role in WRITER_ROLES or (isinstance(self.role, Custom) and bool(self.owns))

    @property
    def is_dispatched(self) -> bool:
        """Return whether a harness does this step."""
        return self.by == "agent" and self.role != "lead"

    @property
    def runs_tasks(self) -> bool:
        return self.role == "lead" and bool(self.gatewright.tasks)

    @property
    def capabilities(self) -> frozenset[str]:
        """Return what the agent may do. A denial wins, and a critic never edits: it would be grading its own work."""
        if not self.is_dispatched:
            return frozenset(["edit-files"] if self.is_writer or self.runs_tasks else [])
        return frozenset(self.allow) - {*self.deny, *(["edit-files"] if self.is_critic else [])}

    @property
    def edits(self) -> bool:
        return "edit-files" in self.capabilities


class Gate(BaseNode, frozen=True, kw_only=True, tag="human-gate"):
    prompt: str
    options: tuple[str, ...] = ()


class CheckBody(Part, frozen=True, kw_only=True):
    kind: Literal["command", "tests", "diff", "metric", "evidence"]
    run: str | None = None
    passes: str = field(name="pass")
    threshold: float | None = None


class CheckNode(BaseNode, frozen=True, kw_only=True, tag="check"):
    check: CheckBody
    gatewright: CheckSettings = CheckSettings()


class Merge(BaseNode, frozen=True, kw_only=True, tag="merge"):
    merges: tuple[str, ...]
    strategy: str = ""


class StopNode(BaseNode, frozen=True, kw_only=True, tag="stop"):
    outcome: Literal["success", "halt"] = "success"


Node = Agent | Gate | CheckNode | Merge | StopNode


class Verdict(Part, frozen=True):
    verdict: str


class Concurrency(Part, frozen=True):
    max: Positive


class Retry(Part, frozen=True):
    max: Count


class Edge(Part, frozen=True, kw_only=True):
    id: Id
    source: Id = field(name="from")
    to: Id
    when: Literal["always", "pass", "fail"] | Verdict = "always"
    isolation: Literal["fresh", "shared"] = "fresh"
    concurrency: Concurrency | None = None
    retry: Retry | None = None
    evidence: tuple[str, ...] = ()
    approval: bool = False
    label: str = ""

    @property
    def result(self) -> str | None:
        """Return the result that selects this edge, or None if any does."""
        if isinstance(self.when, Verdict):
            return self.when.verdict
        return None if self.when == "always" else self.when


class Evidence(Part, frozen=True):
    kind: Literal["file", "url", "metric", "checklist", "answer-key", "artifact"]
    ref: str
    note: str = ""


class Bar(Part, frozen=True):
    name: str
    inspects: tuple[Evidence, ...]
    acceptance: str
    aspiration: str = ""
    answer_key_from: Id | None = None


class BaseStop(Part, frozen=True, kw_only=True, tag_field="kind"):
    then: Id | None = None


class BarPassed(BaseStop, frozen=True, tag="bar-passed"):
    pass


class MaxIterations(BaseStop, frozen=True, tag="max-iterations"):
    n: Positive


class Budget(BaseStop, frozen=True, tag="budget"):
    measure: Measure
    limit: Annotated[float, Meta(ge=0)]


class HumanStop(BaseStop, frozen=True, tag="human"):
    every: Positive = 1


class DiminishingReturns(BaseStop, frozen=True, tag="diminishing-returns"):
    rounds: Positive
    metric: str = ""
    threshold: float | None = None


class EvidenceInvalid(BaseStop, frozen=True, tag="evidence-invalid"):
    rounds: Positive


Stop = BarPassed | MaxIterations | Budget | HumanStop | DiminishingReturns | EvidenceInvalid


class Loop(Part, frozen=True, kw_only=True):
    id: Id
    name: str
    members: tuple[Id, ...]
    back: tuple[Id, ...]
    mode: Literal["grind", "judgment"] | None = None
    bar: Bar | None = None
    stops: tuple[Stop, ...]


PolicyKind = Literal[
    "critic-isolation",
    "concurrency-cap",
    "no-live-graph-rewrite",
    "no-self-grading",
    "owner-per-artifact",
    "evidence-required",
]


class Policy(Part, frozen=True):
    id: Id
    kind: PolicyKind | Custom
    scope: Place
    params: dict[str, str | float | bool] = {}


class Group(Part, frozen=True):
    id: Id
    name: str
    members: tuple[Id, ...]
    coupled: bool = False
    description: Line | None = None
    source: Origin | None = field(default=None, name="from")
    slots: dict[SlotKey, str] = field(default_factory=dict, name="with")


class Profile(Part, frozen=True):
    cost: Literal["low", "medium", "high"]
    speed: Literal["fast", "medium", "slow"]
    rigor: Literal["light", "standard", "high"]


class Slot(Part, frozen=True):
    key: str
    ask: str
    example: str


class Credit(Part, frozen=True):
    name: str
    url: str
    note: str


class Template(Part, frozen=True, kw_only=True):
    kind: Literal["graph", "fragment"]
    title: str
    summary: str
    when_to_use: str
    not_for: str = ""
    profile: Profile
    slots: tuple[Slot, ...] = ()
    tags: tuple[str, ...] = ()
    demo: str = ""
    credits: tuple[Credit, ...] = ()


class Cost(Part, frozen=True):
    measure: Measure
    amount: float


class Proposal(Part, frozen=True):
    summary: str
    patch: Any = None


class Amendment(Part, frozen=True):
    summary: str
    reason: str
    patch: Any = None


class RunNote(Part, frozen=True):
    id: Id
    run: str
    at: Place
    started: str = ""
    ended: str = ""
    outcome: Annotated[str, Meta(min_length=1)] | None = None
    verdict: str = ""
    round: Count | None = None
    stop: str = ""
    evidence: tuple[str, ...] = ()
    cost: Cost | None = None
    gaps: tuple[str, ...] = ()
    proposal: Proposal | None = None
    amendment: Amendment | None = None
    text: str = ""


class Target(Part, frozen=True):
    harness: Annotated[str, Meta(min_length=1)]


class Constraints(Part, frozen=True):
    budget: str = ""
    time: str = ""
    other: str = ""


class Lineage(Part, frozen=True):
    pattern: str = ""
    source: str = field(default="", name="from")


class Position(Part, frozen=True):
    x: float
    y: float
    w: float | None = None
    h: float | None = None


class Graph(Part, frozen=True, kw_only=True):
    grooph: Literal[0]
    id: Id
    name: str
    version: Count
    goal: str = ""
    target: Target | None = None
    constraints: Constraints = Constraints()
    adaptation: Literal["adaptive", "propose", "fixed"] = "adaptive"
    lineage: Lineage | None = None
    template: Template | None = None
    description: str = ""
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    loops: tuple[Loop, ...]
    policies: tuple[Policy, ...] = ()
    groups: tuple[Group, ...] = ()
    notes: tuple[RunNote, ...] = ()
    layout: dict[Id, Position] = {}
    gatewright: GraphSettings = GraphSettings()
