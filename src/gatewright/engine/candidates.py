"""Makes a run's next candidate: from the files in a workspace, or from two that parallel writers made."""

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.jobs import PERSON, Candidate, Merge, Merged, SetAside
from gatewright.engine import leaks
from gatewright.engine.order import Order
from gatewright.repo import ignored_files
from gatewright.repo.objects import Entries, tree_entries
from gatewright.repo.rebase import rebase, still_conflicted
from gatewright.repo.workspace import Workspace


class Saved(NamedTuple):
    candidate: Candidate
    discarded: tuple[str, ...]
    set_aside: tuple[SetAside, ...]


def restore(order: Order, workspace: Workspace) -> None:
    """Give an editing step what the run has kept beside its candidate."""
    if order.candidate.ignored:
        workspace.put_back(order.candidate.ignored.commit)
    workspace.lend(order.set_aside)


def snapshot(order: Order, workspace: Workspace, reports: Collection[str] = ()) -> Saved:
    """`reports` are the paths that are kept as reports if git ignores them."""
    before, earlier = order.candidate, _ignored_files(order, order.candidate)
    taken = workspace.snapshot(
        base=before.base, limit_bytes=order.snapshot_bytes, whole=before.commit, ignored=earlier, reports=reports
    )
    tree, set_aside = leaks.clean_tree(order, taken.tree), [leaks.clean_set_aside(order, s) for s in taken.set_aside]
    for each in set_aside:
        order.site.repo.pin(order.spec.name, each.commit)
    unseen = {path: entry for path, entry in earlier.items() if workspace.hides(path)}
    commit = before.commit
    if tree != before.tree:
        author = "edited by hand" if order.step == PERSON else f"{order.node}, round {order.round + 1}"
        commit = record_commit(order, tree, [before.commit], author)
    touched = _changed(order, before.commit, commit)
    breaches = _breaches(order, commit, touched)
    candidate = Candidate(
        commit,
        tree,
        before.base,
        before.base_tree,
        out_of_scope=breaches,
        clean=(before.clean or before.commit) if breaches else None,
        conflicts=_conflicts(order, commit, touched),
        oversized=printable(map(order.scrubber.mask, taken.oversized)),
        ignored=_keep_ignored(order, {**unseen, **leaks.clean_files(order, taken.ignored)}),
        undone=before.undone if commit == before.commit else (),
    )
    aside = tuple(replace(each, name=printable([each.name])[0], paths=printable(each.paths)) for each in set_aside)
    return Saved(leaks.examined(order, candidate), printable(map(order.scrubber.mask, taken.left_out)), aside)


def merge(order: Order, job: Merge) -> Merged:
    repo, one, other = order.site.repo, order.candidate, job.other
    merged = rebase(repo, repo.merge_base(one.commit, other.commit), other.commit, one.commit)
    commit = record_commit(order, merged.tree, [one.commit, other.commit], f"join at {order.node}")
    ignored = {**_ignored_files(order, other), **_ignored_files(order, one)}
    ignored = {path: entry for path, entry in ignored.items() if path not in tree_entries(repo.git, commit)}
    candidate = Candidate(
        commit,
        merged.tree,
        one.base,
        one.base_tree,
        out_of_scope=one.out_of_scope + other.out_of_scope,
        clean=one.clean or other.clean,
        conflicts=tuple(sorted({*one.conflicts, *other.conflicts, *printable(merged.conflicts)})),
        ignored=_keep_ignored(order, ignored),
        secrets=other.secrets,  # so that its marks are looked for, even if this machine knows no secret
    )
    return Merged(leaks.examined(order, candidate))


def _ignored_files(order: Order, candidate: Candidate) -> Entries:
    return dict(tree_entries(order.site.repo.git, candidate.ignored.commit)) if candidate.ignored else {}


def _keep_ignored(order: Order, files: Entries) -> SetAside | None:
    """The same files give the same value, since an agent is known to be idle by comparing its candidates."""
    if not files:
        return None
    if files == _ignored_files(order, order.candidate):
        return order.candidate.ignored
    commit = ignored_files.commit_of(order.site.repo, files)
    order.site.repo.pin(order.spec.name, commit)
    return SetAside("ignored", "ignored files", commit, printable(sorted(files)))


def record_commit(order: Order, tree: str, parents: list[str], what: str) -> str:
    # With the step in its message, no two steps make the same commit, and so none inherits another's evidence.
    commit = order.site.repo.commit(tree, parents, f"{order.spec.name}: {what}\n\nStep {order.step}\n")
    order.site.repo.pin(order.spec.name, commit)
    return commit


def _changed(order: Order, old: str, new: str) -> set[str]:
    return set(printable(change.path for change in order.site.repo.changes(old, new))) if old != new else set()


def _breaches(order: Order, commit: str, touched: set[str]) -> tuple[str, ...]:
    """A person may change anything. That does not open the path to agents, so it matters who changed it last."""
    before = order.candidate
    standing = set(before.out_of_scope)
    if order.step == PERSON:
        return tuple(sorted(standing - touched))
    suspects = standing | {
        *scope.out_of_scope(order.spec, touched),
        *scope.trespasses(order.shape, order.node, touched),
    }
    if not suspects:
        return ()
    # What has been put back is no breach, and nor is clearing away what the run itself had added.
    differing = _changed(order, before.clean or before.commit, commit) & _changed(order, before.base, commit)
    return tuple(sorted(suspects & differing))


def _conflicts(order: Order, commit: str, touched: set[str]) -> tuple[str, ...]:
    """Binary and deleted files conflict without markers. That stands until they are touched, or a person looks."""
    standing = order.candidate.conflicts
    marked = still_conflicted(order.site.repo, commit, standing)
    return tuple(path for path in standing if path in marked or (path not in touched and order.step != PERSON))


def printable(paths: Iterable[str]) -> tuple[str, ...]:
    """The journal is UTF-8, and a file's name need not be."""
    return tuple(os.fsencode(path).decode(errors="backslashreplace") for path in paths)
