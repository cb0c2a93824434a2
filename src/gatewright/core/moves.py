"""The moves that any kind of node can make: start a step, go on, go back, try again, or ask."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from gatewright.core import evidence, limits
from gatewright.core.config import Limits
from gatewright.core.events import (
    Arrival,
    Asked,
    Cause,
    Ended,
    Event,
    Feedback,
    Question,
    QuestionCode,
    Repeated,
    Routed,
    StepStarted,
)
from gatewright.core.jobs import Job, RunCheck
from gatewright.core.state import State, Visit
from gatewright.graph.document import BarPassed, Edge, Gate

SEND_BACKS = 2  # outside a loop, where no cap counts them


def start(state: State, visit: Visit, job: Job) -> StepStarted:
    return StepStarted(len(state.steps) + 1, visit.node, job)


def check_base(state: State, visit: Visit) -> StepStarted | None:
    """When `test` fails, find out whether it failed already, so that old failures are not blamed on the change."""
    test = state.shape.test
    if test and evidence.failures(state, [test]) and state.checked(test, state.candidate.base_tree) is None:
        return start(state, visit, RunCheck(test, "base"))
    return None


def follow(state: State, visit: Visit, result: str, feedback: Sequence[Feedback] = ()) -> Event:
    """Take every edge that the result selects, unless one of a loop's stops is due."""
    shape = state.shape
    edges = shape.selected(visit.node, result)
    if not edges:
        return Ended("halted", explain(f"No edge leaves {visit.node} on {result}.", feedback))
    loops = shape.loops_turned_by(edges)
    if bound := limits.due(state, loops):
        return stop_at(state, visit, bound, feedback)
    if result != "fail" and (jump := _bar_passed(state, visit, edges)):
        return jump
    arrivals = [
        Arrival(edge.to, (edge.id,), tuple(feedback), returned=result == "fail" and edge.to in state.dispatched)
        for edge in edges
    ]
    return Routed(visit.node, "edge", tuple(arrivals), result, rounds=tuple(loop.id for loop in loops))


def _bar_passed(state: State, visit: Visit, edges: list[Edge]) -> Routed | None:
    """The bar is passed when the work leaves its loop forwards. Without `then` there is nothing more to do."""
    if any(isinstance(state.shape.nodes[edge.to], Gate) for edge in edges):
        return None  # a gate is never skipped
    for loop in state.shape.loops_of(visit.node):
        if all(edge.to not in loop.members for edge in edges):
            for index, stop in enumerate(loop.stops):
                if isinstance(stop, BarPassed) and stop.then and index not in state.laps[loop.id].jumped:
                    why = Feedback(f"Loop {loop.id} has passed its bar")
                    return Routed(visit.node, "stop", (Arrival(stop.then, feedback=(why,)),), stop=(loop.id, index))
    return None


def send_back(state: State, visit: Visit, code: QuestionCode, feedback: Sequence[Feedback]) -> Event:
    """Return the work to its writer for a fault that has no edge in the graph. That costs a round."""
    if state.writer is None:
        return Ended("halted", explain("No step of this run can mend the work.", feedback))
    loops = state.shape.loops_of(state.writer)[:1]
    if bound := limits.due(state, loops):
        return stop_at(state, visit, bound, feedback)
    if not loops and state.sent_back >= SEND_BACKS and not visit.retry:
        message = explain(f"The work has gone back to {state.writer} {state.sent_back} times.", feedback)
        return ask(state, visit, code, message, ["retry", *remedies(state)])
    arrival = Arrival(state.writer, feedback=tuple(feedback), returned=True)
    return Routed(visit.node, "sent-back", (arrival,), rounds=tuple(loop.id for loop in loops))


def stop_at(state: State, visit: Visit, bound: limits.Bound, feedback: Sequence[Feedback] = ()) -> Event:
    """A cap or a budget is due. Its `then` is followed once; otherwise the person may raise it."""
    owner = f"Loop {bound.loop}" if bound.loop else "The run"
    limit = limits.amount(bound.measure, bound.limit)
    if bound.measure == "rounds":
        reached = f"{owner} has used its cap of {limit}"
    else:
        reached = f"{owner} has no room left in its budget of {limit}"
        reached += f" ({limits.amount(bound.measure, bound.spent)} used)"
    if bound.loop and bound.then and bound.index not in state.laps[bound.loop].jumped:
        arrival = Arrival(bound.then, feedback=(Feedback(reached), *feedback))
        return Routed(visit.node, "stop", (arrival,), stop=(bound.loop, bound.index))
    message = explain(f"{reached}.", feedback)
    if bound.measure == "rounds":
        return ask(state, visit, "max-iterations", message, ["continue", *remedies(state)], loop=bound.loop)
    total = math.ceil(max(2 * bound.limit, state.spent[bound.measure] + 1))
    twice = replace(Limits(), **{bound.measure: total})
    return ask(state, visit, "budget", message, ["raise"], loop=bound.loop, raise_to=twice)


def repeat(visit: Visit, cause: Cause, times: int, problem: str) -> Repeated | None:
    return Repeated(visit.node, cause, problem) if visit.retry or visit.repeats[cause] < times else None


def blocked(state: State, visit: Visit, code: QuestionCode, problem: str) -> Event:
    """Trying again cannot help until a person has seen to it."""
    return repeat(visit, "blocked", 0, problem) or ask(state, visit, code, problem, ["retry"])


def remedies(state: State) -> list[str]:
    """The answers that only make sense for some faults."""
    offered = {
        "allow": state.candidate.out_of_scope,
        "recheck": evidence.failures(state, state.shape.required_checks()),
    }
    return [option for option, applies in offered.items() if applies]


def ask(
    state: State,
    visit: Visit,
    code: QuestionCode,
    message: str,
    options: Sequence[str],
    *,
    loop: str | None = None,
    raise_to: Limits | None = None,
) -> Asked:
    options = tuple(options) if code == "gate" else (*options, "cancel")
    commit = state.candidate.commit
    return Asked(Question(f"q{state.asked + 1}", code, visit.node, commit, message, options, loop, raise_to))


def explain(headline: str, feedback: Sequence[Feedback]) -> str:
    """A message for a person: what happened, then the end of each reason."""
    reasons = ["\n".join([f"{item.title}:" if item.text else f"{item.title}.", *_tail(item.text)]) for item in feedback]
    return "\n".join([headline, *reasons])


def _tail(text: str) -> list[str]:
    return [f"  {line[:300]}" for line in text.splitlines() if line.strip()][-12:]
