"""This module runs one check on a fresh copy of the commit that it is about."""

import hashlib
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from gatewright.core.evidence import MOST_ITEMS
from gatewright.engine import candidates, fresh_clone, hidden_files, hooks, obstacles, reports, step
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Blocked, Checked, RunCheck
from gatewright.graph import prose
from gatewright.graph.document import CheckNode
from gatewright.graph.predicate import holds
from gatewright.graph.shape import HOOKS
from gatewright.inputs.detect import is_manifest
from gatewright.process.run import Exit
from gatewright.repo import disk
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace

FOLDER = "checked"
LONGEST_SECONDS = 24 * 3600


def run_check(context: StepContext, job: RunCheck) -> Checked | Blocked:
    if job.may_recall and (known := recall(context, job)):
        return known
    result = _run(context, job)
    if isinstance(result, Checked):
        remember(context, job, result)
    return result


def _run(context: StepContext, job: RunCheck) -> Checked | Blocked:
    """Run the check, and again if it fails and `test_retries` allows."""
    with context.store.pools.acquire("check") as workspace:
        result = _run_once(job, context, workspace)
        # The "no" of a check that only routes is an answer, and a failure on the base is only a remark.
        if job.purpose == "base" or job.check not in (HOOKS, *context.shape.required_checks()):
            return result
        retries = 0 if job.check == HOOKS else context.spec.config.test_retries
        for _ in range(retries):
            if not isinstance(result, Checked) or result.passed:
                break
            result = _run_once(job, context, workspace, is_retry=True)
        if isinstance(result, Checked):
            hidden_files.write_redacted_outputs(context, result, workspace.slot, partial(_run_once, job))
        return result


def _run_once(job: RunCheck, context: StepContext, workspace: Workspace, is_retry: bool = False) -> Checked | Blocked:
    commit = context.candidate.base if job.purpose == "base" else context.candidate.commit
    if job.check == HOOKS:
        return hooks.run(context, workspace, commit)
    return _run_command(context, job, workspace, commit, is_retry)


def _run_command(
    context: StepContext, job: RunCheck, workspace: Workspace, commit: str, is_retry: bool
) -> Checked | Blocked:
    """Make the workspace a fresh clone of the commit, run the command there, and judge how it ended."""
    command, is_required = job.check.command, job.check in context.shape.required_checks()
    branches = context.branches(context.candidate.base)
    if failure := fresh_clone.ready(context, workspace, commit, _head(context, commit), branches):
        result = obstacles.setup_failure(context, workspace, failure)
        return result if is_required else Blocked(result.output, refused_hosts=failure.refused_hosts)
    hidden_files.leave_blanks(workspace, command, context.all_files)
    input_reports = [name for name in context.reports if prose.mentions(command, name) and not workspace.hides(name)]
    outputs = context.shape.passed_on(context.node) if job.purpose == "node" else []
    files = context.store.repo.files_at(commit, [*outputs, *input_reports])
    untracked = reports.untracked([*outputs, *input_reports], files)
    for name in untracked:
        reports.remove(workspace.path, name)
    reports.hand_over(context, input_reports, workspace.out)
    reports.hand_over(context, reports.untracked(input_reports, files), workspace.path)

    ended = step.run_command_as_check(context, workspace, command)

    if ended.ending == "exited":
        fresh_clone.share_downloads(context, workspace, commit)
    changed = workspace.changed() if set(outputs) - set(untracked) else []
    made = [name for name in outputs if name in untracked or reports.is_tracked(name, changed)]
    written = [name for name in made if reports.keep(context, workspace.path, name)]
    # With a change in place, it takes the base to tell whether that is what keeps a required check from starting.
    can_be_judged = is_required and (job.purpose == "base" or not context.candidate.is_empty)
    if ended.ending == "unstartable" and not can_be_judged:
        return _unstartable(context, workspace, command, ended, is_required)
    code = ended.code
    passed = ended.ending == "exited" and code is not None and holds(job.check.predicate, code, ended.stdout)
    if passed and (missing := _missing_captures(context, outputs, [*written, *context.reports, *files])):
        return Checked(False, 1, f"{ended.output}\nIt exited 0, but left nothing at {', '.join(missing)}.", fresh=True)
    return Checked(
        passed,
        code,
        ended.output,
        flaky=passed and is_retry,
        reports=tuple(written),
        digest=reports.digest(context),
        items=_items(context, context.scrubber.text(ended.stdout)) if job.purpose == "node" else (),
        only_stderr=bool(ended.output.strip()) and not ended.stdout.strip(),
        fresh=True,
        edits=candidates.save_edits(context, workspace, commit, [ended], apart_from=outputs) if is_required else None,
        obstacles=() if passed else obstacles.find(context, workspace, ended),
    )


