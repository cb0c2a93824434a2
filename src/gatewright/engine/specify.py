"""This module makes a run's spec from a graph, a goal and the configuration, or refuses them."""

import difflib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from msgspec.structs import replace

from gatewright.core.state import shape_of
from gatewright.engine import hidden_files, preflight
from gatewright.engine.reports import is_tracked
from gatewright.errors import GatewrightError, NoGoal
from gatewright.events.config import Config
from gatewright.events.program_records import Source
from gatewright.events.records import Spec
from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Graph, RoleName
from gatewright.graph.schema import Issue, check_schema
from gatewright.graph.shape import Shape
from gatewright.graph.templates import fill_slots, instantiate, slots_in
from gatewright.harnesses.registry import ALIASES, BUILT_IN, detect_harness, load_harness
from gatewright.inputs.detect import detect_commands, has_manifest, projects_below
from gatewright.inputs.graph_file import GraphSurroundings, examine
from gatewright.inputs.json_file import read_document
from gatewright.isolation import secrecy
from gatewright.isolation.harness_versions import require_usable
from gatewright.isolation.secrecy import withheld
from gatewright.patterns import find_graph
from gatewright.repo.repository import Repository
from gatewright.suite.changes import has_tests

# A slot is filled unquoted, so an issue's own words never enter the graph.
THE_ISSUE = "the issue that the goal describes"
Document = dict[str, Any]
GOAL_SLOT = "task"
TEST_SLOT = "test-command"
NUMBERING = re.compile(r"[-_]?\d+$|[-_][a-z]$")


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    cwd: Path
    goal: str | None
    graph: str | Path
    slots: Mapping[str, str] = field(default_factory=dict)
    is_for_task: bool = False  # which starts from its program's branch, and not from the checkout
    input_files: tuple[Path, ...] = ()  # other files that are taken from the checkout as they are
    attached: tuple[Path, ...] = ()
    has_issue: bool = False  # in its goal
    is_review: bool = False
    has_from_ref: bool = False


def specify(repo: Repository, request: RunRequest, config: Config, base: str) -> Spec:
    """Return the spec for a request, or refuse it. The spec's name, target and owner are left to the caller."""
    root, path, files = repo.root, find_graph(request.graph, request.cwd), repo.files(base)
    task = THE_ISSUE if request.has_issue else request.goal
    document, goal, config = complete(path, read_graph(path), task, request.slots, config, root, request.cwd)
    graph, commands, of_the_graph = validate(path, document, root, config.test, files)
    if request.has_issue and request.goal:
        _require_no_issue_in_commands(graph, commands)
        goal = goal.replace(THE_ISSUE, request.goal)
    spec = Spec(
        name="",
        goal=goal,
        document=document,
        config=config,
        target="",
        checkout=str(root),
        commands=commands,
        is_review=request.is_review,
        has_tests=has_tests(files),
        tracked=tuple(name for name in _named_paths(graph) if is_tracked(name, files)),
    )

    shape = shape_of(spec)
    if request.has_issue:
        _require_plan_to_be_read(shape)
    if not shape.required_checks() and (request.is_review or any(map(shape.edits, shape.agents))):
        config = with_test(config, root, request.cwd)
        shape = shape_of(replace(spec, config=config))
        if not (config.test or shape.required_reviews() or shape.landing_gates or shape.lead):
            raise no_test(root)
    config = with_harness(config, graph, root)
    require_no_ban(config, shape.dispatched_agents.values())
    preflight.require_programs(shape, config, root)
    preflight.require_committed(shape, config, root, files)
    secrecy.known(config, root)  # raises if a secret cannot be read

    warnings = [*preflight.warnings(repo, shape, config), *of_the_graph, *hidden_files.warnings(config, root, files)]
    read = [path, *request.input_files]
    is_from_checkout = not (request.is_for_task or request.has_from_ref)
    if is_from_checkout and _has_uncommitted_changes(repo, [root / "gatewright.toml", *read, *request.attached]):
        warnings.insert(0, "Your uncommitted changes are left out: the run starts from the last commit.")
    guarded = preflight.guarded_files(shape, config, read, root, files)
    return replace(spec, config=config, guarded=guarded, warnings=tuple(warnings), source=_source(shape))


