"""This adapter turns a request into OpenCode's configuration, and reads its events and its database."""

import json
import os
import re
import shlex
import sqlite3
import time
import uuid
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar

from gatewright.errors import GatewrightError
from gatewright.events.replies import Failure, Reply, Share
from gatewright.harnesses import base
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings
from gatewright.harnesses.result import (
    Casting,
    Json,
    Request,
    asking_for_result,
    count,
    figure,
    parse_object,
    read_last_message,
)
from gatewright.harnesses.settings_files import json_copy, read_json, table_in, with_only
from gatewright.harnesses.stream import EventStream, Meter, failure_of, prune
from gatewright.process.environment import home
from gatewright.process.sandbox.bubblewrap import Footprint
from gatewright.text import encodable, one_line

TOOLS = {
    "read-files": ("read", "glob", "grep"),
    "edit-files": ("read", "glob", "grep", "edit"),
    "write-outputs": ("edit",),
    "run-commands": ("bash",),
    "run-tests": ("bash",),
    "web": ("webfetch", "websearch"),
    "spawn-agents": ("task",),
}
AGENT, SUB_AGENT = "gatewright", "gatewright-helper"
HEADLESS = (
    *("run", "--format", "json", "--pure", "--agent", AGENT),
    *("--title", "Gatewright"),  # or a model is asked for one, unmetered
    *("--print-logs", "--log-level", "ERROR"),  # the only sign of a retry
)
CONFIG = "OPENCODE_CONFIG_CONTENT"
OFFLINE = "Npm_Config_Offline"  # or it installs packages at each start. npm ignores case, and the user's own is spared
ELSEWHERE = "The repository is {}, and commands start there. Give every other tool an absolute path.\n\n"
SUBJECTS = ("command", "pattern", "filePath", "url", "query", "name", "description")
RETRIED = re.compile(r'message="stream error" .*? error\.error\S*?=(.+)')
NO_MODEL = re.compile(r'error="ProviderModelNotFoundError: ([^"]*)')  # as each is whose provider has no login
IGNORED = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"  # it must write this if it is missing
BORROWED = (".claude/CLAUDE.md", ".claude/skills", ".agents/skills")  # it reads these too
HISTORY = ("*.db*", "log", "snapshot", "storage", "tool-output", "worktree", "*.jsonl", "kv.json")
MUTABLE = r"(mcp-)?auth\.json.*|models?(-.*)?\.json.*|.*lock.*|bin|version|node_modules|package.*"
NEEDED = r"(agent|command|mode|plugin|skill|tool)s?"
REFUSED = re.compile("specified a rule which prevents|rejected permission|unavailable tool")
NO_PROVIDER = re.compile("[Nn]o (providers|models) (found|are available)|NoProviders")
SIGNS: dict[Failure, str] = {
    "no-credit": r"credit balance|insufficient.(quota|balance|credits)|exceeded your current quota",
    "usage-limit": r"usage.?limit|free usage exceeded",
    "not-logged-in": r"ProviderAuthError|API key is missing|token refresh failed",
    "offline": r"(cannot|unable to) connect|fetch failed|getaddrinfo|ECONNREFUSED|ENOTFOUND",
}
LONGEST_QUERY = 10  # seconds
LONGEST_RETRY = 90  # seconds. It waits 40 at most by itself, but for hours if the provider says so
# From its source. Any other provider's host is in the list of models that it caches.
HOSTS = {
    "anthropic": ("api.anthropic.com",),
    "cerebras": ("api.cerebras.ai",),
    "deepseek": ("api.deepseek.com",),
    "github-copilot": ("api.githubcopilot.com",),
    "google": ("generativelanguage.googleapis.com",),
    "groq": ("api.groq.com",),
    "mistral": ("api.mistral.ai",),
    "openai": ("api.openai.com", "chatgpt.com", "auth.openai.com"),
    "opencode": ("opencode.ai",),
    "opencode-go": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "togetherai": ("api.together.xyz",),
    "vercel": ("ai-gateway.vercel.sh",),
    "xai": ("api.x.ai",),
}
OTHER_KEYS = {"GEMINI_API_KEY": "google", "GOOGLE_GENERATIVE_AI_API_KEY": "google", "TOGETHER_API_KEY": "togetherai"}
GATEWAYS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")


