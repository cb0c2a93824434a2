"""Makes what a run is started with from a graph, a goal and the configuration, or refuses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.core.config import Config, Team
from gatewright.core.program import team_graph, teams
from gatewright.core.program.backlog import Source
from gatewright.core.records import Spec
from gatewright.engine import choice, hiding, preflight, secrecy
from gatewright.engine.reports import is_tracked
from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Graph
from gatewright.graph.shape import Shape
from gatewright.patterns import find_graph
from gatewright.repo.repository import Repository

# A slot is filled unquoted, so an issue's own words never enter the graph.
THE_ISSUE = "the issue that the goal describes"


@dataclass(frozen=True, kw_only=True)
class Wish:
    cwd: Path
    goal: str | None
    graph: str | Path
    slots: Mapping[str, str] = field(default_factory=dict)
    team: Team | None = None  # for a task
    read: tuple[Path, ...] = ()  # other files that are taken from the checkout as they are
    has_issue: bool = False  # in its goal


def specify(repo: Repository, wish: Wish, config: Config, base: str) -> Spec:
    """Its name, target and owner are left to the caller."""
    root, path = repo.root, find_graph(wish.graph, wish.cwd)
    task = THE_ISSUE if wish.has_issue else wish.goal
    document, goal, config = choice.complete(path, choice.read_graph(path), task, wish.slots, config, root, wish.cwd)
    files = repo.files(base)
    graph, real, warnings = choice.validate(path, document, root, config.test, files)
    if wish.has_issue and wish.goal:
        _require_no_issue_in_commands(graph, real)
        goal = goal.replace(THE_ISSUE, wish.goal)

    tracked = [name for name in _named_paths(graph) if is_tracked(name, files)]
    shape = Shape(graph, config.test, real, tracked, named=config.checks)
    if wish.has_issue:
        _require_plan_to_be_read(shape)
    if not shape.required_checks() and any(map(shape.edits, shape.agents)):
        config = choice.with_test(config, root, wish.cwd)
        shape = Shape(graph, config.test, real, tracked, named=config.checks)
        if not (config.test or shape.required_reviews() or shape.landing_gates or shape.lead):
            raise choice.no_test(root)
    config = choice.with_harness(config, graph, root)
    choice.require_no_ban(config, shape.workers.values())
    preflight.require_programs(shape, config, root)
    preflight.require_committed(shape, config, root, files)
    secrecy.known(config, root)  # raises if a secret cannot be read
    warnings = [*preflight.warnings(repo, shape, config, read=[root / "gatewright.toml", path, *wish.read]), *warnings]
    if wish.team:
        document = _with_team(path, document, shape, wish.team, config, root, files)
    return Spec(
        name="",
        goal=goal,
        document=document,
        config=config,
        target="",
        checkout=str(root),
        guarded=preflight.guarded_files(shape, config, [path, *wish.read], root, files),
        commands=real,
        tracked=tuple(tracked),
        warnings=(*warnings, *hiding.warnings(config, root, files)),
        source=_source(shape),
    )


def _require_no_issue_in_commands(graph: Graph, in_prose: tuple[str, ...]) -> None:
    checks = (node.check.run or "" for node in graph.nodes if isinstance(node, CheckNode))
    if any(THE_ISSUE in command for command in (*checks, *in_prose)):
        remedy = "Fill that slot yourself with --set task=..., or use another graph."
        raise GatewrightError(
            f"The graph {graph.id} puts {{{{task}}}} in a command, where an issue would be run.", remedy
        )


def _require_plan_to_be_read(shape: Shape) -> None:
    """A plan's `checks` are shell commands, and whoever wrote the issue may have dictated them."""
    if shape.lead and (unread := shape.unread_planners()):
        raise GatewrightError(
            f"In the graph {shape.graph.id}, {unread[0]} could turn an issue's words into commands in {shape.plan}, "
            "which would run without your approval.",
            f"Put a human gate on every way from {unread[0]} to {shape.lead.id}, and let only its approval lead on. "
            "Or leave out --issue, and give the goal in your own words.",
        )


def _with_team(
    path: Path, document: choice.Document, shape: Shape, team: Team, config: Config, root: Path, files: list[str]
) -> choice.Document:
    """Its warnings are left out, since they would be about nodes that the user did not write."""
    if (changed := team_graph.with_team(document, shape, team)) == document:
        return document
    graph, _, _ = choice.validate(path, changed, root, config.test, files)
    config = teams.cast(config, team, graph)
    workers = {node.id: node for node in graph.nodes if isinstance(node, Agent) and node.is_dispatched}
    choice.with_harness(config, graph, root)
    choice.require_no_ban(config, workers.values())
    if team.mode == "cross_provider":
        own, other = (config.harness_of(workers[name]) for name in (teams.BRIEFER, teams.HELPER))
        if own == other:
            raise GatewrightError(
                f"A cross_provider team needs a harness for its helpers other than the builder's, {own}.",
                'Put harness = "NAME" under [roles.helper] in gatewright.toml, or add a table to [harnesses].',
            )
    return changed


def _source(shape: Shape) -> Source | None:
    if not shape.lead:
        return None
    tasks = shape.lead.gatewright.tasks
    return Source("report", tasks) if isinstance(tasks, str) else Source("goal")


def _named_paths(graph: Graph) -> list[str]:
    owned = [prose.owned_path(text) for node in graph.nodes if isinstance(node, Agent) for text in node.owns]
    return list(dict.fromkeys(filter(None, [*map(prose.path_in, prose.artifacts(graph)), *owned])))
