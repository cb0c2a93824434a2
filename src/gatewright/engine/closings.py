"""Closes tasks in a committed Beads file, so that each is closed if and only if its commit is there.

Git never merges a closing, since it would conflict with any change to the next line. It is taken out before a rebase
and made again afterwards.
"""

import time
from collections.abc import Callable
from functools import cached_property, reduce

from gatewright.core.receipt import run_named_in
from gatewright.engine.order import Order
from gatewright.repo import notes, series
from gatewright.trackers import beads


class Closings:
    """Those that a run lands: a task's own, or those of a program's tasks."""

    def __init__(self, order: Order) -> None:
        self._order, self._repo = order, order.site.repo

    @cached_property
    def _runs(self) -> dict[str, str]:
        """By task."""
        spec = self._order.spec
        if spec.member:
            return {spec.member.task: spec.name} if spec.member.closes_in_file else {}
        if not (spec.source and spec.source.kind == "beads-file"):
            return {}
        commits = filter(None, (notes.find_commit(self._repo, each) for each in self._order.series))
        return {_task_of(commit): run_named_in(commit.message) for commit in commits}

    def made_in(self, tree: str) -> str:
        def close(issues: bytes, task: str) -> bytes:
            return beads.closed_in(issues, task, f"Landed by the run {self._runs[task]}", time.time())

        return self._edited(tree, lambda issues: reduce(close, self._runs, issues))

    def left_out_of(self, commit: str, tree: str, base: str) -> str:
        """A commit with all else that has changed since the base."""
        without = self._edited(tree, lambda issues: beads.with_issues_of(issues, self._read(base), self._runs))
        return commit if without == tree else self._repo.commit(without, [base], "Without closing any task")

    def replayed(self, commit: notes.Commit, tree: str, parent: str) -> str:
        """The tree for a task's commit on a new parent: it closes that task alone, as the program's outcome has it."""

        def close(_: bytes) -> bytes:
            return beads.with_issues_of(self._read(parent), self._read(self._order.candidate.tree), [_task_of(commit)])

        return self._edited(tree, close) if self._runs and self._read(parent) else tree

    def _read(self, tree: str) -> bytes:
        return self._repo.read(tree, beads.FILE) or b""

    def _edited(self, tree: str, edit: Callable[[bytes], bytes]) -> str:
        if not (self._runs and (issues := self._read(tree))) or (edited := edit(issues)) == issues:
            return tree
        return series.with_content(self._repo, tree, beads.FILE, edited)


def _task_of(commit: notes.Commit) -> str:
    return run_named_in(commit.message).partition(".")[2]
