"""A `BridgeInput` is what the bridge is told about one dispatch. It decides which of the agent's calls are allowed."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Call:
    """A call is what an agent has said so far about one use of a tool."""

    kind: str = "other"  # as the protocol has them
    title: str = ""
    name: str = ""
    paths: list[str] = field(default_factory=list)  # absolute


@dataclass(frozen=True, kw_only=True)
class BridgeInput:
    prompt: str
    workspace: str
    out: str
    model: str | None
    effort: str | None
    servers: list[dict[str, Any]]  # the MCP servers, as the protocol has them
    kinds: list[str]  # of the calls that it may make
    readable: list[str]  # the folders that those calls may name
    writable: list[str]
    cancel_mark: str  # the path at which something appears when the agent is to stop
    patience: float  # seconds for the agent to open a session
    remedy: str  # for an agent that opens none

    def allows(self, call: Call) -> bool:
        if call.kind in ("edit", "delete", "move"):
            # A change that names no file could be anywhere in the workspace.
            return call.kind in self.kinds and self._are_within(call.paths or [self.workspace], self.writable)
        if call.kind in ("read", "search"):
            return call.kind in self.kinds and self._are_within(call.paths or [self.workspace], self.readable)
        return call.kind in self.kinds or (call.kind == "other" and self._names_a_server(call))

    def _are_within(self, paths: list[str], folders: list[str]) -> bool:
        resolved = (Path(os.path.realpath(path)) for path in paths)
        return all(any(path.is_relative_to(os.path.realpath(folder)) for folder in folders) for path in resolved)

    def _names_a_server(self, call: Call) -> bool:
        """Return whether it is a tool of one of the servers. The protocol has no field for that, so it goes by name."""
        names = (re.escape(server["name"]) for server in self.servers)
        forms = (rf"^(mcp_+)?{name}(_|/|: )|\({name} MCP Server\)" for name in names)
        return any(re.search(form, text) for form in forms for text in (call.name, call.title))
