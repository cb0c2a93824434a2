"""`Run` is the public handle on one run.

Most of a short command's time goes on imports, so whatever only some methods need is imported by those.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs, to_builtins

from gatewright.api.deciding import Decider
from gatewright.api.raising import with_totals
from gatewright.assembly.states import group_of, open_store
from gatewright.core import commands
from gatewright.core.decide import replay
from gatewright.core.state import State
from gatewright.engine import stacking
from gatewright.engine.group import RunGroup
from gatewright.engine.store import FREED_LOG, RunStore, forget_usage_limits, refresh_target, target_tip
from gatewright.errors import GatewrightError
from gatewright.events.config import Limits
from gatewright.events.events import Event, Resumed
from gatewright.events.jobs import Candidate
from gatewright.inputs.text_files import require_size
from gatewright.isolation.person import require_person
from gatewright.programs import commands as program_commands, parts
from gatewright.repo.repository import find_commit
from gatewright.run_name import RunName
from gatewright.text import storable
from gatewright.views import board, cost, status, types as views
from gatewright.views.log import RunLog
from gatewright.views.period import Period
from gatewright.views.run_index import RunIndex
from gatewright.views.summaries import Summary

if TYPE_CHECKING:
    from gatewright.views.diff import Comparison, FilePatch, Version
    from gatewright.views.documents import Document


CANCEL_SECONDS = 10  # for which `cancel` waits for another process to stop the run


class LogFreed(GatewrightError):
    pass


class Run:
    """Get one from `gatewright.start` or `gatewright.get`.

    A decision is recorded at once, or refused with a `GatewrightError`. Only `drive` and `detach` run any steps.
    """

    def __init__(self, store: RunStore, name: str, program: "Run | None" = None) -> None:
        self._history = store.history(name)
        with self._history.reading() as state:
            self.name: str = state.spec.name
            checkout, member = Path(state.spec.checkout), state.spec.member
        self._task = member.task if member else None
        self.program: Run | None = (program or Run(store, member.program)) if member else None  # if it is a task
        self._group: RunGroup
        if self.program:
            self._group = self.program._group
        else:
            self._group = group_of(_store_at(checkout, store), self._history)
        self._store: RunStore = self._group.store
        self._log = RunLog(self._group, self._history)
        self._decider = Decider(self._group, self._task)

    def __repr__(self) -> str:
        return f"<Run {self.name}>"

    def task(self, task: str) -> "Run":
        """Return the run of one of a program's tasks, once that has started."""
        return Run(self._store, str(RunName(self.name, task)), self)

    # Driving

    def drive(self, *, stop: threading.Event | None = None, watch: Callable[[], None] | None = None) -> views.Status:
        """Go on until the run ends or waits, or `stop` is set. `watch` is called about ten times a second.

        It returns at once, with the state `running`, if another process is driving it. A task drives its program.
        """
        from gatewright.api.retention import free_if_due
        from gatewright.assembly.engine import drive

        stop = stop or threading.Event()
        drive(self._store, self._group.head, stop, watch or (lambda: None))
        RunIndex(self._store).refresh(self.name)
        now = self.status()
        if now.state == "succeeded" and not stop.is_set():
            for follower in self.stacked():
                follower._land_if_unblocked(stop, watch)
        if now.state != "running" and not stop.is_set():
            free_if_due(self._store)
        return now

    def stacked(self) -> list["Run"]:
        """Return the runs that started from this one's work, and are waiting for it to land."""
        return [Run(self._store, name) for name in stacking.stacked_on(self._store, self.name)]

    def _land_if_unblocked(self, stop: threading.Event, watch: Callable[[], None] | None) -> None:
        with self._history.reading() as state:
            spec, base, questions = state.spec, state.candidate.base, list(state.owner.questions.values())
        is_blocked = [question.code for question in questions] == ["landing-blocked"]
        if is_blocked and not stacking.why_it_must_wait(self._store, spec, base):
            self.answer("retry", question=questions[0].id)
            self.drive(stop=stop, watch=watch)

    def detach(self, *, variables: Mapping[str, str] | None = None) -> views.Status:
        """Drive the run in a process that outlives this one and its terminal, with these variables added."""
        output = self.engine_output()
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", "gatewright", "drive", "--", self.name]
        with output.open("ab") as log:
            engine = subprocess.Popen(
                command,
                cwd=self._store.repo.root,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=engine.wait, daemon=True).start()
        while engine.poll() is None and not self._store.is_driven(self.name):
            time.sleep(0.02)
        return self.status()

    # Looking at the run

    def status(self) -> views.Status:
        on_target = board.commits_on_target(self._store.repo, self._group.head)
        return status.status(self._store, self._group, self._history, self.name, on_target)

    def summary(self) -> Summary:
        """Return a few facts about the run, which are cached between its events."""
        return RunIndex(self._store).summary(self.name)

    def task_summaries(self) -> list[Summary]:
        found = RunIndex(self._store).summaries(lambda _: None, self.name)
        return [each for each in found if each.program == self.name]

    def is_paused(self) -> bool:
        """Return whether the run itself is paused, as opposed to its program or its tasks."""
        with self._history.reading() as state:
            return state.owner.paused

    def plan(self) -> views.Plan:
        from gatewright.views.dry_run import plan

        with self._history.reading() as state:
            return plan(self._store.repo, state)

    def cost(self, *, since: date | str | None = None, until: date | str | None = None) -> views.Cost:
        """Return what the run and its tasks have spent, or only the dispatches that began on those days."""
        period = Period.read(since, until)
        with self._history.reading() as state:
            tasks = [cost.own_cost(history, own) for history, own in status.started_tasks(self._group, state)]
            return cost.complete(cost.own_cost(self._history, state), tasks, period)

    def log(self, after: int = 0) -> list[views.LogEntry]:
        """Return what has happened since that position, in a program's tasks too."""
        return self._log.since(after)

    def own_log(self) -> list[views.LogEntry]:
        """Return the run's own entries. Of a program's tasks it has only when each started, waited or ended."""
        return self._log.own()

    def why(self, position: int | None = None) -> views.Explanation:
        """Return what was decided and why: now, or as things stood at that position of the journal."""
        from gatewright.views.why import explain

        with self._history.reading() as state:
            entries, tasks = self._history.entries(), status.open_tasks(self._group, state)
            return explain(self.name, entries, position, tasks, self._group.head.entries() if self._task else [])

    def replay(self) -> views.Replay:
        """Derive every past decision again from the events before it."""
        result = replay([entry.event for entry in self._history.entries()], self._store.new_state)
        differences = tuple(views.Difference(**to_builtins(each)) for each in result.differences)
        return views.Replay(name=self.name, decisions=result.decisions, differences=differences)

    def decisions(self, *, since: int = 0, until: int | None = None) -> Iterator[dict[str, Any]]:
        """Return a program's decisions so far as JSON documents, oldest first, or those with revisions in a range."""
        from gatewright.programs.decision_log import read_decisions
        from gatewright.views.log import describe_event

        return read_decisions(self._store, self._history, describe_event, since, until)

    def picture(self) -> str:
        """Return the run's progress on its graph, as SVG to put into a page."""
        from gatewright.views import pictures
        from gatewright.views.progress import read_record

        return pictures.of_run(read_record(self._store, self.name))

    # Looking at its files

    def output(self, step: int) -> Path:
        """Return the file with what that step printed."""
        path = self._store.folder(self.name, step) / "log"
        if path.exists():
            return path
        if path.with_name(FREED_LOG).exists():
            remedy = "To keep logs for longer, raise `log_days` and `log_gb` under [retention] in gatewright.toml."
            raise LogFreed(f"The output of step {step} of {self.name} was deleted to free disk space.", remedy)
        raise GatewrightError(f"Run {self.name} has no output of a step {step}.", f"See: gatewright log {self.name}")

    def outputs(self) -> dict[int, Path]:
        """Return that file for each step that has run a program."""
        return {int(log.parent.name): log for log in self._store.folder(self.name).glob("[0-9]*/log")}

    def engine_output(self) -> Path:
        """Return the file to which detached engines print. It does not exist if there has been none."""
        return self._store.folder(self._group.name) / "engine.log"

    def report_files(self) -> dict[str, Path]:
        """Return the latest reports by name, with a folder's files one by one."""
        return {each.name: each.path for each in self.documents()}

    def documents(self, question: views.Question | None = None) -> list["Document"]:
        """Return the files of the latest reports, or only those that the question asks a person to read."""
        from gatewright.views.documents import asked_about, documents

        with self._history.reading() as state:
            found, has_change = [*documents(self._store, state)], not state.candidate.is_empty
        return asked_about(found, question.message, has_change=has_change) if question else found

    def revision(self, document: "Document") -> "FilePatch | None":
        """Return what has changed in the document since its earlier version, or None if this is the first."""
        from gatewright.views.documents import revision

        return revision(self._store.repo, document)

    # Looking at its change

    def change(self, since: str | None = None) -> views.Change:
        from gatewright.views.diff import change

        with self._history.reading() as state:
            test = state.spec.config.test
        return change(self._store.repo, *self._span(since), test)

    def changed_files(self, since: str | None = None) -> tuple[views.ChangedFile, ...]:
        """Return only the `files` of `change`, which is quicker."""
        from gatewright.views.diff import changed_files

        return changed_files(self._store.repo, *self._span(since))

    def diff(self, since: str | None = None) -> bytes:
        """Return the whole change as a patch, or what has changed since that commit."""
        return self._store.repo.diff(*self._span(since))

    def _span(self, since: str | None) -> tuple[str, str]:
        from gatewright.views.diff import span

        with self._history.reading() as state:
            base, commit = span(self._store, state)
        return base if since is None else self._commit(since), commit

    def _commit(self, revision: str) -> str:
        if found := find_commit(self._store.repo, storable(revision)):
            return found.id
        raise GatewrightError(f"There is no commit {revision}.", f"See the run's: git log gatewright/{self.name}")

    def version(self, question: str | None = None) -> "Version":
        """Return the work that the question is about, or else the run's, with the commits to compare it with."""
        from gatewright.views.diff import version

        with self._history.reading() as state:
            return version(self._store, state, question)

    def compare(self, version: "Version", since: str | None = None) -> "Comparison":
        """Return the version's patch file by file: from its base, or since an earlier candidate."""
        from gatewright.views.diff import compare

        return compare(self._store.repo, version, since)

    # Answering

    def approve(
        self,
        message: str = "",
        *,
        commit: str | None = None,
        question: str | None = None,
        commit_message: str | None = None,
        without: Sequence[str] = (),
    ) -> None:
        """Pass the open gate. With `commit`, do so only if that is still the candidate.

        A program can be approved `without` some tasks and those that need them, also before it has reached its gate.
        """
        if without and commit_message is not None:
            raise GatewrightError("Each task of a program has its own commit message.", "Leave out --commit-message.")
        if without or (question is None and commit_message is None and self._is_held_up()):
            self._approve_without(_names(without), _note(message), commit, question)
        else:
            self._approve_or_reject(True, _note(message), commit, question, commit_message)

    def _is_held_up(self) -> bool:
        with self._history.reading() as state:
            return parts.is_held_up(state, status.open_tasks(self._group, state).values())

    def _approve_without(self, tasks: Sequence[str], note: str, commit: str | None, question: str | None) -> None:
        from gatewright.api.parts import approve_without

        repo = self._store.repo
        self._decider.record(partial(approve_without, repo, named=tasks, note=note, commit=commit, question=question))

    def reject(self, message: str, *, commit: str | None = None, question: str | None = None) -> None:
        self._approve_or_reject(False, _required_note(message), commit, question)

    def _approve_or_reject(
        self, yes: bool, note: str, commit: str | None, question: str | None, commit_message: str | None = None
    ) -> None:
        by = self._store.repo.identity()

        def decide(state: State, own_id: str | None) -> list[Event]:
            events = commands.approve_or_reject(state, yes, by, note=note, question_id=own_id, commit=commit)
            return [*_reworded(state, commit_message), *events]

        self._decider.record_answer(question, decide)

    def answer(
        self,
        option: str,
        message: str = "",
        *,
        commit: str | None = None,
        question: str | None = None,
        limits: Mapping[str, float | str] | None = None,
        commit_message: str | None = None,
    ) -> None:
        """Choose one of a question's options. For `raise`, `limits` are totals in place of the one that it offers."""
        by, note, totals = self._store.repo.identity(), _note(message), _limits(limits) if limits else None

        def decide(state: State, own_id: str | None) -> list[Event]:
            events = commands.answer(state, option, by, note=note, question_id=own_id, commit=commit)
            events = [*_reworded(state, commit_message), *events]
            return events if totals is None else with_totals(state, events, totals)

        self._decider.record_answer(question, decide)

    # Guiding

    def resume(self, message: str = "", *, limits: Mapping[str, float | str] | None = None, rounds: int = 0) -> None:
        """Lift a pause and retry what had failed, in tasks too. `limits` are new totals, and `rounds` are added."""
        if rounds < 0:
            raise GatewrightError(f"{rounds} rounds cannot be added.", "Give a positive number.")
        by, note, totals = self._store.repo.identity(), _note(message), _limits(limits or {})
        decide = partial(program_commands.resume, by=by, limits=totals, rounds=rounds, note=note)
        self._decider.record_command("resume", decide)

    def take_up(self, tasks: Sequence[str]) -> None:
        """Go on with tasks that were skipped or left out, and those that they need, even if the rest has landed."""
        from gatewright.api.parts import take_up

        if not tasks:
            raise GatewrightError("No task was named.", f"See which were left out: gatewright status {self.name}")
        self._refresh_target()
        self._decider.record_for_several(
            lambda head, runs: take_up(self._group, runs[self._task], _names(tasks), self._tip(head))
        )

    def pause(self) -> None:
        """Start nothing more. What is running finishes."""
        self._decider.record_command("pause", self._decider.for_this_run(commands.pause))

    def unpause(self) -> None:
        """Lift a pause, in tasks too. Unlike `resume`, this answers no question."""
        self._decider.record_for_several(
            lambda _, runs: [(task, [Resumed()]) for task, own in runs.items() if own.owner.paused]
        )

    def hurry(self) -> None:
        """Try again now, instead of waiting for a usage limit to reset or an outage to pass."""
        require_person(self._store.repo)
        forget_usage_limits(self._store)
        self._decider.record_for_several(lambda _, runs: [(task, commands.hurry(own)) for task, own in runs.items()])

    def steer(self, message: str) -> None:
        """Interrupt the writer, keep its edits, and have it go on with this note."""
        note = _required_note(message)
        self._decider.record(lambda state: commands.steer(state, note))

    def amend(self, goal: str) -> None:
        """Replace the goal. The work so far goes back to its writer, and is reviewed against the new goal."""
        if not goal.strip():
            raise GatewrightError("The goal is empty.", 'Give the whole of the new one: -m "..."')
        by, text = self._store.repo.identity(), _note(goal)
        self._refresh_target()
        self._decider.record(lambda state: commands.amend(state, text, by, self._tip(state)))

    def rewind(self, to: str, message: str = "") -> None:
        """Put the work back as it was at an earlier candidate. With a message its writer goes on from there."""
        repo, commit, note = self._store.repo, self._commit(to), _note(message)
        self._settle()

        def decide(state: State) -> list[Event]:
            earlier = commands.rewind_to(state, commit)
            # It is a new commit on top of the old work, which is thus kept. And it inherits no review or approval.
            title = f"{self.name}: rewound to {commit[:10]}\n\nPosition {state.position}"
            rewound = repo.commit(earlier.tree, [state.candidate.commit], title)
            repo.pin(self.name, rewound)
            return commands.rewind(state, structs.replace(earlier, commit=rewound), commit, note)

        self._decider.record_revival(decide)

    def reload(self) -> None:
        """Take up gatewright.toml as it is now, apart from the limits. For a task, its whole program does."""
        from gatewright.api.reconfiguring import reload

        self._decider.record_for_several(lambda head, _: [(None, reload(self._store.repo, head))])

    def set_test(self, command: str) -> None:
        """Correct the test command, and void the results of the old one. For a task, its whole program does."""
        from gatewright.api.reconfiguring import set_test

        self._decider.record_for_several(lambda head, _: [(None, set_test(self._store.repo, head, _note(command)))])

    def grant(
        self, *, repairs: int | str | None = None, allow: Sequence[str] = (), replace: Mapping[str, str] | None = None
    ) -> None:
        """Allow a number of `repairs` or "unlimited", more paths, or one harness in another's place."""
        from gatewright.api.reconfiguring import grant

        patterns = tuple(map(storable, [allow] if isinstance(allow, str) else allow))
        replacements = {storable(old): storable(new) for old, new in (replace or {}).items()}
        self._decider.record(lambda state: grant(self._store.repo, state, repairs, patterns, replacements))

    def cancel(self, *, wait: bool = True) -> views.Status:
        """End the run and its agents, and keep its work on its branch. A task's program is not driven on.

        Without `wait` the decision is only recorded, and the run ends when it is next driven.
        """
        self._decider.record_command("cancel", self._decider.for_this_run(commands.cancel))
        if not wait:
            return self.status()
        deadline = time.monotonic() + CANCEL_SECONDS
        end = self._end_task if self._task else self.drive
        while (now := end()).state == "running" and time.monotonic() < deadline:
            time.sleep(0.05)
        return now

    def _end_task(self) -> views.Status:
        self._settle()
        self._decider.record(lambda state: [state.stopping] if state.stopping and not state.ledger.running else [])
        return self.status()

    def _settle(self) -> None:
        from gatewright.assembly.engine import settle

        settle(self._store, self._group.head)

    # After it has ended

    def land(self, *, commit: str | None = None) -> None:
        """Ask for a run that has succeeded to be landed. With `commit`, do so only if that is still the candidate."""
        by = self._store.repo.identity()

        def decide(state: State) -> list[Event]:
            if commit is not None:
                commands.require_commit(state, state.candidate.commit, commit)
            if self._task:
                program_commands.require_on_target(self._group.state(None), self._task)
            return commands.land(state, by)

        self._decider.record_revival(decide)

    def verify(self) -> None:
        """Ask for the required checks to be run on the target's tip. If one fails, the run is reopened and paused."""
        self._settle()
        self._refresh_target()
        self._decider.record(lambda state: commands.verify(state, self._tip(state)))

    def check_receipt(self) -> views.ReceiptCheck:
        """Check the receipt of the run's latest landing, which the target must still have."""
        from gatewright.views.receipts import check_landing

        with self._history.reading() as state:
            return check_landing(self._store, state)

    def reopen(self, message: str, *, commit: str | None = None) -> None:
        """Send the work back to its writer with this note. Landed work goes on from the target's tip."""
        by, note = self._store.repo.identity(), _required_note(message)
        self._refresh_target()

        def decide(state: State) -> list[Event]:
            if commit is not None:
                commands.require_commit(state, state.candidate.commit, commit)
            commands.require_unfinished_task(state)  # first, since its program's branch may be gone
            return commands.reopen(state, by, note, self._tip(state))

        self._decider.record_revival(decide)

    def _refresh_target(self) -> None:
        with self._history.reading() as state:
            spec, has_landed = state.spec, bool(state.landing.history)
        if has_landed:
            refresh_target(self._store.repo, spec)

    def _tip(self, state: State) -> Candidate:
        repo, target = self._store.repo, state.spec.target
        tip = target_tip(repo, state.spec)
        if tip is None:
            raise GatewrightError(f"The branch {target} is gone.", f"Bring it back with: git branch {target} COMMIT")
        tree = repo.tree(tip)
        return Candidate(tip, tree, tip, tree)

    # Editing by hand

    def edit(self) -> Path:
        """Return a prepared workspace with the candidate. It is yours until `finish_edit` or `discard_edit`."""
        from gatewright.api.editing import open_edit

        require_person(self._store.repo)
        return open_edit(self._store, self._history, self.name)

    def finish_edit(self) -> bool:
        """Make that workspace's files the new candidate, and return whether anything had changed."""
        from gatewright.api.editing import finish_edit

        require_person(self._store.repo)
        return finish_edit(self._store, self._history, self.name)

    def discard_edit(self) -> None:
        from gatewright.api.editing import discard_edit

        require_person(self._store.repo)
        discard_edit(self._store, self.name)


def _store_at(checkout: Path, store: RunStore) -> RunStore:
    """Return the store of the worktree that started a run. Its untracked files and hooks count, whichever drives it."""
    if checkout != store.repo.root:
        with suppress(GatewrightError):
            origin = open_store(checkout)
            if origin.repo.common_dir == store.repo.common_dir:
                origin.journal = store.journal  # a program and its tasks are written in one transaction
                return origin
    return store


def _limits(given: Mapping[str, float | str]) -> Limits:
    from gatewright.inputs.config_file import check_limits

    return check_limits(given)


def _names(tasks: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(storable, [tasks] if isinstance(tasks, str) else tasks)))


def _note(words: str) -> str:
    require_size(words, "The text")
    return storable(words)


def _reworded(state: State, message: str | None) -> list[Event]:
    if message is not None and not message.strip():
        raise GatewrightError("The commit message is empty.", "Write one, or keep the one that is proposed.")
    return [] if message is None else commands.reword(state, _note(message))


def _required_note(message: str) -> str:
    if not message.strip():
        raise GatewrightError("The message is empty.", 'Say what the builder should do: -m "..."')
    return _note(message)
