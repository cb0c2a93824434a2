"""Turns a graph into a scene. The graph has passed the schema and may break any rule, so no id is trusted."""

from collections.abc import Iterator

from gatewright.graph import document as doc
from gatewright.graph.drawing import captions
from gatewright.graph.drawing.nesting import nest
from gatewright.graph.drawing.progress import Progress
from gatewright.graph.drawing.scene import Arrow, Box, BoxKind, Frame, Line, Scene, Tone
from gatewright.graph.drawing.text import readable
from gatewright.graph.topology import back_edges, reach

KIND_TONES: dict[BoxKind, Tone] = {"agent": "active", "critic": "loop", "person": "person"}
RESULT_TONES: dict[str | None, Tone] = {None: "plain", "pass": "good", "fail": "bad", "invalid-evidence": "bad"}

ById = dict[str, Box]


def describe(graph: doc.Graph, progress: Progress | None = None) -> Scene:
    boxes = [_box(f"n{index}", node, progress) for index, node in enumerate(graph.nodes)]
    first = {node.id: box for node, box in reversed(list(zip(graph.nodes, boxes, strict=True)))}
    missing = {name: _missing(f"m{index}", name) for index, name in enumerate(_undefined(graph))}
    by_id = first | missing
    return Scene(
        heading=tuple(captions.heading(graph, progress)),
        items=nest([*boxes, *missing.values()], dict(_frames(graph, by_id, progress))),
        arrows=(*_edges(graph, by_id, progress), *_jumps(graph, by_id, progress)),
    )


def _box(key: str, node: doc.Node, progress: Progress | None) -> Box:
    kind, lines = _kind(node), tuple(captions.of_node(node))
    if progress:
        state = tuple(captions.of_progress(progress.nodes[node.id]))
        return Box(key, kind, state[0].tone, (*lines, *state))
    if isinstance(node, doc.StopNode):
        return Box(key, kind, "good" if node.outcome == "success" else "bad", lines)
    return Box(key, kind, KIND_TONES.get(kind, "plain"), lines)


def _kind(node: doc.Node) -> BoxKind:
    match node:
        case doc.Gate() | doc.Agent(by="person"):
            return "person"
        case doc.Agent():
            return "critic" if node.is_critic else "agent"
        case doc.CheckNode():
            return "check"
        case doc.Merge():
            return "merge"
        case doc.StopNode():
            return "stop"


def _undefined(graph: doc.Graph) -> list[str]:
    ends = [end for edge in graph.edges for end in (edge.source, edge.to)]
    ends += [stop.then for loop in graph.loops for stop in loop.stops if stop.then]
    defined = {node.id for node in graph.nodes}
    return [end for end in dict.fromkeys(ends) if end not in defined]


def _missing(key: str, name: str) -> Box:
    return Box(key, "missing", "bad", (Line(readable(name), "plain", bold=True), Line("no such node", "bad")))


def _frames(graph: doc.Graph, boxes: ById, progress: Progress | None) -> Iterator[tuple[Frame, frozenset[str]]]:
    names = {name: box.lines[0].text for name, box in boxes.items()}
    for index, loop in enumerate(graph.loops):
        frame = Frame(f"l{index}", "loop", tuple(captions.of_loop(loop, names, progress)))
        yield frame, frozenset(boxes[name].key for name in loop.members if name in boxes)
    members = {group.id: group.members for group in graph.groups}
    for index, group in enumerate(graph.groups):
        frame = Frame(f"g{index}", "muted", tuple(captions.of_group(group)))
        yield frame, frozenset(boxes[name].key for name in reach(members, group.members) if name in boxes)


def _edges(graph: doc.Graph, boxes: ById, progress: Progress | None) -> Iterator[Arrow]:
    going_back = back_edges(graph)
    for edge in graph.edges:
        back, times = edge.id in going_back, progress.edges.get(edge.id, 0) if progress else 0
        awaited = bool(progress and edge.id in progress.awaited_edges)
        tone = "muted" if progress and not times else RESULT_TONES.get(edge.result, "active")
        yield Arrow(
            source=boxes[edge.source].key,
            target=boxes[edge.to].key,
            kind="back" if back else "forward",
            tone="person" if awaited or (edge.approval and not progress) else tone,
            label=captions.of_edge(edge, back=back, times=times, awaited=awaited),
            taken=times > 0,
        )


def _jumps(graph: doc.Graph, boxes: ById, progress: Progress | None) -> Iterator[Arrow]:
    """One arrow for all of a loop's stops that lead to the same node."""
    followed = progress.stops if progress else ()
    for index, loop in enumerate(graph.loops):
        taken = {stop.then for position, stop in enumerate(loop.stops) if (loop.id, position) in followed}
        for target in dict.fromkeys(stop.then for stop in loop.stops if stop.then):
            tone: Tone = "muted" if progress and target not in taken else "loop"
            yield Arrow(f"l{index}", boxes[target].key, "then", tone, ("then",), target in taken)
