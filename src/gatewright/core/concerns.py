"""Concerns: facts about a candidate that a person should see before it lands.

Honest work has them too, so a concern stops nothing and costs no round. Approving at a gate accepts those that the
gate showed. Any other is a question just before the landing, unless `accept` names its code.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from gatewright.core import evidence, moves
from gatewright.core.checks import edits
from gatewright.core.events import Event
from gatewright.core.jobs import Candidate
from gatewright.core.receipt import Concern
from gatewright.core.records import Feedback
from gatewright.core.state import State, Visit


def of(state: State, candidate: Candidate) -> Iterator[Concern]:
    if candidate.ignored:
        message = "The change seems to need these new files, and an ignore rule keeps them out of it"
        yield Concern(code="left-out", message=message, subjects=candidate.ignored.paths)
    if candidate.undone:
        message = "A check has undone all that the writer did to these files"
        yield Concern(code="left-out", message=message, subjects=candidate.undone)
    if state.board:
        for task, card in state.board.cards.items():
            yield from (replace(each, task=task) for each in (card.standing.concerns if card.standing else ()))
        return  # it takes no edits from checks, and each task has answered for its own
    for check in evidence.required_checks(state, candidate):
        if paths := edits.left_out(state, candidate, check):
            message = f"These files are rewritten by {check.label}, and the change does not have those edits"
            if passes := state.dossier(candidate).edits_taken[check]:
                message += f". It has those of {passes} earlier {'pass' if passes == 1 else 'passes'}"
            yield Concern(code="left-out", message=message, subjects=tuple(paths))


def as_feedback(concern: Concern) -> Feedback:
    title = f"Task {concern.task}: {concern.message}" if concern.task else concern.message
    return Feedback(title, "\n".join(concern.subjects))


def ask_about_unseen(state: State, visit: Visit) -> Event | None:
    if state.spec.member:
        return None  # its program asks, once for all its tasks
    unseen = [
        each
        for each in of(state, visit.candidate)
        if each not in state.accepted and each.code not in state.spec.config.accept
    ]
    if not unseen:
        return None
    message = moves.explain("The work passes, but you should see this first.", [*map(as_feedback, unseen)])
    return moves.ask(state, visit, "concern", message, ["accept", *moves.rework(state, visit)])
