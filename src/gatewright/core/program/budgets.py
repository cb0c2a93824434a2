"""A program's limits. A capacity makes a step wait for room, and what is used up makes it wait for a person."""

from gatewright.core import limits
from gatewright.core.limits import Bound
from gatewright.core.program.board import Board
from gatewright.core.program.records import Want
from gatewright.core.state import State, derived

# Unless they are set, these are too wide to stop honest work.
FOR_EACH_TASK = {
    "tokens": 10**9,
    "turns": 10**5,
    "actions": 1_000,
    "cpu_ms": 10**9,
    "disk_mib": 10**7,
    "repairs": 100,
    "retries": 100,
}
FOR_EACH_BUILDER = {"threads": 64, "helpers": 64, "worktrees": 64}
FIXED = {"memory_mib": 2**24, "helper_depth": 1}
UNLIMITED_USD = 10**12  # every budget of a program has a number
# What a step goes on using while it runs, whatever its kind.
MACHINE = ("minutes", "cpu_ms", "memory_mib", "disk_mib")


@derived
def bounds(state: State, board: Board) -> dict[str, Bound]:
    used = {key: getattr(board.tab, key) for key in (*FOR_EACH_TASK, *FOR_EACH_BUILDER)}
    used |= {"tokens": state.spent["tokens"], "turns": state.spent["turns"]}
    used |= {"memory_mib": board.peak_memory_mib, "helper_depth": board.helper_depth}
    for key in ("cpu_ms", "disk_mib"):
        used[key] += getattr(state.resources, key)
    found = {key: Bound(key, limit(state, board, key), spent) for key, spent in used.items()}
    found["usd"] = Bound("usd", UNLIMITED_USD, state.spent["usd"])
    return found | {bound.measure: bound for bound in limits.run_bounds(state)}


def limit(state: State, board: Board, key: str) -> float:
    stated = None if key in ("tokens", "turns") else getattr(state.spec.config.limits, key)
    if stated := getattr(state.limits, key) or stated:
        return float(stated)
    if key in FOR_EACH_BUILDER:
        return FOR_EACH_BUILDER[key] * limits.step_limit(state, "parallel")
    return FIXED.get(key) or FOR_EACH_TASK[key] * (len(board.cards) + 1)


def used_up(state: State, board: Board, want: Want) -> Bound | None:
    """The first limit that leaves nothing for the step, even once every other has finished."""
    keys = ["actions"]
    if want.kind in ("agent", "check"):
        keys += MACHINE
    if want.is_dispatch:
        keys += ["usd", "tokens", "turns", "dispatches"]
    keys += ["repairs"] * want.is_repair + ["retries"] * want.is_retry
    found = bounds(state, board)
    for bound in (found[key] for key in keys):
        # A harness that reports no cost could not be stopped at the limit.
        if bound.left <= 0 or (bound.measure == "usd" and want.unmetered and bound.left < want.estimate_usd):
            return bound
    return None


def lacks(state: State, board: Board, task: str, want: Want) -> str | None:
    """The limit or setting that has no room for the step until another has finished."""
    tab, found = board.tab, bounds(state, board)

    def fits(key: str, more: int) -> bool:
        # One that is larger than the whole capacity runs alone, and is held to it.
        return not more or not found[key].spent or more <= found[key].left

    if want.kind == "check" and tab.checks >= state.spec.config.check_parallel:
        return "check_parallel"
    if want.kind == "agent":
        if not board.standing(task).tab.builders and tab.builders >= limits.step_limit(state, "parallel"):
            return "parallel"
        if tab.agents and found["usd"].left < round(want.estimate_usd + tab.reserved_usd, 9):
            return "usd"
        for key, more in (("threads", 1 + want.helpers), ("helpers", want.helpers)):
            if not fits(key, more):
                return key
    return None if fits("worktrees", want.kind in ("agent", "check", "seal")) else "worktrees"


@derived
def overrun(state: State, board: Board, *, is_dispatch: bool) -> bool:
    """Whether a task's agent or check that is under way has to stop."""
    found = bounds(state, board)
    keys = (*MACHINE, "usd", "tokens", "turns") if is_dispatch else MACHINE
    return any(found[key].left < 0 for key in keys)


def usd_left(state: State, board: Board) -> float | None:
    bound = bounds(state, board)["usd"]
    return bound.left if bound.limit < UNLIMITED_USD else None


@derived
def most_helpers(state: State, board: Board) -> int:
    """That one agent can have at once."""
    return int(min(limit(state, board, "helpers"), limit(state, board, "threads") - 1))
