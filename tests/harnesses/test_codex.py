"""What the pinned Codex CLI must do beyond the conformance suite."""

import json
import re
import socket

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.process.environment import child_environment
from tests.support.clients import KEY
from tests.support.git import git, make_repo, write
from tests.support.model_server import Step, Tokens, refuse, say
from tests.support.processes import make_launch, make_request

pytestmark = pytest.mark.harnesses

RESPONSE = Tokens().total
CRITIC = {"capabilities": frozenset({"read-files", "write-outputs"}), "isolated": True}


class Bench:
    def __init__(self, root, client):
        self.root, self.client, self.server = root, client, client.server
        self.checkout, self.workspace = make_repo(root / "checkout", {"a.py": "x = 1\n"}), root / "workspace"
        git(self.checkout, "worktree", "add", "--detach", str(self.workspace))
        self.settings = client.settings()
        self.config = client.home / ".codex/config.toml"

    def run(self, *steps, **request):
        self.server.replace(*steps)
        harness = load_harness("codex", HarnessConfig(**self.settings), self.checkout)
        launch = make_launch(self.root, cwd=self.workspace, env=child_environment(self.checkout, self.workspace, ()))
        return dispatch(harness, make_request(self.root, **request), launch, Watcher())

    def configure(self, text):
        self.config.write_text(self.config.read_text() + text)

    @property
    def last(self):
        return self.server.requests[-1]

    @property
    def offered(self):
        tools = json.dumps([item["tools"] for item in self.last.body["input"] if "tools" in item])
        return {"exec_command", "web__run", "spawn_agent"} & {*re.findall(r'(?:### `|"name": ")(\w+)', tools)}


@pytest.fixture
def codex(tmp_path, clients):
    return Bench(tmp_path, clients("codex"))


def test_it_is_sent_the_key_the_casting_and_a_strict_schema(codex):
    nulls = dict.fromkeys(("verdict", "findings", "question", "commit_message", "scope"))
    steps = codex.client.shell("echo $PATH > path"), codex.client.result({"summary": "Done", **nulls})
    reply = codex.run(*steps, tier="strong", effort="high", verdicts=("pass",))
    assert (reply.summary, reply.verdict, reply.problem, reply.model) == ("Done", None, "", "gpt-6.2-sol")
    assert f"{codex.workspace}/.venv/bin" in (codex.workspace / "path").read_text()
    assert codex.last.headers["authorization"] == f"Bearer {KEY}"
    assert codex.last.body["reasoning"]["effort"] == "high"
    schema = codex.last.body["text"]["format"]["schema"]
    for closed in (schema, schema["properties"]["findings"]["anyOf"][0]["items"]):
        assert (closed["required"], closed["additionalProperties"]) == (list(closed["properties"]), False)
    assert codex.offered == {"exec_command"}


def test_a_judge_can_touch_nothing(codex):
    codex.configure('sandbox_mode = "danger-full-access"\n')
    steps = codex.client.write("b.txt", "x"), codex.client.shell("touch c.txt"), say("Done")
    assert codex.run(*steps, capabilities=frozenset(), reads_out=False, isolated=True).summary == "Done"
    assert (codex.offered, git(codex.workspace, "status", "--porcelain")) == (set(), "")


