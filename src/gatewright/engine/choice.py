"""Settles which graph, goal, commands and harness a run will use, from the options, the files and what is detected."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, cast, get_args

from msgspec.structs import replace

from gatewright.agents.catalogue import ALIASES, BUILT_IN, detect_harness, load_harness
from gatewright.core.config import Config
from gatewright.engine.harness_versions import require_usable
from gatewright.engine.secrecy import withheld
from gatewright.engine.validating import Checkout, examine
from gatewright.errors import GatewrightError
from gatewright.graph.document import Agent, Graph, RoleName
from gatewright.graph.issues import Issue
from gatewright.graph.schema import check_schema
from gatewright.graph.slots import fill_slots, instantiate, slots_in
from gatewright.inputs.detect import detect_commands
from gatewright.inputs.graph_file import read_document
from gatewright.inputs.project_folder import has_manifest, projects_below

Document = dict[str, Any]
GOAL_SLOT = "task"
TEST_SLOT = "test-command"
NUMBERING = re.compile(r"[-_]?\d+$|[-_][a-z]$")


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
    if not goal or (values.get(GOAL_SLOT) == goal and GOAL_SLOT in slots_in({"goal": document.get("goal", "")})):
        goal = filled.get("goal", "")
    unfilled = [key for key in used if key not in values]
    if not goal or not goal.strip() or GOAL_SLOT in unfilled:
        raise GatewrightError("There is no goal.", 'Say what is to be done: gatewright run "fix the flaky test"')
    if unfilled:
        options = " ".join(f"--set {key}=..." for key in unfilled)
        raise GatewrightError(f"{path} has slots with no value: {', '.join(unfilled)}.", f"Fill them with: {options}")
    return filled, goal.strip(), config


def validate(
    path: Path, document: Document, root: Path, test: str | None, files: Collection[str]
) -> tuple[Graph, tuple[str, ...], list[str]]:
    """The graph, the real commands in its prose, and its warnings."""
    found = examine(document, Checkout(root, test, files))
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
        for usable in config.in_turn(name):
            require_harness(config, usable, root)
    return withheld(config)


def _refuse_slips(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """A name may be another graph's, so only a near miss is a slip. `critic-2` is none of `critic`."""
    for name in names:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        if close and NUMBERING.sub("", name) != NUMBERING.sub("", close[0]):
            raise GatewrightError(
                f"gatewright.toml: there is no {kind} {name!r}.", f"Did you mean [{kind}s.{close[0]}]?"
            )


def require_harness(config: Config, name: str, root: Path) -> None:
    require_usable(load_harness(name, config.harnesses.get(name), root), config)


def require_no_ban(config: Config, agents: Iterable[Agent]) -> None:
    """A ban that comes in mid-run is a question. One that is known at the start is refused."""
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
