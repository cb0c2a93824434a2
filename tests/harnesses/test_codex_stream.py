"""Codex's events and session files, read without the CLI."""

import json
from datetime import date, datetime, time
from pathlib import Path

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.codex import Codex, CodexStream
from tests.support.shared import shared

EARLIER, MAIN, AIDE, STRANGER = (f"01a2aca8-000{n}-7952-875f-ffdd6c1da841" for n in range(4))
MODEL = "gpt-6.2-sol"


def used(responses=1):
    one = {"input_tokens": 100, "cached_input_tokens": 60, "cache_write_input_tokens": 10, "output_tokens": 20}
    return {key: tokens * responses for key, tokens in one.items()}


def response(name, session=MAIN, model=MODEL, so_far=1):
    usages = {"usage": used(), "thread_token_usage": used(so_far)}
    return "token_usage_record", {"session_id": session, "response_id": name, "model": model, **usages}


def rollout(sessions, thread):
    folder = sessions / f"{date.today():%Y/%m/%d}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"rollout-2026-01-01T00-00-00-{thread}.jsonl"


def save(sessions, thread, *entries):
    with rollout(sessions, thread).open("a") as file:
        file.writelines(json.dumps({"type": kind, "payload": payload}) + "\n" for kind, payload in entries)


def started(sessions, thread=MAIN, **options):
    stream = CodexStream(Path("/repo"), sessions, MODEL, **options)
    tell(stream, "thread.started", thread_id=thread)
    return stream


def tell(stream, kind, **fields):
    return stream.read(json.dumps({"type": kind, **fields}))


def test_it_meters_its_own_threads_as_their_files_grow(tmp_path):
    stream = started(tmp_path)
    save(tmp_path, EARLIER, response("old", EARLIER))
    save(tmp_path, STRANGER, ("session_meta", {"id": STRANGER, "session_id": STRANGER}), response("x", STRANGER))
    save(tmp_path, MAIN, response("inherited", EARLIER), ("token_usage_record", "odd"))
    stream.poll()
    assert (stream.usage.tokens, stream.conversation) == (0, None)
    save(tmp_path, MAIN, response("a"))
    save(tmp_path, AIDE, response("a"), response("b", model="gpt-6-luna"))
    stream.poll()
    assert (stream.usage.turns, stream.usage.estimated, stream.conversation, stream.model) == (2, True, MAIN, MODEL)
    shares = {share.model: (share.input, share.cache_read, share.cache_write) for share in stream.usage.shares}
    assert shares == {MODEL: (30, 60, 10), "gpt-6-luna": (30, 60, 10)}


@pytest.mark.parametrize(
    ("forked", "recorded", "reported", "charged"),
    [(False, 0, 2, 2), (False, 1, 3, 3), (True, 5, 6, 2), (True, 0, 6, 0)],
)
def test_the_closing_total_makes_up_only_for_this_dispatchs_missing_records(
    tmp_path, forked, recorded, reported, charged
):
    stream = started(tmp_path, forked=forked)
    save(tmp_path, MAIN, *[response("a", so_far=recorded)] * bool(recorded))
    tell(stream, "turn.completed", usage=used(reported))
    save(tmp_path, MAIN, response("late", so_far=reported))
    stream.poll()
    assert (stream.usage.tokens, stream.usage.usd is None) == (120 * charged, not charged)


def test_a_server_left_in_the_background_is_not_a_tool_call(tmp_path):
    stream = started(tmp_path)
    tell(stream, "item.started", item={"id": "1", "type": "command_execution", "command": "serve"})
    save(tmp_path, MAIN, ("response_item", {"type": "custom_tool_call", "call_id": "c"}), response("a"))
    stream.poll()
    assert stream.in_tool_call
    save(tmp_path, MAIN, ("response_item", {"type": "custom_tool_call_output", "call_id": "c"}))
    stream.poll()
    assert not stream.in_tool_call


