"""What the engine asks of a harness, and which harness a name stands for."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from gatewright.agents.claude import ClaudeCode
from gatewright.agents.command import CommandHarness
from gatewright.agents.process import Launch
from gatewright.agents.request import Casting, Request
from gatewright.agents.search_path import find_program
from gatewright.core.config import HarnessConfig
from gatewright.core.reply import Reply, Usage
from gatewright.errors import GatewrightError

__all__ = ["Harness", "Request", "detect_harness", "load_harness"]

NOT_YET = ("codex", "gemini", "opencode")


class Harness(Protocol):
    def require(self) -> None:
        """Raise GatewrightError if the program cannot be found. This never runs it."""

    def describe(self, casting: Casting) -> tuple[str | None, tuple[str, ...]]:
        """The model and the tools that such an agent would get."""

    def run(
        self, request: Request, launch: Launch, on_usage: Callable[[Usage], None], on_action: Callable[[str], None]
    ) -> Reply:
        """Dispatch one agent. Whatever the agent does, the answer is a Reply and its processes are gone."""


def load_harness(name: str, config: HarnessConfig | None, checkout: Path) -> Harness:
    config = config or HarnessConfig()
    if config.command:
        return CommandHarness(name, config, checkout)
    if name in ("claude", "claude-code"):
        return ClaudeCode(name, config, checkout)
    problem = "is not supported in this version" if name in NOT_YET else "is not defined"
    raise GatewrightError(
        f"The harness '{name}' {problem}.",
        f'Use "claude", or give [harnesses.{name}] a command = ["program", "argument"] in gatewright.toml.',
    )


def detect_harness(checkout: Path) -> str | None:
    return "claude" if find_program("claude", checkout) else None
