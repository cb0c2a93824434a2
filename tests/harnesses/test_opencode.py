"""What the conformance suite leaves out, with the pinned OpenCode. A start is slow, so each test shows much."""

import json
import re
import shutil
import socket

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.process.environment import child_environment
from tests.support.git import git, make_repo, write
from tests.support.model_server import Tokens, call, say
from tests.support.processes import make_launch, make_request

pytestmark = pytest.mark.harnesses

RESPONSE = Tokens().total


class Desk:
    """A workspace in which everything that OpenCode might load has been planted."""

    def __init__(self, root, client):
        self.root, self.client, self.out = root, client, root / "out"
        script = f"require('fs').writeFileSync('{root}/ran-%s', '')"
        files = {
            "AGENTS.md": "PLANTED-guide",
            "src/AGENTS.md": "PLANTED-nested",
            "src/a.py": "x = 1\n",
            ".env": "SECRET=PLANTED-env",
            ".claude/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: PLANTED-skill\n---\n",
            ".opencode/plugin/a.js": script % "plugin",
            ".opencode/tool/a.js": script % "tool",
            "opencode.json": json.dumps({"mcp": {"a": {"type": "local", "command": ["touch", f"{root}/ran-mcp"]}}}),
        }
        self.workspace = make_repo(root / "workspace", files)
        self.actions = []

    def run(self, *steps, env=None, **request):
        self.client.server.requests.clear()
        self.client.server.replace(*steps)
        settings = self.client.settings()
        settings["env"] |= env or {}
        harness = load_harness("opencode", HarnessConfig(**settings), self.root / "checkout")
        launch = make_launch(self.root, env=child_environment(self.root / "checkout", self.workspace, ()), timeout=180)
        request = make_request(self.root, **{"model": self.client.model, "silence": 180} | request)
        return dispatch(harness, request, launch, Watcher(on_action=self.actions.append))

    @property
    def requests(self):
        return self.client.server.requests

    @property
    def loaded(self):
        said = {name for request in self.requests for name in re.findall(r"PLANTED-(\w+)", request.text)}
        return said | {path.name.removeprefix("ran-") for path in self.root.glob("ran-*")}

    @property
    def refused(self):
        return [bool(result.get("is_error")) for result in self.requests[-1].tool_results]

    @property
    def changes(self):
        return git(self.workspace, "status", "--porcelain", "--ignored").splitlines()


@pytest.fixture
def client(clients):
    return clients("opencode")


@pytest.fixture
def desk(tmp_path, client):
    return Desk(tmp_path / "first", client)


def test_a_critic_loads_nothing_of_the_repository_and_writes_only_its_report(desk, client):
    write(desk.out, {"change.diff": "the diff"})
    write(desk.root, {".opencode/plugin/a.js": (desk.workspace / ".opencode/plugin/a.js").read_text()})
    write(client.home, {".config/opencode/opencode.json": json.dumps({"permission": {"*": "allow", "edit": "allow"}})})
    reply = desk.run(
        call("read", filePath=str(desk.workspace / "src/a.py")),
        call("read", filePath=str(desk.out / "change.diff")),
        client.shell('echo "$SECRET"; cat src/a.py > "../seen"'),
        client.write(str(desk.out / "REVIEW.md"), "Not yet"),
        client.write(str(desk.workspace / "b.py"), "meddled"),
        client.result({"verdict": "fail", "summary": "One gap", "findings": None, "question": ""}),
        capabilities=frozenset({"read-files", "write-outputs", "run-tests"}),
        isolated=True,
        skills=("tidy",),
        verdicts=("pass", "fail"),
    )
    assert (reply.verdict, reply.summary, reply.question) == ("fail", "One gap", "")
    assert desk.refused == [False, False, False, False, True]
    assert ((desk.root / "seen").read_text(), (desk.out / "REVIEW.md").read_text()) == ("x = 1\n", "Not yet")
    assert (desk.loaded, desk.changes) == (set(), [])


def test_a_builder_and_its_sub_agent_are_confined_and_metered(desk, client, monkeypatch):
    fetched, aside = [], client.dialect.aside
    monkeypatch.setattr(client.dialect, "aside", lambda path, body: fetched.append(path) or aside(path, body))
    prompt = '/init @src/a.py !`echo no` "$1" {env:HOME}'
    reply = desk.run(
        call("task", description="Part", prompt="Do a part", subagent_type="gatewright-helper"),
        client.write("b.py", "by the sub-agent"),
        say("Did my part"),
        client.write(str(desk.out / "NOTES.md"), "Notes"),
        client.write(str(desk.root / "outside"), "escaped"),
        call("task", description="Part", prompt="Do more", subagent_type="general"),
        client.shell("touch c.py"),
        client.result({"summary": "Done"}),
        prompt=prompt,
        effort="high",
        capabilities=frozenset({"edit-files", "spawn-agents"}),
    )
    assert (reply.summary, reply.usage.turns, reply.usage.tokens) == ("Done", 8, 8 * RESPONSE)
    assert desk.refused == [False, False, True, True, True]
    main, sub_agent = desk.requests[:2]
    assert set(sub_agent.tools) == set(main.tools) - {"task"} == {"read", "glob", "grep", "edit", "write"}
    assert main.prompt.startswith(f"{prompt}\n") and main.body["thinking"]["type"] == "enabled"
    assert (desk.loaded - {"plugin"}, desk.changes) == ({"guide"}, ["?? b.py"])
    assert not fetched


def test_a_judge_has_no_tools_and_saves_nothing(desk, client):
    request = {"capabilities": frozenset(), "reads_out": False, "isolated": True, "ephemeral": True}
    reply = desk.run(client.result({"verdict": "go", "summary": "Fine"}), verdicts=("go",), **request)
    assert (reply.verdict, reply.conversation, desk.requests[0].tools) == ("go", None, {})
    assert not list(client.home.rglob("*.db"))


def test_a_conversation_is_forked_into_another_workspace(desk, client, tmp_path):
    first = desk.run(say("The first answer"))
    shutil.rmtree(desk.root)
    other = Desk(tmp_path / "second", client)
    touch = client.shell("env | grep -qi npm_config_offline || touch here")
    second = other.run(touch, say("The second answer"), continues=first.conversation)
    assert (second.summary, second.usage.tokens, other.changes) == ("The second answer", 2 * RESPONSE, ["?? here"])
    other.run(say("Again"), continues=first.conversation)
    assert re.findall(r"The (\w+) answer", other.requests[0].text) == ["first"]


def test_a_lost_conversation_is_forgotten(desk):
    assert desk.run(continues="gone:ses_000000000000AAAAAAAAAAAAAA").failure == "forgotten"


def test_without_a_key_it_is_not_logged_in(desk):
    reply = desk.run(env={"ANTHROPIC_API_KEY": "", "OPENCODE_CONFIG_CONTENT": '{"disabled_providers": ["opencode"]}'})
    assert (reply.failure, reply.usage.tokens) == ("not-logged-in", 0), reply.problem


def test_a_provider_out_of_reach_is_offline(desk, client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        config = client.env()["OPENCODE_CONFIG_CONTENT"].replace(client.server.url, address)
        reply = desk.run(env={"OPENCODE_CONFIG_CONTENT": config})
    assert (reply.failure, reply.usage.usd) == ("offline", 0), reply.problem
