"""What a gate shows, and the commit message that it lets a person change."""

import pytest

from gatewright import GatewrightError
from tests.support.playing import result
from tests.support.project import FIX, approved, asked

WARNING = f"{'It now signs with the new key. ' * 10}Old tokens will stop working."


def test_it_has_the_builders_whole_account_and_the_commit_message(project):
    first = result(summary=WARNING, commit_message="Rotate the key")
    second = result(summary="Added the entry", commit_message="Add changelog entry\n\nIt says so.")
    second = second.replace("echo ", "printf '%s\\n' ")
    project.script("builder", f"{FIX}; {first}", f"echo Rotated > CHANGELOG.md; {second}")
    project.script("critic", "report REVIEW.md; finding 'No changelog'", "verdict pass")

    shown = project.cli("run", "Rotate it", "--name", "fix", code=3).stdout.partition("Your decision")[2]
    assert f"Round 1: {WARNING}" in shown and "Round 2: Added the entry" in shown
    assert "Rotate the key" in shown and "REVIEW.md" not in shown
    assert "Rotate the key" in project.prompt("builder", 2)
    project.cli("approve", "fix")
    assert project.git("log", "-1", "--format=%B").startswith("Rotate the key\n\nAdd changelog entry\n")


def test_the_person_can_write_the_commit_message_and_the_hooks_see_it(project):
    project.hook("commit-msg", f'cp "$1" "{project.stage}/seen"')
    run = project.run()
    with pytest.raises(GatewrightError, match="commit message is empty"):
        run.approve(commit_message=" ")
    assert asked(run) == "gate"

    project.cli("approve", "fix", "--commit-message", "My own words")
    assert project.git("log", "-1", "--format=%s") == "My own words"
    assert (project.stage / "seen").read_text().startswith("My own words") and project.calls == ["builder", "critic"]


def test_a_message_that_replaces_the_persons_own_is_not_landed_unseen(project):
    project.hook("commit-msg", 'grep -q ^fix: "$1"')
    project.script("builder", *(f"{FIX}; {result(commit_message=f'fix: try {n}')}" for n in (1, 2)))
    run = project.run()
    run.approve(commit_message="My own words")

    status = run.drive()
    assert (asked(run), status.commit_message) == ("gate", "fix: try 2") and project.untouched
    assert approved(run).landed


def test_merges_are_not_offered_as_the_repositorys_style(project):
    project.git("checkout", "--quiet", "-b", "stable")
    project.git("commit", "--allow-empty", "-m", "fix: a style of its own")
    project.git("checkout", "--quiet", "main")
    project.git("merge", "--no-ff", "--no-edit", "stable")
    approved(project.run())
    assert "fix: a style of its own" in project.prompt("builder") and "Merge branch" not in project.prompt("builder")
