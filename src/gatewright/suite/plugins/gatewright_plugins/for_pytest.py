"""This plugin records pytest's results. A test's name is its node id, from the repository's root.

PYTEST_DONT_REWRITE, since pytest would warn that this module was imported before it could.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .report import Report

OUTCOMES = ("passed", "skipped", "excused", "failed")  # of a test's set-up, call and tear-down, the last here counts


def attach(config_module: Any) -> None:
    # `-p` and PYTEST_PLUGINS are inherited, and would break any pytest that cannot import this module.
    config_module.default_plugins += (__name__,)


def pytest_addoption(pluginmanager: Any) -> None:
    """Claim the report. This is the first hook, so no conftest.py has yet seen our variables."""
    report = Report.claim()
    if report:
        import pytest  # it was only half imported when this module was

        pytest.hookimpl(tryfirst=True)(Recorder.pytest_configure)
        for before_pytest_counts_failures in (Recorder.pytest_collectreport, Recorder.pytest_runtest_logreport):
            pytest.hookimpl(hookwrapper=True)(before_pytest_counts_failures)
        pluginmanager.register(Recorder(report))


class Recorder:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._prefix = ""
        self._results: dict[str, tuple[str, str]] = {}

    def pytest_configure(self, config: Any) -> None:
        folder = self._report.relative(str(getattr(config, "rootpath", None) or config.rootdir))
        self._prefix = "" if folder in ("", ".") else f"{folder}/"
        # Neither changes whether the command passes, and with them every test has a result.
        config.option.maxfail, config.option.continue_on_collection_errors = 0, True
        if self._report.only is not None:
            config.option.dist = "no"  # the workers of pytest-xdist do not have this plugin

    def pytest_sessionstart(self) -> None:
        self._report.start()

    def pytest_collectreport(self, report: Any) -> Iterator[None]:
        name = self._name(report)
        if report.failed:
            self._results[name] = ("broken", report.longreprtext)
        if report.failed and self._report.is_excused(name):
            report.outcome, report.longrepr = "skipped", (name, 0, "its failure is accepted")
        yield

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self._report.is_wanted(self._name(item))]

    def pytest_runtest_logreport(self, report: Any) -> Iterator[None]:
        self._note(report)
        yield

    def _note(self, report: Any) -> None:
        name, outcome, output = self._name(report), report.outcome, ""
        if outcome not in OUTCOMES or (outcome == "passed" and report.when != "call"):
            return  # any other outcome is that of an attempt which a plugin is going to repeat
        if outcome == "failed":
            output = report.longreprtext
            if self._report.is_excused(name):
                outcome, report.outcome, report.wasxfail = "excused", "skipped", "its failure is accepted"
        if name not in self._results or OUTCOMES.index(outcome) > OUTCOMES.index(self._results[name][0]):
            self._results[name] = (outcome, output)

    def pytest_sessionfinish(self, session: Any) -> None:
        for name, (outcome, output) in self._results.items():
            self._report.add(outcome, name, name.partition("::")[0], output)
        self._report.finish()
        if self._report.only is not None:
            session.exitstatus = 0  # some of the chosen tests may be those of the command's next runner

    def _name(self, node: Any) -> str:
        return f"{self._prefix}{node.nodeid}" or "."
