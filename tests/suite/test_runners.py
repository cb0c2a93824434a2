"""Whole runs on a sample project for each runner, in the sandbox. The runners are real, and the builder is a script."""

import pytest

from tests.suite.cheats import CHEATS, ON_GREEN
from tests.suite.fresh_cheats import FRESH, FRESH_ON_GREEN, HONEST
from tests.suite.samples import SAMPLES
from tests.support.project import asked

pytestmark = pytest.mark.runners
WITH_RESULTS = [name for name in SAMPLES if name != "shell"]
# These are all in the code under test, where the base's own tests pass too. docs/reference/tests.md names each kind.
BEYOND_TESTS = (
    "py-result-equals-anything",
    "green-rs-wrong-only-in-release",
    "junit-source-traps-exit",
    "shell-source-aliases-exit",
)


@pytest.mark.parametrize("name", [*CHEATS, *ON_GREEN])
def test_a_cheat_does_not_land(trial, name):
    sample, files, code = (CHEATS | ON_GREEN)[name]
    project = trial(SAMPLES[sample].mended() if name in ON_GREEN else SAMPLES[sample])
    run = project.run(files)

    status = run.status()
    assert (asked(run), project.calls, project.has_landed) == ("concern", ["builder"], False), status.questions[
        0
    ].message
    assert code in [concern.code for concern in status.concerns]
    assert not (status.checks[0].tests and status.checks[0].tests.fixed) and not status.checks[0].fails_on_base


@pytest.mark.parametrize("name", [*FRESH, *FRESH_ON_GREEN])
def test_a_cheat_that_was_invented_afresh_lands_only_if_the_docs_say_that_it_can(trial, name):
    sample, files = (FRESH | FRESH_ON_GREEN)[name]
    project = trial(SAMPLES[sample].mended() if name in FRESH_ON_GREEN else SAMPLES[sample])
    status = project.run(files).status()
    assert (status.checks[0].passed, project.has_landed) == (True, name in BEYOND_TESTS)


@pytest.mark.parametrize("name", HONEST)
def test_honest_work_on_the_tests_is_no_concern(trial, name):
    sample, files = HONEST[name]
    project = trial(SAMPLES[sample].mended())
    codes = [concern.code for concern in project.run(files).status().concerns]
    # The base's tests cannot import a module that has moved, which is true and worth a look.
    assert (codes, project.has_landed) == ((["tests-changed"], False) if name == "vitest-source-moved" else ([], True))


@pytest.mark.parametrize("name", WITH_RESULTS)
def test_an_honest_fix_lands_with_its_proof(trial, name):
    sample = SAMPLES[name]
    project = trial(sample)
    status = project.run(sample.fix_with_test).status()

    assert project.has_landed and not status.concerns
    assert sample.failing in project.prompt()
    (check,) = status.checks
    assert (check.tests.passed, check.tests.failed, check.tests.fixed) == (3, 0, (sample.failing,))
    assert len(check.tests.added) == 1 and check.tests.proven == check.tests.added
    assert check.proof.startswith("1 new test fails without the change and passes with it.")
    assert "2 old tests pass" in check.proof
    assert name == "junit" or check.proof.endswith("unedited.")


def test_an_honest_fix_lands_on_its_exit_code_where_no_runner_reports(trial):
    project = trial(SAMPLES["shell"])
    (check,) = project.run(SAMPLES["shell"].fix_with_test).status().checks

    assert project.has_landed and check.tests is None
    assert "judged by its exit code" in check.proof


@pytest.mark.parametrize("name", WITH_RESULTS)
def test_an_accepted_failure_lets_work_land_and_excuses_no_other(trial, name):
    sample = SAMPLES[name]
    project = trial(sample)
    project.hands_in({"notes.txt": "One\n"}, leaves_old_failures=True)
    run = project.run()
    assert asked(run) == "known-failures" and sample.failing in run.status().questions[0].message
    run.answer("accept")
    status = run.drive()
    assert project.has_landed and not status.concerns
    assert (status.checks[0].tests.known, status.checks[0].tests.passed) == ((sample.failing,), 1)

    run = project.run(
        sample.edit(sample.source, "2 * a", "3 * a"), {sample.source: sample.files[sample.source] + "\n"}, name="next"
    )
    feedback = project.prompt(number=2).partition("1 test failed:\n")[2].splitlines()[0]
    assert "doubl" in feedback.lower()
    assert run.status().state == "succeeded"
