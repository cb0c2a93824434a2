"""Runs the checks that a candidate lacks, and takes their edits into it."""

from collections.abc import Iterable

from gatewright.core import branches, evidence, moves, routing
from gatewright.core.checks import base, edits
from gatewright.core.events import Event
from gatewright.core.jobs import RunCheck, Seal
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.graph.shape import HOOKS, Check


def gather(state: State, visit: Visit, checks: Iterable[Check]) -> Event | None:
    """Return the next step, until each check has a result on the candidate and has no edits left to take.

    A failure stops none of the others, so that one round hears of every failure.
    """
    for check in checks:
        if state.checked(check, visit.candidate.tree) is None:
            return moves.start(state, visit, RunCheck(check, "evidence"))
        if step := take_edits(state, visit, check):
            return step
    return None


def take_edits(state: State, visit: Visit, check: Check) -> Event | None:
    """Return the next step towards making a check's edits the candidate, if it has made any that may be."""
    candidate = visit.candidate
    # A branch that changed its own copy would have to be merged, and the merge would have no reviews.
    is_only_copy = not visit.copy and branches.holds_all_the_work(state, visit)
    if not (is_only_copy and (job := edits.to_take(state, candidate, check))):
        return None
    if state.base_check(check, candidate) is None:
        return moves.start(state, visit, RunCheck(check, "base"))
    return moves.start(state, visit, job)


def pass_extras(state: State, visit: Visit) -> Proposal:
    """Run the checks that no node of the graph runs, and send the work back if one fails."""
    candidate, extras = visit.candidate, evidence.extra_checks(state, visit.candidate)
    if step := gather(state, visit, extras):
        return step
    if candidate.secrets:  # a check's edits have brought it in
        return routing.send_back(state, visit, "failed", evidence.flaws(candidate))
    if not evidence.failures(state, candidate, extras):
        return None
    everything = list(dict.fromkeys([*state.shape.given, *extras]))
    if step := gather(state, visit, everything) or base.explain_failures(state, visit):
        return step
    return routing.send_back(state, visit, "failed", evidence.failures(state, candidate, everything))


def seal(state: State, visit: Visit, onto: str | None = None) -> Event:
    """Start building the commit that would land. The hooks have the last word on its message."""
    hooks = state.checked(HOOKS, visit.candidate.tree)
    return moves.start(state, visit, Seal(onto, hooks.message if hooks else None))
