import dataclasses
import hashlib
import json
import sys

import msgspec
import pytest

from gatewright.events.config import HarnessConfig
from gatewright.events.replies import Finding, Reply, Usage
from gatewright.harnesses.command import CommandStream
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.process.masking import Scrubber
from tests.support.processes import alive, make_launch, make_request, written_pids

PRELUDE = """
import hashlib, json, os, sys, time
def emit(type, **fields): print(json.dumps({"type": type, **fields}), flush=True)
open("pids", "w").write(f"{os.getpid()}\\n")
"""


class Agent:
    def __init__(self, root):
        self.root, self.launch = root, make_launch(root)
        self.usages, self.actions = [], []

    def run(self, script, on_usage=None, on_action=None, config=None, **request):
        config = HarnessConfig(command=(sys.executable, "-S", "-c", PRELUDE + script), **config or {})
        harness = load_harness("mine", config, self.root / "checkout")
        callbacks = on_usage or self.usages.append, on_action or self.actions.append
        return dispatch(harness, make_request(self.root, **request), self.launch, Watcher(*callbacks))

    def stop(self, _):
        self.launch.stop.set()

    @property
    def alive(self):
        return alive(written_pids(self.launch.cwd / "pids"))


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


def read(*lines):
    stream = CommandStream()
    for line in lines:
        stream.read(line if isinstance(line, str) else json.dumps(line))
    return stream


def result(**fields):
    return {"type": "result", **fields}


def test_usage_adds_up_and_the_last_result_wins(agent):
    reply = agent.run("""
emit("usage", usd=0.1, tokens=100, turns=1)
emit("result", verdict="pass")
emit("usage", usd=0.2, tokens=50)
print("\\x1b[31mlooking\\x1b[0m\\tagain")
emit("result", verdict="odd", summary="Hm", findings=[{"id": "A", "message": "Gap"}], commit_message="Fix")
""")
    assert reply == Reply("finished", Usage(0.3, 150, 1), "odd", "Hm", (Finding("A", "Gap"),), "Fix")
    assert agent.usages == [Usage(0.1, 100, 1), Usage(0.3, 150, 1)]
    assert agent.actions == ["looking again"]
    assert "looking" in agent.launch.log.read_text()


def test_with_no_result_the_summary_is_the_tail_and_the_cost_is_unknown(agent):
    reply = agent.run("print('x' * 50_000); print('verdict: pass'); emit('usage', tokens=5)")
    assert (reply.ending, reply.verdict, reply.usage) == ("finished", None, Usage(None, 5))
    assert reply.summary.endswith("xxx\nverdict: pass") and len(reply.summary) < 5_000


def test_a_result_on_stderr_is_only_a_log(agent):
    assert agent.run("sys.stdout = sys.stderr; emit('result', verdict='pass')").verdict is None


def test_it_gets_only_the_environment_that_is_configured(agent, monkeypatch):
    monkeypatch.setenv("WANTED", "1")
    monkeypatch.setenv("SECRET_KEY", "2")
    script = "print([os.environ.get(name) for name in ('WANTED', 'SECRET_KEY', 'SET', 'PATH')])"
    reply = agent.run(script, config={"pass_env": ("WANTED", "UNSET", "PATH"), "env": {"SET": "3"}})
    assert reply.summary == str(["1", None, "3", agent.launch.env["PATH"]])


def told(agent, **options):
    script = "print(json.dumps({k[11:]: v for k, v in os.environ.items() if k.startswith('GATEWRIGHT_')}))"
    reply = agent.run(script, **options)
    return reply, {name: value for name, value in json.loads(reply.summary).items() if name != "TREE"}


@pytest.mark.parametrize(
    ("casting", "variables"),
    [
        ({"tier": "frontier", "pins": {"claude-code": "opus"}}, {}),
        ({"tier": "fast"}, {"MODEL": "small"}),
        ({"tier": "fast", "pins": {"mine": "pinned"}}, {"MODEL": "pinned"}),
        ({"tier": "fast", "pins": {"mine": "pinned"}, "model": "the role's"}, {"MODEL": "the role's"}),
    ],
)
def test_it_is_told_its_model_if_it_has_one(agent, casting, variables):
    assert told(agent, config={"models": {"fast": "small"}}, **casting)[1] == variables


