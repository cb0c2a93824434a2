"""The sub-agents that a harness starts by itself: counting them, and holding them to an allowance."""

from gatewright.core.program.teams import Allowance
from gatewright.core.reply import Helpers


class Roster:
    def __init__(self) -> None:
        self.count = Helpers()
        self._seen: set[str] = set()
        self._active: set[str] = set()

    def begin(self, name: str, depth: int = 1) -> None:
        """One that is given more work after it has ended is still the same helper."""
        self._seen.add(name)
        self._active.add(name)
        self._recount(max(depth, 1))

    def end(self, name: str) -> None:
        self._active.discard(name)
        self._recount(0)

    def _recount(self, depth: int) -> None:
        active = len(self._active)
        self.count = Helpers(len(self._seen), active, max(self.count.peak, active), max(self.count.depth, depth))


def breach(allowance: Allowance | None, count: Helpers) -> str:
    """In plain words, if there is one. It is never undone by what happens next."""
    if allowance is None or not count.started:
        return ""
    if not allowance.total:
        return "It was stopped for starting a sub-agent, when its task's team left it none."
    if count.started > allowance.total:
        return (
            f"It was stopped for starting {count.started} sub-agents, when its task's team left it {allowance.total}."
        )
    if count.peak > allowance.at_once:
        return f"It was stopped for running {count.peak} sub-agents at once, when it may run {allowance.at_once}."
    if count.depth > allowance.depth:
        return "It was stopped because one of its sub-agents started another."
    return ""
