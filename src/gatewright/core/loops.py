"""These rules say which of a loop's stops is due when a pass ends, and what that stop does.

A stop with a `then` sends the work to that node. One without asks a person whether to go on.
"""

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
from gatewright.events.records import DAILY_SHARE, Arrival, Feedback, PassResult
from gatewright.graph.document import DiminishingReturns, EvidenceInvalid, HumanStop, Loop, Stop

# Durations, clock times and addresses differ between two runs of the same failure.
_NOISE = re.compile(r"\d+\.\d+ ?m?s\b|\b\d+ ?m?s\b|\d+:\d\d:\d\d(\.\d+)?|duration_ms:? [\d.]+|0x[0-9a-f]+")


def result_of_pass(visit: Visit, result: str, feedback: Sequence[Feedback]) -> PassResult:
    """Return what this pass came to, in a form that can be compared with the last."""
    outcome = visit.step.outcome if visit.step else None
    reply = outcome.reply if isinstance(outcome, Worked) else None
    parts = [visit.node, result, *(_NOISE.sub("", item.text) for item in feedback)]
    has_findings = reply is not None and bool(reply.findings)
    if isinstance(outcome, Worked | Checked) and not has_findings:
        parts.append(outcome.digest)
    if result != "fail":
        parts.append(visit.candidate.tree)  # with no failure to compare, any change is progress
    fingerprint = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return PassResult(fingerprint, reply.score if reply else None)


def first_stop_due(
    state: State, visit: Visit, loops: list[Loop], this_pass: PassResult, feedback: Sequence[Feedback]
) -> Event | None:
    """Return what the first stop that is due does, or None if the loops may begin another round."""
    for loop in loops:
        bounds = {bound.index: bound for bound in limits.loop_bounds(state, loop)}
        for index, stop in enumerate(limits.stops_of(state, loop)):
            if index in bounds and bounds[index].left <= 0:
                return at_limit(state, visit, bounds[index], feedback)
            if isinstance(stop, HumanStop):
                event = _ask_to_go_on(state, visit, loop, index, stop, feedback)
            else:
                event = _stop_if_stalled(state, visit, loop, index, stop, this_pass, feedback)
            if event:
                return event
    return None


def jump(
    state: State,
    visit: Visit,
    loop: str,
    index: int,
    then: str | None,
    why: Sequence[Feedback],
    *,
    authorised: bool = False,
) -> Routed | None:
    """Send the work to a stop's `then`. That is done once for each entry of the loop, or it could repeat for ever."""
    if not then:
        return None
    has_jumped = index in state.work.loops[loop].jumped
    if has_jumped and visit.passes_ended_by_others.get(loop) != then:
        return None
    arrival = Arrival(then, feedback=tuple(why), authorised=authorised)
    return Routed(visit.node, "stop", (arrival,), stop=(loop, index), copy=visit.copy)


def at_limit(state: State, visit: Visit, bound: limits.Bound, feedback: Sequence[Feedback] = ()) -> Event:
    """Follow the `then` of a cap or a budget that is used up, or else ask a person to raise it."""
    whole = "The program" if state.lead else "The run"
    whose = f"Loop {bound.loop}" if bound.loop else whole
    limit, spent = limits.amount(bound.measure, bound.limit), limits.amount(bound.measure, bound.spent)
    if bound.is_daily:
        message = f"{whole} has used its share of the daily budget. `gatewright watch` goes on once there is room."
        total = Limits(usd=max(_raised_total(state, bound), limits.worst_case(state, "usd") or 0))
        return moves.ask(state, visit, "budget", message, ["raise"], subject=DAILY_SHARE, raise_to=total)
    if bound.measure == "rounds":
        reached = f"{whose} has used its cap of {limit}"
    else:
        reached = f"{whose} has no room left in its budget of {limit} ({spent} used)"
    if bound.loop and (on := jump(state, visit, bound.loop, bound.index, bound.then, [Feedback(reached), *feedback])):
        return on

    message = moves.explain(f"{reached}.", feedback)
    if bound.measure == "rounds":
        options = ["continue", *moves.options_for_faults(state, visit)]
        return moves.ask(state, visit, "max-iterations", message, options, loop=bound.loop)
    raise_to = replace(Limits(), **{bound.measure: _raised_total(state, bound)})
    return moves.ask(state, visit, "budget", message, ["raise"], loop=bound.loop, raise_to=raise_to)


def _raised_total(state: State, bound: limits.Bound) -> int:
    """Return a limit for the whole run that leaves about as much again as the budget that is used up."""
    more = max(bound.limit, 1)
    if bound.loop:
        spent_by_run = next((used for measure, used in state.ledger.spent.items() if measure == bound.measure), 0)
        return math.ceil(more + max(bound.limit, spent_by_run))
    total = math.ceil(more + bound.limit)
    if bound.measure in limits.UNITS or total <= bound.spent:
        # One response, or one reading of the machine, can be far past a limit.
        return max(total, math.ceil(more + bound.spent))
    return total


def _ask_to_go_on(
    state: State, visit: Visit, loop: Loop, index: int, stop: HumanStop, feedback: Sequence[Feedback]
) -> Event | None:
    rounds, subject = state.work.loops[loop.id].round + 1, f"{loop.id}/{index}"
    answer = visit.answers.get(subject)
    is_due = rounds % stop.every == 0
    if not is_due or (answer and answer.option == "continue"):
        return None
    done = limits.amount("rounds", rounds)
    if answer:
        why = Feedback(f"The person stopped loop {loop.id} after {done}", answer.note)
        on = jump(state, visit, loop.id, index, stop.then, [why, *feedback], authorised=True)
        return on or moves.halt(visit, f"{why.title}. {answer.note}".strip())
    then = f" If you stop it, the work goes to {stop.then}." if stop.then else ""
    message = moves.explain(f"Loop {loop.id} has run {done}. Should it go on?{then}", feedback)
    options = ["continue", "stop"]
    return moves.ask(state, visit, "human", message, options, loop=loop.id, subject=subject, refusals=("stop",))


def _stop_if_stalled(
    state: State, visit: Visit, loop: Loop, index: int, stop: Stop, this_pass: PassResult, feedback: Sequence[Feedback]
) -> Event | None:
    counters, subject = state.work.loops[loop.id], f"{loop.id}/{index}"
    passes = [*counters.passes, replace(this_pass, invalid=counters.invalid)]
    match stop:
        case DiminishingReturns(rounds=rounds):
            code, what = "diminishing-returns", "has made no progress"
            wasted = [not _is_better(*pair, stop.threshold or 0) for pair in pairwise(passes[-rounds - 1 :])]
        case EvidenceInvalid(rounds=rounds):
            code, what = "evidence-invalid", "has had evidence that could not be read"
            wasted = [each.invalid for each in passes[-rounds:]]
        case _:
            return None
    if sum(wasted) < rounds or subject in visit.answers:
        return None
    reached = f"Loop {loop.id} {what} for {limits.amount('rounds', rounds)}"
    if on := jump(state, visit, loop.id, index, stop.then, [Feedback(reached), *feedback]):
        return on
    message = moves.explain(f"{reached}.", feedback)
    return moves.ask(state, visit, code, message, ["continue"], loop=loop.id, subject=subject)


def _is_better(before: PassResult, after: PassResult, threshold: float) -> bool:
    if before.score is not None and after.score is not None:
        return after.score - before.score > threshold
    return after.fingerprint != before.fingerprint
