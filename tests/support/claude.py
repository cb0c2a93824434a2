"""The pinned Claude Code CLI, pointed at a scripted model server. No other copy is ever run."""

import json
from pathlib import Path

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.process.environment import child_environment
from tests.support.clients import KEY, client
from tests.support.git import make_repo
from tests.support.processes import make_launch, make_request


def claude_settings(server, scratch, **env):
    """The fields of [harnesses.claude]. The CLI gets a HOME and a temporary folder of its own under `scratch`."""
    home, temporary = scratch / "claude-home", scratch / "claude-tmp"
    for folder in (home, temporary):
        folder.mkdir(parents=True, exist_ok=True)
    defaults = {
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "CLAUDE_CODE_TMPDIR": str(temporary),
        "SHELL": "/bin/bash",
    }
    return {"executable": client("claude", scratch).executable(), "env": defaults | env}


def kept_sessions(scratch):
    """The CLI's session files under `scratch`, or where the sandbox keeps them, by id."""
    sandboxed = Path.home().glob(".local/state/gatewright/*/transcripts/*/claude/*/*.jsonl")
    return {file.stem: file for file in (*scratch.glob("claude-home/.claude/projects/*/*.jsonl"), *sandboxed)}


def claude_toml(server, scratch, **env):
    """The same, as a table to put at the end of gatewright.toml."""
    settings = claude_settings(server, scratch, **env)
    pairs = ", ".join(f"{name} = {json.dumps(value)}" for name, value in settings["env"].items())
    return f"[harnesses.claude]\nexecutable = {json.dumps(settings['executable'])}\nenv = {{ {pairs} }}\n"


class Claude:
    """A workspace to dispatch it in. Those with the same `scratch` have the same HOME."""

    def __init__(self, root, server, scratch=None):
        self.root, self.server, self.scratch = root, server, scratch or root
        self.workspace = make_repo(root / "workspace", {"a.py": "x = 1\n"})
        self.launch = make_launch(root, env=child_environment(root / "checkout", self.workspace, ()))
        self.env, self.usages, self.actions = {}, [], []
        self.watcher = Watcher(self.usages.append, self.actions.append)

    def run(self, *steps, **request):
        self.server.add(*steps)
        config = HarnessConfig(**claude_settings(self.server, self.scratch, **self.env))
        harness = load_harness("claude", config, self.root / "checkout")
        return dispatch(harness, make_request(self.root, **request), self.launch, self.watcher)

    @property
    def first(self):
        return self.server.requests[0]

    @property
    def failures(self):
        return [bool(result.get("is_error")) for result in self.server.requests[-1].tool_results]
