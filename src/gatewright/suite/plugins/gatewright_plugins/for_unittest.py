"""This plugin records the results of unittest's text runner, which Django's uses too. A test's name is its id."""

from __future__ import annotations

import re
import sys
import traceback
from contextlib import suppress
from typing import Any

from .report import Report

OUTCOMES = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
}
NOT_IMPORTED = "unittest.loader._FailedTest."
FIXTURE = re.compile(r"\w+ \((.+)\)")  # the id under which `setUpClass` and its like fail


def attach(runner_module: Any) -> None:
    run = runner_module.TextTestRunner.run
    idle: list[Report] = []  # It is empty while tests run, so that a runner which a test starts is not recorded.

    def recorded_run(runner: Any, suite: Any) -> Any:
        report = idle.pop() if idle else Report.claim()
        if report is None:
            return run(runner, suite)
        recorder, make_result = Recorder(report), runner._makeResult
        runner._makeResult = lambda: recorder.watch(make_result())
        runner.failfast = False  # so that every test has a result
        _choose(suite, report)
        report.start()
        result = run(runner, suite)
        recorder.finish()
        idle.append(report)
        return result

    runner_module.TextTestRunner.run = recorded_run


def _choose(suite: Any, report: Report) -> bool:
    """Take the tests that are not wanted out of the suite, and return whether anything is left."""
    if report.only is None:
        return True
    if hasattr(suite, "id"):
        return report.is_wanted(suite.id()) or suite.id().startswith(NOT_IMPORTED)
    for each in getattr(suite, "subsuites", ()):  # Django's, with --parallel
        _choose(each, report)
    suite._tests[:] = [each for each in suite._tests if _choose(each, report)]
    return bool(suite._tests)


class Recorder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._results: dict[str, tuple[str, str, str]] = {}
        self._files: dict[str, str] = {}  # by module

    def watch(self, result: Any) -> Any:
        for method in OUTCOMES:
            setattr(result, method, self._watched(result, method))
        return result

    def _watched(self, result: Any, method: str) -> Any:
        original = getattr(result, method)

        def watched(test: Any, *details: Any, **named: Any) -> None:
            is_about_a_subtest = hasattr(test, "test_case") or (method == "addSubTest" and details[-1] is None)
            if not is_about_a_subtest and self._note(test, OUTCOMES[method], details):
                type(result).addSkip(result, test, "its failure is accepted")
            else:
                original(test, *details, **named)

        return watched

    def _note(self, test: Any, outcome: str, details: tuple[Any, ...]) -> bool:
        """Record an outcome, and return whether it is a failure that is excused."""
        name, fixture = test.id(), FIXTURE.fullmatch(test.id())
        output = _output(details) if outcome == "failed" else ""
        if outcome == "failed" and (fixture or name.startswith(NOT_IMPORTED)):
            name, outcome = fixture.group(1) if fixture else name[len(NOT_IMPORTED) :], "broken"
        elif outcome == "failed" and self._report.is_excused(name):
            outcome = "excused"
        if self._results.get(name, ("passed",))[0] in ("passed", "skipped"):
            self._results[name] = (outcome, self._file(type(test).__module__), output)
        return outcome == "excused" or (outcome == "broken" and self._report.is_excused(name))

    def _file(self, module: str) -> str:
        if module not in self._files:
            self._files[module] = self._report.relative(getattr(sys.modules.get(module), "__file__", None) or "/")
        return self._files[module]

    def finish(self) -> None:
        for name, (outcome, file, output) in self._results.items():
            self._report.add(outcome, name, file, output)
        self._report.finish()


def _output(details: tuple[Any, ...]) -> str:
    """Return the traceback, without the runner's own frames."""
    with suppress(IndexError, TypeError, AttributeError):  # an unexpected success has none
        return "".join(part for part in traceback.format_exception(*details[-1]) if "/unittest/" not in part)
    return ""
