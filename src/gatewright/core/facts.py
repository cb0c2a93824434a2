"""The six facts that the tables read, derived from the state."""

from gatewright.core import evidence
from gatewright.core.state import State
from gatewright.core.tables import Facts, Permit, Work


def observe(state: State, *, asking: bool) -> Facts:
    """`asking` says whether the next step needs a person's answer."""
    closed = state.ending is not None and state.ending.outcome == "succeeded"
    given_up = state.cancelling or (state.ending is not None and not closed)
    permit: Permit = "missing" if asking else "granted"
    work = _work(state)
    return Facts(
        closed=closed,
        work=work,
        permit="refused" if given_up and not closed else permit,
        hold=state.paused,
        collision=False,  # every step gets a workspace of its own
        # What the graph still holds after the work is proven, the landing included.
        other_work=work == "proven" and not (closed or given_up or asking or state.paused),
    )


def _work(state: State) -> Work:
    if state.refused or evidence.defects(state):
        return "wrong"
    if evidence.missing_checks(state) or evidence.missing_reviews(state):
        return "unproven"
    # Where nothing is required, silence must not count as proof.
    criteria = state.shape.required_checks() or state.shape.required_reviews or state.approvals
    return "proven" if criteria or state.candidate.is_empty else "unproven"
