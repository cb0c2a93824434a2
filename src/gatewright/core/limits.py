"""Caps and budgets: which ones bind a node, and whether another dispatch or round fits within them.

A loop's stops and the limits of gatewright.toml hold side by side. A limit given on the command line is the owner's
latest word, and takes the place of both.
"""

import math
from dataclasses import dataclass

from gatewright.core.state import Spending, State, derived
from gatewright.events.jobs import RunAgent
from gatewright.graph.document import Agent, Budget, Loop, MaxIterations, Measure, Stop
from gatewright.programs.state import ProgramState

MEASURES: tuple[Measure, ...] = ("usd", "dispatches", "minutes", "tokens", "turns")
RUN_DEFAULTS: Spending = {"usd": 20, "dispatches": 40, "minutes": 240}
STEP_DEFAULTS = {"parallel": 8, "dispatch_minutes": 30.0, "silence_minutes": 10.0, "snapshot_mb": 50.0}
PROGRAM_DEFAULTS = {"parallel": 4}  # tasks
EDITING_ESTIMATE_USD = 1.0
READING_ESTIMATE_USD = 0.5
SINGULAR = {"dispatches": "dispatch", "retries": "retry"}
UNITS = {"cpu_ms": "ms of CPU", "memory_mib": "MiB of memory", "disk_mib": "MiB of disk traffic"}


@dataclass(frozen=True)
class Bound:
    measure: str  # one of the limits' keys
    limit: float
    spent: float
    loop: str | None = None
    index: int = 0  # among the loop's stops
    then: str | None = None

    @property
    def left(self) -> float:
        return round(self.limit - self.spent, 9)


def step_limit(state: State, key: str) -> float:
    defaults = STEP_DEFAULTS | PROGRAM_DEFAULTS if state.board else STEP_DEFAULTS
    return getattr(state.limits, key) or getattr(state.spec.config.limits, key) or defaults[key]


def estimate(state: State, node: Agent) -> float:
    stated = (table.estimate_usd for table in state.spec.config.tables(node) if table.estimate_usd)
    return next(stated, EDITING_ESTIMATE_USD if node.edits else READING_ESTIMATE_USD)


def is_flat_rate(state: State) -> bool:
    """Dollars are then still metered, and stop nothing."""
    return (state.spec.config.limits.usd if state.limits.usd is None else state.limits.usd) == "unlimited"


@derived
def run_bounds(state: State) -> list[Bound]:
    limits = ((measure, _run_limit(state, measure)) for measure in MEASURES)
    return [Bound(measure, limit, state.spent[measure]) for measure, limit in limits if limit is not None]


def attempts(state: State) -> Bound | None:
    limit = None if state.board else state.limits.attempts or state.spec.config.limits.attempts
    made = (step.spent["dispatches"] for step in state.steps.values() if isinstance(step.job, RunAgent))
    return Bound("attempts", limit, sum(made)) if limit else None


def _program_limit(state: State, board: ProgramState, measure: Measure) -> float | None:
    """Unless it is given, the sum of what its tasks may use, and as much again as one for its own agents."""
    if (total := getattr(state.limits, measure)) is not None:
        return None if total == "unlimited" else float(total)
    configured = state.spec.config.limits
    stated = [getattr(limits, f"task_{measure}", None) for limits in (state.limits, configured)]
    candidates = (*stated, getattr(configured, measure), RUN_DEFAULTS.get(measure))
    each = next((limit for limit in candidates if limit is not None), "unlimited")
    # What the command line says of each task takes the place of what a task says of itself.
    own, their_total = board.own_limits.get(measure, (0, 0)) if stated[0] is None else (0, 0)
    if each == "unlimited" or their_total == math.inf:
        return None
    return float(each) * max(board.size - own + bool(state.shape.dispatched_agents), not own) + their_total


def _run_limit(state: State, measure: Measure) -> float | None:
    if state.board:
        return _program_limit(state, state.board, measure)
    for limits in (state.limits, state.spec.config.limits):
        if (limit := getattr(limits, measure)) is not None:
            return None if limit == "unlimited" else float(limit)
    covered, allotted = allotment(state, measure)
    # The default is for what the graph leaves unbounded, so it must not fire before the graph's own budgets.
    return RUN_DEFAULTS[measure] + allotted if not covered and measure in RUN_DEFAULTS else None


def allotment(state: State, measure: Measure) -> tuple[bool, float]:
    """Whether the loops' budgets bound every dispatch of the run, and what they come to."""
    shape = state.shape
    uncovered, total = {*shape.dispatched_agents, *shape.checks}, 0.0
    for loop in shape.graph.loops:
        if not (budgets := _budgets(loop, measure)):
            continue
        # An inner loop's budget starts afresh in each round of the outer, so it bounds nothing by itself.
        if not shape.loops_around(loop):
            uncovered -= set(loop.members)
            total += min(budgets)
        elif not any(_budgets(outer, measure) for outer in shape.loops_around(loop)):
            total += min(budgets) * math.prod(_cap(outer) for outer in shape.loops_around(loop))
    return not uncovered, total


