"""The six facts that the tables read, derived from the state."""

from gatewright.core import evidence
from gatewright.core.jobs import Candidate
from gatewright.core.state import State
from gatewright.core.tables import Facts, Permit, Work


def facts_of(state: State, candidate: Candidate, *, asking: bool = False, collision: bool = False) -> Facts:
    """`asking` says that the next step needs a person's answer, and `collision` that it has to wait for its turn."""
    ending = state.ending or state.stopping
    given_up = ending is not None and ending.outcome != "succeeded"
    permit: Permit = "missing" if asking else "granted"
    work = _work(state, candidate)
    return Facts(
        closed=bool(state.afterwards or (ending and not given_up)),
        work=work,
        permit="refused" if given_up else permit,
        hold=state.paused,
        collision=collision,
        # What the graph still holds after the work is proven, the landing included.
        other_work=work == "proven" and not (ending or asking or collision or state.paused),
    )


def _work(state: State, candidate: Candidate) -> Work:
    dossier = state.dossier(candidate)
    if dossier.refused or evidence.defects(state, candidate):
        return "wrong"
    if evidence.missing_checks(state, candidate) or evidence.missing_reviews(state, candidate):
        return "unproven"
    # Where nothing is required, silence must not count as proof.
    criteria = state.shape.required_checks() or state.shape.required_reviews() or dossier.approval
    return "proven" if criteria or candidate.is_empty else "unproven"
