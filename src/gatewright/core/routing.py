"""The moves that leave a node: along its edges, back to a writer, or wherever one of a loop's stops says."""

from collections.abc import Sequence

from msgspec.structs import replace

from gatewright.core import loops, moves
from gatewright.core.loops import first_due, measure
from gatewright.core.moves import NextRound, Proposal
from gatewright.core.state import State, Visit
from gatewright.events.events import Event, Routed, Why
from gatewright.events.records import Arrival, Feedback, QuestionCode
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
            returned=failed and edge.to in state.dispatched,
            items=tuple(items) if state.shape.spreads(edge) else (),
            source_copy=visit.copy,
            authorised=said_yes or edge.approval,
        )
        for edge in edges
    ]
    onward = _approval(state, visit, edges) or _bar_passed(state, visit, edges, failed)
    onward = onward or go(visit, "edge", *arrivals, result=result)
    return _turn(state, visit, state.shape.loops_turned_by(edges), onward, result, feedback)


def send_back(state: State, visit: Visit, code: QuestionCode, feedback: Sequence[Feedback]) -> Proposal:
    """Return the work to its writer for a fault that has no edge in the graph. That costs a round."""
    own = state.shape.can_fix(visit.node)
    writer = visit.node if own else state.evidence_of(visit.candidate).writer
    if writer is None:
        return moves.halt(visit, "No step of this run can mend the work.", feedback)
    arrival = Arrival(writer, feedback=tuple(feedback), returned=True)
    if own:
        arrival = replace(arrival, edges=tuple(visit.edges), copy=visit.copy, items=tuple(visit.items))
    loops = state.shape.loops_of(writer)[:1]
    times = state.sent_back[writer, arrival.copy]
    if not loops and times >= moves.patience(state, SEND_BACKS) and not visit.retry:
        message = moves.explain(f"The work has gone back to {writer} {times} times.", feedback)
        return moves.ask(state, visit, code, message, ["retry", *moves.remedies(state, visit)])
    return _turn(state, visit, loops, go(visit, "sent-back", arrival), "fail", feedback)


def _turn(
    state: State, visit: Visit, loops: list[Loop], onward: Event, result: str, feedback: Sequence[Feedback]
) -> Proposal:
    """Limits block only the way into another round."""
    for loop in loops:
        if then := visit.follows.get(loop.id):
            return go(visit, "stop", Arrival(then, feedback=tuple(feedback)))
    loops = [loop for loop in loops if loop.id not in visit.follows]
    if not loops:
        return onward
    ids, progress = tuple(loop.id for loop in loops), measure(visit, result, feedback)
    if isinstance(onward, Routed):
        onward = replace(onward, rounds=ids, progress=progress)
    return NextRound(ids, first_due(state, visit, loops, progress, feedback) or onward)


def _approval(state: State, visit: Visit, edges: list[Edge]) -> Event | None:
    for edge in edges:
        answer = visit.answers.get(edge.id)
        if edge.approval and answer is None:
            message = f"May the work go on from {edge.source} to {edge.to}?{f' ({edge.label})' if edge.label else ''}"
            return moves.ask(
                state, visit, "gate", message, ["approve", "reject"], subject=edge.id, refusals=("reject",)
            )
        if answer and answer.option == "reject":
            return moves.halt(visit, f"The way from {edge.source} to {edge.to} was refused. {answer.note}".strip())
    return None


def _bar_passed(state: State, visit: Visit, edges: list[Edge], failed: bool) -> Routed | None:
    """The bar is passed when the work leaves its loop forwards. Without `then` there is nothing more to do."""
    only_routes = visit.node in state.shape.checks and not state.shape.is_required(visit.node)
    if (failed and not only_routes) or any(isinstance(state.shape.nodes[edge.to], Gate) for edge in edges):
        return None  # a gate is never skipped
    for loop in state.shape.loops_of(visit.node):
        if any(edge.to in loop.members or state.shape.loops_turned_by([edge]) for edge in edges):
            continue
        for index, stop in enumerate(loop.stops):
            # Where an edge leads there too, it is taken instead, since it carries evidence.
            if isinstance(stop, BarPassed) and stop.then and all(edge.to != stop.then for edge in edges):
                return loops.jump(state, visit, loop.id, index, stop.then, [Feedback(f"Loop {loop.id} passed its bar")])
    return None
