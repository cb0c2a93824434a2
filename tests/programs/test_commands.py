"""The commands, given to a program or to one of its tasks."""

import shlex
import sys

import pexpect
import pytest
from msgspec.structs import replace

import gatewright
from gatewright import GatewrightError, version
from gatewright.engine.store import RunStore
from gatewright.views.status import open_tasks
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE
from tests.support.project import asked, finished

ASKS = """echo '{"type": "result", "question": "Which colour?"}'"""
BROKEN = 'echo "$K" > broken'


def rows(epic):
    return {task.id: task for task in epic.get().status().tasks}


def test_the_task_list_says_what_each_task_waits_for(epic):
    epic.builds(None, f"usage 0.25; hold build; {OWN_FILE}")
    tasks = {"id": "a", "paths": ["a*"]}, "b: a", "c: b", {"id": "ab", "paths": ["ab.txt"]}, "d", "e"
    epic.cli("run", "--plan", epic.plan(*tasks), "--name", "p", "--parallel", 2, "--land", "--detach")
    epic.held("build", 2)
    eventually(lambda: epic.status("p").spent.usd == 0.5)
    now = epic.json("status", "p")
    a, _, c, ab, _, e = now["tasks"]
    assert (a["state"], a["doing"], a["usd"]) == ("running", "builder is working with scripted", 0.25)
    assert (c["blockerPath"], ab["overlaps"], e["waits_for"]) == (["c", "b", "a"], ["a"], "lease")
    assert len(now["program"]["budgets"].keys() - {"dispatches"}) == 14
    assert a["budgets"]["attempts"]["spent"] == 1 and e["budgets"]["minutes"] == {"limit": 240, "spent": 0}
    assert [each["task"] for each in now["observation"]["in_flight"]] == ["a", "d"] and now["conductor"] == "DISPATCH"
    assert "Task ab waits for a, whose paths overlap its own." in epic.get().why().next
    with pytest.raises(GatewrightError, match="has not started: it needs b"):
        epic.get("p.c")
    epic.release("build")
    story = epic.cli("log", "p", "-f").stdout
    assert (
        story.index("[a] joined the landing queue")
        < story.index("[a] integrated as")
        < story.index("[b] started: Do b")
    )
    assert "reading its source" not in story and story.count("] integrated as") == 6
    assert {(task.ci_state, task.budgets["attempts"].spent) for task in rows(epic).values()} == {("ci-green", 2)}
    assert {epic.status(f"p.{task}").state for task in rows(epic)} == {"succeeded"}
    cost = epic.json("cost")
    assert cost["usd"] == sum(each["usd"] for each in cost["by"]["task"]) == epic.status("p").spent.usd
    assert len(epic.cli("status").stdout.splitlines()) == 2 and len(epic.json("status")["runs"]) == 7


def test_a_status_is_of_one_moment_however_far_an_engine_gets_while_it_is_read(epic, monkeypatch):
    epic.builds("a", ASKS, OWN_FILE)
    program = epic.run("a", "b: a", land=True)
    program.resume("Blue")
    before = program.status()

    def overtaken(group, state):
        epic.cli("resume", "p")
        return open_tasks(group, state)

    with monkeypatch.context() as patch:
        patch.setattr("gatewright.views.status.open_tasks", overtaken)
        assert program.status() == before
    assert (before.state, program.status().state) == ("interrupted", "succeeded")


def test_a_task_in_the_queue_says_why_it_waits_and_is_paused_with_its_program(epic):
    epic.builds("b", f"hold b; {OWN_FILE}")
    epic.test("[ ! -e a.txt ] || hold check")
    engine = epic.spawn("run", "--plan", epic.plan("a", "b"), "--name", "p")
    epic.held("check")
    epic.release("b")
    eventually(lambda: rows(epic)["b"].waits_for == "capacity")
    assert epic.get("p.b").why().next[0] == "It waits for room for a check (check_parallel)."
    epic.get().pause()
    assert (epic.status("p.a").state, epic.status("p.b").state) == ("running", "paused")
    epic.release("check")
    finished(engine, 3)
    assert "gatewright resume p\n" in epic.cli("status", "p.b").stdout


