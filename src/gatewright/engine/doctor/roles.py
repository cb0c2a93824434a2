"""Who each role's agent would be."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from gatewright.agents.catalogue import load_harness
from gatewright.agents.harness import Harness
from gatewright.agents.meter import Meter
from gatewright.core import scope
from gatewright.core.config import Config
from gatewright.core.reply import Share
from gatewright.engine import choice
from gatewright.engine.doctor.diagnosis import Diagnosis
from gatewright.engine.requests import casting
from gatewright.errors import GatewrightError
from gatewright.graph.document import Agent, Custom, Graph, RoleName


def cast(config: Config, graph: Graph, root: Path) -> tuple[Config, list[Agent]]:
    """The graph's agents, and one with no capabilities for each other role that is configured."""
    agents = {node.role_name: node for node in graph.nodes if isinstance(node, Agent)}
    known: dict[str, RoleName] = {role: role for role in get_args(RoleName)}
    for name in config.roles:
        role = known.get(name) or Custom(custom=name)
        agents.setdefault(name, Agent(id=name, name=name, role=role, brief="", outputs=(), allow=()))
    if not config.harness and not all(map(config.named_harness, agents.values())):
        with suppress(GatewrightError):  # it is said with the harnesses
            config = replace(config, harness=choice.default_harness(config, graph, root))
    return config, list(agents.values())


def examine(config: Config, agents: list[Agent], root: Path, files: list[str]) -> Iterator[Diagnosis]:
    for agent in agents:
        if not (config.named_harness(agent) or config.harness):
            continue
        for turn, name in enumerate(config.in_turn(config.harness_of(agent))):
            with suppress(GatewrightError):  # one that cannot be loaded has been named already
                harness = load_harness(name, config.harnesses.get(name), root)
                yield from _role(config, agent, harness, files, "At a usage limit: " if turn else "")


def _role(config: Config, agent: Agent, harness: Harness, files: list[str], lead: str) -> Iterator[Diagnosis]:
    subject, part = f"role {agent.role_name}", casting(config, agent, harness.name)
    model, loads, hidden = harness.model(part), harness.loads(part), config.hidden_from(agent)
    found = [] if part.isolated else _instructions(harness, loads, files)
    lines = [
        f"{lead}{harness.name}, model {model or 'its default'}, effort {part.effort or 'its default'}",
        f"tools: {', '.join(harness.tools(part)) if agent.allow else 'as its graph allows'}",
        f"loads: {loads}",
        *([f"the repository has: {', '.join(found)}"] if found else []),
        *([f"hidden: {', '.join(hidden)}"] if hidden else []),
    ]
    yield Diagnosis(subject, "ok", "\n".join(lines))
    if model and not harness.config.command and _lacks_price(model):
        yield Diagnosis(
            subject,
            "warning",
            f"{model} has no listed price. Unless {harness.title} reports one, a dollar limit rests on estimates.",
            f"Set estimate_usd under [roles.{agent.role_name}] or tokens under [limits], or upgrade genai-prices.",
        )


def _instructions(harness: Harness, loads: str, files: list[str]) -> list[str]:
    settings = [pattern for pattern in scope.SETTINGS if harness.program and harness.program in pattern]
    names = dict.fromkeys([*re.findall(r"\w+\.md\b", loads), *settings])
    return [name for name in names if scope.matches_any(name, files)]


def _lacks_price(model: str) -> bool:
    """A name with no number, such as `pro`, is an alias, and only the harness knows for which model."""
    name = model.rpartition("/")[2]
    return any(map(str.isdigit, name)) and Meter(provider=None).note("", Share(name, input=1)).usd is None
