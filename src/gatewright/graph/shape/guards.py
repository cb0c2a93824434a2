"""The checks, reviews and gates that guard success."""

from collections.abc import Callable, Iterable
from functools import cached_property

from gatewright.graph import prose
from gatewright.graph.document import Gate, Loop
from gatewright.graph.shape.evidence import Evidence
from gatewright.graph.shape.routing import Routing
from gatewright.graph.shape.structure import Check


class Guards(Routing, Evidence):
    def is_required(self, check_node: str) -> bool:
        """Whether failing this check means that the work is wrong. Other checks only choose a way."""
        fellows = {member for loop in self.loops_of(check_node) for member in loop.members if member in self.agents}
        on_fail = [edge.to for edge in self.outgoing[check_node] if edge.result == "fail"]
        return not on_fail or bool(fellows.intersection(on_fail))

    def bar_checks(self, node: str) -> list[Check]:
        """The commands that must exit 0 before this critic's pass counts."""
        return self._bar_checks(self.loops_of(node))

    def _bar_checks(self, loops: Iterable[Loop]) -> list[Check]:
        routing = {check.command for node, check in self.checks.items() if not self.is_required(node)}
        named = self.commands_in(ref for loop in loops for ref in prose.inspected(loop))
        return [check for check in named if check.command not in routing]

    def required_checks(self, before: Gate | None = None) -> list[Check]:
        """What stands behind the gate `before` has to wait for the approval."""
        if before is None:
            return self._required_checks
        waiting = {self.checks[node] for node in self._behind(before) if node in self.checks} - {self.test}
        return [check for check in self._required_checks if check not in waiting]

    def required_reviews(self, before: Gate | None = None) -> list[str]:
        behind = self._behind(before) if before else ()
        return [critic for critic in self._required_reviews if critic not in behind]

    @cached_property
    def _required_checks(self) -> list[Check]:
        nodes = [check for node, check in self.checks.items() if self.is_required(node)]
        return list(dict.fromkeys([*self.given, *self._bar_checks(self.graph.loops), *nodes]))

    @cached_property
    def _required_reviews(self) -> list[str]:
        return [
            node.id
            for node in self.workers.values()
            if node.is_critic and [v for v in self.verdicts(node) if self._succeeds(node.id, v, self.edits)] == ["pass"]
        ]

    @cached_property
    def landing_gates(self) -> list[str]:
        """Approving at one of these lands the work."""
        return self._gates_to_success(
            lambda node: node in self.agents and (self.agents[node].role != "lead" or self.edits(node))
        )

    @cached_property
    def last_gates(self) -> list[str]:
        """Nobody edits after one of these, so it opens only on work that has passed."""
        return self._gates_to_success(self.mends)

    def _gates_to_success(self, blocks: Callable[[str], bool]) -> list[str]:
        gates = [node for node in self.graph.nodes if isinstance(node, Gate)]
        return [gate.id for gate in gates if self._succeeds(gate.id, self.options(gate)[self.yes(gate)], blocks)]

    def _behind(self, gate: Gate) -> set[str]:
        return self._onwards(gate.id, self.options(gate)[self.yes(gate)], self.mends)

    def _succeeds(self, node: str, result: str, blocks: Callable[[str], bool]) -> bool:
        return any(map(self.is_success, self._onwards(node, result, blocks)))
