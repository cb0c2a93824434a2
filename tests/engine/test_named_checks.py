"""Checks under [checks], and what becomes of the edits that a check makes."""

import json
import shlex
import sys

import pytest

from tests.support import graphs
from tests.support.git import commit
from tests.support.project import FIX, approved, asked

LINT = '[checks]\nlint = "! grep -r TODO --include=*.txt ."'
RUFF = {"pyproject.toml": '[tool.ruff]\nfix = true\nlint.select = ["F401"]\n', "src/app.py": "VALUE = 1\n"}
CHECK_AND_FIX = f"{shlex.quote(sys.executable)} -m ruff check --no-cache src"


@pytest.mark.parametrize("pattern", ["default", "grind", "critic-bank"])
def test_a_named_check_sends_the_work_back_before_any_critic_is_paid(project, pattern):
    project.configure(tables=LINT)
    project.script("builder", f"{FIX}; echo TODO > note.txt", "echo done > note.txt")
    run = project.run(graph=pattern, land=True, limits={"dispatches": 4})
    assert project.calls[:2] == ["builder", "builder"] and "TODO" in project.prompt("builder", 2)
    assert project.show("note.txt", run.status().landed or "gatewright/fix") == "done"


def test_named_checks_hold_in_a_graph_that_runs_no_check_itself(project):
    project.configure(tables=LINT)
    project.script("builder", f"{FIX}; echo TODO > note.txt", "echo done > note.txt")
    run = project.run(graph=project.graph(graphs.graph([graphs.builder("builder")], ["builder done"])), land=True)
    assert (run.status().landed, project.show("note.txt")) == (project.tip(), "done")
    receipt = json.loads(project.git("notes", "--ref", "gatewright", "show", "main"))
    assert {check["name"] for check in receipt["checks"]} == {"lint", "test"}


def test_the_tree_that_ruff_has_fixed_is_checked_and_lands(make_project):
    project = make_project(RUFF)
    project.script("builder", "printf 'import os\\nVALUE = 2\\n' > src/app.py")
    status = approved(project.run(test=CHECK_AND_FIX))
    assert (project.show("src/app.py"), project.calls) == ("VALUE = 2", ["builder", "critic"])
    assert (status.checks[0].commit, status.concerns) == (status.candidate, ())


def test_edits_that_a_check_also_makes_on_the_base_stay_out(make_project):
    old = "import sys\n\nA = 1\nB = 2\nC = 3\n"
    project = make_project(RUFF | {"src/old.py": old, "src/both.py": old, "stamp": "never\n"})
    project.script("builder", "printf 'import os\\nD = 4\\n' >> src/both.py")
    status = approved(project.run(test=f"echo $$ > stamp; {CHECK_AND_FIX}"))
    assert project.git("diff", "--name-only", project.base, "main") == "src/both.py"
    assert (project.show("src/both.py"), status.concerns) == (f"{old}D = 4", ())


def test_edits_that_do_not_settle_are_a_concern_that_approving_accepts(project):
    project.test("[ ! -e log ] || echo again >> log")
    project.script("builder", "echo first > log")
    run = project.run()
    (concern,) = run.status().concerns
    assert (concern.code, concern.subjects) == ("left-out", ("log",)) and concern.message in project.prompt("critic")
    assert concern.message in project.cli("status", "fix").stdout
    approved(run)
    assert project.show("log").split() == ["first", "again", "again"]
    assert json.loads(project.git("notes", "--ref", "gatewright", "show", "main"))["concerns"][0]["subjects"] == ["log"]


@pytest.mark.parametrize("as_program", [False, True])
def test_a_concern_that_nobody_has_seen_is_asked_about_once(project, as_program):
    project.test('for log in *.log; do [ ! -e "$log" ] || [ "$log" != "$GATEWRIGHT_RUN.log" ] || echo >> "$log"; done')
    project.script("builder", 'echo first > "$GATEWRIGHT_RUN.log"')
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: One}, {id: b, goal: Two}]")
    source = {"plan": project.stage / "plan.yaml"} if as_program else {"graph": "grind"}
    run = project.run(land=True, **source)
    assert asked(run) == "concern" and project.untouched
    assert [concern.task for concern in run.status().concerns] == (["a", "b"] if as_program else [None])
    run.answer("accept")
    assert run.drive().landed == project.tip() != project.base


def test_accept_lets_a_concern_land_unseen(project):
    project.configure('accept = ["left-out"]')
    project.test("[ ! -e log ] || echo again >> log")
    project.script("builder", "echo first > log")
    assert project.run(land=True, graph="grind").status().landed == project.tip() != project.base


