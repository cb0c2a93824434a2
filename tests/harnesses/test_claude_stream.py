import json
from pathlib import Path

import pytest

from gatewright.events.replies import Usage
from gatewright.harnesses.claude import ClaudeStream
from tests.support.processes import totals
from tests.support.shared import shared

PRICED = "claude-sonnet-4-5"
OPENING = {"input_tokens": 1000, "cache_read_input_tokens": 5000, "cache_creation_input_tokens": 300}


@pytest.fixture
def stream():
    return ClaudeStream(Path("/repo"))


def feed(stream, *events):
    return "".join(stream.read(json.dumps(event)) for event in events)


def response(name, *blocks, model=PRICED):
    message = {"id": name, "model": model, "usage": OPENING | {"output_tokens": 1}}
    return [
        {"type": "stream_event", "event": {"type": "message_start", "message": message}},
        {"type": "stream_event", "event": {"type": "content_block_delta", "delta": {"text": "noise"}}},
        *({"type": "assistant", "message": message | {"content": [block]}} for block in blocks),
        {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 200}}},
    ]


def retry(attempt, status, error):
    return {"type": "system", "subtype": "api_retry", "attempt": attempt, "error_status": status, "error": error}


def test_the_log_shows_words_and_tool_calls(stream):
    edit = {"type": "tool_use", "id": "t1", "name": "Edit", "input": {"file_path": "/repo/src/a.py"}}
    log = feed(stream, *response("m1", {"type": "text", "text": "Let me see."}, edit))
    assert (stream.action, stream.in_tool_call) == ("Edit src/a.py", True)
    failure = {"type": "tool_result", "tool_use_id": "t1", "is_error": True, "content": "No such\nfile"}
    log += feed(stream, {"type": "user", "message": {"content": [failure]}})
    assert not stream.in_tool_call
    assert log == "Let me see.\n> Edit src/a.py\n  failed: No such file\n"


def test_live_usage_counts_each_response_once_until_the_result_replaces_it(stream):
    text = {"type": "text", "text": "Hello"}
    feed(stream, *response("m1", text, text), *response("m2", text))
    assert totals(stream.usage) == Usage(0.01725, 13_000, 2, estimated=True)
    by_model = {PRICED: {"inputTokens": 13_000}, "other": {"outputTokens": 7}}
    feed(stream, {"type": "result", "total_cost_usd": 0.02, "modelUsage": by_model})
    assert totals(stream.usage) == Usage(0.02, 13_007, 2)


def test_a_resumed_conversation_is_charged_only_what_each_result_adds():
    stream = ClaudeStream(Path("/repo"), resumed=True)
    whole = {"type": "result", "total_cost_usd": 9, "modelUsage": {PRICED: {"inputTokens": 900_000}}}
    feed(stream, *response("m1"), whole)
    assert totals(stream.usage) == Usage(0.008625, 6_500, 1, estimated=True)
    added = whole | {"model_usage_since_last_result": {PRICED: {"inputTokens": 6_500, "costUSD": 0.01}}}
    feed(stream, added, *response("m2"), added)
    assert totals(stream.usage) == Usage(0.02, 13_000, 2)


def test_a_result_without_figures_does_not_erase_what_was_seen(stream):
    feed(stream, *response("m1"), {"type": "result", "total_cost_usd": 0, "modelUsage": {}})
    assert totals(stream.usage) == Usage(0.008625, 6_500, 1, estimated=True)


@pytest.mark.parametrize(("models", "usd"), [(("unheard-of", PRICED), None), ((PRICED, "unheard-of"), 0.01725)])
def test_an_unknown_model_is_never_free(stream, models, usd):
    feed(stream, *response("m1", model=models[0]), *response("m2", model=models[1]))
    assert (stream.usage.usd, stream.usage.tokens) == (usd, 13_000)


@pytest.mark.parametrize(
    ("model", "relative"),
    [
        ("claude-opus-99", "claude-opus-5-5"),
        ("claude-sonnet-99-1[1m]", "claude-sonnet-5-5"),
        ("eu.anthropic.claude-haiku-99-v1:0", "claude-haiku-5-5"),
    ],
)
def test_a_new_model_is_priced_like_the_newest_of_its_family(stream, model, relative):
    known = ClaudeStream(Path("/repo"))
    feed(known, *response("m1", model=relative))
    feed(stream, *response("m1", model=model))
    assert totals(stream.usage) == totals(known.usage)
    assert stream.usage.usd and stream.usage.estimated


@pytest.mark.parametrize(("model", "usd"), [("claude-opus-99", 0.015), (PRICED, 0.01725)])
def test_only_a_listed_price_can_pass_the_budget(model, usd):
    stream = ClaudeStream(Path("/repo"), budget_usd=0.015)
    feed(stream, *response("m1", model=model), *response("m2", model=model))
    assert stream.usage.usd == usd


def test_a_login_gets_one_retry(stream):
    feed(stream, retry(1, 401, "authentication_failed"))
    assert stream.conclusion is None
    feed(stream, retry(2, 401, "authentication_failed"))
    assert (stream.conclusion.ending, stream.hopeless, stream.usage) == ("unavailable", True, Usage(0))


def test_an_agent_with_work_in_hand_waits_for_its_connection(stream):
    feed(stream, *response("m1"), retry(9, None, "unknown"))
    assert stream.conclusion is None


def test_events_of_another_shape_are_logged_and_passed_over(stream):
    assert "not understood" in feed(stream, {"type": "assistant", "message": 3}, {"type": "new"})
    assert stream.read("A warning") == "A warning\n"
    assert (stream.conclusion, stream.usage) == (None, Usage())


@pytest.mark.parametrize(
    ("name", "ending", "usd", "tokens"),
    [
        ("success", "finished", 0.042, 26_000),
        ("partial-messages", "finished", 0.021, 13_000),
        ("subagent-two-results", "finished", 0.032075, 32_500),
        ("budget-stop", "interrupted", 0.0315, 19_500),
        ("max-turns", "crashed", 0.021, 13_000),
        ("sigint", "crashed", 0.0105, 6_500),
        ("error-401", "unavailable", 0, 0),
        ("error-529", "limited", 0, 0),
        ("usage-limit", "limited", 0, 0),
    ],
)
def test_recorded_streams(stream, name, ending, usd, tokens):
    lines = shared(f"data/harness-streams/claude-{name}.jsonl").read_text().splitlines()
    assert "not understood" not in "".join(map(stream.read, lines))
    assert (stream.conclusion.ending, stream.usage.usd, stream.usage.tokens) == (ending, usd, tokens)
    assert stream.conclusion.resets_at == (1798199777 if name == "usage-limit" else None)
