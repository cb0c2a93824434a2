"""This adapter turns a request into Codex's command line, and reads its events and the files that hold its usage."""

import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import ClassVar

import tomli_w

from gatewright.events.replies import Failure, Reply, Share
from gatewright.graph.document import Tier
from gatewright.harnesses import base
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings
from gatewright.harnesses.mcp import McpServer
from gatewright.harnesses.result import Casting, Json, Request, count, read_last_message, result_schema
from gatewright.harnesses.settings_files import env_copy, json_copy, read_env, table_in, with_only, without_secrets
from gatewright.harnesses.stream import EventStream, Follower, Meter, failure_of
from gatewright.process.environment import home
from gatewright.process.network.hosts import PROXY_VARIABLES
from gatewright.process.sandbox.bubblewrap import Footprint, Openings
from gatewright.text import one_line

TOOLS = {  # it has no tool for reading but the shell
    "shell": {"read-files", "edit-files", "run-commands", "run-tests"},
    "apply_patch": {"edit-files", "write-outputs"},
    "web_search": {"web"},
    "spawn_agent": {"spawn-agents"},
}
UNWANTED = (
    *("apps", "plugins", "tool_suggest", "skill_mcp_dependency_install"),  # each brings MCP servers
    *("browser_use", "computer_use", "image_generation", "goals", "daemon_auto_start"),
    "memories",  # or one run's notes reach the next
    "shell_snapshot",  # it saves the environment, keys included
    "unbounded_connection_retries",
)
HEADLESS = {
    "approval_policy": "never",
    "allow_login_shell": False,  # a profile would take the workspace's own tools off PATH
    "analytics.enabled": False,  # or the sandbox's refusals of it look like a fault
    "check_for_update_on_startup": False,
    "tools.experimental_request_user_input.enabled": False,
} | {f"features.{name}": False for name in UNWANTED}
SETTINGS = (
    dict.fromkeys(("config.toml", ".env", "AGENTS.md", "AGENTS.override.md"), "")
    | dict.fromkeys(("hooks.json", "models_cache.json"), "{}\n")  # the cache holds each model's instructions
    | dict.fromkeys(("agents", "memories", "packages", "plugins", "prompts", "rules", "shell_snapshots", "skills"))
)
HISTORY = ("history.jsonl", "session_index.jsonl", "archived_sessions", "log", "*.sqlite*")
UNUSED = ("memories", "plugins", "shell_snapshots")  # these features are off, and their folders hold history and keys
NEEDED = r"managed_config\.toml|requirements\.toml"  # an administrator's
OWN_VARIABLES = r"(OPENAI|CODEX)_\w+"
MUTABLE = r"auth\.json.*|.*lock.*|\.?tmp|.*cache.*|version\.json|installation_id"
HOSTS = ("api.openai.com", "auth.openai.com", "chatgpt.com", "*.chatgpt.com")  # an account may be sent to its region's
LOCAL_PROVIDERS = {"ollama": "localhost:11434", "lmstudio": "localhost:1234"}
FAILURES: dict[Failure, str] = {  # it gives no codes
    "usage-limit": "hit your usage limit",
    "no-credit": "Quota exceeded|out of credits|hit your spend cap|upgrade to Plus",
    "not-logged-in": "status 401|token could not be refreshed",
    "overloaded": "high demand|at capacity|[Rr]ate limit",
    "offline": "Connection failed|error sending request|stream disconnected|request timed out",
}
COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
REPOSITORY_SKILLS = (".agents/skills", ".codex/skills")
MOST_FOLDERS = 20_000  # that are searched for skills, since a link may lead anywhere


