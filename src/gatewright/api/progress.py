"""Reads from a run's events how far it has come on its graph."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gatewright.core import events as ev, jobs
from gatewright.core.state import State, Step
from gatewright.graph.document import Gate, StopNode
from gatewright.graph.drawing.progress import NodeState, Progress

FAILURES = ("fail", "invalid-evidence", "halt")


def progress(state: State, events: Sequence[ev.Event], run_state: str) -> Progress:
    routes = [event for event in events if isinstance(event, ev.Routed)]
    reached = {arrival.node for routed in routes for arrival in routed.arrivals}
    results = dict(_results(state, events))
    return Progress(
        run=state.spec.name,
        state=run_state,
        nodes=_states(state, results, driven=run_state == "running"),
        results=results,
        dispatches=dict(Counter(step.node for step in state.steps.values() if jobs.is_dispatch(step.job))),
        edges=dict(Counter(edge for routed in routes for edge in _edges_taken(state, routed))),
        awaited_edges=tuple(filter(None, map(edge_of, state.questions.values()))),
        rounds={loop.id: state.laps[loop.id].round for loop in state.shape.graph.loops if reached & {*loop.members}},
        stops=tuple(dict.fromkeys(routed.stop for routed in routes if routed.stop)),
    )


def _states(state: State, results: dict[str, str], *, driven: bool) -> dict[str, NodeState]:
    states: dict[str, NodeState] = dict.fromkeys(state.shape.nodes, "pending")
    states.update({node: "failed" if result in FAILURES else "passed" for node, result in results.items()})
    states.update({question.node: "waiting" for question in state.questions.values() if not edge_of(question)})
    states.update({step.node: "running" if driven else "waiting" for step in state.running.values()})
    return states


def _results(state: State, events: Sequence[ev.Event]) -> Iterator[tuple[str, str]]:
    """Each node's results in order. Routing has the last word, since a bar's command can overrule a critic."""
    questions = {event.question.id: event.question for event in events if isinstance(event, ev.Asked)}
    for event in events:
        match event:
            case ev.StepFinished() if result := result_of(state, state.steps[event.step]):
                yield state.steps[event.step].node, result
            case ev.Answered() if result := gate_result(state, questions[event.question], event.option):
                yield questions[event.question].node, result
            case ev.Routed(source=str(source), why="edge"):
                yield source, event.result or "pass"
            case ev.Routed(source=str(source), why="sent-back") if state.shape.edits(source):
                yield source, "fail"
    if state.ending:
        yield from ((node, final_result(state.ending)) for node in stops_reached(state, events))


def result_of(state: State, step: Step) -> str | None:
    """What a dispatch came to. None for one that was cut short, and for the engine's own steps."""
    match step.outcome if jobs.is_dispatch(step.job) else None:
        case jobs.Checked(passed=passed):
            return "pass" if passed else "fail"
        case jobs.Worked(reply=reply) if reply.ending == "finished":
            node = state.shape.agents[step.node]
            if reply.verdict in state.shape.verdicts(node):
                return reply.verdict
            return "fail" if state.shape.needs_verdict(node) else "pass"
        case jobs.Worked(reply=reply) if reply.ending == "crashed":
            return "fail"
    return None


def gate_result(state: State, question: ev.Question, option: str) -> str | None:
    node = state.shape.nodes[question.node]
    is_gates_own = question.code == "gate" and not edge_of(question)
    return state.shape.options(node).get(option) if is_gates_own and isinstance(node, Gate) else None


def final_result(ending: ev.Ended) -> str:
    return "pass" if ending.outcome == "succeeded" else "halt"


def edge_of(question: ev.Question) -> str | None:
    return getattr(question, "edge", None)


def stops_reached(state: State, events: Sequence[ev.Event]) -> list[str]:
    """The stop nodes that the work came to and was not sent back from."""
    here: list[str] = []
    for event in events:
        if isinstance(event, ev.Routed):
            arrived = [each.node for each in event.arrivals if isinstance(state.shape.nodes[each.node], StopNode)]
            here = [node for node in here if node != event.source and node not in arrived] + arrived
    return list(dict.fromkeys(here))


def _edges_taken(state: State, routed: ev.Routed) -> list[str]:
    """Work that is sent back, or reviewed again, also names the edges whose evidence it brings."""
    named = dict.fromkeys(edge for arrival in routed.arrivals for edge in arrival.edges)
    return [edge for edge in named if state.shape.edges[edge].source == routed.source and routed.why != "review-again"]
