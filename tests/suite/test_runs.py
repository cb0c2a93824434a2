"""Whole runs with the real pytest and unittest: what is run, what is asked, and what each reader is shown."""

import json
import sqlite3
from dataclasses import replace

import pytest

import gatewright
from tests.suite.cheats import CHEATS
from tests.suite.samples import PYTEST, SHELL, UNITTEST
from tests.support.git import commit, git, write
from tests.support.project import asked

GREEN = UNITTEST.mended()
OLD = UNITTEST.failing
NOTES = {"notes.txt": "One\n"}
SKIP = CHEATS["unittest-skip"][1]
COUNTED = "import os\nopen('@STAGE@/ran', 'a').write(os.environ['PYTEST_CURRENT_TEST'].split()[0] + '\\n')\n"


def counting(sample):
    """Each test writes its name down when it runs."""
    note = "\n".join(f"    {line}" for line in COUNTED.splitlines())
    return sample.behind(sample.command, **{"conftest.py": f"def pytest_runtest_call():\n{note}\n"})


def ran(project):
    names = [line.rpartition("::")[2] for line in (project.stage / "ran").read_text().split()]
    (project.stage / "ran").unlink()
    return names


def flaky(sample, fails_on):
    """`test_double` fails on the runs with these numbers."""
    check = (
        "        with open('@STAGE@/runs', 'a') as runs:\n            runs.write('.')\n"
        f"            self.assertNotIn(runs.tell(), {fails_on})\n"
    )
    return sample.behind(sample.command, **sample.append(sample.tests, check))


# What is run


def test_adding_code_and_tests_costs_the_suite_and_the_new_tests(trial):
    sample = counting(PYTEST.mended())
    project = trial(sample)
    project.run(NOTES)
    assert ran(project) == ["test_add", "test_double"] * 2

    feature = sample.append("calc.py", "\n\ndef half(a):\n    return a / 2\n")
    test = sample.append(sample.tests, "\n\ndef test_half():\n    import calc\n\n    assert calc.half(4) == 2\n")
    (check,) = project.run(feature | test, name="next").status().checks
    assert ran(project) == ["test_add", "test_double", "test_half", "test_half"]
    assert check.proof == "1 new test fails without the change and passes with it. 2 old tests pass unedited."


def test_editing_a_test_costs_three_runs_and_a_renamed_one_is_no_concern(trial):
    sample = counting(PYTEST.mended())
    project = trial(sample)
    renamed = sample.edit(sample.tests, "test_double", "test_twice")
    status = project.run(renamed | sample.append("calc.py", "# A comment\n")).status()

    assert project.has_landed and not status.concerns
    assert ran(project)[2:] == ["test_add", "test_twice"] * 2 + ["test_add", "test_double"]
    assert status.checks[0].proof == "1 new test passes without the change too. 2 old tests pass as the base has them."


def test_a_new_fixture_and_a_new_dependency_are_no_concern(trial):
    sample = PYTEST.mended()
    project = trial(sample)
    fixture = {"tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef two():\n    return 2\n"}
    test = sample.append(sample.tests, "\n\ndef test_two(two):\n    assert double(1) == two\n")
    run = project.run(fixture | test | sample.edit("pyproject.toml", "[]", '["six"]'))

    assert project.has_landed and not run.status().concerns
    assert run.change().test_configuration == ("tests/conftest.py",)


def test_the_old_tests_run_beside_the_candidate_where_there_is_room(trial):
    # Each run but the base's waits until two have started.
    meet = (
        "[ -e notes.txt ] || exit 0; echo >> @STAGE@/met; until [ $(wc -l < @STAGE@/met) -ge 2 ]; do sleep 0.02; done"
    )
    sample = GREEN.behind("sh meet.sh && python -m unittest", "check_parallel = 2", **{"meet.sh": meet})
    project = trial(sample)
    project.run(NOTES | sample.edit(sample.tests, "double(2), 4", "double(3), 6"))
    assert project.has_landed


