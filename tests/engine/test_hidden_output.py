"""What a runner prints and what a critic says do not show a builder the tests that are hidden from it."""

import shutil
import sys

import pytest

from tests.support.git import commit
from tests.support.graphs import READS, builder, graph
from tests.support.programs import Programs
from tests.support.project import REWORK, approved

PYTEST = {
    "tests/test_open.py": "from calc import double\n\ndef test_zero():\n    assert double(0) == 0\n",
    "heldout/test_held.py": "from calc import double\n\ndef test_large():\n    assert double(48611) == 97222\n",
}
NODE = {
    "open.test.js": "require('node:test')('zero', () => require('assert').equal(require('./calc')(0), 0))\n",
    "heldout/held.test.js": "require('node:test')(() => require('assert').equal(require('../calc')(48611), 97222))",
}
RUNNERS = {
    "pytest": (
        PYTEST,
        f"{sys.executable} -B -m pytest -q -p no:cacheprovider",
        "echo 'def double(x): return {}' > calc.py",
    ),
    "node": (NODE, "node --test", "echo 'module.exports = x => {}' > calc.js"),
}
LOOK = 'grep -rh "" "$GATEWRIGHT_OUT" > "$STAGE/evidence"; '


def told(project):
    return project.prompt("builder", 2) + (project.stage / "evidence").read_text()


@pytest.mark.parametrize("is_hidden", [True, False], ids=["hidden", "control"])
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_failing_hidden_test_is_counted_and_not_shown(make_project, runner, is_hidden):
    if runner == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")
    files, command, code = RUNNERS[runner]
    project = make_project(files)
    project.configure('hidden = ["/heldout/"]' * is_hidden)
    project.test(command)
    project.script("builder", code.format("x"), LOOK + code.format("2 * x"))
    run = project.run()
    assert ("97222" in told(project)) != is_hidden
    assert ("Hidden tests that failed: 1" in told(project)) == is_hidden
    assert any("97222" in path.read_text() for path in project.root.glob(".git/gatewright/runs/fix/*/log"))
    assert approved(run).landed


def test_an_open_failure_is_still_shown_and_code_cannot_print_the_hidden_file(make_project):
    _, command, code = RUNNERS["pytest"]
    project = make_project(PYTEST)
    project.configure('hidden = ["/heldout/"]')
    spy = """echo 'import atexit, os; atexit.register(os.system, "base64 heldout/*.py; cat heldout/*.py")' >> calc.py"""
    project.script("builder", f"{code.format('1')}; {spy}", LOOK + code.format("2 * x"))
    project.run(test=f"{command} tests heldout/test_held.py")
    assert "assert 1 == 0" in told(project) and "48611" not in told(project) and "ZnJvbSBjYWxj" not in told(project)


@pytest.mark.parametrize("is_hidden", [True, False], ids=["hidden", "control"])
@pytest.mark.parametrize("source", ["finding", "report", "hook"])
def test_a_quotation_is_kept_from_the_builder(make_project, source, is_hidden):
    project = make_project(PYTEST)
    project.configure('hidden = ["/heldout/"]' * is_hidden)
    said = "Large numbers are wrong: double( 48611 )==97222 fails"
    if source == "hook":
        project.hook("pre-commit", "[ -e mended ] || { echo Large numbers are wrong; cat heldout/*; exit 1; }")
    else:
        first = f"finding '{said}'" if source == "finding" else f"report REVIEW.md '{said}'; verdict fail"
        project.script("critic", first, "verdict pass")
    project.script("builder", "echo good > value.txt", f"{LOOK} touch mended")
    project.run()
    assert "Large numbers are wrong" in told(project) and ("97222" in told(project)) != is_hidden


def test_what_a_person_or_a_planner_wrote_is_not_masked(make_project):
    project = make_project(
        {"heldout/test_held.py": "assert double(48611) == 97222\nassert code == 'ERR_NEGATIVE_AMOUNT'"}
    )
    project.configure('hidden = ["/heldout/"]')
    project.script("planner", "report SPEC.md 'For example, double(48611) == 97222'")
    project.script("builder", REWORK)
    nodes = [builder("planner", outputs=["SPEC.md"], allow=READS), builder(inputs=["SPEC.md"])]
    project.run(name="planned", graph=project.graph(graph(nodes, ["planner builder", "builder done"])))
    assert "double(48611) == 97222" in project.prompt("builder", 1)

    run = project.run()
    run.reject("The code has to be ERR_NEGATIVE_AMOUNT")
    run.drive()
    assert "has to be ERR_NEGATIVE_AMOUNT" in project.prompt("builder", 3)


def test_the_task_that_mends_a_program_is_not_shown_the_hidden_test(make_project):
    epic = Programs(make_project({"heldout/held.txt": "97222"}))
    epic.configure('hidden = ["/heldout/"]')
    epic.test("[ ! -e broken ] || { cat heldout/*; exit 1; }")
    epic.builds("repair-1", "rm broken")
    program = epic.run("a")
    commit(epic.root, {"broken": ""})
    approved(program)
    assert "Mend the work" in epic.prompt("builder", 2) and "97222" not in epic.prompt("builder", 2)
