"""Rules about a loop's stops: that each can be due, and that `then` does not start it all again."""

from collections.abc import Iterator

from gatewright.graph.document import (
    Agent,
    BarPassed,
    DiminishingReturns,
    EvidenceInvalid,
    HumanStop,
    Loop,
    MaxIterations,
    Stop,
)
from gatewright.graph.issues import Issue, error, warning
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.topology import cycles, grouped


def then_unbounded(survey: Survey) -> Iterator[Issue]:
    """As written, this starts the loop afresh for ever. A run would not: only an outer loop's round renews a limit."""
    on_a_cycle = {name: i for i, cycle in enumerate(cycles(grouped(_uncounted_steps(survey)))) for name in cycle}
    for loop in survey.graph.loops:
        for target in _jumps(loop):
            if target not in loop.members and on_a_cycle.get(target, -1) == on_a_cycle.get(_stops_of(loop)):
                yield error(
                    "GW_THEN_UNBOUNDED",
                    f'a stop of loop "{loop.id}" goes on at "{target}", which leads back into the loop without limit',
                    [loop.id, target],
                    "Put a human gate on the way back, or make it the back edge of an outer loop with a cap.",
                )


def then_repeats(survey: Survey) -> Iterator[Issue]:
    for loop in survey.graph.loops:
        for target in _jumps(loop):
            if target in loop.members:
                yield warning(
                    "GW_THEN_REPEATS",
                    f'a stop of loop "{loop.id}" jumps to its member "{target}", which a run does only once',
                    [loop.id, target],
                    'For a run that goes on unattended, have "then" name a node outside the loop.',
                )


def stop_never_due(survey: Survey) -> Iterator[Issue]:
    for loop in survey.graph.loops:
        # Of the stops that are due on one pass, the first in the list acts.
        turns = [(_earliest_pass(stop), index) for index, stop in enumerate(loop.stops)]
        caps = [turn for turn, stop in zip(turns, loop.stops, strict=True) if _ends(stop, loop)]
        cap = min(caps, default=None)
        judged = not survey.critics.isdisjoint(loop.members)
        for turn, stop in zip(turns, loop.stops, strict=True):
            if isinstance(stop, BarPassed) and not loop.bar and not stop.then:
                reason, remedy = "the loop has no bar", "Give the loop a bar, or remove the stop."
            elif isinstance(stop, EvidenceInvalid) and not judged:
                reason, remedy = "no member is a critic", "Remove the stop."
            elif cap and turn > cap:
                reason, remedy = f"the cap of {cap[0]} comes first", "Lower its number, or raise the cap."
            else:
                continue
            message = f'the {stop.__struct_config__.tag} stop of loop "{loop.id}" is never due: {reason}'
            yield warning("GW_STOP_NEVER_DUE", message, [loop.id], remedy)


def _jumps(loop: Loop) -> list[str]:
    """Where the loop's stops lead without asking anybody."""
    return list(dict.fromkeys(stop.then for stop in loop.stops if stop.then and not isinstance(stop, HumanStop)))


def _uncounted_steps(survey: Survey) -> Iterator[tuple[str, str]]:
    """The steps that cost no round and need no person."""
    people = {name for name, node in survey.nodes.items() if isinstance(node, Agent) and node.by == "person"}
    people.update(survey.gates)
    yield from ((edge.source, edge.to) for edge in survey.forward if not edge.approval and edge.source not in people)
    for loop in survey.graph.loops:
        yield from ((member, _stops_of(loop)) for member in loop.members)
        yield from ((_stops_of(loop), target) for target in _jumps(loop) if target not in loop.members)


def _stops_of(loop: Loop) -> str:
    """A place that stands for all of them, so that the steps are members plus stops, not members times stops."""
    return f"loop:{loop.id}"


def _ends(stop: Stop, loop: Loop) -> bool:
    return isinstance(stop, MaxIterations) and stop.then not in loop.members


def _earliest_pass(stop: Stop) -> int:
    match stop:
        case MaxIterations(n=passes) | HumanStop(every=passes) | EvidenceInvalid(rounds=passes):
            return passes
        case DiminishingReturns(rounds=rounds):
            return rounds + 1  # the first pass has none to be compared with
    return 0
