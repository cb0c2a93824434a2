"""Whole runs whose workspace is deleted, or whose repository is moved, while they work."""

import shutil

import pytest

from tests.support.git import make_repo, write
from tests.support.project import FIX, approved, asked, finished

DELETE_FILES = 'rm -rf "$PWD"'
DELETIONS = {
    "home": 'rm -rf "$HOME/.local/state/gatewright"',
    "files": DELETE_FILES,
    "made again": f'{DELETE_FILES}; mkdir "$PWD"',
}


@pytest.mark.parametrize("deletion", DELETIONS.values(), ids=DELETIONS)
def test_a_builder_whose_workspace_vanished_is_tried_again(project, deletion):
    project.script("builder", f"usage 0.25; {FIX}; {deletion}", f"usage 0.25; {FIX}")
    project.script("critic", "usage 0; verdict pass")
    status = approved(project.run())
    assert project.calls == ["builder", "builder", "critic"] and status.spent.usd == 0.5
    assert (project.files(), project.show("value.txt")) == ({"value.txt"}, "good")
    assert "was deleted" in project.cli("log", "fix").stdout


@pytest.mark.parametrize("step", ["builder", "critic", "check"])
def test_a_workspace_that_keeps_vanishing_is_a_question_and_never_a_pass(project, step):
    if step == "check":
        project.test(DELETE_FILES)
    else:
        project.script(step, f"{DELETE_FILES}; verdict pass")
    run = project.run()
    assert asked(run) != "gate" and "was deleted" in run.status().questions[0].message
    assert project.untouched


def move(project):
    old, project.root = project.root, project.root.rename(project.root.with_name("moved"))
    return old


@pytest.mark.parametrize("step", ["builder", "critic", "check"])
def test_a_move_stops_the_engine_and_resume_pays_for_nothing_twice(project, step):
    if step == "check":
        project.test("grep -qx good value.txt && hold move")
    else:
        project.script(step, f"{FIX if step == 'builder' else 'verdict pass'}; hold move; usage 0.25")
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("move")
    old = move(project)
    project.release("move")
    complaint = finished(engine, 1).stderr
    assert f"no longer at {old}" in complaint and "gatewright resume fix" in complaint
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert project.calls == ["builder", "critic"] and project.show("value.txt") == "good"
    assert not old.exists()


def test_after_a_kill_and_a_move_the_edits_and_the_checkouts_files_are_found(project):
    project.configure('copy = [".env"]')
    write(project.root, {".env": "API_KEY=a-very-secret-value\n"})
    project.script("builder", "echo half > draft.txt; hold edit", f"cat .env >&2; test -s .env && {FIX}")
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("edit")
    engine.kill()
    engine.communicate()
    make_repo(move(project), {"another": "project"})
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert (project.show("draft.txt"), project.show("value.txt")) == ("half", "good")
    logs = "".join(log.read_text() for log in project.root.glob(".git/gatewright/runs/fix/*/log"))
    assert "API_KEY" in logs and "a-very-secret-value" not in logs


def test_a_copy_of_the_repository_leaves_the_originals_edits_alone(project):
    project.script("builder", "echo half > draft.txt; hold edit", FIX)
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("edit")
    engine.kill()
    engine.communicate()
    project.cli("resume", "fix", cwd=shutil.copytree(project.root, project.root.with_name("copy")), code=3)
    assert project.untouched
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert project.show("draft.txt") == "half"
