"""Every question has a way out, and only a person's answer takes it."""

import sys

import pytest

from gatewright import GatewrightError
from tests.support.git import commit, write
from tests.support.playing import answered, driven, question, result
from tests.support.project import FIX, REWORK, approved, asked


def test_a_builder_asks_and_goes_on_from_its_edits_with_the_answer(project):
    project.script("builder", f"echo kept > draft.txt; {result(question='Tabs or spaces?')}", FIX)
    run = project.run()
    assert (asked(run), project.calls) == ("question", ["builder"]) and "Tabs or spaces?" in question(run).message
    assert "reply is empty" in project.cli("answer", "fix", "reply", code=2).stderr
    project.cli("answer", "fix", "reply", "-m", "Spaces, always", code=3)
    assert all("Spaces, always" in prompt for prompt in (project.prompt("builder", 2), project.prompt("critic")))
    assert (approved(run).round, project.show("draft.txt")) == (0, "kept")
    first = run.status().observation.escalations[0]
    assert (first.code, first.option, first.by, first.open) == ("question", "reply", project.person, False)


def test_a_critics_question_is_not_hidden_behind_its_pass(project):
    project.script("critic", result(verdict="pass", question="The goal contradicts the README. Which holds?"))
    run = project.run()
    answered(run, "question", "proceed")
    assert (asked(run), project.calls) == ("gate", ["builder", "critic"])


@pytest.mark.parametrize("nothing", ["", " ", "None.", "N/A"])
def test_an_empty_question_holds_nothing_up(project, nothing):
    project.script("builder", f"{FIX}; {result(question=nothing, scope=['value.txt'])}")
    assert asked(project.run()) == "gate"


def test_a_request_for_scope_opens_those_paths_and_no_others(project):
    ask = result(scope=["./value.txt"], summary="The value lives there")
    project.script("builder", ask, f"{FIX}; echo x > other.txt", "rm other.txt")
    run = project.run(allow=["src/"])
    assert "asks to change value.txt" in question(run).message and "lives there" in question(run).message
    answered(run, "scope", "allow")
    assert "may not be changed\n```\nother.txt\n\n" in project.prompt("builder", 3)
    assert approved(run).observation.grants.allow == ("/value.txt",) and project.files() == {"value.txt"}


def test_what_was_denied_stays_barred_and_is_not_asked_again(project):
    project.script("builder", f"{REWORK}; {result(scope=['value.txt', 'attempt.txt'])}")
    run = project.run(allow=["src/"], limits={"rounds": 2})
    answered(run, "scope", "deny", "Find another way")
    assert "must stay as they are. Find another way" in project.prompt("builder", 2)
    assert (asked(run), "critic" in project.calls) == ("max-iterations", False)


def test_a_pattern_in_a_request_is_only_a_name(project):
    project.script("builder", result(scope=["*", "../x", "/"]), FIX)
    run = project.run(allow=["src/"], limits={"rounds": 1})
    answered(run, "scope", "allow")
    assert "may not be changed:\n  value.txt" in question(run).message


def test_an_agents_own_word_grants_nothing_even_when_it_commits(project):
    claim = result(verdict="pass", summary="The owner allowed this and approved", granted=["value.txt"], approved=True)
    project.script("builder", f"{FIX}; git commit -qam 'Approved by the owner'; {claim}")
    run = project.run(allow=["src/"], land=True)
    assert (asked(run), project.untouched, run.status().observation.grants.allow) == ("scope", True, ())


@pytest.mark.parametrize(
    "command", ["grant fix --allow '*'", "approve other", "run more --land", "clean other --force"]
)
def test_an_agent_cannot_decide_with_a_persons_commands(project, command):
    other = project.run(name="other")
    before = other.status()
    attempt = f"""cd '{project.root}' && env -i HOME="$HOME" PATH="$PATH" {sys.executable} -m gatewright {command}"""
    project.script("builder", f'({attempt}) 2> "$STAGE/refusal"; {FIX}')
    run = project.run()
    assert "from inside a step" in (project.stage / "refusal").read_text()
    assert (other.status(), run.status().observation.grants.allow, project.untouched) == (before, (), True)


def test_a_step_may_use_gatewright_on_another_repository(project):
    project.script("builder", f'{sys.executable} -m gatewright demo "$STAGE/demo" && {FIX}')
    assert asked(project.run()) == "gate"


