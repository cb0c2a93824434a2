"""Commit hooks are checks. They run as under `git commit`, before the critic and the gate."""

import pytest

from tests.support.git import commit
from tests.support.project import FIX, approved, asked

TRIM = "grep -q ' $' note || exit 0; sed 's/ *$//' note > tidy; mv tidy note; exit 1"
TICKET = 'git symbolic-ref --short HEAD | sed "s,.*/,,"'


def test_a_hook_that_trims_a_space_costs_no_model_call_and_one_approval(project):
    project.hook("pre-commit", TRIM)
    project.script("builder", f"{FIX}; echo 'text ' > note")
    status = approved(project.run())
    assert (status.landed, status.round, project.calls) == (project.tip(), 0, ["builder", "critic"])
    assert project.git("cat-file", "-s", "main:note") == "5" and "+text\n" in project.prompt("critic")


def test_the_bases_hook_judges_the_staged_change_before_the_critic(project):
    project.hook("pre-commit", "! git diff --cached note | grep TODO", folder=".hooks")
    commit(project.root, {".hooks/pre-commit": (project.root / ".hooks/pre-commit").read_text()})
    project.git("config", "core.hooksPath", ".hooks")
    project.script("builder", f"{FIX}; echo TODO > note; echo 'exit 0' > .hooks/pre-commit", "echo done > note")
    approved(project.run())
    assert "pre-commit hook refused" in project.prompt("builder", 2)
    assert (project.calls, project.show("note")) == (["builder", "builder", "critic"], "done")


def test_a_refused_message_is_rewritten_before_the_review(project):
    project.hook("commit-msg", 'grep -q "^fix:" "$1" && echo "Change-Id: I1" >> "$1"')
    project.script("builder", FIX, "propose 'fix: the value'")
    approved(project.run())
    assert project.calls == ["builder", "builder", "critic"]
    assert project.git("log", "-1", "--format=%B") == "fix: the value\n\nGatewright-Run: fix\nChange-Id: I1"


def test_a_hook_installed_after_the_gate_still_runs_and_a_new_message_keeps_the_approval(project):
    project.script("builder", FIX, "propose 'fix: the value'")
    run = project.run()
    project.hook("commit-msg", 'grep -q "^fix:" "$1"')
    assert approved(run).landed == project.tip()
    assert (project.calls, project.git("log", "-1", "--format=%s")) == (
        ["builder", "critic", "builder"],
        "fix: the value",
    )


def test_a_later_message_is_judged_though_the_tree_has_passed_before(project):
    project.hook("commit-msg", 'grep -q "^fix:" "$1"')
    project.script("builder", f"{FIX}; propose 'fix: one'", "touch x; propose 'fix: two'", "rm x; propose 'fix: three'")
    run = project.run()
    for _ in range(2):
        run.reject("Again")
        run.drive()
    approved(run)
    assert project.git("log", "-1", "--format=%s") == "fix: three"


@pytest.mark.parametrize("as_program", [False, True])
def test_hooks_see_the_targets_name_as_the_branch(project, as_program):
    project.git("switch", "--quiet", "--create", "feat/ABC-12")
    project.hook("pre-commit", "git rev-parse --abbrev-ref HEAD | grep -E '^feat/[A-Z]+-[0-9]+$'")
    project.hook("prepare-commit-msg", f'printf "[%s] %s\\n" "$({TICKET})" "$(cat "$1")" > "$1"')
    project.test("true")
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: Make the value good}]")
    run = project.run(None, plan=project.stage / "plan.yaml") if as_program else project.run()
    assert approved(run).landed == project.tip("feat/ABC-12")
    assert project.git("log", "--format=%s", "main..feat/ABC-12") == "[ABC-12] Make the value good"


def test_a_hook_finds_the_message_where_git_keeps_it(project):
    project.hook("commit-msg", "grep -q '^Make the value good' .git/COMMIT_EDITMSG")
    assert approved(project.run()).landed == project.tip() != project.base


def test_one_round_hears_of_every_hook_and_check_that_fails(project):
    project.configure(tables='[checks]\nlint = "[ ! -e messy ] || { echo untidy; false; }"')
    project.hook("pre-commit", "[ ! -e messy ] || { echo 'bad files'; false; }")
    project.hook("commit-msg", "[ ! -e messy ] || { echo 'bad message'; false; }")
    project.test("grep -qx good value.txt || { echo 'wrong value'; false; }")
    project.script("builder", "touch messy", f"rm messy; {FIX}")
    status = approved(project.run())
    assert all(words in project.prompt("builder", 2) for words in ("untidy", "bad files", "bad message", "wrong value"))
    assert [(check.name, check.passed) for check in status.checks] == [("test", True), ("lint", True), ("hooks", True)]
    assert (project.calls, project.files()) == (["builder", "builder", "critic"], {"value.txt"})


def test_a_hook_that_allows_no_commit_on_the_target_is_a_question(project):
    project.hook("pre-commit", '[ "$(git branch --show-current)" != main ] || { echo "Do not commit to main"; false; }')
    run = project.run()
    assert asked(run) == "environment" and "no commit on main" in run.status().questions[0].message
    assert project.calls == ["builder"] and project.untouched


@pytest.mark.parametrize(("folder", "up"), [(".githooks", ".."), (".git/hooks", "../..")])
def test_a_hook_that_finds_the_project_from_its_own_path_judges_the_change(project, folder, up):
    project.hook("pre-commit", f'cd "$(dirname "$0")/{up}" && [ ! -e forbidden ]', folder=folder)
    project.git("config", "core.hooksPath", folder)
    project.git("add", "--all")
    project.git("commit", "--allow-empty", "-m", "Add a hook")
    project.script("builder", f"{FIX}; touch forbidden", "rm forbidden")
    approved(project.run())
    assert "forbidden" not in project.files() and project.show("value.txt") == "good"


@pytest.mark.parametrize("target_moves", [False, True])
def test_a_programs_hooks_see_one_commit_at_a_time(project, target_moves):
    project.hook("pre-commit", '[ "$(git diff --cached --name-only | wc -l)" -eq 1 ]')
    project.test("true")
    project.script("builder", 'touch "$GATEWRIGHT_TASK"')
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: One}, {id: b, goal: Two}]")
    run = project.run(None, plan=project.stage / "plan.yaml")
    if target_moves:
        commit(project.root, {"theirs": ""})
    assert approved(run).landed == project.tip() and {"a", "b"} < project.files()
    assert project.calls.count("builder") == 2


def test_what_a_hook_adds_to_the_commit_or_removes_from_it_lands(make_project):
    project = make_project({"a.src": "", "a.out": ""})
    project.hook("pre-commit", 'git rm -qf *.out; for f in *.src; do touch "${f%.src}.out"; done; git add *.out')
    project.script("builder", f"{FIX}; mv a.src b.src")
    assert approved(project.run()).concerns == () and project.files() == {"value.txt", "b.src", "b.out"}


def test_a_hook_that_only_mentions_the_branch_sends_the_work_back(project):
    project.hook("pre-commit", "echo 'Running checks on branch main'; [ -e mended ]")
    project.hook("commit-msg", "echo 'Commits on branch main must name a ticket'; grep -q ABC-1 $1")
    project.script("builder", FIX, "touch mended; propose ABC-1")
    assert approved(project.run()).landed == project.tip() != project.base
