"""These records hold what gatewright.toml can say. A run stores its own copy when it starts."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from gatewright.graph.document import Agent, Count, Effort, Positive, Tier

TEAM_BRIEFER = "team-briefer"  # the node that lists the briefs for a team's helpers
UI_PORT = 4283  # fixed, so that a link in a notification works

Amount = Annotated[float, Meta(ge=0)]
Span = Annotated[float, Meta(gt=0)]
Place = Annotated[str, Meta(pattern=r"^(/|~/)", description="a path that starts with / or ~/")]
Pattern = Annotated[str, Meta(pattern=r"\S", description="a path pattern")]
Sentence = Annotated[str, Meta(pattern=r"\S", description="a sentence")]
Url = Annotated[str, Meta(pattern=r"^\S+$", description="a URL with no spaces")]
Address = Annotated[str, Meta(pattern=r"^https?://\S+$", description="an address that starts with https:// or http://")]
Command = Annotated[str, Meta(pattern=r"\S", description="a shell command in one string")]
Word = Annotated[str, Meta(pattern=r"^\w[\w./-]*$", description="a name with no spaces")]
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*$", description="a name of letters, digits, dots and dashes")]
Host = Annotated[
    str,
    Meta(
        pattern=r"^((\*\.)?[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9a-fA-F:.]+\])(:([1-9]\d{0,3}|[1-5]\d{4}|6[0-5]\d{3}))?$",
        description="a host with no https:// or path, such as api.stripe.com, *.example.com or localhost:5432",
    ),
]
ConcernCode = Literal["tests-changed", "fewer-tests", "flaky", "left-out", "unreadable-change"]
Variable = Annotated[str, Meta(pattern=r"^[^= ]+$", description="the name of an environment variable")]


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    """These are the limits that a person has set. None leaves one to the graph, or else to its default."""

    usd: Amount | Literal["unlimited"] | None = None
    dispatches: Count | None = None
    minutes: Amount | None = None
    tokens: Count | None = None
    turns: Count | None = None
    rounds: Positive | None = None
    parallel: Positive | None = None
    dispatch_minutes: Span | None = None
    silence_minutes: Span | None = None
    snapshot_mb: Span | None = None
    attempts: Positive | None = None  # dispatches of agents alone. For a program, of each task
    # The rest are for programs alone: first what each task gets, then capacities, then what is used up.
    task_usd: Amount | None = None
    task_minutes: Amount | None = None
    task_tokens: Positive | None = None
    threads: Positive | None = None
    helpers: Positive | None = None
    helper_depth: Positive | None = None
    worktrees: Positive | None = None
    actions: Positive | None = None
    cpu_ms: Positive | None = None
    memory_mib: Positive | None = None
    disk_mib: Positive | None = None
    repairs: Positive | None = None
    retries: Positive | None = None


PROGRAM_LIMITS = Limits.__struct_fields__[Limits.__struct_fields__.index("task_usd") :]


class Team(Section, frozen=True):
    """A team says which helpers a task's builder has."""

    mode: Literal["solo", "delegated", "native_collaborative", "cross_provider", "layered_hybrid"] = "solo"
    max_helpers: Positive = 4
    max_concurrent: Positive = 2
    max_depth: Literal[1] = 1
    max_rounds: Positive = 3
    criteria: tuple[Sentence, ...] = ()

    @property
    def has_native_helpers(self) -> bool:
        """Return whether the builder's harness starts helpers by itself."""
        return self.mode in ("native_collaborative", "layered_hybrid")

    @property
    def has_dispatched_helpers(self) -> bool:
        """Return whether the engine starts helpers."""
        return self.mode in ("delegated", "cross_provider", "layered_hybrid")

    @property
    def most_dispatched(self) -> int:
        """Return how many helpers the engine may start. Where there are both kinds, one place is kept for the other."""
        return self.max_helpers - 1 if self.has_native_helpers else self.max_helpers


class Role(Section, frozen=True):
    """This table holds what is set for the agents of one role, of one tier, or at one node."""

    harness: str | None = None
    model: str | None = None
    effort: Effort | None = None
    estimate_usd: Span | None = None
    hidden: tuple[Pattern, ...] = ()
    skills: tuple[Name, ...] = ()
    mcp: tuple[Name, ...] = ()  # servers in the user's own settings for the harness


class HarnessConfig(Section, frozen=True):
    command: tuple[str, ...] = ()
    executable: str | None = None
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    models: dict[Tier, str] = {}
    banned: bool = False
    replacement: str | None = None  # takes over its work while it is banned
    kind: str | None = None  # the harness that this is another set-up of
    fallback: str | None = None  # takes over its work while it is at a usage limit
    readable: tuple[Place, ...] = ()
    writable: tuple[Place, ...] = ()
    hosts: tuple[Host, ...] = ()
    acp: tuple[str, ...] = ()  # the command of an agent that speaks the Agent Client Protocol

    @property
    def words(self) -> tuple[str, ...]:
        """Return the program and the arguments that the user has given it, if it is no CLI with an adapter."""
        return self.command or self.acp


class Notify(Section, frozen=True):
    urls: tuple[Url, ...] = ()
    command: Command | None = None
    link: Address = f"http://127.0.0.1:{UI_PORT}"


