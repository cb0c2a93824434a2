"""These classes hold how each test ended in one run of a command."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

# `excused` is a failure that the runner was told to let pass. `broken` is the failure of a whole file, class or
# package, whose tests then have no result.
Outcome = Literal["skipped", "passed", "excused", "failed", "broken"]
FAILURES = ("excused", "failed", "broken")
# Where a test runs more than once, as in each of tox's environments, the outcome that is last here counts.
RANKS = {"skipped": 0, "passed": 1, "excused": 2, "failed": 3, "broken": 4}
_SEPARATOR = re.compile(r"::| > |[./]")


class Case(Struct, frozen=True, array_like=True, gc=False):
    outcome: Outcome
    name: str
    file: str = ""  # from the repository's root, if the runner says
    output: str = ""  # of a failure


class Results(Struct, frozen=True):
    cases: dict[str, Case]  # by name
    is_complete: bool = True  # every runner that started has also reported

    def named(self, *outcomes: str) -> set[str]:
        return {name for name, case in self.cases.items() if case.outcome in outcomes}

    @property
    def failing(self) -> set[str]:
        return self.named(*FAILURES)

    @property
    def ran(self) -> set[str]:
        return self.named("passed", "excused", "failed")

    def joined(self, other: "Results") -> "Results":
        return Results(by_name([*self.cases.values(), *other.cases.values()]), self.is_complete and other.is_complete)


class SuiteRun(Struct, frozen=True):
    """This is what is kept of one run of a check's command."""

    passed: bool
    code: int | None
    results: Results | None  # None if no runner reported
    excused: frozenset[str] = frozenset()  # the tests that were allowed to fail
    flaky: frozenset[str] = frozenset()  # those that failed, and passed when the whole command was run again
    lacks_coverage: bool = False  # its output says that the tests cover too little
    has_obstacles: bool = False  # something outside the code seems to have kept its tests from starting

    @property
    def failing(self) -> set[str]:
        return self.results.failing if self.results else set()

    @property
    def blocking(self) -> set[str]:
        return self.failing - self.excused


def by_name(cases: Iterable[Case]) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for case in cases:
        if case.name not in found or RANKS[case.outcome] > RANKS[found[case.name].outcome]:
            found[case.name] = case
    return found


def function_of(name: str) -> str:
    """Return a test's own name, without its file, its class, its parameters or its subtest."""
    plain = name.partition("[")[0]
    if "::" not in plain:
        return plain.rpartition(".")[2]
    last = plain.rpartition("::")[2].rpartition(" > ")[2]
    return last.partition("/")[0] if last.startswith(("Test", "Fuzz")) else last


def is_within(name: str, groups: set[str]) -> bool:
    """Return whether the test is in one of these files, classes or packages."""
    return bool(groups) and any(name[: found.start()] in groups for found in _SEPARATOR.finditer(name))
