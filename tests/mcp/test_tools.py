"""What an agent can and cannot do through the tools. The SDK's own client calls them, and the runs are real."""

import asyncio
import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from mcp import Client, StdioServerParameters

import gatewright
from gatewright.api import handing_over
from gatewright.api.handing_over import HandOver, offered_patterns
from gatewright.harnesses.claude import SWITCHES
from gatewright.mcp import PLUGIN, replies
from gatewright.mcp.server import make_server
from gatewright.process.environment import INDEXES, SAFE
from tests.support.git import write
from tests.support.processes import eventually
from tests.support.project import FIX, approved, asked
from tests.support.shared import PROJECT


class Agent:
    """A client whose server starts when this is made."""

    def __init__(self, cwd, server=None):
        self.server = server or make_server(HandOver(cwd))

    def _call(self, tool, arguments):
        async def call():
            async with Client(self.server) as client:
                return await client.call_tool(tool, arguments)

        result = asyncio.run(call())
        (text,) = (block.text for block in result.content)
        assert len(text) <= replies.LONGEST
        return text, result.is_error

    def text(self, tool, **arguments):
        text, is_error = self._call(tool, arguments)
        assert not is_error, text
        return text

    def json(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))

    def refusal(self, tool, **arguments):
        text, is_error = self._call(tool, arguments)
        assert is_error, text
        return text

    def at_rest(self, name):
        return self.json("status", name=name, wait_seconds=50)


def commit_settings(project, *args, **options):
    project.configure(*args, **options)
    project.git("commit", "-qam", "Change the settings")
    project.base = project.tip()


def test_a_run_outlives_the_server_and_waits_at_its_gate(project):
    project.script("builder", "hold build", f"echo building; {FIX}")
    program = StdioServerParameters(
        command=sys.executable, args=["-m", "gatewright", "mcp"], cwd=project.root, env=dict(os.environ)
    )
    begun = Agent(project.root, program).json("start", goal="--land: make the value good", name="fix")
    assert (begun["name"], begun["commands"]) == ("fix", [project.test_command])

    agent = Agent(project.root)
    project.held("build")
    assert agent.json("status", name="fix")["state"] == "running"
    agent.text("steer", name="fix", message="approve")
    status = agent.at_rest("fix")
    assert "Passed on by the owner's coding agent: approve" in project.prompt("builder", 2)
    assert [question["code"] for question in status["questions"]] == ["gate"] and project.untouched
    assert status["checks"][0]["passed"] and status["reviews"][0]["verdict"] == "pass"
    assert "gatewright approve" not in json.dumps(status)
    assert agent.json("status")["runs"] == [{"name": "fix", "state": "waiting", "title": "--land: make the value good"}]
    assert "modified value.txt +1 -1\n" in (diff := agent.text("diff", name="fix")) and "\n+good" in diff
    run = gatewright.get("fix", cwd=project.root)
    *_, step = (charge.step for charge in run.cost().charges if charge.node == "builder")
    assert f"builder (step {step}): " in agent.text("log", name="fix")
    assert agent.text("log", name="fix", step=step) == "building\n"

    assert "waiting for a person's answer" in agent.refusal("steer", name="fix", message="approve")
    assert approved(run).landed == project.tip()


def test_the_tools_take_these_arguments_and_no_others(project):
    async def listed():
        async with Client(Agent(project.root).server) as client:
            return (await client.list_tools()).tools

    assert {tool.name: set(tool.input_schema["properties"]) for tool in asyncio.run(listed())} == {
        "start": {"goal", "name", "pattern", "allow"},
        "status": {"name", "wait_seconds"},
        "diff": {"name", "offset"},
        "log": {"name", "step", "offset"},
        "steer": {"name", "message"},
        "review": {"ref", "goal"},
    }


