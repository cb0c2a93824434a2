"""This module performs a check's step: the commit hooks, a command that only chooses a way, or one that is evidence."""

import copy
from contextlib import nullcontext
from functools import partial

from msgspec.structs import replace

from gatewright.engine import check_command, first_files, hidden_files, hooks, remembered_checks
from gatewright.engine.step import StepContext
from gatewright.engine.suite_runs import SuiteRuns
from gatewright.events.jobs import Blocked, Candidate, Checked, Clash, RunCheck
from gatewright.events.receipt import run_named_in
from gatewright.graph.shape import HOOKS
from gatewright.repo import disk
from gatewright.repo.git import GitError
from gatewright.repo.objects import is_ancestor
from gatewright.repo.rebase import rebase, with_patch
from gatewright.repo.repository import line_of_descent
from gatewright.repo.workspace import Workspace
from gatewright.suite.recording import Selection
from gatewright.text import printable


def run_check(context: StepContext, job: RunCheck) -> Checked | Clash | Blocked:
    if job.passed_on:
        return _find_clash(context, job, job.passed_on)
    if job.since:
        context = copy.copy(context)
        context.candidate = replace(context.candidate, base=job.since, base_tree=context.store.repo.tree(job.since))
    if job.check.patch:
        return _with_patch(context, job, job.check.patch)
    with remembered_checks.wait_for_others(context, job) if job.may_recall else nullcontext():
        if job.may_recall and (known := remembered_checks.recall(context, job)):
            return SuiteRuns(context, job).with_recalled_results(known)
        result = _run(context, job)
        if isinstance(result, Checked):
            remembered_checks.remember(context, job, result)
        return result


def _run(context: StepContext, job: RunCheck) -> Checked | Blocked:
    with context.store.pools.acquire("check") as workspace:
        first_files.take_from_idle_workspace(context, workspace)
        first_files.make_for_first_tasks(context)
        if job.check == HOOKS:
            again, result = partial(_run_hooks, job), _run_hooks(job, context, workspace)
        elif check_command.is_evidence(context, job):
            runs = SuiteRuns(context, job)
            again, result = partial(runs.without_hidden_files), runs.check(workspace)
        else:
            return check_command.run(context, job, workspace, Selection()).outcome
        if isinstance(result, Checked) and job.purpose != "base":
            hidden_files.write_redacted_outputs(context, result, workspace.slot, again)
        return result


def _run_hooks(job: RunCheck, context: StepContext, workspace: Workspace) -> Checked | Blocked:
    return hooks.run(context, workspace, context.candidate.base if job.purpose == "base" else context.candidate.commit)


def _find_clash(context: StepContext, job: RunCheck, passed: Candidate) -> Clash:
    """Halve the commits between the change's old base and its new one, down to the first that it fails on."""
    repo, base = context.store.repo, context.candidate.base
    if not is_ancestor(repo.git, passed.base, base):
        return Clash(None)
    suspects = list(line_of_descent(repo, base, passed.base))[::-1]
    while len(suspects) > 1:
        half = len(suspects) // 2
        onto = suspects[half - 1].id
        merged = rebase(repo, passed.base, passed.commit, onto)
        if merged.conflicts:
            return Clash(None)
        # It keeps the old base, whose results are known.
        trial = replace(passed, commit=repo.commit(merged.tree, [onto], "With fewer commits"), tree=merged.tree)
        result = _run(context.beside(f"on-{onto[:10]}", candidate=trial), RunCheck(job.check, "evidence"))
        if isinstance(result, Blocked):
            return Clash(None)
        suspects = suspects[half:] if result.passed else suspects[:half]
    (culprit,) = suspects
    run, subject = printable([run_named_in(culprit.message), culprit.message.partition("\n")[0]])
    return Clash(culprit.id, run, subject)


def _with_patch(context: StepContext, job: RunCheck, report: str) -> Checked | Blocked:
    """Check the work as it would be with a patch that an agent has handed in. The work itself stays as it is."""
    repo, work = context.store.repo, context.candidate
    patch = disk.read_if_present(context.report(report)) if report in context.reports else b""
    try:
        tree = with_patch(repo, work.tree, patch)
    except GitError as error:
        return Checked(False, 1, printable([f"{report} is not a patch that applies. {error}"])[0], fresh=True)
    patched = copy.copy(context)
    patched.candidate = replace(work, commit=repo.commit(tree, [work.commit], f"With {report}"), tree=tree)
    result = _run(patched, job)
    return replace(result, edits=None) if isinstance(result, Checked) else result
