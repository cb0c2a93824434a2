"""A task in a committed tracker file is closed by its own commit, so it is closed if and only if that has landed.

Git never merges a closing, since it would conflict with any change to the next line. It is taken out before a rebase
and made again afterwards.
"""

from collections.abc import Callable, Mapping
from functools import cached_property

from gatewright.engine.step import Closings, StepContext
from gatewright.events.program_records import Task
from gatewright.events.receipt import run_named_in
from gatewright.repo import rebase, repository
from gatewright.run_name import RunName
from gatewright.trackers.base import CommittedTracker


class TrackerClosings(Closings):
    """This closes the tasks that a run lands: a task's own, or all those of a program."""

    def __init__(self, context: StepContext, tracker: CommittedTracker, tasks: Mapping[str, Task]) -> None:
        """`tasks` has them as they were built, which the file may no longer do."""
        self._context, self._repo, self._tracker, self._tasks = context, context.store.repo, tracker, tasks

    @cached_property
    def _runs(self) -> dict[str, str]:
        """Return the name of the run that lands each task."""
        spec = self._context.spec
        if spec.member:
            return {spec.member.task: spec.name} if spec.member.closes_in_file else {}
        commits = filter(None, (repository.find_commit(self._repo, each) for each in self._context.series))
        return {_task_of(commit): run_named_in(commit.message) for commit in commits}

    def with_tasks_closed(self, tree: str) -> str:
        def close_all(content: bytes) -> bytes:
            for task, run in self._runs.items():
                if built := self._tasks.get(task):
                    content = self._tracker.with_task_closed(content, built, f"Landed by the run {run}")
            return content

        return self._edited(tree, close_all)

    def without_closings(self, commit: str, tree: str, base: str) -> str:
        without = self._edited(tree, lambda content: self._tracker.with_tasks_of(content, self._read(base), self._runs))
        return commit if without == tree else self._repo.commit(without, [base], "Without closing any task")

    def replayed(self, commit: repository.Commit, tree: str, parent: str) -> str:
        def close_one(_: bytes) -> bytes:
            outcome = self._read(self._context.candidate.tree)
            return self._tracker.with_tasks_of(self._read(parent), outcome, [_task_of(commit)])

        return self._edited(tree, close_one) if self._runs and self._read(parent) else tree

    def _read(self, tree: str) -> bytes:
        return self._repo.read(tree, self._tracker.path) or b""

    def _edited(self, tree: str, edit: Callable[[bytes], bytes]) -> str:
        content = self._read(tree) if self._runs else b""
        edited = edit(content) if content else content
        return tree if edited == content else rebase.with_content(self._repo, tree, self._tracker.path, edited)


def _task_of(commit: repository.Commit) -> str:
    return RunName.parse(run_named_in(commit.message)).task or ""
