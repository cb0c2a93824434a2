"""This adapter turns a request into Gemini CLI's home, policy and session file, and reads its stream of events."""

import json
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from gatewright.errors import GatewrightError
from gatewright.events.replies import KINDS, Failure, Reply, Share
from gatewright.graph.document import Effort, Tier
from gatewright.harnesses import base
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings, is_on, needs_own_sandbox
from gatewright.harnesses.result import (
    LONGEST_TEXT,
    Casting,
    Json,
    Request,
    asking_for_result,
    count,
    read_last_message,
)
from gatewright.harnesses.settings_files import env_copy, read_env, read_json, table_in
from gatewright.harnesses.stream import EventStream, Follower, Meter, failure_of, prune
from gatewright.process.environment import home
from gatewright.process.sandbox.bubblewrap import Footprint
from gatewright.text import encodable, one_line

READ = ("read_file", "list_directory", "glob", "grep_search")
TOOLS = {
    "read-files": READ,
    "edit-files": (*READ, "write_file", "replace"),
    "write-outputs": ("write_file",),
    "run-commands": ("run_shell_command",),
    "run-tests": ("run_shell_command",),
    "web": ("web_fetch", "google_web_search"),
    "spawn-agents": ("invoke_agent", "complete_task"),
}
HEADLESS = ("--output-format", "stream-json", "--extensions", "none")
SETTINGS = {
    "advanced": {"ignoreLocalEnv": True},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "topicUpdateNarration": False},
    "model": {"disableLoopDetection": True},  # it would stop the agent midway and report success
    "privacy": {"usageStatisticsEnabled": False},
    "ui": {"showCompatibilityWarnings": False},
}
LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
INSTRUCTIONS = ("skills", "GEMINI.md", "agents")
HOSTS = tuple(f"{service}.googleapis.com" for service in ("generativelanguage", "cloudcode-pa", "oauth2"))
ADDRESSES = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
PROVIDER_VARIABLES = (*ADDRESSES, "GEMINI_CLI_CUSTOM_HEADERS", "GEMINI_API_KEY_AUTH_MECHANISM", "GEMINI_MODEL")
OWN_VARIABLES = r"GEMINI_\w+|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS|(CLOUD|GENAI)_\w+)"
REFUSED = re.compile(r"denied by policy|requires user confirmation|[Bb]locked|not found in registry|Tool \S+ not found")
ENDED_LOGINS = re.compile("UNSUPPORTED_CLIENT|IneligibleTierError|client is no longer supported")
LOGINS = {"GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai", "GEMINI_API_KEY": "gemini-api-key"}
THINKING = {"low": ("LOW", 1024), "medium": ("MEDIUM", 8192), "high": ("HIGH", 16384), "max": ("HIGH", 24576)}
SUBJECTS = ("command", "pattern", "file_path", "dir_path", "query", "agent_name", "name", "prompt")
NO_LOGIN = re.compile("Please set an Auth method|Invalid auth method|When using .* you must|Manual authorization is")
SIGNS: dict[str, Failure] = {  # the first that is found counts
    "API key (not valid|expired)|invalid_grant": "not-logged-in",
    r"spend(ing)? cap|CREDITS_BALANCE|credits are depleted|limit: 0\b(?!\.\d)": "no-credit",
    "MODEL_CAPACITY_EX|RetryableQuotaError|Retrying after": "overloaded",
    "TerminalQuotaError": "usage-limit",
    "ModelNotFoundError": "no-model",
    "fetch failed|ECONNRE|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|ENETUNREACH": "offline",
}
SEARCH = 0.1  # seconds between searches for new recordings
GO = "Do as the message above says."


