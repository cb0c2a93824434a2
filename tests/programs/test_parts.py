"""The morning after: what the board says, landing a part of a program, and taking up the rest."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.programs.test_sources import FILE, ISSUES, bd, statuses  # noqa: F401
from tests.support import beads
from tests.support.git import commit, write
from tests.support.programs import OWN_FILE
from tests.support.project import approved, asked

FAILING = "[ ! -e broken ] || { echo '====== FAILURES ======'; echo 'E  rows are lost'; echo '======'; false; }"


def rows(screen):
    """The state that the board gives each task."""
    lines = screen.partition("  Task ")[2].partition("\n\n")[0].splitlines()[1:]
    return {line.split()[1]: line.split()[2] for line in lines}


def test_four_good_tasks_of_six_land_with_one_command_and_the_rest_later(epic):
    epic.test(FAILING)
    epic.builds("e", "touch broken kept.txt", f"rm broken; {OWN_FILE}")
    program = epic.run("a", "b", "c", "d", "e", "f: e", limits={"rounds": 1})

    board = epic.cli("status", "p").stdout
    assert rows(board) == dict.fromkeys("abcd", "integrated") | {"e": "waiting", "f": "blocked"}
    assert "landed" not in board.lower() and epic.untouched
    assert "`test` fails: E  rows are lost" in board and "====" not in board
    assert "  gatewright approve p --without e\n" in board
    refusal = epic.cli("land", "p.a", code=2)
    assert "gatewright approve p --without e" in refusal.stderr and "rows are lost" not in refusal.stdout
    for too_few in ((), ["a"]):
        with pytest.raises(GatewrightError, match=r"are not done: e\.\s.*--without e"):
            program.approve(without=too_few)

    said = epic.cli("approve", "p", "--without", "e").stdout
    assert sorted(epic.landed()) == [*"abcd"] and "gatewright resume p --with e --with f" in said
    board = epic.cli("status", "p").stdout
    assert rows(board) == dict.fromkeys("abcd", "landed") | dict.fromkeys("ef", "skipped")
    assert "rows are lost" in board
    with pytest.raises(GatewrightError, match="resume p --with e"):
        epic.get("p.e").reopen("Again")

    epic.cli("resume", "p", "--with", "f", "--rounds", "1", code=3)
    with pytest.raises(GatewrightError, match="already done on main"):
        program.approve(without=["a"])
    assert approved(program).landed == epic.tip()
    assert sorted(epic.landed()) == [*"abcdef"] and "kept.txt" in epic.files()
    assert program.replay().differences == () and [*program.decisions()]


def test_a_task_that_passed_is_left_out_with_its_dependants_and_is_not_paid_for_again(epic):
    epic.test('echo *.txt >> "$STAGE/checked"')
    program = epic.run("a", "b: a", "c", limits={"parallel": 1})
    with pytest.raises(GatewrightError, match="The candidate of run p is"):
        program.approve(without=["a"], commit=epic.base)
    with pytest.raises(GatewrightError, match='no task "z"'):
        program.approve(without=["z"])
    with pytest.raises(GatewrightError, match="nothing of p is left to land"):
        program.approve(without=["a", "c"])
    with pytest.raises(GatewrightError, match="not been skipped or left out"):
        program.take_up(["a"])

    program.approve(without=["a"], commit=program.status().candidate)
    status = program.drive()
    assert (epic.landed(), epic.files()) == (["c"], {"c.txt", "value.txt"})
    assert (epic.stage / "checked").read_text().splitlines()[-1] == "c.txt value.txt"
    check = program.check_receipt()
    assert (check.problems, check.receipt.approved.how) == ((), "gate")
    assert [(task.left_out, task.on_target) for task in status.tasks] == [(True, False), (True, False), (False, True)]
    assert status.tasks[2].commit == epic.tip() != status.tasks[2].landed

    with pytest.raises(GatewrightError, match="was left out, and has not landed"):
        epic.get("p.a").check_receipt()

    gatewright.clean(cwd=epic.root)
    epic.git("reflog", "expire", "--expire=now", "--all")
    epic.git("gc", "--quiet", "--prune=now")
    with pytest.raises(GatewrightError, match="has not landed"):
        gatewright.clean("p", cwd=epic.root)
    program.take_up(["b"])
    program.drive()
    assert epic.landed() == ["c"] and approved(program).landed
    assert (epic.landed(), sorted(epic.built)) == (["c", "a", "b"], ["a", "b", "c"])
    assert [epic.get(name).check_receipt().problems for name in ("p", "p.a", "p.c")] == [()] * 3


def test_a_part_that_fails_its_checks_does_not_land_and_its_repair_needs_a_new_approval(epic):
    epic.test("[ ! -e b.txt ] || [ -e a.txt ] || [ -e repair-1.txt ]")
    program = epic.run(*({"id": name, "paths": ["*.txt"]} for name in "ab"))  # b starts on a, and does not say so
    program.approve(without=["a"])
    program.drive()
    assert asked(program) == "gate" and epic.untouched
    assert "left these tasks for later" in epic.prompt("builder", 3)
    assert approved(program).landed and epic.landed() == ["b", "repair-1"]


def test_a_task_that_another_has_built_on_cannot_go_alone_and_may_come_back_in_conflict(epic):
    epic.builds("a", "echo a > value.txt")
    epic.builds("b", "echo b > value.txt")
    epic.builds("repair-1", "grep -q '<<<' value.txt && echo both > value.txt")
    program = epic.run(*({"id": name, "paths": ["value.txt"]} for name in "ab"), "c")
    with pytest.raises(GatewrightError, match=r"b would then conflict in value\.txt\.\s.*--without a --without b"):
        program.approve(without=["a"])
    program.approve(without=["b"])
    assert program.drive().landed and epic.show("value.txt") == "a"

    commit(epic.root, {"value.txt": "theirs\n"})
    program.take_up(["b"])
    program.drive()
    with pytest.raises(GatewrightError, match="repair-1 cannot be left out"):
        program.approve(without=["repair-1"])
    assert approved(program).landed and epic.show("value.txt") == "both"


def test_a_concern_that_no_gate_has_shown_holds_up_a_part(epic):
    epic.builds("a", "ln -s /etc/hostname link")
    epic.builds("bad", "touch broken")
    program = epic.run("a", "bad", limits={"rounds": 1})
    assert "Concern" in epic.cli("status", "p").stdout
    program.approve(without=["bad"])
    program.drive()
    assert epic.untouched and approved(program).landed


def test_a_persons_edit_and_a_moved_target_survive_leaving_a_task_out(epic):
    program = epic.run("a", "b")
    write(program.edit(), {"by-hand.txt": "x"})
    program.finish_edit()
    program.drive()
    commit(epic.root, {"other.txt": "x"})
    program.approve(without=["a"])
    assert program.drive().landed and epic.landed() == ["b", "p"]
    assert epic.files() == {"b.txt", "by-hand.txt", "other.txt", "value.txt"}


def test_bd_shows_a_task_as_open_while_it_is_left_out(epic, bd):  # noqa: F811
    program = epic.run(beads="e")
    bd.fail("reopen")
    program.approve(without=["e.1"])
    program.drive()
    assert asked(program) == "plan" and epic.untouched
    bd.mend("reopen")
    program.resume()
    assert program.drive().landed
    assert bd.statuses() == {"e": "open", "e.1": "open", "e.2": "open", "e.3": "closed"}
    program.take_up(["e.1"])
    program.drive()
    assert approved(program).landed and epic.landed() == ["e.3", "e.1"]
    assert bd.statuses() == {"e": "open", "e.1": "closed", "e.2": "open", "e.3": "closed"}
    assert json.dumps([*program.decisions()])


def test_a_beads_file_closes_only_the_tasks_that_land(epic):
    commit(epic.root, {FILE: beads.jsonl(ISSUES)})
    program = epic.run(beads="e")
    program.approve(without=["e.1"])
    assert program.drive().landed and epic.landed() == ["e.3"]
    assert statuses(epic.show(FILE)) == {"e": "open", "e.1": "open", "e.2": "open", "e.3": "closed"}
    program.take_up(["e.2"])
    program.drive()
    assert approved(program).landed and epic.landed() == ["e.3", "e.1", "e.2"]
    assert statuses(epic.show(FILE, "main~")) == {"e": "open", "e.1": "closed", "e.2": "open", "e.3": "closed"}
    assert statuses(epic.show(FILE))["e.2"] == "closed"
