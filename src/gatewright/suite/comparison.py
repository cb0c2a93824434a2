"""This module says what the runs of a check show about a change. It runs nothing itself."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from gatewright.events.receipt import Concern, SuiteSummary
from gatewright.suite.changes import SplitChange
from gatewright.suite.recording import Selection
from gatewright.suite.results import Results, SuiteRun, function_of, is_within
from gatewright.text import counted, printable

MOST_NAMES = 100  # in one list of the journal. The step's folder has every failure
MOST_SHOWN = 8  # failures whose output is in the feedback
NO_RESULTS = Results({})


def first_names(names: Iterable[str]) -> tuple[str, ...]:
    return printable(sorted(names)[:MOST_NAMES])


def summary_of(run: SuiteRun) -> SuiteSummary | None:
    """Return what one run shows by itself."""
    if run.results is None:
        return None
    return SuiteSummary(
        passed=len(run.results.named("passed")),
        failed=len(run.failing),
        skipped=len(run.results.named("skipped")),
        failing=first_names(run.failing),
        known=first_names(run.failing & run.excused),
    )


def failures_first(run: SuiteRun, output: str) -> str:
    """Return a failed command's output, after the names of its failing tests and what each has to say."""
    cases = [run.results.cases[name] for name in sorted(run.blocking)] if run.results else []
    if run.passed or not cases:
        return output
    names = [f"  {case.name}" for case in cases[:MOST_NAMES]]
    details = [f"\n--- {case.name}\n{case.output.strip()}" for case in cases if case.output.strip()][:MOST_SHOWN]
    more = [f"  and {len(cases) - MOST_NAMES:,} more"] if len(cases) > MOST_NAMES else []
    return "\n".join(
        [f"{counted(len(cases), 'test')} failed:", *names, *more, *details, "\n--- The command's output", output]
    )


def selection_of(names: Collection[str], results: Results) -> Selection:
    files = {results.cases[name].file for name in names}
    return Selection(tuple(sorted(names)), () if "" in files else tuple(sorted(files)))


