"""What each agent is shown, and what it hands on."""

from collections.abc import Iterable

from gatewright.graph import prose
from gatewright.graph.document import Agent, Bar
from gatewright.graph.shape.ownership import Ownership
from gatewright.graph.shape.structure import Check


class Evidence(Ownership):
    def commands_in(self, texts: Iterable[str]) -> list[Check]:
        commands = dict.fromkeys(map(prose.command_in, texts))
        return [Check(command) for command in commands if command and command in self._commands]

    def bars(self, critic: str) -> list[Bar]:
        """Those of the loops that its verdict can turn. The bar of an outer loop is for whoever judges the whole."""
        turned = self.loops_turned_by(self.outgoing[critic])
        bars = [[loop.bar for loop in loops if loop.bar] for loops in (turned, self.loops_of(critic))]
        return bars[0] or bars[1][:1]

    def material(self, node: Agent, edges: Iterable[str]) -> list[str]:
        """The prose that says what this agent may look at, when it is reached by these edges."""
        evidence = [text for edge in edges for text in self.edges[edge].evidence]
        loops = self.loops_of(node.id) if node.is_critic else []
        bars = [ref for loop in loops for ref in prose.inspected(loop)]
        setters = [self.agents.get(loop.bar.answer_key_from or "") for loop in loops if loop.bar]
        answer_keys = [output.name for setter in setters if setter for output in self.outputs(setter)]
        return list(dict.fromkeys([*node.inputs, *evidence, *bars, *answer_keys]))

    def required_evidence(self, edges: Iterable[str]) -> list[str]:
        """The files that an `evidence-required` policy wants on these edges."""
        scopes = [policy.scope for policy in self.graph.policies if policy.kind == "evidence-required"]
        covered = [self.edges[e] for e in edges if any(self.covers(scope, self.edges[e].to, [e]) for scope in scopes)]
        return list(filter(None, (prose.path_in(text) for edge in covered for text in edge.evidence)))

    def passed_on(self, node: str) -> list[str]:
        """The files that its outgoing edges name as evidence."""
        evidence = [text for edge in self.outgoing[node] for text in edge.evidence]
        return list(dict.fromkeys(filter(None, map(prose.path_in, evidence))))
