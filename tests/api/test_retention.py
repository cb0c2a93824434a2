"""Idle workspaces and old logs are freed without being asked, and unlanded work never is."""

import os
import time

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.api import retention
from gatewright.assembly.states import open_store
from gatewright.repo.pool import APART, pools_home
from tests.support.git import write
from tests.support.programs import Programs
from tests.support.project import REWORK, approved
from tests.web.serving import Server


def wait(days, *paths):
    """Make it look as if these, and all directly in them, had last been touched so long ago."""
    for path in (each for top in paths for each in (top, *top.glob("*"))):
        os.utime(path, (time.time() - days * retention.DAY,) * 2)


def idle_for(days, workspace):
    wait(days, workspace, workspace.with_suffix(".lock"))


def take_turn(project):
    (project.root / ".git/gatewright" / retention.LAST_SWEEP).unlink(missing_ok=True)
    retention.free_if_due(open_store(project.root))


def made(project, *kinds):
    """New workspaces of a megabyte each."""
    pools = open_store(project.root).pools
    workspaces = [pools.acquire(kind) for kind in kinds]
    for workspace in workspaces:
        with workspace:
            workspace.reset(project.tip())
            (workspace.path / "large").write_bytes(os.urandom(10**6))
    return [workspace.folder for workspace in workspaces]


def test_an_engine_frees_the_old_workspaces_of_any_repository_now_and_then(project, make_project):
    other, careful = make_project(name="other"), make_project(name="careful")
    careful.configure(tables='[retention]\nworkspace_days = "unlimited"')
    (abandoned,), (kept,) = made(other, "writer"), made(careful, "writer")
    take_turn(careful)
    write(abandoned.parent, {f"{APART}/caches/package": ""})
    write(pools_home(), {"not-ours/my-folder/file": ""})
    for workspace in (abandoned, kept):
        idle_for(8, workspace)

    project.start().cancel()
    assert not (abandoned.exists() or (abandoned.parent / APART).exists())
    assert kept.exists() and (pools_home() / "not-ours/my-folder/file").exists()

    idle_for(8, *made(other, "writer"))
    project.start(name="soon").cancel()
    assert abandoned.exists()


def test_the_least_lately_used_go_first_and_never_one_that_is_in_use_or_claimed(project):
    project.configure(tables="[retention]\nworkspace_gb = 0.0015")
    claimed, in_use, first, old, new, just_used = folders = made(project, "writer", "critic", *["check"] * 4)
    pools = open_store(project.root).pools
    with pools.acquire("writer") as workspace:
        workspace.claim("fix/1")
    with pools.acquire("critic"):
        for days, folder in ((99, claimed), (99, in_use), (3, first), (2, old), (1, new)):
            idle_for(days, folder)
        take_turn(project)
    assert [folder for folder in folders if folder.exists()] == [claimed, in_use, first, new, just_used]
    assert (claimed / "files/large").exists()


def test_a_turn_that_is_cut_short_is_finished_by_the_next(project, monkeypatch):
    half_deleted, old = made(project, "check", "check")
    (half_deleted / "state.json").unlink()  # as a kill leaves it
    idle_for(8, old)
    with monkeypatch.context() as patched:
        patched.setattr(retention, "SWEEP_SECONDS", -1)
        take_turn(project)
    assert old.exists()
    (old.parent / retention.NOTES).write_text("{")
    take_turn(project)
    assert not (half_deleted.exists() or old.exists())


def test_only_the_logs_of_work_that_is_on_its_target_are_freed(project):
    state = project.root / ".git/gatewright"
    project.script("builder", f"echo said; {REWORK}")
    project.script("critic", "report log; verdict pass")
    runs = [landed := project.run()]
    approved(landed)
    runs += [project.run(name="rewound")]
    approved(runs[-1])
    project.git("reset", "--hard", "HEAD~")
    runs += [project.run(name="cancelled")]
    runs[-1].cancel()
    before = {path for path in state.glob("runs/**/*") if path.is_file()}

    wait(29, state / "marks")
    take_turn(project)
    wait(31, state / "marks")
    with open_store(project.root).lock_run("fix"):
        take_turn(project)
    assert all(path.exists() for path in before)

    logs = {*landed.outputs().values()}
    take_turn(project)
    assert logs and {path for path in before if not path.exists()} == logs
    with pytest.raises(GatewrightError, match="was deleted to free disk space"):
        landed.output(1)
    with Server(project.root) as server:
        assert "was deleted to free disk space" in server.get("/runs/fix/steps/1").text
    assert landed.log() and gatewright.check_receipt("fix", cwd=project.root).problems == ()
    landed.verify()
    assert landed.drive().verified.passed


def test_a_programs_logs_go_together_by_size_and_its_decisions_stay(project):
    marks = project.root / ".git/gatewright/marks"
    program = Programs(project).run("a")
    project.configure(tables="[retention]\nlog_gb = 0")
    wait(1, marks)
    take_turn(project)
    assert program.task("a").outputs()  # it has only reached the program's branch

    project.configure()
    approved(program)
    decisions = [*program.decisions()]
    project.configure(tables="[retention]\nlog_gb = 0")
    wait(1, marks)
    take_turn(project)
    assert not (program.outputs() or program.task("a").outputs()) and [*program.decisions()] == decisions