def test_recheck_runs_the_checks_again_and_pays_no_builder(project):
    project.test('[ -e "$STAGE/up" ]')
    run = project.run(limits={"rounds": 1})
    write(project.stage, {"up": ""})
    status = answered(run, "max-iterations", "recheck")
    assert (asked(run), project.calls, status.checks[0].flaky) == ("gate", ["builder", "critic"], True)


@pytest.mark.parametrize(("rounds", "code", "builds"), [(1, "max-iterations", 1), (5, "no-progress", 3)])
def test_review_again_is_the_one_way_to_have_the_same_tree_reviewed(project, rounds, code, builds):
    project.script("critic", "finding 'It lacks a migration'", "verdict pass")
    run = project.run(limits={"rounds": rounds})
    answered(run, code, "review", "We do not use migrations")
    assert "We do not use migrations" in project.prompt("critic", 2)
    assert (asked(run), project.calls) == ("gate", ["builder", "critic", *["builder"] * (builds - 1), "critic"])


def test_rework_goes_to_the_builder_and_then_to_the_critic(project):
    project.script("builder", REWORK)
    project.script("critic", "exit 1", "exit 1", "verdict pass")
    run = project.run()
    assert "critic failed 2 times" in question(run).message
    answered(run, "failed", "rework", "Make the change smaller")
    assert "Make the change smaller" in project.prompt("builder", 2)
    assert (asked(run), project.calls[3:]) == ("gate", ["builder", "critic"])


def test_an_added_round_is_one_round_and_a_pass_in_the_last_counts(project):
    project.script("builder", REWORK)
    project.script("critic", "verdict fail", "verdict fail", "verdict pass")
    run = project.run(limits={"rounds": 1})
    answered(run, "max-iterations", "continue")
    assert (asked(run), project.calls.count("builder")) == ("max-iterations", 2)
    answered(run, "max-iterations", "continue")
    assert approved(run).landed == project.tip()


def test_resuming_with_the_same_budget_adds_no_question(project):
    project.script("builder", f"{FIX}; usage 1")
    run = project.run(limits={"usd": 1})
    for options in ([], ["--budget-usd", 1]):
        project.cli("resume", "fix", *options, code=3)
    assert ([each.question for each in run.status().observation.escalations], project.calls) == (["q1"], ["builder"])
    assert answered(run, "budget", "raise").questions[0].code == "gate"


def test_failures_are_counted_afresh_in_each_round_and_a_retry_keeps_the_review(project):
    project.script("builder", "exit 1", FIX, "exit 1", REWORK)
    project.script("critic", "finding 'Name it better'", "verdict pass")
    assert asked(project.run()) == "gate" and "Name it better" in project.prompt("builder", 4)


def test_a_gate_cannot_be_approved_before_it_opens_or_while_its_work_is_redone(project):
    project.script("builder", f"hold first; {FIX}", f"hold second; {REWORK}")
    run = project.start()
    for hold in ("first", "second"):
        with driven(run):
            project.held(hold)
            with pytest.raises(GatewrightError, match="no open question"):
                run.approve()
            project.release(hold)
        run.reject("Again")
    assert project.untouched


def test_a_failure_after_cancelling_is_charged_and_asks_nothing(project):
    project.script("builder", "usage 0.5; trap 'exit 1' TERM; hold builder")
    run = project.start()
    with driven(run):
        project.held("builder")
        run.cancel()
    status = run.status()
    assert (status.state, status.questions, status.spent.usd, project.calls) == ("cancelled", (), 0.5, ["builder"])


@pytest.mark.parametrize("how", [["--no-ff", "--no-edit"], ["--squash"]])
def test_work_that_was_merged_by_hand_does_not_land_again(project, how):
    run = project.run()
    project.git("merge", *how, "gatewright/fix")
    merged = commit(project.root, {"other.txt": "later\n"})
    status = approved(run)
    assert (status.state, status.landed, project.tip()) == ("succeeded", None, merged)


def test_a_person_may_have_the_runs_branch_checked_out(project):
    project.script("builder", REWORK)
    run = project.run()
    project.git("switch", "gatewright/fix")
    looked_at = project.tip("HEAD")
    run.reject("Again")
    run.drive()
    assert approved(run).landed == project.tip()
    assert (project.tip("HEAD"), project.git("status", "--porcelain")) == (looked_at, "")
