"""The manager and the conductor: two tables over six facts. The first row that matches wins.

The conductor says what happens next, and admits every step that routing proposes. The manager says whether the
evidence is enough, and guards success and landing. `facts.py` derives the facts, never from what an agent says.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Work = Literal["wrong", "unproven", "proven"]
Permit = Literal["granted", "missing", "refused"]
Action = Literal["DISPATCH", "ASK", "STOP"]
Ruling = Literal["ACCEPT", "VERIFY", "REJECT", "REOPEN", "ESCALATE"]


@dataclass(frozen=True)
class Facts:
    closed: bool  # the work has been accepted
    work: Work
    permit: Permit  # whether the next step has the human decision that it needs
    hold: bool  # the owner has paused it
    collision: bool  # another actor occupies the workspace that it needs
    other_work: bool  # some other authorised step can start now


CONDUCTOR: list[tuple[Callable[[Facts], bool], Action]] = [
    (lambda f: f.other_work, "DISPATCH"),
    (lambda f: f.work != "proven" and f.permit == "granted" and not f.hold and not f.collision, "DISPATCH"),
    (lambda f: f.permit == "missing" and not f.hold, "ASK"),
    (lambda f: True, "STOP"),
]

MANAGER: list[tuple[Callable[[Facts], bool], Ruling]] = [
    (lambda f: f.work == "wrong" and f.closed, "REOPEN"),
    (lambda f: f.work == "wrong" and f.permit == "missing", "ESCALATE"),
    (lambda f: f.work == "wrong", "REJECT"),
    (lambda f: f.permit != "granted", "ESCALATE"),
    (lambda f: f.work == "proven", "ACCEPT"),
    (lambda f: True, "VERIFY"),
]


def conductor(facts: Facts) -> Action:
    return next(action for matches, action in CONDUCTOR if matches(facts))


def manager(facts: Facts) -> Ruling:
    return next(ruling for matches, ruling in MANAGER if matches(facts))
