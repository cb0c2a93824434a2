"""This module finds paths through a graph. Nothing here recurses, so a long chain is as safe as a short one."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from gatewright.graph.document import Graph

Successors = Mapping[str, Iterable[str]]


def back_edges(graph: Graph) -> set[str]:
    return {edge for loop in graph.loops for edge in loop.back}


def entries(graph: Graph) -> list[str]:
    """Return the nodes at which a run starts: those that only back edges and their own loops' stops lead to."""
    back = back_edges(graph)
    entered = {edge.to for edge in graph.edges if edge.id not in back}
    entered.update(
        stop.then for loop in graph.loops for stop in loop.stops if stop.then and stop.then not in loop.members
    )
    return list(dict.fromkeys(node.id for node in graph.nodes if node.id not in entered))


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return each first element with the second elements that it is paired with."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def reach(successors: Successors, starts: Iterable[str]) -> dict[str, str | None]:
    """Return the starts and all that they lead to, nearest first, each with the node before it on a shortest path."""
    before: dict[str, str | None] = dict.fromkeys(starts)
    queue = deque(before)
    while queue:
        node = queue.popleft()
        for following in successors.get(node, ()):
            if following not in before:
                before[following] = node
                queue.append(following)
    return before


def cycles(successors: Successors) -> list[list[str]]:
    """Return the strongly connected components that hold a cycle. They and their nodes keep the mapping's order."""
    forward = {node: list(following) for node, following in successors.items()}
    backward = grouped((target, node) for node, following in forward.items() for target in following)
    # Kosaraju: walking backwards from the node that finished last cannot leave its component.
    roots: dict[str, str] = {}
    for root in reversed(list(finishing_order(forward))):
        stack = [root]
        while stack:
            if (node := stack.pop()) not in roots:
                roots[node] = root
                stack.extend(backward.get(node, ()))
    components = grouped((roots[node], node) for node in forward).values()
    return [nodes for nodes in components if len(nodes) > 1 or nodes[0] in forward[nodes[0]]]


def finishing_order(successors: Successors) -> Iterator[str]:
    """Yield the nodes in the mapping's order, except that each comes after those that it leads to, cycles aside."""
    seen = set()
    for start in successors:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(successors[start]))]
        while stack:
            following = next((node for node in stack[-1][1] if node not in seen), None)
            if following is None:
                yield stack.pop()[0]
            else:
                seen.add(following)
                stack.append((following, iter(successors.get(following, ()))))
