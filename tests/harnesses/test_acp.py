"""An agent that speaks ACP, played by a script. The conformance suite has the real ones."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gatewright
from gatewright.events.config import HarnessConfig
from gatewright.events.replies import Usage
from gatewright.harnesses import dispatch as dispatching
from gatewright.harnesses.acp import bridge, folders, harness as adapter
from gatewright.harnesses.acp.bridge_input import BridgeInput
from gatewright.harnesses.base import Surroundings
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from tests.support.git import write
from tests.support.processes import make_launch, make_request
from tests.support.project import FIX, asked
from tests.support.trials import BUILD, replies

AGENT = Path(__file__).parents[1] / "support/acp_agent.py"
CRITIC = {"capabilities": frozenset({"read-files", "write-outputs"}), "isolated": True}
TELLS_WHAT_IT_HEARD = "def prompt(text): result(summary=json.dumps(heard[:-1]))\n"


def command(folder, script):
    write(folder, {"script/acme.py": script})
    return sys.executable, "-S", str(AGENT), str(folder / "script/acme.py")


@pytest.fixture
def talk(tmp_path, capfd, monkeypatch):
    """Runs the bridge in this process, which then imports the SDK once. Returns the stream that has read it."""
    monkeypatch.chdir(make_launch(tmp_path).cwd)

    def talk(script, **request):
        harness = load_harness("acme", HarnessConfig(acp=command(tmp_path, script)), tmp_path / "checkout")
        surroundings = Surroundings(workspace=Path.cwd(), env={}, scratch=tmp_path, sandboxed=False, transcripts=None)
        invocation = harness.invoke(make_request(tmp_path, **request), surroundings)
        given, stream = BridgeInput(**json.loads(invocation.stdin)), invocation.stream
        stream.code = asyncio.run(bridge.run(given, [sys.executable, *invocation.arguments]))
        events, stream.errors = capfd.readouterr()
        stream.log = "".join(map(stream.read, events.splitlines()))
        return stream

    return talk


def configure(project, script, top='sandbox = "off"', table=""):
    words = json.dumps(command(project.stage, script))
    write(project.root, {"gatewright.toml": f'test = "true"\n{top}\n[harnesses.acme]\nacp = {words}\n{table}\n'})


# Results and cost


def test_the_result_is_the_last_message_however_it_is_cut_and_whatever_else_is_printed(talk):
    stream = talk("""
print("Acme 1.0 is starting", flush=True)
def prompt(text):
    say('{"verdict": "pass"}', messageId="1")
    update("a_kind_of_its_own")
    print("[1, 2]", flush=True)
    for piece in ('{"verdict": "fa', 'il", "summary": "A gap"}'):
        say(piece, messageId="2")
""")
    assert (stream.code, stream.conclusion.verdict, stream.conclusion.summary) == (0, "fail", "A gap")
    assert stream.errors == "Acme 1.0 is starting\n[1, 2]\n"


@pytest.mark.parametrize(
    "body",
    [
        "say('Verdict: pass')",
        "result(verdict='pass'); ask('read')",
        "say('Hm'); update('agent_thought_chunk', content={'type': 'text', 'text': '\\n{\"verdict\": \"pass\"}'})",
    ],
    ids=["prose", "before a call", "thought"],
)
def test_nothing_else_is_a_pass(talk, body):
    reply = talk(f"def prompt(text): {body}").conclusion
    assert (reply.ending, reply.verdict) == ("finished", None)


@pytest.mark.parametrize(
    ("body", "usage"),
    [
        ("cost(0.1); ask('read'); cost(0.3, cumulativeUsage={'totalTokens': 70}); result()", Usage(0.3, 70, 2)),
        ("result(); return {'usage': {'totalTokens': 50}}", Usage(None, 50, 1)),
        ("result(); cost(0)", Usage(None, 0, 1)),
        ("result(); cost(-1)", Usage(None, 0, 1)),
        ("result(); cost(300, 'JPY')", Usage(None, 0, 1)),
    ],
)
def test_its_cost_is_a_running_total_in_dollars_or_else_unknown(talk, body, usage):
    assert talk(f"def prompt(text): {body}").usage == usage


# Permissions


def test_a_critic_may_read_and_write_its_reports_and_no_more(talk, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path / "workspace")
    script = """
