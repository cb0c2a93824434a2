"""A program's own landing on the target, the receipts that it leaves, and cleaning up after it."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import commit, git, write
from tests.support.project import approved, asked

NOTES = "refs/notes/gatewright"


def note(epic, revision):
    return json.loads(epic.git("notes", "--ref", NOTES, "show", revision))


def commits(epic, branch="main"):
    return epic.git("rev-list", "--reverse", "--grep=Gatewright-Run", branch).split()


def clone_of(epic, folder, *options):
    git(folder.parent, "clone", "--single-branch", *options, epic.root.as_uri(), folder)
    git(folder, "fetch", "origin", f"{NOTES}:{NOTES}")
    return folder


def problems(cwd, *names):
    return [problem for name in names for problem in gatewright.check_receipt(name, cwd=cwd).problems]


def hook(epic, name, body):
    write(epic.root, {f".git/hooks/{name}": f"#!/bin/sh\n{body}\n"})
    (epic.root / ".git/hooks" / name).chmod(0o755)


def test_the_very_same_commits_land_and_each_keeps_its_own_receipt(epic, tmp_path):
    program = epic.run("a", "b: a")
    built, before = commits(epic, "gatewright/p"), note(epic, "gatewright/p")
    assert "program" not in before and epic.get("p.b").check_receipt().problems == ()
    with pytest.raises(GatewrightError, match="has landed"):
        gatewright.check_receipt("p", cwd=epic.root)
    approved(program)
    after = note(epic, "main")
    whole = after.pop("program")
    assert (commits(epic), after) == (built, before)
    assert (whole["run"], whole["parent"], whole["approved"]["how"]) == ("p", epic.base, "gate")
    assert epic.json("verify", "p")["receipt"]["receipt"] == whole
    assert epic.json("verify", "p.a")["receipt"]["commit"] == built[0]
    assert "Agents" not in epic.cli("verify", "p").stdout and "builder: scripted" in epic.cli("verify", "p.a").stdout
    assert problems(clone_of(epic, tmp_path / "clone"), "p", "p.a", "p.b", *built) == []
    assert "--unshallow" in problems(clone_of(epic, tmp_path / "shallow", "--depth=1"), "p")[0]
    epic.git("notes", "--ref", NOTES, "remove", built[0])
    assert program.check_receipt().problems[0].startswith(f"{built[0][:10]}: The commit has no receipt")


def test_on_a_target_that_has_moved_they_are_replayed_and_claim_no_check_that_did_not_run(epic, tmp_path):
    epic.test('ls > "$STAGE/checked"')
    program = epic.run("a", "b: a")
    built = commits(epic, "gatewright/p")
    commit(epic.root, {"other.txt": "x"})
    approved(program)
    assert epic.landed() == ["a", "b"] and not {*built} & {*commits(epic)}
    assert {"other.txt", "b.txt"} <= {*(epic.stage / "checked").read_text().split()}
    first = note(epic, "main~")
    assert (first["checks"], first["reviews"], first["original"]["commit"]) == ([], [], built[0])
    assert [check["tree"] for check in first["program"]["checks"]] == [epic.tip("main^{tree}")]
    assert len(gatewright.clean(cwd=epic.root).branches) == 3
    assert "its own tree was not checked" in epic.cli("verify", "p.a").stdout
    clone = clone_of(epic, tmp_path / "clone")
    assert problems(clone, "p", "p.a", "HEAD", "HEAD~") == []
    for forged in ({"checks": first["original"]["checks"]}, {"program": first["original"]}, {"program": None}):
        git(clone, "notes", "--ref", NOTES, "add", "--force", "-m", json.dumps(first | forged), "HEAD~")
        assert problems(clone, "HEAD~") and problems(clone, "p")


@pytest.mark.programs
def test_a_conflict_and_then_a_failure_on_the_target_are_repaired_and_no_commit_holds_markers(epic):
    epic.builds("a", "echo ours > value.txt")
    epic.builds("repair-1", "grep -q '<<<' value.txt && echo both > value.txt")
    epic.builds("repair-2", "rm broken")
    program = epic.run("a", "b: a")
    commit(epic.root, {"value.txt": "theirs\n"})
    assert not approved(program).landed and epic.built[2:] == ["repair-1"]
    commit(epic.root, {"broken": ""})
    assert not approved(program).landed and approved(program).landed == epic.tip()
    assert epic.landed() == ["a", "b", "repair-2"] and not epic.git("rev-list", "--merges", "main")
    assert {epic.show("value.txt", each) for each in commits(epic)} == {"both"}
    assert [epic.get(name).check_receipt().problems for name in ("p", "p.a", "p.repair-1")] == [()] * 3


@pytest.mark.programs
def test_a_persons_edit_is_one_more_commit_whose_message_the_hooks_accept(epic):
    hook(epic, "commit-msg", 'grep -q "^feat: " "$1"')
    epic.builds(None, 'touch "$T.txt"; propose "feat: add $T"')
    program = epic.run("a")
    (built,) = commits(epic, "gatewright/p")
    write(program.edit(), {"by-hand.txt": "x"})
    program.finish_edit()
    program.drive()
    assert approved(program).landed and (epic.landed(), epic.tip("main~")) == (["a", "p"], built)
    assert epic.git("diff", "--name-only", "main~", "main") == "by-hand.txt"
    assert problems(epic.root, "p", "p.a", "HEAD") == [] and note(epic, "main~")["run"] == "p.a"


@pytest.mark.programs
def test_the_files_of_a_replay_go_past_the_hooks_again(epic):
    hook(epic, "pre-commit", "! { [ -e a.txt ] && [ -e other.txt ]; }")
    epic.builds("repair-1", "mv a.txt elsewhere.txt")
    program = epic.run("a")
    commit(epic.root, {"other.txt": "x"})
    assert not approved(program).landed and "pre-commit hook refused" in epic.prompt("builder", 2)
    assert approved(program).landed and epic.landed() == ["a", "repair-1"]


@pytest.mark.programs
def test_no_land_then_land_waits_for_a_dirty_checkout(epic):
    program = epic.run("a", land=False)
    assert (program.status().state, epic.untouched) == ("succeeded", True)
    write(epic.root, {"a.txt": "mine"})
    program.land()
    program.drive()
    assert asked(program) == "landing-blocked" and (epic.root / "a.txt").read_text() == "mine"
    (epic.root / "a.txt").unlink()
    program.resume()
    assert program.drive().landed == epic.tip() and epic.landed() == ["a"]
    check = program.check_receipt()
    assert (check.problems, check.receipt.approved.how) == ((), "land")


@pytest.mark.programs
def test_a_landed_program_is_verified_and_reopened_with_repair_tasks(epic):
    epic.builds("repair-1", "rm broken")
    program = epic.run("a", land=True)
    gatewright.clean(cwd=epic.root)
    commit(epic.root, {"broken": ""})
    assert epic.json("verify", "p", code=1)["status"]["state"] == "paused"
    program.resume()
    assert program.drive().landed == epic.tip()
    commit(epic.root, {"other.txt": "x"})
    program.reopen("And one more thing")
    assert program.drive().landed == epic.tip() and "one more thing" in epic.prompt("builder", 3)
    assert epic.landed() == ["a", "repair-1", "repair-2"]
    assert epic.get("p.a").check_receipt().commit == commits(epic)[0] and problems(epic.root, "p", "p.a") == []


def test_clean_keeps_a_task_until_its_work_is_on_the_real_target_and_deletes_it_with_its_program(epic):
    program = epic.run("a", "b")
    assert gatewright.clean(cwd=epic.root).branches == ()
    with pytest.raises(GatewrightError, match="task of p, which has not finished"):
        gatewright.clean("p.a", cwd=epic.root, force=True)
    with pytest.raises(GatewrightError, match="clean p --force"):
        gatewright.clean("p", cwd=epic.root)
    landed = approved(program).landed
    epic.git("reset", "--hard", epic.base)
    assert gatewright.clean(cwd=epic.root).branches == ()
    epic.git("reset", "--hard", landed)
    assert gatewright.clean("p.a", cwd=epic.root).runs == ("p.a",)
    assert epic.states() == {"a": "succeeded", "b": "succeeded"}
    assert gatewright.clean("p", cwd=epic.root).runs == ("p.b", "p")
    assert gatewright.runs(cwd=epic.root) == [] and "gatewright" not in epic.git("branch")


@pytest.mark.programs
@pytest.mark.parametrize("moved", [False, True])
def test_a_task_can_be_looked_at_after_git_has_collected_its_branch(epic, moved):
    program = epic.run("a", "é.1: a")
    if moved:
        commit(epic.root, {"other.txt": "x"})
    approved(program)
    gatewright.clean(cwd=epic.root)
    epic.git("reflog", "expire", "--expire=now", "--all")
    epic.git("gc", "--quiet", "--prune=now")
    task = epic.get("p.é.1")
    assert [file.path for file in task.change().files] == ["é.1.txt"] and b"+1" in task.diff()
    epic.cli("status", "p.é.1")
    for decision in (task.cancel, task.pause, task.edit, lambda: task.reopen("Again")):
        with pytest.raises(GatewrightError, match="is finished, and others may have built on it"):
            decision()
