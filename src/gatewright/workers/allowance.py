"""How far an agent on another machine may go on spending while its coordinator cannot be heard.

Each gets a part of what the budgets have left, so that together they stay within them however long the silence lasts.
"""

from gatewright.core.limits import SpendingAllowance
from gatewright.events.replies import Usage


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
