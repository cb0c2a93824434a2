"""What a valid document may still hold that this engine will not run. It is refused before any money is spent."""

from collections import Counter
from collections.abc import Iterator

from gatewright.graph.document import Agent, BarPassed, Budget, CheckNode, Graph, MaxIterations, Merge
from gatewright.graph.issues import Issue
from gatewright.graph.topology import entries


def check_runnable(graph: Graph) -> list[Issue]:
    unsupported = [
        Issue("GW_UNSUPPORTED", "error", f"{place}: {feature} cannot be run yet", (place,), "Take it out of the graph.")
        for place, feature in _unsupported(graph)
    ]
    return [*_incomplete(graph), *unsupported]


def _incomplete(graph: Graph) -> Iterator[Issue]:
    if not entries(graph):
        remedy = "Add a node that only a loop's back edges lead into."
        yield Issue("GW_NO_ENTRY", "error", "the graph has no node to start at", (graph.id,), remedy)
    for node in graph.nodes:
        if isinstance(node, CheckNode) and not (node.check.run or "").strip():
            message = f"check {node.id} has no command"
            yield Issue("GW_CHECK_NO_COMMAND", "error", message, (node.id,), "Give it one in check.run.")
    for loop in graph.loops:
        if not any(isinstance(stop, MaxIterations | Budget) for stop in loop.stops):
            remedy = 'Add {"kind": "max-iterations", "n": 4} or a budget to its stops.'
            yield Issue("GW_LOOP_NO_LIMIT", "error", f"loop {loop.id} has no cap and no budget", (loop.id,), remedy)


def _unsupported(graph: Graph) -> Iterator[tuple[str, str]]:
    for entry in entries(graph)[1:]:
        yield entry, "a second entry"
    for node in graph.nodes:
        results = Counter(edge.result for edge in graph.edges if edge.source == node.id)
        if any(count + (results[None] if result else 0) > 1 for result, count in results.items()):
            yield node.id, "a result that selects several edges"
        if isinstance(node, Merge):
            yield node.id, "a merge node"
        if isinstance(node, Agent):
            features = {
                "a person's step": node.by == "person",
                "a lead node": node.role == "lead",
                "an irreversible step": node.irreversible,
                "`owns`": node.owns,
            }
            yield from ((node.id, feature) for feature, used in features.items() if used)
    for edge in graph.edges:
        features = {"`approval`": edge.approval, "shared isolation": edge.isolation == "shared"}
        yield from ((edge.id, feature) for feature, used in features.items() if used)
    for loop in graph.loops:
        for stop in loop.stops:
            if not isinstance(stop, BarPassed | MaxIterations | Budget):
                yield loop.id, f"a stop of kind {stop.__struct_config__.tag}"
