"""The landing queue: every commit is checked as it would land, and a task that fails there holds up no other."""

import pytest

from tests.support.processes import eventually
from tests.support.programs import OWN_FILE, Programs
from tests.support.project import approved, asked, finished

LINES = "".join(f"line {n}\n" for n in range(40))


def is_never_red(epic, bad):
    """By the branch's reflog, so that a commit which was there for a moment counts too."""
    tips = epic.git("reflog", "--format=%H", "gatewright/p").split()
    return len(tips) > 1 and not any(bad <= epic.files(tip) for tip in tips)


def test_tasks_land_in_order_of_need_with_a_commit_each_and_one_gate(epic):
    epic.builds("c", f"test -e a.txt && test -e b.txt && {OWN_FILE}")
    program = epic.run("c: a b", "a", "b: a")
    assert (asked(program), epic.untouched, epic.landed("gatewright/p")) == ("gate", True, ["a", "b", "c"])
    status = approved(program)
    assert status.landed == epic.tip() == status.tasks[0].landed and epic.landed() == ["a", "b", "c"]
    assert (status.program.state, status.spent.dispatches) == ("completed", 9)
    assert [epic.get(name).replay().differences for name in ("p", "p.a", "p.b", "p.c")] == [()] * 4


def test_two_tasks_that_fail_only_together_both_land_and_the_branch_is_never_red(epic):
    epic.test("! { [ -e a.txt ] && [ -e b.txt ]; }")
    for task in "ab":
        epic.builds(task, f"hold start; {OWN_FILE}", 'mv "$T.txt" "$T.mended"')
    engine = epic.spawn("run", "--plan", epic.plan("a", "b", "c"), "--name", "p", "--land")
    epic.held("start", 2)
    epic.release("start")
    finished(engine, 0)
    assert sorted(epic.landed()) == ["a", "b", "c"] and is_never_red(epic, {"a.txt", "b.txt"})
    assert len(epic.built) == 4 and "failed (exit 1)" in epic.prompt("builder", 4)


def test_conflicts_in_one_file_are_each_mended_once(epic):
    mend = "grep -v '^[<=>]\\{7\\}' list > kept; mv kept list"
    for task in "abcd":
        epic.builds(task, 'hold start; echo "$T" >> list', mend)
    engine = epic.spawn("run", "--plan", epic.plan(*"abcd"), "--name", "p", "--land")
    epic.held("start", 4)
    epic.release("start")
    finished(engine, 0)
    assert sorted(epic.show("list").split()) == sorted(epic.landed()) == [*"abcd"]
    assert len(epic.built) == 7


def test_a_file_that_another_task_changed_is_reviewed_again_once(make_project):
    epic = Programs(make_project({"shared": LINES}))
    for n, task in enumerate("abc"):
        epic.builds(task, f"sed 's/^line {n * 15}$/by {task}/' shared > new; mv new shared")
    assert epic.run(*"abc", land=True).status().landed
    assert epic.show("shared").count("by ") == 3 and (len(epic.built), epic.calls.count("critic")) == (3, 5)


@pytest.fixture
def queued(epic):
    """`a` is held in its check at the head of the queue, and `b` and `c` are behind it."""
    epic.configure("check_parallel = 4")
    epic.builds(None, f'hold "$T"; {OWN_FILE}')
    epic.test('if [ -e first.txt ] && [ -e a.txt ] && ! grep -q 2 a.txt; then hold "check-$GATEWRIGHT_TASK"; '
              '[ ! -e "$STAGE/a-fails" ]; fi')  # fmt: skip
    epic.engine = epic.spawn("run", "--plan", epic.plan("first", *"abc"), "--name", "p", "--land")
    epic.release("check-")  # the program's own
    epic.held("c")
    epic.release("first")
    eventually(lambda: epic.states()["first"] == "succeeded")
    for task in "abc":
        epic.release(task)
        epic.held(f"check-{task}")
    return epic


def test_tasks_are_checked_at_once_on_those_ahead_and_land_in_order(queued):
    for task in "cb":
        queued.release(f"check-{task}")
        eventually(lambda task=task: all(check.passed for check in queued.get(f"p.{task}").status().checks))
    assert queued.landed("gatewright/p") == ["first"]
    queued.release("check-a")
    finished(queued.engine, 0)
    assert queued.landed() == ["first", *"abc"]
    assert [len(queued.held(f"check-{task}")) for task in "abc"] == [1, 1, 1]


def test_a_failure_that_is_anothers_fault_sends_nobody_else_back(queued):
    (queued.stage / "a-fails").touch()
    for task in "cb":
        queued.release(f"check-{task}")
        eventually(lambda task=task: queued.get(f"p.{task}").status().checks[0].passed is not None)
    queued.release("check-a")
    finished(queued.engine, 0)
    assert sorted(queued.built) == ["a", "a", "b", "c", "first"] and sorted(queued.landed()) == [*"abc", "first"]


def test_a_tasks_own_checks_are_required_and_an_empty_task_frees_its_dependants(epic):
    epic.builds("a", "true")
    epic.builds("b", OWN_FILE, f"{OWN_FILE}; touch wanted")
    status = epic.run("a", {"id": "b", "needs": "a", "checks": "test -e wanted"}, land=True).status()
    assert epic.landed() == ["b"] and "wanted" in epic.files()
    assert [(task.state, bool(task.landed)) for task in status.tasks] == [("succeeded", False), ("succeeded", True)]
