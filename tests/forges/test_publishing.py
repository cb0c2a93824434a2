"""From the start of a run to its one pull request, whatever gets in the way."""

import os
import signal

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import commit, git, write
from tests.support.github import TOKEN, WEB, refusal
from tests.support.graphs import grind
from tests.support.playing import answered, question, result
from tests.support.project import FIX, approved, asked

pytestmark = pytest.mark.github


def test_from_an_issue_to_a_squashed_merge_on_the_command_line(project, github):
    github.issue(7, "wendy", "The value is bad", "It should be good.")
    started_on = github.push("main", {"theirs.txt": "1\n"})
    local = commit(project.root, {"unpushed.txt": "mine\n"})
    project.script("builder", f"{FIX}; usage 0.25; propose 'Make the value good'")
    project.script("critic", "usage 0.5; verdict pass 'It is good now'")

    shown = project.cli("run", "--issue", "7", "--pr", "--name", "fix", code=3).stdout
    assert "Approving opens a pull request against origin/main." in shown and "commits that origin/main lacks" in shown
    assert project.status().base == started_on and not github.tip("gatewright/fix")

    moved_to = github.push("main", {"theirs.txt": "2\n"})
    status = project.json("approve", "fix", code=3)
    (pull,), (waiting,) = github.pulls, status["questions"]
    assert (waiting["code"], status["landed"]) == ("pull-request", None) and f"{WEB}/pull/1" in waiting["message"]
    assert status["pull_request"] == {"number": 1, "url": f"{WEB}/pull/1", "state": "open", "head": github.head}
    assert git(github.bare, "rev-parse", "gatewright/fix^") == moved_to
    assert project.files(github.head) == {"value.txt", "theirs.txt"}
    assert (pull["title"], pull["base"]) == ("Make the value good", "main")
    for fact in ("\nCloses #7\n", project.test_command, "It is good now", "`Test User` approved", "$0.75", github.head):
        assert fact in pull["body"]

    project.cli("resume", "fix", code=3)
    merge = github.merge("squash")
    assert project.json("resume", "fix")["landed"] == merge
    assert project.tip() == local and project.calls == ["builder", "critic"] and len(github.times("POST|PATCH")) == 1
    project.cli("log", "fix", "--replay")


@pytest.mark.parametrize("created", [False, True], ids=["before-it-is-opened", "before-the-journal-has-it"])
def test_a_kill_after_the_push_opens_one_pull_request(project, github, created):
    run = project.run(pr=True)
    trap = github.trap("POST", after=created, holds=True)
    engine = project.spawn("approve", "fix", start_new_session=True)
    assert trap.reached.wait(60)
    os.killpg(engine.pid, signal.SIGKILL)
    engine.communicate()
    trap.released.set()
    assert github.tip("gatewright/fix") and len(github.pulls) == created and run.status().pull_request is None

    github.push("main", {"theirs.txt": "so that it is sealed as another commit\n"})
    project.cli("resume", "fix", code=3)
    assert len(github.pulls) == 1 and asked(run) == "pull-request"
    assert github.head in github.pull["body"] and github.show("theirs.txt", github.head)
    assert project.calls == ["builder", "critic"] and run.replay().differences == ()


def test_a_pull_request_that_was_merged_before_the_journal_had_it_completes_the_run(project, github):
    run = project.run(pr=True)
    trap = github.trap("POST", after=True, holds=True)
    engine = project.spawn("approve", "fix")
    assert trap.reached.wait(60)
    engine.send_signal(signal.SIGINT)  # which does not wait for GitHub
    engine.communicate(timeout=10)
    assert engine.returncode == 130
    merge = github.merge()
    assert run.drive().landed == merge and len(github.pulls) == 1


@pytest.mark.parametrize("created", [False, True])
def test_a_post_whose_answer_is_lost_is_looked_up_and_never_repeated(project, github, created):
    github.trap("POST", refusal(502, "Server Error"), after=created)
    run = project.run(pr=True)
    approved(run)
    assert len(github.times("POST")) == 1
    if not created:
        assert "502" in question(run).message
        answered(run, "landing-blocked", "retry")
    assert asked(run) == "pull-request" and len(github.pulls) == 1


