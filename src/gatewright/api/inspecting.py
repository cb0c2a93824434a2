"""A run, with what it takes to show all of it on a page and decide there."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from gatewright.api.run import Run
from gatewright.core import commands
from gatewright.core.state import State
from gatewright.engine.reports import files_of
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Event, LimitsSet, Reported, Resumed
from gatewright.events.jobs import RunAgent
from gatewright.inputs.config_file import check_limits
from gatewright.journal.store import Entry
from gatewright.text import printable, storable
from gatewright.views import pictures
from gatewright.views.diff import FilePatch, read_patch
from gatewright.views.log import entry_of, narrate
from gatewright.views.progress import read_record
from gatewright.views.summaries import RunIndex, Summary
from gatewright.views.types import LogEntry, Tone, View

MILESTONES: dict[str, tuple[Tone, str]] = {
    "waiting": ("note", "waits for you"),
    "paused": ("note", "paused"),
    "landed": ("good", "landed"),
    "unchanged": ("good", "needed no change"),
    "halted": ("bad", "halted"),
    "cancelled": ("bad", "cancelled"),
}


class Version(View, frozen=True, kw_only=True):
    """One state of the work, and the commits that it can be compared with."""

    commit: str
    base: str
    last_round: str | None  # the work as the latest round found it
    last_seen: str | None  # the work at the latest gate that a person answered


class Comparison(View, frozen=True, kw_only=True):
    files: list[FilePatch]
    includes_target: bool  # the work was rebased in between, so some of this may be the target's doing


class Inspection(Run):
    @classmethod
    def of(cls, name: str, cwd: str | Path) -> Self:
        return cls(RunStore(Path(cwd)), storable(name))

    # Looking

    def summary(self) -> Summary:
        return RunIndex(self._store).summary(self.name)

    def task_summaries(self) -> list[Summary]:
        return [
            each for each in RunIndex(self._store).summaries(lambda _: None, self.name) if each.program == self.name
        ]

    def is_paused(self) -> bool:
        """Itself, and not by way of its program or its tasks."""
        with self._history.reading() as state:
            return state.paused

    def story(self) -> list[LogEntry]:
        """Its own events, so that a step's number is one of its own. Of its tasks, only what they reported."""
        entries = self._history.entries()
        with self._history.reading() as state:
            own = [told for entry in entries if (told := narrate(state, entry))]
        return sorted([*own, *_milestones(entries)], key=lambda told: told.position)

    def picture(self) -> str:
        return pictures.of_run(read_record(self._store, self.name))

    def queue(self) -> list[str]:
        """The tasks that wait to land on a program's branch, first to last."""
        with self._history.reading() as state:
            return list(state.board.queue) if state.board else []

    def outputs(self) -> dict[int, Path]:
        """What each step has printed, of those that ran a program."""
        logs = self._store.folder(self.name).glob("[0-9]*/log")
        return {int(log.parent.name): log for log in logs}

    def engine_output(self) -> Path:
        """What its detached engines have printed, if there were any."""
        return self._store.folder(self.name) / "engine.log"

    def report_files(self) -> dict[str, Path]:
        """The latest reports, with a folder's files one by one."""
        with self._history.reading() as state:
            folders = {name: self._store.folder(self.name, step) / "reports" for name, step in state.reports.items()}
        return {
            printable([str(file.relative_to(folder))])[0]: file
            for name, folder in folders.items()
            for file in files_of(folder / name)
        }

    def version(self, question: str | None = None) -> Version:
        """The work that the question is about, or else the run's."""
        with self._history.reading() as state:
            base, commit = self._span()
            work = state.candidate
            if asked := state.questions.get(question or ""):
                work = state.visits[asked.node, asked.copy].candidate
                base, commit = work.base, work.commit
            answered = [each.question for each in state.asked.values() if each.answer and each.question.code == "gate"]
            seen = [each.candidate for each in answered if each.candidate != work.commit]
            before = _last_round(state)
            return Version(
                commit=commit,
                base=base,
                last_round=before if before != work.commit else None,
                last_seen=seen[-1] if seen else None,
            )

    def compare(self, version: Version, since: str | None = None) -> Comparison:
        repo = self._store.repo
        files = read_patch(repo.diff(since or version.base, version.commit))
        if not since or (fork := repo.merge_base(since, version.base)) == version.base:
            return Comparison(files=files, includes_target=False)
        changes = (*repo.changes(fork, since), *repo.changes(version.base, version.commit))
        own = set(printable([change.path for change in changes]))
        return Comparison(files=[file for file in files if own & {file.path, file.old_path}], includes_target=True)

    # Deciding

    def raise_budget(self, totals: Mapping[str, str], message: str, *, commit: str, question: str) -> None:
        """Answer `raise`, with a total of one's own in place of the one that it offers."""
        by, limits = self._store.repo.identity(), check_limits(totals)

        def decision(state: State) -> list[Event]:
            answered, *_ = commands.answer(
                state, "raise", by, note=storable(message), question_id=question, commit=commit
            )
            return [answered, LimitsSet(limits)]

        self._take_up(decision)

    def land_commit(self, commit: str) -> None:
        """Like `land`, but only if that is still the candidate."""
        by = self._store.repo.identity()

        def decision(state: State) -> list[Event]:
            _require_candidate(state, commit)
            return commands.land(state, by)

        self._decide(decision)

    def reopen_commit(self, commit: str, message: str) -> None:
        """Like `reopen`, but only if that is still the candidate."""
        with self._history.reading() as state:
            _require_candidate(state, commit)
        self.reopen(message)

    def unpause(self) -> None:
        """Only that, in tasks too. `resume` also answers questions, which a page may be too old to have shown."""
        self._tell(lambda _, runs: [(task, [Resumed()]) for task, own in runs.items() if own.paused])

    def ask_to_cancel(self) -> None:
        """Only the decision. `cancel` also drives, which for a task is to drive its whole program."""
        self._operate("cancel", self._alone(commands.cancel))


def _require_candidate(state: State, commit: str) -> None:
    if state.candidate.commit != commit:
        message = f"The candidate of run {state.spec.name} is {state.candidate.commit[:10]}, not {commit[:10]}."
        raise GatewrightError(message, "Look at the change as it is now.")


def _milestones(entries: Sequence[Entry]) -> Iterator[LogEntry]:
    """From the program's own events, since a live page cannot fold thousands of tasks each time."""
    stages: dict[str, str] = {}
    for entry in entries:
        if isinstance(event := entry.event, Reported) and (stage := event.status.stage) != stages.get(event.task):
            working: tuple[Tone, str] = "start", "goes on" if event.task in stages else "started"
            stages[event.task] = stage
            if told := working if stage == "working" else MILESTONES.get(stage):
                yield replace(entry_of(entry, told), task=event.task)


def _last_round(state: State) -> str | None:
    steps = [step for step in state.steps.values() if isinstance(step.job, RunAgent) and state.shape.can_fix(step.node)]
    latest = list(takewhile(lambda step: step.round == steps[-1].round, reversed(steps)))
    return latest[-1].candidate.commit if latest and not latest[-1].candidate.is_empty else None
