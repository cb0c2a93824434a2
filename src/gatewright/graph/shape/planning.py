"""Who writes a program's plan, and who sees it before its tasks start."""

from collections.abc import Collection
from functools import cached_property

from gatewright.graph import prose, topology
from gatewright.graph.document import Edge, Gate
from gatewright.graph.shape.evidence import Evidence
from gatewright.graph.shape.routing import Routing


class Planning(Routing, Evidence):
    @cached_property
    def plan(self) -> str | None:
        """The report from which the lead takes its tasks."""
        return tasks if self.lead and isinstance(tasks := self.lead.gatewright.tasks, str) else None

    @cached_property
    def planners(self) -> list[str]:
        """The nodes that have to write it."""
        plan = prose.Output(self.plan or "", mandatory=True)
        return [name for name, node in self.agents.items() if node.role != "lead" and plan in self.reports(node)]

    @cached_property
    def planning(self) -> Collection[str]:
        """The nodes at which there may be a plan that has yet to reach the lead."""
        ways = ((edge.source, edge.to) for edge in self.graph.edges if not (self.lead and edge.to == self.lead.id))
        return topology.reach(topology.grouped(ways), self.planners).keys()

    def starts_tasks(self, gate: Gate) -> bool:
        """Whether approving leads to the lead with the plan as it is."""
        onwards = self._onwards(gate.id, self.options(gate)[self.yes(gate)], self.planners.__contains__)
        return gate.id in self.planning and self.lead is not None and self.lead.id in onwards

    def unread_planners(self) -> list[str]:
        """The steps that can get a plan of theirs to the lead without a person having seen its tasks and agreed."""
        if not (self.lead and self.plan):
            return []
        ways = [*((edge.source, edge.to) for edge in self.graph.edges if not self._approves_plan(edge)), *self.jumps]
        before_lead = topology.reach(topology.grouped((to, source) for source, to in ways), [self.lead.id])
        writers = [name for name, node in self.workers.items() if self.plan in (out.name for out in self.outputs(node))]
        writers += [name for name in self.checks if self.plan in self.passed_on(name)]
        return [name for name in writers if name in before_lead]

    def _approves_plan(self, edge: Edge) -> bool:
        """An edge that a refusal takes too is no approval."""
        gate = self.nodes[edge.source]
        if not (isinstance(gate, Gate) and self.starts_tasks(gate)):
            return False
        return not any(edge in self.selected(gate.id, self.options(gate)[option]) for option in self.refusals(gate))
