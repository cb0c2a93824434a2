"""Which paths each agent may change, and which of its outputs are reports."""

import re

from gatewright.graph import prose
from gatewright.graph.document import Agent
from gatewright.graph.shape.structure import Structure


class Ownership(Structure):
    def owned(self, node: str) -> list[str]:
        return list(filter(None, map(prose.owned_path, self.agents[node].owns)))

    def reserved_from(self, node: str) -> list[str]:
        return [path for other in self.agents for path in self.owned(other) if path not in self.owned(node)]

    def turf(self, node: str) -> list[str]:
        """All that it may change, or nothing if its `owns` cannot be read as that: a bare word may be just a name."""
        agent, owned = self.agents[node], self.owned(node)
        outputs = [output.name.rstrip("/") for output in self.outputs(agent)]
        paths = [path for path in owned if re.search(r"[/.*]", path) or path in self._tracked or path in outputs]
        paths += [path for path in owned if path not in paths and f"{path}/" in agent.owns]
        return list(dict.fromkeys([*owned, *outputs])) if agent.owns and len(paths) == len(agent.owns) else []

    def outputs(self, node: Agent) -> list[prose.Output]:
        return [output for text in node.outputs for output in prose.outputs_in(text)]

    def reports(self, node: Agent) -> list[prose.Output]:
        """The outputs that are kept with the run instead of being part of the change."""
        return [output for output in self.outputs(node) if not node.edits or self._is_note(output.name)]

    def _is_note(self, name: str) -> bool:
        owned = any(name in self.owned(agent.id) for agent in self.agents.values() if agent.edits)
        return name.endswith(".md") and "/" not in name and name not in self._tracked and not owned
