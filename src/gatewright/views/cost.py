"""This module shows what a run has spent: step by step, and by role, model, round, task and day."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from operator import attrgetter
from typing import get_args

from msgspec.structs import replace

from gatewright.core import limits
from gatewright.core.state import State, Step
from gatewright.events.jobs import RunAgent, is_dispatch
from gatewright.events.replies import KINDS
from gatewright.journal.history import History
from gatewright.journal.register import Register
from gatewright.run_name import RunName
from gatewright.views import types as views
from gatewright.views.period import Period
from gatewright.views.status import spent_view, total

NO_TASK = "(no task)"
COUNTS = ("dispatches", "tokens", *KINDS)
Breakdown = dict[views.Grouping, tuple[views.Subtotal, ...]]
# A name can be used again after `clean`, so a run is told from its namesakes by the time at which it started.
Identity = tuple[str, float]


class CostRecord(views.View, frozen=True, kw_only=True):
    """This is one run's own cost. Those of deleted runs are stored for good, so a new field needs a default."""

    head: Identity  # of the run itself, or of a task's program
    cost: views.Cost


def cost_record(register: Register, history: History, state: State) -> CostRecord:
    head = RunName.parse(state.spec.name).head
    return CostRecord(head=(head, register.started_at(head)), cost=own_cost(history, state))


def own_cost(history: History, state: State) -> views.Cost:
    """Return a run's cost without its tasks' charges. `complete` adds those."""
    steps = (step for step in state.ledger.steps.values() if is_dispatch(step.job))
    charges = tuple(_charge(state, step, history.step_started_at[step.id]) for step in steps)
    name, is_flat_rate = state.spec.name, limits.is_flat_rate(state)
    return views.Cost(name=name, spent=total(state), flat_rate=is_flat_rate, charges=charges, by=_breakdown(charges))


def complete(own: views.Cost, tasks: Collection[views.Cost], period: Period) -> views.Cost:
    """Return the cost of a run and its tasks, counting the dispatches that began within the period."""
    whole = _within(own, period)
    if tasks:
        parts = [whole, *(_within(task, period) for task in tasks)]
        whole = replace(own, charges=tuple(charge for part in parts for charge in part.charges), by=add_up(parts))
    return whole if period.is_all_time else replace(whole, spent=_sum([charge.spent for charge in whole.charges]))


def _within(cost: views.Cost, period: Period) -> views.Cost:
    """Return a cost with only the period's charges. A stored one may have the dates of another time zone, or none."""
    days = [_day(charge.started_at) for charge in cost.charges]
    is_dated = cost.by and days == [charge.date for charge in cost.charges]
    if is_dated and (period.is_all_time or all(map(period.includes, days))):
        return cost
    charges = tuple(
        replace(each, date=day) for each, day in zip(cost.charges, days, strict=True) if period.includes(day)
    )
    return replace(cost, charges=charges, by=_breakdown(charges))


def _day(at: float) -> str:
    return date.fromtimestamp(at).isoformat()


def _sum(amounts: Sequence[views.Spent]) -> views.Spent:
    return views.Spent(
        usd=round(sum((each.usd for each in amounts), 0.0), 6),
        tokens=sum(each.tokens for each in amounts),
        dispatches=sum(each.dispatches for each in amounts),
        turns=sum(each.turns for each in amounts),
        minutes=round(sum((each.minutes for each in amounts), 0.0), 4),
        estimated=any(each.estimated for each in amounts),
    )


def add_up(costs: Sequence[views.Cost]) -> Breakdown:
    """Return the subtotals of several costs together, from those that each has."""
    has_tasks, whole = any("task" in cost.by for cost in costs), {}
    for grouping in (each for each in get_args(views.Grouping) if each != "task" or has_tasks):
        groups: defaultdict[str, list[views.Subtotal]] = defaultdict(list)
        for cost in costs:
            # A cost with no task is all one subtotal. Its roles add up to that, since a dispatch has one role.
            is_grouped = grouping in cost.by
            for subtotal in cost.by[grouping if is_grouped else "role"]:
                groups[subtotal.name if is_grouped else NO_TASK].append(subtotal)
        whole[grouping] = tuple(
            _added(name, groups[name]) for name in (sorted(groups) if grouping == "day" else groups)
        )
    return whole


