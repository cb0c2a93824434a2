"""Real processes that want the same run at the same moment."""

import math
import threading

import psutil

from gatewright.assembly.states import open_store
from gatewright.engine import driver
from gatewright.events.events import Answered
from gatewright.locks import wait_for_lock
from tests.crashes.outcome import assert_landed_cleanly, events_of
from tests.support.processes import eventually
from tests.support.project import FIX, REWORK


def at_once(project, *commands):
    """Each has read the run as it stands, and is waiting for the journal, before any of them may write."""
    journal = open_store(project.root).journal

    def wants_to_write(process):
        assert process.poll() is None, process.communicate()
        files = psutil.Process(process.pid).open_files()
        return any(file.path.endswith("/.journal") for file in files)

    with wait_for_lock(journal.path.parent / "locks/.journal"):
        processes = [project.spawn(*command) for command in commands]
        eventually(lambda: all(map(wants_to_write, processes)))
    return processes


def codes_of(processes):
    outputs = [process.communicate() for process in processes]
    assert not any("Traceback" in stderr for _, stderr in outputs)
    return [process.returncode for process in processes]


def answers(project):
    return [event.option for event in events_of(project) if isinstance(event, Answered)]


def test_of_engines_that_start_together_one_drives(project):
    project.script("builder", f"hold step; {FIX}")
    project.start()
    engines = at_once(project, *[["resume", "fix"]] * 3)
    project.held("step")
    eventually(lambda: [engine.poll() for engine in engines].count(0) == 2)
    project.release("step")
    assert sorted(codes_of(engines)) == [0, 0, 3]
    assert project.calls == ["builder", "critic"]


def test_of_two_runs_with_one_name_one_starts(project):
    assert sorted(codes_of(at_once(project, *[["run", "goal", "--name", "fix"]] * 2))) == [2, 3]
    assert project.calls == ["builder", "critic"]


def test_two_approvals_land_once(project):
    project.run()
    assert sorted(codes_of(at_once(project, *[["approve", "fix"]] * 2))) == [0, 2]
    assert answers(project) == ["approve"]
    assert_landed_cleanly(project)


def test_of_an_approval_and_a_rejection_the_one_that_is_told_so_counts(project):
    project.run()
    commands = (["approve", "fix", "--no-resume"], ["reject", "fix", "-m", "no", "--no-resume"])
    codes = codes_of(at_once(project, *commands))
    assert (codes, answers(project)) in [([0, 2], ["approve"]), ([2, 0], ["reject"])]


def test_a_late_answer_that_names_its_question_does_not_meet_the_next(project):
    project.script("builder", REWORK)
    (question,) = project.run().status().questions
    project.cli("reject", "fix", "-m", "no", code=3)
    project.cli("approve", "fix", "--question", question.id, code=2)
    assert answers(project) == ["reject"] and project.untouched


def test_an_engine_writes_nothing_in_answer_to_another_runs_events(project, monkeypatch):
    monkeypatch.setattr(driver, "TICK_SECONDS", math.inf)  # The clock alone must not write an event.
    project.script("builder", f"hold step; {FIX}")
    other, positions = project.start(name="other"), []
    run, stop = project.start(), threading.Event()

    def watch():
        if stop.is_set():
            return  # The step is being stopped now, which writes events of its own.
        project.held("step")
        if len(run.status().active) > 1:
            return  # The check of the base has yet to end.
        other.pause() if len(positions) % 2 == 0 else other.resume()
        positions.append(run.status().observation.position)
        if len(positions) == 5:
            stop.set()

    run.drive(stop=stop, watch=watch)
    assert len(set(positions)) == 1
