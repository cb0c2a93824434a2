import socket
import time
from types import SimpleNamespace

import pytest

import gatewright
from gatewright import GatewrightError, NoAnswer
from gatewright.judging import server
from gatewright.judging.server import find_endpoint
from tests.judging.tools import MANAGER, PACKET, SILENCE, ChoiceServer, Says, chooses

KEY = "made-up-key"


@pytest.fixture(autouse=True)
def waits(home, monkeypatch):
    """The waits between retries, which are noted instead of waited."""
    noted = []
    clock = SimpleNamespace(sleep=noted.append, monotonic=lambda: sum(noted), time=time.time)
    monkeypatch.setattr(server, "time", clock)
    monkeypatch.setenv("GATEWRIGHT_JUDGE_KEY", KEY)
    return noted


def advice(server, *replies, **options):
    server.replies = list(replies)
    return gatewright.judge({"packet": PACKET}, question="manager", **{"server": server.url, **options})


def test_the_request_and_the_advice(desk, server):
    server.replies = [chooses("VERIFY", {"VERIFY": 0.84, "ACCEPT": 0.16})]
    said = desk.json("--question", "manager", "--server", f"{server.url}/proxy/v1/", "--model", "small", "packet.txt")
    assert (said["label"], said["advice"], said["model"], said["confidence"]) == ("VERIFY", True, "small-1.0", 0.8)
    assert said["cost"] == {"usd": None, "tokens": 150, "estimated": False}
    (heard,) = server.heard
    assert (heard.path, heard.headers["authorization"]) == ("/proxy/v1/systemone", f"Bearer {KEY}")
    assert (heard.body["model"], heard.body["state"]) == ("small", {"packet": PACKET})
    assert tuple(heard.body["questions"]["label"]["criteria"]) == MANAGER


def test_only_the_named_key_is_sent(server, monkeypatch):
    monkeypatch.delenv("GATEWRIGHT_JUDGE_KEY")
    monkeypatch.setenv("TYPESAFE_API_KEY", "other\n")
    advice(server, chooses("VERIFY"))
    advice(server, chooses("VERIFY"), key_env="TYPESAFE_API_KEY")
    assert [heard.headers["authorization"] for heard in server.heard] == [None, "Bearer other"]
    with pytest.raises(GatewrightError, match="is not set"):
        advice(server, key_env="ABSENT")
    monkeypatch.setenv("GATEWRIGHT_JUDGE_KEY", "two\nlines")
    with pytest.raises(GatewrightError, match="that no key has"):
        advice(server)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(server, status):
    with ChoiceServer() as elsewhere:
        elsewhere.replies = [chooses("ACCEPT")]
        with pytest.raises(GatewrightError, match=f"a redirect to {elsewhere.url}"):
            advice(server, Says(status=status, headers={"location": elsewhere.url}))
    assert not elsewhere.heard


def test_a_local_server_is_not_reached_through_a_proxy(server, monkeypatch):
    with ChoiceServer() as proxy:
        proxy.replies = [chooses("ACCEPT")]
        monkeypatch.setenv("http_proxy", proxy.url)
        assert advice(server, chooses("VERIFY")).label == "VERIFY"


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("http://choice.invalid", "unencrypted"),
        ("https://me:hush@choice.invalid", "holds a login"),
        ("choice.invalid:8765", "not a web address"),
        ("https://choice.invalid:port", "not a web address"),
        ("https://choice..invalid", "not a web address"),
        ("", "not a web address"),
    ],
)
def test_addresses_are_checked_before_any_connection(address, words):
    with pytest.raises(GatewrightError, match=words) as refusal:
        find_endpoint(address, None)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("status", [408, 429, 500, 529])
