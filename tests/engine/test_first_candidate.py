"""A run starts from the work of a commit."""

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import write
from tests.support.programs import Programs
from tests.support.project import FIX, approved


def commit(project, files, branch="mine"):
    project.git("switch", "-q", *([branch] if project.git("branch", "--list", branch) else ["-c", branch]))
    write(project.root, files)
    project.git("add", *files)
    project.git("commit", "-qm", "By hand")
    project.git("switch", "-q", "main")


def test_the_work_is_checked_reviewed_and_landed_with_the_builders(project):
    commit(project, {"one.txt": "first\n"})
    commit(project, {"two.txt": "second\n"})
    commit(project, {"later.txt": "on main\n"}, "main")
    project.script("builder", f"cat one.txt later.txt > seen.txt; {FIX}")
    project.test('ls *.txt | xargs >> "$STAGE/checked"; grep -qx good value.txt')
    tip, run = project.tip(), project.start(from_ref="mine")
    project.git("branch", "-D", "mine")
    project.git("gc", "-q", "--prune=now")
    run.drive()

    assert "+second" in project.prompt("critic") and "later.txt" not in project.prompt("critic")
    assert approved(run).state == "succeeded" and project.tip("main^") == tip
    assert project.files() == {"one.txt", "two.txt", "later.txt", "seen.txt", "value.txt"}
    assert project.show("seen.txt") == "first\non main"
    checked = set((project.stage / "checked").read_text().splitlines())
    assert checked == {"later.txt value.txt", "later.txt one.txt seen.txt two.txt value.txt"}
    assert not run.replay().differences


def test_failing_work_goes_back_even_if_the_builder_changed_nothing(project):
    commit(project, {"value.txt": "wrong\n"})
    project.script("builder", "true", FIX)
    assert approved(project.run(from_ref="mine")).state == "succeeded"
    assert project.calls == ["builder", "builder", "critic"]


def test_a_conflict_and_a_protected_path_are_told(project):
    commit(project, {"value.txt": "mine\n", ".mcp.json": "{}"})
    commit(project, {"value.txt": "theirs\n"}, "main")
    run = project.run(from_ref="mine")
    warnings = "\n".join(run.plan().warnings)
    assert "conflicts with main in value.txt" in warnings and "changes .mcp.json. An agent" in warnings
    assert "Resolve each conflict" in project.prompt("builder")
    assert approved(run).state == "succeeded" and project.show("value.txt") == "good"


def test_what_cannot_be_started_from_is_refused(project, monkeypatch):
    monkeypatch.setenv("API_KEY", "made-up-4eC39HqLyjWD")
    commit(project, {"key.txt": "made-up-4eC39HqLyjWD\n"})
    project.configure('pass_env = ["API_KEY"]')
    unrelated = project.git("commit-tree", "mine^{tree}", "-m", "Unrelated")
    refused = {"nowhere": "no commit 'nowhere'", "--all": "no commit", "HEAD": "no change that main lacks"}
    for ref, said in (refused | {unrelated: "no commit in common", "mine": "adds a secret"}).items():
        with pytest.raises(GatewrightError, match=said):
            project.start(from_ref=ref)
    with pytest.raises(GatewrightError, match="this is a program"):
        Programs(project).start("a", from_ref="mine")
    assert gatewright.runs(cwd=project.root) == [] and not project.git("for-each-ref", "refs/gatewright-work")
