import json
import subprocess

import pytest

import gatewright
from tests.support.git import commit, git
from tests.support.project import FIX, approved

NOTES = "refs/notes/gatewright"


@pytest.fixture
def receipt(project):
    project.configure(tables='[roles.critic]\nmodel = "large"')
    project.script("builder", f"{FIX}; usage 0.25")
    run = project.run()
    commit(project.root, {"other.txt": "so that the work is rebased\n"})
    approved(run)
    return json.loads(project.git("notes", "--ref", NOTES, "show", "main"))


def test_it_names_the_evidence_who_approved_the_models_and_the_cost(project, receipt):
    tree, reviewed = project.tip("main^{tree}"), receipt["candidates"][-1]
    check = {"command": project.test_command, "tree": tree, "flaky": False, "name": "test", "tests": None}
    assert receipt["checks"] == [
        check | {"proof": "No results by test could be read, so it is judged by its exit code."}
    ]
    assert receipt["reviews"] == [{"node": "critic", "candidate": reviewed, "harness": "scripted", "model": "large"}]
    assert [receipt["approved"][key] for key in ("how", "by", "candidate")] == ["gate", project.person, reviewed]
    assert (receipt["usd"], receipt["estimated"], receipt["dispatches"]) == (0.75, True, 3)
    assert [(agent["role"], agent["usd"]) for agent in receipt["agents"]] == [("builder", 0.25), ("critic", 0.5)]


def test_it_is_checked_in_any_clone(project, receipt, tmp_path):
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "--depth=1", project.root.as_uri(), clone)
    remedy = project.cli("verify", "fix", cwd=clone, code=1).stdout.partition("Fetch them with: ")[2]
    subprocess.run(remedy.splitlines()[0], shell=True, cwd=clone, check=True)
    for name in ("fix", "HEAD", project.tip()[:8]):
        words = project.cli("verify", name, cwd=clone).stdout
        assert "matches the commit" in words and project.person in words and "No check was run again" in words
    assert not (clone / ".git/gatewright").exists()
    assert "has landed" in project.cli("verify", "fi", cwd=clone, code=2).stderr


def test_the_remedy_works_in_a_clone_that_has_receipts_of_its_own(project, receipt, tmp_path):
    git(tmp_path, "clone", project.root, clone := tmp_path / "clone")
    git(clone, "notes", "--ref", NOTES, "add", "-m", "{}", "HEAD~")
    remedy = gatewright.check_receipt("fix", cwd=clone).problems[0].partition("Fetch them with: ")[2]
    subprocess.run(remedy, shell=True, cwd=clone, check=True)
    assert gatewright.check_receipt("fix", cwd=clone).problems == ()


def test_it_does_not_fit_a_commit_that_was_amended(project, receipt):
    (project.root / "value.txt").write_text("something else\n")
    project.git("commit", "--amend", "--all", "--no-edit")
    project.git("notes", "--ref", NOTES, "copy", receipt["commit"], "HEAD")
    problems = " ".join(gatewright.check_receipt("HEAD", cwd=project.root).problems)
    assert "for the tree" in problems and "passed on another tree" in problems


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r.update(parent="0" * 40), "for the parent"),
        (lambda r: r.update(run="other"), "does not name"),
        (lambda r: r["reviews"][0].update(candidate="0" * 40), "review by critic"),
        (lambda r: r["approved"].update(candidate="0" * 40), "approval is of another"),
        (lambda r: r.update(checks=[], reviews=[], approved={"how": "land", "by": "me"}), "holds no check"),
        (lambda r: r.update(receipt=2), "newer Gatewright"),
        (lambda r: r.clear(), "damaged"),
    ],
)
def test_a_receipt_that_does_not_add_up_fails(project, receipt, change, words):
    change(receipt)
    project.git("notes", "--ref", NOTES, "add", "--force", "-m", json.dumps(receipt), "main")
    assert words in project.cli("verify", "HEAD", code=1).stdout


def test_landing_without_a_gate_says_on_whose_word(project):
    assert project.run(graph="grind", land=True).status().landed
    assert gatewright.check_receipt("fix", cwd=project.root).receipt.approved.how == "--land"
