"""This wrapper reads what `cargo test` prints. A name is `binary::module::test`, or `file - item` for a doctest."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterable

from .report import MOST_ARGUMENTS, Report

RUNS_NO_TESTS = ("--no-run", "--list", "--help", "--message-format", "--format")
DROPPED = ("-q", "--quiet", "--no-fail-fast")  # A quiet run prints dots in place of names.
MOST_LINES = 2000  # that are kept of one test's output
COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")
BINARY = re.compile(r" +Running .*[/\\]([^/\\]+)-[0-9a-f]{16}\b.*| +Doc-tests .*")
TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
OUTPUT = re.compile(r"---- (.+) stdout ----")
NOT_BUILT = re.compile(r'error: could not compile `([^`]+)`(?: \((?:test|bin|example) "([^"]+)")?')


def run(arguments: list[str]) -> int | None:
    values = {at + 1 for at, each in enumerate(arguments) if each in ("--color", "--config", "-C", "-Z")}
    subcommand = next(
        (each for at, each in enumerate(arguments) if at not in values and not each.startswith(("+", "-"))), ""
    )
    runs_tests = subcommand in ("test", "t") and not any(each.startswith(RUNS_NO_TESTS) for each in arguments)
    report = Report.claim() if runs_tests else None
    if report is None:
        return None
    words = [each for each in arguments if each not in DROPPED]
    at = words.index("--") if "--" in words else len(words)
    skips = [word for each in _filters(report.excused) for word in ("--skip", each)]
    command = ["cargo", *words[:at], "--no-fail-fast", "--", *words[at + 1 :], *_filters(report.only or ()), *skips]
    report.start()
    reader = Reader(report)
    # Cargo names each binary on standard error, and only one pipe keeps that in order with the results.
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, encoding="utf-8", errors="replace", **streams) as cargo:  # type: ignore[call-overload]
        for line in cargo.stdout:
            sys.stdout.write(line)
            reader.read(COLOUR.sub("", line).rstrip("\n"))
    reader.end_binary(has_summary=False)
    report.finish()
    return int(cargo.returncode) if report.only is None else 0


def _filters(names: Iterable[str]) -> list[str]:
    """Return a part of each name that the test binaries know. It has no space, since rustdoc would split it there."""
    parts = (name.partition(" - ")[0] if " - " in name else name.partition("::")[2] for name in names)
    filters = sorted({part.split()[0] for part in parts if part.strip()})
    return filters if len(filters) <= MOST_ARGUMENTS else []


class Reader:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._binary = ""  # it is empty for doctests
        self._is_running = False
        self._tests: dict[str, str] = {}  # the rest of each one's line, by the name that is printed
        self._output: dict[str, list[str]] = {}  # of the tests that have failed
        self._lines: list[str] = []  # where the next lines belong
        self._is_summing_up = False

    def read(self, line: str) -> None:
        binary, test, output = BINARY.fullmatch(line), TEST.fullmatch(line), OUTPUT.fullmatch(line)
        not_built = NOT_BUILT.match(line)
        if binary:
            self.end_binary(has_summary=False)
            self._binary = binary[1] or ""
        elif not_built:
            name = (not_built[2] or not_built[1]).replace("-", "_")
            self._report.add("broken", name, output="\n".join(self._lines))
        elif re.fullmatch(r"running \d+ tests?", line):
            self._is_running = True
        elif line.startswith("test result: "):
            self.end_binary(has_summary=True)
        elif line in ("failures:", "successes:"):
            self._is_summing_up, self._lines = line == "failures:", []
        elif test and not self._is_summing_up:
            self._tests[test[1]] = test[2]
        elif output and self._is_summing_up:
            self._lines = self._output[output[1]] = []
        elif self._is_summing_up and line.startswith("    ") and line.strip() in self._tests:
            self._output.setdefault(line.strip(), [])
        elif len(self._lines) < MOST_LINES:
            self._lines.append(line)

    def end_binary(self, has_summary: bool) -> None:
        for printed, rest in self._tests.items():
            has_failed = (
                printed in self._output or rest == "FAILED" or not (has_summary or rest.startswith(("ok", "ig")))
            )
            outcome = "failed" if has_failed else "skipped" if rest.startswith("ignored") else "passed"
            output = "\n".join(self._output.get(printed, ()))
            if self._binary:
                self._report.add(outcome, f"{self._binary}::{printed}", output=output)
            else:  # A doctest's line number changes with any edit above it.
                name = re.sub(r"\(line \d+\)", "", printed).strip()
                self._report.add(outcome, name, printed.partition(" - ")[0], output)
        if self._is_running and not has_summary:
            self._report.add("broken", self._binary or "doctests", output="It ended before its tests had.")
        self._tests, self._output, self._lines = {}, {}, []
        self._is_running = self._is_summing_up = False
