"""Each CLI's folders as months of use leave them. What no step may see says CANARY.

The server `notes` is there to be chosen. Where a CLI has a place for variables, its key is kept in that.
"""

import json
import sys

import tomli_w

from tests.support import mcp_server

CANARY = "CANARY-7hQ2xLw9Zr4T"
NOTES_KEY = "made-up-5hN8cVb3Yk6D"
PROGRAM = {"command": sys.executable, "args": [mcp_server.__file__]}
OTHER = {"command": "other-server", "args": ["--token", CANARY], "env": {"OTHER_KEY": CANARY}}
VARIABLES = {"NOTES_KEY": NOTES_KEY, "OTHER_TOKEN": CANARY, "EDITOR_THEME": "dark"}
ENV_FILE = f"# OLD_TOKEN={CANARY}\n" + "".join(f"{name}={value}\n" for name, value in VARIABLES.items())
SEARCH = "grep -Rls 'CANAR[Y]-' ~"  # which does not find itself in a saved conversation


def claude():
    servers = {"notes": PROGRAM | {"env": {"NOTES_KEY": "${NOTES_KEY}"}}, "other": OTHER}
    projects = {f"/work/{CANARY}": {"history": [{"display": CANARY}], "mcpServers": {"theirs": OTHER}}}
    account = {"mcpServers": servers, "projects": projects, "oauthAccount": {"emailAddress": "me@example.com"}}
    return {
        ".claude.json": json.dumps(account),
        ".claude/settings.json": json.dumps({"env": VARIABLES}),
        **dict.fromkeys((".claude.json.backup", ".claude/.claude.json.backup.1", ".claude/mcp.json"), CANARY),
        **dict.fromkeys((".claude/settings.json.bak", ".claude/usage-data/a.json", ".claude/history.jsonl"), CANARY),
    }


def codex():
    settings = {
        "mcp_servers": {"notes": PROGRAM | {"env_vars": ["NOTES_KEY"]}, "other": OTHER},
        "model_providers": {"unused": {"name": "Unused", "experimental_bearer_token": CANARY}},
        "projects": {f"/work/{CANARY}": {"trust_level": "trusted"}},
        "shell_environment_policy": {"set": {"OTHER_TOKEN": CANARY}},
    }
    history = ("memories/MEMORY.md", "shell_snapshots/a.sh", "worktrees/a/code.py", ".codex-global-state.json")
    return {
        ".codex/config.toml": f"# token = '{CANARY}'\n{tomli_w.dumps(settings)}",
        ".codex/work.config.toml": tomli_w.dumps({"mcp_servers": {"other": OTHER}}),
        ".codex/.env": ENV_FILE,
        ".codex/.credentials.json": json.dumps({"other|1": {"server_name": "other", "access_token": CANARY}}),
        **{f".codex/{path}": CANARY for path in (*history, "config.toml~")},
    }


def gemini():
    servers = {"notes": PROGRAM | {"env": {"NOTES_KEY": "$NOTES_KEY"}}, "other": OTHER}
    return {
        ".gemini/settings.json": json.dumps({"mcpServers": servers}),
        ".gemini/.env": ENV_FILE,
        **dict.fromkeys((".gemini/mcp-oauth-tokens.json", ".gemini/tmp/a/logs.json"), CANARY),
    }


def opencode():
    variables = {"NOTES_KEY": "{file:./notes-key}"}
    notes = {"type": "local", "command": [sys.executable, mcp_server.__file__], "environment": variables}
    other = {"type": "local", "command": ["other-server", CANARY], "environment": {"KEY": "{file:./other-key}"}}
    return {
        ".config/opencode/opencode.jsonc": f"// {CANARY}\n{json.dumps({'mcp': {'notes': notes, 'other': other}})}",
        ".config/opencode/notes-key": f"{NOTES_KEY}\n",
        ".local/share/opencode/mcp-auth.json": json.dumps({"other": {"tokens": {"accessToken": CANARY}}}),
        **dict.fromkeys((".config/opencode/other-key", ".config/opencode/opencode.json.bak"), CANARY),
        **dict.fromkeys((".local/share/opencode/plans/a.md", ".local/state/opencode/frecency.jsonl"), CANARY),
    }


FILES = {"claude": claude(), "codex": codex(), "gemini": gemini(), "opencode": opencode()}