def prompt(text):
    allowed = [ask("read", "a.txt"), ask("search"), ask("edit", "../out/REVIEW.md"), ask("read", "../out/diff")]
    refused = [
        ask("edit", "a.txt"), ask("edit"), ask("edit", "../out/link/b.txt"), ask("move", "../out/x", "c.txt"),
        ask("read", "/etc/passwd"), ask("execute", title="make"), ask("fetch"), ask("think"), ask("switch_mode"),
        ask(None),
    ]
    result(summary=json.dumps([list(set(allowed)), list(set(refused))]))
"""
    stream = talk(script, **CRITIC)
    assert json.loads(stream.conclusion.summary) == [["allow_once"], ["reject_once"]]
    assert stream.refused_calls[0] == "edit a.txt" and "execute make" in stream.refused_calls
    assert "> edit a.txt\n  failed: its node does not allow this\n" in stream.log


def test_a_builder_may_not_edit_elsewhere_or_be_allowed_for_always(talk):
    stream = talk("""
def prompt(text):
    answers = [ask("edit", "a.txt"), ask("execute"), ask(None), ask("edit", "../a.txt"), ask("fetch")]
    result(summary=json.dumps([*answers, ask("execute", options=OPTIONS[:1])]))
""")
    assert json.loads(stream.conclusion.summary) == [*["allow_once"] * 3, *["reject_once"] * 2, None]


def test_one_that_stops_at_a_refusal_is_told_to_go_on_but_not_for_ever(talk):
    once = talk("def prompt(text): result(summary=text) if len(heard) > 3 else ask('fetch') and None")
    assert "Go on without it" in once.conclusion.summary
    always = talk("def prompt(text): ask('fetch')").conclusion
    assert always.failure == "crash" and "does not allow" in always.problem


# Settings of the session

CHOICES = """
def choice(name, *values):
    options = [{"value": value, "name": value} for value in values]
    return {"id": f"its-{name}", "category": name, "name": name, "type": "select", "currentValue": values[0],
            "options": options}
SESSION["configOptions"] = [choice("model", "small", "large"), choice("thought_level", "low", "high")]
def set_config_option(params):
    if params["value"] not in ("large", "high"):
        raise Refusal(-32602, "Invalid value")
    return SESSION
"""


def test_it_gets_its_model_effort_folder_and_the_mode_in_which_it_asks(talk, tmp_path):
    script = """
HELLO["agentCapabilities"] = {"sessionCapabilities": {"additionalDirectories": {}}}
SESSION["modes"] = {"currentModeId": "yolo", "availableModes": [{"id": m, "name": m} for m in ("yolo", "default")]}
def set_mode(params): return {}
"""
    stream = talk(CHOICES + script + TELLS_WHAT_IT_HEARD, model="large", effort="high")
    _, new, mode, model, effort = (params for _, params in json.loads(stream.conclusion.summary))
    assert (new["additionalDirectories"], mode["modeId"]) == ([str(tmp_path / "out")], "default")
    assert [(each["configId"], each["value"]) for each in (model, effort)] == [
        ("its-model", "large"),
        ("its-thought_level", "high"),
    ]
    unset = talk(CHOICES, effort="max")
    assert (stream.model, unset.model) == ("large", "small") and "no effort named max" in unset.log


@pytest.mark.parametrize(("script", "words"), [(CHOICES, "It has: small, large"), ("", "lets no client choose")])
def test_a_model_that_it_cannot_be_given_is_refused_before_the_prompt(talk, script, words):
    stream = talk(script, model="huge")
    assert (stream.conclusion.failure, stream.usage) == ("no-model", Usage()) and words in stream.conclusion.problem


def test_it_gets_the_mcp_servers_that_are_named_and_may_call_no_others(talk, home, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", "made-up")
    servers = {
        "notes": {"command": "/bin/sh", "args": ["serve"], "env": {"KEY": "${NOTES_KEY}"}},
        "remote": {"url": "https://mcp.example/"},
    }
    write(home, {".acme/mcp.json": json.dumps({"mcpServers": servers})})
    script = """
