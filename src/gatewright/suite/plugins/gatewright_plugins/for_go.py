"""This wrapper runs `go test` with -json, and prints its usual output. A test's name is `package::TestName`."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .report import MOST_ARGUMENTS, Report

OUTCOMES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
RUNS_NO_TESTS = {"c", "list", "bench", "fuzz", "h", "help", "n"}
MOST_LINES = 2000  # that are kept of one test's output
NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[\w+ failed\]")  # Go before 1.24 says so outside the JSON


def run(arguments: list[str]) -> int | None:
    at = 2 if arguments[0] == "-C" else 0
    flags = {each.lstrip("-").partition("=")[0] for each in arguments if each.startswith("-")}
    report = Report.claim() if arguments[at] == "test" and flags.isdisjoint(RUNS_NO_TESTS) else None
    if report is None:
        return None
    at += 3 if arguments[at + 1 : at + 2] == ["-C"] else 1  # which has to be the first flag
    # The user's flags come after ours, and so win.
    ours = ["-json", *_pattern("-run", report.only or ()), *_pattern("-skip", report.excused)]
    command = ["go", *arguments[:at], *ours, *(each for each in arguments[at:] if each.lstrip("-") != "failfast")]
    report.start()
    reader = Reader(report, prints="json" if "json" in flags else "all" if "v" in flags else "failures")
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace") as go:
        for line in go.stdout or ():
            reader.read(line)
    report.finish()
    return go.returncode if report.only is None else 0


def _pattern(flag: str, names: Iterable[str]) -> list[str]:
    """Return a flag that matches the functions which these tests are, or are subtests of."""
    functions = {name.partition("::")[2].partition("/")[0] for name in names}
    valid = sorted(filter(str.isidentifier, functions))
    return [f"{flag}=^({'|'.join(valid)})$"] if 0 < len(valid) <= MOST_ARGUMENTS else []


class Reader:
    def __init__(self, report: Report, prints: str) -> None:
        self._report, self._prints = report, prints
        self._output: dict[tuple[str, str], list[str]] = defaultdict(list)  # by package and test, until that ends
        self._has_failed: set[str] = set()  # packages

    def read(self, line: str) -> None:
        try:
            event = json.loads(line)
            action = event["Action"]
        except (ValueError, TypeError, KeyError):
            sys.stdout.write(line)
            not_built = NOT_BUILT.match(line)
            if not_built:
                self._report.add("broken", not_built[1])
            return
        package, test = event.get("Package") or event.get("ImportPath", ""), event.get("Test", "")
        text = event.get("Output", "")
        if self._prints == "json":
            sys.stdout.write(line)
        elif self._prints == "all" or (not test and text != "PASS\n"):
            sys.stdout.write(text)
        if text and not text.startswith("=== ") and len(self._output[package, test]) < MOST_LINES:
            self._output[package, test].append(text)
        if action in OUTCOMES and test:
            self._end_test(package, test, OUTCOMES[action])
        elif action in OUTCOMES:
            self._end_package(package, event)

    def _end_test(self, package: str, test: str, outcome: str) -> None:
        output = "".join(self._output.pop((package, test), []))
        if outcome == "failed":
            self._has_failed.add(package)
            sys.stdout.write(output if self._prints == "failures" else "")
        self._report.add(outcome, f"{package}::{test}", output=output if outcome == "failed" else "")

    def _end_package(self, package: str, event: dict[str, Any]) -> None:
        # A test that never ended has run out of time, or has ended the whole process.
        for test in [test for owner, test in self._output if owner == package and test]:
            self._end_test(package, test, "failed")
        output = [*self._output.pop((event.get("FailedBuild", ""), ""), []), *self._output.pop((package, ""), [])]
        if event["Action"] == "fail" and package not in self._has_failed:
            self._report.add("broken", package, output="".join(output))