def _has_uncommitted_changes(repo: Repository, apart_from: list[Path]) -> bool:
    return repo.is_dirty(
        apart_from=[os.path.relpath(path.parent.resolve() / path.name, repo.root) for path in apart_from]
    )


def _require_no_issue_in_commands(graph: Graph, in_prose: tuple[str, ...]) -> None:
    checks = (node.check.run or "" for node in graph.nodes if isinstance(node, CheckNode))
    if any(THE_ISSUE in command for command in (*checks, *in_prose)):
        remedy = "Fill that slot yourself with --set task=..., or use another graph."
        raise GatewrightError(
            f"The graph {graph.id} puts {{{{task}}}} in a command, where an issue would be run.", remedy
        )


def _require_plan_to_be_read(shape: Shape) -> None:
    """Refuse a graph in which a plan made from an issue could run without a person's approval.

    A plan's `checks` are shell commands, and whoever wrote the issue may have dictated them.
    """
    if shape.lead and (unread := shape.unread_planners()):
        raise GatewrightError(
            f"In the graph {shape.graph.id}, {unread[0]} could turn an issue's words into commands in {shape.plan}, "
            "which would run without your approval.",
            f"Put a human gate on every way from {unread[0]} to {shape.lead.id}, and let only its approval lead on. "
            "Or leave out --issue, and give the goal in your own words.",
        )


def _source(shape: Shape) -> Source | None:
    if not shape.lead:
        return None
    tasks = shape.lead.gatewright.tasks
    return Source("report", tasks) if isinstance(tasks, str) else Source("goal")


def _named_paths(graph: Graph) -> list[str]:
    owned = [prose.owned_path(text) for node in graph.nodes if isinstance(node, Agent) for text in node.owns]
    return list(dict.fromkeys(filter(None, [*map(prose.path_in, prose.artifacts(graph)), *owned])))


# Choosing a run's graph, goal, commands and harness, from the options, the files and what is detected


def read_graph(path: Path) -> Document:
    document = read_document(path)
    _refuse(path, check_schema(document))
    return cast(Document, document)


def with_test(config: Config, root: Path, cwd: Path) -> Config:
    """Detect the commands, for a graph that cannot do without a test command."""
    if config.test:
        return config
    detected = detect_commands(root, cwd)
    return replace(config, test=detected.test, setup=config.setup or detected.setup) if detected.test else config


def no_test(root: Path) -> GatewrightError:
    remedy = 'Pass --test CMD, or put test = "CMD" in gatewright.toml. Only checked work lands.'
    if not has_manifest(root) and len(projects := [str(each.relative_to(root)) for each in projects_below(root)]) > 1:
        remedy += f"\nOr start in the folder of one project: {', '.join(projects[:8])}"
    return GatewrightError(f"No test command is set, and none was detected in {root}.", remedy)


def complete(
    path: Path, document: Document, goal: str | None, slots: Mapping[str, str], config: Config, root: Path, cwd: Path
) -> tuple[Document, str, Config]:
    """Fill the slots. The goal and the test command fill their customary ones, unless --set does."""
    used = slots_in(document)
    values = dict(slots)
    if TEST_SLOT in used and TEST_SLOT not in values:
        config = with_test(config, root, cwd)
        if not config.test:
            raise no_test(root)
        values[TEST_SLOT] = config.test
    if goal and GOAL_SLOT in used and GOAL_SLOT not in values:
        values[GOAL_SLOT] = goal
    if "goal" in document:
        # A template's own sentence may follow the task, which as typed has no full stop.
        document = {**document, "goal": re.sub(r"(\{\{\s*task\s*\}\}) (?=[A-Z])", "\\1\n\n", document["goal"])}
    filled = instantiate(fill_slots(document, values))
    has_slot_in_its_goal = GOAL_SLOT in slots_in({"goal": document.get("goal", "")})
    graphs_goal_includes_ours = has_slot_in_its_goal and values.get(GOAL_SLOT) == goal
    if not goal or graphs_goal_includes_ours:
        goal = filled.get("goal", "")
    unfilled = [key for key in used if key not in values]
    if not goal or not goal.strip() or GOAL_SLOT in unfilled:
        raise NoGoal("There is no goal.", 'Say what is to be done: gatewright run "fix the flaky test"')
    if unfilled:
        options = " ".join(f"--set {key}=..." for key in unfilled)
        raise GatewrightError(f"{path} has slots with no value: {', '.join(unfilled)}.", f"Fill them with: {options}")
    return filled, goal.strip(), config


