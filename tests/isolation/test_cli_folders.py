"""What a step finds of a CLI's own folders. A shell script stands in for the CLI, in the real sandbox."""

import json
import threading
import tomllib

import pytest

from gatewright.assembly.states import open_store
from gatewright.events.config import Config, HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.isolation import steps
from gatewright.process.environment import child_environment
from gatewright.process.run import Launch
from tests.support.cli_folders import CANARY, FILES, NOTES_KEY, SEARCH
from tests.support.git import write
from tests.support.processes import make_request

pytestmark = pytest.mark.sandbox


@pytest.fixture
def act(project, tmp_path):
    """Runs a script in HOME as a command that wraps the CLI, and returns what it printed."""

    def act(name, script, sandbox="required", over_acp=False, **settings):
        store = open_store(project.root)
        with store.pools.acquire("writer") as workspace:
            env = child_environment(project.root, workspace.path, ())
            confined, env = steps.in_workspace(Config(sandbox=sandbox), store.repo, workspace, env)
            launch = Launch(workspace.path, env, tmp_path / "log", 60, threading.Event(), sandbox=confined)
            words = ("sh", "-c", f"cd; {script}; true")
            config = HarnessConfig(**{"acp" if over_acp else "command": words}, kind=name, **settings)
            request = make_request(tmp_path, out=workspace.out)
            reply = dispatch(load_harness(name, config, project.root), request, launch, Watcher())
        return reply.problem or reply.summary

    return act


@pytest.mark.parametrize("linked", [False, True], ids=["plain", "linked"])
@pytest.mark.parametrize("name", FILES)
def test_it_finds_no_servers_key_and_no_history_and_changes_nothing(act, home, name, linked):
    files = FILES[name]
    write(home / "dotfiles" if linked else home, files)
    for path in files if linked else ():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).symlink_to(home / "dotfiles" / path)
    found = act(name, f"{SEARCH}; grep -Rls {NOTES_KEY} ~", sandbox="off")
    assert all(path in found for path in files)
    assert act(name, f"{SEARCH}; grep -Rls {NOTES_KEY[:-1]}[D] ~; for f in {' '.join(files)}; do echo > $f; done") == ""
    assert {path: (home / path).read_text() for path in files} == files
    assert {(home / path).is_symlink() for path in files} == {linked}


@pytest.mark.parametrize("name", ["codex", "opencode"])
def test_nor_over_acp(act, home, name):
    write(home, FILES[name] | {".config/opencode/AGENTS.md": "Read ./style.txt", ".config/opencode/style.txt": "Brief"})
    said = act(name, f"echo found: $({SEARCH}) $(cat .config/opencode/style.txt 2> /dev/null).", over_acp=True)
    assert ("found: Brief." if name == "opencode" else "found: .") in said


@pytest.mark.parametrize(("name", "variable"), [("claude", "CLAUDE_CONFIG_DIR"), ("gemini", "GEMINI_CLI_HOME")])
def test_nor_in_a_folder_that_its_variable_names(act, home, name, variable):
    write(home / "moved", {path.removeprefix(".claude/"): text for path, text in FILES[name].items()})
    said = act(name, f"{SEARCH}; cat moved/settings.json moved/.gemini/.env", env={variable: str(home / "moved")})
    assert "EDITOR_THEME" in said and str(home) not in said


def test_claude_code_keeps_its_login_and_what_its_settings_and_instructions_name(act, home):
    hooks = {"Stop": [{"hooks": [{"command": 'sh ~/.claude/my-hooks/stop.sh "a, }"'}]}]}
    env = {"ANTHROPIC_AUTH_TOKEN": "made-up-token", "VAULT_TOKEN": "made-up-vault", "THEME": "dark"}
    settings = {"apiKeyHelper": "vault read -token $VAULT_TOKEN", "hooks": hooks, "env": env}
    account = {"primaryApiKey": "made-up-key", "hasCompletedOnboarding": True}
    needed = ("my-hooks/stop.sh", "status.py", "templates/a.txt", "output-styles/a.md", "shown/a", ".credentials.json")
    write(home / ".claude", dict.fromkeys(needed, "x") | {"skills/a/SKILL.md": "Fill in ~/.claude/templates/a.txt."})
    write(home, {".claude.json": json.dumps(account | {"githubRepoPaths": {"me/other": ["/work/other"]}})})
    (home / ".claude/settings.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(settings).encode()[:-1] + b",\r\n}")
    assert json.loads(act("claude", "cat .claude/settings.json")) == settings
    assert json.loads(act("claude", "cat .claude.json")) == account | {"env": {}}
    assert act("claude", f"cd .claude; cat {' '.join(needed)}", readable=("~/.claude/shown",)) == "x" * len(needed)


def test_codex_keeps_its_provider_with_its_key_and_this_checkouts_trust(act, home, project):
    config = f"""
model_provider = "ours"
model_instructions_file = "style.txt"
model_providers.ours = {{ base_url = "https://llm.example.com", env_key = "OUR_KEY" }}
projects."{project.root}".trust_level = "trusted"
"""
    variables = f'export OUR_KEY="made-up-key"\nOTHER_KEY={CANARY}\nLEVEL=debug\n'
    write(home / ".codex", {"config.toml": config, ".env": variables, "style.txt": "Be brief"})
    assert tomllib.loads(act("codex", "cat .codex/config.toml")) == tomllib.loads(config)
    assert act("codex", "cat .codex/.env .codex/style.txt") == 'export OUR_KEY="made-up-key"\nLEVEL=debug\nBe brief'


def test_a_login_may_be_a_link_and_an_unneeded_link_is_kept(act, home):
    write(home, {".codex/accounts/work.json": "login", "notes/a.txt": CANARY})
    (home / ".codex/auth.json").symlink_to("accounts/work.json")
    (home / ".codex/notes").symlink_to(home / "notes")
    assert act("codex", "cat .codex/auth.json .codex/notes/a.txt") == "login"
    assert "was deleted. It is back" in act("codex", "rm .codex/notes") and (home / ".codex/notes").is_symlink()


@pytest.mark.parametrize(("name", "path"), [("codex", ".codex/config.toml"), ("claude", ".claude.json")])
def test_a_file_that_cannot_be_trimmed_is_not_shown_unless_it_is_named(act, home, name, path):
    write(home, {path: f"{{ key = {CANARY}"})
    said = act(name, f"cat {path}")
    assert f"{home / path} cannot be read" in said and "readable = " in said and CANARY not in said
    assert CANARY in act(name, f"cat {path}", readable=(f"~/{path}",))