def _head(context: StepContext, commit: str) -> str:
    """Return the commit as it would land, on top of the base, so that `HEAD~1` and `git log` mean what they will."""
    candidate = context.candidate
    if commit == candidate.base or candidate.is_empty:
        return candidate.base
    if context.series:
        return commit  # a program's commits are its tasks' own
    return context.store.repo.commit(candidate.tree, [candidate.base], candidates.proposed_message(context))


def _unstartable(context: StepContext, workspace: Workspace, command: str, ended: Exit, is_required: bool) -> Blocked:
    (obstacle, *_) = obstacles.find(context, workspace, ended)
    problem = (
        f"`{command}` could not start in a fresh copy of the repository:\n  {ended.output.strip()[-600:]}\n"
        f"{obstacle.remedy}\n{step.reload_hint(context)}"
    )
    return Blocked(problem, environment=is_required)


def _missing_captures(context: StepContext, outputs: list[str], present: list[str]) -> list[str]:
    """Return the files that a check of the kind `evidence` should have written, if it wrote none of them.

    Their names are read from prose, which may give one too many, so a single file is enough.
    """
    node = context.shape.nodes[context.node]
    if not (isinstance(node, CheckNode) and node.check.kind == "evidence"):
        return []
    by_agents = {report.name for agent in context.shape.agents.values() for report in context.shape.reports(agent)}
    captures = [name for name in outputs if name not in by_agents and name not in context.spec.tracked]
    return captures if reports.untracked(captures, present) == captures else []


def _items(context: StepContext, printed: str) -> tuple[str, ...]:
    """Return the lines that a check with `items` has printed. The next node runs once for each."""
    node = context.shape.nodes[context.node]
    lines = printed.splitlines() if isinstance(node, CheckNode) and node.gatewright.items else []
    return tuple(line.strip()[:4000] for line in lines if line.strip())[: MOST_ITEMS + 1]


# Remember for a day how each check ended on a tree, so that runs from the same base need not all check it.
#
# The base of one run is often what the last has landed. A result from here only ever explains a failure: nothing lands
# on it, and a failure that may be the machine's has the base checked again.


def recall(context: StepContext, job: RunCheck) -> Checked | None:
    file = _file(context, job)
    with suppress(FileNotFoundError, ValueError):  # another run may be writing it
        if time.time() - file.stat().st_mtime < LONGEST_SECONDS:
            verdict, code = file.read_text(encoding="ascii").split()
            return Checked(verdict == "passed", int(code), "")
    return None


def remember(context: StepContext, job: RunCheck, result: Checked) -> None:
    if job.check not in context.shape.configured_checks or not (result.passed or job.purpose == "base"):
        return
    file = _file(context, job)
    if result.edits or result.obstacles or result.code is None:
        file.unlink(missing_ok=True)  # each run needs those for itself
        return
    if job.purpose != "base" and context.is_sandboxed and _changes_dependencies(context):
        return  # once it is the base, it has to be checked for its downloads to be kept
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"{'passed' if result.passed else 'failed'} {result.code}\n", encoding="ascii")


def _changes_dependencies(context: StepContext) -> bool:
    changes = context.store.repo.changes(context.candidate.base, context.candidate.commit)
    return any(is_manifest(change.path) for change in changes)


def forget_all(repo: Repository) -> None:
    disk.remove(repo.state_dir / FOLDER)


def _file(context: StepContext, job: RunCheck) -> Path:
    config = context.spec.config
    variables = [os.environ.get(name) for name in ("PATH", *config.pass_env)]
    key = ascii([job.tree(context.candidate), job.check, config.of_checks, variables])
    return context.store.repo.state_dir / FOLDER / hashlib.sha256(key.encode()).hexdigest()
