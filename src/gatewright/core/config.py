"""What gatewright.toml can say. A run stores its own copy when it starts."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gatewright.graph.document import Agent, Count, Effort, Positive, Tier

Amount = Annotated[float, Meta(ge=0)]
Span = Annotated[float, Meta(gt=0)]
Command = Annotated[str, Meta(pattern=r"\S", description="a shell command in one string")]
Variable = Annotated[str, Meta(pattern=r"^[^= ]+$", description="the name of an environment variable")]


class Section(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    """None leaves a limit to the graph, or else to its default."""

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


class Role(Section, frozen=True):
    harness: str | None = None
    model: str | None = None
    effort: Effort | None = None
    estimate_usd: Span | None = None


class HarnessConfig(Section, frozen=True):
    command: tuple[str, ...] = ()
    executable: str | None = None
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    models: dict[Tier, str] = {}
    banned: bool = False
    replacement: str | None = None  # takes over its work while it is banned


class Config(Section, frozen=True):
    harness: str | None = None
    test: Command | None = None
    test_retries: Count = 0
    setup: Command | None = None
    copy: tuple[str, ...] = ()
    pass_env: tuple[Variable, ...] = ()
    protect: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    check_parallel: Positive = 1
    sandbox: Literal["auto", "required", "off"] = "auto"
    limits: Limits = Limits()
    roles: dict[str, Role] = {}
    harnesses: dict[str, HarnessConfig] = {}

    def named_harness(self, node: Agent) -> str | None:
        return node.gatewright.harness or self.roles.get(node.role_name, Role()).harness

    def harness_of(self, node: Agent) -> str:
        harness = self.named_harness(node) or self.harness
        assert harness, "a run does not start without one"
        return self.rerouted(harness)

    def rerouted(self, harness: str) -> str:
        """The result is still banned if its replacements lead to none that is not."""
        name = harness
        for _ in self.harnesses:
            name = (self.is_banned(name) and self.harnesses[name].replacement) or name
        return harness if self.is_banned(name) else name

    def is_banned(self, harness: str) -> bool:
        return harness in self.harnesses and self.harnesses[harness].banned
