"""This module brings a program and its surroundings together: its tracker, its source, its branch and this version of
the code.
"""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from gatewright import version
from gatewright.engine import leaks, store
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.jobs import Candidate, ProgramSynced, SyncProgram
from gatewright.events.program_records import Attachment, Revision
from gatewright.graph import prose
from gatewright.inputs.text_files import read_text
from gatewright.programs import revisions
from gatewright.repo.rebase import still_conflicted
from gatewright.repo.repository import Repository
from gatewright.text import printable
from gatewright.trackers import tracker_for
from gatewright.trackers.base import Tracker


def sync(context: StepContext, job: SyncProgram) -> ProgramSynced:
    repo, branch = context.store.repo, f"gatewright/{context.spec.name}"
    troubles: list[str] = []

    def close(task: str) -> None:
        commit = context.program.known.landed.get(task)
        _tracker(context).close(task, f"Landed on {branch} as {commit}" if commit else "Nothing needed to change")

    def reopen(task: str) -> None:
        why = "ended" if job.winds_up else "left it out"
        _tracker(context).reopen(task, f"{context.spec.name} {why} before this reached {context.spec.target}")

    closed = _each(close, job.close, troubles)
    reopened = () if job.winds_up and _is_merged(context) else _each(reopen, reversed(job.reopen), troubles)
    candidate = None
    if job.catch_up:
        candidate = _fresh_start(context)
    elif job.recertify:
        candidate = _adopted(context, branch)
    if candidate or job.recertify:
        repo.keep(context.spec.name, (candidate or context.candidate).commit)
    return ProgramSynced(
        found=attachment(repo, store.target_tip(repo, context.spec) or context.candidate.base),
        head=repo.tip(branch),
        revision=None if job.winds_up else _revision(context),
        closed=closed,
        reopened=reopened[::-1],
        troubles=printable(troubles),
        candidate=candidate,
    )


def _tracker(context: StepContext) -> Tracker:
    assert context.spec.source
    return tracker_for(context.spec.source, Path(context.spec.checkout))


def attachment(repo: Repository, commit: str) -> Attachment:
    return Attachment(
        repository=_first_commit(repo, commit), common_dir=printable([str(repo.common_dir)])[0], build=version.current()
    )


@cache
def _first_commit(repo: Repository, commit: str) -> str:
    return repo.git.text("rev-list", "--first-parent", "--max-parents=0", commit, "--")


def _each(change: Callable[[str], None], tasks: Iterable[str], troubles: list[str]) -> tuple[str, ...]:
    """Change each task, and return those for which it worked.

    It stops at a failure, since the tracker needs them in order.
    """
    done = []
    for task in tasks:
        try:
            change(task)
        except GatewrightError as error:
            troubles.append(str(error))
            break
        done.append(task)
    return tuple(done)


def _is_merged(context: StepContext) -> bool:
    """Return whether a person has merged the program's branch with git."""
    return not context.candidate.is_empty and context.store.repo.contains(context.spec.target, context.candidate.commit)


def _fresh_start(context: StepContext) -> Candidate | None:
    repo = context.store.repo
    if context.spec.stacked_on:
        return None  # the target lacks the work that it is to build on
    if not (tip := store.fresh_target_tip(repo, context.spec, context.stop)) or tip == context.candidate.commit:
        return None
    return Candidate(tip, repo.tree(tip), tip, repo.tree(tip))


def _adopted(context: StepContext, branch: str) -> Candidate | None:
    """Return what a person has put on top of the program's branch."""
    repo, before = context.store.repo, context.candidate
    if not (head := repo.tip(branch)) or head == before.commit or not repo.contains(branch, before.commit):
        return None
    leaks.require_none(context, head)
    conflicts = still_conflicted(repo, head, before.conflicts)
    return Candidate(head, repo.tree(head), before.base, before.base_tree, conflicts=conflicts)


def _revision(context: StepContext) -> Revision | None:
    spec, had = context.spec, context.program.known
    assert spec.source and context.shape.lead
    if spec.source.kind == "issue":
        return None  # its sub-issues were read once, at the start
    try:
        if spec.source.is_outside:
            backlog, background = _tracker(context).read(), ""
        elif spec.source.kind == "goal":
            backlog, background = revisions.backlog_of_goal(spec.goal), ""
        elif context.node == context.shape.lead.id:
            backlog, background = revisions.read_plan_report(context, context.program.plan), _background(context)
        else:
            return None  # nobody has approved a plan yet
        return revisions.revise(context.store.repo, spec, context.candidate.commit, had, backlog, background)
    except GatewrightError as error:
        return Revision(refusals=printable([str(error)]))


def _background(context: StepContext) -> str:
    """Return the other reports that the node takes, such as a specification, which every task is to read."""
    assert context.shape.lead and context.spec.source
    names = [name for name in context.reports if any(prose.mentions(text, name) for text in context.shape.lead.inputs)]
    reports = [name for name in names if name != context.spec.source.name and context.report(name).is_file()]
    return "\n\n".join(f"{name}:\n{read_text(context.report(name))}" for name in reports)
