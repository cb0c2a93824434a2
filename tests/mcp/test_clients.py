"""The pinned CLIs install the plugin as the manual says, and hand a task over. Their model is scripted."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gatewright
from tests.support.clients import KEY, client as make_client
from tests.support.model_server import Step, say
from tests.support.project import FIX, approved
from tests.support.shared import PROJECT

pytestmark = pytest.mark.harnesses

START = {"goal": "Make the value good", "name": "fix"}
WAIT = {"name": "fix", "wait_seconds": 50}
TOOLS = {"start", "status", "diff", "log", "steer", "review"}
IN_THE_SKILL = "Write the `goal` for someone who has the repository"


class Person:
    """Somebody who has Gatewright on PATH, and one CLI with a fresh HOME."""

    def __init__(self, project, client):
        self.project, self.client = project, client
        (client.home / ".gitconfig").write_text((Path.home() / ".gitconfig").read_text())
        path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        self.env = {"HOME": str(client.home), "PATH": path, **client.env()}
        self.env |= {"HTTPS_PROXY": client.server.url, "NO_PROXY": "127.0.0.1"}  # whatever else it fetches is refused

    def types(self, *arguments):
        command = [self.client.executable(), *map(str, arguments)]
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, cwd=self.project.root, env=self.env, timeout=120, **streams)
        assert done.returncode == 0, done.stdout + done.stderr

    def hands_over(self, arguments, skill, call):
        """One session starts a run and ends while the builder is at work. The next finds the run at its gate."""
        project, server = self.project, self.client.server
        project.script("builder", f"hold build; {FIX}")
        server.add(skill, call("start", START), call("status", {"name": "fix"}), say("It is under way"))
        self.types(*arguments)
        assert IN_THE_SKILL in server.requests[-1].text
        assert re.search(r'state\\+": \\+"running', server.requests[-1].text)
        project.held("build")
        assert project.status().state == "running"

        project.release("build")
        server.add(call("status", WAIT), say("It is yours to decide"))
        self.types(*arguments)
        assert re.search(r'code\\+": \\+"gate', server.requests[-1].text)
        assert project.untouched and project.calls == ["builder", "critic"]
        assert approved(gatewright.get("fix", cwd=project.root)).landed == project.tip()


@pytest.fixture
def person(project, tmp_path, request):
    client = make_client(request.param, tmp_path)
    with client.server:
        yield Person(project, client)


@pytest.mark.parametrize("person", ["claude"], indirect=True)
def test_claude_code_starts_a_run_that_waits_for_a_person(project, person):
    prefix = "mcp__plugin_gatewright_gatewright"
    person.types("plugin", "marketplace", "add", project.cli("mcp", "--plugin").stdout.strip())
    person.types("plugin", "install", "gatewright@gatewright")
    person.hands_over(
        ["--print", "Hand it over", "--permission-mode", "dontAsk", "--allowedTools", "Skill", prefix],
        Step(tool="Skill", arguments={"skill": "gatewright:hand-over"}),
        lambda tool, arguments: Step(tool=f"{prefix}__{tool}", arguments=arguments),
    )
    assert set(re.findall(rf"{prefix}__(\w+)", person.client.server.requests[-1].text)) == TOOLS


@pytest.mark.parametrize("person", ["codex"], indirect=True)
def test_codex_does_the_same_with_the_repositorys_marketplace(person, tmp_path):
    person.env |= {"CODEX_API_KEY": KEY, "XDG_STATE_HOME": str(tmp_path / "state")}
    person.types("plugin", "marketplace", "add", PROJECT)
    person.types("plugin", "add", "gatewright@gatewright")
    with (person.client.home / ".codex/config.toml").open("a") as file:
        file.write('[plugins."gatewright@gatewright".mcp_servers.gatewright]\n')
        file.write('default_tools_approval_mode = "approve"\n')
    person.hands_over(
        ["exec", "--model", person.client.model, "Use $gatewright:hand-over"],
        Step(tool="exec", arguments="text(ALL_TOOLS.map(tool => tool.name))"),
        lambda tool, given: Step(tool="exec", arguments=f"text(await tools.mcp__gatewright__{tool}({given}))"),
    )
    assert set(re.findall(r"mcp__gatewright__(\w+)", person.client.server.requests[1].text)) == TOOLS
    assert (tmp_path / "state/gatewright").is_dir()  # which only a variable that the plugin asks for leads to
