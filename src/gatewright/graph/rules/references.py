"""Rules about ids, what they refer to, and what can be reached."""

from collections.abc import Collection, Iterator

from gatewright.graph.document import StopNode
from gatewright.graph.issues import Issue, issue
from gatewright.graph.json_values import KeyPath, locate
from gatewright.graph.rules.index import Index
from gatewright.graph.topology import grouped
from gatewright.graph.wording import did_you_mean, listed

NAMESPACE = ("nodes", "edges", "loops", "groups", "policies", "notes")
MOST_SUGGESTIONS = 20  # each compares a name with every id, and nobody reads thousands


def duplicate_id(index: Index) -> Iterator[Issue]:
    uses = [(index.graph.id, "the graph")]
    for key in NAMESPACE:
        uses += [(item.id, f"{key}[{position}]") for position, item in enumerate(getattr(index.graph, key))]
    for name, places in grouped(uses).items():
        if len(places) > 1:
            yield issue(
                "E_DUPLICATE_ID",
                f'the id "{name}" is used by {listed(places)}',
                [name],
                "Rename all but one. The graph and everything in it share one set of ids.",
            )


def dangling_ref(index: Index) -> Iterator[Issue]:
    ids: dict[str, Collection[str]] = {
        "node": index.nodes,
        "edge": index.edges,
        "loop": index.loops,
        "node or group": index.nodes.keys() | index.groups.keys(),
    }
    dangling = ((path, name, kind) for path, name, kind in _references(index) if name not in ids[kind])
    for count, (path, name, kind) in enumerate(dangling):
        place, at = locate(index.document, path)
        suggestion = did_you_mean(name, ids[kind]) if count < MOST_SUGGESTIONS else ""
        yield issue(
            "E_DANGLING_REF",
            f'{place} names "{name}", but no {kind} has that id',
            at,
            suggestion or f"Add that {kind}, or name one that exists.",
        )


def unreachable_node(index: Index) -> Iterator[Issue]:
    for node in index.graph.nodes:
        if node.id not in index.reachable:
            yield issue(
                "W_UNREACHABLE_NODE",
                f'node "{node.id}" cannot be reached from where a run starts',
                [node.id],
                "Add an edge to it or remove it. If it starts a cycle, list the returning edge in a loop's back.",
            )


def no_terminal(index: Index) -> Iterator[Issue]:
    graph = index.graph
    if not graph.nodes or (graph.template and graph.template.kind == "fragment"):
        return
    if not any(isinstance(node, StopNode) and node.id in index.reachable for node in graph.nodes):
        yield issue(
            "W_NO_TERMINAL",
            "no stop node can be reached, so a run has no way to succeed",
            [graph.id],
            'Add a node of kind "stop", and an edge to it from the last step.',
        )


def _references(index: Index) -> Iterator[tuple[KeyPath, str, str]]:
    """Each reference's place, the id that it names, and what that should be the id of."""
    for i, edge in enumerate(index.graph.edges):
        yield ("edges", i, "from"), edge.source, "node"
        yield ("edges", i, "to"), edge.to, "node"
    for i, loop in enumerate(index.graph.loops):
        yield from ((("loops", i, "members"), name, "node") for name in loop.members)
        yield from ((("loops", i, "back"), name, "edge") for name in loop.back)
        if loop.bar and loop.bar.answer_key_from:
            yield ("loops", i, "bar", "answerKeyFrom"), loop.bar.answer_key_from, "node"
        for j, stop in enumerate(loop.stops):
            if stop.then:
                yield ("loops", i, "stops", j, "then"), stop.then, "node"
    for i, group in enumerate(index.graph.groups):
        yield from ((("groups", i, "members"), name, "node or group") for name in group.members)
    for i, policy in enumerate(index.graph.policies):
        kind, _, name = policy.scope.partition(":")
        if name:
            yield ("policies", i, "scope"), name, kind
