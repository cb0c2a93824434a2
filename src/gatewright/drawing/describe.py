"""This module turns a graph into a scene.

The graph has passed the schema and may break any rule, so no id is trusted.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gatewright.drawing.scene import (
    Arrow,
    Box,
    BoxKind,
    Frame,
    Item,
    Line,
    NodeProgress,
    NodeState,
    Progress,
    Scene,
    Tone,
    clipped,
    readable,
)
from gatewright.graph import document
from gatewright.graph.topology import back_edges, reach

KIND_TONES: dict[BoxKind, Tone] = {"agent": "active", "critic": "loop", "person": "person"}
RESULT_TONES: dict[str | None, Tone] = {None: "plain", "pass": "good", "fail": "bad", "invalid-evidence": "bad"}
ById = dict[str, Box]
ASIDE = 44  # cells for a command or a note, which would otherwise crowd out the graph
TIMES = "\N{MULTIPLICATION SIGN}"
STATES: dict[NodeState, tuple[str, Tone]] = {
    "pending": ("○", "muted"),
    "next": ("○", "active"),
    "running": ("●", "active"),
    "waiting": ("◆", "person"),
    "passed": ("✓", "good"),
    "failed": ("✗", "bad"),
    "halted": ("■", "bad"),
}
DEEPEST = 6
Members = Mapping[Frame, frozenset[str]]


def describe(graph: document.Graph, progress: Progress | None = None) -> Scene:
    boxes = [_box(f"n{index}", node, progress) for index, node in enumerate(graph.nodes)]
    first = {node.id: box for node, box in reversed(list(zip(graph.nodes, boxes, strict=True)))}
    missing = {name: _missing(f"m{index}", name) for index, name in enumerate(_undefined(graph))}
    by_id = first | missing
    return Scene(
        heading=tuple(heading(graph, progress)),
        items=nest([*boxes, *missing.values()], dict(_frames(graph, by_id, progress))),
        arrows=(*_edges(graph, by_id, progress), *_jumps(graph, by_id, progress)),
    )


def _box(key: str, node: document.Node, progress: Progress | None) -> Box:
    kind, lines = _box_kind(node), tuple(of_node(node))
    if progress:
        state = tuple(of_progress(progress.nodes[node.id]))
        return Box(key, kind, state[0].tone, (*lines, *state))
    if isinstance(node, document.StopNode):
        return Box(key, kind, "good" if node.outcome == "success" else "bad", lines)
    return Box(key, kind, KIND_TONES.get(kind, "plain"), lines)


def _box_kind(node: document.Node) -> BoxKind:
    match node:
        case document.Gate() | document.Agent(by="person"):
            return "person"
        case document.Agent():
            return "critic" if node.is_critic else "agent"
        case document.CheckNode():
            return "check"
        case document.Merge():
            return "merge"
        case document.StopNode():
            return "stop"


def _undefined(graph: document.Graph) -> list[str]:
    ends = [end for edge in graph.edges for end in (edge.source, edge.to)]
    ends += [stop.then for loop in graph.loops for stop in loop.stops if stop.then]
    defined = {node.id for node in graph.nodes}
    return [end for end in dict.fromkeys(ends) if end not in defined]


def _missing(key: str, name: str) -> Box:
    return Box(key, "missing", "bad", (Line(readable(name), "plain", bold=True), Line("no such node", "bad")))


def _frames(graph: document.Graph, boxes: ById, progress: Progress | None) -> Iterator[tuple[Frame, frozenset[str]]]:
    names = {name: box.lines[0].text for name, box in boxes.items()}
    for index, loop in enumerate(graph.loops):
        frame = Frame(f"l{index}", "loop", tuple(of_loop(loop, names, progress)))
        yield frame, frozenset(boxes[name].key for name in loop.members if name in boxes)
    members = {group.id: group.members for group in graph.groups}
    for index, group in enumerate(graph.groups):
        frame = Frame(f"g{index}", "muted", tuple(of_group(group)))
        yield frame, frozenset(boxes[name].key for name in reach(members, group.members) if name in boxes)


def _edges(graph: document.Graph, boxes: ById, progress: Progress | None) -> Iterator[Arrow]:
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
            label=of_edge(edge, back=back, times=times, awaited=awaited),
            taken=times > 0,
        )


def _jumps(graph: document.Graph, boxes: ById, progress: Progress | None) -> Iterator[Arrow]:
    """Yield one arrow for all of a loop's stops that lead to the same node."""
    followed = progress.stops if progress else ()
    for index, loop in enumerate(graph.loops):
        taken = {stop.then for position, stop in enumerate(loop.stops) if (loop.id, position) in followed}
        for target in dict.fromkeys(stop.then for stop in loop.stops if stop.then):
            tone: Tone = "muted" if progress and target not in taken else "loop"
            yield Arrow(f"l{index}", boxes[target].key, "then", tone, ("then",), target in taken)


# The words on nodes, edges and loops


def name_of(part: document.Graph | document.Node | document.Loop | document.Group) -> str:
    return readable(part.name) or readable(part.id)


def of_node(node: document.Node) -> Iterator[Line]:
    yield Line(name_of(node), "plain", bold=True)
    yield Line(_aside(_kind(node)))
    if isinstance(node, document.Agent) and node.irreversible:
        yield Line(_aside(f"irreversible: {', '.join(node.irreversible)}"), "bad")


