"""This module puts a person's own totals in place of the one that the answer `raise` offers."""

from msgspec import to_builtins

from gatewright.core import limits
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.events.config import Limits
from gatewright.events.events import Answered, Event, LimitsSet
from gatewright.events.records import Question
from gatewright.programs import budgets
from gatewright.programs.state import program_in


def with_totals(state: State, events: list[Event], totals: Limits) -> list[Event]:
    """Return an answer's events with these totals. Refuse a total that would leave the run no more room."""
    answer = next(event for event in events if isinstance(event, Answered))
    if not any(isinstance(event, LimitsSet) for event in events):
        raise GatewrightError(f"The answer {answer.option} sets no limit.", "Give the limits to `resume` instead.")
    question = state.owner.questions[answer.question]
    given, offered = to_builtins(totals), to_builtins(question.raise_to)
    for bound in _bounds(state, question):
        total, least = given.get(bound.measure), max(bound.limit, bound.spent)
        if bound.measure in offered and total not in (None, "unlimited") and total <= least:
            asked, limit, spent = (limits.amount(bound.measure, each) for each in (total, bound.limit, bound.spent))
            message = f"A total of {asked} leaves no more room: the limit is {limit}, with {spent} used."
            raise GatewrightError(message, f"Give a total above {limits.amount(bound.measure, least)}.")
    return [LimitsSet(totals) if isinstance(event, LimitsSet) else event for event in events]


def _bounds(state: State, question: Question) -> list[limits.Bound]:
    if question.loop:
        return limits.loop_bounds(state, next(loop for loop in state.shape.graph.loops if loop.id == question.loop))
    program = program_in(state)
    return [*budgets.bounds(state, program).values()] if program else limits.run_bounds(state)