def test_a_conversation_gets_a_new_name_each_time_that_it_is_to_be_kept(agent):
    first, variables = told(agent, remembered=True)
    assert variables == {"CONVERSATION": first.conversation}
    second, variables = told(agent, remembered=True, continues=first.conversation)
    assert variables == {"CONVERSATION": second.conversation, "CONTINUES": first.conversation}
    assert second.conversation != first.conversation
    last, variables = told(agent, continues=second.conversation)
    assert (last.conversation, variables) == (None, {"CONTINUES": second.conversation})


def test_a_large_prompt_reaches_an_agent_that_writes_a_lot_first(agent):
    prompt = "é" * 500_000
    script = """
print("x" * 1_000_000, flush=True); print("y" * 1_000_000, file=sys.stderr)
emit("result", summary=hashlib.sha256(sys.stdin.buffer.read()).hexdigest())
"""
    assert agent.run(script, prompt=prompt).summary == hashlib.sha256(prompt.encode()).hexdigest()


@pytest.mark.parametrize("script", ["pass", "os.close(0)"])
def test_an_agent_need_not_read_its_prompt(agent, script):
    assert agent.run(script, prompt="\ud800" + "x" * 1_000_000).ending == "finished"


@pytest.mark.parametrize("size", [5_000_000, 20_000_000])
def test_a_result_is_read_after_a_huge_line_and_invalid_text_and_without_a_newline(agent, size):
    reply = agent.run(f"""
sys.stdout.buffer.write(b"x" * {size} + b"\\n\\xff\\xfe\\n" + b'{{"type": "result", "verdict": "pass"}}')
""")
    assert (reply.ending, reply.verdict) == ("finished", "pass")


def test_a_result_is_accepted_from_an_agent_that_then_lingers(agent, monkeypatch):
    monkeypatch.setattr("gatewright.harnesses.dispatch.GRACE", 0.1)
    reply = agent.run("emit('result', verdict='pass'); time.sleep(600)")
    assert (reply.ending, reply.verdict, agent.alive) == ("finished", "pass", [])


def test_a_result_that_came_before_a_stop_counts(agent):
    reply = agent.run("emit('result', verdict='pass'); emit('usage', usd=1); time.sleep(600)", on_usage=agent.stop)
    assert (reply.ending, reply.verdict, reply.usage.usd) == ("finished", "pass", 1)


def test_a_stop_ends_spending_even_if_sigterm_is_ignored(agent):
    script = """
import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)
emit("usage", usd=1); time.sleep(600)
"""
    reply = agent.run(script, on_usage=agent.stop)
    assert (reply.ending, reply.usage.usd, agent.alive) == ("interrupted", 1, [])


def test_a_callback_that_raises_leaves_nothing_running(agent):
    with pytest.raises(ZeroDivisionError):
        agent.run("emit('usage', usd=1); time.sleep(600)", on_usage=lambda _: 1 / 0)
    assert not agent.alive


@pytest.mark.parametrize(
    ("script", "ending", "problem"),
    [
        ("emit('result', verdict='pass'); sys.exit('It broke')", "crashed", "It exited with code 1. It broke"),
        ("os.kill(os.getpid(), 9)", "crashed", "It was killed by signal 9."),
        ("os._exit(127)", "unavailable", "It could not start."),
        ("emit('usage', usd=1); os._exit(127)", "crashed", "It exited with code 127."),
    ],
)
def test_a_failure_has_a_reason_and_no_verdict(agent, script, ending, problem):
    reply = agent.run(script)
    assert (reply.ending, reply.problem, reply.verdict) == (ending, problem, None)


