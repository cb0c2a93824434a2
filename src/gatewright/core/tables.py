"""The manager and the conductor: two tables over six facts. The first row that matches wins.

The conductor says what happens next, and admits every step that routing proposes. The manager says whether the
evidence is enough, and guards success and landing. `facts.py` derives the facts, never from what an agent says.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Work = Literal["wrong", "unproven", "proven"]
Permit = Literal["granted", "missing", "refused"]
Action = Literal["DISPATCH", "ASK", "STOP"]
Ruling = Literal["ACCEPT", "VERIFY", "REJECT", "REOPEN", "ESCALATE"]
Label = TypeVar("Label")


@dataclass(frozen=True)
class Facts:
    closed: bool  # the work has been accepted
    work: Work
    permit: Permit  # whether the next step has the human decision that it needs
    hold: bool  # the owner has paused it
    collision: bool  # another actor occupies the workspace that it needs
    other_work: bool  # some other authorised step can start now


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
