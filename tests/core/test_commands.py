"""A command that does not fit the run's state is refused with a remedy, and records nothing."""

import pytest

from gatewright import GatewrightError
from tests.support.graphs import builder, graph
from tests.support.playing import merge, play, result
from tests.support.project import FIX, approved, asked


def assert_refused(run, command, message, remedy):
    before = run.log()
    with pytest.raises(GatewrightError, match=message) as raised:
        command()
    assert remedy in raised.value.remedy and run.log() == before


def test_at_a_gate(project):
    run = project.run()
    assert_refused(run, lambda: run.answer("maybe"), "not one of the answers", "one of: approve, reject")
    assert_refused(run, run.land, "has not succeeded", "Answer its gate first")
    assert_refused(run, lambda: run.resume(limits={"threads": 2}), "is for a program", "Leave it out")
    assert_refused(run, lambda: run.grant(allow=["../elsewhere"]), "can match nothing", "repository's root")
    before = run.log()
    run.edit()
    assert run.finish_edit() is False and run.log() == before


def test_at_an_agents_question(project):
    project.script("builder", result(question="Which value?"), FIX)
    run = project.run()
    assert_refused(run, run.approve, "is not asking to be approved", "one of: reply, proceed")
    assert_refused(run, lambda: run.answer("reply"), "The reply is empty", "-m")
    run.resume("A good one")
    run.drive()
    assert asked(run) == "gate" and "A good one" in project.prompt("builder", 2)


def test_with_two_questions_open(project):
    for node in ("left", "right"):
        project.script(node, result(question=f"What does {node} do?"))
    document = graph([builder("left"), builder("right"), merge()], ["left join", "right join", "join done"])
    run = play(project, document)
    assert_refused(run, lambda: run.answer("proceed"), "several open questions: q1, q2", "--question ID")


def test_after_landing(project):
    run = project.run()
    approved(run)
    assert_refused(run, run.cancel, "fix has", "gatewright")
    assert run.status().landed == project.tip()


def test_cancelling_twice_is_cancelling_once(project):
    run = project.run()
    run.cancel()
    before = run.log()
    assert run.cancel().state == "cancelled" and run.log() == before
