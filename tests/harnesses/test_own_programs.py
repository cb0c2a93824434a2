"""What a builder leaves in the workspace's folders of tools never runs as part of a harness."""

import os

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.base import Harness, Invocation
from gatewright.harnesses.command import CommandHarness, CommandStream
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.process.environment import child_environment
from tests.support.processes import make_launch, make_request


class Cli(Harness):
    title, program = "A CLI", "cli"

    def invoke(self, request, surroundings):
        return Invocation(arguments=["--go"], stdin="", stream=CommandStream())


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The user has node and git. The workspace has those, rg, deno and lint."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    program(tmp_path / "bin/node", '#!/bin/sh\necho "node$MODE" "$@"')
    program(tmp_path / "bin/git", "#!/bin/sh\necho git")
    for name in ("node", "git", "rg", "deno", "lint"):
        program(tmp_path / "workspace/node_modules/.bin" / name, f"#!/bin/sh\necho workspace-{name}")

    def run(text, kind=Cli, **request):
        program(tmp_path / "bin/cli", text)
        harness = kind("cli", HarnessConfig(command=() if kind is Cli else ("cli", "--go")), tmp_path / "checkout")
        launch = make_launch(tmp_path, env=child_environment(tmp_path / "checkout", tmp_path / "workspace", ()))
        return dispatch(harness, make_request(tmp_path, **request), launch, Watcher())

    return run


@pytest.mark.parametrize("kind", [Cli, CommandHarness])
@pytest.mark.parametrize(("words", "said"), [("node", "node"), ("-S MODE=1 node --quiet\r", "node1 --quiet")])
def test_its_interpreter_is_the_users(run, tmp_path, kind, words, said):
    assert run(f"#!/usr/bin/env {words}", kind).summary == f"{said} {tmp_path}{os.sep}bin/cli --go"


def test_an_interpreter_that_only_the_workspace_has_is_missing(run):
    reply = run("#!/usr/bin/env deno")
    assert reply.failure == "not-installed" and "needs deno" in reply.problem


@pytest.mark.parametrize(("capability", "tools"), [("read-files", []), ("run-tests", ["workspace-lint"])])
def test_a_critic_gets_the_projects_tools_only_to_run_commands_and_never_as_helpers(run, capability, tools):
    reply = run("#!/bin/sh\nnode; git; rg; lint; true", isolated=True, capabilities=frozenset({capability}))
    assert reply.summary.split() == ["node", "git", *tools]
