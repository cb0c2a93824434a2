import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.events.replies import Share
from gatewright.harnesses import opencode
from gatewright.harnesses.base import Surroundings
from gatewright.harnesses.opencode import OpenCode, OpenCodeStream
from tests.support.processes import make_request
from tests.support.shared import shared

TOKENS = {"input": 1000, "output": 150, "reasoning": 50, "cache": {"read": 5000, "write": 300}}


@pytest.fixture
def database(tmp_path):
    return tmp_path / "talk.db"


@pytest.fixture
def stream(database):
    return OpenCodeStream(Path("/repo"), database, "anthropic/claude-sonnet-4-5")


def feed(stream, *parts):
    events = ({"type": part["type"].replace("-", "_"), "sessionID": "ses", "part": part} for part in parts)
    return "".join(stream.read(json.dumps(event)) for event in events)


def store(database, *events):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS event (data)")
        connection.executemany("INSERT INTO event VALUES (?)", [[json.dumps(event)] for event in events])


def response(name, text="", cost=0.5):
    return [
        {"type": "step-start", "id": f"{name}-start", "messageID": name},
        {"type": "text", "text": text},
        {
            "type": "step-finish",
            "id": f"{name}-end",
            "messageID": name,
            "reason": "stop",
            "tokens": TOKENS,
            "cost": cost,
        },
    ]


def tool(name, status, **given):
    return {"part": {"type": "tool", "id": name, "tool": name, "state": {"status": status, "input": given}}}


def refuse(stream, reason):
    stream.read_error(f'level=ERROR message="stream error" mode=primary error.error="AI_APICallError: {reason}"')


def fail(stream, name="APIError", **data):
    stream.read(json.dumps({"type": "error", "error": {"name": name, "data": data}}))


def test_sub_agents_are_metered_by_model_and_nothing_twice(stream, database):
    main = response("main")
    small = {"info": {"role": "assistant", "id": "sub", "providerID": "a", "modelID": "small"}}
    store(database, small, *({"part": part} for part in [*response("sub", cost=0.25), *main]), {"part": 7}, [])
    feed(stream, *main)
    assert (stream.usage.usd, stream.usage.turns, stream.usage.estimated) == (0.75, 2, False)
    assert stream.usage.shares == (
        Share("small", 1000, 200, 5000, 300, 0.25),
        Share("claude-sonnet-4-5", 1000, 200, 5000, 300, 0.5),
    )


@pytest.mark.parametrize(("model", "usd"), [("a/claude-sonnet-4-5", 0.008625), ("local/unheard-of", None)])
def test_a_cost_of_nothing_is_unknown(database, model, usd):
    stream = OpenCodeStream(Path("/repo"), database, model)
    feed(stream, *response("m", cost=0))
    assert (stream.usage.usd, stream.usage.estimated, stream.usage.tokens) == (usd, bool(usd), 6500)


def test_a_running_command_is_seen_in_the_database(stream, database):
    feed(stream, response("m")[0])
    for event, busy in [
        (tool("task", "running"), False),
        (tool("bash", "running", command="make"), True),
        (tool("bash", "error"), False),
    ]:
        store(database, event)
        stream.poll()
        assert stream.in_tool_call == busy
    assert (stream.action, stream.conversation) == ("bash make", "talk:ses")


def test_a_link_in_place_of_the_database_is_not_followed(stream, database, tmp_path):
    store(tmp_path / "other.db", tool("bash", "running"))
    database.symlink_to(tmp_path / "other.db")
    feed(stream, *response("m"))
    assert (stream.in_tool_call, stream.usage.turns) == (False, 1)


def test_it_goes_on_from_a_full_context_and_prose_is_no_verdict(stream):
    fail(stream, "ContextOverflowError")
    feed(stream, *response("summary", "So far, verdict: pass"))
    assert (stream.conclusion, stream.without_result().verdict) == (None, None)
    feed(stream, *response("last", '{"verdict": "fail", "summary": "No"}'))
    assert (stream.conclusion.verdict, stream.expected_code) == ("fail", 1)


@pytest.mark.parametrize(
    ("status", "error", "failure", "resets_at"),
    [
        (401, {}, "not-logged-in", None),
        (400, {"message": "Your credit balance is too low"}, "no-credit", None),
        (429, {"type": "usage_limit_reached", "resets_at": 1798200000}, "usage-limit", 1798200000),
        (529, {}, "overloaded", None),
        (400, {}, "crash", None),
    ],
)
def test_failures_are_told_apart(stream, status, error, failure, resets_at):
    fail(stream, message="No", statusCode=status, responseBody=json.dumps({"error": error}))
    assert (stream.conclusion.failure, stream.conclusion.resets_at) == (failure, resets_at)


@pytest.mark.parametrize(
    ("reason", "begun", "tries", "failure"),
    [
        ("You exceeded your current quota", True, 1, "no-credit"),
        ("Overloaded", False, 2, None),
        ("Overloaded", False, 3, "overloaded"),
        ("Overloaded", True, 5, None),
        ("The usage limit has been reached", False, 5, None),
    ],
)
def test_retries_are_cut_short_only_where_nothing_is_lost(stream, reason, begun, tries, failure):
    feed(stream, *response("m") * begun)
    for _ in range(tries):
        refuse(stream, reason)
    assert (stream.conclusion.failure if stream.hopeless else None) == failure


def test_it_is_not_left_to_sleep_until_a_reset(stream, monkeypatch):
    refuse(stream, "Overloaded")
    feed(stream, *response("recovered"))
    monkeypatch.setattr(opencode, "LONGEST_RETRY", -1)
    stream.poll()
    assert not stream.hopeless
    refuse(stream, "Weekly usage limit reached")
    stream.poll()
    assert (stream.hopeless, stream.conclusion.failure) == (True, "usage-limit")


def test_the_users_own_configuration_is_merged_or_refused(tmp_path):
    def config(theirs):
        env = {"HOME": str(tmp_path), "OPENCODE_CONFIG_CONTENT": theirs}
        surroundings = Surroundings(workspace=tmp_path, env=env, scratch=tmp_path, sandboxed=False, transcripts=None)
        invocation = OpenCode("mine", HarnessConfig(), tmp_path).invoke(make_request(tmp_path), surroundings)
        return json.loads(invocation.env["OPENCODE_CONFIG_CONTENT"])

    (tmp_path / "CLAUDE.md").touch()
    merged = config('{"model": "a/b", "instructions": ["mine.md"], "agent": {"plan": {}}}')
    assert (merged["model"], merged["instructions"]) == ("a/b", ["mine.md", str(tmp_path / "CLAUDE.md")])
    assert set(merged["agent"]) == {"plan", "gatewright", "gatewright-helper"}
    with pytest.raises(GatewrightError, match="not a JSON object"):
        config("{model: 1}")


def test_the_recordings(database):
    def play(name):
        stream = OpenCodeStream(Path("/repo"), database)
        lines = shared(f"data/harness-streams/opencode-{name}.jsonl").read_text().splitlines()
        return stream, "".join(map(stream.read, lines))

    stream, log = play("success")
    assert log == "> read a.txt\n> edit a.txt\n> bash cat a.txt\ndone\n"
    assert (stream.usage.usd, stream.usage.tokens, stream.without_result().ending) == (0.0345, 26_000, "finished")
    stream, _ = play("error-401")
    assert (stream.conclusion.failure, stream.usage.tokens) == ("not-logged-in", 0)
