"""This module performs the two steps of a landing: it builds the commit on the target's tip, then moves the target."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from gatewright.engine import candidates, leaks, stacking, store
from gatewright.engine.candidates import record_commit
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events import receipt
from gatewright.events.jobs import (
    Abandoned,
    Blocked,
    Candidate,
    HooksFound,
    Land,
    Landed,
    Rebased,
    Restacked,
    Seal,
    Sealed,
)
from gatewright.events.receipt import TRAILER, Receipt
from gatewright.repo import landing, rebase, repository
from gatewright.repo.git import GitError
from gatewright.repo.hooks import has_commit_hooks
from gatewright.suite import memory
from gatewright.text import printable


def seal(context: StepContext, job: Seal) -> Rebased | Sealed | HooksFound | Restacked | Blocked:
    repo, candidate, target = context.store.repo, context.candidate, context.spec.target
    if below := stacking.run_below(context.store, context.spec):
        return Restacked(below.target, below.name)
    if reason := stacking.why_it_must_wait(context.store, context.spec, candidate.base):
        return Blocked(reason)
    tip = job.onto or store.fresh_target_tip(repo, context.spec, context.stop)
    if tip is None:
        return Blocked(f"The branch {target} is gone. Bring it back with: git branch {target} {candidate.base[:10]}")
    closings = context.closings
    if tip != candidate.base or closings.with_tasks_closed(candidate.tree) != candidate.tree:
        return _rebase(context, tip)
    if not context.spec.has_hooks and has_commit_hooks(repo, candidate.base):
        return HooksFound()
    # A program lands a commit for each task, and one more for whatever was changed besides.
    parent = rebase.replay_series(repo, context.series, tip, candidate.commit, closings.replayed)
    if parent != tip and repo.tree(parent) == candidate.tree:
        return Sealed(parent)
    name = context.spec.name
    message = candidates.message_for_hooks(context) if job.message is None else job.message
    if f"{TRAILER}: {name}" not in message:
        message = candidates.with_trailer(message, name)
    return Sealed(landing.seal(repo, candidate.tree, parent, message))


def land(context: StepContext, job: Land) -> Landed | Abandoned | Blocked:
    old = job.ahead[0].parent if job.ahead else context.candidate.base
    try:
        leaks.require_none(context, job.commit, since=old)
    except GatewrightError as error:
        return Blocked(printable([str(error)])[0])
    try:  # before the move, so that no landed commit is ever without its receipt
        for each in (*job.ahead, job.receipt):
            write_receipts(context, each)
    except GitError as error:
        return Blocked(printable([f"The receipt could not be written. {error}"])[0])
    move = landing.move_target(context.store.repo, context.spec.target, old, job.commit)
    if move.result == "blocked":
        return Blocked(printable([move.problem])[0])
    if move.result != "landed":
        return Abandoned()
    _update_lists_of_tests(context, job.receipt)
    return Landed()


def _update_lists_of_tests(context: StepContext, landed: Receipt) -> None:
    """Stop accepting the failures that are now mended, and remember the flaky tests that the owner has let land."""
    fixed = [name for check in landed.checks if check.tests for name in check.tests.fixed]
    flaky = [name for concern in landed.concerns if concern.code == "flaky" for name in concern.subjects]
    memory.names_on(context.store.repo, "accepted-failures", remove=fixed)
    memory.names_on(context.store.repo, "flaky-tests", add=flaky)


def write_receipts(context: StepContext, whole: Receipt) -> None:
    for each in _receipts(context, whole):
        repository.write_note(context.store.repo, each.commit, receipt.encode(each))


def recover_landing(context: StepContext, job: Land) -> Landed | Abandoned:
    return Landed() if landing.has_landed(context.store.repo, context.spec.target, job.commit) else Abandoned()


def _receipts(context: StepContext, whole: Receipt) -> Iterator[Receipt]:
    if not context.shape.lead:
        yield whole
        return
    repo = context.store.repo
    originals = filter(None, (repository.find_commit(repo, commit) for commit in context.series))
    by_run = {receipt.run_named_in(commit.message): commit.id for commit in originals}
    for commit in repository.line_of_descent(repo, whole.commit, whole.parent):
        run, own = receipt.run_named_in(commit.message), None
        if run in by_run:
            with suppress(ValueError):
                own = receipt.decode(repository.read_note(repo, by_run[run]) or b"")
        yield _receipt_for_part(whole, own, run, commit.id, commit.tree, commit.parents[0])


def _receipt_for_part(program: Receipt, own: Receipt | None, run: str, commit: str, tree: str, parent: str) -> Receipt:
    """Return the receipt for one commit of a series. `own` is what its task landed with on the program's branch."""
    if run == program.run:
        return replace(program, parent=parent, program=program)
    if own and own.commit == commit:
        return replace(own, program=program)
    # It was replayed, or its receipt is lost, so nothing is known to have passed on its tree.
    unknown = replace(program, run=run, agents=(), usd=0, estimated=True, tokens=0, dispatches=0)
    return replace(
        own or unknown,
        target=program.target,
        commit=commit,
        tree=tree,
        parent=parent,
        candidates=(),
        checks=(),
        batch=None,
        reviews=(),
        approved=program.approved,
        program=program,
        original=own and replace(own, program=None),
    )


def _rebase(context: StepContext, tip: str) -> Rebased:
    repo, before, spec, closings = context.store.repo, context.candidate, context.spec, context.closings
    merged = rebase.rebase(repo, before.base, closings.without_closings(before.commit, before.tree, before.base), tip)
    tree = closings.with_tasks_closed(merged.tree)
    # With the old candidate as a parent, every commit that evidence names stays reachable.
    commit = record_commit(context, tree, [*dict.fromkeys([before.commit, tip])], f"catch up with {spec.target}")
    candidate = Candidate(
        commit,
        tree,
        tip,
        repo.tree(tip),
        conflicts=printable(merged.conflicts),
        ignored=before.ignored,
        undone=before.undone,
    )
    return Rebased(candidates.examined(context, candidate), merged.overlap)
