"""These helpers of the fold file the results of checks, and forget those that no longer count."""

from collections import Counter

from msgspec.structs import replace

from gatewright.core import evidence, visits
from gatewright.core.state import State, Step, Visit
from gatewright.events.jobs import Blocked, Checked, EditsTaken, Outcome, RunCheck, TakeEdits, is_base_check
from gatewright.graph.document import StopNode
from gatewright.graph.shape import HOOKS, Check


def checked(state: State, visit: Visit, step: Step, outcome: Checked) -> None:
    """File a check's result under the tree that it ran on."""
    assert isinstance(step.job, RunCheck)
    if is_void(state, step):
        return
    key = (step.candidate.tree, step.job.check)
    if outcome.passed and key in state.evidence.rechecked:
        step.outcome = replace(outcome, flaky=True)
    state.evidence.checks[key] = step
    if step.job.purpose == "node":
        visit.step = step
    if outcome.refused_by and isinstance(state.shape.nodes[step.node], StopNode):
        hooks_refused(state, step)


def hooks_refused(state: State, step: Step) -> None:
    """Note that the hooks have refused a landing. Its writer may mend the message, under the same approval."""
    known = state.evidence.of(step.candidate)
    known.hook_refused_at = step.node
    if state.owner.has_reworded:  # they have approved their own words, and no others
        known.approval = None


def base_checked(state: State, step: Step, outcome: Outcome) -> None:
    """File how a check ended on the base."""
    assert isinstance(step.job, RunCheck)
    if is_void(state, step) or not isinstance(outcome, Checked | Blocked):
        return
    state.evidence.base_checks[step.candidate.base_tree, step.job.check] = step
    if isinstance(outcome, Checked) and outcome.edits:
        state.evidence.rewritten_on_base.update((step.job.check, path) for path in outcome.edits.paths)


def is_void(state: State, step: Step) -> bool:
    """Return whether the step is a check that started under settings which have been corrected since."""
    return isinstance(step.job, RunCheck) and step.opened < state.evidence.voided_at


def edits_taken(state: State, visit: Visit, step: Step, outcome: EditsTaken) -> None:
    """Make a check's edits the visit's work, or note that it makes the same edits on the base."""
    assert isinstance(step.job, TakeEdits)
    before = state.evidence.of(step.candidate)
    if outcome.candidate is None:
        before.checks_without_new_edits.add(step.job.check)
        state.evidence.nothing_new_to_rewrite.update((step.job.check, path) for path in step.job.paths)
        return
    after = visits.advance(state, visit, outcome.candidate)
    after.edits_taken = before.edits_taken + Counter([step.job.check])
    visit.authorised = False
    if visit.node in state.shape.checks:
        visit.step = None  # the node's own result was about the old tree


def set_commit_message(state: State, message: str) -> None:
    """Take a new commit message. The hooks judge that as well as the tree, so their results are forgotten."""
    if message == state.work.commit_message:
        return
    state.work.commit_message = message
    for tree in [tree for tree, check in state.evidence.checks if check == HOOKS]:
        del state.evidence.checks[tree, HOOKS]


def forget(state: State, tree: str, check: Check) -> None:
    """Have the check run on the tree again. If it had failed and then passes, it counts as flaky."""
    result = state.evidence.checked(check, tree)
    if result and not result.passed:
        state.evidence.rechecked.add((tree, check))
    state.evidence.checks.pop((tree, check), None)


def forget_failures(state: State, visit: Visit) -> None:
    """Have the failed checks run again on the candidate and its base, now that a person has seen to the cause."""
    candidate, known = visit.candidate, state.evidence
    for check in evidence.failed_required_checks(state, candidate):
        del known.checks[candidate.tree, check]
    for check in evidence.required_checks(state, candidate):
        on_base = known.checked_on_base(check, candidate)
        if not (on_base and on_base.passed):
            known.base_checks.pop((candidate.base_tree, check), None)
            known.checks.pop((candidate.base_tree, check), None)
    if visit.step and isinstance(visit.step.outcome, Checked):
        visit.step = None


def void_all(state: State) -> None:
    """Forget every result. Work that came back only for a failed check is checked again, with no builder paid."""
    known = state.evidence
    known.voided_at = state.position
    for results in (
        known.checks,
        known.rechecked,
        known.base_checks,
        known.rewritten_on_base,
        known.nothing_new_to_rewrite,
    ):
        results.clear()
    for visit in state.work.visits.values():
        if visit.step and isinstance(visit.step.job, RunCheck):
            visit.step = None
        if _came_back_only_for_checks(state, visit):
            visit.settled = True


def _came_back_only_for_checks(state: State, visit: Visit) -> bool:
    if not (evidence.came_back_for_checks(state, visit) and state.shape.can_fix(visit.node)):
        return False
    is_half_done = visit.last_attempt is not None and visit.step is None
    here = (step for step in state.ledger.running.values() if step.place == visit.place)
    is_working = any(not is_base_check(step.job) for step in here)
    return not (is_half_done or is_working or state.owner.has_unheard_note)
