"""A person steps in: pause, cancel, steer, edit, recheck."""

import json
import time

import pytest

from gatewright import GatewrightError
from tests.support.git import write
from tests.support.processes import alive, eventually
from tests.support.project import FIX, REWORK, approved, asked, finished


def start(project, *options):
    engine = project.spawn("run", "goal", "--name", "fix", *options)
    return engine, project.held("step")


def test_pause_lets_the_dispatch_finish_and_starts_no_other(project):
    project.script("builder", f"hold step; {FIX}")
    engine, _ = start(project)
    project.cli("pause", "fix")
    project.release("step")
    finished(engine, 3)
    status = project.status()
    assert (status.state, status.conductor, status.spent.dispatches) == ("paused", "STOP", 1)
    project.cli("resume", "fix", code=3)
    assert project.calls == ["builder", "critic"]


def test_approved_work_does_not_land_under_a_pause(project):
    run = project.run()
    run.pause()
    run.approve()
    assert (run.drive().state, run.status().manager, project.untouched) == ("paused", "ACCEPT", True)
    run.resume()
    assert run.drive().landed == project.tip()


def test_pause_ends_the_wait_for_a_usage_limit(project):
    project.script("builder", f"""echo '{{"type": "limit", "resets_at": {time.time() + 3600}}}'""")
    run = project.start()
    run.drive(watch=lambda: any("usage limit" in each.doing for each in run.status().active) and run.pause())
    assert (run.status().state, project.calls) == ("paused", ["builder"])


def test_cancel_ends_the_agent_and_keeps_its_edits(project):
    project.script("builder", f"{FIX}; hold step")
    engine, agent = start(project)
    assert project.json("cancel", "fix")["state"] == "cancelled"
    assert not alive(agent)
    finished(engine, 1)
    assert project.untouched and project.show("value.txt", "gatewright/fix") == "good"
    project.cli("resume", "fix", code=1)


def test_steer_interrupts_the_writer_and_uses_no_round(project):
    project.script("builder", "echo kept > draft.txt; hold step", FIX)
    engine, _ = start(project)
    project.cli("steer", "fix", "-m", "Leave the API alone")
    finished(engine, 3)
    assert "Leave the API alone" in project.prompt("builder", 2) and "Leave the API alone" in project.prompt("critic")
    assert (project.status().round, project.show("draft.txt", "gatewright/fix")) == (0, "kept")


def test_a_note_that_comes_during_the_review_still_reaches_the_writer(project):
    project.script("builder", REWORK)
    project.script("critic", "hold step; verdict pass")
    engine, _ = start(project)
    project.cli("steer", "fix", "-m", "Mind the docs")
    project.release("step")
    finished(engine, 3)
    assert project.calls == ["builder", "critic"] * 2 and project.status().round == 0
    assert "Mind the docs" in project.prompt("builder", 2)


def test_steering_is_no_way_around_a_cap(project):
    project.script("builder", 'echo "$N" > value.txt')
    with pytest.raises(GatewrightError, match="gatewright resume fix"):
        project.run(limits={"rounds": 1}).steer("again")


def test_a_persons_edit_is_checked_and_may_touch_protected_files(project):
    project.script("builder", 'echo "$N" > value.txt')
    run = project.run(limits={"rounds": 1})
    project.cli("edit", "fix", "--", "sh", "-c", f"{FIX}; echo '{{}}' > .mcp.json", code=3)
    assert project.calls == ["builder", "critic"] and run.status().checks[0].passed
    approved(run)
    assert project.files() == {"value.txt", ".mcp.json"}


def test_a_persons_edit_does_not_open_a_path_to_the_builder(project):
    project.script("builder", FIX, "echo agent > .mcp.json")
    run = project.run()
    write(run.edit(), {".mcp.json": "mine", "value.txt": "broken"})
    assert run.finish_edit()
    run.drive()
    assert asked(run) == "scope" and project.untouched


def test_an_edit_without_a_terminal_takes_two_commands(project):
    run = project.run()
    path = project.cli("edit", "fix").stdout.strip()
    assert path == str(run.edit())
    write(run.edit(), {"mine.txt": "by hand"})
    project.cli("clean")
    project.cli("edit", "fix", "--done", code=3)
    assert project.show("mine.txt", "gatewright/fix") == "by hand"
    project.cli("edit", "fix", "--done", code=2)


def test_an_edit_of_an_overtaken_candidate_is_refused_and_kept(project):
    project.script("builder", REWORK)
    run = project.run()
    path = run.edit()
    write(path, {"mine.txt": "by hand"})
    run.reject("again")
    run.drive()
    with pytest.raises(GatewrightError, match="has moved on"):
        run.finish_edit()
    assert (path / "mine.txt").read_text() == "by hand"


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_pass_on_a_retry_is_marked_flaky(project, by_hand):
    project.test('grep -qx good value.txt || exit 1; [ -e "$STAGE/warm" ] || { touch "$STAGE/warm"; exit 1; }')
    project.configure(f"test_retries = {int(not by_hand)}")
    run = project.run()
    if by_hand:
        assert asked(run) == "no-progress"
        project.cli("answer", "fix", "recheck", code=3)
    assert asked(run) == "gate" and run.status().checks[0].flaky


def test_a_detached_run_goes_on_by_itself(project):
    project.script("builder", f"hold step; {FIX}")
    assert project.json("run", "goal", "--name", "fix", "--detach")["state"] == "running"
    follower = project.spawn("log", "fix", "-f")
    project.release("step")
    assert "asked q1" in finished(follower, 0).stdout
    eventually(lambda: project.status().state == "waiting")


def test_of_two_answers_at_once_only_one_counts(project):
    project.run()
    answers = [project.spawn(*words, "fix", "--no-resume") for words in (["approve"], ["reject", "-m", "no"])]
    assert sorted(answer.wait() for answer in answers) == [0, 2]


def test_a_reload_keeps_the_harness_that_was_given_and_the_setup_that_was_detected(make_project):
    package = {"scripts": {"test": "node test.js"}, "dependencies": {"left-pad": "1"}}
    project = make_project({"package.json": json.dumps(package)})
    project.configure(tables='[harnesses.given]\ncommand = ["true"]', test=False)
    run = project.start(harness="given")
    before = run.plan()
    project.configure("test_retries = 1", '[harnesses.given]\ncommand = ["false"]', test=False)
    run.reload()
    assert run.log()[-1].type == "reconfigured" and run.plan() == before
    assert (before.steps[0].harness, before.setup.split()[0]) == ("given", "npm")
    assert any(before.setup in note for note in project.start(name="other", test="node test.js").plan().warnings)