class OpenCode(Harness):
    title = "OpenCode"
    program = "opencode"
    install = "npm install -g opencode-ai"
    tested = "1.19.5"
    inherits = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
    defaults: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD"), "1"
    )

    def tools(self, casting: Casting) -> tuple[str, ...]:
        tools = set(_granted(casting))
        if casting.reads_out:
            tools.add("read")
        if casting.skills:
            tools.add("skill")
        return tuple(sorted(tools))

    def loads(self, casting: Casting) -> str:
        if casting.isolated:
            return "your settings and AGENTS.md, and nothing of the repository's"
        return "your settings and AGENTS.md, and the repository's AGENTS.md or CLAUDE.md, skills and plugins"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        config, cache = _folder(env, "XDG_CONFIG_HOME", ".config"), _folder(env, "XDG_CACHE_HOME", ".cache")
        own = (_data(env), _folder(env, "XDG_STATE_HOME", ".local/state"))
        return Footprint(
            state=(*own, config, cache),
            private=tuple(path for folder in own for pattern in HISTORY for path in folder.glob(pattern)),
            settings={config: None, config / ".gitignore": IGNORED, cache: None, cache / "bin": None},
            transcripts=_data(env) / "gatewright",
            mutable=MUTABLE,
            needed=NEEDED,
            trimmed={
                **dict.fromkeys(_settings_files(env), _settings_copy),
                _data(env) / "mcp-auth.json": _server_logins,
            },
            readable=(
                *(Path(env[name]) for name in self.inherits if env.get(name)),
                *(home(env) / name for name in BORROWED),
            ),
        )

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        logins = read_json(_data(env) / "auth.json")
        return find(env, _users_settings(env), logins, _folder(env, "XDG_CACHE_HOME", ".cache") / "models.json")

    def skill_folders(self, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
        borrowed = [".claude/skills", ".agents/skills"]
        own = _folder(env, "XDG_CONFIG_HOME", ".config") / "skills"
        return [own, *(home(env) / folder for folder in borrowed)], borrowed

    def mcp_settings(self, env: Mapping[str, str]) -> Json:
        folders = [*(file.parent for file in _settings_files(env)), self.checkout]  # the last is for the variable's
        return {
            name: _with_whole_paths(server, folder, home(env))
            for each, folder in zip(_users_settings(env), folders, strict=True)
            for name, server in table_in(each, "mcp").items()
        }

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        for file in (self.checkout / "opencode.json", self.checkout / "opencode.jsonc"):
            if "baseURL" in str(read_json(file).get("provider")):
                yield file, "OPENCODE_CONFIG", str(file)

    def login(self, env: Mapping[str, str]) -> str | None:
        if key := next((name for name, value in env.items() if name.endswith("_API_KEY") and value), None):
            return key
        # Its settings may hold a key, or name a local model that needs none.
        return "your login" if (_data(env) / "auth.json").exists() else ""

    def how_to_log_in(self) -> str:
        return (
            "Check the account's credit and its login (`opencode auth login`). To use an API key instead, name the "
            f'provider\'s, as in pass_env = ["ANTHROPIC_API_KEY"], under [harnesses.{self.name}] in gatewright.toml.'
        )

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        workspace, scratch = surroundings.workspace, surroundings.scratch
        # Whatever it is told, it runs the plugins of the folder that it starts in, and reads each AGENTS.md below that.
        start = _empty_repository(scratch / "start") if request.isolated else workspace
        inside = scratch if request.ephemeral else _data(surroundings.env) / "gatewright"
        kept = surroundings.transcripts or inside
        database = (scratch if request.ephemeral else kept) / f"{uuid.uuid4().hex}.db"
        database.parent.mkdir(parents=True, exist_ok=True)
        earlier, _, session = (request.continues or "").partition(":")
        if session:
            _fork(kept / f"{Path(earlier).name}.db", database, start)
        prune(kept)
        model = self.model(request)
        options = {"--dir": str(start), "--model": model, "--variant": request.effort, "--session": session}
        config = _config(request, surroundings, start)
        config["mcp"] = {name: {"enabled": name in request.mcp} for name in self.mcp_settings(surroundings.env)}
        chosen = [provider.title for provider in self.providers(surroundings.env)]
        if "opencode" not in (*chosen, (model or "").partition("/")[0]):
            config["provider"] = {"opencode": {"whitelist": ["none"]}}  # or it falls back to its free hosted models
        env = {
            CONFIG: json.dumps(_merged(self._own_config(surroundings.env), config)),
            "OPENCODE_DB": str(inside / database.name),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",  # or it starts the repository's MCP servers, and edits its files
            OFFLINE: "true",
        }
        preface = ELSEWHERE.format(workspace) if request.isolated and request.capabilities else ""
        return Invocation(
            arguments=[*HEADLESS, *(word for option, value in options.items() if value for word in (option, value))],
            stdin=encodable(preface + asking_for_result(request)),
            stream=OpenCodeStream(workspace, database, model or "", saved=not request.ephemeral),
            env=env,
        )

    def _own_config(self, env: Mapping[str, str]) -> Json:
        if (config := parse_object(env.get(CONFIG) or "{}")) is None:
            raise GatewrightError(
                f"{CONFIG} is not a JSON object.",
                f"Correct it under [harnesses.{self.name}] in gatewright.toml. It may have no comments.",
            )
        return config


def _settings_files(env: Mapping[str, str]) -> list[Path]:
    folders = [_folder(env, "XDG_CONFIG_HOME", ".config"), *map(Path, filter(None, [env.get("OPENCODE_CONFIG_DIR")]))]
    files = [each / name for each in folders for name in ("config.json", "opencode.json", "opencode.jsonc")]
    return [*files, *map(Path, filter(None, [env.get("OPENCODE_CONFIG")]))]


def _users_settings(env: Mapping[str, str]) -> list[Json]:
    return [*map(read_json, _settings_files(env)), parse_object(env.get(CONFIG, "")) or {}]


def _with_whole_paths(settings: object, folder: Path, users_home: Path) -> object:
    """Return the settings with an absolute path in each {file:PATH}. `folder` is where they were read."""

    def whole(reference: re.Match[str]) -> str:
        start = users_home if reference["home"] else folder
        return f"{{file:{json.dumps(str(start))[1:-1]}/{reference['path']}}}"

    return json.loads(re.sub(r'\{file:(?P<home>~/)?(?P<path>[^/}"][^}"]*)\}', whole, json.dumps(settings)))


def _settings_copy(text: str, servers: Collection[str]) -> str:
    return json_copy(text, lambda settings: with_only(settings, "mcp", servers))


def _server_logins(text: str, servers: Collection[str]) -> str | None:
    """Return no logins, unless one of the step's servers has one. It could not renew that in a copy."""
    return None if any(name in servers for name in parse_object(text) or ()) else "{}\n"


def _config(request: Request, surroundings: Surroundings, start: Path) -> Json:
    workspace = surroundings.workspace
    # An agent's rules come after all others, so that no setting of the user's can widen them.
    rules = _rules(request, workspace, start)
    delegates = {"task": {"*": "deny", SUB_AGENT: "allow"}} if "task" in _granted(request) else {}
    guides = [workspace / name for name in ("AGENTS.md", "CLAUDE.md") if not request.isolated]
    return {
        "agent": {
            AGENT: {"mode": "primary", "permission": rules | delegates},
            SUB_AGENT: {"mode": "subagent", "description": "Does one part of the work", "permission": rules},
        },
        "instructions": [str(guide) for guide in guides if guide.is_file()][:1],
        "shell": str(_shell(surroundings.scratch / "bash", start, workspace)),
        **dict.fromkeys(("snapshot", "formatter", "lsp"), False),
    }


def _granted(casting: Casting) -> set[str]:
    return {tool for capability in casting.capabilities for tool in TOOLS.get(capability, ())}


def _rules(request: Request, workspace: Path, start: Path) -> Json:
    """Return the permission rules. Of the rules that match, the last counts."""
    granted = _granted(request)

    def files(in_workspace: bool, in_out: bool) -> Json | str:
        folders = {os.path.relpath(workspace, start): in_workspace, os.path.relpath(request.out, start): in_out}
        by_depth = sorted(folders.items(), key=lambda folder: len(folder[0]))
        rules = {f"{path}/*".removeprefix("./"): "allow" if allowed else "deny" for path, allowed in by_depth}
        return {"*": "deny", **rules} if in_workspace or in_out else "deny"

    reachable = {f"{folder}/*": "allow" for folder in (workspace, request.out)}
    return {
        "*": "deny",
        **dict.fromkeys(sorted(granted - {"read", "edit", "task"}), "allow"),
        **{f"{name.replace('.', '_')}_*": "allow" for name in request.mcp},
        "read": files("read" in granted, request.reads_out),
        "edit": files("edit-files" in request.capabilities, "edit" in granted),
        "skill": {"*": "deny", **dict.fromkeys(request.skills, "allow")},
        # It holds commands to this too, but only by their arguments, which hinders and does not confine.
        "external_directory": "allow" if "bash" in granted else {"*": "deny", **reachable},
        "doom_loop": "allow",  # a refusal would end the turn, at the third like call
    }


def _empty_repository(folder: Path) -> Path:
    """Make an empty repository to start in.

    OpenCode looks for settings in each folder above, as far as a repository's root.
    """
    for name in ("objects", "refs"):
        (folder / ".git" / name).mkdir(parents=True, exist_ok=True)
    (folder / ".git/HEAD").write_text("ref: refs/heads/main\n")
    return folder


def _shell(path: Path, start: Path, workspace: Path) -> Path:
    """Write the shell through which commands start in the workspace, where they may install packages."""
    enter = f"if [ . -ef {shlex.quote(str(start))} ]; then cd {shlex.quote(str(workspace))} || exit; fi"
    path.write_text(f'#!/bin/sh\nunset {OFFLINE}\n{enter}\nexec bash "$@"\n', encoding="utf-8")
    path.chmod(0o700)
    return path


def _fork(earlier: Path, database: Path, start: Path) -> None:
    """Copy a conversation, since OpenCode's own `--fork` works on in the original's folder.

    If there is no copy, it says that it has no such session.
    """
    try:
        with closing(_open(earlier)) as original, closing(sqlite3.connect(database)) as copy:
            _limit(copy)
            original.execute("VACUUM INTO ?", [str(database)])
            copy.execute("UPDATE session SET directory = ?", [str(start)])
            copy.execute("DELETE FROM event")  # these have been counted
            copy.commit()
    except (OSError, sqlite3.Error):
        database.unlink(missing_ok=True)


def _open(database: Path) -> sqlite3.Connection:
    """Open the database safely.

    An agent can write here: a link must not lead to the journal, nor a pipe hold the engine up.
    """
    if database.is_symlink() or not database.is_file():
        raise FileNotFoundError(database)
    return _limit(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=0, check_same_thread=False))


