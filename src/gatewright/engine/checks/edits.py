"""Saves what a check does to tracked files, and makes a candidate of it."""

from collections.abc import Sequence

from msgspec.structs import replace

from gatewright.core.jobs import Edits, EditsTaken, TakeEdits
from gatewright.engine.candidates import printable, record_commit
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.rebase import rebase
from gatewright.repo.repository import Repository
from gatewright.repo.series import with_files_of
from gatewright.repo.workspace import Workspace


def save(order: Order, workspace: Workspace, commit: str, apart_from: Sequence[str] = ()) -> Edits | None:
    """Keep the files that the check has rewritten. `apart_from` are its reports, which are no part of the work."""
    if (tree := workspace.tracked_edits()) is None:
        return None
    paths = [path for path in _differing(order.site.repo, commit, tree) if not disk.is_within(path, apart_from)]
    if not paths:
        return None
    return Edits(record_commit(order, tree, [commit], "as a check left it"), printable(paths))


def take(order: Order, job: TakeEdits) -> EditsTaken:
    repo, before = order.site.repo, order.candidate
    edited = _without_old_edits(order, job.edited, job.edited_base) if job.edited_base else job.edited
    paths = [path for path in _differing(repo, before.commit, edited) if printable([path])[0] in job.paths]
    if not paths:
        return EditsTaken(None)
    tree = with_files_of(repo, before.tree, edited, paths)
    commit = record_commit(order, tree, [before.commit], f"edited by {job.check.label}")
    return EditsTaken(replace(before, commit=commit, tree=tree), printable(paths))


def _without_old_edits(order: Order, edited: str, edited_base: str) -> str:
    """Return the edited tree, with what the check also does to the base undone."""
    repo, candidate = order.site.repo, order.candidate
    undone = rebase(repo, edited_base, candidate.base, edited)
    # Where old and new edits cannot be told apart, a file of the change gets both, and any other gets neither.
    changed = set(_differing(repo, candidate.base, candidate.commit))
    tree = with_files_of(repo, undone.tree, edited, [path for path in undone.conflicts if path in changed])
    return with_files_of(repo, tree, candidate.commit, [path for path in undone.conflicts if path not in changed])


def _differing(repo: Repository, old: str, new: str) -> list[str]:
    return [change.path for change in repo.changes(old, new)]
