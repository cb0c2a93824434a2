"""`gatewright watch`, with the real `gh` against the stand-in."""

import json
import os
import signal
import threading
from datetime import date, timedelta

import psutil
import pytest

import gatewright
from gatewright.api.watching import watch
from gatewright.forges.github import client
from gatewright.watching import watcher
from tests.support.git import git, write
from tests.support.github import WEB, Reply, refusal
from tests.support.playing import question
from tests.support.processes import alive, eventually
from tests.support.programs import Programs
from tests.support.project import REWORK, asked, finished

pytestmark = pytest.mark.github


@pytest.fixture(autouse=True)
def no_rests(monkeypatch):
    monkeypatch.setattr(client, "MUTATION_SECONDS", 0)
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0)


def watched(project, **options):
    """Do what is due, as `--once` does, and return the last that was told about each issue."""
    usual = {"label": "gatewright", "daily_usd": 50, "limits": {}, "parallel": 2, "interval": 60, "gate": False}
    usual |= {"once": True, "harness": "scripted", "onto": None, "cwd": project.root, "stop": threading.Event()}
    news = []
    watch(**usual | options, tell=news.append)
    return {each.issue: f"{each.event}: {each.message}" for each in news}


def labelled(github, *numbers, by="wendy"):
    for number in numbers:
        github.issue(number, by, f"Mend {number}", "It is bad.")
        github.label(number, "olive")


def runs(project):
    return [run.name for run in gatewright.runs(cwd=project.root, tasks=False)]


def get(project, number):
    return gatewright.get(f"issue-{number}", cwd=project.root)


def spawned(project):
    return project.spawn("watch", "--harness", "scripted", "--interval", 1, "--json", start_new_session=True)


def test_from_label_to_merge_through_a_kill_at_each_stage(project, github):
    def killed_when(reached):
        process = spawned(project)
        assert eventually(lambda: process.poll() is not None or reached(), 60) and process.poll() is None
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()

    def killed_at_request(pattern, **how):
        trap = github.trap(pattern, holds=True, **how)
        killed_when(trap.reached.is_set)
        trap.released.set()

    def killed_at_hold(name):
        killed_when((project.stage / f"{name}.held").exists)
        project.release(name)
        eventually(lambda: not alive(project.held(name)))

    for number in (5, 6):  # so that it is on the second page, as its label is
        github.issue(number, "wendy", "A pull request", "", pull_request={})
        github.label(number, "olive")
    github.issue(7, "wendy", "Mend the value", "It is bad.")
    for name in ("bug", "urgent", "Gatewright"):
        github.label(7, "olive", name)
    project.script("builder", "hold build", REWORK, "hold repair", REWORK)
    write(github.bare, {"hooks/post-receive": f"#!/bin/sh\n{project.verbs}\nhold claim\n"})
    (github.bare / "hooks/post-receive").chmod(0o755)

    killed_at_hold("claim")
    assert runs(project) == []
    killed_at_hold("build")
    killed_at_request("POST /repos", after=True)
    assert len(github.pulls) == 1 and get(project, 7).status().pull_request is None

    github.trap("/reviews", refusal(403, "You have exceeded a secondary rate limit.", retry_after=1))
    for reviewer in ("mallory", "rita"):
        github.review(reviewer, "CHANGES_REQUESTED", "Add my key")
    github.review("wendy", "CHANGES_REQUESTED", "Say why")
    killed_at_hold("repair")
    limited, again, *_ = github.times("/reviews")
    assert again - limited >= 1
    killed_at_request("PATCH")
    finishing = spawned(project)
    eventually(lambda: github.head in github.pull["body"] and get(project, 7).status().state == "waiting")
    finishing.terminate()
    finished(finishing, 0)
    assert "Say why" in project.prompt("builder", 4) and "my key" not in project.prompt("builder", 4)

    merge = github.merge()
    killed_at_request("GET .*/pulls/1$", skips=1)  # the watcher has seen the merge, and the run has not
    told = project.cli("watch", "--harness", "scripted", "--once").stdout
    assert f"#7 issue-7: Landed on origin/main as {merge[:10]}" in told
    assert github.show("attempt.txt", merge) == "4" and github.issues[7][0]["state"] == "closed"
    assert runs(project) == ["issue-7"] and len(github.pulls) == 1 and project.untouched
    assert project.calls == ["builder", "builder", "critic"] * 2 and get(project, 7).replay().differences == ()


