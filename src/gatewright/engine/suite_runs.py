"""`SuiteRuns` does all the runs of one required check, and sums them up as its result. `suite/` says what they are for.

Most changes only add code and tests. For those it runs the command on the candidate, finds the base's results in the
cache, and runs the new tests on the base's code:

    candidate   413 passed
    base        412 passed, when it was the candidate of the last run
    new tests   1 failed, so that test is proven

Only the command's exit code on the candidate makes the check pass, with two refinements.

A failing test may be *flaky*. It is run again alone, and if it passes there, the whole command gets another try.
Passing alone is not enough, since the test may fail for what an earlier one leaves behind.

A failing test may be *excused*: the owner has accepted its failure, and it still fails on the base. The runner is then
told to let it fail, or to leave it out. That way the rest of `pytest && mypy` still runs, and still has to pass.
"""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cached_property, lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from gatewright import deadline
from gatewright.engine import check_command, remembered_checks
from gatewright.engine.step import OLD_FAILURES, StepContext
from gatewright.events.jobs import Blocked, Checked, RunCheck
from gatewright.events.receipt import Concern
from gatewright.locks import try_lock
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace
from gatewright.suite import comparison, memory
from gatewright.suite.changes import SplitChange, has_tests
from gatewright.suite.comparison import Comparison
from gatewright.suite.recording import Selection
from gatewright.suite.results import SuiteRun
from gatewright.text import counted, some

TRIES_AFTER_A_FLAKE = 2
# A test that proves the fix of a hang will hang on the base. So a further run gets this many times the candidate's.
TIMEOUT_FACTOR, LEAST_SECONDS = 5, 120
LOW_COVERAGE = re.compile(r"(?i)coverage.*(not reached|less than|threshold)")
NAMES_A_SUITE = re.compile(r"test|spec|e2e")
Result = tuple[Checked | Blocked, SuiteRun]


@lru_cache(maxsize=8)  # it looks at every path, and each round has the same base
def _has_tests(repo: Repository, commit: str) -> bool:
    return has_tests(repo.files(commit))


