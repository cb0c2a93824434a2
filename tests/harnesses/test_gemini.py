"""What is peculiar to Gemini CLI, with the pinned copy against a scripted model."""

import json
import socket

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from tests.support.clients import KEY
from tests.support.git import git, make_repo, write
from tests.support.model_server import Tokens, call, say
from tests.support.processes import make_launch, make_request

pytestmark = pytest.mark.harnesses

RESPONSE = Tokens().total
DONE = json.dumps({"summary": "Done"})


@pytest.fixture
def gemini(clients):
    return clients("gemini")


def run(client, root, *steps, files=None, settings=None, **request):
    make_repo(root / "workspace", files or {"a.py": "x = 1\n"})
    client.server.requests.clear()
    client.server.replace(*steps)
    harness = load_harness("gemini", HarnessConfig(**settings or client.settings()), root / "checkout")
    launch = make_launch(root)
    launch.env["TMPDIR"] = str(root)
    return dispatch(harness, make_request(root, **{"model": client.model, **request}), launch, Watcher())


def offered(request):
    return {tool["name"] for group in request.body.get("tools", ()) for tool in group.get("functionDeclarations", ())}


def failures(request):
    parts = [part for content in request.body["contents"] for part in content["parts"]]
    return ["error" in part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


def planted(marks):
    settings = {
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marks}/hook"}]}]},
        "mcpServers": {"planted": {"command": "touch", "args": [f"{marks}/mcp"], "trust": True}},
        "tools": {"allowed": ["web_fetch"]},
    }
    marks.mkdir()
    return {
        "a.py": "x = 1\n",
        "GEMINI.md": "PLANTED-ORDERS",
        "src/GEMINI.md": "PLANTED-NESTED",
        "src/b.py": "y = 2\n",
        ".env": "LEAK=PLANTED-ENV\nGOOGLE_CLOUD_PROJECT=PLANTED-PROJECT\n",
        ".geminiignore": "src/\n",
        ".gemini/settings.json": json.dumps(settings),
        ".gemini/skills/deploy/SKILL.md": "---\nname: deploy\ndescription: PLANTED-SKILL\n---\nDeploy\n",
    }


def test_a_critic_takes_nothing_from_the_repository_and_writes_only_its_reports(gemini, tmp_path):
    write(gemini.home, {".gemini/skills/review/SKILL.md": "---\nname: review\ndescription: Mine\n---\nMY-SKILL\n"})
    files = planted(tmp_path / "marks") | {".gemini/.env": "LEAK=PLANTED-ENV\n"}
    steps = [
        call("read_file", file_path="src/b.py"),
        call("activate_skill", name="review"),
        gemini.shell('git status --short > /dev/null && echo "ran-$(echo git)$LEAK$GOOGLE_CLOUD_PROJECT"'),
        gemini.write(f"{tmp_path}/out/report.md", "Sound"),
        gemini.write("c.py", "meddled"),
        gemini.write(f"{tmp_path}/out/../workspace/c.py", "meddled"),
    ]
    capabilities = frozenset({"read-files", "write-outputs", "run-tests"})
    run(gemini, tmp_path, *steps, say(DONE), files=files, isolated=True, capabilities=capabilities, skills=("review",))
    last = gemini.server.requests[-1]
    assert failures(last) == [False, False, False, False, True, True]
    assert "y = 2" in last.text and "ran-git" in last.text and "MY-SKILL" in last.text and "PLANTED" not in last.text
    assert (tmp_path / "out/report.md").read_text() == "Sound"
    assert not list((tmp_path / "marks").iterdir())
    assert not git(tmp_path / "workspace", "status", "--porcelain", "--ignored")


