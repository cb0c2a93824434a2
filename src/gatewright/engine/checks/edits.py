"""Saves what a check does to tracked files, and makes a candidate of it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from gatewright.agents.process import Exit
from gatewright.core.jobs import Edits, EditsTaken, TakeEdits
from gatewright.engine import leaks
from gatewright.engine.candidates import printable, record_commit
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.rebase import rebase
from gatewright.repo.repository import Repository
from gatewright.repo.series import with_files_of
from gatewright.repo.workspace import Workspace

OF_A_SIGNAL = 128  # a shell adds this to the number of the signal that ended its command


def save(
    order: Order,
    workspace: Workspace,
    commit: str,
    endings: Iterable[Exit],
    apart_from: Sequence[str],
    *,
    with_staged: bool = False,
) -> Edits | None:
    """Keep the files that the check has rewritten, unless it was cut short and may have left them half done."""
    workspace.require_present()
    if not all(ended.code in range(OF_A_SIGNAL) for ended in endings):
        return None
    if (tree := workspace.tracked_edits(order.snapshot_bytes, with_staged=with_staged)) is None:
        return None
    repo, tree = order.site.repo, leaks.clean_tree(order, tree)
    paths = [path for path in _differing(repo, commit, tree) if not disk.is_within(path, apart_from)]
    if not paths:
        return None
    changed = set(_differing(repo, order.candidate.base, commit))
    edited = record_commit(order, with_files_of(repo, commit, tree, paths), [commit], "as a check left it")
    return Edits(edited, printable(paths), printable(path for path in paths if path in changed))


def take(order: Order, job: TakeEdits) -> EditsTaken:
    repo, before = order.site.repo, order.candidate
    edited = _without_old_edits(order, job.edited, job.edited_base) if job.edited_base else job.edited
    paths = [path for path in _differing(repo, before.commit, edited) if printable([path])[0] in job.paths]
    if not paths:
        return EditsTaken(None)
    tree = with_files_of(repo, before.tree, edited, paths)
    commit = record_commit(order, tree, [before.commit], f"edited by {job.check.label}")
    still_changed = set(_differing(repo, before.base, commit))
    undone = [path for path in paths if path not in still_changed and _differs_in_words(order, path)]
    after = replace(before, commit=commit, tree=tree, undone=(*before.undone, *printable(undone)))
    return EditsTaken(leaks.examined(order, after), printable(paths))


def _without_old_edits(order: Order, edited: str, edited_base: str) -> str:
    """Return the candidate's tree with those of the check's edits that it does not also make on the base.

    The candidate is first given the base's edits. What still differs between that and the edited tree is new. Where old
    and new edits cannot be told apart, a file of the change gets both, and any other gets neither.
    """
    repo, candidate = order.site.repo, order.candidate
    merged = rebase(repo, candidate.base, edited_base, candidate.commit)
    with_old = with_files_of(repo, merged.tree, candidate.commit, merged.conflicts)
    new = rebase(repo, repo.commit(with_old, [candidate.commit], "With the old edits"), edited, candidate.commit)
    changed = set(_differing(repo, candidate.base, candidate.commit))
    tree = with_files_of(repo, new.tree, edited, [path for path in new.conflicts if path in changed])
    return with_files_of(repo, tree, candidate.commit, [path for path in new.conflicts if path not in changed])


def _differs_in_words(order: Order, path: str) -> bool:
    """Return whether the change to this file is more than one of white space."""
    old, new = (order.site.repo.read(commit, path) or b"" for commit in (order.candidate.base, order.candidate.commit))
    return b"".join(old.split()) != b"".join(new.split())


def _differing(repo: Repository, old: str, new: str) -> list[str]:
    return [change.path for change in repo.changes(old, new)]
