"""The two steps of a landing: build the commit on the target's tip, then move the target to it."""

from collections.abc import Iterator
from contextlib import suppress

from gatewright.core import receipt
from gatewright.core.certifying import for_part
from gatewright.core.jobs import (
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
from gatewright.core.receipt import TRAILER, Receipt
from gatewright.engine import commit_messages, leaks, stacking, targets
from gatewright.engine.candidates import printable, record_commit
from gatewright.engine.closings import Closings
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo import landing, notes, series
from gatewright.repo.git import GitError
from gatewright.repo.hooks import has_commit_hooks
from gatewright.repo.rebase import rebase


def seal(order: Order, job: Seal) -> Rebased | Sealed | HooksFound | Restacked | Blocked:
    repo, candidate, target = order.site.repo, order.candidate, order.spec.target
    if below := stacking.run_below(order.site, order.spec):
        return Restacked(below.target, below.name)
    if reason := stacking.why_it_must_wait(order.site, order.spec, candidate.base):
        return Blocked(reason)
    tip = job.onto or targets.fresh_tip(repo, order.spec, order.stop)
    if tip is None:
        return Blocked(f"The branch {target} is gone. Bring it back with: git branch {target} {candidate.base[:10]}")
    closings = Closings(order)
    if tip != candidate.base or closings.made_in(candidate.tree) != candidate.tree:
        return _rebase(order, tip, closings)
    if not order.spec.has_hooks and has_commit_hooks(repo, candidate.base):
        return HooksFound()
    # A program lands a commit for each task, and one more for whatever was changed besides.
    parent = series.replay(repo, order.series, tip, candidate.commit, closings.replayed)
    if parent != tip and repo.tree(parent) == candidate.tree:
        return Sealed(parent)
    name = order.spec.name
    message = commit_messages.proposed(order) if job.message is None else job.message
    if f"{TRAILER}: {name}" not in message:
        message = commit_messages.with_trailer(message, name)
    return Sealed(landing.seal(repo, candidate.tree, parent, message))


def land(order: Order, job: Land) -> Landed | Abandoned | Blocked:
    try:
        leaks.require_none(order, job.commit)
    except GatewrightError as error:
        return Blocked(printable([str(error)])[0])
    try:  # before the move, so that no landed commit is ever without its receipt
        write_receipts(order, job.receipt)
    except GitError as error:
        return Blocked(printable([f"The receipt could not be written. {error}"])[0])
    move = landing.move_target(order.site.repo, order.spec.target, order.candidate.base, job.commit)
    if move.result == "blocked":
        return Blocked(printable([move.problem])[0])
    return Landed() if move.result == "landed" else Abandoned()


def write_receipts(order: Order, whole: Receipt) -> None:
    for each in _receipts(order, whole):
        notes.write_note(order.site.repo, each.commit, receipt.encode(each))


def recover_landing(order: Order, job: Land) -> Landed | Abandoned:
    return Landed() if landing.has_landed(order.site.repo, order.spec.target, job.commit) else Abandoned()


def _receipts(order: Order, whole: Receipt) -> Iterator[Receipt]:
    if not order.shape.lead:
        yield whole
        return
    repo = order.site.repo
    originals = filter(None, (notes.find_commit(repo, commit) for commit in order.series))
    by_run = {receipt.run_named_in(commit.message): commit.id for commit in originals}
    for commit in notes.line_of_descent(repo, whole.commit, whole.parent):
        run, own = receipt.run_named_in(commit.message), None
        if run in by_run:
            with suppress(ValueError):
                own = receipt.decode(notes.read_note(repo, by_run[run]) or b"")
        yield for_part(whole, own, run, commit.id, commit.tree, commit.parents[0])


def _rebase(order: Order, tip: str, closings: Closings) -> Rebased:
    repo, before, spec = order.site.repo, order.candidate, order.spec
    merged = rebase(repo, before.base, closings.left_out_of(before.commit, before.tree, before.base), tip)
    tree = closings.made_in(merged.tree)
    # With the old candidate as a parent, every commit that evidence names stays reachable.
    commit = record_commit(order, tree, [*dict.fromkeys([before.commit, tip])], f"catch up with {spec.target}")
    candidate = Candidate(
        commit,
        tree,
        tip,
        repo.tree(tip),
        conflicts=printable(merged.conflicts),
        ignored=before.ignored,
        undone=before.undone,
    )
    return Rebased(leaks.examined(order, candidate), merged.overlap)
