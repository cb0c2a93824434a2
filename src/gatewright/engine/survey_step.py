"""Brings a program and its surroundings together: its tracker, its source, its branch and this version of the code."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from gatewright.core.jobs import Candidate, Survey, Surveyed
from gatewright.core.program.records import Attachment, Revision
from gatewright.engine import build, leaks, plans, revisions, sources, targets
from gatewright.engine.candidates import printable
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.inputs.text import read_text
from gatewright.repo.rebase import still_conflicted
from gatewright.repo.repository import Repository
from gatewright.trackers import beads


def survey(order: Order, job: Survey) -> Surveyed:
    repo, branch, root = order.site.repo, f"gatewright/{order.spec.name}", Path(order.spec.checkout)
    troubles: list[str] = []

    def close(task: str) -> None:
        commit = order.known.landed.get(task)
        beads.close(root, task, f"Landed on {branch} as {commit}" if commit else "Nothing needed to change")

    def reopen(task: str) -> None:
        beads.reopen(root, task, f"{order.spec.name} ended before this reached {order.spec.target}")

    closed = _each(close, job.close, troubles)
    reopened = _each(reopen, reversed(job.reopen), troubles) if job.reopen and not _is_merged(order) else ()
    candidate = _fresh_start(order) if job.catch_up else _adopted(order, branch) if job.recertify else None
    if candidate or job.recertify:
        repo.keep(order.spec.name, (candidate or order.candidate).commit)
    return Surveyed(
        found=attachment(repo, targets.tip(repo, order.spec) or order.candidate.base),
        head=repo.tip(branch),
        revision=None if job.winds_up else _revision(order),
        closed=closed,
        reopened=reopened[::-1],
        troubles=printable(troubles),
        candidate=candidate,
    )


def attachment(repo: Repository, commit: str) -> Attachment:
    return Attachment(
        repository=_first_commit(repo, commit), common_dir=printable([str(repo.common_dir)])[0], build=build.current()
    )


@cache
def _first_commit(repo: Repository, commit: str) -> str:
    return repo.git.text("rev-list", "--first-parent", "--max-parents=0", commit, "--")


def _each(change: Callable[[str], None], tasks: Iterable[str], troubles: list[str]) -> tuple[str, ...]:
    """Those for which it worked. After a failure the rest are left, since the tracker holds them to an order."""
    done = []
    for task in tasks:
        try:
            change(task)
        except GatewrightError as error:
            troubles.append(str(error))
            break
        done.append(task)
    return tuple(done)


def _is_merged(order: Order) -> bool:
    """By a person, with git."""
    return not order.candidate.is_empty and order.site.repo.contains(order.spec.target, order.candidate.commit)


def _fresh_start(order: Order) -> Candidate | None:
    repo = order.site.repo
    if order.spec.stacked_on:
        return None  # the target lacks the work that it is to build on
    if not (tip := targets.fresh_tip(repo, order.spec, order.stop)) or tip == order.candidate.commit:
        return None
    return Candidate(tip, repo.tree(tip), tip, repo.tree(tip))


def _adopted(order: Order, branch: str) -> Candidate | None:
    """What a person has put on top of the program's branch."""
    repo, before = order.site.repo, order.candidate
    if not (head := repo.tip(branch)) or head == before.commit or not repo.contains(branch, before.commit):
        return None
    leaks.require_none(order, head)
    conflicts = still_conflicted(repo, head, before.conflicts)
    return Candidate(head, repo.tree(head), before.base, before.base_tree, conflicts=conflicts)


def _revision(order: Order) -> Revision | None:
    spec, had = order.spec, order.known
    assert spec.source and order.shape.lead
    try:
        if spec.source.kind != "report":
            backlog, context = sources.read(spec.source, Path(spec.checkout), spec.goal), ""
        elif order.node == order.shape.lead.id:
            backlog, context = plans.read(order, order.plan), _context(order)
        else:
            return None  # nobody has approved a plan yet
        return revisions.revise(order.site.repo, spec, order.candidate.commit, had, backlog, context)
    except GatewrightError as error:
        return Revision(refusals=printable([str(error)]))


def _context(order: Order) -> str:
    """The other reports that the node takes, such as a specification, are for every task to read."""
    assert order.shape.lead and order.spec.source
    names = [name for name in order.reports if any(prose.mentions(text, name) for text in order.shape.lead.inputs)]
    reports = [name for name in names if name != order.spec.source.name and order.report(name).is_file()]
    return "\n\n".join(f"{name}:\n{read_text(order.report(name))}" for name in reports)
