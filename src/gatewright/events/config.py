"""These records hold what gatewright.toml can say. A run stores its own copy when it starts.

`make reference` copies each field's comment into docs/reference/configuration.md, so write it for users.
"""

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

    #: Dollars for the run. With `"unlimited"`, for a flat-rate plan, cost is still metered but stops nothing.
    usd: Amount | Literal["unlimited"] | None = None
    dispatches: Count | None = None  # how many times an agent or a check node may run
    minutes: Amount | None = None  # time in which any step is running. Waiting for you or for a usage limit is free
    tokens: Count | None = None  # tokens, as the harnesses report them
    turns: Count | None = None  # turns, as the harnesses report them
    rounds: Positive | None = None  # rounds of each loop
    parallel: Positive | None = None  # agents at once within a run. For a program, tasks at once
    dispatch_minutes: Span | None = None  # the time for one agent, check, hook or `setup`
    silence_minutes: Span | None = None  # how long an agent may be silent. See harnesses.md#failures
    snapshot_mb: Span | None = None  # the size of the files that one step adds or changes. See git.md#snapshots
    attempts: Positive | None = None  # dispatches of agents alone. For a program, of each task
    # The rest are for programs alone: first what each task gets, then capacities, then what is used up.
    task_usd: Amount | None = None  # dollars for each task
    task_minutes: Amount | None = None  # minutes for each task
    task_tokens: Positive | None = None  # tokens for each task
    threads: Positive | None = None  # a capacity: agents at once, with the sub-agents that they may start
    helpers: Positive | None = None  # a capacity: those sub-agents alone
    helper_depth: Positive | None = None  # a capacity: how deeply sub-agents nest. No team allows more than 1
    worktrees: Positive | None = None  # a capacity: workspaces in use
    actions: Positive | None = None  # the tasks' steps, of any kind
    cpu_ms: Positive | None = None  # user and system time of agents, checks, hooks and `setup`
    #: The most resident memory that the tasks' steps have held together, each at its peak.
    memory_mib: Positive | None = None
    disk_mib: Positive | None = None  # what steps read from and write to storage, and not the space that files take
    repairs: Positive | None = None  # dispatches of a builder whose work has come back
    retries: Positive | None = None  # dispatches after a crash, a malformed result or no change


PROGRAM_LIMITS = Limits.__struct_fields__[Limits.__struct_fields__.index("task_usd") :]


class Team(Section, frozen=True):
    """A team says which helpers a task's builder has."""

    #: Which kinds of helper the builder has.
    mode: Literal["solo", "delegated", "native_collaborative", "cross_provider", "layered_hybrid"] = "solo"
    max_helpers: Positive = 4  # helpers of both kinds, over the whole task. `layered_hybrid` needs 2 or more
    max_concurrent: Positive = 2  # helpers at once
    max_depth: Literal[1] = 1  # a helper starts no other
    max_rounds: Positive = 3  # how many times the team's judge may fail the work before a person is asked
    criteria: tuple[Sentence, ...] = ()  # what the judge holds the work to. `layered_hybrid` needs them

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

    harness: str | None = None  # the harness of these agents. See harnesses.md#harness-model-and-effort
    model: str | None = None  # their model, by the harness's name for it
    effort: Effort | None = None  # how much their model reasons
    #: What a dispatch reserves, and is charged if its cost is unknown. See harnesses.md#metering-and-limits.
    estimate_usd: Span | None = None
    #: Paths that these agents do not see, even if they are critics. See git.md#hidden-paths.
    hidden: tuple[Pattern, ...] = ()
    skills: tuple[Name, ...] = ()  # those of your skills that they get. See harnesses.md#skills-and-mcp-servers
    mcp: tuple[Name, ...] = ()  # the MCP servers that they get, of those in your own settings for the harness


class HarnessConfig(Section, frozen=True):
    command: tuple[str, ...] = ()  # a program and its arguments. See harnesses.md#the-command-protocol
    executable: str | None = None  # the path of a CLI, if it is not the one on PATH
    env: dict[Variable, str] = {}  # variables to set for its agents. See secrets.md#in-logs
    pass_env: tuple[Variable, ...] = ()  # variables of yours to pass to its agents alone, such as an API key
    models: dict[Tier, str] = {}  # a model's name for each of the tiers `frontier`, `strong` and `fast`
    banned: bool = False  # whether it may not be used. See harnesses.md#banning-a-harness
    replacement: str | None = None  # the harness that takes over its work while it is banned
    kind: str | None = None  # the harness that this is another set-up of, such as `claude` with an API key
    fallback: str | None = None  # the harness that takes over at a usage limit. See harnesses.md#usage-limits
    readable: tuple[Place, ...] = ()  # as at the top level, for its agents alone
    writable: tuple[Place, ...] = ()  # as at the top level, for its agents alone
    hosts: tuple[Host, ...] = ()  # as at the top level, for its agents alone
    acp: tuple[str, ...] = ()  # in place of `command`, a program and its arguments. See harnesses/acp.md

    @property
    def words(self) -> tuple[str, ...]:
        """Return the program and the arguments that the user has given it, if it is no CLI with an adapter."""
        return self.command or self.acp


