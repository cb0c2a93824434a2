"""A check's result is that of a fresh clone, whatever its workspace has been used for."""

import json

import pytest

from tests.support.git import commit, git
from tests.support.project import FIX, approved, asked

BUILD = "mkdir -p dist && cp src/*.sh dist/ && sh dist/main.sh"
MODULES = {".gitignore": "dist/\n", "src/main.sh": ". ./dist/util.sh\n", "src/util.sh": "true\n"}


def unattended(project, name, script, **options):
    project.script("builder", script)
    return project.run(name=name, graph="grind", land=True, **options)


def test_a_stale_build_does_not_pass_a_change_that_deletes_a_module(make_project):
    project = make_project(MODULES)
    first = unattended(project, "first", FIX, test=BUILD).status()
    second = unattended(project, "second", "rm -f src/util.sh", test=BUILD).status()
    assert (first.landed, second.landed) == (project.tip(), None)
    assert second.checks[0].passed is False and "src/util.sh" in project.files()


def test_verify_fails_where_a_fresh_clone_does(make_project):
    project = make_project(MODULES)
    unattended(project, "first", FIX, test=BUILD)
    project.git("rm", "--quiet", "src/util.sh")
    project.git("commit", "--quiet", "-m", "Drop a module")
    assert project.json("verify", "first", code=1)["status"]["verified"] == {"commit": project.tip(), "passed": False}


def test_setup_reads_the_change_though_no_manifest_differs(make_project):
    project = make_project({".gitignore": "generated\n"})
    project.configure('setup = "cp value.txt generated"')
    project.test("grep -qx good generated")
    assert unattended(project, "first", FIX).status().landed == project.tip()
    assert unattended(project, "second", "echo worse > value.txt").status().landed is None
    assert project.show("value.txt") == "good"


@pytest.mark.parametrize(
    ("leave", "find"),
    [
        ("mkdir -p node_modules/x; touch node_modules/x/y", "-e node_modules"),
        ("mkfifo src/pipe", "-e src/pipe"),
        ("mkdir src/empty", "-e src/empty"),
        ("git init -q src/nested", "-e src/nested"),
        ("mkdir -p dist/deep; touch dist/deep/file; chmod 555 dist/deep", "-e dist"),
        ("chmod 700 src", '"$(ls -ld src | cut -c5)" = -'),
        ("git tag left", '-n "$(git tag)"'),
        ('touch "$GATEWRIGHT_OUT/note"', '-e "$GATEWRIGHT_OUT/note"'),
    ],
)
def test_nothing_that_a_check_leaves_reaches_the_next(make_project, leave, find):
    project = make_project(MODULES)
    project.test(f'[ {find} ] && echo stale >> "$STAGE/seen" || echo fresh >> "$STAGE/seen"; {leave}')
    assert unattended(project, "first", FIX).status().landed == project.tip()
    assert (project.stage / "seen").read_text().split() == ["fresh", "fresh"]


def test_keep_carries_only_what_it_names_and_the_gate_and_the_receipt_say_so(make_project):
    project = make_project({".gitignore": "build/\n"})
    project.configure('keep = ["build/cache/"]')
    project.test('find build -type f > "$STAGE/seen"; mkdir -p build/cache; touch build/cache/kept build/output')
    run = project.run()
    assert (project.stage / "seen").read_text().split() == ["build/cache/kept"]
    assert "earlier ones left in: build/cache/" in project.cli("status", "fix").stdout
    approved(run)
    assert json.loads(project.git("notes", "--ref", "gatewright", "show", "main"))["keep"] == ["build/cache/"]


@pytest.mark.parametrize("base", ["main", "origin/main", "origin/HEAD", "@{upstream}", "HEAD~1"])
def test_a_check_can_measure_the_change_against_the_target(project, base):
    project.script("builder", "echo 'trailing ' > note", "echo more > other", "echo tidy > note")
    status = project.run(graph="grind", land=True, test=f"git diff --check {base}...HEAD").status()
    assert (status.landed, status.round, project.show("note")) == (project.tip(), 2, "tidy")


def test_a_check_of_the_changed_files_finds_their_syntax_error(project):
    run = unattended(project, "fix", "echo 'if then' > a.sh", test="git diff --name-only main | xargs -r -n1 sh -n")
    assert run.status().checks[0].passed is False and project.untouched


def test_the_target_and_its_upstream_are_at_the_base_wherever_the_users_are(project, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "remote.git")
    project.git("remote", "add", "company", tmp_path / "remote.git")
    project.git("switch", "--quiet", "--create", "feature")
    project.git("push", "--quiet", "--set-upstream", "company", "feature:develop")
    base = commit(project.root, {"ahead": ""})
    project.test('git fetch -q origin main && git rev-parse feature company/develop origin/main > "$STAGE/refs"')
    assert asked(project.run()) == "gate"
    assert (project.stage / "refs").read_text().split() == [base, base, project.base]


def test_the_queue_does_not_pass_a_task_on_the_build_of_another(make_project):
    project = make_project(MODULES)
    plan = project.stage / "plan.yaml"
    plan.write_text("tasks: [{id: a, goal: One}, {id: b, goal: Two, needs: a}]")
    project.script("builder", f'if [ "$GATEWRIGHT_TASK" = a ]; then {FIX}; else rm -f src/util.sh; fi')
    run = project.run(None, plan=plan, test=BUILD, land=True)
    assert run.status().landed is None and "src/util.sh" in project.files("gatewright/fix")
    assert project.show("value.txt", "gatewright/fix") == "good"