def test_questions_of_tasks_are_the_programs_and_their_commands_clear_them(epic):
    epic.builds("a", ASKS, OWN_FILE)
    epic.builds("b", BROKEN, f"rm broken; {OWN_FILE}")
    program = epic.run("a", "b", limits={"rounds": 1}, land=True)
    status = program.status()
    assert (status.state, status.conductor) == ("waiting", "ASK")
    assert [(each.run, each.id) for each in gatewright.inbox(cwd=epic.root)] == [("p.a", "a/q1"), ("p.b", "b/q1")]
    with pytest.raises(GatewrightError, match="several open questions: a/q1, b/q1"):
        program.answer("reply", "Red")
    program.resume(rounds=1)
    assert [each.id for each in program.drive().questions] == ["a/q1"] and epic.landed("gatewright/p") == ["b"]
    epic.get("p.a").edit()
    epic.get("p.a").discard_edit()
    assert asked(program) == "question"
    assert epic.json(*shlex.split(status.questions[0].commands[0])[1:])["name"] == "p"
    assert epic.landed() == ["b", "a"]


def test_cancelling_a_task_ends_it_and_drives_no_other(epic):
    epic.builds("a", ASKS)
    epic.builds("b", ASKS, OWN_FILE)
    program = epic.run("a", "b", "c: a", land=True)
    program.answer("reply", "Red", question="b/q1")
    assert epic.get("p.a").cancel().state == "cancelled" and len(epic.built) == 2
    epic.get("p.b").pause()
    assert program.drive().state == "paused"
    program.resume()
    program.drive()
    assert asked(program) == "failed"
    program.answer("skip")
    assert program.drive().state == "succeeded" and epic.landed() == ["b"]
    assert epic.get("p.a").replay().differences == ()
    with pytest.raises(GatewrightError, match="resume p --with a"):
        epic.get("p.a").reopen("Again")


def test_one_resume_goes_on_after_an_upgrade(epic, monkeypatch):
    program, upgraded = epic.start("a", land=True), replace(version.current(), engine="newer")
    monkeypatch.setattr(version, "current", lambda: upgraded)
    program.resume()
    assert program.drive().state == "succeeded"


def test_the_plan_and_a_grant_know_each_tasks_harness(epic):
    epic.configure(tables='[harnesses.other]\ncommand = ["true"]')
    tasks = "a", {"id": "b", "needs": ["a"], "harness": "other", "checks": ["ls"]}, "c"
    plan = gatewright.dry_run(cwd=epic.root, plan=epic.plan(*tasks))
    assert [task.wave for task in plan.tasks] == [1, 2, 1] and plan.commands[-1] == "ls" and plan.worst_case.usd == 60
    assert [(each.tasks, each.steps[0].harness) for each in plan.task_graphs] == [
        (("a", "c"), "scripted"),
        (("b",), "other"),
    ]
    program = epic.start(*tasks, land=True)
    epic.configure()
    with pytest.raises(GatewrightError, match="other"):
        program.reload()
    program.grant(replace={"other": "scripted"})
    assert program.drive().state == "succeeded"


def test_status_loads_only_open_tasks_and_works_from_another_worktree(epic, monkeypatch):
    epic.builds("b", ASKS, OWN_FILE)
    epic.run("a", "b: a")
    epic.git("worktree", "add", "--detach", str(epic.stage / "elsewhere"))
    loaded, history = [], RunStore.history
    monkeypatch.setattr(RunStore, "history", lambda store, name: loaded.append(name) or history(store, name))
    program = gatewright.get("p", cwd=epic.stage / "elsewhere")
    assert program.status().tasks[0].ci_state == "ci-green" and loaded == ["p", "p.b"]
    program.answer("reply", "Red")
    assert program.drive().questions[0].code == "gate"


def test_a_terminal_shows_the_task_list_and_asks_a_tasks_question_in_place(epic):
    epic.builds("a", f"hold a; {ASKS}", OWN_FILE)
    command = ["-m", "gatewright", "run", "--plan", str(epic.plan("a", "b: a")), "--land"]
    with pexpect.spawn(sys.executable, command, cwd=epic.root, encoding="utf-8", dimensions=(30, 120)) as screen:
        screen.expect("Wave 2: b.*builder is working.*needs a")
        epic.release("a")
        for prompt, words in (("decide later", "reply"), ("Your answer", "Red")):
            screen.expect_exact(prompt)
            screen.sendline(words)
        screen.expect("2 landed.*Succeeded")
    assert "Red" in epic.prompt("builder", 2)


@pytest.mark.programs
def test_the_task_list_tells_a_check_that_fails_from_one_that_has_not_run(epic):
    epic.builds("red", BROKEN)
    epic.builds("untested", f"{OWN_FILE}; {ASKS}")
    epic.run("red", "untested", limits={"rounds": 1})
    epic.get("p.untested").cancel()
    assert [task.ci_state for task in rows(epic).values()] == ["ci-blocked-with-cause", "ci-unavailable-with-evidence"]