class Notify(Section, frozen=True):
    urls: tuple[Url, ...] = ()  # where to send notifications, as Apprise URLs. `${NAME}` is taken from your environment
    #: A shell command to run for each. It runs in your checkout with your environment, outside the sandbox.
    command: Command | None = None
    #: The address at which you reach the web inbox. See web.md#from-a-phone.
    link: Address = f"http://127.0.0.1:{UI_PORT}"


class Temporal(Section, frozen=True):
    """This table sets up remote workers. The server's address and credentials follow the SDK's own conventions."""

    remote: Word = "origin"  # the git remote through which work travels. A worker uses the name in its own clone's file
    #: The start of the task queues' names. It must be the same on all machines, and different for each repository that
    #: shares a namespace.
    queue: Word = "gatewright"
    #: How long a worker may be silent before it is given up for lost.
    lease_seconds: Annotated[float, Meta(ge=3, le=3600)] = 30


class Retention(Section, frozen=True):
    """This table says how much is kept of what can be done without."""

    workspace_days: Amount | Literal["unlimited"] = 7  # days after which an unused workspace is deleted
    workspace_gb: Amount | Literal["unlimited"] = 5  # the space for a repository's idle workspaces
    log_days: Amount | Literal["unlimited"] = 30  # days without an event after which a run's logs are deleted
    log_gb: Amount | Literal["unlimited"] = 1  # the space for a repository's old logs


class Config(Section, frozen=True):
    #: The coding agent: `claude`, `codex`, `gemini`, `opencode`, one from a package, or a name under `[harnesses]`. See
    #: harnesses.md#harness-model-and-effort.
    harness: str | None = None
    test: Command | None = None  # the command that must pass, in any graph. See configuration.md#detection
    checks: dict[Word, Command] = {}  # more commands that must pass, by name. See configuration.md#checks
    test_retries: Count = 0  # reruns of any required check that fails. A pass on a rerun is marked flaky
    #: A glob for the JUnit XML reports of a runner that is not read otherwise. See tests.md#runners.
    junit: Pattern | None = None
    #: The command that prepares a workspace. It runs before every check. See git.md#workspaces.
    setup: Command | None = None
    copy: tuple[str, ...] = ()  # untracked files, folders or globs to copy from your checkout into each workspace
    #: Ignored paths that one check may leave for the next, as `.gitignore` patterns. See
    #: checks.md#what-a-check-starts-with.
    keep: tuple[Pattern, ...] = ()
    accept: tuple[ConcernCode, ...] = ()  # the codes of concerns that may land unseen. See checks.md#concerns
    #: More of your variables for agents, checks, hooks and `setup`. See harnesses.md#environment.
    pass_env: tuple[Variable, ...] = ()
    protect: tuple[str, ...] = ()  # paths that no agent may change, as `.gitignore` patterns. See git.md#scope
    unprotect: tuple[str, ...] = ()  # exceptions to the paths that are protected by default
    #: Checks at once within a run or a program. Each has its own `GATEWRIGHT_SLOT`, by which to choose a port or a
    #: database.
    check_parallel: Positive = 1
    #: With `"pr"`, work lands by pull request. See github.md#landing-by-pull-request.
    land: Literal["local", "pr"] = "local"
    #: Whether steps run in the sandbox, and what happens where there is none. See sandbox.md#platforms.
    sandbox: Literal["auto", "required", "off"] = "auto"
    limits: Limits = Limits()  # when a run stops to ask. See configuration.md#limits
    roles: dict[str, Role] = {}  # settings for each role. See configuration.md#roles-tiers-and-nodes
    harnesses: dict[str, HarnessConfig] = {}  # settings for each harness. See configuration.md#harnesses
    tiers: dict[Tier, Role] = {}  # the same settings as `roles`, for `frontier`, `strong` and `fast`
    nodes: dict[str, Role] = {}  # the same settings as `roles`, for single nodes of the graph
    hidden: tuple[Pattern, ...] = ()  # paths that only checks and critics see. See git.md#hidden-paths
    #: More places that every step may read. Each starts with `/` or `~/`. See sandbox.md#opening-and-closing-more.
    readable: tuple[Place, ...] = ()
    writable: tuple[Place, ...] = ()  # more places that every step may write, in the same form
    check_network: bool = True  # with `false`, checks and hooks in the sandbox have no network
    #: Steps in the sandbox reach only listed hosts, or with `"open"` have the machine's network. See
    #: sandbox.md#the-network.
    network: Literal["listed", "open"] = "listed"
    hosts: tuple[Host, ...] = ()  # more hosts for every step, such as `"*.example.com"` or `"localhost:5432"`
    notify: Notify = Notify()  # how you are notified. See configuration.md#notifications
    team: Team = Team()  # the helpers of each task that names no team. See configuration.md#team
    #: With `"temporal"`, agents and checks run on other machines. See workers.md.
    executor: Literal["local", "temporal"] = "local"
    temporal: Temporal = Temporal()  # how workers are reached. See configuration.md#workers
    #: What is kept. It is read from the file each time, and never from a run. See configuration.md#retention.
    retention: Retention = Retention()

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
