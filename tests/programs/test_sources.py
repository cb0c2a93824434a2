"""A plan or an epic that changes while its program runs, and a tracker that has to follow what lands."""

import json

import pytest

import gatewright
from tests.support import beads
from tests.support.git import commit
from tests.support.processes import written_pids
from tests.support.programs import OWN_FILE
from tests.support.project import approved, asked, finished
from tests.support.shared import shared

FILE = ".beads/issues.jsonl"
ISSUES = [beads.epic("e"), beads.issue("e.1", "e"), beads.issue("e.2", "e", ["e.1"]), beads.issue("e.3", "e")]


def statuses(text):
    return {issue["id"]: issue["status"] for issue in map(json.loads, text.splitlines()) if "id" in issue}


@pytest.fixture
def bd(epic, tmp_path, monkeypatch):
    stand_in = beads.StandInBd(tmp_path / "bd", ISSUES)
    monkeypatch.setenv("PATH", stand_in.path)
    (epic.root / ".beads").mkdir()
    return stand_in


def test_tasks_that_are_added_changed_or_removed_meanwhile_are_taken_up(epic):
    epic.builds("a", "hold a", OWN_FILE)
    engine = epic.spawn("run", "--plan", epic.plan("a", "gone: a"), "--name", "p", "--land")
    epic.held("a")
    epic.plan({"id": "a", "goal": "Do it otherwise"}, "new: a")
    finished(engine, 0)
    assert epic.landed() == ["a", "new"] and "Do it otherwise" in epic.prompt("builder", 2)


def test_at_the_gate_an_added_task_is_built_and_a_change_to_a_landed_one_is_refused(epic):
    program = epic.run("a")
    epic.plan({"id": "a", "goal": "Do it otherwise"}, "b: a")
    program.drive()
    assert asked(program) == "plan" and "Task a has landed" in program.status().questions[0].message
    assert epic.built == ["a", "b"]
    epic.plan("a", "b: a")
    program.drive()
    assert approved(program).landed and epic.landed() == ["a", "b"]


def test_a_source_that_breaks_stops_nothing_and_is_asked_about(epic):
    program = epic.start("a", "b: a", land=True)
    epic.plan("a: b", "b: a")
    program.drive()
    assert asked(program) == "plan" and epic.built == ["a", "b"] and epic.untouched
    program.answer("ignore")
    assert program.drive().landed


def test_a_task_that_cannot_be_run_is_named_before_anything_starts(epic):
    with pytest.raises(gatewright.GatewrightError, match="Task b: The harness 'nobody' is not defined"):
        epic.start("a", {"id": "b", "harness": "nobody"})
    assert gatewright.runs(cwd=epic.root) == []


def test_without_bd_each_task_is_closed_by_the_commit_that_lands_it(epic):
    commit(epic.root, {FILE: beads.jsonl(ISSUES)})
    epic.builds("e.1", f"{OWN_FILE}; echo >> {FILE}", f"git checkout HEAD~1 -- {FILE}")
    epic.builds("e.3", "true")
    assert epic.run(beads="e", land=True).status().landed
    landed = epic.landed()
    assert sorted(landed) == ["e.1", "e.2", "e.3"] and "may not be changed" in epic.prompt("builder", 3)
    for back in range(4):
        closed = {name for name, status in statuses(epic.show(FILE, f"main~{back}")).items() if status == "closed"}
        assert closed == set(landed[: 3 - back] if back else [*landed, "e"])


@pytest.mark.programs
def test_a_beads_file_that_changes_on_the_target_never_conflicts_with_the_closings(epic):
    commit(epic.root, {FILE: beads.jsonl(ISSUES[:3])})
    epic.builds("e.2", "true")
    program = epic.run(beads="e")
    commit(epic.root, {FILE: beads.jsonl([ISSUES[0], ISSUES[1] | {"notes": "Mine"}, *ISSUES[2:]])})
    program.drive()
    assert approved(program).landed and epic.landed() == epic.built == ["e.1", "e.2", "e.3"]
    for back in range(4):
        issues = epic.show(FILE, f"main~{back}")
        assert [*statuses(issues).values()] == [
            "open" if back else "closed",
            *["closed"] * (3 - back),
            *["open"] * back,
        ]
        assert "Mine" in issues
    assert not program.check_receipt().problems


