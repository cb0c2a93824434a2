"""This adapter turns a request into the bridge's input, and says what the agent needs in the sandbox."""

import dataclasses
import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.harnesses import copies
from gatewright.harnesses.acp import folders
from gatewright.harnesses.acp.bridge_input import BridgeInput
from gatewright.harnesses.acp.stream import AcpStream, ConversationRecord, recalled
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings
from gatewright.harnesses.mcp import McpServer
from gatewright.harnesses.result import Casting, Json, Request, asking_for_result
from gatewright.harnesses.stream import prune
from gatewright.process.environment import find_program, home
from gatewright.process.sandbox.bubblewrap import Footprint
from gatewright.text import encodable

KINDS = {
    "read-files": ("read", "search"),
    "edit-files": ("read", "search", "edit", "delete", "move"),
    "write-outputs": ("edit",),
    "run-commands": ("execute",),
    "run-tests": ("execute",),
    "web": ("fetch",),
    "spawn-agents": ("think",),  # the kind that agents give their sub-agents. None asks for leave only to think
}
OUT = "$GATEWRIGHT_OUT"
PATIENCE = 120  # seconds, in which `npx` may have to download the agent
# With -I, no module of the workspace can stand in for ours. The folders are for an installation in no virtualenv.
BRIDGE = "import sys; sys.path += {folders!a}; from gatewright.harnesses.acp.bridge import main; main()"
# Left alone, OpenCode asks for nothing. It never passes on what a sub-agent asks, which would wait for ever.
OPENCODE_ASKS = {**dict.fromkeys(("edit", "bash", "webfetch", "websearch"), "ask"), "task": "deny"}


