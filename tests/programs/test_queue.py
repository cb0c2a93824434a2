"""The landing queue: the branch moves only to a tested commit, and a task that fails there holds up no other."""

import pytest

import gatewright
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE, Programs
from tests.support.project import approved, asked, finished

LINES = "".join(f"line {n}\n" for n in range(40))


def is_never_red(epic, bad):
    tips = epic.tips()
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


COUNTED = 'git rev-parse "HEAD^{tree}" >> "$STAGE/tested"\n'


def trees_tested(epic):
    return (epic.stage / "tested").read_text().split()


def test_waiting_tasks_are_tested_once_and_land_in_one_move_with_receipts_that_say_so(epic):
    epic.test(COUNTED)
    engine = epic.gather(*"abc")
    before = len(trees_tested(epic))
    epic.release("critics")
    finished(engine, 3)

    tip = epic.tip("gatewright/p")
    assert trees_tested(epic)[before:] == [epic.tip(f"{tip}^{{tree}}")] * 2  # for the batch, and for the program's gate
    assert epic.tips()[:2] == [tip, epic.tip(f"{tip}~3")]
    last = epic.landed("gatewright/p")[-1]
    for task in "abc":
        check, status = gatewright.check_receipt(f"p.{task}", cwd=epic.root), epic.get(f"p.{task}").status()
        assert (check.problems, check.receipt.batch.commit, len(check.receipt.checks)) == ((), tip, task == last)
        assert [each.passed for each in status.checks] == [True] and epic.get(f"p.{task}").replay().differences == ()
    assert f"landed together. At {tip[:10]} they passed" in " ".join(epic.cli("verify", f"{tip}~1").stdout.split())
    assert approved(epic.get()).landed == tip and gatewright.check_receipt("p", cwd=epic.root).problems == ()


def test_a_failing_batch_is_halved_and_the_builder_is_told_which_task_it_clashes_with(epic):
    epic.test("! { [ -e b.txt ] && [ -e e.txt ]; }")
    for task in "be":
        epic.builds(task, OWN_FILE, 'mv "$T.txt" "$T.mended"')
    engine = epic.gather(*"abcdef", options=["--land"])
    epic.release("critics")
    finished(engine, 0)

    (later,) = epic.built[7:]
    (earlier,) = {"b", "e"} - {later}
    assert f"The change clashes with p.{earlier}, in commit" in epic.prompt("builder", 8)
    assert sorted(epic.landed()) == [*"abcdef", "first"] and is_never_red(epic, {"b.txt", "e.txt"})


def test_hooks_and_a_tasks_own_check_see_each_commit_of_a_batch(epic):
    epic.hook("pre-commit", f"git write-tree >> '{epic.stage}/hooked'")
    own = f"git rev-parse 'HEAD^{{tree}}' >> '{epic.stage}/own'"
    engine = epic.gather({"id": "a", "checks": own}, "b", "c")
    epic.release("critics")
    finished(engine, 3)

    receipts = {task: gatewright.check_receipt(f"p.{task}", cwd=epic.root).receipt for task in "abc"}
    assert all(each.batch and each.tree in (epic.stage / "hooked").read_text() for each in receipts.values())
    assert receipts["a"].tree in (epic.stage / "own").read_text()


def test_a_batch_with_too_few_actions_left_to_land_asks_for_more(epic):
    engine = epic.gather(*"ab", options=["--land"])
    used = int(epic.get().status().program.budgets["actions"].spent)
    most = used + 6  # two rebases, two seals, one check and one of the two landings
    epic.get().resume(limits={"actions": most})
    epic.release("critics")
    finished(engine, 3)

    program = epic.get()
    assert asked(program) == "budget" and program.status().program.budgets["actions"].spent <= most
    program.resume(limits={"actions": 1000})
    assert program.drive().landed and sorted(epic.landed()) == ["a", "b", "first"]


def test_a_task_that_turns_off_the_new_test_of_one_ahead_has_a_concern(epic):
    # Each task's test fails beside the other's work, and each task's set-up skips the other's test.
    epic.test("for pair in 'a b' 'b a'; do set -- $pair\n"
              "[ ! -e tests/test_$1.sh ] || [ ! -e $2.txt ] || [ -e $2/conftest.py ] || exit 1; done")  # fmt: skip
    for task in "ab":
        epic.builds(task, f'mkdir tests "$T"; echo true > "tests/test_$T.sh"; echo 1 > "$T/conftest.py"; {OWN_FILE}')
    engine = epic.gather(*"ab", options=["--land"])
    epic.release("critics")
    finished(engine, 3)

    (concern,) = epic.get().status().concerns
    assert (asked(epic.get()), concern.code, concern.task) == (
        "concern",
        "tests-changed",
        epic.landed("gatewright/p")[2],
    )


def test_a_task_that_fails_a_corrected_test_is_not_said_to_clash(epic):
    epic.test("if [ -e a.txt ] && [ -e b.txt ]; then hold batch; fi")
    epic.builds("b", OWN_FILE, "mv b.txt mended.txt")
    engine = epic.gather(*"ab", options=["--land"])
    epic.release("critics")
    epic.held("batch")
    epic.get().set_test("[ ! -e b.txt ]")
    finished(engine, 0)
    assert epic.built[3:] == ["b"] and "clashes" not in epic.prompt("builder", 4)


def test_a_batch_does_not_wait_long_for_a_task_that_is_slow(epic):
    epic.builds("slow", f"hold slow; {OWN_FILE}")
    epic.builds("a", f"hold a; {OWN_FILE}")
    engine = epic.spawn("run", "--plan", epic.plan("slow", "a", "first"), "--name", "p", "--land")
    eventually(lambda: epic.held("a") and epic.states()["first"] == "succeeded")
    epic.release("a")
    eventually(lambda: epic.states()["a"] == "succeeded")
    epic.release("slow")
    finished(engine, 0)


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
