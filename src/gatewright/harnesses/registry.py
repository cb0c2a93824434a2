"""This module finds which harness a name stands for: a command, an agent that speaks ACP, a built-in one, or one that
an installed package registers.
"""

import difflib
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.harnesses.base import Harness
from gatewright.harnesses.command import CommandHarness
from gatewright.process.environment import find_program

# In the order of detection. Each is also the name of its file and of its program.
BUILT_IN = {"claude": "ClaudeCode", "codex": "Codex", "gemini": "GeminiCli", "opencode": "OpenCode"}
ALIASES = {"claude-code": "claude", "gemini-cli": "gemini"}  # as graphs name their targets
ENTRY_POINTS = "gatewright.harnesses"


def load_harness(name: str, config: HarnessConfig | None, checkout: Path) -> Harness:
    config = config or HarnessConfig()
    kind = ALIASES.get(config.kind or name, config.kind or name)
    if config.acp:
        return _over_acp(name, config, checkout)
    if config.command:
        wrapped = load_harness(kind, None, checkout) if kind in BUILT_IN else None
        return CommandHarness(name, config, checkout, wrapped)
    if kind in BUILT_IN:
        found: type[Harness] = getattr(import_module(f"gatewright.harnesses.{kind}"), BUILT_IN[kind])
    else:
        found = _registered(kind, name)
    try:
        return found(name, config, checkout)
    except GatewrightError:
        raise
    except Exception as error:
        remedy = "Upgrade or remove the package that registers it."
        raise GatewrightError(f"The harness '{kind}' could not be loaded: {error}", remedy) from error


def detect_harness(checkout: Path) -> str | None:
    return next((name for name in BUILT_IN if find_program(name, checkout)), None)


def _over_acp(name: str, config: HarnessConfig, checkout: Path) -> Harness:
    from gatewright.harnesses.acp.folders import agent_name
    from gatewright.harnesses.acp.harness import AcpHarness

    if config.command:
        raise GatewrightError(f"[harnesses.{name}] has both `command` and `acp`.", "Keep the one that it speaks.")
    kind = agent_name(name, config)
    wrapped = load_harness(name, replace(config, acp=(), kind=kind), checkout) if kind in BUILT_IN else None
    return AcpHarness(name, config, checkout, wrapped)


def _registered(kind: str, name: str) -> type[Harness]:
    from importlib.metadata import entry_points

    registered = entry_points(group=ENTRY_POINTS)
    if kind not in registered.names:
        known = [*BUILT_IN, *sorted(registered.names)]
        close = difflib.get_close_matches(kind, known, n=1)
        raise GatewrightError(
            f"The harness '{kind}' is not defined.{f' Did you mean {close[0]}?' if close else ''}",
            f'Use one of {", ".join(known)}, or give [harnesses.{name}] a command = ["program", "argument"] '
            "in gatewright.toml, or `acp` for an agent that speaks the Agent Client Protocol.",
        )
    entry = registered[kind]
    remedy = f"Upgrade or remove the package {entry.dist.name if entry.dist else 'that registers it'}."
    try:
        found = entry.load()
    except Exception as error:
        raise GatewrightError(f"The harness '{kind}' ({entry.value}) could not be loaded: {error}", remedy) from error
    if not (isinstance(found, type) and issubclass(found, Harness)) or found.__abstractmethods__:
        raise GatewrightError(f"The harness '{kind}' ({entry.value}) is not a gatewright.harness.Harness.", remedy)
    return found