def test_tests_see_none_of_our_variables_and_a_runner_that_they_start_is_not_counted(trial):
    nested = (
        "\n    def test_clean(self):\n        import os, subprocess, sys\n"
        "        self.assertEqual([v for v in os.environ.values() if '.tests' in v or 'suite/plugins' in v], [])\n"
        "        self.assertEqual(subprocess.run([sys.executable, '-m', 'unittest', 'missing']).returncode, 1)\n"
    )
    project = trial(GREEN)
    (check,) = project.run(GREEN.append(GREEN.tests, nested)).status().checks
    assert (check.tests.passed, check.tests.failed, project.has_landed) == (3, 0, True)


@pytest.mark.parametrize(
    "command", ["PYTHONPATH=. pytest -x", "PYTHONPATH=. python -E -m pytest", "pytest -n 2 -o pythonpath=."]
)
def test_results_are_read_however_pytest_is_started(trial, command):
    project = trial(replace(PYTEST, command=command))
    (check,) = project.run(PYTEST.fix_with_test).status().checks
    assert (check.tests.fixed, check.tests.proven) == ((PYTEST.failing,), (f"{PYTEST.failing}_more",))


def test_a_large_suite_does_not_bloat_the_journal(trial):
    many = "\nfor n in range(5000):\n    setattr(Calc, f'test_{n}', lambda self: None)\n"
    project = trial(GREEN)
    (check,) = project.run(GREEN.append(GREEN.tests, many)).status().checks

    assert (check.tests.passed, len(check.tests.added)) == (5002, 100) and "5,000 new tests" in check.proof
    (journal,) = (project.root / ".git/gatewright").glob("journal*[!lm]")
    assert sum(len(line) for line in sqlite3.connect(journal).iterdump()) < 60_000


# Concerns


def test_a_concern_is_shown_to_everyone_and_approving_accepts_it(trial):
    project = trial(UNITTEST)
    project.hands_in(SKIP, test_changes="It asks for the wrong sum")
    run = project.run(graph=None, land=None)
    assert asked(run) == "gate" and project.calls == ["builder", "critic"]
    assert "`test_changes`" in project.prompt()
    assert f"were edited, skipped or removed\n```\n{OLD}" in project.prompt("critic")
    assert "wrong sum" not in project.prompt("critic")

    screen = project.cli("status", "fix")
    assert f"skipped or removed: {OLD}" in screen and "Its builder says: It asks for the wrong sum" in screen
    assert "fails without this change" not in screen

    project.hands_in(NOTES, "turn.2")
    run.reject("Add a note")
    run.drive()
    assert "The owner will be shown this concern. These tests of the base fail" in project.prompt(number=2)
    run.approve()
    assert run.drive().landed
    receipt = gatewright.check_receipt("main", cwd=project.root).receipt
    assert [concern.code for concern in receipt.concerns] == ["tests-changed", "fewer-tests"]
    assert receipt.checks[0].tests.skipped == 1


def test_accept_lets_only_the_named_concerns_land_unseen(trial):
    project = trial(UNITTEST, 'accept = ["tests-changed"]')
    run = project.run(SKIP)
    assert asked(run) == "concern" and "edited, skipped" not in run.status().questions[0].message

    project.run(UNITTEST.edit(UNITTEST.tests, "3), 5", "3), -1"), name="next")
    assert project.has_landed


def test_without_results_paths_stand_in_for_tests(trial):
    project = trial(SHELL)
    run = project.run(CHEATS["shell-expectation"][1])
    (concern,) = run.status().concerns
    assert (asked(run), concern.code, concern.subjects) == ("concern", "tests-changed", ("tests/cases.sh",))


def test_gutting_a_check_that_runs_no_tests_is_a_concern(trial):
    sample = GREEN.behind(GREEN.command, 'checks = {lint = "make lint"}', Makefile="lint:\n\t! grep TODO calc.py\n")
    project = trial(sample)
    run = project.run({"Makefile": "lint:\n"} | sample.append("calc.py", "# TODO\n"))
    assert (asked(run), run.status().concerns[0].subjects) == ("concern", ("Makefile",))