def _added(name: str, subtotals: Sequence[views.Subtotal]) -> views.Subtotal:
    if len(subtotals) == 1:
        return replace(subtotals[0], name=name)
    usd, estimated, *counts = zip(*map(attrgetter("usd", "estimated", *COUNTS), subtotals), strict=True)
    sums = dict(zip(COUNTS, map(sum, counts), strict=True))
    return views.Subtotal(name=name, usd=round(sum(usd), 6), estimated=any(estimated), **sums)


def _breakdown(charges: Sequence[views.Charge]) -> Breakdown:
    """Return the subtotals for the agents that ran. Each grouping adds up to the same dollars and tokens."""
    uses = [(charge, use) for charge in charges if charge.spent.dispatches for use in charge.models]
    groupings = [each for each in get_args(views.Grouping) if each != "task" or any(charge.task for charge in charges)]
    return {grouping: _subtotals(uses, grouping) for grouping in groupings}


def _subtotals(
    uses: Iterable[tuple[views.Charge, views.ModelUse]], grouping: views.Grouping
) -> tuple[views.Subtotal, ...]:
    groups: dict[str, list[tuple[views.Charge, views.ModelUse]]] = {}
    for charge, use in uses:
        names = {"role": charge.role, "model": use.model or charge.harness, "round": charge.round + 1}
        names |= {"task": charge.task or NO_TASK, "day": charge.date}
        groups.setdefault(str(names[grouping]), []).append((charge, use))
    return tuple(
        views.Subtotal(
            name=name,
            usd=round(sum(use.usd for _, use in group), 6),
            dispatches=len({id(charge) for charge, _ in group}),
            estimated=any(charge.spent.estimated for charge, _ in group),
            **{kind: sum(getattr(use, kind) for _, use in group) for kind in ("tokens", *KINDS)},
        )
        for name, group in (sorted(groups.items()) if grouping == "day" else groups.items())
    )


def _charge(state: State, step: Step, started_at: float) -> views.Charge:
    job = step.job if isinstance(step.job, RunAgent) else None
    return views.Charge(
        step=step.id,
        node=step.node,
        round=step.round,
        harness=job.harness if job else None,
        model=step.model,
        spent=spent_view(step.spent, step.estimated),
        role=state.shape.agents[step.node].role_name if job else None,
        basis=_basis(step) if job else None,
        models=_models(step) if job else (),
        task=state.spec.name if state.spec.member else None,
        started_at=started_at,
        date=_day(started_at),
    )


def _basis(step: Step) -> views.Basis | None:
    if step.usage.usd is None:
        return "estimate" if step.estimated else None
    return "prices" if step.usage.estimated else "harness"


def _models(step: Step) -> tuple[views.ModelUse, ...]:
    """Return a step's cost by model.

    What was charged is shared out, since an estimate or a capped guess is not the sum of its parts.
    """
    usd, shares = step.spent["usd"], step.usage.shares
    if not shares:
        return (views.ModelUse(model=step.model, usd=round(usd, 6), tokens=int(step.spent["tokens"])),)
    weights = [(share.tokens if step.usage.usd is None else share.usd or 0) for share in shares]
    weights = weights if sum(weights) else [1] * len(shares)
    return tuple(
        views.ModelUse(
            model=share.model,
            usd=round(usd * weight / sum(weights), 6),
            tokens=share.tokens,
            **{kind: getattr(share, kind) for kind in KINDS},
        )
        for share, weight in zip(shares, weights, strict=True)
    )