def test_a_passing_failure_is_retried_twice(server, waits, status):
    assert advice(server, Says(status=status), Says(status=status), chooses("VERIFY")).label == "VERIFY"
    assert [heard.headers["x-typesafe-retry-count"] for heard in server.heard] == [None, "1", "2"]
    assert 0.375 <= waits[0] <= 0.5 and 0.75 <= waits[1] <= 1


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"retry-after-ms": 250, "retry-after": 9}, [0.25, 0.25]),
        ({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"}, [0, 0]),
        ({"retry-after": 20}, [20]),
        ({"retry-after": 60}, []),
    ],
)
def test_the_server_sets_the_wait_up_to_30_seconds_in_all(server, waits, headers, expected):
    with pytest.raises(NoAnswer, match="answered 429"):
        advice(server, Says(status=429, headers=headers))
    assert waits == expected and len(server.heard) == len(expected) + 1


def test_no_reply_is_retried_and_then_explained(server, waits):
    with pytest.raises(NoAnswer, match=r"within 0\.05 seconds"):
        advice(server, SILENCE, timeout=0.05)
    with pytest.raises(NoAnswer, match="could not be reached"):
        advice(server, Says("{", headers={"content-length": 99}))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(NoAnswer, match=r"could not be reached|did not answer"):
            gatewright.judge({"packet": PACKET}, question="manager", server=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert len(waits) == 6


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (400, {"error": "Too long"}, ": Too long\n.*limits"),
        (401, {"error": {"message": f"Bad key {KEY}"}}, r"Bad key \[key\]\nCheck the key in GATEWRIGHT_JUDGE_KEY"),
        (403, {"detail": {"error_type": "x", "message": "Denied"}}, ": Denied\n"),
        (404, "No such page", ": No such page\n.*/v1/systemone"),
        (409, {"message": "Busy"}, ": Busy\n"),
        (422, {"detail": [{"loc": ["body", "model"], "msg": "Unknown"}]}, r"body\.model: Unknown"),
    ],
)
def test_a_refusal_is_explained_and_not_retried(server, status, body, words):
    with pytest.raises(GatewrightError, match=words) as refusal:
        advice(server, Says(body, status, {"x-typesafe-request-id": "r-1"}))
    assert f"{status} (request r-1)" in refusal.value.message and len(server.heard) == 1
    assert not isinstance(refusal.value, NoAnswer)


MALFORMED = {
    "it is not JSON": Says("<html>"),
    "larger than": Says(" " * 1_000_001),
    "missing required field `model`": Says({"answers": chooses("VERIFY").body["answers"], "usage": {}}),
    "missing required field `label` at `answers`": Says({"model": "m", "answers": {}, "usage": {}}),
    r'answers\.label\.choice is "LGTM", not ACCEPT': chooses("LGTM"),
    r"answers\.label\.confidence": chooses("VERIFY", confidence=7),
    r"answers\.label\.type": chooses("VERIFY", type="score"),
    '"LGTM", which was not offered': chooses("VERIFY", {"VERIFY": 0.9, "LGTM": 0.1}),
    r"add up to 0\.20": chooses("VERIFY", {"VERIFY": 0.2}),
    "not the likeliest": chooses("ACCEPT", {"ACCEPT": 0.1, "REJECT": 0.9}),
}


@pytest.mark.parametrize("words", MALFORMED)
def test_a_malformed_reply_is_no_advice(server, words):
    with pytest.raises(GatewrightError, match=words):
        advice(server, MALFORMED[words])
    assert len(server.heard) == 1


@pytest.mark.parametrize(("reply", "code"), [(chooses("LGTM"), 2), (Says(status=503, headers={"retry-after": 60}), 1)])
def test_exit_codes(desk, server, reply, code):
    server.replies = [reply]
    assert server.url in desk.cli("--question", "manager", "--server", server.url, "packet.txt", code=code)


@pytest.mark.parametrize("proxy", ["socks://me:secret@127.0.0.1:1", "http://me:secret@127.0.0.1:abc"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_shown(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    with pytest.raises(NoAnswer, match="the proxy in https_proxy cannot be used") as raised:
        gatewright.judge({"packet": PACKET}, question="manager", server="https://judge.invalid")
    assert "secret" not in str(raised.value)
