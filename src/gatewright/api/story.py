"""A run's log. A program's holds those of its tasks, each part where the task reported it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from gatewright.api.narration import entry_of, narrate, title
from gatewright.api.views import LogEntry
from gatewright.core import events as ev, jobs
from gatewright.core.program.board import Board
from gatewright.core.state import State
from gatewright.engine.family import Family
from gatewright.journal.history import History
from gatewright.journal.store import Entry


class Story:
    def __init__(self, family: Family, history: History) -> None:
        self._family, self._history = family, history
        self._read = 0
        self._silent: tuple[int, int] | None = None  # it had nothing to tell, and a session asks ten times a second
        self._reached: dict[str, int] = {}  # by each task's latest report
        self._starts: dict[int, int] = {}  # for the report at each position, where the one before it had got to

    def since(self, after: int) -> list[LogEntry]:
        with self._history.reading() as state:
            span = after, state.position
        told = [] if span == self._silent else self._tell(after)
        self._silent = None if told else span
        return told

    def _tell(self, after: int) -> list[LogEntry]:
        entries = self._history.entries(after)
        with self._history.reading() as state:
            if not (board := state.board):
                return [told for entry in entries if (told := narrate(state, entry))]
            self._index(self._history.entries(self._read) if self._read < after else entries)
            reports = [entry for entry in entries if isinstance(entry.event, ev.Reported)]
            parts = self._of_tasks(board, reports)
            parts |= {entry.position: [told] for entry in entries if (told := narrate(state, entry))}
            return [told for position in sorted(parts) for told in parts[position]]

    def _index(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.position > self._read and isinstance(event := entry.event, ev.Reported):
                self._starts[entry.position] = self._reached.get(event.task, 0)
                self._reached[event.task] = event.position
            self._read = max(self._read, entry.position)

    def _of_tasks(self, board: Board, reports: Sequence[Entry]) -> dict[int, list[LogEntry]]:
        """Task by task, so that only one of their runs is held at a time."""
        spans: dict[str, dict[int, range]] = {}
        for entry in reports:
            assert isinstance(entry.event, ev.Reported)
            span = range(self._starts[entry.position] + 1, entry.event.position + 1)
            spans.setdefault(entry.event.task, {})[entry.position] = span
        parts: dict[int, list[LogEntry]] = {}
        for task, of_task in spans.items():
            if not (history := self._family.history(task)):
                continue
            entries = history.entries(min(span.start for span in of_task.values()) - 1)
            with history.reading() as own:
                told = {each.position: each for each in _of_task(own, entries, title(board.card(task).task))}
                if own.ending:
                    self._family.forget(task)
            for position, span in of_task.items():
                parts[position] = [replace(told[at], position=position, task=task) for at in span if at in told]
        return parts


def _of_task(state: State, entries: Sequence[Entry], about: str) -> Iterator[LogEntry]:
    # The program's own log has what it passed down.
    relayed = {entry.position for entry, then in pairwise(entries) if isinstance(then.event, ev.Told)}
    for entry in entries:
        match event := entry.event:
            case ev.RunStarted():
                yield entry_of(entry, ("note", f"started: {about}"))
            case ev.StepFinished(step, jobs.Landed()) if isinstance(job := state.steps[step].job, jobs.Land):
                yield entry_of(entry, ("good", f"landed as {job.commit[:10]}"))
            case _ if entry.position in relayed and not isinstance(event, ev.Revived | ev.Retasked):
                pass
            case _ if not _is_routine(state, event) and (told := narrate(state, entry)):
                yield told


def _is_routine(state: State, event: ev.Event) -> bool:
    """What the queue does over and over, as the tasks ahead land or drop out."""
    match event:
        case ev.StepStarted(job=jobs.Seal() | jobs.Land()):
            return True
        case ev.StepFinished(_, jobs.Rebased(candidate)):
            return not candidate.conflicts
        case ev.StepFinished(_, jobs.Abandoned()) | ev.Stopping():
            return True
    return isinstance(event, ev.Ended) and bool(state.landings)
