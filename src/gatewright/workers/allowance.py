"""How far an agent on another machine may go on spending while its coordinator cannot be heard.

Each gets a part of what the budgets have left, so that together they stay within them however long the silence lasts.
"""

from gatewright.core import limits
from gatewright.core.state import State
from gatewright.events.jobs import RunAgent
from gatewright.events.replies import Usage
from gatewright.programs import budgets

SpendingAllowance = dict[str, float]  # totals for one dispatch, by measure. One that nothing bounds is left out
MEASURES = ("usd", "tokens", "turns")


def share(head: State, own: State, step_id: int) -> SpendingAllowance:
    """With an equal part of what is left. `head` is the run's program, or else the run."""
    if not ((step := own.running.get(step_id)) and isinstance(step.job, RunAgent)):
        return {}
    agents = sum(isinstance(each.job, RunAgent) for each in own.running.values())
    parts = [(bound, agents) for bound in limits.budgets(own, step.node)]
    if head.board and head is not own:
        parts += [(bound, head.board.usage.agents or 1) for bound in budgets.bounds(head, head.board).values()]
    found: SpendingAllowance = {}
    for bound, sharers in parts:
        if bound.measure in MEASURES:
            total = _spent(step.usage, bound.measure) + max(bound.left, 0) / sharers
            found[bound.measure] = min(found.get(bound.measure, total), total)
    return found


def renewed(granted: SpendingAllowance, fair: SpendingAllowance, usage: Usage) -> SpendingAllowance:
    """Half of its share is granted, so that the others can spend a good deal before it has to be told again."""
    spent = {measure: _spent(usage, measure) for measure in fair}
    if granted.keys() == fair.keys() and all(
        (fair[measure] - used) / 4 <= granted[measure] - used <= fair[measure] - used for measure, used in spent.items()
    ):
        return granted
    return {measure: (used + fair[measure]) / 2 for measure, used in spent.items()}


def is_within(granted: SpendingAllowance, usage: Usage) -> bool:
    return all(_spent(usage, measure) <= most for measure, most in granted.items())


def _spent(usage: Usage, measure: str) -> float:
    return getattr(usage, measure) or 0