class AcpHarness(Harness):
    title = "An ACP agent"
    program = ""

    def __init__(self, name: str, config: HarnessConfig, checkout: Path, wrapped: Harness | None = None) -> None:
        """`wrapped` is the CLI that the agent is, if it has an adapter, which knows its provider and its login."""
        super().__init__(name, config, checkout)
        self._agent = folders.agent_name(name, config)
        self._wrapped = wrapped

    def require(self) -> str:
        _sdk_folder()
        if program := find_program(self.config.acp[0], self.checkout):
            return program
        raise GatewrightError(
            f"The harness '{self.name}' runs {self.config.acp[0]}, which was not found or is not executable.",
            f"Install it, or give its path in `acp` under [harnesses.{self.name}] in gatewright.toml.",
        )

    def tools(self, casting: Casting) -> tuple[str, ...]:
        kinds = {kind for capability in casting.capabilities for kind in KINDS.get(capability, ())}
        if casting.reads_out:
            kinds.add("read")
        if "edit-files" in casting.capabilities and "execute" in kinds:
            kinds.add("other")  # a call need not have a kind, and can do no more than this agent's commands can
        return tuple(sorted(kinds))

    def loads(self, casting: Casting) -> str:
        return "whatever its program reads of your settings and the repository's"

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return self._wrapped.environment(base) if self._wrapped else super().environment(base)

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        return self._wrapped.providers(env) if self._wrapped else []

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        yield from self._wrapped.project_routes() if self._wrapped else ()

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        known, own, sdk = self._known_footprint(env), self._folders(env), _sdk_folder()
        readable = [
            *(path for path in known.readable if path.parent not in own),
            *(folder / name for folder in own for name in folders.SUBFOLDERS),
            *([] if sdk.is_relative_to(sys.prefix) else [sdk]),
        ]
        settings = (file for folder in own for file in copies.settings_in(folder))
        guessed = {file: cut for file in settings if (cut := folders.WITHOUT_SERVERS.get(file.suffix))}
        return Footprint(
            copied=tuple(own),
            original=known if self._wrapped else None,
            trimmed={**guessed, **known.trimmed},
            readable=tuple(readable),
            transcripts=_records(env),
            hosts=known.hosts,
        )

    def mcp_settings(self, env: Mapping[str, str]) -> Json | None:
        return self._wrapped.mcp_settings(env) if self._wrapped else folders.mcp_servers_in(self._folders(env))

    def require_mcp(self, names: Collection[str], *, isolated: bool) -> None:
        if self._wrapped:
            self._wrapped.require_mcp(names, isolated=isolated)
        super().require_mcp(names, isolated=isolated)

    def login(self, env: Mapping[str, str]) -> str | None:
        if self._wrapped:
            return self._wrapped.login(env)
        keys = (name for name in env if re.fullmatch(rf"{self._agent}_\w*(KEY|TOKEN)", name, re.IGNORECASE))
        files = (file for folder in self._folders(env) for file in copies.settings_in(folder))
        return next(keys, None) or next((str(file) for file in files if copies.LOGIN.fullmatch(file.name)), "")

    def how_to_log_in(self) -> str:
        if self._wrapped:
            return self._wrapped.how_to_log_in()
        own = ", ".join(map(str, self._folders(self._users_variables())))
        given = f"a copy of the files at the top of {own}" if own else "no folder of yours, as none has its name"
        return (
            f"Log in with the agent's own command. In the sandbox it gets {given}. Under [harnesses.{self.name}] in "
            'gatewright.toml, give a key with pass_env = ["NAME"], or a login that is elsewhere with '
            'readable = ["~/PATH"], or `writable`.'
        )

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        records = surroundings.transcripts or _records(surroundings.env)
        earlier = recalled(records, request.continues) if request.continues else ""
        prune(records)
        record = None if request.ephemeral else ConversationRecord(records, earlier + request.prompt)
        given = self._bridge_input(request, surroundings, encodable(earlier + asking_for_result(request)))
        stream = AcpStream(f"The agent {self.name}", surroundings.workspace, Path(given.cancel_mark), record)
        if request.continues and not earlier:
            stream.give_up(stream.failed("forgotten", request.continues))
        arguments, env = self._adjustments(request)
        packages = [str(Path(__file__).parents[3]), str(_sdk_folder())]
        return Invocation(
            through=[sys.executable, "-I", "-c", BRIDGE.format(folders=packages)],
            arguments=[word.replace(OUT, given.out) for word in (*self.config.acp[1:], *arguments)],
            stdin=json.dumps(dataclasses.asdict(given)),
            stream=stream,
            env={name: value for name, value in env.items() if name not in surroundings.env},
        )

    def _bridge_input(self, request: Request, surroundings: Surroundings, prompt: str) -> BridgeInput:
        workspace, out, may = str(surroundings.workspace), str(request.out), request.capabilities
        # The protocol does not show sub-agents, so they could not be held to a team's allowance.
        kinds = [kind for kind in self.tools(request) if kind != "think" or request.helpers is None]
        readable = {workspace: "search" in kinds, out: request.reads_out, "/": "execute" in kinds}
        return BridgeInput(
            prompt=prompt,
            workspace=workspace,
            out=out,
            model=self.model(request),
            effort=request.effort,
            servers=[self._server(name, server) for name, server in self.mcp_servers(request.mcp).items()],
            kinds=kinds,
            readable=[folder for folder, is_open in readable.items() if is_open],
            writable=[workspace, out] if "edit-files" in may else [out],
            cancel_mark=str(surroundings.scratch / "cancel"),
            patience=PATIENCE,
            remedy=f"Check that `acp` under [harnesses.{self.name}] starts its ACP mode. {self.how_to_log_in()}",
        )

    def _server(self, name: str, server: McpServer) -> Json:
        def pairs(table: Mapping[str, str]) -> list[Json]:
            return [{"name": key, "value": value} for key, value in table.items()]

        if not server.command:
            transport = "sse" if server.settings.get("type") == "sse" else "http"
            return {"type": transport, "name": name, "url": server.url, "headers": pairs(server.headers)}
        program, *arguments = server.command
        program = find_program(program, self.checkout) or program
        return {"name": name, "command": program, "args": arguments, "env": pairs({**server.variables, **server.env})}

    def _adjustments(self, request: Request) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and variables that the tested agents need, for what they lack of the protocol."""
        if self._agent == "gemini":
            return ["--include-directories", OUT], {"GEMINI_CLI_TRUST_WORKSPACE": json.dumps(not request.isolated)}
        if self._agent == "opencode":
            isolation = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"} if request.isolated else {}
            return [], {"OPENCODE_PERMISSION": json.dumps(OPENCODE_ASKS), **isolation}
        return [], {}

    def _known_footprint(self, env: Mapping[str, str]) -> Footprint:
        return self._wrapped.footprint(env) if self._wrapped else Footprint()

    def _folders(self, env: Mapping[str, str]) -> list[Path]:
        named = folders.own_folders(self._agent, self.config.acp[0], env) if self._agent else []
        moved = (folder for folder in self._known_footprint(env).state if folder.is_dir())  # as by CODEX_HOME
        return [*named, *(folder for folder in moved if not any(map(folder.is_relative_to, named)))]


def _sdk_folder() -> Path:
    """Return the folder of packages that has the SDK, without importing it."""
    found = find_spec("acp")
    if not (found and found.origin):
        raise GatewrightError(
            "An agent that speaks ACP needs the Agent Client Protocol SDK, which is not installed.",
            'In a clone of Gatewright: pip install ".[acp]". With pipx: pipx inject gatewright agent-client-protocol',
        )
    return Path(found.origin).parents[1]


def _records(env: Mapping[str, str]) -> Path:
    return home(env) / ".local/share/gatewright/conversations"