class GeminiCli(Harness):
    title = "Gemini CLI"
    program = "gemini"
    install = "npm install -g @google/gemini-cli"
    tested = "0.72.0"
    pin = "gemini-cli"
    models: ClassVar[Mapping[Tier, str]] = {"frontier": "pro", "strong": "pro", "fast": "flash"}
    inherits = ("GEMINI_CLI_HOME", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
    defaults: ClassVar[Mapping[str, str]] = {
        "GEMINI_CLI_NO_RELAUNCH": "true",  # or it loads itself twice
        "NO_BROWSER": "true",  # or a missing login waits for a person
    }

    def tools(self, casting: Casting) -> tuple[str, ...]:
        tools = set(_granted(casting.capabilities))
        if casting.reads_out:
            tools.add("read_file")
        if casting.skills:
            tools.add("activate_skill")
        return tuple(sorted(tools))

    def loads(self, casting: Casting) -> str:
        if casting.isolated:
            return f"your login{' and skills' if casting.skills else ''}, and nothing of the repository's"
        return "your login, GEMINI.md and skills, and the repository's GEMINI.md, skills, hooks and settings"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        ours = _folder(env) / "gatewright"
        # The rest is its history, and its logins to MCP servers. GEMINI.md may import other notes.
        named = [*(_folder(env) / name for name in (*LOGIN_FILES, *INSTRUCTIONS, ".env")), *_folder(env).glob("*.md")]
        return Footprint(
            state=(ours,),
            transcripts=ours,
            readable=tuple(named),
            trimmed={
                _folder(env) / ".env": lambda text, _: env_copy(text, [OWN_VARIABLES, *self.provider_variables(env)])
            },
        )

    def with_own_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return _with_env_file(env)

    def skill_folders(self, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
        return [_folder(env) / "skills"], [".gemini/skills", ".agents/skills"]

    def mcp_settings(self, env: Mapping[str, str]) -> Json:
        return table_in(read_json(_folder(env) / "settings.json"), "mcpServers")

    def require_mcp(self, names: Collection[str], *, isolated: bool) -> None:
        if names and isolated:
            raise GatewrightError(
                f"{self.title} cannot give a critic MCP servers: it would have to trust the work under review.",
                "Take `mcp` out of the critic's table in gatewright.toml, or name another harness there.",
            )
        super().require_mcp(names, isolated=isolated)

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        env = _with_env_file(env)
        moved = base.hosts_in(map(env.get, ADDRESSES))
        if is_on(env, "GOOGLE_GENAI_USE_VERTEXAI") or _chosen_login(env) == "vertex-ai":
            vertex = base.google(env, r"GOOGLE_GENAI_\w+", "GOOGLE_API_KEY", *PROVIDER_VARIABLES)
            return [replace(vertex, hosts=(*vertex.hosts, *moved))]
        if env.get("GOOGLE_GEMINI_BASE_URL") and moved:
            return [Provider(f"the gateway {moved[0]}", moved, (*PROVIDER_VARIABLES, "GEMINI_API_KEY"))]
        return [Provider("Google", (*HOSTS, *moved), ADDRESSES)]

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        variables = read_env(file := self.checkout / ".gemini/.env")
        for name in ("GOOGLE_GENAI_USE_VERTEXAI", *ADDRESSES):
            if variables.get(name, "false") != "false":
                yield file, name, variables[name]

    def has_usual_models(self, env: Mapping[str, str]) -> bool:
        env = _with_env_file(env)
        return not (env.get("GOOGLE_GEMINI_BASE_URL") and env.get("GEMINI_MODEL"))

    def login(self, env: Mapping[str, str]) -> str | None:
        return next(_logins_in(env), None) or ("your login" if _chosen_login(env) else "")

    def how_to_log_in(self) -> str:
        return (
            "Check the account's credit and its login (run `gemini`, then `/auth`). To use an API key instead, "
            f'put pass_env = ["GEMINI_API_KEY"] under [harnesses.{self.name}] in gatewright.toml.'
        )

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        scratch, session = surroundings.scratch, None if request.ephemeral else str(uuid.uuid4())
        servers = {name: server.settings for name, server in self.mcp_servers(request.mcp).items()}
        folder = _furnish(request, surroundings, servers)
        inside = _folder(surroundings.env) / "gatewright"
        transcripts = surroundings.transcripts or inside
        # A folder for each dispatch, since it also keeps notes there that the next in this workspace would load.
        recordings = transcripts / session if session else folder / "tmp"
        recordings.mkdir(mode=0o700, parents=True)
        if session:
            (folder / "tmp").symlink_to(inside / session)
        stream = GeminiStream(
            surroundings.workspace, recordings, session, spawns="spawn-agents" in request.capabilities
        )
        earlier = _recalled(transcripts, request.continues) if request.continues else []
        prune(transcripts)
        if request.continues and not earlier:
            stream.give_up(stream.failed("forgotten", request.continues))
        (scratch / "session.jsonl").write_text(_session(earlier, request))
        (scratch / "policy.toml").write_text(self._policy(request), encoding="utf-8")
        arguments = [
            *HEADLESS,
            *("--allowed-mcp-server-names", ",".join(request.mcp) or "none"),  # an empty list would allow them all
            *(("--model", model) if (model := self.model(request)) else ()),
            *("--approval-mode", "default" if request.isolated else "yolo"),  # the policy outranks either
            *("--policy", str(scratch / "policy.toml"), "--session-file", str(scratch / "session.jsonl")),
            *("--include-directories", str(request.out)),
        ]
        env = {"GEMINI_CLI_HOME": str(folder.parent), "GEMINI_CLI_TRUST_WORKSPACE": json.dumps(not request.isolated)}
        env |= surroundings.openings.variables if needs_own_sandbox(request, surroundings) else {}
        return Invocation(arguments=arguments, stdin=GO, stream=stream, env=env)

    def _policy(self, request: Request) -> str:
        out = rf'\x00"file_path":"{re.escape(str(request.out))}'
        kept_to_out = {"read_file", "write_file"} - _granted(request.capabilities - {"write-outputs"})
        patterns = dict.fromkeys(kept_to_out, f"{out}/") | {
            "run_shell_command": ".",  # with none, an agent that does not trust the workspace is refused git
            "activate_skill": f'"name":"({"|".join(map(re.escape, request.skills))})"',
        }
        rules = [
            _rule("*", "deny", 997),
            *(_rule(tool, "allow", 998, patterns.get(tool)) for tool in self.tools(request)),
            *(_rule("*", "allow", 998, server=name) for name in request.mcp),
            *(_rule(tool, "deny", 999, rf'{out}[^"]*(/\.|[%\\])') for tool in kept_to_out),  # a path that leads back
        ]
        return "".join(rules)


def _rule(tool: str, decision: str, priority: int, pattern: str | None = None, server: str | None = None) -> str:
    rule = {"toolName": tool, "mcpName": server, "decision": decision, "priority": priority, "argsPattern": pattern}
    rule |= {"allowRedirection": True, "allowCommandSubstitution": True}
    return "[[rule]]\n" + "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in rule.items() if v)


def _granted(capabilities: frozenset[str]) -> set[str]:
    return {tool for capability in capabilities for tool in TOOLS.get(capability, ())}


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home(env)) / ".gemini"


def _with_env_file(env: Mapping[str, str]) -> dict[str, str]:
    return {**read_env(_folder(env) / ".env"), **env}


def _chosen_login(env: Mapping[str, str]) -> str:
    try:
        settings = (_folder(env) / "settings.json").read_text(errors="replace")  # JSON with comments
    except OSError:
        return ""
    chosen = re.search(r'^(?![ \t]*//).*"selectedType"\s*:\s*"([\w-]+)"', settings, re.MULTILINE)
    return chosen[1] if chosen else ""


def _logins_in(env: Mapping[str, str]) -> Iterator[str]:
    return (name for name in LOGINS if env.get(name, "").lower() not in ("", "0", "false"))


def _furnish(request: Request, surroundings: Surroundings, servers: Json) -> Path:
    """Make a home for Gemini CLI. That is the only way to give it settings: it ignores system settings that are not
    root's.
    """
    env, folder = surroundings.env, surroundings.scratch / "home/.gemini"
    folder.mkdir(mode=0o700, parents=True)
    taken = ("skills",) * bool(request.skills) if request.isolated else INSTRUCTIONS
    # In a workspace that it does not trust, it looks for `.env` only beside the folder.
    for link in (*(folder / name for name in (*LOGIN_FILES, *taken)), folder.parent / ".env"):
        if (_folder(env) / link.name).exists():
            link.symlink_to(_folder(env) / link.name)
    security = {
        "auth": {"selectedType": next(map(LOGINS.get, _logins_in(env)), _chosen_login(env))},
        "folderTrust": {"enabled": False},  # or it refuses to start in a workspace that it is told not to trust
        "toolSandboxing": needs_own_sandbox(request, surroundings),
    }
    context = {
        "includeDirectoryTree": "glob" in _granted(request.capabilities),
        "fileFiltering": {"respectGeminiIgnore": not request.isolated},  # or a change could hide files from its critic
    }
    tools = {
        "shell": {"inactivityTimeout": 0},  # or a quiet command is killed after five minutes
        "sandboxAllowedPaths": list(map(str, surroundings.openings.writable)),
        "sandboxNetworkAccess": True,  # its sandbox has no list of hosts
    }
    settings = {
        **SETTINGS,
        "tools": tools,
        "security": security,
        "context": context,
        "mcpServers": servers,
        "modelConfigs": _thinking(request.effort),
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    return folder


def _thinking(effort: Effort | None) -> Json:
    if not effort:
        return {}
    level, budget = THINKING[effort]
    families = {"chat-base-3": {"thinkingLevel": level}, "chat-base-2.5": {"thinkingBudget": budget}}
    overrides = [
        {"match": {"model": family}, "modelConfig": {"generateContentConfig": {"thinkingConfig": thinking}}}
        for family, thinking in families.items()
    ]
    return {"customOverrides": overrides}


def _recalled(transcripts: Path, conversation: str) -> list[Json]:
    """Return a conversation's records, less the tokens that earlier dispatches were charged for."""
    # An agent can plant a link here, which must not bring it a conversation that it may not read.
    found = (transcripts / conversation).glob("*/chats/session-*.jsonl")
    own = [path for path in found if path.resolve().is_relative_to(transcripts.resolve())]
    records = [record for path in own for record in Follower(path).news()]
    return [{key: value for key, value in record.items() if key != "tokens"} for record in records]


def _session(earlier: list[Json], request: Request) -> str:
    """Return a session file that holds the prompt.

    On standard input, `@path` in a prompt would inline that file and a leading `/` would run a command.
    """
    text = f"Your task:\n{encodable(asking_for_result(request))}"  # it drops a message that begins with / or ?
    prompt = {"id": str(uuid.uuid4()), "type": "user", "content": [{"text": text}]}
    opening = earlier or [{"sessionId": "new", "projectHash": "new"}]
    return "".join(f"{json.dumps(record)}\n" for record in (*opening, prompt))


class GeminiStream(EventStream):
    def __init__(self, workspace: Path, recordings: Path, session: str | None = None, *, spawns: bool = False) -> None:
        super().__init__(GeminiCli.title, workspace)
        self._spawns = spawns  # or else a call for a sub-agent is refused, and starts none
        self._meter = Meter("google")
        self._recordings = recordings
        self._session = session
        self._followers: dict[Path, Follower] = {}
        self._search_at = 0.0
        self._words = ""  # of the message that is arriving
        self._complaint = ""  # standard error, from its latest account of a failed request
        self._error = ""  # why its result says that it failed, which has no status

    def handle(self, event: Json) -> list[str]:
        match event:
            case {"type": "init", "model": str(model)}:
                self.model = one_line(model)
                return [f"[Gemini CLI, {self.model}]"]
            case {"type": "message", "role": "assistant", "content": str(words)}:
                self._words += words
            case {"type": "tool_use", "tool_id": str(call), "tool_name": name, "parameters": arguments}:
                subject = next((str(arguments[key]) for key in SUBJECTS if key in arguments), "")
                if name == "invoke_agent" and self._spawns:
                    self.helpers.begin(call)
                return [self._spoken(), self.begin_call(call, name, subject)]
            case {"type": "tool_result", "tool_id": call}:
                self.helpers.end(call)
                error = event["error"]["message"] if event.get("error") else None
                return [self.end_call(call, error, is_refused=bool(error and REFUSED.search(error)))]
            case {"type": "error", "message": str(message)}:
                self._complaint = message
                return [f"[{message}]"]
            case {"type": "result", "status": "success"}:
                self._settle(event["stats"]["models"])
                reply = read_last_message(self._words)
                return [self._spoken(), *self.conclude(reply)]
            case {"type": "result"}:
                self._settle(event["stats"]["models"])
                self._error = event.get("error", {}).get("message") or self._complaint or "no reason given"
                return [self._spoken(), *self.conclude(self._failure(self._error))]
        return []

    def read_error(self, line: str) -> None:
        attempt = re.match(r"Attempt (\d+) failed", line)
        if attempt or line.startswith(("Error when talking to", "An unexpected critical error")):
            self._complaint = line
        elif self._complaint and not line.startswith("    at "):
            self._complaint = f"{self._complaint}\n{line}"[:LONGEST_TEXT]
        if self._error:  # the two outputs are read in no fixed order
            self.conclusion = self._failure(self._error)
        elif not self.model and ENDED_LOGINS.search(line):
            self.give_up(self.failed("not-logged-in", f"Google no longer takes this kind of account here. {line}"))
        elif not self.model and NO_LOGIN.search(line):
            self.give_up(self.failed("not-logged-in", line))
        elif not self.model and (reply := self._failure(self._complaint)).failure != "crash":
            self.conclusion = reply  # a subscription is checked before the first event
        elif attempt and attempt[1] != "1" and not self.usage.turns:
            # Left alone, it retries for minutes. An agent with work in hand is left to outlast an outage.
            self.give_up(self._failure(line))

    def poll(self) -> None:
        """Read the new usage. Only its recordings have the tokens of each response. Each sub-agent has its own."""
        if time.monotonic() >= self._search_at:
            self._search_at = time.monotonic() + SEARCH
            for path in self._recordings.glob("*/chats/**/*.jsonl"):
                self._followers.setdefault(path, Follower(path))
        for record in [record for follower in self._followers.values() for record in follower.news()]:
            match record:
                case {"id": str(response), "model": str(model), "tokens": dict(used)}:
                    sent = (used.get(key) for key in ("input", "cached", "output", "total"))
                    self.usage = self._meter.note(response, _share(model, *sent))
                    self.conversation, self.model = self._session, self.usage.shares[0].model  # not an alias

    def _failure(self, reason: str) -> Reply:
        text = f"{self._complaint}\n{reason}"
        status, delay = re.search(r"\b[Ss]tatus:? (\d{3})\b", text), re.search(r"retryDelayMs: (\d{1,12})", text)
        failure = next((SIGNS[sign] for sign in SIGNS if re.search(sign, text)), failure_of(status and int(status[1])))
        resets_at = time.time() + int(delay[1]) / 1000 if delay and failure == "usage-limit" else None
        return self.failed(failure, reason.partition("\n")[0], resets_at)

    def _spoken(self) -> str:
        words, self._words = self._words, ""
        return self.say(words) if words.strip() else ""

    def _settle(self, models: Json) -> None:
        """Take in the final totals.

        Its own requests (routing, compression, web search) are in no recording, only in these totals.
        """
        self._search_at = 0.0
        self.poll()
        keys = ("input_tokens", "cached", "output_tokens", "total_tokens")
        totals = [_share(model, *map(used.get, keys)) for model, used in models.items()]
        seen = {share.model: share for share in self.usage.shares}
        # A model may have another name here, so the remainder is taken from the sums.
        rest = {kind: max(_sum(totals, kind) - _sum(seen.values(), kind), 0) for kind in KINDS}
        if any(rest.values()):
            model = max(totals, key=lambda share: share.tokens - seen.get(share.model, Share("")).tokens).model
            self.usage = self._meter.note("unrecorded", Share(model, **rest))


def _share(model: str, *figures: object) -> Share:
    """Return one model's usage. Its input includes the cache, and only its total includes the reasoning."""
    prompt, cached, output, total = map(count, figures)
    return Share(one_line(model), max(prompt - cached, 0), max(output, total - prompt), cached)


def _sum(shares: Iterable[Share], kind: str) -> int:
    return sum(getattr(share, kind) for share in shares)
