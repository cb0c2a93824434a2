"""Order comes from the journal, and the journal alone leads to every decision."""

import itertools
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from gatewright import GatewrightError
from gatewright.assembly.states import new_state, open_store
from gatewright.core import agent_nodes
from gatewright.core.decide import replay
from gatewright.core.fold import apply
from gatewright.core.questions import UnknownQuestion, option_of
from gatewright.events.events import Asked
from gatewright.journal import store
from tests.support.playing import answered, question
from tests.support.project import FIX, REWORK, approved, asked

CLOCKS = {
    "backwards": lambda: itertools.count(1.8e9, -3600),
    "frozen": lambda: itertools.repeat(1.8e9),
    "two machines": lambda: itertools.cycle([1.8e9 + 3600, 1.8e9 - 3600]),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_no_clock_changes_what_an_answer_resolves(project, monkeypatch, clock):
    monkeypatch.setattr(store, "time", SimpleNamespace(time=CLOCKS[clock]().__next__))
    project.script("builder", "exit 1", "exit 1", FIX, "true", "true", REWORK)
    project.script("critic", *["true"] * 3, "verdict pass")
    run = project.run(limits={"rounds": 1})
    for code, option in [("failed", "retry"), ("malformed", "retry"), ("gate", "reject"), ("max-iterations", None)]:
        answered(run, code, option, "A note")
    assert not answered(run, "no-progress", "retry").observation.idle
    assert run.status().observation.declines[0].redone
    assert approved(run).landed == project.tip() and run.replay().differences == ()


def test_an_answer_names_its_question_and_candidate_and_a_stale_one_is_refused(project):
    project.script("builder", REWORK)
    run = project.run()
    old = question(run)
    run.reject("Again")
    run.drive()
    (answer,) = [entry.event for entry in run.log() if entry.type == "answered"]
    assert (answer["question"], answer["candidate"]) == (old.id, old.candidate)
    for stale in ({"question": old.id}, {"commit": old.candidate}):
        with pytest.raises(GatewrightError):
            run.approve(**stale)
    project.cli(*old.commands[0].split()[1:], code=2)
    assert asked(run) == "gate" and project.untouched


def test_replay_finds_every_decision_again(project):
    approved(project.run())
    report = project.json("log", "fix", "--replay")
    assert report["decisions"] > 8 and report["differences"] == []
    assert f"All {report['decisions']} decisions" in project.cli("log", "fix", "--replay").stdout


def test_replay_reports_a_decision_that_another_version_made(project, monkeypatch):
    monkeypatch.setattr(agent_nodes, "CRASH_RETRIES", 0)
    project.script("builder", "exit 1")
    (position,) = [entry.position for entry in project.run().log() if entry.type == "asked"]
    (difference,) = project.json("log", "fix", "--replay", code=1)["differences"]
    assert (difference["position"], difference["recorded"]["type"]) == (position, "asked")
    assert difference["derived"]["type"] == "repeated"
    assert f"At position {position}" in project.cli("log", "fix", "--replay", code=1).stdout


def test_replay_compares_what_was_decided_and_not_its_wording(project):
    project.run()
    events = [entry.event for entry in open_store(project.root).history("fix").entries()]

    def differences(**changes):
        altered = [Asked(replace(each.question, **changes)) if isinstance(each, Asked) else each for each in events]
        return replay(altered, new_state).differences

    assert differences(message="In other words") == []
    assert len(differences(candidate="another")) == 1


def test_what_cannot_follow_is_refused(project):
    project.script("builder", "exit 1")
    project.run()
    history = open_store(project.root).history("fix")
    with history.reading() as state:
        (question,) = state.owner.questions.values()
        with pytest.raises(UnknownQuestion, match="failed, with the option shrug"):
            option_of(state, question, "shrug")
        with pytest.raises(ValueError, match="a run starts once"):
            apply(state, history.entries()[0].event)
