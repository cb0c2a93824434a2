"""The manager and the conductor are two tables over six facts. In each, the first row that matches wins.

The conductor says whether the next step may happen, and so vets every event that a node's rules propose. The manager
says whether the evidence is enough, and so guards the last gate, success and landing. The graph's edges route the work,
and the tables never do.

`facts_of` derives the facts from the state, and never from what an agent says. Their names are public: `status --json`
prints them, and `judge` reads them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from gatewright.core import evidence
from gatewright.core.state import State
from gatewright.events.jobs import Candidate

Proof = Literal["wrong", "unproven", "proven"]
Permit = Literal["granted", "missing", "refused"]
Action = Literal["DISPATCH", "ASK", "STOP"]
Ruling = Literal["ACCEPT", "VERIFY", "REJECT", "REOPEN", "ESCALATE"]
Label = TypeVar("Label")


@dataclass(frozen=True)
class Facts:
    closed: bool  # the work has been accepted
    work: Proof
    permit: Permit  # whether the next step has the human decision that it needs
    hold: bool  # the owner has paused it
    collision: bool  # the next step has to wait: for a free place, another branch or a usage limit
    other_work: bool  # something else can go on: what follows proven work or, in an observation, another branch


@dataclass(frozen=True)
class Row(Generic[Label]):
    label: Label
    matches: Callable[[Facts], bool]
    reason: str


CONDUCTOR: list[Row[Action]] = [
    Row("DISPATCH", lambda f: f.other_work, "A step that is authorised can run, and nothing holds it up."),
    Row(
        "DISPATCH",
        lambda f: f.work != "proven" and f.permit == "granted" and not f.hold and not f.collision,
        "There is work to do or to verify, and it is authorised.",
    ),
    Row("ASK", lambda f: f.permit == "missing" and not f.hold, "Nothing useful can run until a person decides."),
    Row("STOP", lambda f: f.hold, "The work is on hold until its owner resumes it."),
    Row("STOP", lambda f: f.permit == "refused", "The next step is not authorised, and no question would change that."),
    Row("STOP", lambda f: f.collision, "What the next step needs is in use, so it waits."),
    Row("STOP", lambda f: True, "The work is proven, and nothing is left to do."),
]

MANAGER: list[Row[Ruling]] = [
    Row("REOPEN", lambda f: f.work == "wrong" and f.closed, "Work that was accepted is now known to be wrong."),
    Row(
        "ESCALATE",
        lambda f: f.work == "wrong" and f.permit == "missing",
        "The work is known to be wrong, and mending it needs a person's decision.",
    ),
    Row("REJECT", lambda f: f.work == "wrong", "The work is known to be wrong."),
    Row("ESCALATE", lambda f: f.permit != "granted", "Going on needs authority that has not been given."),
    Row("ACCEPT", lambda f: f.work == "proven", "Everything that is required has passed, on this very work."),
    Row("VERIFY", lambda f: True, "Nothing is known to be wrong, but evidence is missing or stale."),
]


def conductor(facts: Facts) -> Row[Action]:
    return next(row for row in CONDUCTOR if row.matches(facts))


def manager(facts: Facts) -> Row[Ruling]:
    return next(row for row in MANAGER if row.matches(facts))


def facts_of(state: State, candidate: Candidate, *, asking: bool = False, collision: bool = False) -> Facts:
    """Return the facts. `asking` says that the next step needs an answer, and `collision` that it has to wait."""
    ending = state.ending or state.stopping
    is_given_up = ending is not None and ending.outcome != "succeeded"
    has_succeeded = ending is not None and not is_given_up
    permit: Permit = "missing" if asking else "granted"
    work = _work(state, candidate)
    is_held_up = ending is not None or asking or collision or state.owner.paused
    return Facts(
        closed=has_succeeded or state.landing.after_success is not None,
        work=work,
        permit="refused" if is_given_up else permit,
        hold=state.owner.paused,
        collision=collision,
        # Proven work still has the rest of the graph to go through, and its landing.
        other_work=work == "proven" and not is_held_up,
    )


def _work(state: State, candidate: Candidate) -> Proof:
    known = state.evidence.of(candidate)
    if known.refused or evidence.defects(state, candidate):
        return "wrong"
    if evidence.missing_checks(state, candidate) or evidence.missing_reviews(state, candidate):
        return "unproven"
    # Where nothing is required, silence must not count as proof.
    has_met_something = state.shape.required_checks() or state.shape.required_reviews() or known.approval
    return "proven" if has_met_something or candidate.is_empty else "unproven"