def _kind(node: document.Node) -> str:
    match node:
        case document.Agent(by="person"):
            return f"person: {node.role_name}"
        case document.Agent(runs_tasks=True):
            return f"runs the tasks of {plan}" if isinstance(plan := node.gatewright.tasks, str) else "runs the tasks"
        case document.Agent():
            role = f"{node.role_name}, {node.model.tier}" if node.model else node.role_name
            return f"{role}, on {node.gatewright.harness}" if node.gatewright.harness else role
        case document.CheckNode():
            return f"check: {node.check.run or node.check.kind}"
        case document.Gate():
            return "human gate"
        case document.Merge():
            return "merge"
        case document.StopNode():
            return f"stop: {node.outcome}"


def of_progress(node: NodeProgress) -> Iterator[Line]:
    mark, tone = STATES[node.state]
    if node.state == "passed" and node.detail:
        mark, tone = "→", "plain"  # a verdict of its own only chooses a way
    words = f"{node.state}: {node.detail}" if node.state == "waiting" and node.detail else node.detail or node.state
    runs = f", {node.dispatches} runs" if node.dispatches > max(node.items, 1) else ""
    yield Line(_aside(f"{mark} {words}{runs}"), tone)
    if node.items:
        yield Line(f"items: {node.items_done} of {node.items}", tone)


def of_edge(edge: document.Edge, *, back: bool, times: int, awaited: bool) -> tuple[str, ...]:
    result = f"{'↻' if back else ''} {edge.result or ''} {f'{TIMES}{times}' if times > 1 else ''}"
    approval = "◆ waiting for approval" if awaited else "◆ approval" if edge.approval else ""
    cap = f"{edge.concurrency.max} at once" if edge.concurrency else ""
    return tuple(filter(None, map(_aside, [result, approval, cap, edge.label])))


def of_loop(loop: document.Loop, names: dict[str, str], progress: Progress | None) -> Iterator[Line]:
    yield Line(f"↻ {name_of(loop)}", "loop", bold=True)
    if progress and loop.id in progress.rounds:
        yield Line(f"round {progress.rounds[loop.id] + 1}", "active")
    for stop in loop.stops:
        yield Line(readable(f"{of_stop(stop)} → {names[stop.then]}" if stop.then else of_stop(stop)))
    if not loop.stops:
        yield Line("no stop", "bad")


def of_stop(stop: document.Stop) -> str:
    match stop:
        case document.BarPassed():
            return "until it passes"
        case document.MaxIterations():
            return f"max {_rounds(stop.n)}"
        case document.Budget(measure="usd"):
            return f"max ${stop.limit:,.10g}"
        case document.Budget():
            return f"max {stop.limit:,.10g} {stop.measure}"
        case document.HumanStop():
            return f"ask every {_rounds(stop.every).removeprefix('1 ')}"
        case document.DiminishingReturns():
            return f"no gain in {_rounds(stop.rounds)}"
        case document.EvidenceInvalid():
            return f"bad evidence in {_rounds(stop.rounds)}"


def of_group(group: document.Group) -> Iterator[Line]:
    yield Line(name_of(group), "muted", bold=True)
    yield Line(_aside(f"from {group.source}" if group.source else "group"))


def heading(graph: document.Graph, progress: Progress | None) -> Iterator[Line]:
    yield Line(name_of(graph), "plain", bold=True)
    if progress:
        yield Line(f"run {progress.run} · {progress.state}")
    elif graph.template:
        yield Line("fragment" if graph.template.kind == "fragment" else "template")


def _rounds(count: int) -> str:
    return "1 round" if count == 1 else f"{count:,.10g} rounds"


def _aside(text: str) -> str:
    return clipped(readable(text), ASIDE)


# Putting frames around their members
#
# Frames must form a tree, and loops and groups need not.


def nest(boxes: Sequence[Box], members: Members) -> tuple[Item, ...]:
    """Put the boxes in their frames.

    Where two frames cross, the earlier one is drawn. Of two with the same members, it is the inner one.
    """
    drawn = _nestable(members)
    outermost: dict[str, Item] = {box.key: box for box in boxes}
    for frame in sorted(drawn, key=lambda frame: len(drawn[frame])):
        inside = {item.key: item for key, item in outermost.items() if key in drawn[frame]}
        outermost.update(dict.fromkeys(drawn[frame], replace(frame, items=tuple(inside.values()))))
    apart = [_naming_members(frame, keys, boxes) for frame, keys in members.items() if frame not in drawn]
    return (*{item.key: item for item in outermost.values()}.values(), *apart)


def _nestable(members: Members) -> Members:
    drawn: dict[Frame, frozenset[str]] = {}
    depths: Counter[str] = Counter()
    for frame, keys in members.items():
        fits = all(keys <= other or keys >= other or keys.isdisjoint(other) for other in drawn.values())
        if keys and fits and all(depths[key] < DEEPEST for key in keys):
            drawn[frame] = keys
            depths.update(keys)
    return drawn


def _naming_members(frame: Frame, keys: frozenset[str], boxes: Sequence[Box]) -> Frame:
    names = ", ".join(box.lines[0].text for box in boxes if box.key in keys)
    return replace(frame, lines=(*frame.lines, Line(readable(f"around {names or 'nothing'}"))))
