"""A graph's nodes, edges and loops, indexed for look-up."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from gatewright.graph.document import Agent, CheckNode, Edge, Graph, Loop, Node, Predicate, StopNode
from gatewright.graph.predicate import read_predicate


class Check(Struct, frozen=True, omit_defaults=True):
    """A command and when it passes. Its result on a tree serves every node and bar that asks for the same."""

    command: str
    predicate: Predicate = Predicate()
    is_hooks: bool = False

    @property
    def label(self) -> str:
        return "the commit hooks" if self.is_hooks else f"`{self.command}`"


HOOKS = Check("commit hooks", is_hooks=True)


class Structure:
    def __init__(
        self,
        graph: Graph,
        test: str | None,
        commands: Collection[str],
        tracked: Collection[str],
        checks: Iterable[str] = (),
        named: Mapping[str, str] | None = None,
    ) -> None:
        """`commands` and `tracked` are the real commands and the base's paths, among those that the graph names.

        A task's own `checks` and the `named` ones of gatewright.toml are required whatever the graph says, like `test`.
        """
        self.graph = graph
        self.test = Check(test) if test else None
        # The checks of gatewright.toml, each with its name.
        self.names = {self.test: "test"} if self.test else {}
        for name, command in (named or {}).items():
            self.names.setdefault(Check(command), name)
        self.given = list(dict.fromkeys([*self.names, *map(Check, checks)]))
        self.nodes: dict[str, Node] = {node.id: node for node in graph.nodes}
        self.edges = {edge.id: edge for edge in graph.edges}
        self.agents = {node.id: node for node in graph.nodes if isinstance(node, Agent)}
        self.workers = {name: node for name, node in self.agents.items() if node.is_dispatched}
        self.checks = {
            node.id: Check(node.check.run or "", read_predicate(node)[0])
            for node in graph.nodes
            if isinstance(node, CheckNode)
        }
        self.outgoing: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in graph.edges:
            self.outgoing[edge.source].append(edge)
        self.lead = next((node for node in self.agents.values() if node.runs_tasks), None)
        self.replans = self.lead is not None and any(edge.result == "replan" for edge in self.outgoing[self.lead.id])
        self._commands = commands
        self._tracked = tracked
        self._innermost_first = sorted(graph.loops, key=lambda loop: len(loop.members))
        self._loops: dict[str, list[Loop]] = {}
        for loop in self._innermost_first:
            for member in dict.fromkeys(loop.members):
                self._loops.setdefault(member, []).append(loop)
        self._feeders: dict[str, Collection[str]] = {}

    def edits(self, node: str) -> bool:
        return node in self.agents and self.agents[node].edits

    def is_irreversible(self, node: str) -> bool:
        return node in self.agents and bool(self.agents[node].irreversible)

    def mends(self, node: str) -> bool:
        """Whether work may be sent back to it."""
        return self.edits(node) and not self.is_irreversible(node)

    def is_success(self, node: str) -> bool:
        return isinstance(stop := self.nodes[node], StopNode) and stop.outcome == "success"

    def covers(self, scope: str, node: str, edges: Collection[str]) -> bool:
        """Whether a policy of that scope applies to the node, when it is reached by these edges."""
        match scope.partition(":"):
            case "edge", _, edge:
                return edge in edges
            case "node", _, other:
                return other == node or any(self.edges[edge].source == other for edge in edges)
            case "loop", _, loop:
                return any(each.id == loop for each in self.loops_of(node))
        return True

    # Loops, innermost first

    def loops_of(self, node: str) -> list[Loop]:
        return self._loops.get(node, [])

    def loops_turned_by(self, edges: Collection[Edge]) -> list[Loop]:
        return [loop for loop in self._innermost_first if any(edge.id in loop.back for edge in edges)]

    def loops_inside(self, outer: str) -> list[Loop]:
        members = next(set(loop.members) for loop in self.graph.loops if loop.id == outer)
        return [loop for loop in self._innermost_first if set(loop.members) < members]

    def loops_around(self, inner: Loop) -> list[Loop]:
        return [loop for loop in self._innermost_first if set(inner.members) < set(loop.members)]

    def ways_in(self, node: str) -> tuple[str, ...]:
        return tuple(edge.id for edge in self.graph.edges if edge.to == node and not self.loops_turned_by([edge]))
