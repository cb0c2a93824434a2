"""Claude Code as an agent: the command line and input that a request becomes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.claude_stream import ClaudeStream
from gatewright.agents.dispatch import Dispatch, configured
from gatewright.agents.environment import inherited
from gatewright.agents.output import encodable
from gatewright.agents.process import Launch
from gatewright.agents.request import Casting, Request
from gatewright.agents.result import Json
from gatewright.agents.search_path import find_program
from gatewright.core.config import HarnessConfig
from gatewright.core.reply import Reply, Usage
from gatewright.errors import GatewrightError
from gatewright.graph.document import Tier

MODELS: dict[Tier, str] = {"frontier": "opus", "strong": "sonnet", "fast": "sonnet"}
TOOLS = {
    "read-files": ("Read", "Glob", "Grep"),
    "edit-files": ("Read", "Glob", "Grep", "Edit", "Write"),
    "write-outputs": ("Write",),
    "run-commands": ("Bash",),
    "run-tests": ("Bash",),
    "web": ("WebFetch", "WebSearch"),
    "spawn-agents": ("Agent",),
}
# The file tools are left to the permission mode, which keeps them to the workspace and `out`.
ALLOWED_OUTRIGHT = ("Bash", "WebFetch", "WebSearch", "Agent")
HEADLESS = (
    *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    "--include-partial-messages",  # the only live source of output tokens
    "--strict-mcp-config",
)
# Safe mode alone still applies the `env` of the repository's settings. The user's own may hold their login.
ISOLATED = ("--setting-sources", "user")
ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # or sub-agents go on after the result
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or one run's notes reach the next that gets this workspace
    "DISABLE_AUTOUPDATER": "1",
}
# Nothing confines a shell command, and the conversation is full of paths into a workspace that another may now have.
MOVED = (
    "Your working directory is now {workspace}, and its files may have changed. "
    "Do not use any other working directory that this conversation names.\n\n"
)


@dataclass(frozen=True)
class ClaudeCode:
    name: str
    config: HarnessConfig
    checkout: Path

    def require(self) -> None:
        self._program()

    def describe(self, casting: Casting) -> tuple[str | None, tuple[str, ...]]:
        return casting.choose_model("claude-code", MODELS | self.config.models), tuple(sorted(_tools(casting)))

    def run(
        self, request: Request, launch: Launch, on_usage: Callable[[Usage], None], on_action: Callable[[str], None]
    ) -> Reply:
        try:
            argv = [self._program(), *HEADLESS, *_permissions(request, launch.cwd), *self._options(request)]
        except GatewrightError as error:
            return Reply("unavailable", problem=str(error))
        launch = configured(launch, self.config, ENVIRONMENT | inherited(["CLAUDE_CONFIG_DIR"]))
        stream = ClaudeStream(self.name, launch.cwd, request.budget_usd, resumed=bool(request.continues))
        dispatch = Dispatch(stream, request.silence, on_usage, on_action)
        conversation = request.name_conversation()
        preface = MOVED.format(workspace=launch.cwd) if request.continues else ""
        reply = dispatch.run([*argv, *_session(conversation, request)], _message(preface + request.prompt), launch)
        return replace(reply, conversation=conversation)

    def _program(self) -> str:
        name = self.config.executable or "claude"
        if program := find_program(name, self.checkout):
            return program
        raise GatewrightError(
            f"Claude Code ({name}) was not found or is not executable.",
            "Install it with `npm install -g @anthropic-ai/claude-code`, "
            f"or set `executable` under [harnesses.{self.name}] in gatewright.toml.",
        )

    def _options(self, request: Request) -> list[str]:
        budget = request.budget_usd
        options = {
            "--json-schema": json.dumps(_schema(request)),
            "--model": self.describe(request)[0],
            "--effort": request.effort,
            "--max-budget-usd": None if budget is None else f"{max(budget, 1e-6):.6f}",  # it refuses zero
        }
        return [word for option, value in options.items() if value for word in (option, value)]


def _granted(casting: Casting) -> set[str]:
    return {tool for capability in casting.capabilities for tool in TOOLS.get(capability, ())}


def _tools(casting: Casting) -> set[str]:
    return _granted(casting) | ({"Read"} if casting.reads_out else set()) | ({"Skill"} if casting.skills else set())


def _permissions(request: Request, workspace: Path) -> list[str]:
    granted, tools = _granted(request), _tools(request)
    allowed = [*(tool for tool in ALLOWED_OUTRIGHT if tool in tools), *(f"Skill({name})" for name in request.skills)]
    return [
        *(ISOLATED if request.isolated else ()),
        *(("--safe-mode",) if request.isolated and not request.skills else ()),  # it hides the user's skills too
        *("--permission-mode", "acceptEdits" if "Write" in tools else "dontAsk"),
        *("--add-dir", str(request.out)),
        *("--tools", ",".join(sorted(tools))),
        *(("--allowedTools", *allowed) if allowed else ()),
        *(() if "Read" in granted else ("--disallowedTools", f"Read(/{workspace}/**)")),
    ]


def _session(conversation: str | None, request: Request) -> list[str]:
    """It files a session under its working directory, but finds it by its id from any other."""
    return [
        *(("--resume", request.continues, "--fork-session") if request.continues else ()),
        *(("--session-id", conversation) if conversation else ("--no-session-persistence",)),
    ]


def _schema(request: Request) -> Json:
    finding = {"id": {"type": "string"}, "message": {"type": "string"}}
    fields: Json = {
        "summary": {"type": "string", "description": "What you did or found, in a few sentences"},
        "findings": {
            "type": "array",
            "description": "Problems that remain, each with where it is",
            "items": {"type": "object", "properties": finding, "required": ["message"]},
        },
        "question": {"type": "string", "description": "Leave it out, unless you cannot go on without the owner"},
    }
    required = ["summary"]
    if request.verdicts:
        fields["verdict"] = {"type": "string", "enum": list(dict.fromkeys(request.verdicts))}
        required += ["verdict"] if request.verdict_required else []
    if "edit-files" in request.capabilities:
        fields["commit_message"] = {"type": "string", "description": "For the whole change, in the repository's style"}
        fields["scope"] = {"type": "array", "items": {"type": "string"}, "description": "Barred paths that you need"}
    if request.lists_items:
        fields["items"] = {"type": "array", "items": {"type": "string"}, "description": "Each a whole brief by itself"}
    if request.gives_score:
        fields["score"] = {"type": "number", "description": "Higher is better"}
    return {"type": "object", "properties": fields, "required": required}


def _message(prompt: str) -> str:
    # Without `client_composed`, `@path` in a prompt inlines that file and a leading `/usage` runs that command.
    message = {"role": "user", "content": encodable(prompt)}
    return json.dumps({"type": "user", "message": message, "client_composed": True}) + "\n"