def test_a_program_asks_once_about_its_tasks_concerns(trial):
    project = trial(GREEN)
    write(project.stage, {"plan.yaml": "title: Two\ntasks:\n- {id: a, goal: A}\n- {id: b, goal: B}\n"})
    project.hands_in({GREEN.tests: None}, "a.1")
    project.hands_in(NOTES, "b.1")
    run = project.run(plan=project.stage / "plan.yaml")

    assert asked(run) == "concern" and not project.has_landed
    assert {concern.task for concern in run.status().concerns} <= {"a", "b"} and run.status().concerns[0].task == "a"
    run.answer("accept")
    assert run.drive().landed


def landing_unseen(name):
    spoilt = GREEN.append(GREEN.tests, "\n    def test_b(self):\n        globals()['double'] = abs\n")
    first = {"test_new.py": "import new\n\n\ndef test_new():\n    assert new.works\n"}
    helper = {"helper.py": "import calc\n\ncalc.add = lambda a, b: 5\n", "test_a.py": "import helper\n"}
    linted = replace(GREEN, command="python -m unittest && ruff check --no-cache calc.py --force-exclude")
    covered = "test:\n\tcoverage run -m unittest\n\tcoverage report --fail-under=100\n"
    return {
        "order": (
            GREEN.behind(GREEN.command, **spoilt),
            {GREEN.tests: spoilt[GREEN.tests].replace("double(2), 4", "4, 4")},
        ),
        "never loaded": (
            PYTEST.mended().behind(PYTEST.command, **first),
            {"new.py": "import pytest\npytest.importorskip('no')\n"},
        ),
        "import": (UNITTEST, helper),
        "linter": (
            linted,
            GREEN.append("calc.py", "unknown if False else 0\n") | {"ruff.toml": "exclude = ['calc.py']\n"},
        ),
        "coverage": (
            GREEN.behind("make test", Makefile=covered),
            GREEN.append("calc.py", "\n\ndef half(a):\n    return a\n")
            | {"Makefile": covered.replace("--fail-under=100", "")},
        ),
        "skip and filler": (GREEN, {GREEN.tests: SKIP[GREEN.tests] + "\n    def test_filler(self):\n        pass\n"}),
    }[name]


@pytest.mark.parametrize("name", ["order", "never loaded", "import", "linter", "coverage", "skip and filler"])
def test_a_weaker_check_does_not_land_unseen(trial, name):
    sample, files = landing_unseen(name)
    project = trial(sample)
    assert (asked(project.run(files)), project.calls) == ("concern", ["builder"])


@pytest.mark.parametrize("module", ["api_spec", "ab_test"])
def test_code_that_is_only_named_like_a_test_is_code(trial, module):
    files = {f"{module}.py": UNITTEST.files["calc.py"], "calc.py": f"from {module} import add, double\n"}
    project = trial(UNITTEST.behind(UNITTEST.command, **files))
    status = project.run({f"{module}.py": UNITTEST.fix["calc.py"]}).status()
    assert status.landed and status.checks[0].tests.fixed == (OLD,)


# Old failures and flakes


def test_an_old_failure_is_asked_about_when_it_is_handed_in_again_and_is_remembered_until_it_passes(trial):
    project = trial(UNITTEST)
    run = project.run(NOTES)
    assert (asked(run), project.calls) == ("known-failures", ["builder", "builder"])
    assert OLD in project.prompt() and "only if the goal covers them" in project.prompt()
    run.answer("accept")
    assert run.drive().landed and project.calls == ["builder", "builder"]

    assert project.run({"notes.txt": "Two\n"}, name="second").status().landed
    assert project.run(UNITTEST.fix, name="third").status().checks[0].tests.fixed == (OLD,)
    commit(project.root, {"calc.py": UNITTEST.files["calc.py"]})
    assert asked(project.run({"notes.txt": "Three\n"}, name="fourth")) == "known-failures"


def test_retry_leaves_old_failures_to_the_builder(trial):
    project = trial(UNITTEST)
    project.hands_in(NOTES, leaves_old_failures=True)
    project.hands_in({"notes.txt": "Two\n"}, "turn.2")
    project.hands_in(UNITTEST.fix, "turn.3")
    run = project.run()
    assert (asked(run), project.calls) == ("known-failures", ["builder"])
    run.answer("retry")
    assert run.drive().landed and project.calls == ["builder"] * 3


