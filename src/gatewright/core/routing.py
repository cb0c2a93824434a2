"""These functions build the events that take the work away from its node.

Work leaves a node in one of three ways:

- `follow` takes every edge that the node's result selects. Several edges make parallel branches.
- `send_back` returns the work to its writer, for a fault that the graph has no edge for, such as a failing hook.
- `go` moves it for one of the engine's own reasons, such as a review that is missing.

The first two can begin another round of a loop, and that is the one moment at which the loop's stops are tested. So a
limit never discards work that is on its way forwards. Take this graph, whose loop has a cap of two rounds:

    builder -> tests -> critic -> gate
       ^---------+---------+   on fail

When the tests first fail, `follow` selects a back edge. No stop is due, so it returns `Routed(rounds=("build",))`.
When the critic fails the second candidate, the cap is due, and the same call returns the question `max-iterations`.
Had the critic passed it, the work would have reached the gate without any stop being tested.

Either event is wrapped in `NextRound`, which has `decide` hold it until the loop's other branches have finished.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from gatewright.core import loops, moves
from gatewright.core.moves import NextRound, Proposal
from gatewright.core.state import State, Visit
from gatewright.events.events import Event, Routed, Why
from gatewright.events.records import Arrival, Feedback
from gatewright.graph.document import BarPassed, Edge, Gate, Loop

SEND_BACKS = 2  # outside a loop, where no cap counts them


def go(visit: Visit, why: Why, *arrivals: Arrival, result: str = "") -> Routed:
    return Routed(visit.node, why, arrivals, result, copy=visit.copy)


def follow(
    state: State,
    visit: Visit,
    result: str,
    feedback: Sequence[Feedback] = (),
    items: Sequence[str] = (),
    *,
    refused: bool = False,
) -> Proposal:
    """Take every edge that the result selects, unless one of a loop's stops is due."""
    edges = state.shape.selected(visit.node, result)
    if not edges:
        return moves.halt(visit, f"No edge leaves {visit.node} on {result}.", feedback)
    failed = refused or result == "fail"
    said_yes = isinstance(state.shape.nodes[visit.node], Gate) and not failed
    arrivals = [
        Arrival(
            edge.to,
            (edge.id,),
            tuple(feedback),
            returned=failed and edge.to in state.work.dispatched,
            items=tuple(items) if state.shape.spreads(edge) else (),
            source_copy=visit.copy,
            authorised=said_yes or edge.approval,
        )
        for edge in edges
    ]
    event = _ask_for_edge_approval(state, visit, edges)
    if event is None:
        event = _jump_past_bar(state, visit, edges, failed)
    if event is None:
        event = go(visit, "edge", *arrivals, result=result)
    return _end_pass(state, visit, state.shape.loops_turned_by(edges), event, result, feedback)


def send_back(state: State, visit: Visit, code: str, feedback: Sequence[Feedback]) -> Proposal:
    """Return the work to its writer. In a loop that costs a round, and elsewhere it counts against `SEND_BACKS`.

    `code` is the question to ask if it happens too often.
    """
    if state.shape.can_fix(visit.node):
        edges, items = tuple(visit.edges), tuple(visit.items)
        arrival = Arrival(visit.node, edges, tuple(feedback), returned=True, items=items, copy=visit.copy)
    elif writer := state.evidence.of(visit.candidate).writer:
        arrival = Arrival(writer, feedback=tuple(feedback), returned=True)
    else:
        return moves.halt(visit, "No step of this run can mend the work.", feedback)

    innermost = state.shape.loops_of(arrival.node)[:1]
    times = state.work.sent_back[arrival.node, arrival.copy]
    is_too_often = not innermost and times >= moves.with_granted_repairs(state, SEND_BACKS)
    if is_too_often and not visit.retry:
        message = moves.explain(f"The work has gone back to {arrival.node} {times} times.", feedback)
        return moves.ask(state, visit, code, message, ["retry", *moves.options_for_faults(state, visit)])
    return _end_pass(state, visit, innermost, go(visit, "sent-back", arrival), "fail", feedback)


def _end_pass(
    state: State, visit: Visit, turned: list[Loop], event: Event, result: str, feedback: Sequence[Feedback]
) -> Proposal:
    """Return the event, or if it begins another round of the `turned` loops, whatever their stops make of that."""
    for loop in turned:
        if then := visit.passes_ended_by_others.get(loop.id):
            return go(visit, "stop", Arrival(then, feedback=tuple(feedback)))
    turned = [loop for loop in turned if loop.id not in visit.passes_ended_by_others]
    if not turned:
        return event
    ids, this_pass = tuple(loop.id for loop in turned), loops.result_of_pass(visit, result, feedback)
    if isinstance(event, Routed):
        event = replace(event, rounds=ids, progress=this_pass)
    return NextRound(ids, loops.first_stop_due(state, visit, turned, this_pass, feedback) or event)


def _ask_for_edge_approval(state: State, visit: Visit, edges: list[Edge]) -> Event | None:
    """Ask about the next edge that needs a person's approval, or halt if one was refused."""
    for edge in edges:
        answer = visit.answers.get(edge.id)
        if edge.approval and answer is None:
            label = f" ({edge.label})" if edge.label else ""
            message = f"May the work go on from {edge.source} to {edge.to}?{label}"
            options = ["approve", "reject"]
            return moves.ask(state, visit, "gate", message, options, subject=edge.id, refusals=("reject",))
        if answer and answer.option == "reject":
            return moves.halt(visit, f"The way from {edge.source} to {edge.to} was refused. {answer.note}".strip())
    return None


def _jump_past_bar(state: State, visit: Visit, edges: list[Edge], failed: bool) -> Routed | None:
    """Follow the `then` of a `bar-passed` stop, if the work is leaving that stop's loop forwards."""
    only_routes = visit.node in state.shape.checks and not state.shape.is_required(visit.node)
    if failed and not only_routes:
        return None
    if any(isinstance(state.shape.nodes[edge.to], Gate) for edge in edges):
        return None  # a gate is never skipped
    for loop in state.shape.loops_of(visit.node):
        if any(edge.to in loop.members or state.shape.loops_turned_by([edge]) for edge in edges):
            continue
        for index, stop in enumerate(loop.stops):
            # Where an edge leads there too, it is taken instead, since it carries evidence.
            if isinstance(stop, BarPassed) and stop.then and all(edge.to != stop.then for edge in edges):
                return loops.jump(state, visit, loop.id, index, stop.then, [Feedback(f"Loop {loop.id} has passed")])
    return None
