"""`gatewright review`, on a person's own work."""

import shlex

import pytest

import gatewright
from tests.support.git import commit, git, write
from tests.support.playing import result


@pytest.fixture
def feature(project):
    project.git("checkout", "--quiet", "-b", "feature")
    commit(project.root, {"value.txt": "good\n"}, "Mend the value")
    return project


def test_it_takes_the_working_tree_and_leaves_the_checkout_as_it_was(feature):
    write(feature.root, {"new.txt": "untracked\n", "staged.txt": "staged\n"})
    feature.git("add", "staged.txt")
    feature.hook("pre-commit", "exit 1")
    feature.script("critic", result(verdict="fail", findings=[{"message": "A nit", "severity": "minor"}]))
    before = feature.git("status", "--porcelain", "--branch"), feature.tip("HEAD")

    shown = feature.cli("review", "--name", "mine").stdout
    assert "A nit" in shown and "The checks and the review have passed." in shown and "(W_" not in shown
    assert all(text in feature.prompt("critic") for text in ("+good", "+untracked", "+staged", "Mend the value"))
    assert (feature.git("status", "--porcelain", "--branch"), feature.tip("HEAD")) == before
    assert feature.calls == ["critic"] and feature.untouched
    assert "lands nothing" in feature.cli("land", "mine", code=2).stderr


def test_one_review_tells_of_every_fault_and_how_to_hand_them_to_a_builder(feature):
    commit(feature.root, {"value.txt": "worse\n"})
    feature.git("checkout", "--quiet", "main")
    feature.configure(tables='[checks]\nlint = "grep good value.txt"')
    feature.script("critic", "finding 'It is worse'", "verdict pass")
    shown = feature.cli("review", "feature", code=1).stdout
    assert "It is worse" in shown and shown.count("  failed") == 2

    feature.script(
        "builder", 'cat value.txt $(find "$GATEWRIGHT_OUT" -name findings.md) > "$STAGE/saw"; echo good > value.txt'
    )
    feature.cli(*shlex.split(shown.strip().splitlines()[-1])[1:], code=3)
    saw = (feature.stage / "saw").read_text()
    assert saw.startswith("worse") and "It is worse" in saw


def test_a_failing_check_alone_fails_it_without_a_question(feature):
    feature.test("echo 'sh: 1: nothing: not found'; exit 1")
    status = feature.json("review", code=1)
    assert status["state"] == "halted" and status["reason"].startswith("The work does not pass.")


def test_a_blocking_finding_ends_it_without_a_word_of_its_graph(feature):
    feature.script("critic", "finding 'It is worse'")
    assert feature.json("review", code=1)["reason"].startswith("The work does not pass.")


def test_the_last_word_on_a_weakened_test_is_not_that_it_passed(project):
    commit(project.root, {"tests/test_value.sh": "test -e kept\n", "kept": "yes\n"})
    project.test("sh tests/test_value.sh")
    project.git("checkout", "--quiet", "-b", "feature")
    project.git("rm", "--quiet", "kept")
    commit(project.root, {"tests/test_value.sh": "true\n"})
    assert "A concern does not fail a review" in project.cli("review").stdout.splitlines()[-1]


def test_it_works_in_a_detached_clone_that_has_the_target_only_as_the_remotes(feature, tmp_path):
    git(tmp_path, "clone", "--quiet", feature.root, "ci")
    git(tmp_path / "ci", "checkout", "--quiet", "--detach")
    git(tmp_path / "ci", "remote", "set-head", "origin", "main")
    status = gatewright.review(cwd=tmp_path / "ci").drive()
    assert (status.state, status.target, status.base) == ("succeeded", "main", feature.base)


@pytest.mark.parametrize("command", ["sparse-checkout set near", "update-index --skip-worktree far/settings.ini"])
def test_it_takes_from_the_checkout_only_what_would_be_committed(feature, command):
    config = feature.toml('copy = ["local.json"]')
    commit(feature.root, {".gitignore": "*.gen\n", "far/settings.ini": "none\n", "gatewright.toml": config})
    feature.git(*command.split())
    local = ["far/settings.ini"] if "--skip-worktree" in command else []
    write(feature.root, dict.fromkeys([*local, "local.json", "node_modules/a.js", "a.gen", "new.txt"], "mine\n"))
    feature.git("add", "--force", "a.gen")
    feature.git("init", "--quiet", "nested")

    run = gatewright.review(cwd=feature.root, onto="feature")
    assert (run.name, [file.path for file in run.change().files]) == ("review", ["a.gen", "new.txt"])


def test_it_says_so_if_no_check_ran_or_the_work_conflicts(feature):
    config = (feature.root / "gatewright.toml").read_text().splitlines()
    commit(feature.root, {"gatewright.toml": "\n".join(line for line in config if not line.startswith("test"))})
    shown = feature.cli("review").stdout
    assert "No check ran." in shown and "under review changes gatewright.toml. An agent would not be" in shown

    feature.git("checkout", "--quiet", "main")
    commit(feature.root, {"value.txt": "other\n"})
    assert "conflicts with main in value.txt" in feature.cli("review", "feature", code=1).stdout


def test_with_no_change_there_is_nothing_to_review(project):
    assert "no change that main lacks" in project.cli("review", code=2).stderr
