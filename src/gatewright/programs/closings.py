"""Closes tasks in a committed Beads file, so that each is closed if and only if its commit is there.

Git never merges a closing, since it would conflict with any change to the next line. It is taken out before a rebase
and made again afterwards.
"""

import time
from collections.abc import Callable
from functools import cached_property, reduce

from gatewright.engine.step import StepContext
from gatewright.events.receipt import run_named_in
from gatewright.repo import rebase, repository
from gatewright.trackers import beads, beads_issues


class Closings:
    """Those that a run lands: a task's own, or those of a program's tasks."""

    def __init__(self, context: StepContext) -> None:
        self._context, self._repo = context, context.store.repo

    @cached_property
    def _runs(self) -> dict[str, str]:
        """By task."""
        spec = self._context.spec
        if spec.member:
            return {spec.member.task: spec.name} if spec.member.closes_in_file else {}
        if not (spec.source and spec.source.kind == "beads-file"):
            return {}
        commits = filter(None, (repository.find_commit(self._repo, each) for each in self._context.series))
        return {_task_of(commit): run_named_in(commit.message) for commit in commits}

    def made_in(self, tree: str) -> str:
        def close(issues: bytes, task: str) -> bytes:
            return beads_issues.closed_in(issues, task, f"Landed by the run {self._runs[task]}", time.time())

        return self._edited(tree, lambda issues: reduce(close, self._runs, issues))

    def left_out_of(self, commit: str, tree: str, base: str) -> str:
        """A commit with all else that has changed since the base."""
        without = self._edited(tree, lambda issues: beads_issues.with_issues_of(issues, self._read(base), self._runs))
        return commit if without == tree else self._repo.commit(without, [base], "Without closing any task")

    def replayed(self, commit: repository.Commit, tree: str, parent: str) -> str:
        """The tree for a task's commit on a new parent: it closes that task alone, as the program's outcome has it."""

        def close(_: bytes) -> bytes:
            return beads_issues.with_issues_of(
                self._read(parent), self._read(self._context.candidate.tree), [_task_of(commit)]
            )

        return self._edited(tree, close) if self._runs and self._read(parent) else tree

    def _read(self, tree: str) -> bytes:
        return self._repo.read(tree, beads.FILE) or b""

    def _edited(self, tree: str, edit: Callable[[bytes], bytes]) -> str:
        if not (self._runs and (issues := self._read(tree))) or (edited := edit(issues)) == issues:
            return tree
        return rebase.with_content(self._repo, tree, beads.FILE, edited)


def _task_of(commit: repository.Commit) -> str:
    return run_named_in(commit.message).partition(".")[2]