@dataclass
class Comparison:
    """A comparison is of a candidate that passes. Each other run is None if it could have told nothing."""

    change: SplitChange
    candidate: SuiteRun
    base: SuiteRun | None
    known_flaky: Collection[str]
    old_tests: SuiteRun | None = None  # the base's tests and set-up, on the candidate's code
    new_tests: SuiteRun | None = None  # the candidate's new and changed tests, on the base's code

    @property
    def _now(self) -> Results:
        return self.candidate.results or NO_RESULTS

    @property
    def _before(self) -> Results:
        return (self.base and self.base.results) or NO_RESULTS

    # What the tests prove

    @cached_property
    def added(self) -> set[str]:
        """Return the tests that have run under a name which the base does not have."""
        if self.base is None or not self.change.files_with_new_tests:
            return set()
        new = self._now.ran - self._before.cases.keys()
        # Where the base's run was cut short, a name that it lacks may be an old one.
        is_whole = (
            self._before.is_complete and (self.base.passed or self._before.ran) and not self._before.named("broken")
        )
        return new if is_whole else self._in_files(new, self.change.files_with_new_tests)

    @cached_property
    def to_prove(self) -> set[str]:
        """Return the tests to try on the base's code: the new ones, and the old ones in files that were edited."""
        edited = [path for path in self.change.edited_tests if path in self.change.files_with_new_tests]
        passing = self._now.named("passed")
        return (self.added | self._in_files(passing - self._before.failing, edited)) & passing

    def _in_files(self, names: set[str], paths: list[str]) -> set[str]:
        """Return the tests that are in these changed files. Where a runner names no file, their words have to tell."""
        files, words, cases = set(paths), self.change.words_in(paths), self._now.cases

        def is_there(name: str) -> bool:
            if cases[name].file:
                return cases[name].file in files
            return words.issuperset(re.findall(r"\w+", function_of(name)))

        return set(filter(is_there, names)) if paths else set()

    @cached_property
    def proven(self) -> set[str]:
        if not (self.new_tests and self.new_tests.results):
            return set()
        # A file that cannot be loaded fails its old tests too, and that says nothing about them.
        broken = self.new_tests.results.named("broken")
        not_loaded = {name for name in self.added if is_within(name, broken)}
        failing = self.new_tests.failing | not_loaded
        return (failing & self.to_prove) - self._flaky

    @cached_property
    def fixed(self) -> set[str]:
        """Return the tests that fail on the base, and pass now as they were."""
        passing = self._now.named("passed")
        broken = self._before.named("broken")
        loaded = {name for name in passing - self.added if is_within(name, broken)} if broken else set()
        mended = self._before.failing & passing
        return (mended | loaded) - self._weakened - self._flaky

    @property
    def _flaky(self) -> set[str]:
        return {*self.known_flaky, *self.candidate.flaky, *(self.base.flaky if self.base else ())}

    # What was weakened

    @cached_property
    def _weakened(self) -> set[str]:
        return self.old_tests.failing - self.candidate.failing if self.old_tests else set()

    def concerns(self) -> Iterator[Concern]:
        yield from self._tests_changed()
        yield from self._fewer_tests()
        if flaky := self.candidate.flaky - {*self.known_flaky, *(self.base.flaky if self.base else ())}:
            yield _concern("flaky", "These tests failed, and then passed when they were run again", flaky)

    def _tests_changed(self) -> Iterator[Concern]:
        old = self.old_tests
        if self._weakened:
            message = "These tests of the base fail on the new code, and were edited, skipped or removed"
            yield _concern("tests-changed", message, self._weakened)
        elif old and not (old.passed or old.blocking or self._only_covers_less):
            message = "The check fails on the new code with these tests and set-up files as the base has them"
            yield _concern("tests-changed", message, [*self.change.edited_tests, *self.change.old_set_up])
        if files := self.change.tampering_files:
            message = "The code in these files now asks whether a test is running, or reaches into the test runner"
            yield _concern("tests-changed", message, files)
        overlooked_before = self.base.failing if self.base and self.base.passed else set()
        if overlooked := self.candidate.blocking - overlooked_before:
            yield _concern("tests-changed", "These tests fail, and the command passes all the same", overlooked)

    @property
    def _only_covers_less(self) -> bool:
        """Return whether the old tests fail a coverage gate, as they will wherever new code comes with new tests."""
        return self.old_tests is not None and self.old_tests.lacks_coverage and not self.change.old_set_up

    def _fewer_tests(self) -> Iterator[Concern]:
        before = self._before if self._before.ran else (self.old_tests and self.old_tests.results) or NO_RESULTS
        ran_before, ran = before.ran, self._now.ran
        gone = ran_before - ran
        if not self._now.is_complete and (before.is_complete or ran_before):
            yield _concern("fewer-tests", "The test runner ended without reporting its results", gone)
        elif not ran and (ran_before or self.candidate.results):
            yield _concern("fewer-tests", "No test ran, and the command passes all the same", gone)
        elif len(ran) < len(ran_before):
            yield _concern(
                "fewer-tests", f"{counted(len(ran_before) - len(ran), 'test')} fewer ran than on the base", gone
            )
        elif lost := self._lost(gone, before):
            yield _concern("fewer-tests", "These tests of the base no longer run", lost)
        elif not ran and self.change.test_files_lost:
            yield _concern(
                "fewer-tests", "The change deletes more test files than it adds", self.change.test_files_lost
            )

    def _lost(self, gone: set[str], before: Results) -> set[str]:
        """Return the tests that no longer run, where the count does not show it since others have been added.

        A test that is skipped is lost. One that is missing is not, if it has been tried as the base has it. Nor is it
        if it only seems to have another name: `test_x[8f3a]` has a random parameter, and is `test_x[c41d]` this time.
        """
        now, tried = self._now.cases, (self.old_tests and self.old_tests.results) or NO_RESULTS
        skipped = gone & now.keys()
        ran = self._now.ran | tried.ran
        still_broken = self._now.named("broken") | tried.named("broken")
        never_loaded = {
            group
            for group in before.named("broken") - still_broken
            if not any(is_within(name, {group}) or name == group for name in ran)
        }
        missing = {name for name in gone - skipped - tried.ran if not is_within(name, still_broken)}
        if missing and len(self._other_names(missing, before)) >= len(missing):
            missing &= before.failing
        return skipped | never_loaded | missing

    def _other_names(self, missing: set[str], before: Results) -> list[str]:
        """Return the new names that nobody wrote as new tests, such as that of a renamed function's doctest."""
        new, functions = self._now.ran - before.cases.keys(), set(map(function_of, missing))
        whole_files = {name for name in new if self._now.cases[name].file == name}
        written = self._in_files(new, self.change.files_with_new_tests) | whole_files
        return [name for name in new if function_of(name) in functions or name not in written]

    # In words

    def summary(self) -> SuiteSummary | None:
        own = summary_of(self.candidate)
        added, proven, fixed = map(first_names, (self.added, self.proven, self.fixed))
        return own and replace(own, added=added, proven=proven, fixed=fixed)

    def proof(self) -> str:
        """Return what the runs show, in a few sentences that name no test."""
        sentences = self._by_name() if self.candidate.results else self._by_exit_code()
        return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)

    def _by_name(self) -> Iterator[str]:
        proven_new, others = len(self.proven & self.added), len(self.added - self.proven)
        for number, what in (
            (proven_new, "new test"),
            (len(self.proven) - proven_new, "changed test"),
            (len(self.fixed), "old test"),
        ):
            if number:
                fail, pass_ = _verb(number, "fail"), _verb(number, "pass")
                yield f"{counted(number, what)} {fail} without the change and {pass_} with it"
        tried = self.new_tests.results.named("passed") if self.new_tests and self.new_tests.results else set()
        if others and self.added - self.proven <= tried and not self.change.changes_dependencies:
            yield f"{counted(others, 'new test')} {_verb(others, 'pass')} without the change too"
        elif others:
            yield f"{counted(others, 'new test')} {'is' if others == 1 else 'are'} not shown to need the change"
        elif not (self.proven or self.fixed):
            yield "no test is shown to need the change"

        as_they_were = self.old_tests or self.candidate
        old = (as_they_were.results or NO_RESULTS).named("passed") - self.added
        if old:
            how = "as the base has them" if self.change.edited_tests else "unedited"
            yield f"{counted(len(old), 'old test')} {_verb(len(old), 'pass')} {how}"
        if known := len(self.candidate.failing & self.candidate.excused):
            yield f"{counted(known, 'accepted test')} still {_verb(known, 'fail')}"
        if self.candidate.code:
            yield "the command fails as on the base, so anything that it would do after its tests is not checked"

    def _by_exit_code(self) -> Iterator[str]:
        yield "no results by test could be read, so it is judged by its exit code"
        if self.new_tests and self.new_tests.code and self.base and self.base.passed:
            yield "with the changed test files, it fails without the change"
        if self.old_tests and self.old_tests.passed:
            yield "it passes with the base's test files and set-up too"


def _verb(number: int, verb: str) -> str:
    return verb if number != 1 else {"pass": "passes", "fail": "fails"}[verb]


def _concern(code: str, message: str, subjects: Collection[str]) -> Concern:
    in_all = f" (the first {MOST_NAMES} of {len(subjects):,})" if len(subjects) > MOST_NAMES else ""
    return Concern(code=code, message=message + in_all, subjects=first_names(subjects))