class Temporal(Section, frozen=True):
    """This table sets up remote workers. The server's address and credentials follow the SDK's own conventions."""

    remote: Word = "origin"
    queue: Word = "gatewright"
    lease_seconds: Annotated[float, Meta(ge=3, le=3600)] = 30


class Retention(Section, frozen=True):
    """This table says how much is kept of what can be done without."""

    workspace_days: Amount | Literal["unlimited"] = 7
    workspace_gb: Amount | Literal["unlimited"] = 5
    log_days: Amount | Literal["unlimited"] = 30
    log_gb: Amount | Literal["unlimited"] = 1


class Config(Section, frozen=True):
    harness: str | None = None
    test: Command | None = None
    checks: dict[Word, Command] = {}  # by name. They are required, beside `test`
    test_retries: Count = 0
    junit: Pattern | None = None  # where a runner that is not read by other means writes its results
    setup: Command | None = None
    copy: tuple[str, ...] = ()
    keep: tuple[Pattern, ...] = ()  # ignored paths that one check may leave for the next
    accept: tuple[ConcernCode, ...] = ()  # concerns that may land unseen
    pass_env: tuple[Variable, ...] = ()
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    check_parallel: Positive = 1
    land: Literal["local", "pr"] = "local"
    sandbox: Literal["auto", "required", "off"] = "auto"
    limits: Limits = Limits()
    roles: dict[str, Role] = {}
    harnesses: dict[str, HarnessConfig] = {}
    tiers: dict[Tier, Role] = {}
    nodes: dict[str, Role] = {}
    hidden: tuple[Pattern, ...] = ()  # from every agent but the critics
    readable: tuple[Place, ...] = ()
    writable: tuple[Place, ...] = ()
    check_network: bool = True
    network: Literal["listed", "open"] = "listed"
    hosts: tuple[Host, ...] = ()
    notify: Notify = Notify()
    team: Team = Team()  # of each task that names none
    executor: Literal["local", "temporal"] = "local"
    temporal: Temporal = Temporal()
    retention: Retention = Retention()  # it is read from the file each time, and never from a run

    @property
    def of_checks(self) -> tuple[object, ...]:
        """Return the settings that a check runs with. Its result under others says nothing about the work."""
        files = self.setup, self.copy, self.keep, self.junit
        network = self.check_network, self.network, self.hosts
        return *files, self.pass_env, self.sandbox, self.readable, self.writable, *network

    def tables(self, node: Agent) -> list[Role]:
        """Return the tables of settings that apply to the node, the most particular first."""
        in_graph = Role(harness=node.gatewright.harness)
        tier = self.tiers.get(node.model.tier) if node.model else None
        roles = map(self.roles.get, dict.fromkeys([node.role_name, node.format_role]))
        return [table for table in (self.nodes.get(node.id), in_graph, *roles, tier) if table]

    def named_harness(self, node: Agent) -> str | None:
        return next((table.harness for table in self.tables(node) if table.harness), None)

    def model_of(self, node: Agent, harness: str, given: str | None = None) -> str | None:
        """Return the node's model under this harness. One that is `given` as an option comes before the tables.

        A model's name means nothing to a harness that it was not chosen for, such as a replacement.
        """
        chosen, tables = self.named_harness(node) or self.harness, [Role(model=given), *self.tables(node)]
        return next((t.model for t in tables if t.model and (t.harness or chosen) == harness), None)

    def effort_of(self, node: Agent) -> Effort | None:
        tables = (self.nodes.get(node.id), self.roles.get(node.role_name), Role(effort=node.effort), *self.tables(node))
        return next((table.effort for table in tables if table and table.effort), None)

    def skills_of(self, node: Agent) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for table in self._granting_tables(node) for name in table.skills))

    def mcp_of(self, node: Agent) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for table in self._granting_tables(node) for name in table.mcp))

    def _granting_tables(self, node: Agent) -> list[Role]:
        """Return the tables that give the node skills and servers. A critic gets none just for sharing a tier."""
        return (replace(self, tiers={}) if node.is_critic else self).tables(node)

    def sees_all_of(self, reader: Agent, author: Agent) -> bool:
        """Return whether `reader` may see every file that `author` may, and so whatever `author` has written."""
        return set(self.hidden_from(reader)) <= set(self.hidden_from(author))

    def hidden_from(self, node: Agent) -> tuple[str, ...]:
        own = (pattern for table in self.tables(node) for pattern in table.hidden)
        return tuple(dict.fromkeys((*(() if node.is_critic else self.hidden), *own)))

    def harness_of(self, node: Agent) -> str:
        harness = self.named_harness(node) or self.harness
        assert harness, "a run does not start without one"
        return self.rerouted(harness)

    def with_fallbacks(self, harness: str) -> list[str]:
        """Return the harness, and then those that stand in for it at a usage limit."""
        names = [harness]
        while (name := self.harnesses.get(names[-1], HarnessConfig()).fallback) and name not in names:
            names.append(name)
        return [name for name in dict.fromkeys(map(self.rerouted, names)) if not self.is_banned(name)]

    def rerouted(self, harness: str) -> str:
        """Return the harness that replaces this one if it is banned.

        The result is still banned if its replacements lead to none that is not.
        """
        name = harness
        for _ in self.harnesses:
            name = (self.is_banned(name) and self.harnesses[name].replacement) or name
        return harness if self.is_banned(name) else name

    def is_banned(self, harness: str) -> bool:
        return harness in self.harnesses and self.harnesses[harness].banned