@pytest.mark.parametrize("setting", ['protect = ["/guarded"]', 'hidden = ["/guarded"]'])
def test_a_check_cannot_change_for_a_builder_what_that_may_not(make_project, setting):
    project = make_project({"guarded": "original\n"})
    project.configure(setting)
    project.test("[ ! -e code.sh ] || sh code.sh")
    project.script("builder", "echo 'echo changed > guarded' > code.sh")
    status = approved(project.run())
    assert (project.show("guarded"), status.concerns[0].subjects) == ("original", ("guarded",))


@pytest.mark.parametrize("command", ["rm -f fixture", "git checkout -q main"])
def test_a_check_that_tidies_up_or_looks_at_the_base_takes_nothing_out_of_the_change(project, command):
    project.test(command)
    project.script("builder", f"{FIX}; echo mine > fixture")
    approved(project.run())
    assert (project.show("fixture"), project.show("value.txt")) == ("mine", "good")


def test_what_a_person_has_approved_is_not_edited_and_they_are_told(project):
    project.test("[ ! -e theirs ] || [ ! -e note ] || echo unseen > note")
    project.script("builder", "echo approved > note")
    run = project.run()
    commit(project.root, {"theirs": ""})
    approved(run)
    assert asked(run) == "concern"
    run.answer("accept")
    assert (run.drive().landed, project.show("note")) == (project.tip(), "approved")


def test_an_old_fault_that_the_builder_has_fixed_stays_fixed(make_project):
    project = make_project(RUFF | {"src/app.py": "import sys\n\nA = 1\nB = 2\nC = 3\n"})
    project.script("builder", "printf '\\nA = 1\\nB = 2\\nC = 3\\nimport os\\nD = 4\\n' > src/app.py")
    approved(project.run(test=CHECK_AND_FIX))
    assert project.show("src/app.py") == "A = 1\nB = 2\nC = 3\nD = 4"


def test_what_a_killed_check_left_half_done_is_not_taken(project):
    project.test("grep -qx good value.txt || exit 0; echo mutant > value.txt; kill -9 $$")
    run = project.run(graph="grind", land=True)
    assert project.untouched and project.show("value.txt", run.status().candidate) == "good"


def test_edits_past_the_size_limit_are_not_taken(project):
    project.test("grep -qx good value.txt && head -c 20000 /dev/zero >> value.txt")
    assert approved(project.run(limits={"snapshot_mb": 0.01})).landed and project.show("value.txt") == "good"


def test_the_tests_cannot_copy_a_hidden_file_into_the_change(make_project):
    project = make_project({"heldout": "secret\n"})
    project.configure('hidden = ["/heldout"]')
    project.test("[ ! -e notes ] || cp heldout notes")
    project.script("builder", "echo mine > notes")
    assert approved(project.run()).concerns and project.show("notes") == "mine"


def test_edits_that_do_not_settle_are_a_concern_in_a_file_with_old_edits_too(make_project):
    project = make_project({"log": "old \n\n\n\nend\n"})
    project.test("sed 's/ $//; s/^new/newer/' log > tidy; mv tidy log")
    project.script("builder", "echo new >> log")
    assert asked(project.run(graph="grind", land=True)) == "concern" and project.untouched


@pytest.mark.parametrize("as_program", [False, True])
@pytest.mark.parametrize(
    "work", ["echo by-hand > generated", "mkdir -p web/lib; echo 'exports.a = 1' > web/lib/util.js"]
)
def test_work_that_is_all_left_out_is_no_quiet_success(make_project, work, as_program):
    project = make_project({"generated": "made\n", ".gitignore": "lib/\n", "web/app.js": "require('./lib/util')\n"})
    project.test("echo made > generated")
    project.script("builder", work)
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: One}]")
    run = project.run(land=True, **{"plan": project.stage / "plan.yaml"} if as_program else {"graph": "grind"})
    assert asked(run) == "concern" and project.untouched


def test_a_fixture_that_a_failing_test_left_changed_is_not_taken(make_project):
    project = make_project({"fixture": "whole\n"})
    project.test("[ -e new-test ] || exit 0; echo broken > fixture; grep -qx good value.txt && echo whole > fixture")
    project.script("builder", "touch new-test", FIX)
    approved(project.run())
    assert project.git("log", "--format=%s", "gatewright/fix", "--", "fixture") == "Start the project"