def test_a_public_epic_runs_to_the_end_in_order_of_need(epic):
    commit(epic.root, {FILE: shared("data/beads/dirtydash.issues.jsonl").read_text()})
    epic.cli("run", "--beads", "dirtydash-px3", "--name", "p", "--land")
    tasks = [f"dirtydash-px3.{n}" for n in range(1, 8)]
    assert epic.built == epic.landed() == tasks
    assert {statuses((epic.root / FILE).read_text())[task] for task in tasks} == {"closed"}


def test_a_kill_between_landing_and_closing_is_repaired_without_landing_twice(epic, bd):
    held = bd.hold("close")
    engine = epic.spawn("run", "--beads", "e", "--name", "p", "--parallel", "1", "--land")
    written_pids(held)
    assert (epic.landed("gatewright/p"), bd.statuses()["e.1"]) == (["e.1"], "open")
    engine.kill()
    bd.fail("close", times=1)  # the call that the dead engine had begun
    bd.release("close")
    epic.cli("resume", "p")
    assert sorted(epic.landed()) == ["e.1", "e.2", "e.3"] and set(bd.statuses().values()) == {"closed"}


def test_a_task_that_cannot_be_closed_holds_up_nothing_but_the_end(epic, bd):
    bd.fail("close")
    program = epic.run(beads="e", land=True)
    assert asked(program) == "plan" and len(epic.landed("gatewright/p")) == 3
    bd.mend("close")
    program.resume()
    assert program.drive().landed and set(bd.statuses().values()) == {"closed"}


def test_cancelling_reopens_what_never_reached_the_target(epic, bd):
    program = epic.run(beads="e")
    assert asked(program) == "gate" and set(bd.statuses().values()) == {"closed"}
    assert program.cancel().state == "cancelled"
    assert set(bd.statuses().values()) == {"open"} and bd.folders() == {epic.root}


def test_a_held_task_is_never_started(epic, bd):
    bd.set([*ISSUES[:3], beads.issue("e.3", "e", status="deferred")])
    program = epic.run(beads="e", land=True)
    assert asked(program) == "failed" and "e.3 is deferred" in program.status().questions[0].message
    bd.set([*list(bd.issues.values())[:3], beads.issue("e.3", "e")])
    assert program.drive().landed and epic.landed() == ["e.1", "e.2", "e.3"]


@pytest.mark.programs
def test_work_that_succeeded_without_landing_can_be_given_up_and_taken_up_again(epic, bd):
    program = epic.run(beads="e", land=False)
    assert program.status().state == "succeeded" and set(bd.statuses().values()) == {"closed"}
    assert program.cancel().state == "cancelled" and set(bd.statuses().values()) == {"open"}
    program.reopen("After all")
    assert program.drive().state == "succeeded" and set(bd.statuses().values()) == {"closed"}
    program.land()
    assert program.drive().landed and not program.replay().differences
    assert [*program.decisions()][-1]["programState"] == "completed"
    with pytest.raises(gatewright.GatewrightError, match="has ended"):
        program.cancel()


@pytest.mark.programs
@pytest.mark.parametrize(("land", "merged"), [(None, False), (False, False), (False, True)])
def test_deleting_a_program_reopens_the_tasks_whose_work_goes_with_it(epic, bd, land, merged):
    epic.run(beads="e", land=land)
    if merged:
        epic.git("merge", "gatewright/p")
    assert "p" in gatewright.clean("p", cwd=epic.root, force=True).runs
    assert set(bd.statuses().values()) == {"closed" if merged else "open"}


@pytest.mark.programs
def test_deleting_a_program_says_so_if_its_tasks_stay_closed(epic, bd):
    epic.run(beads="e", land=False)
    bd.fail("reopen")
    with pytest.raises(gatewright.GatewrightError, match="still closed"):
        gatewright.clean("p", cwd=epic.root, force=True)
    assert "p" in gatewright.clean("p", cwd=epic.root, force=True).runs