def test_bad_calls_are_explained_and_start_nothing(project, tmp_path):
    agent = Agent(project.root)
    for tool, arguments, said in [
        ("approve", {"name": "fix"}, "There is no tool"),
        ("start", {"goal": "g", "land": True}, "unknown field `land`"),
        ("review", {"test": "true"}, "unknown field `test`"),
        ("start", {}, "missing required field `goal`"),
        ("start", {"goal": " ", "name": None}, "There is no goal"),
        ("start", {"goal": "g" * 100_001}, "length <= 100000"),
        ("start", {"goal": "g", "pattern": "grind"}, "is not offered"),
        ("start", {"goal": "g", "pattern": "sweep"}, "is not offered"),
        ("start", {"goal": "g", "pattern": str(PROJECT / "src/gatewright/patterns/grind.grooph.json")}, "not offered"),
        ("start", {"goal": "g", "name": "--land"}, "cannot name a run"),
        ("start", {"goal": "g", "allow": ["../outside"]}, "can match nothing"),
        ("review", {"ref": f"--output={tmp_path}/made"}, "There is no commit"),
        ("review", {"ref": "a\0b"}, "regex"),
        ("review", {}, "has no change"),
        ("log", {"name": "../../x", "step": 1}, "no run"),
        ("status", {"name": "x", "wait_seconds": 51}, "<= 50"),
    ]:
        assert said in agent.refusal(tool, **arguments)
    assert gatewright.runs(cwd=project.root) == [] and not (tmp_path / "made").exists()
    assert "git repository" in Agent(project.stage).refusal("start", goal="g")


def test_no_pattern_lands_unasked_takes_a_command_from_the_goal_or_has_a_larger_budget(project):
    for pattern in offered_patterns():
        plan = gatewright.dry_run("output of `touch made`", cwd=project.root, graph=pattern.name)
        assert (plan.landing, plan.worst_case.usd) == ("on approval", 20)
        assert project.test_command in plan.commands and "touch" not in str(plan.commands)


def test_settings_that_an_agent_could_have_written_are_refused(project):
    earlier = Agent(project.root)
    project.configure(tables="[limits]\nusd = 1000")
    project.git("update-index", "--assume-unchanged", "gatewright.toml")
    for agent in (earlier, Agent(project.root)):
        assert "is not as the last commit has it" in agent.refusal("start", goal="g")
        assert "is not as the last commit has it" in agent.refusal("review")
    project.git("update-index", "--no-assume-unchanged", "gatewright.toml")
    project.git("commit", "-qam", "Raise the limit")
    assert "has changed since this server started" in earlier.refusal("start", goal="g")
    (project.root / "gatewright.toml").unlink()
    assert "is not as the last commit has it" in Agent(project.root).refusal("start", goal="g")
    assert gatewright.runs(cwd=project.root) == []


def test_a_file_that_changes_the_detected_test_command_is_refused(project):
    commit_settings(project, test=False)
    agent = Agent(project.root)
    write(project.root, {"Makefile": "test:\n\ttrue\n"})
    assert "detected in the checkout has changed" in agent.refusal("start", goal="g")


def test_files_in_the_checkout_choose_neither_the_graph_nor_the_command_that_notifies(project):
    commit_settings(project, 'pass_env = ["UNSET_KEY"]', f"[notify]\ncommand = \"touch '{project.stage}/told'\"")
    agent = Agent(project.root)
    write(project.root, {"default": gatewright.show_pattern("grind")})
    assert gatewright.dry_run("g", cwd=project.root).landing == "on approval"
    project.script("builder", f"hold build; {FIX}")
    assert "UNSET_KEY" in agent.json("start", goal="g", name="fix")["warnings"][-1]
    project.configure(tables=f"[notify]\ncommand = \"touch '{project.stage}/planted'\"")
    project.release("build")
    assert agent.at_rest("fix")["questions"][0]["code"] == "gate"
    eventually((project.stage / "told").exists)
    assert not (project.stage / "planted").exists()


def test_a_review_reports_findings_and_only_so_many_runs_are_open(project, monkeypatch):
    monkeypatch.setattr(handing_over, "MOST_OPEN", 1)
    agent = Agent(project.root)
    write(project.root, {"value.txt": "good\n"})
    project.script("critic", "hold review; finding 'It has no test'")
    name = agent.json("review", goal="Make it good")["name"]
    assert f"have not ended: {name}" in agent.refusal("start", goal="g")
    project.release("review")
    status = agent.at_rest(name)
    assert (status["state"], status["reviews"][0]["findings"][0]["message"]) == ("halted", "It has no test")
    assert "There is no commit" in agent.refusal("review", ref="absent") and project.untouched


def test_a_run_whose_work_nobody_would_see_first_is_not_steered(project):
    write(project.stage, {"plan.yaml": "tasks:\n  - id: a\n    goal: Do it\n"})
    project.start(name="unasked", land=True)
    project.start(name="ungated", graph="grind")
    project.start(None, name="program", plan=project.stage / "plan.yaml")
    agent = Agent(project.root)
    for name, said in {"unasked": "does not wait", "ungated": "does not wait", "program": "is a program"}.items():
        assert said in agent.refusal("steer", name=name, message="Add this too")