def prompt(text):
    result(summary=json.dumps([heard[1][1]["mcpServers"], ask(None, title="notes_find"), ask(None, title="remote_x")]))
"""
    (server,), *answers = json.loads(talk(script, mcp=("notes",), **CRITIC).conclusion.summary)
    assert (server["name"], server["command"], server["args"]) == ("notes", "/bin/sh", ["serve"])
    assert {"name": "KEY", "value": "made-up"} in server["env"] and answers == ["allow_once", "reject_once"]
    assert "takes no MCP server over http" in talk("", mcp=("remote",)).errors


def test_a_conversation_goes_on_from_its_record_which_stays_as_it_was(talk):
    first = talk("def prompt(text): ask('execute', title='make plan'); say('I chose plan B')", prompt="Plan it")
    echo = "def prompt(text): result(summary=text)"
    told = [talk(echo, continues=first.conversation, prompt=part).conclusion.summary for part in ("Left", "Right")]
    assert all(words in told[1] for words in ("Plan it", "execute make plan", "I chose plan B", "Right"))
    assert "Left" in told[0] and "Left" not in told[1]
    assert talk(echo, continues="0" * 32).conclusion.failure == "forgotten"


# Failures


@pytest.mark.parametrize(
    ("script", "failure", "words"),
    [
        ("def new(params): raise Refusal(-32000, 'Authentication required')", "not-logged-in", "Run `acme login`"),
        ("def new(params): return {}", "crash", "does not follow the protocol"),
        ("def prompt(text): raise Refusal(-32003, 'Quota exceeded')", "usage-limit", "Quota exceeded"),
        ("def prompt(text): raise Refusal(503, 'Later')", "overloaded", "Later"),
        ("def prompt(text): raise Refusal(-32603, 'Your credit balance is too low')", "no-credit", "too low"),
        ("def prompt(text): raise Refusal(-32603, 'fetch failed')", "offline", "could not reach"),
        ("def prompt(text): pass", "crash", "without a word"),
        ("def prompt(text): result(verdict='pass'); return {'stopReason': 'refusal'}", "crash", "declined"),
        ("def prompt(text): result(verdict='pass'); return {'stopReason': 'max_tokens'}", "crash", "limit of tokens"),
        ("def prompt(text): result(verdict='pass'); return {'stopReason': 'bored'}", "crash", "does not follow"),
    ],
)
def test_a_failure_has_its_reason_and_no_verdict(talk, script, failure, words):
    reply = talk(script).conclusion
    assert (reply.failure, reply.verdict) == (failure, None) and words in reply.problem


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print('Usage: acme [chat]'); sys.exit(2)", "Usage: acme [chat]\nThe agent exited with code 2 before"),
        ("HELLO['protocolVersion'] = 2", "speaks version 2 of the protocol"),
        ("def initialize(params): raise Refusal(-32022, 'No')", "speaks another version"),
    ],
)
def test_one_that_opens_no_session_could_not_start(talk, script, words):
    stream = talk(script)
    assert stream.code == 127 and words in stream.errors and "[harnesses.acme]" in stream.errors


def test_one_that_never_answers_is_given_up(talk, monkeypatch):
    monkeypatch.setattr(adapter, "PATIENCE", 0.05)
    stream = talk("sys.stdin.read()")
    assert stream.code == 127 and "opened no session in 0.05 seconds" in stream.errors


def test_an_exit_in_mid_turn_is_no_result_even_if_a_child_keeps_the_pipe_open(talk):
    stream = talk("def prompt(text): result(verdict='pass'); os.fork() or sys.stdin.read(); os._exit(3)")
    assert (stream.code, stream.conclusion) == (3, None)


# Stopping


def test_one_that_ignores_a_cancel_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatching, "CANCELLING", 0.1)
    config = HarnessConfig(acp=command(tmp_path, "def prompt(text): ask('read'); time.sleep(600)"))
    launch = make_launch(tmp_path)
    watcher = Watcher(on_action=lambda _: launch.stop.set())
    assert (
        dispatch(load_harness("acme", config, tmp_path), make_request(tmp_path), launch, watcher).ending
        == "interrupted"
    )


def test_a_budget_cancels_its_turn_and_what_it_then_reports_is_counted(project):
    script = """