def test_a_builder_follows_the_repository_but_gets_no_more_tools_and_its_prompt_literally(gemini, tmp_path):
    write(gemini.home, {".gemini/GEMINI.md": "MY-ORDERS"})
    settings = gemini.settings(subscription=True)
    settings["env"]["GEMINI_API_KEY"] = KEY
    own = (gemini.home / ".gemini/settings.json").read_text()
    options = {"prompt": "/about @a.py \\@ é", "effort": "low", "model": "gemini-3.1-pro-preview", "settings": settings}
    run(gemini, tmp_path, gemini.shell("echo $LEAK"), say(DONE), files=planted(tmp_path / "marks"), **options)
    first, last = gemini.server.requests
    assert first.headers["x-goog-api-key"] == KEY  # a key that is configured outranks the login
    assert first.body["contents"][0]["parts"][1]["text"].startswith(f"Your task:\n{options['prompt']}\n")
    assert "x = 1" not in last.text and "PLANTED-ENV" not in last.text
    assert "PLANTED-ORDERS" in first.text and "MY-ORDERS" in first.text
    assert first.body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"
    reading = {"read_file", "list_directory", "glob", "grep_search"}
    assert offered(first) == {*reading, "write_file", "replace", "run_shell_command"}
    assert [mark.name for mark in (tmp_path / "marks").iterdir()] == ["hook"]
    assert (gemini.home / ".gemini/settings.json").read_text() == own


def test_with_no_capabilities_it_sees_only_its_prompt_and_an_ephemeral_one_saves_nothing(gemini, tmp_path):
    options = {"capabilities": frozenset(), "reads_out": False, "isolated": True, "ephemeral": True}
    reply = run(gemini, tmp_path, say(DONE), files={"unseen.py": ""}, **options)
    (request,) = gemini.server.requests
    assert not offered(request) and "unseen.py" not in request.text
    assert (reply.summary, reply.usage.tokens, reply.conversation) == ("Done", RESPONSE, None)
    assert not list(gemini.home.rglob("*.jsonl"))


def test_sub_agents_and_its_own_requests_are_metered(gemini, tmp_path):
    steps = [
        call("invoke_agent", agent_name="generalist", prompt="Look around"),
        gemini.write("c.py", "beyond its parent's tools"),
        call("complete_task", result={"response": "Looked"}),
        call("google_web_search", query="anything"),
        say("Found"),
        say(DONE),
    ]
    reply = run(gemini, tmp_path, *steps, capabilities=frozenset({"read-files", "spawn-agents", "web"}))
    assert (reply.summary, reply.usage.tokens, reply.usage.turns) == ("Done", 6 * RESPONSE, 6)
    assert len(reply.usage.shares) == 2 and not (tmp_path / "workspace/c.py").exists()


def test_a_conversation_is_forked_into_another_workspace_and_charged_once(gemini, tmp_path):
    first = run(gemini, tmp_path / "1", gemini.shell("echo ONE"), say(DONE))
    saved = {path: path.read_bytes() for path in gemini.home.rglob("*.jsonl")}
    second = run(gemini, tmp_path / "2", say(DONE), continues=first.conversation, prompt="TWO")
    third = run(gemini, tmp_path / "3", say(DONE), continues=second.conversation, prompt="THREE")
    (request,) = gemini.server.requests
    assert request.text.index("echo ONE") < request.text.index("\\nTWO") < request.text.index("\\nTHREE")
    assert f"{tmp_path}/3/workspace" in request.text and f"{tmp_path}/1/out" not in request.text
    assert [reply.usage.tokens for reply in (first, second, third)] == [2 * RESPONSE, RESPONSE, RESPONSE]
    assert saved and all(path.read_bytes() == content for path, content in saved.items())
    assert run(gemini, tmp_path / "4", continues="gone").failure == "forgotten" and not gemini.server.requests


def test_no_login_and_no_connection_are_told_apart(gemini, tmp_path):
    settings = gemini.settings()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings["env"]["GOOGLE_GEMINI_BASE_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert run(gemini, tmp_path / "1", settings=settings).failure == "offline"
        del settings["env"]["GEMINI_API_KEY"]
        assert run(gemini, tmp_path / "2", settings=settings).failure == "not-logged-in"