class Codex(Harness):
    title = "Codex"
    program = "codex"
    install = "npm install -g @openai/codex"
    tested = "0.177.3"
    oldest = "0.177.0"  # for the models below
    models: ClassVar[Mapping[Tier, str]] = {"frontier": "gpt-6.3-astra", "strong": "gpt-6.2-sol", "fast": "gpt-6.2-sol"}
    inherits = ("CODEX_HOME", "CODEX_CA_CERTIFICATE")
    own_sandbox = "On Linux that needs user namespaces too, and without them an agent stops at its first command."

    def tools(self, casting: Casting) -> tuple[str, ...]:
        granted = {tool for tool, capabilities in TOOLS.items() if capabilities & casting.capabilities}
        return tuple(sorted(granted | {"shell"} if casting.reads_out else granted))

    def loads(self, casting: Casting) -> str:
        if casting.isolated:
            return "your settings, AGENTS.md and skills, and nothing of the repository's"
        return "your settings, AGENTS.md and skills, and the repository's (its settings only if you have trusted it)"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        folder = _folder(env)
        settings = {folder / name: text for name, text in SETTINGS.items()}
        profiles = dict.fromkeys(folder.glob("*.config.toml"), "")
        history = tuple(path for pattern in HISTORY for path in folder.glob(pattern))
        certificates = tuple(map(Path, filter(None, [env.get("CODEX_CA_CERTIFICATE")])))
        configs = (folder / "config.toml", *profiles, *folder.glob("agents/*.toml"))

        def config_copy(text: str, servers: Collection[str]) -> str:
            return tomli_w.dumps(self._cut(tomllib.loads(text), servers, env))

        return Footprint(
            state=(folder,),
            settings=settings | profiles,
            transcripts=folder / "sessions",
            private=(*history, *(folder / name for name in UNUSED)),
            mutable=MUTABLE,
            needed=NEEDED,
            trimmed={
                **dict.fromkeys(configs, config_copy),
                folder / ".env": lambda text, _: env_copy(text, [OWN_VARIABLES, *self.provider_variables(env)]),
                folder / ".credentials.json": _logins_to_servers,
            },
            readable=(*certificates, home(env) / ".agents/skills"),
        )

    def _cut(self, settings: Json, servers: Collection[str], env: Mapping[str, str]) -> Json:
        """Return a table of settings without the servers, providers, projects and secrets that a step is not given."""
        kept = {key: value for key, value in settings.items() if key not in ("apps", "marketplaces", "plugins")}
        kept = with_only(kept, "mcp_servers", servers)
        kept = with_only(kept, "model_providers", [str(_users_settings(env).get("model_provider", "openai"))])
        kept = with_only(kept, "projects", [str(path) for path in (self.checkout, *self.checkout.parents)])
        if profiles := table_in(kept, "profiles"):
            kept["profiles"] = {name: self._cut(table_in(profiles, name), servers, env) for name in profiles}
        if variables := table_in(policy := table_in(kept, "shell_environment_policy"), "set"):
            policy["set"] = without_secrets(variables, ())
        return kept

    def with_own_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        return {**env, **read_env(_folder(env) / ".env")}

    def skill_folders(self, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
        return [home(env) / ".agents/skills", _folder(env) / "skills"], list(REPOSITORY_SKILLS)

    def mcp_settings(self, env: Mapping[str, str]) -> Json:
        return table_in(_settings(_folder(env)), "mcp_servers")

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        settings = _users_settings(env)
        name = str(settings.get("model_provider", "openai"))
        if name == "openai":
            moved = base.hosts_in(map(settings.get, ("openai_base_url", "chatgpt_base_url")))
            return [Provider("OpenAI", (*HOSTS, *moved))]
        table = table_in(table_in(settings, "model_providers"), name)
        if name == "amazon-bedrock":
            region = table_in(table, "aws").get("region")
            return [base.amazon({**env, "AWS_REGION": str(region)} if region else env)]
        keys = [table.get("env_key"), *table_in(table, "env_http_headers").values()]
        hosts = base.hosts_in([table.get("base_url")]) or (LOCAL_PROVIDERS.get(name, ""),)
        renewal = ("auth.openai.com",) if table.get("requires_openai_auth") else ()
        return [Provider(name, (*hosts, *renewal), tuple(re.escape(str(key)) for key in keys if key))]

    def has_usual_models(self, env: Mapping[str, str]) -> bool:
        settings = _users_settings(env)
        is_moved = "openai_base_url" in settings and "model" in settings
        return settings.get("model_provider", "openai") == "openai" and not is_moved

    def login(self, env: Mapping[str, str]) -> str | None:
        # A login may also be in the system's keychain, and another provider may need none.
        return self._key(env) or ("your login" if (_folder(env) / "auth.json").exists() else "")

    def how_to_log_in(self) -> str:
        return (
            "Check the account's credit and its login (`codex login`). To use an API key instead, "
            f'put pass_env = ["OPENAI_API_KEY"] under [harnesses.{self.name}] in gatewright.toml.'
        )

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        workspace, env, tools = surroundings.workspace.resolve(), surroundings.env, self.tools(request)
        confined = request.wants_sandbox and not surroundings.sandboxed
        schema = surroundings.scratch / "schema.json"
        schema.write_text(json.dumps(_strict(result_schema(request))))
        settings = HEADLESS | {
            "sqlite_home": str(surroundings.scratch) if surroundings.sandboxed else None,  # the user's are private
            "model": self.model(request),
            "model_reasoning_effort": request.effort,
            "features.shell_tool": "shell" in tools,
            "features.view_image": "shell" in tools,
            "web_search": "live" if "web_search" in tools else "disabled",
            "agents.enabled": "spawn_agent" in tools,
            "agents.max_threads": (request.helpers and request.helpers.at_once) or None,  # `max_depth` has no effect
            "mcp_servers": _servers_off(_folder(env))
            | ({} if request.isolated else _servers_off(workspace / ".codex"))
            | {name: _turned_on(server) for name, server in self.mcp_servers(request.mcp).items()},
            **_permissions(request, workspace, tools, surroundings.openings if confined else None),
            **(_isolation(request, workspace) if request.isolated else {}),
        }
        # Never `--ephemeral`: the saved conversation is the only live source of usage.
        arguments = [
            *("exec", "--json", "--skip-git-repo-check", "--output-schema", str(schema)),
            *(word for key, value in settings.items() if value is not None for word in ("-c", f"{key}={_toml(value)}")),
            *(("fork", request.continues) if request.continues else ()),
            "-",
        ]
        sessions = surroundings.transcripts or _folder(env) / "sessions"
        stream = CodexStream(
            workspace, sessions, self.model(request) or "", forked=bool(request.continues), confined=confined
        )
        login = {"CODEX_API_KEY": env[key]} if (key := self._key(env)) else {}
        caches = surroundings.openings.variables if confined else {}
        return Invocation(arguments=arguments, stdin=request.prompt, stream=stream, env={**login, **caches})

    def _key(self, env: Mapping[str, str]) -> str | None:
        """Return the API key to use.

        An OPENAI_API_KEY that is passed to every command is the project's, and not meant to pay for the agent.
        """
        own = {"OPENAI_API_KEY"} & {*self.config.pass_env, *self.config.env}
        return next(filter(env.get, ("CODEX_API_KEY", *own)), None)


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home(env) / ".codex")


