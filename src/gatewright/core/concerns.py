"""A concern is a fact about a candidate that a person should see before it lands.

Honest work has concerns too: mending a test that was wrong is one. So they stop nothing and cost no round. A gate shows
them, and approving accepts them. Work that would land with one unseen asks first, in `landing.py`.

The engine finds the facts. They come with the candidate, or with a check's result on its tree.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from gatewright.core import evidence
from gatewright.core.state import State
from gatewright.events.jobs import Candidate
from gatewright.events.receipt import Concern
from gatewright.events.records import Feedback

ABOUT_TESTS = ("tests-changed", "fewer-tests")


def concerns_of(state: State, candidate: Candidate) -> list[Concern]:
    own = dict.fromkeys([*_left_out(state, candidate), *candidate.unreadable, *_from_checks(state, candidate)])
    of_tasks = list(state.lead.concerns()) if state.lead else []
    return [*of_tasks, *(concern for concern in own if not _is_covered(concern, of_tasks))]


def unseen(state: State, candidate: Candidate) -> list[Concern]:
    """Return the concerns that no person has accepted, and that `accept` does not name."""
    found = concerns_of(state, candidate)
    return [each for each in found if each not in state.owner.accepted and each.code not in state.spec.config.accept]


def _left_out(state: State, candidate: Candidate) -> Iterator[Concern]:
    if candidate.ignored:
        message = "The change seems to need these new files, and an ignore rule keeps them out of it"
        yield Concern(code="left-out", message=message, subjects=candidate.ignored.paths)
    if candidate.undone:
        message = "A check has undone all that the writer did to these files"
        yield Concern(code="left-out", message=message, subjects=candidate.undone)
    if state.lead:
        return  # a program takes no edits from checks, and each task has answered for its own
    for check in evidence.required_checks(state, candidate):
        if paths := evidence.edits_left_out(state, candidate, check):
            message = f"These files are rewritten by {check.label}, and the change does not have those edits"
            if passes := state.evidence.of(candidate).edits_taken[check]:
                message += f". It has those of {passes} earlier {'pass' if passes == 1 else 'passes'}"
            yield Concern(code="left-out", message=message, subjects=tuple(paths))


def _from_checks(state: State, candidate: Candidate) -> Iterator[Concern]:
    for check in evidence.required_checks(state, candidate):
        result = state.evidence.checked(check, candidate.tree)
        for concern in result.concerns if result and not candidate.is_empty else ():
            reason = state.work.test_changes if concern.code in ABOUT_TESTS else ""
            yield replace(concern, reason=reason) if reason else concern


def _is_covered(concern: Concern, of_tasks: list[Concern]) -> bool:
    """Return whether a concern about a whole program only repeats those of its tasks."""
    alike = [each for each in of_tasks if each.code == concern.code]
    return bool(alike) and {subject for each in alike for subject in each.subjects}.issuperset(concern.subjects)


def as_feedback(concern: Concern, *, with_reason: bool = False) -> Feedback:
    """Return the concern in words. Only a person gets the reason, since no critic hears a writer's own account."""
    title = f"Task {concern.task}: {concern.message}" if concern.task else concern.message
    reason = [f"Its builder says: {concern.reason}"] if with_reason and concern.reason else []
    return Feedback(title, "\n".join([*concern.subjects, *reason]))
