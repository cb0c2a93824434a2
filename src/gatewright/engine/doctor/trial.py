"""`setup` and `test` on the current commit, in a workspace that nothing has used."""

from collections.abc import Callable, Iterator
from pathlib import Path

from gatewright.agents.process import Exit
from gatewright.core.state import State
from gatewright.engine import choice, preflight, preparation
from gatewright.engine.checks import readying
from gatewright.engine.doctor.diagnosis import Diagnosis, from_error, tail
from gatewright.engine.order import Order, order_for
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.repo.workspace import Workspace

FRESH = "in a fresh workspace"
WHAT_IT_HAS = "A workspace has only what is committed, what `copy` and `setup` bring, and the variables in `pass_env`."


def examine(site: Site, state: State, scratch: Path, on_command: Callable[[str], None]) -> Iterator[Diagnosis]:
    order = order_for(site, state, 0, (next(iter(state.shape.checks)), 0), state.candidate, record=lambda _: None)
    order.folder, config = scratch, state.spec.config  # a trial keeps no records
    try:
        with site.pools.fresh() as workspace:
            if config.setup:
                on_command(config.setup)
            commit = state.candidate.commit
            if failure := readying.ready(order, workspace, commit, commit, order.branches(commit)):
                remedy = f"Mend `setup` in gatewright.toml. {WHAT_IT_HAS}"
                yield Diagnosis("setup", "failed", _ended(config.setup, failure), remedy, tail(failure.output))
                return
            yield Diagnosis("setup", "ok", f"`{config.setup}` passed {FRESH}" if config.setup else "None is set")
            yield _test(order, workspace, on_command)
    except GatewrightError as error:
        yield from_error("workspace", error)


def _test(order: Order, workspace: Workspace, on_command: Callable[[str], None]) -> Diagnosis:
    config, repo = order.spec.config, order.site.repo
    if not config.test:
        return from_error("test", choice.no_test(repo.root))
    try:
        preflight.require_programs(order.shape, config, repo.root)
        preflight.require_committed(order.shape, config, repo.root, repo.files(order.candidate.commit))
    except GatewrightError as error:
        return from_error("test", error)
    on_command(config.test)
    result = preparation.run_check(order, workspace, config.test)
    if result.code == 0:
        return Diagnosis("test", "ok", f"`{config.test}` passed {FRESH}")
    message, output = _ended(config.test, result), tail(result.output)
    if result.ending == "unstartable":
        return Diagnosis(
            "test", "failed", message, f"Install what it needs, or have `setup` do so. {WHAT_IT_HAS}", output
        )
    if result.ending == "timed-out":
        remedy = "Make it quicker, or raise dispatch_minutes under [limits] in gatewright.toml."
        return Diagnosis("test", "failed", message, remedy, output)
    remedy = f"A run can start from failing tests, but lands only once they pass. {WHAT_IT_HAS}"
    return Diagnosis("test", "warning", message, remedy, output)


def _ended(command: str | None, result: Exit) -> str:
    endings = {"timed-out": "ran out of time", "unstartable": "could not start"}
    return f"`{command}` {endings.get(result.ending, f'failed (exit {result.code})')} {FRESH}."
