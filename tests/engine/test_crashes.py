"""Real kills of the engine, and what `resume` makes of them."""

import os
import signal

import pytest

from tests.support.git import commit, write
from tests.support.processes import alive, eventually
from tests.support.project import FIX, finished

ESCAPE = "(python3 -c 'import os, time; os.setsid(); time.sleep(600)' & echo $! >> \"$STAGE/step.held\")"


def kill(project, engine, held=1):
    processes = project.held("step", held)
    os.killpg(engine.pid, signal.SIGKILL)
    engine.communicate()
    eventually(lambda: not alive(processes))
    assert project.status().state == "interrupted"
    project.release("step")


def start(project):
    return project.spawn("run", "goal", "--name", "fix", start_new_session=True)


def assert_landed_once(project):
    assert project.git("log", "--format=%(trailers:key=Gatewright-Run,valueonly)").split() == ["fix"]
    assert project.status().landed == project.tip()
    assert (project.files(), project.show("value.txt")) == ({"value.txt", "first-half.txt"}, "good")
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("victim", "calls"),
    [
        ("builder", ["builder", "builder", "critic"]),
        ("check", ["builder", "critic"]),
        ("critic", ["builder", "critic", "critic"]),
    ],
)
def test_a_kill_during_a_dispatch(project, victim, calls):
    def at(node):
        return f"usage 0.25; {ESCAPE}; hold step;" if node == victim else ""

    project.script("builder", f"echo kept > first-half.txt; {at('builder')} usage 0.5; {FIX}", f"usage 0.5; {FIX}")
    project.script("critic", f"{at('critic')} usage 0.5; verdict pass", "usage 0.5; verdict pass")
    project.test(f"grep -qx good value.txt || exit 1; {at('check')} true")
    engine = start(project)
    project.held("step", 2)
    if victim != "check":  # or the kill may come before the engine has read that line
        eventually(lambda: project.status().observation.ledger[-1].usd == 0.25)
    kill(project, engine, held=2)

    status = project.json("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert project.calls == calls
    assert (status["round"], status["spent"]["dispatches"]) == (0, 4)
    assert status["spent"]["usd"] == (1.0 if victim == "check" else 1.25)
    assert_landed_once(project)
    assert not alive(project.held("step"))


@pytest.fixture
def at_gate(project):
    project.script("builder", f"echo kept > first-half.txt; {FIX}")
    project.run()
    return project


def test_a_kill_during_the_commit_hooks(at_gate):
    project = at_gate
    hook = project.root / ".git/hooks/pre-commit"
    write(hook.parent, {hook.name: f"#!/bin/sh\n{project.verbs}hold step\n"})
    hook.chmod(0o755)
    kill(project, project.spawn("approve", "fix", start_new_session=True))
    assert project.untouched
    project.cli("resume", "fix")
    assert project.calls == ["builder", "critic"]
    assert_landed_once(project)


@pytest.mark.parametrize("then", ["resume", "cancel"])
def test_a_kill_while_the_checkout_is_being_fast_forwarded(at_gate, then):
    project = at_gate
    write(project.stage, {"smudge": f"{project.verbs}hold step; cat"})
    project.git("config", "filter.slow.smudge", f"sh '{project.stage}/smudge'")
    write(project.root, {".git/info/attributes": "first-half.txt filter=slow\n"})
    engine = project.spawn("approve", "fix", start_new_session=True)
    processes = project.held("step")
    os.killpg(engine.pid, signal.SIGKILL)
    engine.wait()

    successor = project.spawn(then, "fix")
    project.release("step")
    finished(successor, 0)
    assert project.status().state == "succeeded"  # too late to cancel, and the record says so
    assert project.calls == ["builder", "critic"]
    assert_landed_once(project)
    assert not alive(processes)


def test_a_reply_that_was_recorded_is_not_paid_for_again(project):
    write(project.stage, {"clean": f"{project.verbs}hold step; cat"})
    project.git("config", "filter.slow.clean", f"sh '{project.stage}/clean'")
    write(project.root, {".git/info/attributes": "first-half.txt filter=slow\n"})
    project.script("builder", f"echo kept > first-half.txt; {FIX}")
    engine = start(project)
    project.held("step")  # the agent has finished, and its snapshot is under way
    os.killpg(engine.pid, signal.SIGKILL)
    engine.wait()
    project.release("step")
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert project.calls == ["builder", "critic"]
    assert_landed_once(project)


def test_another_run_does_not_take_an_interrupted_builders_workspace(project):
    project.script("builder", "echo kept > first-half.txt; hold step", FIX)
    kill(project, start(project))
    assert "first-half.txt" not in project.files(project.run(name="other").status().candidate)
    project.cli("clean")
    project.cli("cancel", "fix")
    assert project.show("first-half.txt", "gatewright/fix") == "kept"


def test_restarts_do_not_get_around_a_budget(project):
    project.script("builder", "hold step")
    engine = project.spawn("run", "goal", "--name", "fix", "--limit", "dispatches=2")
    for count in (1, 2):
        project.held("step", count)
        engine.kill()
        engine.communicate()
        engine = project.spawn("resume", "fix")
    finished(engine, 3)
    status = project.status()
    assert (status.questions[0].code, status.spent.usd, status.spent.estimated) == ("budget", 2.0, True)
    assert project.calls == ["builder", "builder"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_edits_and_exits_130(project, number):
    project.script("builder", "echo kept > first-half.txt; hold step", FIX)
    engine = start(project)
    processes = project.held("step")
    os.killpg(engine.pid, number)
    assert "gatewright resume fix" in finished(engine, 130).stdout
    assert not alive(processes)
    assert project.show("first-half.txt", "gatewright/fix") == "kept"


def test_a_second_engine_leaves_the_run_to_the_first(project):
    project.script("builder", f"hold step; {FIX}")
    engine = start(project)
    project.held("step")
    assert project.json("resume", "fix")["state"] == "running"
    project.release("step")
    finished(engine, 3)
    assert project.calls == ["builder", "critic"]


def test_a_run_keeps_the_configuration_that_it_started_with(project):
    run = project.start()
    commit(project.root, {"gatewright.toml": "this is no longer TOML"})
    assert run.drive().questions[0].code == "gate"