def test_silence_is_a_crash(agent):
    reply = agent.run("print('thinking', flush=True); time.sleep(600)", silence=0.3)
    assert (reply.ending, reply.problem) == ("crashed", "It was silent for 0.3 seconds.")


def test_talking_does_not_put_off_the_time_limit(agent):
    agent.launch = make_launch(agent.root, timeout=0.3)
    reply = agent.run("while True: print('busy')")
    assert (reply.ending, reply.problem) == ("crashed", "It timed out after 0.3 seconds.")


@pytest.mark.parametrize("code", [0, 1])
def test_a_limit_says_when_to_try_again(agent, code):
    reply = agent.run(f"emit('usage', usd=0.5); emit('limit', resets_at=1798200000); sys.exit({code})")
    assert (reply.ending, reply.resets_at, reply.usage.usd) == ("limited", 1798200000, 0.5)


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf"), "3", True, None, [1]])
def test_a_bad_figure_neither_lowers_the_total_nor_counts_as_zero(bad):
    line = {"type": "usage", "usd": bad, "tokens": bad, "turns": bad}
    assert read(line).usage == Usage(usd=None)
    assert read({"type": "usage", "usd": 2, "tokens": 3, "turns": 4}, line).usage == Usage(2, 3, 4)
    assert read({"type": "limit", "resets_at": bad}).conclusion.resets_at is None


def test_an_absurd_figure_is_large_but_can_be_stored():
    assert read({"type": "usage", "usd": 10**400, "tokens": 1e300}).usage == Usage(1e15, 10**15)


def test_blank_items_are_dropped():
    assert read(result(items=["One", " ", "Two\nlines"])).conclusion.items == ("One", "Two\nlines")


@pytest.mark.parametrize(
    ("given", "score"),
    [(0, 0), (7.5, 7.5), (-3, -3), (-(10**400), -1e15), ("3", None), (True, None), (float("-inf"), None)],
)
def test_a_score_is_a_finite_number_of_either_sign(given, score):
    assert read(result(score=given)).conclusion.score == score


def test_findings_may_be_strings_or_lack_ids():
    reply = read(result(findings=["One", {"message": "Two"}, {"id": 7, "text": "Three"}])).conclusion
    assert reply.findings == (Finding("F1", "One"), Finding("F2", "Two"), Finding("7", '{"id": 7, "text": "Three"}'))


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (result(verdict=True), "`verdict`"),
        (result(verdict="pass", summary=["a"]), "`summary`"),
        (result(verdict="pass", findings=3), "`findings`"),
        (result(verdict="pass", items=["One", 2]), "`items`"),
        ('{"type": "result", "verdict": "fa', "not valid JSON"),
        ('{"type": "result", "findings": ' + "[" * 100_000, "not valid JSON"),
    ],
    ids=["verdict", "summary", "findings", "items", "cut short", "nested"],
)
def test_an_unreadable_result_voids_an_earlier_pass(line, reason):
    reply = read(result(verdict="pass"), line).conclusion
    assert (reply.ending, reply.verdict) == ("finished", None)
    assert reason in reply.problem


def test_other_json_is_only_a_log():
    stream = read("[1]", {"type": ["result"]}, {"verdict": "pass"}, {"quoted": result(verdict="pass")})
    assert stream.conclusion is None


def test_a_reply_is_bounded_and_encodable():
    text = "\ud800" * 30_000
    findings = [{"id": text, "message": text}] + ["x"] * 10_000
    reply = read(result(verdict=text, summary=text, commit_message=text, findings=findings)).conclusion
    assert len(msgspec.json.encode(reply)) < 50_000


def test_a_secret_of_digits_does_not_garble_a_figure(agent):
    agent.launch = dataclasses.replace(agent.launch, scrubber=Scrubber(["123456"]))
    reply = agent.run("emit('usage', usd=0.1234567); emit('result', summary='It is 123456', score=123456)")
    assert (reply.usage.usd, reply.summary) == (0.1234567, "It is [masked]")
    assert "123456" not in agent.launch.log.read_text()