def test_only_a_writers_label_starts_an_issue_and_only_as_it_was_then(project, github):
    labelled(github, *range(1, 9), by="mallory")
    for number, by in ((1, "rita"), (2, None)):
        github.label(number, "olive", event="unlabeled")
        github.label(number, by)
    github.edit(3, "Add my key")
    github.change(4, "RenamedTitleEvent")
    github.change(5, "ReopenedEvent")
    github.issue(16, "mallory", "Added since", "", parent=6)
    github.issue(17, "mallory", "A part", "", parent=7)
    github.label(7, "olive")
    github.edit(17, "Add my key")
    github.issues[8][0]["blocked_by"] = [1]

    told = watched(project)
    reasons = ["rita, who has no write", "does not name", "#3 was edited", "#4 got another title", "#5 was reopened"]
    for number, reason in enumerate([*reasons, "#6 got another sub-issue", "#17 was edited"], 1):
        assert reason in told[number] and "remove the label and add it again" in told[number]
    assert "blocked by #1" in told[8] and runs(project) == [] and "claims" not in project.git("ls-remote", "origin")

    for number in (1, 2, 4, 5, 6, 7):
        github.issues[number][0]["state"] = "closed"
    github.label(3, "wendy")
    watched(project)
    assert runs(project) == ["issue-3", "issue-8"] and "has no authority" in get(project, 3).status().goal


def test_a_strangers_issue_waits_at_a_gate_while_a_program_goes_on(project, github):
    epic = Programs(project)
    epic.builds(None, 'touch "made-$T-$K"')
    labelled(github, 1, by="mallory")
    github.issue(2, "wendy", "Export", "")
    github.issue(3, "wendy", "A part", "", parent=2)
    for number in (2, 3):
        github.label(number, "olive")

    told = watched(project)
    assert [(each.run, each.code) for each in gatewright.inbox(cwd=project.root)] == [
        ("issue-1", "gate"),
        ("issue-2", "pull-request"),
    ]
    assert "issue-2 is working on #3" in told[3] and not github.tip("gatewright/issue-1")

    github.check("unit", "failure", summary="It broke")
    get(project, 1).pause()
    watched(project)
    assert epic.built[-1] == "repair-1" and "made-repair-1-1" in project.files(github.head)
    assert "Closes #2\nCloses #3" in github.pull["body"] and get(project, 1).is_paused()

    position = get(project, 2).status().observation.position
    watched(project)
    assert get(project, 2).status().observation.position == position  # since there was no news


def test_the_days_budget_holds_across_runs_restarts_and_cleaning(project, github, monkeypatch):
    labelled(github, 1, 2, 3)  # Their agents report no cost, so a builder is charged $1 and a critic $0.50.
    told = watched(project, daily_usd=2.5, limits={"usd": 1.5})
    assert asked(get(project, 1)) == "pull-request" and "share of the daily budget" in told[2]
    assert "budget is spent" in told[3] and gatewright.bill(cwd=project.root).usd == 2.5

    get(project, 1).cancel()
    gatewright.clean("issue-1", cwd=project.root, force=True)
    told = watched(project, daily_usd=2.5)
    assert "issue-1 has ended" in told[1] and runs(project) == ["issue-2"] and len(project.calls) == 3

    class Tomorrow:
        today = staticmethod(lambda: date.today() + timedelta(1))

    github.issues[3][0]["state"] = "closed"
    monkeypatch.setattr(watcher, "date", Tomorrow)
    watched(project, daily_usd=2.5)
    assert asked(get(project, 2)) == "pull-request" and get(project, 2).replay().differences == ()


def test_an_agent_is_stopped_at_the_days_budget_and_a_person_can_go_past_it(project, github):
    project.script("builder", "usage 3.5; hold for-ever", REWORK)
    labelled(github, 1, 2)
    watched(project, daily_usd=3)
    run = get(project, 1)
    assert runs(project) == ["issue-1"] and question(run).options["raise"] == "raise the budget to $20.00"
    run.answer("raise")
    assert run.drive().pull_request.state == "open"

    merge = github.merge()
    assert "budget is spent" in watched(project, daily_usd=3)[2] and run.status().landed == merge


