"""A graph with the look-ups that the rules share. Its references may dangle and its ids may repeat."""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

from gatewright.graph.document import Agent, Edge, Graph, Group, Loop, Node
from gatewright.graph.json_values import Document
from gatewright.graph.topology import entries, grouped, reach

Named = TypeVar("Named", bound=Node | Edge | Loop | Group)


class Index:
    def __init__(self, document: Document, graph: Graph) -> None:
        self.document = document
        self.graph = graph
        self.nodes = _first_by_id(graph.nodes)
        self.edges = _first_by_id(graph.edges)
        self.loops = _first_by_id(graph.loops)
        self.groups = _first_by_id(graph.groups)
        self.agents = [node for node in graph.nodes if isinstance(node, Agent)]
        self.writers = {name for name, node in self.nodes.items() if isinstance(node, Agent) and node.is_writer}
        self.entries = entries(graph)

    @cached_property
    def reachable(self) -> set[str]:
        """The nodes that edges and stops' `then` lead to from the entries, whatever the results on the way."""
        steps = [(edge.source, edge.to) for edge in self.graph.edges]
        for position, loop in enumerate(self.graph.loops):
            # Going by way of the loop keeps the steps to members plus stops, not members times stops.
            via = f"loops[{position}]"
            steps += [(member, via) for member in loop.members]
            steps += [(via, stop.then) for stop in loop.stops if stop.then and stop.then not in loop.members]
        return self.nodes.keys() & reach(grouped(steps), self.entries)

    @cached_property
    def contents(self) -> dict[str, set[str]]:
        """What each group holds, at any depth."""
        members = {name: group.members for name, group in self.groups.items()}
        return {name: set(reach(members, direct)) for name, direct in members.items()}


def shared_artifacts(agents: Iterable[Agent]) -> dict[str, list[str]]:
    """Each artifact that two or more of the agents own, with its owners."""
    owners = grouped((artifact, agent.id) for agent in agents for artifact in dict.fromkeys(agent.owns))
    return {artifact: names for artifact, names in owners.items() if len(names) > 1}


def _first_by_id(objects: Iterable[Named]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for item in objects:
        found.setdefault(item.id, item)
    return found
