"""Which agents get the user's skills and MCP servers, what is refused, and what a server's settings say."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.harnesses.mcp import read_server
from gatewright.harnesses.registry import load_harness
from tests.support.git import write


@pytest.fixture
def extras(project, home):
    """Returns what each agent would be given under these tables. The CLIs are stand-ins that never get a task."""
    account = {"mcpServers": {"postgres": {}}, "projects": {str(project.root): {"mcpServers": {"here": {}}}}}
    write(home, {".claude.json": json.dumps(account), ".claude/skills/migrations/SKILL.md": "", "cli": "#!/bin/sh\n"})
    write(project.root, {".claude/skills/ours/SKILL.md": "", ".mcp.json": '{"mcpServers": {"theirs": {}}}'})
    (home / "cli").chmod(0o755)
    clis = "".join(f'\n[harnesses.{name}]\nexecutable = "{home}/cli"' for name in ("gemini", "claude"))

    def plan(tables, harness="claude", of_claude=""):
        project.configure(tables=f"{tables}{clis}\n{of_claude}")
        steps = gatewright.dry_run("goal", cwd=project.root, harness=harness).steps
        return {step.node: [tool for tool in step.tools if " " in tool] for step in steps if step.harness}

    return plan


def test_tables_add_up_and_a_tier_gives_a_critic_nothing(extras):
    tiers = "".join(f'[tiers.{tier}]\nmcp = ["postgres"]\n' for tier in ("frontier", "strong", "fast"))
    assert extras(f'{tiers}[roles.builder]\nskills = ["migrations", "ours"]\n[nodes.builder]\nmcp = ["here"]') == {
        "builder": ["the skill migrations", "the skill ours", "the MCP server here", "the MCP server postgres"],
        "critic": [],
    }


@pytest.mark.parametrize(
    ("tables", "options", "said"),
    [
        ('[roles.builder]\nskills = ["migration"]', {}, 'no skill named .* Did you mean "migrations"'),
        ('[roles.critic]\nskills = ["ours"]', {}, "no skill named 'ours'. It has: migrations"),
        ('[roles.builder]\nmcp = ["theirs"]', {}, "no MCP server named 'theirs'"),
        ('[roles.builder]\nskills = ["migrations"]', {"harness": "scripted"}, "scripted cannot be given `skills`"),
        ('[roles.builder]\nmcp = ["here"]', {"of_claude": 'fallback = "scripted"'}, "scripted cannot be given `mcp`"),
        ('[roles.critic]\nmcp = ["here"]', {"harness": "gemini"}, "cannot give a critic"),
        ('[roles.builder]\nmcp = ["a,b"]', {}, "a name of letters"),
    ],
)
def test_what_a_harness_lacks_is_refused_at_the_start(extras, tables, options, said):
    with pytest.raises(GatewrightError, match=said):
        extras(tables, **options)


def test_a_servers_hosts_and_secrets_are_found_in_its_arguments_and_variables():
    settings = {
        "command": "db-server",
        "args": ["postgres://me:${DB_PASS}@db.example.com/app", "--api-key", "made-up-key-1", "--mode", "read-only"],
        "env": {"CACHE": "${CACHE_URL:-redis://localhost}", "DATA": "${HOME}/data"},
    }
    server = read_server(settings, {"DB_PASS": "made-up-password", "HOME": "/home/me", "UNNAMED": "x"})
    assert set(map(str, server.hosts())) == {"db.example.com:5432", "localhost:6379"}
    assert {secret for _, secrets in server.secrets() for secret in secrets} == {"made-up-password", "made-up-key-1"}
    assert server.variables == {"DB_PASS": "made-up-password"}


@pytest.mark.parametrize(
    "path", ["./keys/db", "keys/db", "~/.config/opencode/keys/db", "HOME/.config/opencode/keys/db"]
)
def test_a_key_that_opencode_reads_from_a_file_is_a_secret(home, tmp_path, path):
    headers = {"Authorization": f"Bearer {{file:{path.replace('HOME', str(home))}}}", "Other": "{file:missing}"}
    settings = {"mcp": {"db": {"url": "https://db.example.com", "headers": headers}}}
    write(home / ".config/opencode", {"opencode.json": json.dumps(settings), "keys/db": "made-up-$KEY-1\n"})
    server = load_harness("opencode", None, tmp_path).mcp_servers(["db"])["db"]
    assert {secret for _, secrets in server.secrets() for secret in secrets} == {"made-up-$KEY-1"}
