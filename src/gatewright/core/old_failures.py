"""These rules are about the tests that fail before any change has been made.

A red base is how a bug fix starts, so an old failure is first taken to be the writer's to mend. But it may have nothing
to do with the goal, and then no number of rounds would help. Say that `test_dns` fails on the base:

    builder 1   is told of test_dns, and to mend it only if the goal covers it
    tests       test_dns fails, and nothing else, so the work goes back once
    builder 2   hands the work in again
    tests       the same, so the run asks `known-failures`

Had the first builder said that the test is not its job, the run would have asked at once. When a person accepts the
failure, the check is run again and lets that test fail. The engine remembers the name for the repository.
"""

from gatewright.core import evidence, moves
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Event
from gatewright.events.jobs import Candidate, Checked, RunAgent, RunCheck, Worked, is_base_check
from gatewright.events.records import Feedback
from gatewright.graph.shape import Check
from gatewright.text import counted

HEAD_START_MINUTES = 0.4  # The engine reports the time every half minute, so that is how long a writer waits.
MOST_NAMED = 50
ADVICE = (
    "Mend them only if the goal covers them. If it does not, leave them as they are, and set `leaves_old_failures` in "
    "your result: the owner is then asked to accept them."
)


# Telling the first writer


def needs_base_first(state: State, visit: Visit) -> bool:
    """Return whether to start the tests on the base before this writer, so that it can be told which of them fail."""
    test = state.shape.test
    if test is None or _running_on_base(state) or not _is_first_writer(state, visit):
        return False
    return state.evidence.base_check(test, visit.candidate) is None


def is_awaiting_base(state: State, visit: Visit) -> bool:
    """Return whether the writer waits for those tests. A slow suite goes on beside it."""
    waits = (step.spent["minutes"] < HEAD_START_MINUTES for step in _running_on_base(state))
    return _is_first_writer(state, visit) and any(waits)


def _is_first_writer(state: State, visit: Visit) -> bool:
    if not (state.spec.has_tests and state.is_untouched(visit.candidate) and state.shape.can_fix(visit.node)):
        return False
    return not (state.spec.member or state.landing.history or _fixing_steps(state))


def _running_on_base(state: State) -> list[Step]:
    return [step for step in state.ledger.running.values() if is_base_check(step.job)]


def on_base(state: State, candidate: Candidate) -> list[Feedback]:
    """Return the tests that are known to fail on the base, for a writer."""
    results = (state.evidence.checked_on_base(check, candidate) for check in state.shape.configured_checks)
    summaries = [result.tests for result in results if result and result.tests]
    if not (failed := sum(each.failed for each in summaries)):
        return []
    names = [name for each in summaries for name in each.failing][:MOST_NAMED]
    accepted = {name for each in summaries for name in each.known}
    lines = [f"{name} (the owner has accepted that)" if name in accepted else name for name in names]
    shown = [] if evidence.hidden_from_writers(state) else lines  # a name may be that of a hidden test
    return [Feedback(f"Tests that fail before any change: {failed:,}", "\n".join([*shown, "", ADVICE]))]


# Asking the owner


def are_all_that_fails(state: State, candidate: Candidate) -> bool:
    failed = evidence.failed_required_checks(state, candidate).values()
    is_otherwise_sound = not (evidence.flaws(candidate) or evidence.failed_reviews(state, candidate))
    return bool(failed) and all(result.has_only_old_failures for result in failed) and is_otherwise_sound


def ask_if_left_alone(state: State, visit: Visit) -> Event | None:
    """Ask whether to accept the old failures, if they are all that fails and the writer is not going to mend them."""
    if not are_all_that_fails(state, visit.candidate):
        return None
    candidate, writers = visit.candidate, _fixing_steps(state)
    asked = [each for each in state.owner.asked.values() if each.question.code == "known-failures" and each.answer]
    sent_back_at = max(
        (each.answered_at or 0 for each in asked if each.answer and each.answer.option == "retry"), default=0
    )
    if not writers:
        return None if sent_back_at else ask(state, visit)
    last = writers[-1]
    assert isinstance(last.outcome, Worked)
    if last.opened < sent_back_at:
        return None  # the writer has yet to try again
    has_changed_nothing = last.kind != "first" and last.outcome.candidate == last.candidate
    # Once a person has said that they are the writer's to mend, each attempt at that is not a reason to ask again.
    has_failed_again = not sent_back_at and _failed_alike_before(state, candidate, last)
    is_after_an_acceptance = bool(state.owner.accepted_failures)  # the command has only now got as far as these
    if last.outcome.reply.leaves_old_failures or has_changed_nothing or has_failed_again or is_after_an_acceptance:
        return ask(state, visit)
    return None


def _fixing_steps(state: State) -> list[Step]:
    """Return the steps of the agents that can fix code, even those that were cut short or undone."""
    agents = (step for step in state.ledger.steps.values() if isinstance(step.job, RunAgent))
    return [step for step in agents if state.shape.can_fix(step.node) and isinstance(step.outcome, Worked)]


def _failed_alike_before(state: State, candidate: Candidate, writer: Step) -> bool:
    """Return whether the very same tests had failed on the work that the writer was given back."""
    earlier = [step for step in state.ledger.steps.values() if step.id < writer.id and not is_base_check(step.job)]

    def has_failed_so(check: Check, result: Checked) -> bool:
        outcomes = [step.outcome for step in earlier if isinstance(step.job, RunCheck) and step.job.check == check]
        before = outcomes[-1] if outcomes else None
        return isinstance(before, Checked) and before.has_only_old_failures and _names(before) == _names(result)

    return all(has_failed_so(*each) for each in evidence.failed_required_checks(state, candidate).items())


def _names(result: Checked) -> list[str]:
    return [name for name in result.tests.failing if name not in result.tests.known] if result.tests else []


def ask(state: State, visit: Visit) -> Event:
    return moves.ask(state, visit, "known-failures", describe(state, visit.candidate), ["accept", "retry"])


def describe(state: State, candidate: Candidate) -> str:
    failed = evidence.failed_required_checks(state, candidate).values()
    number = sum(result.tests.failed - len(result.tests.known) for result in failed if result.tests)
    names = [name for result in failed for name in _names(result)][:MOST_NAMED]
    more = [f"and {number - len(names):,} more"] if number > len(names) else []
    headline = f"All that fails is {counted(number, 'test')} that failed on {state.spec.target} before any change."
    return "\n".join([headline, *(f"  {name}" for name in [*names, *more])])
