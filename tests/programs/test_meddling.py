"""Decisions at awkward moments, and work that piles up. The simulator found most of these."""

import pytest

import gatewright
from gatewright.repo.git import GitProcess
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE
from tests.support.project import finished

ASKS = """echo '{"type": "result", "question": "Which way?"}'"""


def edit(run, name):
    (run.edit() / name).write_text("by hand\n")
    run.finish_edit()


def test_a_task_that_has_started_cannot_come_to_need_another(epic):
    epic.builds(None, ASKS)
    program = epic.run("a", "b")
    epic.plan("a: b", "b")
    (question,) = (question for question in program.drive().questions if question.code == "plan")
    assert "a has started, so it cannot come to need b" in question.message


def test_a_task_that_changed_nothing_is_finished_too(epic):
    epic.builds("a", "true")
    epic.run("a")
    with pytest.raises(gatewright.GatewrightError, match="others may have built on it"):
        epic.get("p.a").edit()


def test_an_edit_before_the_builder_has_run_can_be_sent_back_to_it(epic):
    epic.builds("a", "touch wanted")
    program = epic.run({"id": "a", "checks": "test -e wanted"}, limits={"task_usd": 0}, land=True)
    edit(epic.get("p.a"), "mine")
    program.resume(limits={"task_usd": 10})
    assert program.drive().landed and {"mine", "wanted"} <= epic.files()


def test_a_task_that_is_steered_out_of_the_queue_takes_nobodys_work_along(epic):
    epic.configure("check_parallel = 3")
    epic.builds("a", f"hold a; {OWN_FILE}")
    epic.builds("b", f"hold b; {OWN_FILE}", 'ls > "$STAGE/seen"')
    epic.test('if [ -e first.txt ] && [ -e a.txt ]; then hold "check-$GATEWRIGHT_TASK"; fi')
    engine = epic.spawn("run", "--plan", epic.plan("first", *"ab"), "--name", "p", "--land")
    eventually(lambda: (epic.stage / "b.held").exists() and epic.states()["first"] == "succeeded")
    for task in "ab":
        epic.release(task)
        epic.held(f"check-{task}")
    epic.get("p.b").steer("Another way")
    epic.release("check-b")
    seen = eventually(lambda: (epic.stage / "seen").exists() and (epic.stage / "seen").read_text().split())
    assert "b.txt" in seen and "a.txt" not in seen
    epic.release("check-a")
    epic.release("check-")
    finished(engine, 0)


def test_no_step_waits_for_the_journal_while_another_runs_git(epic, monkeypatch):
    program, exchange, under_lock = epic.start("a", land=True), GitProcess._exchange, []

    def exchanged(process, *args, **options):
        under_lock.extend([process._command] * program._store.journal.mutex._is_owned())
        return exchange(process, *args, **options)

    monkeypatch.setattr(GitProcess, "_exchange", exchanged)
    assert program.drive().landed and under_lock == []
