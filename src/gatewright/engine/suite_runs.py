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

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from gatewright import deadline
from gatewright.engine import check_command, verdicts
from gatewright.engine.step import OLD_FAILURES, StepContext
from gatewright.events.jobs import Blocked, Checked, RunCheck
from gatewright.events.receipt import Concern
from gatewright.locks import try_lock
from gatewright.repo.workspace import Workspace
from gatewright.suite import comparison, memory
from gatewright.suite.changes import SplitChange, has_tests
from gatewright.suite.comparison import Comparison
from gatewright.suite.recording import Selection
from gatewright.suite.results import SuiteRun
from gatewright.text import counted, some

TRIES_AFTER_A_FLAKE = 2
# A test that proves the fix of a hang will hang on the base. So a further run gets this many times the candidate's.
PATIENCE, LEAST_SECONDS = 5, 120
LOW_COVERAGE = re.compile(r"(?i)coverage.*(not reached|less than|threshold)")
NAMES_A_SUITE = re.compile(r"test|spec|e2e")
Result = tuple[Checked | Blocked, SuiteRun]


class SuiteRuns:
    def __init__(self, context: StepContext, job: RunCheck) -> None:
        self._context, self._job, self._repo = context, job, context.store.repo
        self._is_on_base = job.purpose == "base" or context.candidate.is_empty
        self._timeout = context.timeout  # of the further runs
        self._excused: frozenset[str] = frozenset()

    def check(self, workspace: Workspace) -> Checked | Blocked:
        if self._is_on_base:
            outcome, run = self._run_base(self._context, self._job, workspace)
            return self._described(outcome, run, base=run) if isinstance(outcome, Checked) else outcome

        context, candidate = self._context, self._context.candidate
        change = SplitChange(self._repo, candidate.base, candidate.commit, self._job.check.command)
        base = cache(partial(self._base, workspace))
        if context.accepted_failures and self._is_a_suite:
            self._excused = context.accepted_failures & base().failing
        with self._old_tests(change, workspace) as old_tests:
            began = time.monotonic()
            outcome, run = self._run_whole(context, self._job, workspace, base)
            self._timeout = min(context.timeout, max(LEAST_SECONDS, PATIENCE * (time.monotonic() - began)))
            if not isinstance(outcome, Checked):
                return outcome
            if not run.passed:
                return self._described(outcome, run, base() if run.failing else None)
            if not (run.results or self._is_a_suite):
                return replace(outcome, concerns=tuple(self._try_old_command(change, workspace)))
            needs_base = run.results or change.may_weaken_tests or has_tests(self._repo.files(candidate.base))
            compared = Comparison(change, run, base() if needs_base else None, context.flaky_tests)
            compared.new_tests = self._new_tests(compared, workspace)
            compared.old_tests = old_tests()
        return replace(outcome, tests=compared.summary(), proof=compared.proof(), concerns=tuple(compared.concerns()))

    def once(self, context: StepContext, workspace: Workspace) -> Checked | Blocked:
        """Run the command once more, on the context's candidate."""
        outcome, run = self._attempt(context, self._job, workspace, self._excused)
        return self._with_results(outcome, run) if isinstance(outcome, Checked) else outcome

    def with_recalled_results(self, verdict: Checked) -> Checked:
        run = memory.recall(self._file(self._context.candidate.base_tree))
        return self._described(verdict, run, base=run) if run else verdict

    @property
    def _is_a_suite(self) -> bool:
        """Return whether the command is meant to run tests, whether or not any runner reports."""
        check = self._job.check
        return self._context.shape.runs_the_tests(check) or bool(
            NAMES_A_SUITE.search(check.command.removeprefix("test "))
        )

    # The command, on the candidate or the base

    def _run_base(self, context: StepContext, job: RunCheck, workspace: Workspace) -> Result:
        """Run the base. Only a first run can tell which of the accepted tests are this check's, and still fail."""
        outcome, run = self._run_whole(context, job, workspace, base=None)
        while (accepted := run.failing & context.accepted_failures) - self._excused:
            self._excused |= accepted
            outcome, run = self._run_whole(context, job, workspace, base=None)
        self._learn_from_base(run)
        return outcome, run

    def _learn_from_base(self, run: SuiteRun) -> None:
        passing = run.results.named("passed") if run.results and self._context.accepted_failures else set()
        memory.listed(self._repo, "accepted-failures", remove=passing)

    def _run_whole(
        self, context: StepContext, job: RunCheck, workspace: Workspace, base: Callable[[], SuiteRun] | None
    ) -> Result:
        """Run the command, and again for flaky tests and for `test_retries`. `base` is None if this is the base."""
        file = self._file(job.tree(context.candidate))
        with try_lock(file.with_suffix(".lock")) or nullcontext():  # others who need this tree's results wait for them
            outcome, run = self._attempt(context, job, workspace, self._excused, base)
            failing = run.failing - run.excused
            flaky = self._passing_alone(context, job, workspace, run) if isinstance(outcome, Checked) else set()
            tries = max(context.spec.config.test_retries, TRIES_AFTER_A_FLAKE if failing and flaky == failing else 0)
            for _ in range(0 if job.purpose == "base" else tries):  # a failure on the base is only a remark
                if run.passed or isinstance(outcome, Blocked):
                    break
                outcome, run = self._attempt(context, job, workspace, self._excused, base)
                failing |= run.failing - run.excused
                flaky = failing - run.failing
                outcome = replace(outcome, flaky=True) if isinstance(outcome, Checked) and run.passed else outcome
            run = replace(run, flaky=frozenset(flaky))
            if isinstance(outcome, Checked):
                memory.remember(file, run)
        return outcome, run

    def _passing_alone(self, context: StepContext, job: RunCheck, workspace: Workspace, run: SuiteRun) -> set[str]:
        failing = run.failing - run.excused
        if run.passed or not (run.results and failing) or failing & run.results.named("broken"):
            return set()
        selection = comparison.selection_of(failing, run.results)
        alone = self._run_once(context.beside("failures-alone"), job, workspace, selection)[1]
        return failing & alone.results.named("passed") if alone.results else set()

    def _attempt(
        self,
        context: StepContext,
        job: RunCheck,
        workspace: Workspace,
        excused: frozenset[str],
        base: Callable[[], SuiteRun] | None = None,
    ) -> Result:
        """Run the command once, with these tests allowed to fail."""
        outcome, run = self._run_once(context, job, workspace, Selection(excused=tuple(sorted(excused))))
        if not (excused and run.results and isinstance(outcome, Checked)):
            return outcome, run
        results, passed = run.results, run.passed
        # A runner that could not be told fails the command. All that can be asked is that the exit code is the base's.
        if not passed and results.named("failed", "broken") and results.is_complete and run.code is not None:
            passed = base is None or run.code == base().code
        overlooked = results.named("failed", "broken") if run.passed else set()
        if left_out := excused - results.ran - results.failing:
            rest = self._run_once(
                context.beside("accepted-failures"), job, workspace, Selection(tuple(sorted(left_out)))
            )
            results = results.joined(rest[1].results) if rest[1].results else results
        passed = passed and results.failing - overlooked <= excused
        outcome = replace(outcome, passed=passed, obstacles=() if passed else outcome.obstacles)
        return outcome, replace(run, passed=passed, results=results, excused=excused)

    def _run_once(self, context: StepContext, job: RunCheck, workspace: Workspace, selection: Selection) -> Result:
        outcome, results = check_command.run(context, job, workspace, selection)
        if isinstance(outcome, Blocked):
            return outcome, SuiteRun(False, None, None)
        lacks_coverage = not outcome.passed and LOW_COVERAGE.search(outcome.output) is not None
        return outcome, SuiteRun(outcome.passed, outcome.code, results, lacks_coverage=lacks_coverage)

    # The runs that the candidate's is compared with

    def _base(self, workspace: Workspace) -> SuiteRun:
        context = self._context.beside("base", timeout=self._timeout)
        file = self._file(context.candidate.base_tree)
        while not (lock := try_lock(file.with_suffix(".lock"))):
            deadline.pause(0.05, context.stop)
        lock.close()
        run = memory.recall(file)
        if run and run.failing & context.accepted_failures == run.excused & run.failing:
            self._learn_from_base(run)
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
        memory.remember(file, run)
        return run

    def _file(self, tree: str, *more: object) -> Path:
        return memory.file_for(self._repo, verdicts.key_for(self._context, self._job.check, tree, *more))

    # The result

    def _with_results(self, outcome: Checked, run: SuiteRun) -> Checked:
        return replace(outcome, tests=comparison.summary_of(run), output=comparison.failures_first(run, outcome.output))

    def _described(self, outcome: Checked, run: SuiteRun, base: SuiteRun | None) -> Checked:
        """Return the result of a failing run, or of the base's, with the failures that are not the change's doing."""
        outcome = self._with_results(outcome, run)
        failing = run.failing - run.excused
        lasting = failing - run.flaky or failing
        old = lasting & base.failing if base and not run.passed else set()
        if not old:
            return outcome
        self._context.folder.mkdir(parents=True, exist_ok=True)
        memory.write_names(self._context.folder / OLD_FAILURES, old)
        if old != lasting:
            remark = f"{counted(len(old), 'failing test')} failed on the base too: {some(sorted(old), 20)}"
            return replace(outcome, output=outcome.output.replace("\n\n--- ", f"\n{remark}\n\n--- ", 1))
        return replace(outcome, has_only_old_failures=True)
