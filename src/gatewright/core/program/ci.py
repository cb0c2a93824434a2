"""How a candidate stands with its required checks, in the four words of the decision schema. No agent has a say."""

from typing import Literal

from gatewright.core import evidence
from gatewright.core.jobs import Candidate
from gatewright.core.state import State

CiState = Literal["ci-green", "ci-repaired-and-green", "ci-unavailable-with-evidence", "ci-blocked-with-cause"]


def ci_state(state: State, candidate: Candidate) -> CiState:
    checks = evidence.required_checks(state, candidate)
    if evidence.failures(state, candidate, checks):
        return "ci-blocked-with-cause"
    if not checks or evidence.missing_checks(state, candidate):
        return "ci-unavailable-with-evidence"
    mended = (step.candidate for step in state.steps.values() if step.kind == "repair")
    return "ci-repaired-and-green" if any(evidence.failures(state, each, checks) for each in mended) else "ci-green"