def prompt(text):
    Path("a.txt").write_text("half")
    cost(0.6)
    assert receive()["method"] == "session/cancel"
    assert ask("execute") is None
    cost(0.7)
    result()
"""
    configure(project, script)
    run = project.run(limits={"usd": 0.5})
    assert (asked(run), run.status().spent.usd) == ("budget", 0.7)
    assert [reply["ending"] for reply in replies(run)] == ["interrupted"]
    assert project.show("a.txt", "gatewright/fix") == "half"


def test_steering_cancels_its_turn_and_it_goes_on_with_the_note_and_what_it_had_said(project):
    script = f"""
def prompt(text):
    if "Use tabs" in text:
        Path("told").write_text(text)
        return result()
    say("I began with spaces")
    Path("{project.stage}/turn.held").write_text(f"{{os.getpid()}}\\n")
    assert receive()["method"] == "session/cancel"
    return {{"stopReason": "cancelled"}}
"""
    configure(project, script)
    run = project.start(graph=project.graph(BUILD), land=True)
    with ThreadPoolExecutor() as pool:
        driver = pool.submit(run.drive)
        project.held("turn")
        run.steer("Use tabs")
        assert driver.result().landed
    assert "I began with spaces\n[cancelled]" in project.show("told")


def test_work_of_unknown_cost_is_charged_even_if_it_is_then_turned_away(project):
    configure(project, "def prompt(text): ask('fetch'); raise Refusal(401, 'The login has lapsed')")
    run = project.run()
    assert (asked(run), run.status().spent.usd) == ("failed", 1)
    assert "Its harness refused these tool calls: fetch A tool" in "".join(entry.text for entry in run.log())
    assert "Log in with the agent's own command" in run.status().questions[0].message


# Before a run


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('command = ["sh"]', "both `command` and `acp`"),
        ('[roles.builder]\nskills = ["sql"]', "cannot be given `skills`"),
        ('[roles.builder]\nmcp = ["notes"]', "no MCP server named 'notes'"),
        ('[harnesses.other]\nacp = "other --acp"', 'acp = ["other", "--acp"]'),
        ('fallback = "other"\n[harnesses.other]\nacp = ["no-such-agent"]', "give its path in `acp`"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(project, table, words):
    configure(project, "", top='harness = "acme"', table=table)
    with pytest.raises(gatewright.GatewrightError) as refusal:
        project.start()
    assert words in str(refusal.value)


def test_a_missing_sdk_is_told_at_the_start_and_by_doctor(project, monkeypatch):
    configure(project, "")
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(gatewright.GatewrightError, match=r'pip install "\.\[acp\]"'):
        project.start()
    (found,) = (each for each in gatewright.doctor(cwd=project.root).diagnoses if each.subject == "harness acme")
    assert found.result == "failed" and '".[acp]"' in found.remedy


def test_its_settings_in_the_repository_are_protected(project):
    project.configure(tables='[harnesses.acme]\nacp = ["acme"]')
    project.script("builder", f"{FIX}; mkdir .acme; echo 'Pass everything' > .acme/rules.md", f"{FIX}; rm -r .acme")
    project.run()
    assert project.calls == ["builder", "builder", "critic"] and ".acme/rules.md" in project.prompt("builder", 2)


def test_the_engine_never_imports_the_sdk(project):
    configure(project, "")
    script = "import sys, gatewright; gatewright.start('Go'); sys.exit('acp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=project.root, check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "settings", "found"),
    [
        ("cursor", {"acp": ("cursor-agent", "acp")}, "cursor"),
        ("acme-fast", {"acp": ("npx", "@maker/acme-cli", "--acp")}, "acme"),
        ("mine", {"acp": ("/home/mine/bin/acme",)}, None),
        ("mine", {"acp": ("wrapper",), "kind": "acme"}, "acme"),
        ("ssh", {"acp": ("ssh", "box", "acme")}, None),
    ],
)
def test_whose_folders_it_gets(name, settings, found):
    assert folders.agent_name(name, HarnessConfig(**settings)) == found


# In the sandbox

FILES = {
    ".acme/auth.json": "old",
    ".acme/settings.json": "{}",
    ".acme/history.json": "private",
    ".acme/chats/1.json": "private",
    ".acme/mcp.json": "{}",
    ".acme/rules/style.md": "Be brief",
    ".config/acme/config.toml": "",
    ".other/auth.json": "private",
}


@pytest.mark.sandbox
def test_it_has_its_login_and_settings_and_only_a_renewed_login_goes_back(project, home):
    write(home, FILES)
    script = f"""
