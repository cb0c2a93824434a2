"""What a runner prints and what a critic says do not show a builder the tests that are hidden from it."""

import shutil
import sys

import pytest

from tests.support.project import approved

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