def test_a_verdict_given_before_a_tool_call_is_not_the_result(tmp_path):
    stream = started(tmp_path)
    tell(stream, "item.completed", item={"id": "1", "type": "agent_message", "text": '{"verdict": "pass"}'})
    tell(stream, "item.started", item={"id": "2", "type": "command_execution", "command": "pytest"})
    tell(stream, "turn.completed")
    assert (stream.conclusion.ending, stream.conclusion.verdict) == ("finished", None)


@pytest.mark.parametrize(("confined", "failure"), [(True, "not-installed"), (False, None)])
def test_a_sandbox_of_its_own_that_cannot_start_is_not_taken_for_success(tmp_path, confined, failure):
    stream = started(tmp_path, confined=confined)
    command = {"id": "1", "type": "command_execution", "status": "failed", "aggregated_output": "bwrap: No permissions"}
    tell(stream, "item.completed", item=command)
    tell(stream, "turn.completed")
    assert (stream.conclusion.failure, 'sandbox = "off"' in stream.conclusion.problem) == (failure, confined)


@pytest.mark.parametrize(
    ("message", "failure"),
    [
        ("Your access token could not be refreshed. Please log out and sign in again.", "not-logged-in"),
        ("Your workspace is out of credits. Add credits to continue.", "no-credit"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "overloaded"),
        ("unexpected status 529 <unknown status code>", "overloaded"),
        ("stream disconnected before completion: idle timeout", "offline"),
        ("unexpected status 404 Not Found", "crash"),
    ],
)
def test_failures_are_told_by_their_words(tmp_path, message, failure):
    stream = started(tmp_path)
    tell(stream, "turn.failed", error={"message": message})
    assert stream.conclusion.failure == failure


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Try again at 12:05 AM.", lambda: datetime.combine(date.today(), time(0, 6)).timestamp()),
        ("Upgrade or try again at Jan 2nd, 2031 3:59 PM.", lambda: datetime(2031, 1, 2, 16).timestamp()),
        ("Try again at 99:99 PM.", lambda: None),
        ("Try again later.", lambda: None),
    ],
)
def test_a_limit_resets_at_the_end_of_the_minute_that_it_names(tmp_path, words, expected):
    stream = started(tmp_path)
    tell(stream, "turn.failed", error={"message": f"You've hit your usage limit. {words}"})
    assert (stream.conclusion.failure, stream.conclusion.resets_at) == ("usage-limit", expected())


def test_only_a_key_that_is_configured_for_it_is_its_login(tmp_path):
    env = {"HOME": str(tmp_path), "OPENAI_API_KEY": "made-up"}
    assert Codex("codex", HarnessConfig(), tmp_path).login(env) == ""
    assert Codex("codex", HarnessConfig(pass_env=("OPENAI_API_KEY",)), tmp_path).login(env) == "OPENAI_API_KEY"


@pytest.mark.parametrize(
    ("name", "verdict", "failure", "tokens"),
    [
        ("success", "pass", None, 19_500),
        ("error-401", None, "not-logged-in", 0),
        ("usage-limit", None, "usage-limit", 0),
        ("budget-stop", None, "crash", 0),
    ],
)
def test_recorded_output(tmp_path, name, verdict, failure, tokens):
    stream = started(tmp_path)
    log = "".join(map(stream.read, shared(f"data/harness-streams/codex-{name}.jsonl").read_text().splitlines()))
    assert (stream.conclusion.verdict, stream.conclusion.failure, stream.usage.tokens) == (verdict, failure, tokens)
    assert "not understood" not in log


def test_a_recorded_session_file(tmp_path):
    text = shared("data/harness-streams/codex-rollout-usage.jsonl").read_text()
    thread = json.loads(text.splitlines()[0])["payload"]["thread_id"]
    rollout(tmp_path, thread).write_text(text)
    stream = started(tmp_path, thread)
    stream.poll()
    assert (stream.usage.tokens, stream.usage.turns, stream.model) == (19_500, 3, "gpt-6.3-astra")