def _budgets(loop: Loop, measure: Measure) -> list[float]:
    return [stop.limit for stop in loop.stops if isinstance(stop, Budget) and stop.measure == measure]


def _cap(loop: Loop) -> int:
    return min((stop.n for stop in loop.stops if isinstance(stop, MaxIterations)), default=1)


def stops_of(state: State, loop: Loop) -> list[Stop]:
    """Its stops, with a cap added last if the owner has set one and it has none."""
    rounds = state.limits.rounds or state.spec.config.limits.rounds
    uncapped = not any(isinstance(stop, MaxIterations) for stop in loop.stops)
    return [*loop.stops, *([MaxIterations(rounds)] if rounds and uncapped else [])]


def loop_bounds(state: State, loop: Loop) -> list[Bound]:
    """The loop's caps and budgets, in the order of its stops."""
    counters = state.loops[loop.id]
    bounds = []
    for index, stop in enumerate(stops_of(state, loop)):
        if isinstance(stop, MaxIterations):
            cap = state.limits.rounds or min(stop.n, state.spec.config.limits.rounds or stop.n)
            bounds.append(
                Bound("rounds", cap + state.extra_rounds[loop.id], counters.round + 1, loop.id, index, stop.then)
            )
        elif isinstance(stop, Budget) and not _is_replaced(state, stop, index in counters.jumped):
            bounds.append(Bound(stop.measure, stop.limit, counters.spent[stop.measure], loop.id, index, stop.then))
    return bounds


def _is_replaced(state: State, stop: Budget, jumped: bool) -> bool:
    """A budget with a `then` is part of the route, and stays until that has been followed."""
    if stop.measure == "usd" and is_flat_rate(state):
        return True
    return getattr(state.limits, stop.measure) is not None and (jumped or not stop.then)


@derived
def budgets(state: State, node: str) -> list[Bound]:
    in_loops = [bound for loop in state.shape.loops_of(node) for bound in loop_bounds(state, loop)]
    return [bound for bound in in_loops if bound.measure != "rounds"] + run_bounds(state)


def usd_left(state: State, node: str) -> float | None:
    left = [bound.left for bound in budgets(state, node) if bound.measure == "usd"]
    return min(left) - reserved(state) if left else None


def shortfall(state: State, node: str, job: RunAgent | None = None) -> Bound | None:
    """The first budget that has no room for a dispatch of this node."""
    needed = 0.0
    if job and (state.running or job.harness in state.unmetered):
        needed = job.estimate_usd + reserved(state)
    for bound in budgets(state, node):
        too_little = (bound.measure == "usd" and bound.left < needed) or (
            bound.measure == "dispatches" and bound.left < 1
        )
        if bound.left <= 0 or too_little:
            return bound
    return made if job and (made := attempts(state)) and made.left <= 0 else None


@derived
def overrun(state: State, node: str) -> bool:
    """Whether a dispatch of this node that is under way has to stop. One that lands exactly on a limit may finish."""
    return any(bound.left < 0 for bound in budgets(state, node) if bound.measure != "dispatches")


def out_of_time(state: State, node: str) -> Bound | None:
    """Verifying what has landed is not part of the work that the minutes were for."""
    bounds = [] if state.landed else budgets(state, node)
    return next((bound for bound in bounds if bound.measure == "minutes" and bound.left <= 0), None)


def worst_case(state: State, measure: Measure) -> float | None:
    """The most that the run can spend unless its owner raises a limit. None if nothing bounds that measure."""
    covered, allotted = allotment(state, measure)
    in_force = (
        covered
        and not state.board
        and getattr(state.limits, measure) is None
        and not (measure == "usd" and is_flat_rate(state))
    )
    totals = [total for total in (_run_limit(state, measure), allotted if in_force else None) if total is not None]
    return min(totals, default=None)


@derived
def seconds_left(state: State) -> float:
    """Until a step that is under way runs into a limit on minutes."""
    bounds = [bound for step in state.running.values() for bound in budgets(state, step.node)]
    bounds += run_bounds(state) if state.board and state.is_busy else []
    return min((60 * b.left for b in bounds if b.measure == "minutes" and b.left >= 0), default=math.inf)


def reserved(state: State) -> float:
    agents = [(step.job, step) for step in state.running.values() if isinstance(step.job, RunAgent)]
    return sum(max(job.estimate_usd - step.spent["usd"], 0) for job, step in agents)


def amount(measure: str, value: float) -> str:
    if measure == "usd":
        return f"${value:,.2f}" if round(value, 2) == value or value >= 0.1 else f"${value:.3f}"
    number = f"{round(value, 2):,.10g}"
    if measure in UNITS:
        return f"{number} {UNITS[measure]}"
    return f"{number} {SINGULAR.get(measure, measure[:-1]) if value == 1 else measure}"
