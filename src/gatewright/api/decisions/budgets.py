"""The limits that the engine enforces, under the schema's names and in its whole numbers."""

import math

from gatewright.api.decisions.terms import Json, UnsayableError
from gatewright.core import limits
from gatewright.core.jobs import RunAgent
from gatewright.core.program import budgets
from gatewright.core.program.board import Board
from gatewright.core.state import State
from gatewright.graph.document import Measure

NAMES = {
    "threads": "activeThreads",
    "helpers": "nativeHelpers",
    "helper_depth": "helperDepth",
    "turns": "providerTurns",
    "tokens": "tokens",
    "usd": "costMilliUsd",
    "minutes": "wallClockMinutes",
    "actions": "actions",
    "worktrees": "concurrentWorktrees",
    "cpu_ms": "cpuMillis",
    "memory_mib": "memoryMiB",
    "disk_mib": "diskMiB",
    "repairs": "repairs",
    "retries": "retries",
}


def of_program(state: State, board: Board) -> Json:
    bounds = budgets.bounds(state, board)
    return {name: _budget(state, key, bounds[key].spent, bounds[key].limit) for key, name in NAMES.items()}


def of_task(own: State) -> Json:
    # Each attempt is a dispatch, so that limit binds them even where they have none of their own.
    caps = [bound.limit for bound in [limits.attempts(own)] if bound]
    attempts = sum(step.spent["dispatches"] for step in own.steps.values() if isinstance(step.job, RunAgent))
    return {
        "attempts": _budget(own, "attempts", attempts, min([*caps, most(own, "dispatches")])),
        "wallClockMinutes": _budget(own, "minutes", own.spent["minutes"], most(own, "minutes")),
        "tokens": _budget(own, "tokens", own.spent["tokens"], most(own, "tokens")),
    }


def most(own: State, measure: Measure) -> float:
    limit = limits.worst_case(own, measure)
    assert limit is not None, "a task has a default for each"
    return limit


def _budget(state: State, key: str, spent: float, limit: float) -> Json:
    if not limit:
        raise UnsayableError(f"{state.spec.name} has had a limit of 0 on {key}, and the schema's least is 1")
    scale = 1000 if key == "usd" else 1
    # Rounded so that `used` reaches `limit` exactly when the budget is used up.
    whole = math.ceil if spent >= limit else math.floor
    return {"used": whole(round(spent * scale, 6)), "limit": math.ceil(round(limit * scale, 6))}
