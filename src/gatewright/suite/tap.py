"""This module reads the Test Anything Protocol, which node:test prints when it is started without `node --test`."""

import re

from gatewright.suite.results import Case, Outcome

START = re.compile(r"^TAP version \d+$", re.MULTILINE)
SUBTEST = re.compile(r"( *)# Subtest: (.*)")
RESULT = re.compile(r"( *)(not )?ok \d+(?: - | )?(.*?)(?: # (?:(SKIP|TODO)|time=).*)?", re.IGNORECASE)
LONGEST_LINE = 2000
MOST_LINES = 30  # of a failure's details


def read(printed: str) -> list[Case] | None:
    """Return the tests in a command's output, or None if that is not TAP."""
    if not START.search(printed):
        return None
    cases: list[Case] = []
    titles: list[str] = []
    lines = [line[:LONGEST_LINE] for line in printed.splitlines()]
    for number, line in enumerate(lines):
        if subtest := SUBTEST.fullmatch(line):
            titles[len(subtest[1]) // 4 :] = [subtest[2]]
        elif result := RESULT.fullmatch(line):
            indent, has_failed, title, directive = result.groups()
            outcome: Outcome = "skipped" if directive else "failed" if has_failed else "passed"
            details = "\n".join(lines[number + 1 : number + MOST_LINES]) if outcome == "failed" else ""
            name = " > ".join([*titles[: len(indent) // 4], title])
            cases.append(Case(outcome, name, output=details.partition(f"\n{indent}  ...")[0]))
    return cases
