"""A graph with the look-ups that our rules share. It may break the format's rules, but no reference dangles."""

from dataclasses import dataclass

from gatewright.graph.document import Agent, CheckNode, Edge, Gate, Graph, Merge, Node, StopNode
from gatewright.graph.shape import Shape
from gatewright.graph.topology import back_edges


@dataclass(frozen=True)
class Surroundings:
    """What only the machine and the repository can tell about a graph."""

    commands: tuple[str, ...] = ()  # those in its prose that start with a real program
    files: frozenset[str] | None = None  # the committed ones, or None outside a repository


class Survey:
    def __init__(self, graph: Graph, surroundings: Surroundings) -> None:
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
        """Those that the node can have, or None if it is an agent, which may give any label."""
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
