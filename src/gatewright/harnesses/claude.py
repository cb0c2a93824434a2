"""This adapter turns a request into Claude Code's command line, and reads its stream of events."""

import dataclasses
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from gatewright.events.replies import Failure, Reply, Share, Usage
from gatewright.graph.document import Tier
from gatewright.harnesses import base
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings, is_on, needs_own_sandbox
from gatewright.harnesses.result import (
    LONGEST_TEXT,
    Casting,
    Json,
    Request,
    count,
    figure,
    read_result,
    result_schema,
    unreadable,
)
from gatewright.harnesses.settings_files import json_copy, read_json, table_in, without_secrets
from gatewright.harnesses.stream import EventStream, Meter, by_model, failure_of
from gatewright.process.environment import home
from gatewright.process.network.hosts import in_urls
from gatewright.process.sandbox.bubblewrap import Footprint
from gatewright.process.sandbox.paths import scripts_in
from gatewright.text import encodable, one_line, shorten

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
SETTINGS = {"settings.json": "{}\n", "CLAUDE.md": ""} | dict.fromkeys(
    ("agents", "commands", "hooks", "plugins", "rules", "skills")
)
HISTORY = (
    *("history.jsonl", "backups", "debug", "file-history", "ide", "image-cache", "paste-cache", "plans"),
    *("session-env", "sessions", "shell-snapshots", "tasks", "todos"),
)
MUTABLE = r"\.credentials.*|\.claude\.json.*|.*\.lock.*|.*cache.*|statsig|telemetry"
NEEDED = r"output-styles|remote-settings.*|policy-limits.*"  # the last two are an administrator's
OF_THE_LOGIN = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "userID")  # in .claude.json
OWN_VARIABLES = r"(ANTHROPIC|CLAUDE|OTEL)_\w+"
LOGIN_COMMANDS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
MOST_IMPORTS = 100
MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
API_HOST = "api.anthropic.com"
RENEWAL_HOSTS = ("platform.claude.com", "console.anthropic.com")  # the second is that of older versions
AMAZON = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS")
GOOGLE = ("CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD")
SWITCHES = (*AMAZON, *GOOGLE, "CLAUDE_CODE_USE_FOUNDRY")
PROVIDER_VARIABLES = r"ANTHROPIC_\w+|CLAUDE_CODE_(USE_(?!POWERSHELL)\w+|SKIP_\w+_AUTH|CLIENT_(CERT|KEY\w*))"
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
REFUSALS: dict[object, Failure] = {
    "authentication_failed": "not-logged-in",
    "billing_error": "no-credit",
    "model_not_found": "no-model",
}
SUBJECTS = ("command", "pattern", "file_path", "url", "query", "skill", "description", "verdict")
LIVE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
FINAL = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class ClaudeCode(Harness):
    title = "Claude Code"
    program = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    tested = "2.1.358"
    oldest = "2.1.248"  # for `client_composed`
    pin = "claude-code"
    models: ClassVar[Mapping[Tier, str]] = {"frontier": "opus", "strong": "sonnet", "fast": "sonnet"}
    inherits = ("CLAUDE_CONFIG_DIR",)
    defaults: ClassVar[Mapping[str, str]] = {
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # or sub-agents go on after the result
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or one run's notes reach the next that gets this workspace
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # or the sandbox's refusals of it look like a fault
        "DISABLE_AUTOUPDATER": "1",
    }

    def tools(self, casting: Casting) -> tuple[str, ...]:
        tools = set(_granted(casting))
        if casting.reads_out:
            tools.add("Read")
        if casting.skills:
            tools.add("Skill")
        return tuple(sorted(tools))

    def loads(self, casting: Casting) -> str:
        if casting.isolated:
            return f"your settings{', CLAUDE.md and skills' if casting.extras else ''}, and nothing of the repository's"
        return "your settings, and the repository's CLAUDE.md or AGENTS.md, rules, skills, hooks and settings"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        folder = _folder(env)
        settings = {folder / name: text for name, text in SETTINGS.items()}
        account = _account(env)
        settings[account] = "{}\n"

        def cut(found: Json) -> Json:
            return _without_keys(found, self.provider_variables(env))

        def account_copy(text: str, _: object) -> str:
            return json_copy(text, lambda found: cut(_login_and_switches(found)))

        return Footprint(
            state=(folder,),
            settings=settings,
            transcripts=folder / "projects",
            private=tuple(folder / name for name in HISTORY),
            mutable=MUTABLE,
            needed=NEEDED,
            # A step's own servers are in neither, since it gets them by `--mcp-config`.
            trimmed={
                **dict.fromkeys((account, folder / ".config.json"), account_copy),  # the second is its old name
                folder / "settings.json": lambda text, _: json_copy(text, cut),
            },
            readable=(account, *_imported(env), *_login_scripts(env)),
        )

    def skill_folders(self, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
        return [_folder(env) / "skills"], [".claude/skills"]

    def mcp_settings(self, env: Mapping[str, str]) -> Json:
        account = read_json(_account(env))
        here = table_in(table_in(account, "projects"), str(self.checkout))  # where `claude mcp add` puts one by default
        return table_in(account, "mcpServers") | table_in(here, "mcpServers")

    def with_own_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return _with_settings(env)

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        env = _with_settings(env)
        addresses = base.hosts_in(value for name, value in env.items() if name.startswith(("ANTHROPIC_", "AWS_")))
        if is_on(env, *AMAZON):
            chosen = base.amazon(env, PROVIDER_VARIABLES)
        elif is_on(env, *GOOGLE):
            chosen = base.google(env, PROVIDER_VARIABLES)
        elif is_on(env, "CLAUDE_CODE_USE_FOUNDRY"):
            chosen = base.microsoft(env.get("ANTHROPIC_FOUNDRY_RESOURCE", ""), PROVIDER_VARIABLES)
        elif gateway := _gateway(env):
            chosen = Provider(f"the gateway {gateway}", RENEWAL_HOSTS, (PROVIDER_VARIABLES,))
        else:
            return [Provider("Anthropic", (API_HOST, *RENEWAL_HOSTS))]
        return [dataclasses.replace(chosen, hosts=(*chosen.hosts, *addresses))]

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        for file in (self.checkout / ".claude/settings.json", self.checkout / ".claude/settings.local.json"):
            variables = _variables_in(read_json(file))
            for name, value in variables.items():
                if is_on(variables, name) if name in SWITCHES else _gateway({name: value}):
                    yield file, name, value

    def has_usual_models(self, env: Mapping[str, str]) -> bool:
        """Return whether the usual model names can be used.

        Behind a gateway or a cloud, a model that the user has named may be the only one there is.
        """
        return API_HOST in self.providers(env)[0].hosts or not _with_settings(env).get("ANTHROPIC_MODEL")

    def login(self, env: Mapping[str, str]) -> str | None:
        if key := next(filter(env.get, KEYS), None):
            return key
        if RENEWAL_HOSTS[0] not in self.providers(env)[0].hosts:
            return "your cloud's login"
        # A login may also be in the system's keychain, or come from the user's settings.
        return "your login" if (_folder(env) / ".credentials.json").exists() else ""

    def how_to_log_in(self) -> str:
        return (
            "Check the account's credit and its login (`claude auth login`). To use an API key instead, "
            f'put pass_env = ["ANTHROPIC_API_KEY"] under [harnesses.{self.name}] in gatewright.toml. '
            "The files and hosts that an `apiKeyHelper` needs go there too, in `readable` and `hosts`."
        )

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        budget, session = request.budget_usd, None if request.ephemeral else str(uuid.uuid4())
        is_confined = needs_own_sandbox(request, surroundings)
        options = {
            "--json-schema": json.dumps(result_schema(request)),
            "--model": self.model(request),
            "--effort": request.effort,
            "--max-budget-usd": None if budget is None else f"{max(budget, 1e-6):.6f}",  # it refuses zero
        }
        arguments = [
            *HEADLESS,
            *(("--settings", json.dumps({"sandbox": _own_sandbox(surroundings)})) if is_confined else ()),
            *self._mcp_config(request, surroundings.scratch),
            *self._permissions(request, surroundings.workspace),
            *(word for option, value in options.items() if value for word in (option, value)),
            # It files a session under its working directory, but finds it by its id from any other.
            *(("--resume", request.continues, "--fork-session") if request.continues else ()),
            *(("--session-id", session) if session else ("--no-session-persistence",)),
        ]
        # Without `client_composed`, `@path` in a prompt inlines that file and a leading `/usage` runs that command.
        message = {"role": "user", "content": encodable(request.prompt)}
        stdin = json.dumps({"type": "user", "message": message, "client_composed": True}) + "\n"
        stream = ClaudeStream(surroundings.workspace, budget, session, resumed=bool(request.continues))
        env = {**_helper_limits(request), **(surroundings.openings.variables if is_confined else {})}
        return Invocation(arguments=arguments, stdin=stdin, stream=stream, env=env)

    def _mcp_config(self, request: Request, scratch: Path) -> list[str]:
        """Return the option that names its only servers. They go in a file, since anybody can read a command line."""
        if not request.mcp:
            return []
        servers = {name: server.settings for name, server in self.mcp_servers(request.mcp).items()}
        (file := scratch / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return ["--mcp-config", str(file)]

    def _permissions(self, request: Request, workspace: Path) -> list[str]:
        tools = self.tools(request)
        allowed = [*filter(tools.__contains__, ALLOWED_OUTRIGHT), *(f"Skill({name})" for name in request.skills)]
        allowed += [f"mcp__{name.replace('.', '_')}" for name in request.mcp]
        is_safe = request.isolated and not request.extras  # safe mode turns the user's own off too
        return [
            *(ISOLATED if request.isolated else ()),
            *(("--safe-mode",) if is_safe else ()),
            *("--permission-mode", "acceptEdits" if "Write" in tools else "dontAsk"),
            *("--add-dir", str(request.out)),
            *("--tools", ",".join(tools)),
            *(("--allowedTools", *allowed) if allowed else ()),
            *(() if "Read" in _granted(request) else ("--disallowedTools", f"Read(/{workspace}/**)")),
        ]


def _own_sandbox(surroundings: Surroundings) -> Json:
    openings = surroundings.openings
    return {
        "enabled": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"allowWrite": list(map(str, openings.writable))},
        "network": {"allowedDomains": ["*"] if openings.hosts is None else openings.hosts, "allowLocalBinding": True},
    }


def _login_and_switches(account: Json) -> Json:
    """Return what it needs of .claude.json. The rest is MCP servers, and what it remembers of each project."""
    return {key: value for key, value in account.items() if key in (*OF_THE_LOGIN, "env") or isinstance(value, int)}


def _without_keys(settings: Json, of_provider: list[str]) -> Json:
    """Return the settings with no secret in `env` but its own, its provider's, and those that their commands name."""
    rest = {key: value for key, value in settings.items() if key not in ("env", "mcpServers")}
    named = re.findall(r"\$\{?(\w+)", json.dumps(rest))
    return rest | {"env": without_secrets(table_in(settings, "env"), [OWN_VARIABLES, *of_provider, *named])}


def _with_settings(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables as it will have them, once it has read the user's settings and an administrator's."""
    found = dict(env)
    for settings in _users_settings(env):
        found.setdefault("ANTHROPIC_MODEL", str(settings.get("model", "")))
        found |= _variables_in(settings)
    return found


def _users_settings(env: Mapping[str, str]) -> list[Json]:
    files = (_folder(env) / "settings.json", *(folder / "managed-settings.json" for folder in MANAGED))
    return [read_json(file) for file in files]


def _variables_in(settings: Json) -> dict[str, str]:
    table = settings.get("env")
    return {name: str(value) for name, value in table.items()} if isinstance(table, dict) else {}


def _text(file: Path) -> str:
    with suppress(OSError):  # it says itself what is wrong with the file
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    return ""


def _login_scripts(env: Mapping[str, str]) -> Iterator[Path]:
    commands = [str(settings.get(key, "")) for settings in _users_settings(env) for key in LOGIN_COMMANDS]
    return scripts_in([command.replace("$HOME", str(home(env))) for command in commands])


def _imported(env: Mapping[str, str]) -> list[Path]:
    """Return the user's CLAUDE.md, and the files that it brings in with `@path`."""
    files = [_folder(env) / "CLAUDE.md"]
    for file in islice(files, MOST_IMPORTS):
        for name in re.findall(r"(?<!\S)@(\S+)", _text(file)):
            path = Path(os.path.normpath(home(env) / name[2:] if name.startswith("~/") else file.parent / name))
            if path not in files and os.path.isfile(path):  # noqa: PTH113 (never raises)
                files.append(path)
    return files


def _gateway(env: Mapping[str, str]) -> str:
    return next((str(each) for each in in_urls(env.get("ANTHROPIC_BASE_URL", "")) if each.host != API_HOST), "")


def _helper_limits(request: Request) -> dict[str, str]:
    """Return the variables that limit its sub-agents. It has no working limit on their total."""
    if not (request.helpers and request.helpers.total):
        return {}
    return {
        "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": str(request.helpers.at_once),
        "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH": str(request.helpers.depth),
    }


def _granted(casting: Casting) -> set[str]:
    return {tool for capability in casting.capabilities for tool in TOOLS.get(capability, ())}


def _account(env: Mapping[str, str]) -> Path:
    """Return the file that has the user's MCP servers, and may have a key."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env), ".claude.json")


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude")


class ClaudeStream(EventStream):
    def __init__(
        self, workspace: Path, budget_usd: float | None = None, session: str | None = None, *, resumed: bool = False
    ) -> None:
        super().__init__(ClaudeCode.title, workspace)
        self._meter = Meter("anthropic", own_cap=budget_usd)
        self._session = session
        self._since_resuming: list[Share] | None = [] if resumed else None
        self._streaming = ""  # the id of the response that is arriving
        self._api_error = ""
        self._resets_at: float | None = None

    def handle(self, event: Json) -> list[str]:
        match event:
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._streaming = message["id"]
                self._count(message)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                self.usage = self._meter.note(self._streaming, _share(self.model, usage, LIVE))
            case {"type": "assistant", "error": str(error)}:
                self._api_error = error
            case {"type": "assistant", "message": message}:
                self._count(message)
                return [self._block(block) for block in message["content"]]
            case {"type": "user", "message": {"content": list(blocks)}}:
                return [self._answer(block) for block in blocks if block["type"] == "tool_result"]
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model = one_line(model)
                servers = [f"[MCP server {each['name']}: {each['status']}]" for each in event.get("mcp_servers") or ()]
                return [f"[Claude Code {event.get('claude_code_version')}, {self.model}]", *servers]
            case {"type": "system", "subtype": "api_retry"}:
                return [self._retry(event)]
            case {"type": "system", "subtype": "task_started", "task_type": "local_agent", "task_id": str(task)}:
                self.helpers.begin(task, count(event.get("spawn_depth")))
            case {"type": "system", "subtype": "task_notification", "task_id": str(task)}:
                self.helpers.end(task)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": resets_at}}:
                self._resets_at = figure(resets_at)
            case {"type": "result"}:
                self.usage = self._settle(event)
                for denial in event.get("permission_denials") or ():
                    self.note_refusal(denial["tool_name"], _subject(denial["tool_input"]))
                self.expected_code = 1 if event.get("is_error") else 0
                return self.conclude(self._outcome(event))
        return []

    def _count(self, message: Json) -> None:
        if message["model"] != "<synthetic>":  # the CLI's own words, which cost nothing
            self.conclusion, self.conversation = None, self._session
            self.usage = self._meter.note(message["id"], _share(message["model"], message["usage"], LIVE))

    def _settle(self, result: Json) -> Usage:
        """Return the final usage.

        The result's `usage` leaves out sub-agents, and `num_turns` is not a count of requests.
        """
        live = self._meter.total()
        if self._since_resuming is None:
            shares = [_share(model, usage, FINAL) for model, usage in result.get("modelUsage", {}).items()]
            usd = figure(result.get("total_cost_usd"))
        else:  # those totals include what earlier dispatches were charged
            added = result.get("model_usage_since_last_result") or {}
            self._since_resuming += [_share(model, usage, FINAL) for model, usage in added.items()]
            shares = self._since_resuming
            usd = None if any(share.usd is None for share in shares) else sum(share.usd or 0.0 for share in shares)
        tokens = sum(share.tokens for share in shares)
        if usd is None or (live.tokens and not tokens):
            return live
        return Usage(round(float(usd), 12), tokens, live.turns, shares=by_model(shares))

    def _block(self, block: Json) -> str:
        match block:
            case {"type": "text", "text": str(text)}:
                return self.say(text)
            case {"type": "tool_use", "id": str(call), "name": name, "input": arguments}:
                return self.begin_call(call, name, _subject(arguments))
        return ""

    def _answer(self, block: Json) -> str:
        return self.end_call(block["tool_use_id"], str(block.get("content")) if block.get("is_error") else None)

    def _retry(self, event: Json) -> str:
        """Describe a retry, and give up if it cannot help.

        Left alone, Claude Code retries anything for three minutes.
        """
        error, status, attempt = event.get("error"), event.get("error_status"), count(event.get("attempt"))
        # One retry is how it renews an expired login. An agent with work in hand is left to outlast an outage.
        if (error in REFUSALS and attempt >= 2) or (attempt >= 3 and not self.usage.turns):
            failure = self._failure(error, status, f"{error}, status {status}")
            self.give_up(failure if status else self.failed("offline", "no connection"))
        self.action = f"Retrying after {status or 'no answer'} ({error})"
        return f"[{self.action}]"

    def _outcome(self, result: Json) -> Reply:
        text = shorten(str(result.get("result") or "; ".join(result.get("errors", ()))), LONGEST_TEXT)
        match result:
            case {"startup_failure_reason": "resume_target_not_found"}:
                return self.failed("forgotten", text)
            case {"subtype": "error_max_budget_usd"}:
                return Reply("interrupted", summary=self.said, problem="It stopped at its budget.")
            case {"subtype": "error_max_structured_output_retries"}:
                return replace(unreadable("it never matched the schema"), summary=self.said)
            case {"subtype": "success", "is_error": False, "structured_output": dict(output)}:
                return read_result(output)
            case {"subtype": "success", "is_error": False}:
                return Reply("finished", summary=text)
        reason = one_line(text, 500) or one_line(str(result.get("subtype")))
        return self._failure(self._api_error, result.get("api_error_status"), reason)

    def _failure(self, error: object, status: object, reason: str) -> Reply:
        if error == "rate_limit" and self._resets_at:
            return self.failed("usage-limit", reason, self._resets_at)
        if error == "server_error" and status is None:
            return self.failed("offline", reason)
        return self.failed(REFUSALS.get(error) or failure_of(status), reason)


def _subject(arguments: Json) -> str:
    return next((str(arguments[key]) for key in SUBJECTS if key in arguments), "")


def _share(model: object, usage: Json, keys: tuple[str, ...]) -> Share:
    fresh, output, read, written = (count(usage.get(key)) for key in keys)
    return Share(one_line(str(model)), fresh, output, read, written, figure(usage.get("costUSD")))
