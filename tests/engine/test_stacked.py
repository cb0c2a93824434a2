"""Runs that start from another's branch reach the target, after it."""

import pytest

import gatewright
from tests.support.project import FIX, approved, asked


@pytest.fixture
def stack(project):
    project.script("builder", f'{FIX}; ls *.txt > "$GATEWRIGHT_RUN.txt"')
    return project.run(name="a"), project.run(name="b", onto="gatewright/a")


def landed_runs(project):
    return project.git("log", "--reverse", "--format=%(trailers:key=Gatewright-Run,valueonly)", "main").split()


def test_a_run_that_is_approved_first_follows_the_one_below_onto_main(project, stack):
    _, upper = stack
    assert "Approving lands it on main, after a" in project.cli("status", "b").stdout
    assert approved(upper).landed is None and "stacked on a" in upper.status().questions[0].message
    assert project.untouched

    shown = project.cli("approve", "a").stdout
    assert landed_runs(project) == ["a", "b"] and upper.status().landed == project.tip()
    assert f"b is stacked on it.\nSucceeded. Landed on main as {project.tip()[:10]}" in shown
    assert "a.txt" in project.show("b.txt") and not gatewright.check_receipt("b", cwd=project.root).problems


def test_a_run_that_is_approved_second_lands_on_main(project, stack):
    for run in stack:
        approved(run)
    assert landed_runs(project) == ["a", "b"]


def test_a_stack_of_three_lands_in_order(project, stack):
    for run in (project.run(name="c", onto="gatewright/b"), *reversed(stack)):
        approved(run)
    assert landed_runs(project) == ["a", "b", "c"]


def test_work_of_the_lower_run_that_was_rejected_does_not_land_with_the_upper(project, stack):
    lower, upper = stack
    approved(upper)
    project.script("builder", "mv a.txt renamed.txt")
    lower.reject("Rename it")
    lower.drive()
    approved(lower)
    assert landed_runs(project) == ["a", "b"] and project.files() == {"value.txt", "renamed.txt", "b.txt"}


def test_a_run_on_a_cancelled_one_lands_nothing_and_says_why(project, stack):
    lower, upper = stack
    lower.cancel()
    approved(upper)
    assert asked(upper) == "landing-blocked" and "gatewright reopen a" in upper.status().questions[0].message
    assert project.untouched


def test_a_run_on_reopened_work_waits_for_that_to_land_again(project):
    project.script("builder", f'{FIX}; touch "$GATEWRIGHT_RUN-$GATEWRIGHT_ROUND"')
    lower = project.run(name="a")
    approved(lower)
    lower.reopen("More")
    lower.drive()
    assert approved(project.run(name="b", onto="gatewright/a")).landed is None
    approved(lower)
    assert landed_runs(project) == ["a", "a", "b"]


def test_the_lower_run_answers_no_other_question_of_the_upper(project, stack):
    lower, upper = stack
    approved(upper)
    (project.root / "b.txt").write_text("in the way")
    approved(lower)
    assert "b.txt" in upper.status().questions[0].message
    (project.root / "b.txt").unlink()
    project.cli("verify", "a")
    assert landed_runs(project) == ["a"]
