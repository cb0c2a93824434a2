"""This module runs a check's command once, on a fresh copy of one commit, and judges how it ended."""

from functools import partial
from typing import NamedTuple

from gatewright.core.evidence import MOST_ITEMS
from gatewright.engine import candidates, fresh_clone, hidden_files, obstacles, reports, step
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Blocked, Checked, RunCheck
from gatewright.graph import prose
from gatewright.graph.document import CheckNode, Predicate
from gatewright.graph.predicate import holds
from gatewright.process.run import Exit
from gatewright.repo.workspace import Workspace
from gatewright.suite.recording import Recording, Selection
from gatewright.suite.results import Results


class CommandResult(NamedTuple):
    outcome: Checked | Blocked
    results: Results | None = None  # by test


def is_evidence(context: StepContext, job: RunCheck) -> bool:
    """Return whether the check says that work is right or wrong, where another would only choose a way."""
    return job.check.patch is not None or job.check in context.shape.required_checks()


def run(context: StepContext, job: RunCheck, workspace: Workspace, selection: Selection) -> CommandResult:
    """Make the workspace a fresh clone of the commit, and run the command there."""
    commit = context.candidate.base if job.purpose == "base" else context.candidate.commit
    command, is_required = job.check.command, is_evidence(context, job)
    branches = context.branches(context.candidate.base)
    if failure := fresh_clone.ready(context, workspace, commit, _head(context, commit), branches):
        result = obstacles.setup_failure(context, workspace, failure)
        return CommandResult(result if is_required else Blocked(result.output, refused_hosts=failure.refused_hosts))
    hidden_files.leave_blanks(workspace, command, context.all_files)
    input_reports = [name for name in context.reports if prose.mentions(command, name) and not workspace.hides(name)]
    outputs = context.shape.passed_on(context.node) if job.purpose == "node" else []
    files = context.store.repo.files_at(commit, [*outputs, *input_reports])
    untracked = reports.untracked([*outputs, *input_reports], files)
    for name in untracked:
        reports.remove(workspace.path, name)
    reports.hand_over(context, input_reports, workspace.out)
    reports.hand_over(context, reports.untracked(input_reports, files), workspace.path)

    # A check that passes by what it prints, or by failing, must not have its runner's output or exit code touched.
    if is_required and job.check.predicate == Predicate():
        recording = Recording(workspace.path, workspace.out, context.spec.config.junit, context.scrubber)
        ended = step.run_command_as_check(context, workspace, command, environment=partial(recording.start, selection))
        results = recording.read(ended.stdout)
    else:
        ended, results = step.run_command_as_check(context, workspace, command), None

    if ended.ending == "exited":
        fresh_clone.share_downloads(context, workspace, commit)
    changed = workspace.changed() if set(outputs) - set(untracked) else []
    made = [name for name in outputs if name in untracked or reports.is_tracked(name, changed)]
    written = [name for name in made if reports.keep(context, workspace.path, name)]
    # With a change in place, it takes the base to tell whether that is what keeps a required check from starting.
    can_be_judged = is_required and (job.purpose == "base" or not context.candidate.is_empty)
    if ended.ending == "unstartable" and not can_be_judged:
        return CommandResult(_unstartable(context, workspace, command, ended, is_required))
    code = ended.code
    passed = ended.ending == "exited" and code is not None and holds(job.check.predicate, code, ended.stdout)
    if passed and (missing := _missing_captures(context, outputs, [*written, *context.reports, *files])):
        output = f"{ended.output}\nIt exited 0, but left nothing at {', '.join(missing)}."
        return CommandResult(Checked(False, 1, output, fresh=True))
    outcome = Checked(
        passed,
        code,
        ended.output,
        reports=tuple(written),
        digest=reports.digest(context),
        items=_items(context, context.scrubber.text(ended.stdout)) if job.purpose == "node" else (),
        only_stderr=bool(ended.output.strip()) and not ended.stdout.strip(),
        fresh=True,
        edits=candidates.save_edits(context, workspace, commit, [ended], apart_from=outputs) if is_required else None,
        obstacles=() if passed else obstacles.find(context, workspace, ended),
    )
    return CommandResult(outcome, results)


def _head(context: StepContext, commit: str) -> str:
    """Return the commit as it would land, on top of the base, so that `HEAD~1` and `git log` mean what they will."""
    candidate = context.candidate
    if commit == candidate.base or candidate.is_empty:
        return candidate.base
    if context.series:
        return commit  # a program's commits are its tasks' own
    return context.store.repo.commit(candidate.tree, [candidate.base], candidates.message_for_hooks(context))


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
