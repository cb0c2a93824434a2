"""A loop's stops: which is due when a pass ends, and what it does."""

import hashlib
import math
import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from gatewright.core import limits, moves
from gatewright.core.state import State, Visit
from gatewright.events.config import Limits
from gatewright.events.events import Event, Routed
from gatewright.events.jobs import Checked, Worked
from gatewright.events.records import Arrival, Feedback, PassResult, QuestionCode
from gatewright.graph.document import DiminishingReturns, EvidenceInvalid, HumanStop, Loop, Stop

# Durations, clock times and addresses differ between two runs of the same failure.
_NOISE = re.compile(r"\d+\.\d+ ?m?s\b|\b\d+ ?m?s\b|\d+:\d\d:\d\d(\.\d+)?|duration_ms:? [\d.]+|0x[0-9a-f]+")


def measure(visit: Visit, result: str, feedback: Sequence[Feedback]) -> PassResult:
    """What this pass came to, in a form that can be compared with the last."""
    outcome = visit.step.outcome if visit.step else None
    reply = outcome.reply if isinstance(outcome, Worked) else None
    parts = [visit.node, result, *(_NOISE.sub("", item.text) for item in feedback)]
    if isinstance(outcome, Worked | Checked) and not (reply and reply.findings):
        parts.append(outcome.digest)
    if result != "fail":
        parts.append(visit.candidate.tree)  # with no failure to compare, any change is progress
    return PassResult(hashlib.sha256(repr(parts).encode()).hexdigest()[:16], reply.score if reply else None)


def first_due(
    state: State, visit: Visit, loops: list[Loop], progress: PassResult, feedback: Sequence[Feedback]
) -> Event | None:
    for loop in loops:
        bounds = {bound.index: bound for bound in limits.loop_bounds(state, loop)}
        for index, stop in enumerate(limits.stops_of(state, loop)):
            if index in bounds and bounds[index].left <= 0:
                return at_limit(state, visit, bounds[index], feedback)
            if isinstance(stop, HumanStop):
                event = _ask_to_go_on(state, visit, loop, index, stop, feedback)
            else:
                event = _stalled(state, visit, loop, index, stop, progress, feedback)
            if event:
                return event
    return None


def jump(
    state: State, visit: Visit, loop: str, index: int, then: str | None, why: Sequence[Feedback], yes: bool = False
) -> Routed | None:
    """A stop's `then` is followed once for each entry of its loop, or it could repeat for ever."""
    if not then or (index in state.loops[loop].jumped and visit.follows.get(loop) != then):
        return None
    arrival = Arrival(then, feedback=tuple(why), authorised=yes)
    return Routed(visit.node, "stop", (arrival,), stop=(loop, index), copy=visit.copy)


def at_limit(state: State, visit: Visit, bound: limits.Bound, feedback: Sequence[Feedback] = ()) -> Event:
    """A cap or a budget is due. Without a `then` to follow, the person may raise it."""
    owner = f"Loop {bound.loop}" if bound.loop else "The program" if state.board else "The run"
    limit, spent = limits.amount(bound.measure, bound.limit), limits.amount(bound.measure, bound.spent)
    reached = f"{owner} has no room left in its budget of {limit} ({spent} used)"
    if bound.measure == "rounds":
        reached = f"{owner} has used its cap of {limit}"
    if bound.loop and (on := jump(state, visit, bound.loop, bound.index, bound.then, [Feedback(reached), *feedback])):
        return on
    message = moves.explain(f"{reached}.", feedback)
    if bound.measure == "rounds":
        options = ["continue", *moves.remedies(state, visit)]
        return moves.ask(state, visit, "max-iterations", message, options, loop=bound.loop)
    spent_by_run = next((used for measure, used in state.spent.items() if measure == bound.measure), 0)
    total = math.ceil(max(bound.limit, 1) + max(bound.limit, spent_by_run if bound.loop else 0))
    if not bound.loop and (bound.measure in limits.UNITS or total <= bound.spent):
        # One response, or one reading of the machine, can be far past a limit.
        total = max(total, math.ceil(max(bound.limit, 1) + bound.spent))
    raise_to = replace(Limits(), **{bound.measure: total})
    return moves.ask(state, visit, "budget", message, ["raise"], loop=bound.loop, raise_to=raise_to)


def _ask_to_go_on(
    state: State, visit: Visit, loop: Loop, index: int, stop: HumanStop, feedback: Sequence[Feedback]
) -> Event | None:
    rounds, subject = state.loops[loop.id].round + 1, f"{loop.id}/{index}"
    answer = visit.answers.get(subject)
    if rounds % stop.every or (answer and answer.option == "continue"):
        return None
    done = f"{limits.amount('rounds', rounds)}"
    if answer:
        why = Feedback(f"The person stopped loop {loop.id} after {done}", answer.note)
        on = jump(state, visit, loop.id, index, stop.then, [why, *feedback], yes=True)
        return on or moves.halt(visit, f"{why.title}. {answer.note}".strip())
    then = f" If you stop it, the work goes to {stop.then}." if stop.then else ""
    message = moves.explain(f"Loop {loop.id} has run {done}. Should it go on?{then}", feedback)
    return moves.ask(
        state, visit, "human", message, ["continue", "stop"], loop=loop.id, subject=subject, refusals=("stop",)
    )


def _stalled(
    state: State, visit: Visit, loop: Loop, index: int, stop: Stop, progress: PassResult, feedback: Sequence[Feedback]
) -> Event | None:
    counters, subject = state.loops[loop.id], f"{loop.id}/{index}"
    passes = [*counters.passes, progress.with_invalid(counters.invalid)]
    code: QuestionCode
    match stop:
        case DiminishingReturns(rounds=rounds):
            code, what = "diminishing-returns", "has made no progress"
            wasted = [not _gains(*pair, stop.threshold or 0) for pair in pairwise(passes[-rounds - 1 :])]
        case EvidenceInvalid(rounds=rounds):
            code, what = "evidence-invalid", "has had evidence that could not be read"
            wasted = [each.invalid for each in passes[-rounds:]]
        case _:
            return None
    if sum(wasted) < rounds or subject in visit.answers:
        return None
    reached = f"Loop {loop.id} {what} for {limits.amount('rounds', rounds)}"
    on = jump(state, visit, loop.id, index, stop.then, [Feedback(reached), *feedback])
    message = moves.explain(f"{reached}.", feedback)
    return on or moves.ask(state, visit, code, message, ["continue"], loop=loop.id, subject=subject)


def _gains(before: PassResult, after: PassResult, threshold: float) -> bool:
    if before.score is not None and after.score is not None:
        return after.score - before.score > threshold
    return after.fingerprint != before.fingerprint
