"""Checks a grant of standing authority before it is recorded."""

from collections.abc import Mapping
from typing import Literal

from gatewright.core import decisions
from gatewright.core.config import Config
from gatewright.core.events import Event, Granted
from gatewright.core.state import State
from gatewright.engine.choice import require_harness
from gatewright.engine.task_graphs import task_graphs
from gatewright.errors import GatewrightError
from gatewright.repo.repository import Repository


def grant(
    repo: Repository, state: State, repairs: int | str | None, allow: tuple[str, ...], replacements: Mapping[str, str]
) -> list[Event]:
    if repairs is None and not (allow or replacements):
        raise GatewrightError("Nothing is granted.", "Give --repairs, --allow GLOB or --replace OLD=NEW.")
    config = state.spec.config
    graphs = [(state.shape, config), *((each.shape, each.config) for each in task_graphs(repo, state, config))]
    used = {settings.harness_of(node) for shape, settings in graphs for node in shape.workers.values()}
    for old, new in replacements.items():
        _require_used(config, used, old)
        if new in replacements or config.is_banned(new):
            raise GatewrightError(f"The harness {new} cannot be both banned and a replacement.", "Name another.")
        require_harness(config, new, repo.root)
    return decisions.grant(state, Granted(repo.identity(), _repairs(repairs), allow, dict(replacements)))


def _require_used(config: Config, used: set[str], harness: str) -> None:
    if harness not in used and not config.is_banned(harness):
        remedy = f"Its agents use: {', '.join(sorted(used)) or 'none'}"
        raise GatewrightError(f"No agent of the run uses a harness named {harness!r}.", remedy)


def _repairs(given: int | str | None) -> int | Literal["unlimited"] | None:
    if given == "unlimited":
        return "unlimited"
    if given is None or (type(given) is int and 0 <= given < 10**9):
        return given
    raise GatewrightError(f"{given!r} is not a number of repairs.", "Give 0 or more, or 'unlimited'.")
