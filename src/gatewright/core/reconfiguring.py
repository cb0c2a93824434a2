"""What a change of settings does to a run that has started."""

from typing import TypeVar

from msgspec.structs import replace

from gatewright.core.checks import results
from gatewright.core.config import Config, HarnessConfig
from gatewright.core.events import Reconfigured
from gatewright.core.program import teams
from gatewright.core.program.records import Mould
from gatewright.core.records import Spec
from gatewright.core.state import State, shape_of
from gatewright.graph.document import CheckNode
from gatewright.graph.retesting import with_command

HasGraph = TypeVar("HasGraph", Spec, Mould)


def event(state: State, config: Config, guarded: tuple[str, ...], test_in_file: str | None) -> Reconfigured:
    old = state.spec.config
    voids_checks = (config.test, config.checks, config.of_checks) != (old.test, old.checks, old.of_checks)
    return Reconfigured(config, voids_checks, guarded, test_in_file)


def apply(state: State, event: Reconfigured) -> None:
    old, new = state.spec.config.test or _graphs_own_test(state), event.config.test
    if old and new and new != state.spec.config.test:
        state.spec = _with_test(state.spec, old, new)
        if board := state.board:
            board.moulds = {key: _with_test(mould, old, new) for key, mould in board.moulds.items()}
    guarded = tuple(dict.fromkeys([*state.spec.guarded, *event.guarded]))
    state.spec = replace(state.spec, guarded=guarded, test_in_file=event.test_in_file)
    set_config(state, event.config)
    if event.voids_checks:
        state.shape = shape_of(state.spec)
        results.void(state)


def set_config(state: State, config: Config) -> None:
    """A replacement that was granted outlasts a reload. So does the team, for which the tasks' graphs were made."""
    harnesses = dict(config.harnesses)
    for name, replacement in state.replacements.items():
        harnesses[name] = replace(harnesses.get(name, HarnessConfig()), banned=True, replacement=replacement)
    config, member = replace(config, harnesses=harnesses, team=state.spec.config.team), state.spec.member
    state.spec = replace(state.spec, config=teams.cast(config, member.team, state.shape.graph) if member else config)


def _graphs_own_test(state: State) -> str | None:
    """Return the one command with which the graph runs tests, for a run that has no `test` to correct."""
    checks = [node.check for node in state.shape.graph.nodes if isinstance(node, CheckNode)]
    commands = {check.run for check in checks if check.kind == "tests"}
    return commands.pop() if len(commands) == 1 else None


def _with_test(stored: HasGraph, old: str, new: str) -> HasGraph:
    commands = tuple(new.strip() if command == old.strip() else command for command in stored.commands)
    return replace(stored, document=with_command(stored.document, old, new), commands=commands)