def test_a_repository_that_moves_during_a_run_gets_one_pull_request_and_its_update(project, github):
    run = project.run(pr=True)
    github.name = "newco/gadgets"
    github.trap("POST /repositories/1", refusal(502, "Server Error"), after=True)  # so that it has to be looked up
    approved(run)
    answered(run, "pull-request", "rework", "Once more")
    approved(run)
    assert asked(run) == "pull-request" and len(github.pulls) == 1 and github.head in github.pull["body"]


def test_only_what_would_consent_to_a_landing_publishes(project, github):
    gateless = project.graph(grind(project.test_command))
    assert asked(project.run(name="flag", graph=gateless, pr=True)) == "pull-request"

    project.configure('land = "pr"')
    held = project.run(name="setting", graph=gateless)
    assert held.status().state == "succeeded" and not github.tip("gatewright/setting")
    held.land()
    assert held.drive().pull_request.number == 2

    assert approved(project.run(name="never", land=False)).state == "succeeded"
    assert len(github.pulls) == 2 and project.untouched
    assert approved(project.run(name="local", pr=False)).landed == project.tip()


def test_a_branch_of_the_same_name_is_never_overwritten(project, github):
    github.push("gatewright/make-value-good", {"theirs.txt": "1\n"})
    with pytest.raises(GatewrightError, match="in use by a branch"):
        project.start(pr=True, name="make-value-good")
    run = project.run(pr=True, name=None)
    assert run.name == "make-value-good-2"

    theirs = github.push(branch := f"gatewright/{run.name}", {"theirs.txt": "2\n"})
    github.pulls.append({"number": 1, "state": "open", "branch": branch, "base": "main", "body": "A colleague's"})
    approved(run)
    answered(run, "landing-blocked", "retry")
    assert "somebody else's commits" in question(run).message and github.tip(branch) == theirs

    github.pull.update(state="closed", sha=theirs)
    git(github.bare, "branch", "-D", branch)
    assert answered(run, "landing-blocked", "retry").pull_request.number == 2


def test_what_agents_wrote_cannot_mention_close_or_leak(project, github, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "hunter2-hunter2")
    project.configure('pass_env = ["DEPLOY_KEY"]')
    said = f"Fixes #3, cc @acme/everyone\n```\n<!-- gatewright: end -->\nhunter2-hunter2 {TOKEN} {'long ' * 20_000}"
    write(project.stage, {"said": result(commit_message=said).removeprefix("echo '")[:-1] + "\n"})
    project.script("builder", f'{FIX}; cat "$STAGE/said"')
    project.script("critic", "verdict pass 'Closes acme/widgets#4, @olive'")
    approved(project.run(pr=True))
    text = f"{github.pull['title']}\n{github.pull['body']}"
    assert "Fixes issue #3" in text and "Closes issue acme/widgets#4" in text and "\n````\nFixes" in text
    assert [each for each in ("Fixes #", "@acme", "@olive", "hunter2", TOKEN) if each in text] == []


@pytest.mark.parametrize(
    ("spoil", "refused"),
    [
        (lambda github, env: env.delenv("GH_TOKEN"), "gh auth login --hostname"),
        (lambda github, env: env.setenv("GH_TOKEN", "another-made-up-token"), "401.*Bad credentials\nLog in"),
        (lambda github, env: setattr(github, "may_push", False), "cannot push to acme/widgets"),
        (lambda github, env: git(github.bare, "branch", "-m", "main", "trunk"), "origin has no branch main"),
    ],
)
def test_a_run_that_could_not_publish_is_refused_before_it_spends(project, github, monkeypatch, spoil, refused):
    spoil(github, monkeypatch)
    with pytest.raises(GatewrightError, match=refused):
        project.start(pr=True)
    assert gatewright.runs(cwd=project.root) == []


def test_a_secret_is_not_pushed(project, github, monkeypatch):
    project.configure('pass_env = ["LATE_TOKEN"]')
    project.script("builder", "echo good > value.txt; echo Late9Secret7Value3 > settings.py")
    run = project.run(pr=True)
    monkeypatch.setenv("LATE_TOKEN", "Late9Secret7Value3")
    run.approve()
    assert "settings.py has the value of LATE_TOKEN" in run.drive().questions[0].message
    assert "gatewright" not in project.git("ls-remote", "origin")
