"""Rate limits, outages and paging."""

import threading
import time

import pytest

from gatewright import GatewrightError, deadline
from gatewright.forges.base import RepositoryAddress
from gatewright.forges.github import client as github_client
from gatewright.forges.github.client import Client
from gatewright.repo.repository import Repository
from tests.support.github import HOST, REPOSITORY, Reply, refusal
from tests.support.playing import question
from tests.support.project import asked

pytestmark = pytest.mark.github

SECONDARY = "You have exceeded a secondary rate limit."


@pytest.fixture
def client(project, github):
    return Client(Repository.discover(project.root), RepositoryAddress(HOST, REPOSITORY), threading.Event())


class Clock:
    """It skips over pauses, and notes them."""

    strftime, localtime = staticmethod(time.strftime), staticmethod(time.localtime)

    def __init__(self):
        self.now, self.pauses = 1_800_000_000, []

    def time(self):
        return self.now

    def pause(self, seconds, stop):
        self.now += seconds
        self.pauses += [seconds] * bool(seconds)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(github_client, "time", clock := Clock())
    monkeypatch.setattr(deadline, "pause", clock.pause)
    return clock


def test_retry_after_is_really_waited_out(github, client):
    github.trap("GET", refusal(403, SECONDARY, retry_after=1))
    assert client.call("GET", client.home, dict)["full_name"] == REPOSITORY
    first, second = github.times("GET")
    assert second - first >= 1


def test_nothing_is_asked_between_the_last_request_allowed_and_the_reset(github, client, clock):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": clock.now + 30}
    github.trap("GET", Reply(200, {}, spent))
    github.trap(
        "GET", refusal(403, "API rate limit exceeded", x_ratelimit_remaining=0, x_ratelimit_reset=clock.now + 90)
    )
    client.request("GET", client.home)
    assert clock.pauses == []
    client.request("GET", client.home)
    assert clock.pauses == [31, 60]


def test_a_secondary_limit_backs_off_from_a_minute_and_then_gives_up(github, client, clock):
    github.trap("GET", refusal(403, SECONDARY), times=9)
    with pytest.raises(GatewrightError, match="rate limit allows no more requests until"):
        client.request("GET", client.home)
    assert clock.pauses == [60, 120] and len(github.requests) == 3


def test_mutations_are_a_second_apart_and_one_that_was_turned_away_is_made_again(github, client, clock):
    github.trap("POST", refusal(429, SECONDARY, retry_after=5))
    for _ in range(2):
        client.request("POST", f"{client.home}/pulls", {"head": "main", "base": "main", "body": ""})
    assert clock.pauses == [5, 1] and len(github.pulls) == 2


def test_an_outage_is_retried_a_few_times_and_a_refusal_never(github, client, clock, monkeypatch):
    github.trap("GET", refusal(403, "Resource not accessible"))
    with pytest.raises(GatewrightError, match=r"403.*not accessible"):
        client.request("GET", client.home)
    monkeypatch.setattr(github_client, "LONGEST_SECONDS", 2)
    github.trap("GET", refusal(503, "Unavailable"), times=2)
    github.trap("GET")
    github.trap("GET", holds=True)
    with pytest.raises(GatewrightError, match="no answer in 2 seconds"):
        client.request("GET", client.home)
    assert clock.pauses == [1, 2, 4] and len(github.requests) == 5


def test_a_page_elsewhere_or_an_answer_of_another_shape_is_refused(github, client):
    github.trap("GET", Reply(200, [], {"Link": '<http://other.localhost/2>; rel="next"'}))
    github.trap("GET", Reply(200, b"<html>Log in to this network</html>"))
    for refused in ("on another host", "cannot be read"):
        with pytest.raises(GatewrightError, match=refused):
            list(client.pages(f"{client.home}/pulls", dict))
    assert len(github.requests) == 2


def test_a_change_is_not_redirected_to_another_host(github, client):
    github.trap("POST", refusal(307, "Moved", Location="http://other.localhost/pulls"))
    with pytest.raises(GatewrightError, match="on another host"):
        client.request("POST", f"{client.home}/pulls", {"body": ""})
    assert len(github.requests) == 1


def test_a_long_limit_is_a_question_and_is_kept_to_across_resumes(github, published, clock):
    github.trap("GET", refusal(403, "API rate limit", x_ratelimit_remaining=0, x_ratelimit_reset=clock.now + 3000))
    merge, before = github.merge(), len(github.requests)
    for _ in range(2):
        published.resume()
        published.drive()
        assert asked(published) == "landing-blocked" and "rate limit" in question(published).message
    assert len(github.requests) == before + 1
    clock.now += 3001
    published.resume()
    assert published.drive().landed == merge