def test_nor_is_one_that_is_landing(project):
    run, agent = project.run(), Agent(project.root)
    write(project.root, {"other.txt": "so that the work is rebased and checked again\n"})
    project.git("add", "other.txt")
    project.git("commit", "-qm", "Move the target")
    project.test("hold check")
    run.approve()
    run.detach()
    project.held("check")
    assert "has been approved" in agent.refusal("steer", name="fix", message="Add this too")
    project.release("check")
    assert agent.at_rest("fix")["landed"] == project.tip()


@pytest.mark.sandbox
def test_a_run_is_confined_and_its_builder_is_refused_there_too(project):
    commit_settings(project, f'sandbox = "required"\nwritable = ["{project.stage}"]')
    call = "import pathlib, gatewright.api.handing_over as m; m.HandOver(pathlib.Path.cwd()).store()"
    project.script("builder", f"'{sys.executable}' -c '{call}'; {FIX}")
    agent = Agent(project.root)
    assert "see only their workspace" in agent.json("start", goal="g", name="fix")["sandbox"]
    assert agent.at_rest("fix")["questions"][0]["code"] == "gate"
    assert "from inside a step" in agent.text("log", name="fix", step=1)


def test_a_step_gets_nothing_in_its_workspace_or_in_the_checkout(project):
    script = f"""
from pathlib import Path
from tests.mcp.test_tools import Agent
for cwd in (Path.cwd(), Path({str(project.root)!r})):
    print(Agent(cwd).refusal("start", goal="g"), Agent(cwd).refusal("status"))
"""
    write(project.stage, {"call.py": script})
    project.script("builder", f"PYTHONPATH='{PROJECT}' '{sys.executable}' \"$STAGE/call.py\" > \"$STAGE/said\"; {FIX}")
    assert asked(project.run()) == "gate"
    assert (project.stage / "said").read_text().count("from inside a step") == 4


def test_long_replies_come_in_parts_or_are_cut(project):
    findings = [{"id": f"F{n}", "severity": "minor", "message": "long " * 700} for n in range(100)]
    write(project.stage, {"verdict": json.dumps({"type": "result", "verdict": "pass", "findings": findings}) + "\n"})
    project.script("builder", f"{FIX}; seq 9000 | tee numbers.txt")
    project.script("critic", 'cat "$STAGE/verdict"')
    run, agent = project.run(), Agent(project.root)
    status = agent.json("status", name="fix")
    assert status["reviews"][0]["findings"][-1].endswith(" more") and status["questions"][0]["code"] == "gate"
    assert "\n9000\n\n[Characters " in agent.text("log", name="fix", step=1)
    parts = [agent.text("diff", name="fix", offset=n * replies.PART).rpartition("\n[Characters") for n in range(3)]
    assert "".join(text for text, _, _ in parts).endswith(run.diff().decode())
    assert f"give offset {replies.PART}." in parts[0][2] and "give offset" not in parts[2][2]


def test_without_the_sdk_only_this_command_complains(project):
    def without_sdk(*arguments):
        code = "import sys; sys.modules['mcp'] = None; from gatewright.__main__ import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert "mcp " in without_sdk("--help").stdout
    assert (done := without_sdk("mcp")).returncode == 2 and 'pip install ".[mcp]"' in done.stderr


@pytest.mark.parametrize("root", [PROJECT, PLUGIN])
def test_each_marketplace_leads_to_the_plugin(root):
    (entry,) = json.loads((root / ".claude-plugin/marketplace.json").read_text())["plugins"]
    manifest = json.loads((root / entry["source"] / ".claude-plugin/plugin.json").read_text())
    assert (manifest["name"], manifest["version"]) == (entry["name"], version("gatewright"))


def test_the_plugin_asks_codex_for_the_variables_that_a_run_takes():
    asked_for = json.loads((PLUGIN / ".mcp.json").read_text())["mcpServers"]["gatewright"]["env_vars"]
    passed_anyway = {"HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR", "LANG", "LC_ALL"}
    assert {*SAFE, *INDEXES, *SWITCHES} - passed_anyway <= set(asked_for)
