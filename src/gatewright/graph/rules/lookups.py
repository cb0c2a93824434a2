"""These classes add to a graph the look-ups that rules share. Its references may dangle and its ids may repeat."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from gatewright.graph.document import Agent, CheckNode, Edge, Gate, Graph, Group, Loop, Merge, Node, StopNode
from gatewright.graph.schema_errors import Document
from gatewright.graph.shape import Shape
from gatewright.graph.topology import back_edges, entries, grouped, reach

Named = TypeVar("Named", bound=Node | Edge | Loop | Group)


class GraphIndex:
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
        """Return the nodes that edges and stops' `then` lead to from the entries, whatever the results on the way."""
        steps = [(edge.source, edge.to) for edge in self.graph.edges]
        for position, loop in enumerate(self.graph.loops):
            # Going by way of the loop keeps the steps to members plus stops, not members times stops.
            via = f"loops[{position}]"
            steps += [(member, via) for member in loop.members]
            steps += [(via, stop.then) for stop in loop.stops if stop.then and stop.then not in loop.members]
        return self.nodes.keys() & reach(grouped(steps), self.entries)

    @cached_property
    def contents(self) -> dict[str, set[str]]:
        """Return what each group holds, at any depth."""
        members = {name: group.members for name, group in self.groups.items()}
        return {name: set(reach(members, direct)) for name, direct in members.items()}


def shared_artifacts(agents: Iterable[Agent]) -> dict[str, list[str]]:
    """Return each artifact that two or more of the agents own, with its owners."""
    owners = grouped((artifact, agent.id) for agent in agents for artifact in dict.fromkeys(agent.owns))
    return {artifact: names for artifact, names in owners.items() if len(names) > 1}


def _first_by_id(objects: Iterable[Named]) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for item in objects:
        found.setdefault(item.id, item)
    return found


# The look-ups that our rules share
#
# The graph may break the format's rules, but no reference in it dangles.


@dataclass(frozen=True)
class RepositoryFacts:
    """These facts are what only the machine and the repository can tell about a graph."""

    commands: tuple[str, ...] = ()  # those in its prose that start with a real program
    files: frozenset[str] | None = None  # the committed ones, or None outside a repository


class GraphWithShape:
    def __init__(self, graph: Graph, surroundings: RepositoryFacts) -> None:
        self.graph = graph
        self.surroundings = surroundings
        self.shape = Shape(graph, None, surroundings.commands, ())
        self.nodes = self.shape.nodes
        self.agents = self.shape.agents
        self.checks = {name: node for name, node in self.nodes.items() if isinstance(node, CheckNode)}
        self.gates = {name: node for name, node in self.nodes.items() if isinstance(node, Gate)}
        self.critics = {name for name, agent in self.agents.items() if agent.is_critic}
        self.back = back_edges(graph)
        self.forward: list[Edge] = [edge for edge in graph.edges if edge.id not in self.back]
        ends = {end for edge in graph.edges for end in (edge.source, edge.to)}
        self.ignored = {name for name, agent in self.agents.items() if agent.role == "lead" and name not in ends}

    def results(self, node: Node) -> list[str] | None:
        """Return the results that the node can have, or None if it is an agent, which may give any label."""
        if isinstance(node, Gate):
            return list(dict.fromkeys(self.shape.options(node).values()))
        if isinstance(node, CheckNode):
            return ["pass", "fail"]
        if isinstance(node, StopNode):
            return []
        if isinstance(node, Agent) and node.runs_tasks:
            return ["pass", "replan"] if self.shape.replans else ["pass"]
        return ["pass"] if is_passed_through(node) else None


def is_passed_through(node: Node) -> bool:
    return isinstance(node, Merge) or (isinstance(node, Agent) and node.role == "lead" and not node.runs_tasks)
