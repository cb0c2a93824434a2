import json
import time
from pathlib import Path

import pytest

from gatewright.harnesses.gemini import GeminiStream
from tests.support.git import write
from tests.support.shared import shared

PRO = "gemini-2.5-pro"
INIT = {"type": "init", "model": PRO}
FAILED = {"type": "result", "status": "error", "error": {"message": "[API Error: no]"}, "stats": {"models": {}}}
TALKING = "Error when talking to Gemini API Full report available at: /tmp/report.json"


@pytest.fixture
def stream(tmp_path):
    return GeminiStream(Path("/repo"), tmp_path, "session")


def feed(stream, *events):
    return "".join(stream.read(json.dumps(event)) for event in events)


def complain(stream, text):
    for line in text.splitlines():
        stream.read_error(line)


def words(text):
    return {"type": "message", "role": "assistant", "content": text, "delta": True}


def success(**models):
    return {"type": "result", "status": "success", "stats": {"models": models}}


def recorded(name):
    tokens = {"input": 6000, "cached": 5000, "output": 150, "thoughts": 50, "total": 6200}
    return json.dumps({"id": name, "type": "gemini", "model": PRO, "tokens": tokens}) + "\n"


def test_only_its_last_message_is_its_result(stream):
    call = {"type": "tool_use", "tool_id": "t", "tool_name": "replace", "parameters": {"file_path": "/repo/a.py"}}
    log = feed(stream, words('{"verdict": '), words('"pass"}'), call)
    assert (stream.action, stream.in_tool_call) == ("replace a.py", True)
    log += feed(stream, {"type": "tool_result", "tool_id": "t", "error": {"message": "No such\nfile"}}, success())
    assert log == '{"verdict": "pass"}\n> replace a.py\n  failed: No such file\n[finished]\n'
    assert (stream.conclusion.verdict, stream.in_tool_call) == (None, False)


def test_recordings_are_metered_live_and_the_totals_add_only_what_they_lack(stream, tmp_path):
    write(tmp_path, {"p/chats/session-1.jsonl": recorded("a") * 2, "p/chats/parent/child.jsonl": recorded("b")})
    stream.poll()
    assert (stream.conversation, stream.usage.tokens, stream.usage.turns) == ("session", 12_400, 2)
    assert stream.usage.usd and stream.usage.estimated
    main = {"input_tokens": 12_000, "cached": 10_000, "output_tokens": 300, "total_tokens": 12_400}
    routing = {"input_tokens": 90, "output_tokens": 4, "total_tokens": 100}
    feed(stream, success(**{PRO: main, "gemini-2.5-flash": routing}))
    assert [(share.model, share.input, share.output) for share in stream.usage.shares] == [
        (PRO, 2000, 400),
        ("gemini-2.5-flash", 90, 10),
    ]


def test_a_model_with_another_name_in_the_totals_is_not_counted_twice(stream, tmp_path):
    write(tmp_path, {"p/chats/session-1.jsonl": recorded("a")})
    feed(stream, success(renamed={"input_tokens": 6000, "cached": 5000, "total_tokens": 6200}))
    assert [(share.model, share.tokens) for share in stream.usage.shares] == [(PRO, 6200)]


@pytest.mark.parametrize("errors_first", [True, False])
@pytest.mark.parametrize(
    ("complaint", "failure", "wait"),
    [
        ("_ApiError: {}\n  status: 401", "not-logged-in", None),
        ("_ApiError: API key not valid.\n  status: 400", "not-logged-in", None),
        ("TerminalQuotaError: It has exceeded its spending cap\n  status: 429", "no-credit", None),
        ("TerminalQuotaError: no\n  retryDelayMs: 7200000,\n  status: 429", "usage-limit", 7200),
        ("TerminalQuotaError: You have exhausted your daily quota\n  retryDelayMs: undefined,", "usage-limit", None),
        ("TerminalQuotaError: no\n  reason: 'MODEL_CAPACITY_EXHAUSTED',", "overloaded", None),
        ("_ApiError: {}\n  status: 503", "overloaded", None),
        ("Error: exception TypeError: fetch failed sending request", "offline", None),
        ("_ApiError: {}\n  status: 400", "crash", None),
    ],
)
def test_standard_error_says_which_failure_it_is(stream, errors_first, complaint, failure, wait):
    feed(stream, INIT)
    complain(stream, "Attempt 1 failed with status 429. Retrying with backoff...")
    steps = [lambda: complain(stream, f"{TALKING} {complaint}"), lambda: feed(stream, FAILED)]
    for step in steps if errors_first else reversed(steps):
        step()
    assert stream.conclusion.failure == failure
    assert stream.conclusion.resets_at == (wait and pytest.approx(time.time() + wait, abs=30))


def test_only_an_agent_with_work_in_hand_is_left_to_retry(stream, tmp_path):
    fresh = GeminiStream(Path("/repo"), tmp_path / "none")
    write(tmp_path, {"p/chats/session-1.jsonl": recorded("a")})
    for each in (stream, fresh):
        feed(each, INIT)
        each.poll()
        complain(each, "Attempt 2 failed with status 503. Retrying with backoff...")
    assert (stream.conclusion, fresh.hopeless, fresh.conclusion.failure) == (None, True, "overloaded")


@pytest.mark.parametrize(("why", "failure"), [("no (Status: 401)", "not-logged-in"), ("ECONNREFUSED", "offline")])
def test_a_subscription_may_fail_before_the_first_event(stream, why, failure):
    complain(stream, f"An unexpected critical error occurred: {why}")
    assert stream.conclusion.failure == failure


def test_a_command_that_speaks_of_logins_ends_nothing(stream):
    feed(stream, INIT)
    complain(stream, "Error executing tool run_shell_command: Invalid auth method, status: 401")
    assert stream.conclusion is None


@pytest.mark.parametrize(("name", "ending", "tokens"), [("success", "finished", 18_600), ("error-401", "crashed", 0)])
def test_recorded_output_without_its_recordings_or_standard_error(stream, name, ending, tokens):
    lines = shared(f"data/harness-streams/gemini-{name}.jsonl").read_text().splitlines()
    assert "not understood" not in "".join(map(stream.read, lines))
    assert (stream.conclusion.ending, stream.usage.tokens) == (ending, tokens)
