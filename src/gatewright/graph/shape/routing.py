"""Where results and answers lead, and where branches start and meet."""

import re
from collections.abc import Callable, Collection
from functools import cached_property

from gatewright.graph import topology
from gatewright.graph.document import Agent, Edge, Gate, Loop
from gatewright.graph.shape.structure import Structure

CRITIC_VERDICTS = ("pass", "fail", "invalid-evidence")
REFUSAL = re.compile(r"(reject|deny|decline|refuse)\b|(no|fail)$", re.IGNORECASE)


class Routing(Structure):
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
        yes = self.yes(gate)
        options = dict.fromkeys([yes, *gate.options])
        results = {option: option if option in labels else "pass" if option == yes else "fail" for option in options}
        # A person can always say no.
        if not any(result == "fail" or REFUSAL.match(option) for option, result in results.items()):
            results["reject"] = "reject" if "reject" in labels else "fail"
        return results

    def yes(self, gate: Gate) -> str:
        """Its first option, unless that plainly says no."""
        return next((option for option in gate.options if not REFUSAL.match(option)), "approve")

    def refusals(self, gate: Gate) -> tuple[str, ...]:
        """The answers that turn the work down, wherever their edges lead."""
        return tuple(
            option for option, result in self.options(gate).items() if result == "fail" or REFUSAL.match(option)
        )

    @cached_property
    def jumps(self) -> list[tuple[str, str]]:
        """The ways that have no edge: from each member of a loop to the `then` of each of its stops."""
        stops = ((loop, stop) for loop in self.graph.loops for stop in loop.stops)
        return [(member, stop.then) for loop, stop in stops if stop.then for member in loop.members]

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

    # Branches

    @cached_property
    def entries(self) -> list[str]:
        """A lead node with no edges only describes the run."""
        leads = {node.id for node in self.agents.values() if node.role == "lead" and not self.outgoing[node.id]}
        return [node for node in topology.entries(self.graph) if node not in leads]

    def feeders(self, node: str) -> Collection[str]:
        """The nodes from which work can still come to it, without another round of a loop that it is in."""
        if node not in self._feeders:
            own = [*self.loops_of(node), *self._loops_through(node)]
            back = {edge for loop in own for edge in loop.back}
            ways = [(edge.to, edge.source) for edge in self.graph.edges if edge.id not in back]
            for loop in (loop for loop in self.graph.loops if loop not in own):
                ways += [(stop.then, member) for stop in loop.stops if stop.then for member in loop.members]
            self._feeders[node] = topology.reach(topology.grouped(ways), [node]).keys()
        return self._feeders[node]

    def _loops_through(self, node: str) -> list[Loop]:
        """Those with a cycle that passes it, whether or not they list it as a member."""
        back = topology.back_edges(self.graph)
        forward = [(edge.source, edge.to) for edge in self.graph.edges if edge.id not in back]
        after = topology.reach(topology.grouped(forward), [node])
        before = topology.reach(topology.grouped((to, source) for source, to in forward), [node])
        return self.loops_turned_by(
            [e for e in map(self.edges.__getitem__, back) if e.source in after and e.to in before]
        )

    def spreads(self, edge: Edge) -> bool:
        """Whether its target runs once for each item that its source lists."""
        return edge.concurrency is not None and edge.to in self.workers

    def fans_out(self, node: str) -> bool:
        return any(map(self.spreads, self.outgoing[node]))