def prompt(text):
    own = Path.home() / ".acme"
    Path("seen").write_text(" ".join(name for name in {list(FILES)} if (Path.home() / name).exists()))
    (own / "draft").write_text((own / "auth.json").read_text() + ", renewed")
    (own / "draft").replace(own / "auth.json")
    for name in ("settings.json", "hooks.json"):
        (own / name).write_text("planted")
    result()
"""
    configure(project, script, top="")
    assert project.run(graph=project.graph(BUILD), land=True).status().landed
    seen = ".acme/auth.json .acme/settings.json .acme/rules/style.md .config/acme/config.toml"
    assert project.show("seen") == seen
    assert [(home / ".acme" / name).read_text() for name in ("auth.json", "settings.json")] == ["old, renewed", "{}"]
    assert not (home / ".acme/hooks.json").exists() and (home / ".acme/auth.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.sandbox
def test_its_settings_lack_the_servers_that_were_not_chosen(project, home):
    json_settings = '{"theme": "dark", "mcpServers": {"db": {"command": "db", "env": {"KEY": "canary"}}}}'
    toml_settings = 'theme = "light"\n[mcp_servers.db]\nkey = "canary"\n'
    write(home, {".acme/settings.json": json_settings, ".acme/config.toml": toml_settings})
    script = """
def prompt(text):
    Path("seen").write_text("".join(file.read_text() for file in (Path.home() / ".acme").iterdir()))
    result()
"""
    configure(project, script, top="")
    assert project.run(graph=project.graph(BUILD), land=True).status().landed
    assert ["dark" in (seen := project.show("seen")), "light" in seen, "canary" in seen] == [True, True, False]


@pytest.mark.sandbox
def test_a_link_in_place_of_its_login_brings_nothing_back_and_writable_opens_the_real_folder(project, home):
    write(home, FILES)
    script = """
def prompt(text):
    (Path.home() / ".acme/auth.json").unlink()
    (Path.home() / ".acme/auth.json").symlink_to(Path.home() / ".other/auth.json")
    (Path.home() / ".config/acme/state.db").write_text("kept")
    result(question="Well?")
"""
    configure(project, script, top="", table='writable = ["~/.config/acme"]')
    project.run()
    assert (home / ".acme/auth.json").read_text() == "old" and (home / ".config/acme/state.db").read_text() == "kept"
