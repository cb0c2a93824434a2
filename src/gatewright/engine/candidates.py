"""Turns the files in a workspace into the run's next candidate."""

import os
from collections.abc import Iterable

from gatewright.core.jobs import Candidate
from gatewright.core.scope import out_of_scope
from gatewright.engine.order import PERSON, Order
from gatewright.repo.rebase import still_conflicted
from gatewright.repo.workspace import Workspace


def snapshot(order: Order, workspace: Workspace) -> tuple[Candidate, tuple[str, ...]]:
    """The candidate, and the paths that could not be part of it."""
    repo, before = order.site.repo, order.candidate
    taken = workspace.snapshot(base=before.base, limit_bytes=order.snapshot_bytes)
    commit = before.commit
    if taken.tree != before.tree:
        author = "edited by hand" if order.step == PERSON else f"{order.node}, round {order.round + 1}"
        commit = repo.commit(taken.tree, [before.commit], f"{order.spec.name}: {author}")
        repo.keep(order.spec.name, commit)
    candidate = Candidate(
        commit,
        taken.tree,
        before.base,
        before.base_tree,
        out_of_scope=_breaches(order, commit),
        conflicts=still_conflicted(repo, commit, before.conflicts),
        oversized=printable(taken.oversized),
    )
    return candidate, printable(taken.left_out)


def _breaches(order: Order, commit: str) -> tuple[str, ...]:
    """A person may change anything. That does not open the path to agents, so it matters who changed it last."""
    repo, before = order.site.repo, order.candidate
    breaches = printable(out_of_scope(order.spec, (change.path for change in repo.changes(before.base, commit))))
    if not breaches:
        return ()
    touched = set(printable(change.path for change in repo.changes(before.commit, commit)))
    standing = set(before.out_of_scope)
    blamed = standing - touched if order.step == PERSON else standing | touched
    return tuple(path for path in breaches if path in blamed - order.allowed)


def printable(paths: Iterable[str]) -> tuple[str, ...]:
    """The journal is UTF-8, and a file's name need not be."""
    return tuple(os.fsencode(path).decode(errors="backslashreplace") for path in paths)
