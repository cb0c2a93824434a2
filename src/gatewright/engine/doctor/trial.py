"""Tries `setup`, `test` and the named checks on the current commit, in a workspace that nothing has used."""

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
    commit = state.candidate.commit
    try:
        preflight.path_dependencies(config, site.repo.root, site.repo.files(commit))
        with site.pools.fresh() as workspace:
            named = ((f"check {name}", command) for name, command in config.checks.items())
            for subject, command in (("test", config.test), *named):
                if config.setup:
                    on_command(config.setup)
                if failure := readying.ready(order, workspace, commit, commit, order.branches(commit)):
                    remedy = f"Mend `setup` in gatewright.toml. {WHAT_IT_HAS}"
                    yield Diagnosis("setup", "failed", _ended(config.setup, failure), remedy, tail(failure.output))
                    return
                if subject == "test":
                    yield Diagnosis(
                        "setup", "ok", f"`{config.setup}` passed {FRESH}" if config.setup else "None is set"
                    )
                    yield _test(order, workspace, on_command)
                elif command:
                    yield _check(order, workspace, subject, command, on_command)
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
    return _check(order, workspace, "test", config.test, on_command)


def _check(
    order: Order, workspace: Workspace, subject: str, command: str, on_command: Callable[[str], None]
) -> Diagnosis:
    on_command(command)
    result = preparation.run_check(order, workspace, command)
    if result.code == 0:
        return Diagnosis(subject, "ok", f"`{command}` passed {FRESH}")
    message, output = _ended(command, result), tail(result.output)
    if result.ending == "unstartable":
        return Diagnosis(
            subject, "failed", message, f"Install what it needs, or have `setup` do so. {WHAT_IT_HAS}", output
        )
    if result.ending == "timed-out":
        remedy = "Make it quicker, or raise dispatch_minutes under [limits] in gatewright.toml."
        return Diagnosis(subject, "failed", message, remedy, output)
    remedy = f"A run can start from a failing check, but lands only once it passes. {WHAT_IT_HAS}"
    return Diagnosis(subject, "warning", message, remedy, output)


def _ended(command: str | None, result: Exit) -> str:
    endings = {"timed-out": "ran out of time", "unstartable": "could not start"}
    return f"`{command}` {endings.get(result.ending, f'failed (exit {result.code})')} {FRESH}."
