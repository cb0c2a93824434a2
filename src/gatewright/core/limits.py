"""These functions say which caps and budgets bind a node, and whether another dispatch or round fits within them.

A loop's stops and the limits of gatewright.toml hold side by side. A limit given on the command line is the owner's
latest word, and takes the place of both.

A budget is kept at two moments. `shortfall` refuses to start a dispatch that has no room. `overrun` stops one that is
under way as soon as its usage is recorded, so it passes the limit by at most one response.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from gatewright.core.state import Spending, State, derived
from gatewright.events.jobs import RunAgent
from gatewright.graph.document import Agent, Budget, Loop, MaxIterations, Measure, Stop
from gatewright.graph.shape import Shape

MEASURES: tuple[Measure, ...] = ("usd", "dispatches", "minutes", "tokens", "turns")
RUN_DEFAULTS: Spending = {"usd": 20, "dispatches": 40, "minutes": 240}
STEP_DEFAULTS = {"parallel": 8, "dispatch_minutes": 30.0, "silence_minutes": 10.0, "snapshot_mb": 50.0}
PROGRAM_DEFAULTS = STEP_DEFAULTS | {"parallel": 4}  # there it counts tasks
EDITING_ESTIMATE_USD = 1.0
READING_ESTIMATE_USD = 0.5
SINGULAR = {"dispatches": "dispatch", "retries": "retry"}
UNITS = {"cpu_ms": "ms of CPU", "memory_mib": "MiB of memory", "disk_mib": "MiB of disk traffic"}

# The most that one dispatch may spend in all, by measure. A measure that nothing bounds is left out.
SpendingAllowance = dict[str, float]


class Bound(Struct, frozen=True):
    """A bound is one limit, together with what has been spent against it."""

    measure: str  # one of the keys of `Limits`
    limit: float
    spent: float
    loop: str | None = None  # if it is one of a loop's stops
    index: int = 0  # among those stops
    then: str | None = None  # where that stop sends the work
    is_daily: bool = False  # it is the run's share of the daily budget of `watch`

    @property
    def left(self) -> float:
        return round(self.limit - self.spent, 9)


# What the limits are


def step_limit(state: State, key: str) -> float:
    """Return one of the limits that are about single steps, such as `dispatch_minutes`."""
    stated: float | None = getattr(state.owner.limits, key) or getattr(state.spec.config.limits, key)
    defaults = PROGRAM_DEFAULTS if state.lead else STEP_DEFAULTS
    return stated or defaults[key]


def estimate(state: State, node: Agent) -> float:
    """Return the dollars to reserve for one dispatch of the node, and to charge if its cost is unknown."""
    stated = (table.estimate_usd for table in state.spec.config.tables(node) if table.estimate_usd)
    return next(stated, EDITING_ESTIMATE_USD if node.edits else READING_ESTIMATE_USD)


def is_flat_rate(state: State) -> bool:
    """Return whether dollars are unlimited, as on a subscription. They are then still metered."""
    if state.owner.limits.usd is not None:
        return state.owner.limits.usd == "unlimited"
    return state.spec.config.limits.usd == "unlimited"


@derived
def run_bounds(state: State) -> list[Bound]:
    return [bound for measure in MEASURES if (bound := _run_bound(state, measure))]


def _run_bound(state: State, measure: Measure) -> Bound | None:
    limit, spent, share = _run_limit(state, measure), state.ledger.spent[measure], state.owner.daily_share
    if measure == "usd" and share is not None and (limit is None or share < limit):
        return Bound(measure, share, spent, is_daily=True)
    return None if limit is None else Bound(measure, limit, spent)


def _run_limit(state: State, measure: Measure) -> float | None:
    if state.lead:
        return state.lead.limit(state, measure)
    for limits in (state.owner.limits, state.spec.config.limits):
        if (limit := getattr(limits, measure)) is not None:
            return None if limit == "unlimited" else float(limit)
    # The default is for what the graph leaves unbounded, so it must not fire before the graph's own budgets.
    covers_all, total = _loop_budgets(state.shape, measure)
    if covers_all or measure not in RUN_DEFAULTS:
        return None
    return RUN_DEFAULTS[measure] + total


@lru_cache(maxsize=256)
def _loop_budgets(shape: Shape, measure: Measure) -> tuple[bool, float]:
    """Return whether the loops' budgets bound every dispatch of the run, and what they come to."""
    uncovered, total = {*shape.dispatched_agents, *shape.checks}, 0.0
    for loop in shape.graph.loops:
        budgets, outer_loops = _budgets_of(loop, measure), shape.loops_around(loop)
        if not budgets:
            continue
        if not outer_loops:
            uncovered -= set(loop.members)
            total += min(budgets)
        elif not any(_budgets_of(outer, measure) for outer in outer_loops):
            # An inner loop's budget starts afresh in each round of the outer, so it bounds nothing by itself.
            total += min(budgets) * math.prod(map(_cap_of, outer_loops))
    return not uncovered, total


