"""What follows from a valid graph: where results lead, and which checks, reviews and gates guard success."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from msgspec import Struct

from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Edge, Gate, Graph, Loop, Node, Predicate, StopNode
from gatewright.graph.predicate import read_predicate

CRITIC_VERDICTS = ("pass", "fail", "invalid-evidence")


class Check(Struct, frozen=True, omit_defaults=True):
    """A command and when it passes. Its result on a tree serves every node and bar that asks for the same."""

    command: str
    predicate: Predicate = Predicate()


class Shape:
    def __init__(self, graph: Graph, test: str | None, commands: Collection[str], tracked: Collection[str]) -> None:
        """`commands` and `tracked` are the real commands and the base's paths, among those that the graph names."""
        self.graph = graph
        self.test = Check(test) if test else None
        self.nodes: dict[str, Node] = {node.id: node for node in graph.nodes}
        self.edges = {edge.id: edge for edge in graph.edges}
        self.agents = {node.id: node for node in graph.nodes if isinstance(node, Agent)}
        self.checks = {
            node.id: Check(node.check.run or "", read_predicate(node)[0])
            for node in graph.nodes
            if isinstance(node, CheckNode)
        }
        self.outgoing: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in graph.edges:
            self.outgoing[edge.source].append(edge)
        self._commands = commands
        self._tracked = tracked
        self._innermost_first = sorted(graph.loops, key=lambda loop: len(loop.members))

    # Routing

    def selected(self, node: str, result: str) -> list[Edge]:
        return [edge for edge in self.outgoing[node] if edge.result in (None, result)]

    def verdicts(self, node: Agent) -> tuple[str, ...]:
        labels = [edge.result for edge in self.outgoing[node.id] if edge.result]
        return tuple(dict.fromkeys([*(CRITIC_VERDICTS if node.is_critic else ()), *labels]))

    def needs_verdict(self, node: Agent) -> bool:
        """Only a critic, or an agent whose way on depends on it: a writer that just finishes has passed."""
        results = {edge.result for edge in self.outgoing[node.id]}
        return node.is_critic or not (not results or None in results or (node.edits and "pass" in results))

    def options(self, gate: Gate) -> dict[str, str]:
        """The result of each answer: an edge's label if there is one, else `pass` for the first and `fail` after."""
        labels = {edge.result for edge in self.outgoing[gate.id]}
        options = gate.options or ("approve", "reject")
        results = {option: option if option in labels else "fail" if n else "pass" for n, option in enumerate(options)}
        # A person can always say no.
        return results if "fail" in results.values() else {**results, "reject": results.get("reject", "fail")}

    def edits(self, node: str) -> bool:
        return node in self.agents and self.agents[node].edits

    # Loops, innermost first

    def loops_of(self, node: str) -> list[Loop]:
        return [loop for loop in self._innermost_first if node in loop.members]

    def loops_turned_by(self, edges: Collection[Edge]) -> list[Loop]:
        return [loop for loop in self._innermost_first if any(edge.id in loop.back for edge in edges)]

    def loops_inside(self, outer: str) -> list[Loop]:
        members = next(set(loop.members) for loop in self.graph.loops if loop.id == outer)
        return [loop for loop in self._innermost_first if set(loop.members) < members]

    def ways_in(self, node: str) -> tuple[str, ...]:
        return tuple(edge.id for edge in self.graph.edges if edge.to == node and not self.loops_turned_by([edge]))

    # Evidence

    def commands_in(self, texts: Iterable[str]) -> list[Check]:
        commands = dict.fromkeys(map(prose.command_in, texts))
        return [Check(command) for command in commands if command and command in self._commands]

    def bar_checks(self, node: str) -> list[Check]:
        """The commands that must exit 0 before this critic's pass counts."""
        return self._bar_checks(self.loops_of(node))

    def _bar_checks(self, loops: Iterable[Loop]) -> list[Check]:
        routing = {check.command for node, check in self.checks.items() if not self.is_required(node)}
        named = self.commands_in(ref for loop in loops for ref in prose.inspected(loop))
        return [check for check in named if check.command not in routing]

    def material(self, node: Agent, edges: Iterable[str]) -> list[str]:
        """The prose that says what this agent may look at, when it is reached by these edges."""
        evidence = [text for edge in edges for text in self.edges[edge].evidence]
        bars = [ref for loop in self.loops_of(node.id) for ref in prose.inspected(loop)] if node.is_critic else []
        return list(dict.fromkeys([*node.inputs, *evidence, *bars]))

    def outputs(self, node: Agent) -> list[prose.Output]:
        return [output for output in map(prose.output_in, node.outputs) if output]

    def reports(self, node: Agent) -> list[prose.Output]:
        """The outputs that are kept with the run instead of being part of the change."""
        return [output for output in self.outputs(node) if not node.edits or self._is_note(output.name)]

    def _is_note(self, name: str) -> bool:
        owned = any(name in agent.owns for agent in self.agents.values() if agent.edits)
        return name.endswith(".md") and "/" not in name and name not in self._tracked and not owned

    # What guards success

    def is_required(self, check_node: str) -> bool:
        """Whether failing this check means that the work is wrong. Other checks only choose a way."""
        fellows = {member for loop in self.loops_of(check_node) for member in loop.members if member in self.agents}
        on_fail = [edge.to for edge in self.outgoing[check_node] if edge.result == "fail"]
        return not on_fail or bool(fellows.intersection(on_fail))

    def required_checks(self, before: Gate | None = None) -> list[Check]:
        """A check node that stands behind the gate `before` has to wait for the approval."""
        behind = self._onwards(before.id, "pass", self.agents.__contains__) if before else set()
        nodes = [check for node, check in self.checks.items() if self.is_required(node) and node not in behind]
        return list(dict.fromkeys([*([self.test] if self.test else []), *self._bar_checks(self.graph.loops), *nodes]))

    @cached_property
    def required_reviews(self) -> list[str]:
        return [
            node.id
            for node in self.agents.values()
            if node.is_critic and [v for v in self.verdicts(node) if self._succeeds(node.id, v, self.edits)] == ["pass"]
        ]

    @cached_property
    def landing_gates(self) -> list[str]:
        gates = [node.id for node in self.graph.nodes if isinstance(node, Gate)]
        return [gate for gate in gates if self._succeeds(gate, "pass", self.agents.__contains__)]

    def _succeeds(self, node: str, result: str, blocks: Callable[[str], bool]) -> bool:
        reached = (self.nodes[other] for other in self._onwards(node, result, blocks))
        return any(isinstance(other, StopNode) and other.outcome == "success" for other in reached)

    def _onwards(self, node: str, result: str, blocks: Callable[[str], bool]) -> set[str]:
        """The nodes that this result can reach without passing one that blocks, or its own node again."""
        reached: set[str] = set()
        ahead = [edge.to for edge in self.selected(node, result)]
        while ahead:
            other = ahead.pop()
            if other not in reached and other != node and not blocks(other):
                reached.add(other)
                ahead += [edge.to for edge in self.outgoing[other]]
        return reached