class SuiteRuns:
    def __init__(self, context: StepContext, job: RunCheck) -> None:
        self._context, self._job, self._repo = context, job, context.store.repo
        self._is_on_base = job.purpose == "base" or context.candidate.is_empty
        self._timeout = context.timeout  # of the further runs
        self._excused: frozenset[str] = frozenset()
        self._base_run: SuiteRun | None = None

    def check(self, workspace: Workspace) -> Checked | Blocked:
        if self._is_on_base:
            outcome, run = self._run_base(self._context, self._job, workspace)
            return self._described(outcome, run, base=run) if isinstance(outcome, Checked) else outcome

        context, candidate = self._context, self._context.candidate
        change = SplitChange(self._repo, candidate.base, candidate.commit, self._job.check.command)
        if context.accepted_failures and self._is_a_suite:
            self._excused = context.accepted_failures & self._base(workspace).failing
        with self._old_tests(change, workspace) as old_tests:
            began = time.monotonic()
            outcome, run = self._run_whole(context, self._job, workspace)
            if not isinstance(outcome, Checked):
                return outcome
            if not run.passed:
                return self._described(outcome, run, self._base(workspace) if run.failing else None)
            if not (run.results or self._is_a_suite):
                return replace(outcome, concerns=tuple(self._try_old_command(change, workspace)))
            self._timeout = min(context.timeout, max(LEAST_SECONDS, TIMEOUT_FACTOR * (time.monotonic() - began)))
            needs_base = run.results or change.may_weaken_tests or _has_tests(self._repo, candidate.base)
            compared = Comparison(change, run, self._base(workspace) if needs_base else None, context.flaky_tests)
            compared.new_tests = self._new_tests(compared, workspace)
            compared.old_tests = old_tests()
        outcome = replace(outcome, may_weaken_tests=change.may_weaken_tests)
        return replace(outcome, tests=compared.summary(), proof=compared.proof(), concerns=tuple(compared.concerns()))

    def without_hidden_files(self, context: StepContext, workspace: Workspace) -> Checked | Blocked:
        """Run the command once more, for an agent to read. So it is told of no test that may be a hidden one."""
        cases = self._base_run.results.cases if self._base_run and self._base_run.results else {}
        files = {name: cases[name].file for name in self._excused if name in cases}
        excused = frozenset(name for name, file in files.items() if file and not workspace.hides(file))
        outcome, run = self._attempt(context, self._job, workspace, excused)
        return self._with_results(outcome, run) if isinstance(outcome, Checked) else outcome

    def with_recalled_results(self, remembered: Checked) -> Checked:
        run = memory.recall(self._file(self._context.candidate.base_tree))
        return self._described(remembered, run, base=run) if run else remembered

    @cached_property
    def _is_a_suite(self) -> bool:
        """Return whether the command is meant to run tests, whether or not any runner reports this time."""
        check = self._job.check
        if self._context.shape.runs_the_tests(check) or NAMES_A_SUITE.search(check.command.removeprefix("test ")):
            return True
        base = memory.recall(self._file(self._context.candidate.base_tree))
        return base is not None and base.results is not None

    # The command, on the candidate or the base

    def _run_base(self, context: StepContext, job: RunCheck, workspace: Workspace) -> Result:
        """Run the base. Only a first run can tell which of the accepted tests are this check's, and still fail."""
        outcome, run = self._run_whole(context, job, workspace)
        while (accepted := run.failing & context.accepted_failures) - self._excused:
            self._excused |= accepted
            outcome, run = self._run_whole(context, job, workspace)
        self._stop_accepting_what_passes(run)
        return outcome, run

    def _stop_accepting_what_passes(self, base: SuiteRun) -> None:
        passing = base.results.named("passed") if base.results and self._context.accepted_failures else set()
        memory.names_on(self._repo, "accepted-failures", remove=passing)

    def _run_whole(self, context: StepContext, job: RunCheck, workspace: Workspace) -> Result:
        """Run the command, and again for flaky tests and for `test_retries`."""
        file = self._file(job.tree(context.candidate))
        retries = 0 if job.purpose == "base" else context.spec.config.test_retries
        with try_lock(file.with_suffix(".lock")) or nullcontext():  # others who need this tree's results wait for them
            outcome, run = self._attempt(context, job, workspace, self._excused)
            have_failed, pass_alone = run.blocking, self._passing_alone(context, job, workspace, run)
            for tries in itertools.count():
                may_be_a_flake = tries < TRIES_AFTER_A_FLAKE and not pass_alone.isdisjoint(run.blocking)
                if run.passed or isinstance(outcome, Blocked) or not (may_be_a_flake or tries < retries):
                    break
                outcome, run = self._attempt(context, job, workspace, self._excused)
                have_failed |= run.blocking
            passing = run.results.named("passed") if run.results and tries else set()
            run = replace(run, flaky=frozenset(have_failed & passing))
            memory.remember(file, run)
        return replace(outcome, flaky=True) if isinstance(outcome, Checked) and run.passed and tries else outcome, run

    def _passing_alone(self, context: StepContext, job: RunCheck, workspace: Workspace, run: SuiteRun) -> set[str]:
        if run.passed or not (run.results and run.blocking) or run.blocking & run.results.named("broken"):
            return set()
        selection = comparison.selection_of(run.blocking, run.results)
        _, alone = self._run_once(context.beside("failures-alone"), job, workspace, selection)
        return run.blocking & alone.results.named("passed") if alone.results else set()

    def _attempt(self, context: StepContext, job: RunCheck, workspace: Workspace, excused: frozenset[str]) -> Result:
        """Run the command once, with these tests allowed to fail."""
        outcome, run = self._run_once(context, job, workspace, Selection(excused=tuple(sorted(excused))))
        if not (excused and run.results and isinstance(outcome, Checked)):
            return outcome, run
        results = run.results
        # Some runners can only leave tests out. That may take namesakes with it, and we want to know when they pass.
        if left_out := excused - results.ran - results.failing:
            selection = Selection(only=tuple(sorted(left_out)))
            _, rest = self._run_once(context.beside("accepted-failures"), job, workspace, selection)
            results = results.joined(rest.results) if rest.results else results
        # A command that passes in spite of a failure has passed, and that is a concern.
        overlooked = run.results.named("failed", "broken") if run.passed else set()
        passed = (run.passed or self._fails_as_the_base_does(run)) and results.failing - overlooked <= excused
        outcome = replace(outcome, passed=passed, obstacles=() if passed else outcome.obstacles)
        return outcome, replace(run, passed=passed, results=results, excused=excused)

    def _fails_as_the_base_does(self, run: SuiteRun) -> bool:
        """Return whether a runner that could not be told of the excused tests may have failed for those alone."""
        has_failures = run.results is not None and run.results.is_complete and run.results.named("failed", "broken")
        base = self._base_run or run  # which is this one, if there is none yet
        return bool(has_failures) and run.code is not None and run.code == base.code

    def _run_once(self, context: StepContext, job: RunCheck, workspace: Workspace, selection: Selection) -> Result:
        outcome, results = check_command.run(context, job, workspace, selection)
        if isinstance(outcome, Blocked):
            return outcome, SuiteRun(False, None, None)
        lacks_coverage = not outcome.passed and LOW_COVERAGE.search(outcome.output) is not None
        return outcome, SuiteRun(
            outcome.passed,
            outcome.code,
            results,
            lacks_coverage=lacks_coverage,
            has_obstacles=bool(outcome.obstacles) and not results,
        )

    # The runs that the candidate's is compared with

    def _base(self, workspace: Workspace) -> SuiteRun:
        self._base_run = self._base_run or self._find_base(workspace)
        return self._base_run

    def _find_base(self, workspace: Workspace) -> SuiteRun:
        context = self._context.beside("base", timeout=self._timeout)
        file = self._file(context.candidate.base_tree)
        deadline.lock_unless_stopped(file.with_suffix(".lock"), context.stop).close()  # waits for whoever is running it
        run = memory.recall(file)
        if run and run.failing & context.accepted_failures == run.excused & run.failing:
            self._stop_accepting_what_passes(run)
            return run
        self._context.action = "on the base"
        job = RunCheck(self._job.check, "base")
        return SuiteRuns(context, job)._run_base(context, job, workspace)[1]

    @contextmanager
    def _old_tests(self, change: SplitChange, workspace: Workspace) -> Iterator[Callable[[], SuiteRun | None]]:
        """Yield a way to get the run of the base's tests on the candidate's code. With room for it, that starts now."""

        def run_in(place: Workspace) -> SuiteRun | None:
            if not change.may_weaken_tests:
                return None
            return self._on_tree("old-tests", change.old_tests_tree(), place)

        def run_beside() -> SuiteRun | None:
            with self._context.store.pools.acquire("check") as other:
                return run_in(other)

        if self._job.width > 1 and self._is_a_suite and change.may_weaken_tests:
            with ThreadPoolExecutor(1) as pool:
                yield pool.submit(copy_context().run, run_beside).result
        else:
            yield partial(run_in, workspace)

    def _new_tests(self, compared: Comparison, workspace: Workspace) -> SuiteRun | None:
        change, results = compared.change, compared.candidate.results
        if results:
            selection = comparison.selection_of(compared.to_prove, results) if compared.to_prove else None
        else:
            can_tell = change.files_with_new_tests and compared.base and compared.base.passed
            selection = Selection() if can_tell else None
        if selection is None:
            return None
        tree = change.new_tests_tree()
        if tree == self._context.candidate.tree:
            return compared.candidate
        return self._on_tree("new-tests", tree, workspace, selection)

    def _try_old_command(self, change: SplitChange, workspace: Workspace) -> Iterator[Concern]:
        """Try a check that runs no tests, such as a linter, with the scripts that the base has for it."""
        if change.old_command and not self._on_tree("old-command", change.old_command_tree(), workspace).passed:
            message = f"{self._job.check.label} fails on the new code with these files as the base has them"
            yield Concern(code="tests-changed", message=message, subjects=comparison.first_names(change.old_command))

    def _on_tree(self, name: str, tree: str, workspace: Workspace, selection: Selection | None = None) -> SuiteRun:
        """Run the command on a tree that mixes the base and the candidate, unless that has been done."""
        candidate, job = self._context.candidate, RunCheck(self._job.check, "evidence")
        file = self._file(tree, selection) if selection else self._file(tree)
        if (run := memory.recall(file)) and (selection or run.excused == self._excused):
            return run
        self._context.action = f"with the {name.replace('-', ' ')}"
        mixed = replace(candidate, commit=self._repo.commit(tree, [candidate.base], name), tree=tree)
        context = self._context.beside(name, candidate=mixed, series=(), timeout=self._timeout)
        if selection:
            run = self._run_once(context, job, workspace, selection)[1]
        else:
            run = self._attempt(context, job, workspace, self._excused)[1]
            if run.blocking & self._known_flaky:
                return self._run_whole(context, job, workspace)[1]
        memory.remember(file, run)
        return run

    @property
    def _known_flaky(self) -> frozenset[str]:
        return self._context.flaky_tests | (self._base_run.flaky if self._base_run else frozenset())

    def _file(self, tree: str, *more: object) -> Path:
        return memory.file_for(self._repo, remembered_checks.key_for(self._context, self._job.check, tree, *more))

    # The result

    def _with_results(self, outcome: Checked, run: SuiteRun) -> Checked:
        return replace(outcome, tests=comparison.summary_of(run), output=comparison.failures_first(run, outcome.output))

    def _described(self, outcome: Checked, run: SuiteRun, base: SuiteRun | None) -> Checked:
        """Return the result of a failing run, or of the base's, with the failures that are not the change's doing."""
        outcome = self._with_results(outcome, run)
        old = run.blocking & base.failing if base and not run.passed else set()
        if not old:
            return outcome
        self._context.folder.mkdir(parents=True, exist_ok=True)
        memory.write_names(self._context.folder / OLD_FAILURES, old)
        if old != run.blocking:
            remark = f"{counted(len(old), 'failing test')} failed on the base too: {some(sorted(old), 20)}"
            return replace(outcome, output=outcome.output.replace("\n\n--- ", f"\n{remark}\n\n--- ", 1))
        return replace(outcome, has_only_old_failures=True)