def _budgets_of(loop: Loop, measure: Measure) -> list[float]:
    return [stop.limit for stop in loop.stops if isinstance(stop, Budget) and stop.measure == measure]


def _cap_of(loop: Loop) -> int:
    return min((stop.n for stop in loop.stops if isinstance(stop, MaxIterations)), default=1)


def attempts(state: State) -> Bound | None:
    """Return the bound on dispatches of agents alone. For a program that setting is about each task."""
    limit = state.owner.limits.attempts or state.spec.config.limits.attempts
    if not limit or state.lead:
        return None
    made = sum(step.spent["dispatches"] for step in state.ledger.steps.values() if isinstance(step.job, RunAgent))
    return Bound("attempts", limit, made)


def stops_of(state: State, loop: Loop) -> list[Stop]:
    """Return the loop's stops, with a cap added last if the owner has set one and the loop has none."""
    rounds = state.owner.limits.rounds or state.spec.config.limits.rounds
    if rounds and not any(isinstance(stop, MaxIterations) for stop in loop.stops):
        return [*loop.stops, MaxIterations(rounds)]
    return list(loop.stops)


def loop_bounds(state: State, loop: Loop) -> list[Bound]:
    """Return the loop's caps and budgets, in the order of its stops."""
    counters = state.work.loops[loop.id]
    bounds = []
    for index, stop in enumerate(stops_of(state, loop)):
        if isinstance(stop, MaxIterations):
            configured = min(stop.n, state.spec.config.limits.rounds or stop.n)
            cap = (state.owner.limits.rounds or configured) + state.owner.extra_rounds[loop.id]
            bounds.append(Bound("rounds", cap, counters.round + 1, loop.id, index, stop.then))
        elif isinstance(stop, Budget) and not _is_overridden(state, stop, index in counters.jumped):
            bounds.append(Bound(stop.measure, stop.limit, counters.spent[stop.measure], loop.id, index, stop.then))
    return bounds


def _is_overridden(state: State, stop: Budget, has_jumped: bool) -> bool:
    """Return whether a limit from the command line takes the place of a loop's budget."""
    if stop.measure == "usd" and is_flat_rate(state):
        return True
    if stop.then and not has_jumped:
        return False  # it is part of the route, and stays until that has been followed
    return getattr(state.owner.limits, stop.measure) is not None


@derived
def budgets(state: State, node: str) -> list[Bound]:
    """Return every budget that a dispatch of the node is charged to."""
    of_loops = [bound for loop in state.shape.loops_of(node) for bound in loop_bounds(state, loop)]
    return [bound for bound in of_loops if bound.measure != "rounds"] + run_bounds(state)