def validate(
    path: Path, document: Document, root: Path, test: str | None, files: Collection[str]
) -> tuple[Graph, tuple[str, ...], list[str]]:
    """Return the graph, the real commands in its prose, and its warnings."""
    found = examine(document, GraphSurroundings(root, test, files))
    _refuse(path, found.issues)
    assert found.graph
    return found.graph, found.prose_commands, [f"{issue.message} ({issue.code})" for issue in found.issues]


def _refuse(path: Path, issues: list[Issue]) -> None:
    if errors := [issue for issue in issues if issue.severity == "error"]:
        lines = [f"  {issue.message} ({issue.code})\n    {issue.remedy}" for issue in errors]
        raise GatewrightError(f"{path} cannot be run:", "\n".join(lines))


def with_harness(config: Config, graph: Graph, root: Path) -> Config:
    """Name the default harness, and make sure that every agent's harness can be found."""
    roles = {node.role_name for node in graph.nodes if isinstance(node, Agent)}
    _refuse_slips("role", config.roles, {*roles, *get_args(RoleName)})
    _refuse_slips("node", config.nodes, {node.id for node in graph.nodes if isinstance(node, Agent)})
    names = {config.named_harness(node) for node in graph.nodes if isinstance(node, Agent) and node.is_dispatched}
    if None in names:
        config = replace(config, harness=config.harness or default_harness(config, graph, root))
    for name in sorted(filter(None, (name or config.harness for name in names))):
        for usable in config.with_fallbacks(name):
            require_harness(config, usable, root)
    for node in graph.nodes:
        if isinstance(node, Agent) and node.is_dispatched:
            _require_skills_and_servers(config, node, root)
    return withheld(config)


def _require_skills_and_servers(config: Config, node: Agent, root: Path) -> None:
    """Refuse what the settings give the node, if its harness or a fallback lacks it."""
    skills, servers = config.skills_of(node), config.mcp_of(node)
    for name in config.with_fallbacks(config.harness_of(node)) if skills or servers else ():
        harness = load_harness(name, config.harnesses.get(name), root)
        harness.require_skills(skills, isolated=node.is_critic)
        harness.require_mcp(servers, isolated=node.is_critic)


def _refuse_slips(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a configured name that looks like a typo of a known one.

    Any other may be meant for another graph, and so may `critic-2` beside `critic`.
    """
    for name in names:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        if close and NUMBERING.sub("", name) != NUMBERING.sub("", close[0]):
            raise GatewrightError(
                f"gatewright.toml: there is no {kind} {name!r}.", f"Did you mean [{kind}s.{close[0]}]?"
            )


def require_harness(config: Config, name: str, root: Path) -> None:
    require_usable(load_harness(name, config.harnesses.get(name), root), config)


def require_no_ban(config: Config, agents: Iterable[Agent]) -> None:
    """Refuse to start with a banned harness. A ban that comes in mid-run is a question instead."""
    for name in filter(config.is_banned, map(config.harness_of, agents)):
        raise GatewrightError(
            f"The harness {name} is banned, and no replacement is approved.",
            f'Name another with --harness, or put replacement = "NAME" under [harnesses.{name}] in gatewright.toml.',
        )


def default_harness(config: Config, graph: Graph, root: Path) -> str:
    if len(config.harnesses) == 1:
        return next(iter(config.harnesses))
    if graph.target:
        return ALIASES.get(graph.target.harness, graph.target.harness)
    if detected := detect_harness(root):
        return detected
    raise no_harness()


def no_harness() -> GatewrightError:
    return GatewrightError(
        f"No harness is set, and none of {', '.join(BUILT_IN)} is on PATH.",
        "Install one, or define a harness under [harnesses] in gatewright.toml and name it with --harness.",
    )
