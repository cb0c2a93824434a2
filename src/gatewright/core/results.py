"""The part of the fold that keeps the results of checks, and forgets those that no longer count."""

from collections import Counter

from msgspec.structs import replace

from gatewright.core import evidence, visits
from gatewright.core.state import State, Step, Visit
from gatewright.events.jobs import Blocked, Checked, EditsTaken, Outcome, RunCheck, TakeEdits, is_base_check
from gatewright.graph.document import StopNode
from gatewright.graph.shape import HOOKS


def checked(state: State, visit: Visit, step: Step, outcome: Checked) -> None:
    assert isinstance(step.job, RunCheck)
    if is_void(state, step):
        return
    key = (step.candidate.tree, step.job.check)
    if outcome.passed and key in state.rechecked:
        step.outcome = replace(outcome, flaky=True)
    state.checks[key] = step
    if step.job.purpose == "node":
        visit.step = step
    if outcome.refused_by and isinstance(state.shape.nodes[step.node], StopNode):
        state.evidence_of(step.candidate).hook_refused_at = step.node


def base_checked(state: State, step: Step, outcome: Outcome) -> None:
    assert isinstance(step.job, RunCheck)
    if is_void(state, step) or not isinstance(outcome, Checked | Blocked):
        return
    state.base_checks[step.candidate.base_tree, step.job.check] = step
    if isinstance(outcome, Checked) and outcome.edits:
        state.edited_on_base.update((step.job.check, path) for path in outcome.edits.paths)


def is_void(state: State, step: Step) -> bool:
    """Return whether it is a check that started under settings which have been corrected since."""
    return isinstance(step.job, RunCheck) and step.opened < state.checks_voided_at


def edits_taken(state: State, visit: Visit, step: Step, outcome: EditsTaken) -> None:
    assert isinstance(step.job, TakeEdits)
    before = state.evidence_of(step.candidate)
    if outcome.candidate is None:
        before.edits_as_on_base.add(step.job.check)
        state.only_old_edits.update((step.job.check, path) for path in step.job.paths)
        return
    after = visits.advance(state, visit, outcome.candidate)
    after.edits_taken = before.edits_taken + Counter([step.job.check])
    visit.authorised = False
    if visit.node in state.shape.checks:
        visit.step = None


def new_message(state: State, message: str) -> None:
    """Take the commit message that a writer proposes. The hooks judge that as well as the tree."""
    if message == state.commit_message:
        return
    state.commit_message = message
    for tree in [tree for tree, check in state.checks if check == HOOKS]:
        del state.checks[tree, HOOKS]


def forget_failures(state: State, visit: Visit) -> None:
    """Have the failed checks run again on the candidate and its base, now that a person has seen to the cause."""
    candidate = visit.candidate
    for check in evidence.failed_checks(state, candidate, evidence.required_checks(state, candidate)):
        del state.checks[candidate.tree, check]
    for check in evidence.required_checks(state, candidate):
        if not ((result := state.checked_on_base(check, candidate)) and result.passed):
            state.base_checks.pop((candidate.base_tree, check), None)
            state.checks.pop((candidate.base_tree, check), None)
    if visit.step and isinstance(visit.step.outcome, Checked):
        visit.step = None


def void(state: State) -> None:
    """Forget every result. Work that came back only for a failed check is checked again, with no builder paid."""
    state.checks_voided_at = state.position
    state.checks.clear()
    state.rechecked.clear()
    state.base_checks.clear()
    state.edited_on_base.clear()
    state.only_old_edits.clear()
    for visit in state.visits.values():
        if visit.step and isinstance(visit.step.job, RunCheck):
            visit.step = None
        visit.settled |= _came_back_only_for_checks(state, visit)


def _came_back_only_for_checks(state: State, visit: Visit) -> bool:
    if not (visit.returned and visit.feedback and state.shape.can_fix(visit.node)):
        return False
    is_half_done = visit.attempt is not None and visit.step is None
    is_working = any(step.place == visit.place and not is_base_check(step.job) for step in state.running.values())
    if is_half_done or is_working or state.unheard:
        return False
    return all(item.step and isinstance(state.steps[item.step].job, RunCheck) for item in visit.feedback)