def _settings(folder: Path) -> Json:
    try:
        return tomllib.loads((folder / "config.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # Codex says what is wrong with the file
        return {}


def _users_settings(env: Mapping[str, str]) -> Json:
    settings = _settings(Path("/etc/codex")) | _settings(_folder(env))
    return settings | table_in(table_in(settings, "profiles"), str(settings.get("profile")))


def _logins_to_servers(text: str, servers: Collection[str]) -> str:
    def cut(logins: Json) -> Json:
        return {key: login for key, login in logins.items() if table_in(logins, key).get("server_name") in servers}

    return json_copy(text, cut)


def _permissions(request: Request, workspace: Path, tools: tuple[str, ...], openings: Openings | None) -> Json:
    if {"shell", "apply_patch"}.isdisjoint(tools):
        return {"default_permissions": ":read-only"}  # the patch tool cannot be taken away, but this refuses it
    if openings is None:
        return {"default_permissions": ":danger-full-access"}
    runs = not request.capabilities.isdisjoint({"run-commands", "run-tests"})
    writes = {
        ":root": False,
        **dict.fromkeys((":tmpdir", ":slash_tmp", *map(str, openings.writable)) if runs else (), True),
        str(workspace): runs or "edit-files" in request.capabilities,
        str(request.out.resolve()): "apply_patch" in tools,
    }
    files = {path: "write" if writable else "read" for path, writable in writes.items()}
    profile = {"filesystem": files, "network": {"enabled": runs}}
    return {"default_permissions": "gatewright", "permissions.gatewright": profile}


def _isolation(request: Request, workspace: Path) -> Json:
    return {
        "projects": {str(workspace): {"trust_level": "untrusted"}},  # or it shares the trust given to the checkout
        "project_doc_max_bytes": 0,
        "skills.include_instructions": bool(request.skills),
        # Even a skill that is not listed is loaded by `$name` in the prompt, which quotes the change under review.
        "skills.config": [{"path": str(path), "enabled": False} for path in _skills(workspace)],
    }


def _skills(workspace: Path) -> Iterator[Path]:
    folders, seen = [workspace / folder for folder in REPOSITORY_SKILLS], set()
    for folder in islice(folders, MOST_FOLDERS):
        with suppress(OSError):
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                entries = sorted(Path(real).iterdir())
                folders += filter(os.path.isdir, entries)
                yield from (entry for entry in entries if entry.name == "SKILL.md")


def _servers_off(folder: Path) -> Json:
    """Return the settings that turn MCP servers off.

    MCP servers can be turned off only by name, and each needs a transport even if its file is not loaded.
    """
    servers = table_in(_settings(folder), "mcp_servers") if (folder / "config.toml").is_file() else {}
    return {name: {"enabled": False, "url" if "url" in table_in(servers, name) else "command": ""} for name in servers}


def _turned_on(server: McpServer) -> Json:
    """Return what is added to a chosen server's own settings. Without `required`, the agent may start before it."""
    added = {"enabled": True, "required": True, "default_tools_approval_mode": "approve"}
    # It starts a server with few variables, and in the sandbox nothing is reached without those of the proxy.
    passed = [*server.settings.get("env_vars", ()), *PROXY_VARIABLES, "NO_PROXY", "no_proxy", "NODE_USE_ENV_PROXY"]
    return added | ({"env_vars": passed} if server.command else {})


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    return f"[{','.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def _strict(schema: Json) -> Json:
    """Return the schema in strict form.

    The provider takes only closed objects with every field required, so an optional one may be null instead.
    """
    if "items" in schema:
        return schema | {"items": _strict(schema["items"])}
    if "properties" not in schema:
        return schema
    fields = {
        name: _strict(field) if name in schema["required"] else {"anyOf": [_strict(field), {"type": "null"}]}
        for name, field in schema["properties"].items()
    }
    return schema | {"properties": fields, "required": list(fields), "additionalProperties": False}


class CodexStream(EventStream):
    def __init__(
        self, workspace: Path, sessions: Path, model: str = "", *, forked: bool = False, confined: bool = False
    ) -> None:
        super().__init__(Codex.title, workspace)
        self.model = model
        self._meter = Meter("openai")
        self._sessions = sessions
        self._first_day = date.today() - timedelta(days=1)  # its time zone may not be ours
        self._thread = ""
        self._rollouts: dict[str, Follower | None] = {}  # by thread. None for another dispatch's
        self._spawned: set[str] = set()  # the threads of its sub-agents
        self._unanswered: set[str] = set()
        self._counted: Json | None = None if forked else {}  # the thread's running total, which a fork inherits
        self._last_message = ""
        self._untried_sandbox = confined

    def handle(self, event: Json) -> list[str]:
        if self.hopeless:  # it may print more before it is stopped
            return []
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._last_message = text
                return [self.say(read_last_message(text).summary)]
            case {"type": "item.completed", "item": {"type": "error", "message": str(message)}}:
                return [f"[{one_line(message, 500)}]"]
            case {"type": "item.started", "item": item} if item["type"] != "todo_list":
                self._last_message = ""  # what it said before a tool call was not its result
                paths = " ".join(change["path"] for change in item.get("changes", ()))
                subject = item.get("command") or item.get("query") or paths
                return [self.begin_call(item["id"], item.get("tool") or item["type"], subject)]
            case {"type": "item.completed", "item": item}:
                return [self._answer(item)]
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                return [self._retry(message)]
            case {"type": "turn.completed"}:
                self._settle(event.get("usage") or {})
                return self.conclude(read_last_message(self._last_message))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                return self.conclude(self._failure(message))
        return []

    def read_error(self, line: str) -> None:
        if not self._thread and re.search("no rollout found|Session not found", line):
            self.give_up(self.failed("forgotten", line))

    def poll(self) -> None:
        if self._thread:
            self._find_rollouts()
        news = [(thread, entry) for thread, rollout in self._rollouts.items() if rollout for entry in rollout.news()]
        # File by file, a sub-agent could seem to start before the one whose place it took had ended.
        for thread, entry in sorted(news, key=lambda each: str(each[1].get("timestamp"))):
            self._record(thread, entry)
        if self.conversation:  # the output shows no waits, and a server in the background as a call without end
            self.in_tool_call = bool(self._unanswered)

    def _find_rollouts(self) -> None:
        """Find the files that hold the usage.

        Each sub-agent has a file of its own. A file's name ends in its thread's id, and ids sort by time.
        """
        for days in range((date.today() - self._first_day).days + 2):
            folder = self._sessions / f"{self._first_day + timedelta(days):%Y/%m/%d}"
            with suppress(OSError), os.scandir(folder) as files:
                for file in files:
                    thread = file.name.removesuffix(".jsonl")[-len(self._thread) :]
                    if thread >= self._thread and thread not in self._rollouts:
                        self._rollouts[thread] = Follower(folder / file.name)

    def _record(self, thread: str, entry: Json) -> None:
        main = thread == self._thread
        match entry.get("type"), entry.get("payload"):
            case "session_meta", {"session_id": session, "id": name} if name == thread and session != self._thread:
                self._rollouts[thread] = None
            case "session_meta", {"id": name, "source": {"subagent": {"thread_spawn": dict(spawn)}}} if name == thread:
                self._spawned.add(thread)
                self.helpers.begin(thread, count(spawn.get("depth")))
            case "event_msg", {"type": "task_started"} if thread in self._spawned:
                self.helpers.begin(thread)
            case "event_msg", {"type": "task_complete" | "turn_aborted"}:
                self.helpers.end(thread)
            case "response_item", {"type": str(kind), "call_id": str(call)} if main:
                (self._unanswered.discard if kind.endswith("_output") else self._unanswered.add)(call)
            case "token_usage_record", {"session_id": self._thread, "usage": dict(usage), **record}:
                model = one_line(str(record.get("model") or self.model))
                if main and isinstance(total := record.get("thread_token_usage"), dict):
                    self.model, self.conversation, self._counted = model, thread, total
                self.usage = self._meter.note(str(record.get("response_id")), _share(model, usage))

    def _settle(self, reported: Json) -> None:
        """Take in the reported total.

        It leaves out sub-agents, so it only makes up for records that could not be read.
        """
        self.poll()
        self._rollouts[self._thread] = None
        if self._counted is not None:
            gaps = {key: count(reported.get(key)) - count(self._counted.get(key)) for key in COUNTS}
            missed = _share(self.model, gaps)
            self.usage = self._meter.note("unrecorded", missed) if missed.tokens else self.usage

    def _answer(self, item: Json) -> str:
        """Take in a message.

        Where Codex's own sandbox cannot start, every tool fails, and it would still report success.
        """
        error = item.get("aggregated_output", "") if item.get("status") == "failed" else None
        if self._untried_sandbox and error and error.startswith("bwrap: "):
            remedy = 'Allow user namespaces on this machine, or set sandbox = "off" in gatewright.toml.'
            self.give_up(self.failed("not-installed", f"its own sandbox cannot start ({error.strip()}). {remedy}"))
        self._untried_sandbox &= item["type"] != "command_execution"
        return self.end_call(item["id"], error, is_refused=item.get("status") == "declined")

    def _retry(self, message: str) -> str:
        """Describe a retry, and give up if it cannot help.

        Codex has already tried to renew its login. An agent with work in hand may outlast an outage.
        """
        self.poll()
        reply = self._failure(message)
        if re.search(FAILURES["not-logged-in"], message) or ("Connection failed" in message and not self.usage.turns):
            self.give_up(reply)
        self.action = one_line(message)
        return f"[{self.action}]"

    def _failure(self, message: str) -> Reply:
        status = re.search(r"status:? (\d{3})", message)
        worded = (failure for failure, words in FAILURES.items() if re.search(words, message))
        return self.failed(next(worded, failure_of(status and int(status[1]))), message, _resets_at(message))


def _share(model: str, usage: Json) -> Share:
    whole, output, read, written = (count(usage.get(key)) for key in COUNTS)
    return Share(model, max(whole - read - written, 0), output, read, written)


def _resets_at(message: str) -> float | None:
    """Return when the usage limit ends. Codex gives local time, cut to the minute, and no date if that is today's."""
    if found := re.search(r"again at (?:(\w+ \d+)\w\w, (\d+) )?(\d+:\d+ [AP]M)", message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{date.today():%b %d %Y}"
        with suppress(ValueError):
            return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60
    return None
