"""Whole runs in which git hangs: they stop when told to, ask a question, and keep the agent's edits."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.assembly.states import open_store
from gatewright.repo import git
from gatewright.repo.repository import Repository
from tests.support.processes import alive, eventually
from tests.support.project import FIX, asked, finished
from tests.support.stuck_git import Hang


@pytest.fixture
def hang(project):
    yield (hang := Hang(project))
    hang.mend()


@pytest.fixture
def snapshot_hangs(project, hang):
    hang.as_filter("clean", "new.txt")
    project.script("builder", f"echo kept > new.txt; {FIX}")


def start(project):
    return project.spawn("run", "goal", "--name", "fix")


def assert_edits_are_kept_and_told(project):
    pools = open_store(project.root).pools
    (path,) = pools.paths_of(pools.claims())
    assert (path / "new.txt").read_text() == "kept\n"
    assert f"kept in {path}" in project.cli("log", "fix").stdout
    assert project.untouched


@pytest.mark.usefixtures("snapshot_hangs")
def test_cancel_ends_a_stuck_snapshot(project, hang):
    engine = start(project)
    processes = hang.reached()
    project.spawn("cancel", "fix").communicate()
    engine.communicate()
    assert project.status().state == "cancelled" and not alive(processes) and len(hang.started) == 1
    assert_edits_are_kept_and_told(project)


@pytest.mark.usefixtures("snapshot_hangs")
def test_git_dies_with_the_engine_and_cancel_ends_a_stuck_recovery(project, hang):
    engine = start(project)
    processes = hang.reached()
    engine.kill()
    eventually(lambda: not alive(processes))

    successor = project.spawn("resume", "fix")
    processes = hang.reached(2)
    project.spawn("cancel", "fix").communicate()
    successor.communicate()
    assert project.status().state == "cancelled" and not alive(processes)
    assert_edits_are_kept_and_told(project)


def test_ctrl_c_ends_a_stuck_checkout_and_the_run_can_go_on(project, hang):
    hang.as_filter("smudge", "value.txt")
    engine = start(project)
    processes = hang.reached()
    engine.send_signal(signal.SIGINT)
    finished(engine, 130)
    assert not alive(processes) and project.calls == []
    hang.mend()
    project.cli("resume", "fix", code=3)
    assert project.calls == ["builder", "critic"]


def test_a_steps_time_limit_ends_a_stuck_git_with_a_question(project, hang, monkeypatch):
    monkeypatch.setattr(git, "LEAST_SECONDS", 0)
    hang.as_filter("smudge", "value.txt")
    run = project.run(limits={"dispatch_minutes": 0.01})
    assert asked(run) == "failed" and "did not finish in 0.6 seconds" in run.status().questions[0].message
    assert project.calls == []


def test_a_runs_minutes_end_a_stuck_git(project, hang):
    hang.as_filter("smudge", "value.txt")
    assert asked(project.run(limits={"minutes": 0.01})) == "budget"


def test_cancel_ends_a_stuck_signer(project, hang, monkeypatch):
    monkeypatch.setattr(git, "IDLE_SECONDS", 0.5)
    run = project.run()
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", hang.write())
    run.approve()
    with ThreadPoolExecutor() as threads:
        driving = threads.submit(run.drive)
        processes = hang.reached()
        project.spawn("cancel", "fix").communicate()
        assert driving.result().state == "cancelled"
    assert not alive(processes) and project.untouched


def test_cancel_ends_a_landing_that_is_stuck_before_it_writes_a_file(project, hang):
    project.run()
    hang.as_filter("clean", "value.txt")
    os.utime(project.root / "value.txt", (0, 0))  # Git now has to read it to see whether it was edited.
    engine = project.spawn("approve", "fix")
    processes = hang.reached()
    project.spawn("cancel", "fix").communicate()
    engine.communicate()
    assert project.status().state == "cancelled" and not alive(processes)
    assert project.untouched and (project.root / "value.txt").read_text() == "bad\n"
    assert not (project.root / ".git/index.lock").exists()


def test_an_error_in_the_caller_ends_a_git_that_a_steps_thread_runs_for_the_driver(project, hang, monkeypatch):
    monkeypatch.setattr(git, "IDLE_SECONDS", 0)
    keep = Repository.keep

    def keep_and_hang(repo, name, commit, last):
        if commit != project.base:
            repo.git.with_config(f"alias.hang=!{hang.write()}").run("hang")
        keep(repo, name, commit, last)

    def watch():
        hang.reached()
        raise KeyboardInterrupt

    monkeypatch.setattr(Repository, "keep", keep_and_hang)
    with pytest.raises(KeyboardInterrupt):
        project.start().drive(watch=watch)
    assert not alive(hang.started)
