"""The parts of `Run` that the command line does not use."""

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.playing import question
from tests.support.project import FIX, approved, asked


def test_raising_a_budget_to_a_total_of_ones_own(project):
    project.script("builder", f"usage 1; {FIX}")
    run = project.run(limits={"usd": 1})
    assert asked(run) == "budget"
    with pytest.raises(GatewrightError, match="sets no limit"):
        run.answer("cancel", limits={"usd": 7})
    for total in (0.5, 1):
        with pytest.raises(GatewrightError, match="leaves no more room"):
            run.answer("raise", limits={"usd": total})
    assert asked(run) == "budget"
    run.answer("raise", limits={"usd": 7})
    assert [entry.event["limits"] for entry in run.log() if entry.type == "limits-set"][-1]["usd"] == 7
    run.drive()
    assert approved(run).landed == project.tip()


def test_landing_and_reopening_name_the_commit_that_was_seen(project):
    run = project.run(land=False)
    seen = question(run).candidate
    approved(run)
    for refused in (lambda: run.land(commit=project.base), lambda: run.reopen("more", commit=project.base)):
        with pytest.raises(GatewrightError, match="candidate"):
            refused()
    assert run.drive().state == "succeeded" and project.untouched
    run.land(commit=seen)
    assert run.drive().landed == project.tip() != project.base


def test_unpause_answers_no_question(project):
    project.script("builder", "exit 1")
    run = project.run()
    assert asked(run) == "failed"
    calls = project.calls
    run.pause()
    assert run.is_paused()
    run.unpause()
    run.drive()
    assert (run.is_paused(), asked(run), project.calls) == (False, "failed", calls)


def test_a_question_carries_what_a_screen_needs(project):
    run = project.run()
    gate = question(run)
    assert (gate.title, gate.category, gate.notes[gate.refusals[0]]) == ("Your decision", "gate", "expected")
    (summary,) = gatewright.RunIndex.of(project.root).summaries(pytest.fail)
    assert summary == run.summary() and (summary.state, summary.candidate) == ("waiting", gate.candidate)
