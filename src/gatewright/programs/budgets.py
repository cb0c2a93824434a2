"""This module applies a program's limits. A step waits for others at a capacity, and for a person at a budget."""

import math

from gatewright.core import limits
from gatewright.core.limits import Bound, SpendingAllowance
from gatewright.core.state import State, derived
from gatewright.events.program_records import StepRequest
from gatewright.graph.document import Measure
from gatewright.programs.state import ProgramState, the_program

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
def bounds(state: State, program: ProgramState) -> dict[str, Bound]:
    used = {key: getattr(program.usage, key) for key in (*FOR_EACH_TASK, *FOR_EACH_BUILDER)}
    used |= {"tokens": state.ledger.spent["tokens"], "turns": state.ledger.spent["turns"]}
    used |= {"memory_mib": program.peak_memory_mib, "helper_depth": program.helper_depth}
    for key in ("cpu_ms", "disk_mib"):
        used[key] += getattr(state.ledger.resources, key)
    found = {key: Bound(key, limit(state, program, key), spent) for key, spent in used.items()}
    found["usd"] = Bound("usd", UNLIMITED_USD, state.ledger.spent["usd"])
    return found | {bound.measure: bound for bound in limits.run_bounds(state)}


def limit(state: State, program: ProgramState, key: str) -> float:
    stated = None if key in ("tokens", "turns") else getattr(state.spec.config.limits, key)
    if stated := getattr(state.owner.limits, key) or stated:
        return float(stated)
    if key in FOR_EACH_BUILDER:
        return FOR_EACH_BUILDER[key] * limits.step_limit(state, "parallel")
    return FIXED.get(key) or FOR_EACH_TASK[key] * (len(program.tasks) + 1)


def total_limit(state: State, program: ProgramState, measure: Measure) -> float | None:
    """Return the program's limit. Unless it is given, that is its tasks' sum, and one more for its own agents."""
    given, configured = state.owner.limits, state.spec.config.limits
    if (total := getattr(given, measure)) is not None:
        return None if total == "unlimited" else float(total)
    given_for_each = getattr(given, f"task_{measure}", None)
    choices = (
        given_for_each,
        getattr(configured, f"task_{measure}", None),
        getattr(configured, measure),
        limits.RUN_DEFAULTS.get(measure),
    )
    each = next((choice for choice in choices if choice is not None), "unlimited")
    # What the command line says of each task takes the place of what a task says of itself.
    with_own, their_total = program.own_limits.get(measure, (0, 0)) if given_for_each is None else (0, 0)
    if each == "unlimited" or their_total == math.inf:
        return None
    shares = program.size - with_own + (1 if state.shape.dispatched_agents else 0)
    return float(each) * (shares if with_own else max(shares, 1)) + their_total


def fair_share(head: State, own: State, step: int) -> SpendingAllowance:
    """Return how much an agent may spend in all, within its own run's budgets and, for a task, its program's."""
    program = the_program(head)
    joint = [] if own is head else [(bound, program.usage.agents or 1) for bound in bounds(head, program).values()]
    return limits.fair_share(own, step, joint)


def used_up(state: State, program: ProgramState, request: StepRequest) -> Bound | None:
    """Return the first limit that leaves nothing for the step, even once every other has finished."""
    keys = ["actions"]
    if request.kind in ("agent", "check"):
        keys += MACHINE
    if request.is_dispatch:
        keys += ["usd", "tokens", "turns", "dispatches"]
    if request.is_repair:
        keys.append("repairs")
    if request.is_retry:
        keys.append("retries")
    found = bounds(state, program)
    for bound in (found[key] for key in keys):
        # A harness that reports no cost could not be stopped at the limit.
        if bound.left <= 0 or (bound.measure == "usd" and request.unmetered and bound.left < request.estimate_usd):
            return bound
    return None


def lacks(state: State, program: ProgramState, task: str, request: StepRequest) -> str | None:
    """Return the limit or setting that has no room for the step until another has finished."""
    usage, found = program.usage, bounds(state, program)

    def fits(key: str, more: int) -> bool:
        # One that is larger than the whole capacity runs alone, and is held to it.
        return not more or not found[key].spent or more <= found[key].left

    if request.kind == "check" and usage.checks >= state.spec.config.check_parallel:
        return "check_parallel"
    if request.kind == "agent":
        if not program.status(task).usage.builders and usage.builders >= limits.step_limit(state, "parallel"):
            return "parallel"
        if usage.agents and found["usd"].left < round(request.estimate_usd + usage.reserved_usd, 9):
            return "usd"
        for key, more in (("threads", 1 + request.helpers), ("helpers", request.helpers)):
            if not fits(key, more):
                return key
    return None if fits("worktrees", request.kind in ("agent", "check", "seal")) else "worktrees"


@derived
def overrun(state: State, program: ProgramState, *, is_dispatch: bool) -> bool:
    """Return whether a task's agent or check that is under way has to stop."""
    found = bounds(state, program)
    keys = (*MACHINE, "usd", "tokens", "turns") if is_dispatch else MACHINE
    return any(found[key].left < 0 for key in keys)


def usd_left(state: State, program: ProgramState) -> float | None:
    bound = bounds(state, program)["usd"]
    return bound.left if bound.limit < UNLIMITED_USD else None


@derived
def most_helpers(state: State, program: ProgramState) -> int:
    """Return how many helpers one agent can have at once."""
    return int(min(limit(state, program, "helpers"), limit(state, program, "threads") - 1))