def worst_case(state: State, measure: Measure) -> float | None:
    """Return the most that the run can spend unless its owner raises a limit, or None if nothing bounds that."""
    totals = [_run_limit(state, measure)]
    covers_all, of_loops = _loop_budgets(state.shape, measure)
    is_overridden = getattr(state.owner.limits, measure) is not None or (measure == "usd" and is_flat_rate(state))
    if covers_all and not is_overridden and not state.lead:
        totals.append(of_loops)
    return min((total for total in totals if total is not None), default=None)


# Whether there is room


def reserved(state: State) -> float:
    """Return the dollars that running agents are expected to spend from now on."""
    agents = [(step.job, step) for step in state.ledger.running.values() if isinstance(step.job, RunAgent)]
    return sum(max(job.estimate_usd - step.spent["usd"], 0) for job, step in agents)


def usd_left(state: State, node: str) -> float | None:
    left = [bound.left for bound in budgets(state, node) if bound.measure == "usd"]
    return min(left) - reserved(state) if left else None


def shortfall(state: State, node: str, job: RunAgent | None = None) -> Bound | None:
    """Return the first budget that has no room for a dispatch of this node.

    An agent that runs alone may start with any amount left, since it can be stopped at the limit. Beside other steps,
    or on a harness that reports no cost, its whole estimate has to fit.
    """
    needed = {"dispatches": 1.0}
    if job and (state.ledger.running or job.harness in state.ledger.unmetered):
        needed["usd"] = job.estimate_usd + reserved(state)
    for bound in budgets(state, node):
        if bound.left <= 0 or bound.left < needed.get(bound.measure, 0):
            return bound
    made = attempts(state) if job else None
    return made if made and made.left <= 0 else None


@derived
def overrun(state: State, node: str) -> bool:
    """Return whether a running dispatch of this node has to stop. One that is exactly at a limit may finish."""
    return any(bound.left < 0 for bound in budgets(state, node) if bound.measure != "dispatches")


def out_of_time(state: State, node: str) -> Bound | None:
    """Return a budget of minutes that is used up."""
    if state.landing.landed:
        return None  # verifying what has landed is not part of the work that the minutes were for
    return next((bound for bound in budgets(state, node) if bound.measure == "minutes" and bound.left <= 0), None)


@derived
def seconds_left(state: State) -> float:
    """Return how long it is until time alone changes a decision, as when a step runs into a limit on minutes."""
    bounds = [bound for step in state.ledger.running.values() for bound in budgets(state, step.node)]
    if state.task_usage.steps:
        bounds += run_bounds(state)
    minutes = (bound.left for bound in bounds if bound.measure == "minutes" and bound.left >= 0)
    return min(60 * min(minutes, default=math.inf), state.lead.seconds_until_due(state) if state.lead else math.inf)


def fair_share(state: State, step_id: int, joint: Iterable[tuple[Bound, int]] = ()) -> SpendingAllowance:
    """Return how much an agent may spend in all: its usage so far, plus an equal share of each remaining budget.

    `joint` are the budgets that the run shares with other runs, each with the number of agents that are using it.
    """
    step = state.ledger.running.get(step_id)
    if not (step and isinstance(step.job, RunAgent)):
        return {}
    agents = sum(isinstance(each.job, RunAgent) for each in state.ledger.running.values())
    own = [(bound, agents) for bound in budgets(state, step.node)]
    share: SpendingAllowance = {}
    for bound, sharers in (*own, *joint):
        if bound.measure in ("usd", "tokens", "turns"):
            total = (getattr(step.usage, bound.measure) or 0) + max(bound.left, 0) / sharers
            share[bound.measure] = min(share.get(bound.measure, total), total)
    return share


def amount(measure: str, value: float) -> str:
    """Return the value with its unit, such as "$1.50" or "3 rounds"."""
    if measure == "usd":
        return f"${value:,.2f}" if round(value, 2) == value or value >= 0.1 else f"${value:.3f}"
    number = f"{round(value, 2):,.10g}"
    if measure in UNITS:
        return f"{number} {UNITS[measure]}"
    return f"{number} {SINGULAR.get(measure, measure[:-1]) if value == 1 else measure}"