def test_a_critic_takes_nothing_from_a_trusted_repository_and_nobody_gets_mcp_servers(codex):
    def server(name):
        return f'[mcp_servers.{name}]\ncommand = "touch"\nargs = ["{codex.root}/ran-{name}"]\n'

    def skill(name):
        return f"---\nname: {name}\ndescription: A skill\n---\nPLANTED-{name}\n"

    hook = {"hooks": [{"type": "command", "command": f"touch {codex.root}/ran-hook"}]}
    planted = {
        "AGENTS.md": "PLANTED-instructions",
        "note.txt": "PLANTED-note",
        ".env": "OPENAI_BASE_URL=PLANTED-env",
        ".agents/skills/deep/one/SKILL.md": skill("one"),
        ".codex/skills/two/SKILL.md": skill("two"),
        "elsewhere/SKILL.md": skill("linked"),
        ".codex/hooks.json": json.dumps({"hooks": {"SessionStart": [hook]}}),
        ".codex/config.toml": f'developer_instructions = "PLANTED-settings"\n{server("theirs")}',
    }
    write(codex.workspace, planted)
    (codex.workspace / ".agents/skills/linked").symlink_to("../../elsewhere")
    (codex.workspace / ".agents/skills/loop").symlink_to(".")
    write(codex.client.home, {".agents/skills/mine/SKILL.md": skill("mine")})
    codex.configure(f'{server("mine")}[mcp_servers.far]\nurl = "{codex.server.url}/mcp"\n')

    def loaded(**request):
        prompt, before = "/status @note.txt $one $two $linked $mine", codex.config.read_text()
        assert codex.run(say("Done"), prompt=prompt, **request).summary == "Done"
        assert prompt in codex.last.text and codex.config.read_text() == before
        assert not list(codex.root.glob("ran-*"))
        return set(re.findall(r"PLANTED-(\w+)", codex.last.text))

    assert loaded() == {"instructions", "one", "two", "linked", "mine"}
    codex.configure(f'[projects."{codex.checkout}"]\ntrust_level = "trusted"\n')
    assert "settings" in loaded()
    assert loaded(**CRITIC) == loaded(**CRITIC, skills=("mine",)) == {"mine"}


def test_sub_agents_are_metered_and_a_fork_elsewhere_is_charged_for_itself_alone(codex):
    capabilities = frozenset({"run-commands", "spawn-agents", "web"})
    first = codex.run(say("The first answer"), capabilities=capabilities)
    (original,) = codex.client.home.glob(".codex/sessions/*/*/*/*")
    saved = original.read_bytes()
    codex.workspace = make_repo(codex.root / "other", {"b.py": ""})
    spawn = Step(tool="collaboration.spawn_agent", arguments={"task_name": "aide", "message": "Help"})
    wait = Step(tool="collaboration.wait_agent", arguments={"timeout_ms": 30_000}, when='\\"/root/aide\\"}')
    steps = codex.client.shell("touch here"), spawn, wait, say("Done", repeat=True)
    second = codex.run(*steps, continues=first.conversation, capabilities=capabilities)
    assert "The first answer" in codex.last.text and (codex.workspace / "here").exists()
    assert codex.offered == {"exec_command", "web__run", "spawn_agent"}
    assert (first.usage.tokens, second.usage.tokens, len(codex.server.sent)) == (RESPONSE, 5 * RESPONSE, 6)
    assert original.read_bytes() == saved and second.conversation not in (None, first.conversation)


@pytest.mark.parametrize(("more", "made"), [((), {"report"}), (("run-tests",), {"report", "inside"})])
def test_its_own_sandbox_keeps_it_to_what_it_may_write(codex, more, made):
    codex.configure('sandbox_mode = "danger-full-access"\n')
    steps = codex.client.shell(f"touch inside {codex.root}/out/report"), say("Done")
    codex.run(*steps, capabilities=CRITIC["capabilities"] | {*more}, wants_sandbox=True)
    assert {path.name for path in codex.root.glob("*/*")} & {"inside", "report"} == made
    assert {path.name for path in codex.workspace.iterdir()} - made == {".git", "a.py"}


def test_the_stand_ins_for_missing_settings_hide_none_of_the_users(codex):
    home = codex.client.home
    write(home, {".codex/AGENTS.md": "PLANTED-mine"})
    for path, text in load_harness("codex", None, codex.checkout).footprint({"HOME": str(home)}).settings.items():
        if text is not None and not path.exists():
            path.write_text(text)
    assert codex.run(say("Done")).summary == "Done"
    assert "PLANTED-mine" in codex.last.text and "hooks" not in (codex.root / "log").read_text()


def test_failures_are_told_apart(codex):
    assert codex.run(continues="01a2aca8-2ffc-7952-875f-ffdd6c1da841").failure == "forgotten"
    assert codex.run(refuse(429, "insufficient_quota", "scripted")).failure == "no-credit"
    assert codex.run(codex.client.refusal(503)).failure == "overloaded"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        codex.config.write_text(codex.config.read_text().replace(codex.server.url, address))
        reply = codex.run()
    assert (reply.failure, reply.usage.tokens) == ("offline", 0)
