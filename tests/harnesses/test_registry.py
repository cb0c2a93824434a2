"""Choosing a harness, and what Claude Code is started with. A shell script stands in for the CLI."""

import json
import os

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import detect_harness, load_harness
from tests.support.git import write
from tests.support.processes import make_launch, make_request


@pytest.fixture(autouse=True)
def only_our_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "checkout/bin"), str(tmp_path / "bin")]))


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)


def run(root, name, config=None, **request):
    harness = load_harness(name, config, root / "checkout")
    return dispatch(harness, make_request(root, **request), make_launch(root), Watcher())


def options(root, config=None, **request):
    script(root / "bin/claude", r"printf '%s\n' " + '"$@" > argv; env > env')
    run(root, "claude", config, **request)
    argv = (root / "workspace/argv").read_text().splitlines()
    return dict(zip(argv, [*argv[1:], None], strict=True))


@pytest.mark.parametrize(("name", "problem"), [("codx", "Did you mean codex"), ("mine", "not defined")])
def test_an_unknown_harness_is_refused_with_a_remedy(tmp_path, name, problem):
    with pytest.raises(GatewrightError, match=problem) as caught:
        load_harness(name, None, tmp_path)
    assert f"[harnesses.{name}]" in caught.value.remedy


@pytest.mark.parametrize(("name", "config"), [("claude", None), ("mine", HarnessConfig(command=("./agent",)))])
def test_a_missing_program_is_found_out_before_and_during_a_run(tmp_path, name, config):
    write(tmp_path, {"checkout/agent": "not executable"})
    with pytest.raises(GatewrightError, match="not found") as caught:
        load_harness(name, config, tmp_path / "checkout").require()
    assert f"[harnesses.{name}]" in caught.value.remedy
    reply = run(tmp_path, name, config)
    assert (reply.ending, reply.problem) == ("unavailable", str(caught.value))


def test_detecting_and_requiring_run_nothing_and_skip_the_checkout(tmp_path):
    script(tmp_path / "checkout/bin/claude", "")
    assert detect_harness(tmp_path / "checkout") is None
    script(tmp_path / "bin/claude", f": > {tmp_path}/ran")
    assert detect_harness(tmp_path / "checkout") == "claude"
    load_harness("claude", None, tmp_path / "checkout").require()
    assert not (tmp_path / "ran").exists()


def test_a_relative_program_is_the_checkouts_and_starts_in_the_workspace(tmp_path):
    script(tmp_path / "checkout/agent", "pwd")
    script(tmp_path / "workspace/agent", "echo rewritten by a builder")
    assert run(tmp_path, "mine", HarnessConfig(command=("./agent",))).summary == str(tmp_path / "workspace")


@pytest.mark.parametrize(
    ("fields", "model"),
    [
        ({"model": "mine", "pins": {"claude-code": "pinned"}, "tier": "fast"}, "mine"),
        ({"pins": {"claude-code": "pinned"}, "tier": "fast"}, "pinned"),
        ({"pins": {"codex": "other"}, "tier": "fast"}, "configured"),
        ({"tier": "frontier"}, "opus"),
        ({}, None),
    ],
)
def test_the_order_of_models(tmp_path, fields, model):
    assert options(tmp_path, HarnessConfig(models={"fast": "configured"}), **fields).get("--model") == model


def test_the_schema_asks_for_what_the_node_gives(tmp_path):
    writer = json.loads(options(tmp_path)["--json-schema"])
    assert set(writer["properties"]) == {
        "summary",
        "findings",
        "question",
        "commit_message",
        "scope",
        "responses",
        "test_changes",
        "leaves_old_failures",
    }
    fields = {"capabilities": frozenset(), "verdicts": ("pass", "fail"), "verdict_required": True}
    critic = json.loads(options(tmp_path, **fields)["--json-schema"])
    assert set(critic["properties"]) == {"summary", "findings", "question", "verdict"}
    assert (critic["required"], critic["properties"]["verdict"]["enum"]) == (["summary", "verdict"], ["pass", "fail"])


def test_claude_gets_its_login_folder_but_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "/login")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    options(tmp_path)
    env = (tmp_path / "workspace/env").read_text()
    assert "CLAUDE_CONFIG_DIR=/login" in env and "secret" not in env


def test_claude_is_not_silent_while_a_tool_runs(tmp_path):
    block = {"type": "tool_use", "id": "t", "name": "Bash", "input": {}}
    event = {"type": "assistant", "message": {"id": "m", "model": "m", "usage": {}, "content": [block]}}
    script(tmp_path / "bin/claude", f"echo '{json.dumps(event)}'; sleep 1.5")
    reply = run(tmp_path, "claude", silence=1)
    assert (reply.ending, reply.problem) == ("crashed", "Claude Code exited without a result.")