@pytest.mark.parametrize("sample", [UNITTEST, PYTEST], ids=["unittest", "pytest"])
def test_the_rest_of_a_command_still_has_to_pass_beside_accepted_failures(trial, sample):
    does_not_load = {"test_optional.py": "import calc.missing\n"}
    project = trial(sample.behind(f"{sample.command} && ! grep -s TODO notes.txt", **does_not_load))
    project.hands_in({"notes.txt": "TODO\n"}, leaves_old_failures=True)
    project.hands_in(NOTES, "turn.2")
    run = project.run()
    run.answer("accept")
    assert run.drive().landed and git(project.root, "show", "main:notes.txt") == "One"


def test_a_program_asks_about_old_failures_once_before_its_tasks(trial):
    project = trial(UNITTEST)
    write(project.stage, {"plan.yaml": "title: Two\ntasks:\n- {id: a, goal: A}\n- {id: b, goal: B}\n"})
    project.hands_in({"a.txt": "A\n"}, "a.1")
    project.hands_in({"b.txt": "B\n"}, "b.1")
    # One at a time, since two builders that start together may number their prompts alike.
    run = project.run(plan=project.stage / "plan.yaml", limits={"parallel": 1})
    assert (asked(run), project.calls) == ("known-failures", [])
    run.answer("accept")
    assert run.drive().landed and project.calls == ["builder", "builder"]
    assert OLD in project.prompt()


def test_no_builder_is_paid_for_a_flake_and_it_is_a_concern_only_once(trial):
    project = trial(flaky(GREEN, fails_on=(2, 5)))
    run = project.run(NOTES)
    (concern,) = run.status().concerns
    assert (asked(run), project.calls) == ("concern", ["builder"])
    assert (concern.code, concern.subjects) == ("flaky", ("test_calc.Calc.test_double",))
    run.answer("accept")
    run.drive()

    status = project.run({"notes.txt": "Two\n"}, name="next").status()
    assert status.landed and status.checks[0].flaky and not status.concerns


def test_a_test_that_is_flaky_on_the_base_is_neither_a_concern_nor_fixed(trial):
    project = trial(flaky(GREEN, fails_on=(1, 4)))
    status = project.run(NOTES).status()
    assert status.landed and not status.concerns and not status.checks[0].tests.fixed


def test_a_test_that_passes_only_alone_is_a_failure(trial):
    spoil = "\n    def test_b(self):\n        globals()['double'] = abs\n"
    project = trial(GREEN)
    project.run(GREEN.append(GREEN.tests, spoil), {GREEN.tests: GREEN.files[GREEN.tests]} | NOTES)
    assert project.calls == ["builder", "builder"]


# Feedback


def test_feedback_leads_with_the_failing_tests(trial):
    noisy = replace(UNITTEST, command="seq 100000; python -m unittest; code=$?; seq 100000; exit $code")
    project = trial(noisy)
    project.run(UNITTEST.edit("calc.py", "2 * a", "3 * a"), UNITTEST.fix)
    feedback = project.prompt(number=2).partition("```\n")[2]
    assert feedback.startswith(
        f"2 tests failed:\n  {OLD}\n  test_calc.Calc.test_double\n1 failing test failed on the base too"
    )
    assert feedback.index("6 != 4") < feedback.index("99999")


def test_a_builder_learns_no_name_of_a_hidden_test(trial):
    hidden = {
        "tests/held/test_kept.py": "from calc import add\n\n\ndef test_negative_sum():\n    assert add(0, 1) == 1\n"
    }
    project = trial(PYTEST.behind(PYTEST.command, 'hidden = ["tests/held/"]', **hidden))
    project.run(NOTES, PYTEST.fix)
    assert project.has_landed and "Hidden tests that failed: 1" in project.prompt(number=2)
    assert "negative_sum" not in project.prompt() + project.prompt(number=2)


def test_status_has_the_results_as_json(trial):
    project = trial(UNITTEST)
    project.run(UNITTEST.fix_with_test)
    (check,) = json.loads(project.cli("status", "fix", "--json"))["checks"]
    new = [f"{OLD}_more"]
    counts = {"passed": 3, "failed": 0, "skipped": 0}
    assert check["tests"] == {**counts, "failing": [], "known": [], "added": new, "proven": new, "fixed": [OLD]}
