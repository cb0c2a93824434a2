"""The words on nodes, edges and loops."""

from collections.abc import Iterator

from gatewright.graph import document as doc
from gatewright.graph.drawing.progress import NodeProgress, NodeState, Progress
from gatewright.graph.drawing.scene import Line, Tone
from gatewright.graph.drawing.text import clipped, readable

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


def name_of(part: doc.Graph | doc.Node | doc.Loop | doc.Group) -> str:
    return readable(part.name) or readable(part.id)


def of_node(node: doc.Node) -> Iterator[Line]:
    yield Line(name_of(node), "plain", bold=True)
    yield Line(_aside(_kind(node)))
    if isinstance(node, doc.Agent) and node.irreversible:
        yield Line(_aside(f"irreversible: {', '.join(node.irreversible)}"), "bad")


def _kind(node: doc.Node) -> str:
    match node:
        case doc.Agent(by="person"):
            return f"person: {node.role_name}"
        case doc.Agent(runs_tasks=True):
            return f"runs the tasks of {plan}" if isinstance(plan := node.gatewright.tasks, str) else "runs the tasks"
        case doc.Agent():
            role = f"{node.role_name}, {node.model.tier}" if node.model else node.role_name
            return f"{role}, on {node.gatewright.harness}" if node.gatewright.harness else role
        case doc.CheckNode():
            return f"check: {node.check.run or node.check.kind}"
        case doc.Gate():
            return "human gate"
        case doc.Merge():
            return "merge"
        case doc.StopNode():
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


def of_edge(edge: doc.Edge, *, back: bool, times: int, awaited: bool) -> tuple[str, ...]:
    result = f"{'↻' if back else ''} {edge.result or ''} {f'{TIMES}{times}' if times > 1 else ''}"
    approval = "◆ waiting for approval" if awaited else "◆ approval" if edge.approval else ""
    cap = f"{edge.concurrency.max} at once" if edge.concurrency else ""
    return tuple(filter(None, map(_aside, [result, approval, cap, edge.label])))


def of_loop(loop: doc.Loop, names: dict[str, str], progress: Progress | None) -> Iterator[Line]:
    yield Line(f"↻ {name_of(loop)}", "loop", bold=True)
    if progress and loop.id in progress.rounds:
        yield Line(f"round {progress.rounds[loop.id] + 1}", "active")
    for stop in loop.stops:
        yield Line(readable(f"{of_stop(stop)} → {names[stop.then]}" if stop.then else of_stop(stop)))
    if not loop.stops:
        yield Line("no stop", "bad")


def of_stop(stop: doc.Stop) -> str:
    match stop:
        case doc.BarPassed():
            return "until bar passed"
        case doc.MaxIterations():
            return f"max {_rounds(stop.n)}"
        case doc.Budget(measure="usd"):
            return f"max ${stop.limit:,.10g}"
        case doc.Budget():
            return f"max {stop.limit:,.10g} {stop.measure}"
        case doc.HumanStop():
            return f"ask every {_rounds(stop.every).removeprefix('1 ')}"
        case doc.DiminishingReturns():
            return f"no gain in {_rounds(stop.rounds)}"
        case doc.EvidenceInvalid():
            return f"bad evidence in {_rounds(stop.rounds)}"


def of_group(group: doc.Group) -> Iterator[Line]:
    yield Line(name_of(group), "muted", bold=True)
    yield Line(_aside(f"from {group.source}" if group.source else "group"))


def heading(graph: doc.Graph, progress: Progress | None) -> Iterator[Line]:
    yield Line(name_of(graph), "plain", bold=True)
    if progress:
        yield Line(f"run {progress.run} · {progress.state}")
    elif graph.template:
        yield Line("fragment" if graph.template.kind == "fragment" else "template")


def _rounds(count: int) -> str:
    return "1 round" if count == 1 else f"{count:,.10g} rounds"


def _aside(text: str) -> str:
    return clipped(readable(text), ASIDE)