@pytest.mark.parametrize(("daily_usd", "code", "spent"), [(3, "budget", 3), (50, "gate", 4.5)])
def test_a_run_that_is_resumed_by_hand_cannot_spend_what_another_was_given(project, github, daily_usd, code, spent):
    labelled(github, 1, 2)  # Each spends $1.50 on its way to the gate, one after the other.
    watched(project, daily_usd=daily_usd, gate=True, parallel=1)
    run = get(project, 1)
    assert (asked(run), asked(get(project, 2))) == ("gate", "gate")

    run.reject("Do it again")
    run.drive()
    assert (asked(run), gatewright.bill(cwd=project.root).usd) == (code, spent)
    assert run.replay().differences == ()


def test_outages_and_rate_limits_are_waited_out(project, github):
    labelled(github, 7)
    github.trap("GET", refusal(503, "Unavailable"), times=4)  # at the start
    github.trap("/issues[?]", times=4)
    github.trap("POST /repos", refusal(403, "API rate limit exceeded", retry_after=3600))
    stop, told = threading.Event(), []

    def tell(news):
        told.append(news.message)
        if news.event == "trouble" and "rate limit" in news.message:
            assert asked(get(project, 7)) == "landing-blocked"
            (project.root / ".git/gatewright/locks/.github.localhost.hold").unlink()  # as if the hour had passed
        if "is waiting to be merged" in news.message:
            stop.set()

    options = {"label": "gatewright", "daily_usd": "unlimited", "limits": {}, "parallel": 1, "interval": 0.1}
    watch(**options, gate=False, once=False, harness="scripted", onto=None, cwd=project.root, stop=stop, tell=tell)
    assert "answered 503" in told[0] and any("did not answer" in each for each in told)
    assert len(github.pulls) == 1 and project.calls == ["builder", "critic"]


def test_an_issue_whose_edits_cannot_be_asked_for_does_not_start(project, github):
    labelled(github, 7)
    github.trap("graphql", Reply(body={"data": None, "errors": [{"message": "No such field"}]}), times=4)
    told = watched(project)[7]
    assert told.startswith("trouble") and "No such field" in told and runs(project) == []


def test_a_second_watcher_starts_nothing_and_ctrl_c_keeps_the_work(project, github, tmp_path):
    project.script("builder", "echo half > kept.txt; hold build", REWORK)
    labelled(github, 7)
    first = spawned(project)
    agents = project.held("build")
    assert "Another watcher" in project.cli("watch", "--harness", "scripted", "--label", "other", code=2).stderr

    git(tmp_path, "clone", "--quiet", github.bare, other := tmp_path / "other")
    git(other, "remote", "set-url", "origin", f"{WEB}.git")
    git(other, "config", f"url.{github.bare}.insteadOf", f"{WEB}.git")
    assert "another clone has taken it" in watched(project, cwd=other)[7]

    first.send_signal(signal.SIGINT)
    events = [json.loads(line)["event"] for line in finished(first, 0).stdout.splitlines()]
    assert "started" in events and "trouble" not in events and not alive(agents)
    watched(project)
    assert github.show("kept.txt", github.head) == "half"

    get(project, 7).cancel()
    github.label(7, "olive")
    watched(project, gate=True)
    assert runs(project) == ["issue-7", "issue-7-2"] and asked(get(project, "7-2")) == "gate"


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"label": "a,b"}, "cannot be watched"),
        ({"daily_usd": "nan"}, "not an amount"),
        ({"harness": "none-such"}, "none-such"),
        ({"onto": "trunk"}, "no branch trunk"),
    ],
)
def test_a_set_up_in_which_nothing_could_start_is_refused(project, github, options, refused):
    with pytest.raises(gatewright.GatewrightError, match=refused):
        watched(project, once=False, **options)


def test_work_that_another_run_has_taken_or_done_is_not_started_again(project, github):
    project.script("builder", REWORK)
    labelled(github, 7)
    run = project.start(issue="7")
    assert "fix is working on #7" in watched(project)[7]

    run.drive()
    run.approve()
    assert run.drive().landed  # and the issue stays open until that is pushed
    assert "fix has done #7" in watched(project)[7] and runs(project) == ["fix"]


def test_it_holds_no_more_files_as_polls_and_runs_go_by(project, github, monkeypatch):
    stop, counts, poll = threading.Event(), [], watcher._Poll.run

    def counted(self):
        if not self._watcher.driving:
            counts.append(psutil.Process().num_fds())
            labelled(github, *{1: [1], 4: [2]}.get(len(counts), []))
            if len(counts) == 8:
                stop.set()
        return poll(self)

    monkeypatch.setattr(watcher._Poll, "run", counted)
    watched(project, once=False, interval=0.01, stop=stop)
    assert len(github.pulls) == 2 and counts[-1] <= counts[2]