def _limit(connection: sqlite3.Connection) -> sqlite3.Connection:
    deadline = time.monotonic() + LONGEST_QUERY
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    return connection


def _merged(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours


def _data(env: Mapping[str, str]) -> Path:
    return _folder(env, "XDG_DATA_HOME", ".local/share")


def _folder(env: Mapping[str, str], variable: str, default: str) -> Path:
    return Path(env.get(variable) or home(env) / default) / "opencode"


class OpenCodeStream(EventStream):
    def __init__(self, workspace: Path, database: Path, model: str = "", *, saved: bool = True) -> None:
        super().__init__(OpenCode.title, workspace)
        self.model = model
        self._meter = Meter(None)
        self._database = database
        self._connection: sqlite3.Connection | None = None
        self._row = 0  # the last event that was read from it
        self._saved = saved
        self._text = ""
        self._models: dict[str, str] = {}  # by message
        self._begun: set[str] = set()  # the responses, which both sources tell of
        self._refusals: list[str] = []  # since the last of those
        self._refused_at = 0.0

    def handle(self, event: Json) -> list[str]:
        match event:
            case {"type": "step_start", "sessionID": str(session), "part": part}:
                self._text, self.conclusion = "", None
                self.conversation = f"{self._database.stem}:{session}" if self._saved else None
                self._note(part)
            case {"type": "text", "part": {"text": str(text)}}:
                self._text = text
                return [self.say(text)]
            case {"type": "tool_use", "part": part}:
                error = part["state"].get("error")
                is_refused = bool(REFUSED.search(str(error or part["state"]["input"].get("error"))))
                return [self._begin(part), self.end_call(part["id"], error, is_refused=is_refused)]
            case {"type": "step_finish", "part": part}:
                self.poll()  # for the model's name
                self._note(part)
                reply = read_last_message(self._text)
                # Prose may be the summary of a full context, after which it goes on.
                if part["reason"] == "stop" and self._text and reply.summary != self.said:
                    return self.conclude(reply)
            case {"type": "error", "error": {"name": "ContextOverflowError"}}:
                self.expected_code = 1  # even if it recovers
                return ["[Its context is full]"]
            case {"type": "error", "error": error} if not self.conclusion:
                return self.conclude(self._failure(error))
        return []

    def without_result(self) -> Reply:
        return Reply("finished", summary=self.said) if self.usage.turns else super().without_result()

    def read_error(self, line: str) -> None:
        if "Session not found" in line and not self._begun:
            self.give_up(self.failed("forgotten", "Session not found"))
        elif (unknown := NO_MODEL.search(line)) and not self._begun:
            self.give_up(self.failed("not-logged-in", unknown[1]))
        elif NO_PROVIDER.search(line) and not self._begun:
            self.give_up(self.failed("not-logged-in", "it has no login to any provider"))
        elif retried := RETRIED.search(line):
            self.poll()  # so that an earlier response does not pass for a recovery
            reason = retried[1].strip('"').removeprefix("AI_APICallError: ")
            self._refusals.append(reason)
            self._refused_at, self.action = time.monotonic(), f"Retrying after: {reason}"
            # Only its last word has the time of a reset. An agent with work in hand is left to outlast an outage.
            failure = _sign(reason)
            if failure == "no-credit" or (failure != "usage-limit" and len(self._refusals) >= 3 and not self._begun):
                self._stop_retrying()

    def poll(self) -> None:
        for row, data in self._news():
            self._row = row
            with suppress(AttributeError, LookupError, TypeError):
                self._take_in(parse_object(data))
        if self._refusals and not self.in_tool_call and time.monotonic() - self._refused_at > LONGEST_RETRY:
            self._stop_retrying()

    def _news(self) -> list[tuple[int, str]]:
        try:
            # A reader could be in the way while it makes its tables.
            if self._begun and not self._connection:
                self._connection = _open(self._database)
                weakref.finalize(self, self._connection.close)
            query = "SELECT rowid, data FROM event WHERE rowid > ? ORDER BY rowid"
            return _limit(self._connection).execute(query, [self._row]).fetchall() if self._connection else []
        except (OSError, sqlite3.Error):  # it is busy, or another version's, and standard output has the most of it
            return []

    def _stop_retrying(self) -> None:
        if not self.conclusion:
            self.give_up(self.failed(_sign(self._refusals[-1]) or "overloaded", self._refusals[-1]))

    def _take_in(self, event: Json | None) -> None:
        match event:
            case {"info": {"role": "assistant", "id": str(message), "providerID": provider, "modelID": model}}:
                self._models[message] = one_line(str(model))
                self.model = self.model or one_line(f"{provider}/{model}")
            case {"part": part}:
                self._count_helper(part)
                self._note(part)

    def _count_helper(self, part: Json) -> None:
        """Count a sub-agent. A call that was refused has no session."""
        match part:
            case {"tool": "task", "state": {"status": status, "metadata": {"sessionId": str(session)}}}:
                self.helpers.begin(session)
                if status != "running":
                    self.helpers.end(session)

    def _note(self, part: Json) -> None:
        match part:
            case {"type": "step-start", "id": str(response)} if response not in self._begun:
                self._begun.add(response)
                self._refusals.clear()
            case {"type": "step-finish", "id": str(response), "tokens": tokens}:
                model = self._models.get(part["messageID"]) or self.model.partition("/")[2] or "unknown"
                output, cache = count(tokens["output"]) + count(tokens.get("reasoning")), tokens["cache"]
                usd = figure(part.get("cost")) or None  # it says 0 of a subscription, and of a model without a price
                share = Share(model, count(tokens["input"]), output, count(cache["read"]), count(cache["write"]), usd)
                self.usage = self._meter.note(response, share)
            # A sub-agent's own calls are seen, so that its silence counts as any other.
            case {"type": "tool", "tool": tool, "state": {"status": "running"}} if tool != "task":
                self._begin(part)
            case {"type": "tool", "state": {"status": "completed" | "error"}}:
                self.end_call(part["id"])

    def _begin(self, part: Json) -> str:
        given = part["state"]["input"]
        return self.begin_call(part["id"], part["tool"], next((str(given[k]) for k in SUBJECTS if k in given), ""))

    def _failure(self, error: Json) -> Reply:
        data = error.get("data") or {}
        reason, body = str(data.get("message") or error["name"]), str(data.get("responseBody") or "")
        failure = _sign(f"{error['name']} {reason} {body}") or failure_of(data.get("statusCode"))
        match parse_object(body):
            case {"error": {"resets_at": resets_at}} if failure == "usage-limit":
                return self.failed(failure, reason, figure(resets_at))
        return self.failed(failure, reason)


def _sign(text: str) -> Failure | None:
    return next((failure for failure, sign in SIGNS.items() if re.search(sign, text, re.IGNORECASE)), None)


# Finding the providers that a user of OpenCode has set up: by a login, by a key, or in its settings


def find(env: Mapping[str, str], settings: Iterable[Json], logins: Json, model_list: Path) -> list[Provider]:
    tables: Json = {}
    names = [*logins, *(_owner(name) for name in env if name.endswith("_API_KEY") and env[name])]
    for each in settings:
        tables |= each["provider"] if isinstance(each.get("provider"), dict) else {}
        names.append(str(each.get("model", "")).rpartition("/")[0].partition("/")[0])
    names = list(filter(None, dict.fromkeys([*names, *tables])))
    listed = read_json(model_list) if set(names) - set(HOSTS) else {}
    found = [_provider(name, env, str(tables.get(name)), listed.get(name)) for name in names]
    gateways = base.hosts_in(map(env.get, GATEWAYS))
    return [*filter(None, found), *(Provider(f"the gateway {host}", (host,), GATEWAYS) for host in gateways)]


def _owner(key: str) -> str:
    return OTHER_KEYS.get(key, key.removesuffix("_API_KEY").lower())


def _provider(name: str, env: Mapping[str, str], table: str, listing: object) -> Provider | None:
    """`table` is the text of its settings, where any value may be an address or name a variable or a file."""
    variables = tuple(re.findall(r"\{env:(\w+)\}", table))
    files = tuple(Path(path).expanduser() for path in re.findall(r"\{file:([/~][^}]*)\}", table))
    if name == "amazon-bedrock":
        region = re.search(r"'region': '([\w-]+)'", table)
        usual = base.amazon({**env, "AWS_REGION": region[1]} if region else env)
    elif name.startswith("google-vertex"):
        usual = base.google(env)
    elif name == "azure":
        usual = base.microsoft(env.get("AZURE_RESOURCE_NAME", ""), "AZURE_RESOURCE_NAME")
    else:
        usual = Provider(name, HOSTS.get(name) or base.hosts_in([isinstance(listing, dict) and listing.get("api")]))
    hosts = (*usual.hosts, *base.hosts_in([table]))
    if not (hosts or variables):
        return None
    return Provider(usual.title, hosts, (*usual.variables, *variables), (*usual.readable, *files))
