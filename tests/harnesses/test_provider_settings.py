"""Which provider a harness is given, and whether it is new enough. A script stands in for each CLI."""

import json
import re

import pytest

import gatewright
from gatewright.events.config import HarnessConfig
from gatewright.harnesses.registry import load_harness
from tests.support.git import write

GATEWAY = {"ANTHROPIC_BASE_URL": "https://gateway.example.com", "ANTHROPIC_AUTH_TOKEN": "token"}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
ACCOUNT = {"AWS_SECRET_ACCESS_KEY": "secret"}


@pytest.mark.parametrize(
    ("name", "carried", "kept_back"),
    [
        ("claude", {}, {"ANTHROPIC_API_KEY": "key", **ACCOUNT}),
        ("claude", {}, {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": "https://api.anthropic.com"}),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "0", **ACCOUNT}),
        ("claude", GATEWAY, ACCOUNT),
        ("claude", BEDROCK | ACCOUNT, {"GITHUB_TOKEN": "token"}),
        ("claude", BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": "key"}, ACCOUNT),
        ("claude", {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "work"}, ACCOUNT),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "key"}, {"GEMINI_API_KEY": "key"}),
        ("codex", {}, GATEWAY | {"OPENAI_API_KEY": "key"}),
        ("opencode", {"OPENAI_BASE_URL": "https://gateway.example.com"}, {"OPENAI_API_KEY": "key"}),
    ],
)
def test_only_the_chosen_providers_variables_are_carried(monkeypatch, tmp_path, name, carried, kept_back):
    for variable, value in (carried | kept_back).items():
        monkeypatch.setenv(variable, value)
    assert load_harness(name, None, tmp_path).carried() == carried


def test_a_gateways_token_does_not_follow_the_harness_to_another_address(monkeypatch, tmp_path):
    for variable, value in GATEWAY.items():
        monkeypatch.setenv(variable, value)
    config = HarnessConfig(env={"ANTHROPIC_BASE_URL": "https://other.example.com"})
    assert load_harness("claude", config, tmp_path).carried() == {}


def test_opencodes_providers_are_read_from_settings_with_comments(home, tmp_path):
    options = json.dumps({"options": {"baseURL": "http://localhost:11434/v1", "apiKey": "{env:LOCAL_KEY}"}})
    files = {
        ".config/opencode/opencode.jsonc": f'\ufeff{{ // mine\r\n"provider": {{"local": {options},}},}}',
        ".local/share/opencode/auth.json": '{"rare": {}}',
        ".cache/opencode/models.json": '{"rare": {"api": "https://rare.example.com/v1"}, "unused": {"api": "https://b"}}',
    }
    write(home, files)
    found = load_harness("opencode", None, tmp_path).providers({"HOME": str(home)})
    assert [(each.hosts, each.variables) for each in found] == [
        (("rare.example.com:443",), ()),
        (("localhost:11434",), ("LOCAL_KEY",)),
    ]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("claude", "2.1.99 (Claude Code)", "2.1.248 (Claude Code)"), ("codex", "codex-cli 0.99.0", "codex-cli 1.0.0")],
)
@pytest.mark.parametrize("sandbox", ["off", "auto"])
def test_a_critics_cli_that_is_too_old_is_refused_before_anything_is_paid(project, tmp_path, name, old, new, sandbox):
    program = tmp_path / name
    project.configure(
        f'sandbox = "{sandbox}"', f'[roles.critic]\nharness = "{name}"\n[harnesses.{name}]\nexecutable = "{program}"'
    )
    program.write_text(f"#!/bin/sh\necho '{old}'")
    program.chmod(0o755)
    with pytest.raises(gatewright.GatewrightError, match=r"\.99.* is too old(.|\n)*npm install"):
        project.start()
    program.write_text(f"#!/bin/sh\necho '{new}'")
    assert project.start().status().spent.dispatches == 0


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_ENDPOINT", "NODE_USE_SYSTEM_CA", "ANTHROPIC_BEDROCK_BASE_URL"])
def test_another_variable_of_the_harness_does_not_drop_the_cloud(monkeypatch, tmp_path, name):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    harness = load_harness("claude", HarnessConfig(env={name: "https://other.example.com"}), tmp_path)
    assert harness.environment({})["CLAUDE_CODE_USE_BEDROCK"] == "1"


@pytest.mark.parametrize(
    ("name", "file", "text", "variable"),
    [
        ("claude", ".claude/settings.local.json", json.dumps({"env": GATEWAY}), "ANTHROPIC_BASE_URL"),
        ("claude", ".claude/settings.json", json.dumps({"env": BEDROCK}), "CLAUDE_CODE_USE_BEDROCK"),
        ("gemini", ".gemini/.env", "GOOGLE_GENAI_USE_VERTEXAI=true", "GOOGLE_GENAI_USE_VERTEXAI"),
        ("opencode", "opencode.json", '{"provider": {"a": {"options": {"baseURL": "https://a"}}}}', "OPENCODE_CONFIG"),
    ],
)
def test_a_provider_that_only_the_checkout_chooses_is_refused_by_name(project, monkeypatch, name, file, text, variable):
    write(project.root, {file: text})
    project.configure(tables=f'[harnesses.{name}]\nexecutable = "/bin/true"')
    with pytest.raises(gatewright.GatewrightError, match=f"{file} chooses where") as refusal:
        project.start(harness=name)
    monkeypatch.setenv(variable, re.search(f"export {variable}=(\\S+)", str(refusal.value))[1])
    assert project.start(harness=name).status().spent.dispatches == 0


def test_claude_code_is_given_its_users_imports_and_login_script(home, tmp_path):
    files = {".claude/CLAUDE.md": "@~/notes/a.md @nobody", "notes/a.md": "@b.md", "notes/b.md": "@a.md", "key.sh": ""}
    write(home, files | {".claude/settings.json": json.dumps({"apiKeyHelper": "sh ~/key.sh"}), "notes/c.md": ""})
    readable = load_harness("claude", None, tmp_path).footprint({"HOME": str(home)}).readable
    assert set(readable) == {home / name for name in (*files, ".claude.json")}
