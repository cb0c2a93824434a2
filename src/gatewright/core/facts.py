"""The six facts that the tables read, derived from the state."""

from gatewright.core import evidence
from gatewright.core.jobs import Candidate
from gatewright.core.state import State
from gatewright.core.tables import Facts, Permit, Work


def observe(state: State, candidate: Candidate, *, asking: bool) -> Facts:
    """`asking` says whether the candidate's next step needs a person's answer."""
    closed = state.ending is not None and state.ending.outcome == "succeeded"
    given_up = not closed and bool(state.stopping or state.ending)
    permit: Permit = "missing" if asking else "granted"
    work = _work(state, candidate)
    return Facts(
        closed=closed,
        work=work,
        permit="refused" if given_up else permit,
        hold=state.paused,
        collision=False,  # every step gets a workspace of its own
        # What the graph still holds after the work is proven, the landing included.
        other_work=work == "proven" and not (closed or given_up or asking or state.paused),
    )


def _work(state: State, candidate: Candidate) -> Work:
    dossier = state.dossier(candidate)
    if dossier.refused or evidence.defects(state, candidate):
        return "wrong"
    if evidence.missing_checks(state, candidate) or evidence.missing_reviews(state, candidate):
        return "unproven"
    # Where nothing is required, silence must not count as proof.
    criteria = state.shape.required_checks() or state.shape.required_reviews() or dossier.approved
    return "proven" if criteria or candidate.is_empty else "unproven"
