"""A handle on one run."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from gatewright.core.commands import (
    answer,
    cancel,
    hurry,
    land,
    pause,
    reopen,
    require_unfinished_task,
    say,
    steer,
    verify,
)
from gatewright.core.state import State
from gatewright.engine import stacking, store
from gatewright.engine.group import RunGroup
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Command, Event, Refused, Reported
from gatewright.events.jobs import Candidate
from gatewright.inputs.text_files import require_size
from gatewright.isolation.person import require_person
from gatewright.programs import commands, relay
from gatewright.programs.commands import Runs, Words
from gatewright.programs.orders import run_name
from gatewright.text import storable
from gatewright.views import cost, status, summaries, types as views
from gatewright.views.log import RunLog


class Run:
    """Get one from `gatewright.start` or `gatewright.get`.

    A decision is recorded at once, or refused with a `GatewrightError`. Only `drive` and `detach` run any steps.
    """

    def __init__(self, store: RunStore, name: str, program: "Run | None" = None) -> None:
        self._store = store
        self._history = store.history(name)
        with self._history.reading() as state:
            self.name: str = state.spec.name
            checkout, member = Path(state.spec.checkout), state.spec.member
        self._task = member.task if member else None
        self.program: Run | None = (program or Run(store, member.program)) if member else None  # if it is a task
        if self.program:
            self._store = self.program._store
        # Untracked files and hooks come from the worktree that started the run, whichever one drives it.
        elif checkout != store.repo.root:
            with suppress(GatewrightError):
                if (origin := RunStore(checkout)).repo.common_dir == store.repo.common_dir:
                    origin.journal = store.journal  # a program and its tasks are written in one transaction
                    self._store = origin
        self._group: RunGroup = self.program._group if self.program else RunGroup(self._store, self._history)
        self._story = RunLog(self._group, self._history)

    def __repr__(self) -> str:
        return f"<Run {self.name}>"

    def task(self, task: str) -> "Run":
        """The run of one of a program's tasks, once that has started."""
        return Run(self._store, run_name(self.name, task), self)

    # Driving

    def drive(self, *, stop: threading.Event | None = None, watch: Callable[[], None] | None = None) -> views.Status:
        """Go on until the run ends or waits, or `stop` is set. `watch` is called about ten times a second.

        Returns at once, with the state `running`, if another process is driving it. A task drives its program.
        """
        from gatewright.engine.driver import drive

        stop = stop or threading.Event()
        drive(self._store, self._group.head, stop, watch or (lambda: None))
        summaries.RunIndex(self._store).refresh(self.name)
        status = self.status()
        for follower in self.stacked() if status.state == "succeeded" and not stop.is_set() else ():
            follower._follow(stop, watch)
        return status

    def stacked(self) -> list["Run"]:
        """Return the runs that started from this one's work, and are waiting for it to land."""
        return [Run(self._store, name) for name in stacking.stacked_on(self._store, self.name)]

    def _follow(self, stop: threading.Event, watch: Callable[[], None] | None) -> None:
        """Go on with the landing, if that was all that it waited for."""
        with self._history.reading() as state:
            spec, base, questions = state.spec, state.candidate.base, list(state.questions.values())
        is_blocked = [question.code for question in questions] == ["landing-blocked"]
        if is_blocked and not stacking.why_it_must_wait(self._store, spec, base):
            self.answer("retry", question=questions[0].id)
            self.drive(stop=stop, watch=watch)

    def detach(self) -> views.Status:
        """Drive the run in a process that outlives this one and its terminal."""
        output = self._store.folder(self._group.name) / "engine.log"
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", "gatewright", "drive", "--", self.name]
        with output.open("ab") as log:
            engine = subprocess.Popen(
                command,
                cwd=self._store.repo.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=engine.wait, daemon=True).start()
        while engine.poll() is None and not self._store.is_driven(self.name):
            time.sleep(0.02)
        return self.status()

    # Looking

    def status(self) -> views.Status:
        return status.status(self._store, self._group, self._history, self.name)

    def plan(self) -> views.Plan:
        from gatewright.views.dry_run import plan

        with self._history.reading() as state:
            return plan(self._store.repo, state)

    def cost(self) -> views.Cost:
        with self._history.reading() as state:
            return cost.cost(state, self._started_tasks(state))

    def _started_tasks(self, state: State) -> Iterator[State]:
        """One at a time, since there may be thousands."""
        for task, task_state in (state.board.tasks | state.board.dropped if state.board else {}).items():
            if task_state.status and (own := self._group.find(task)):
                yield own
                self._group.forget(task)

    def log(self, after: int = 0) -> list[views.LogEntry]:
        """What has happened since that position, in a program's tasks too."""
        return self._story.since(after)

    def why(self, position: int | None = None) -> views.Explanation:
        """What was decided and why: now, or as things stood at that position of the journal."""
        from gatewright.views.why import explain

        with self._history.reading() as state:
            entries, tasks = self._history.entries(), status.open_tasks(self._group, state)
            return explain(self.name, entries, position, tasks, self._group.head.entries() if self._task else [])

    def replay(self) -> views.Replay:
        """Derive every past decision again from the events before it."""
        from gatewright.core.decide import replay

        result = replay([entry.event for entry in self._history.entries()])
        differences = tuple(views.Difference(**to_builtins(each)) for each in result.differences)
        return views.Replay(name=self.name, decisions=result.decisions, differences=differences)

    def decisions(self) -> Iterator[dict[str, Any]]:
        """Those of a program so far, oldest first, as JSON documents. Refuses at once if one could not be true."""
        from gatewright.programs.decision_log import read_decisions

        return read_decisions(self._store, self._history)

    def output(self, step: int) -> Path:
        """The file with what that step printed."""
        path = self._store.folder(self.name, step) / "log"
        if not path.exists():
            raise GatewrightError(
                f"Run {self.name} has no output of a step {step}.", f"See: gatewright log {self.name}"
            )
        return path

    def change(self) -> views.Change:
        from gatewright.views.diff import change

        return change(self._store.repo, *self._span())

    def diff(self) -> bytes:
        """The whole change as a patch."""
        return self._store.repo.diff(*self._span())

    def _span(self) -> tuple[str, str]:
        from gatewright.views.diff import span

        with self._history.reading() as state:
            return span(self._store, state)

    # Deciding

    def _decide(self, decision: Callable[[State], list[Event]]) -> None:
        self._tell(self._alone(decision))

    def _alone(self, decision: Callable[[State], list[Event]]) -> Callable[[State, Runs], Words]:
        return lambda _, runs: [(self._task, decision(runs[self._task]))]

    def _tell(self, decision: Callable[[State, Runs], Words]) -> None:
        """In one transaction, whichever of a program's runs it is for."""
        require_person(self._store)
        group = self._group
        with group.writing() as head:
            runs = {self._task: group.state(self._task)}
            runs.update(status.open_tasks(group, runs[self._task]).items())
            for task, events in list(decision(head, runs)):
                for event in events:
                    group.append(task, event)
                if task and events and head.board:
                    # Even if it stands as it did, so that the program's log has the decision at once.
                    own = group.state(task)
                    news = relay.report(head, task, own) or Reported(task, own.position, head.board.status(task))
                    group.append(None, news)

    def _operate(self, command: Command, decision: Callable[[State, Runs], Words]) -> None:
        """Like `_tell`, but a program keeps a record of a refusal too."""
        refusals: list[GatewrightError] = []

        def noting(head: State, runs: Runs) -> Words:
            try:
                return list(decision(head, runs))
            except GatewrightError as error:
                refusals.append(error)
                return [(None, [Refused(command, error.message)])] if runs[self._task].board else []

        self._tell(noting)
        if refusals:
            raise refusals[0]

    def _reply(self, question: str | None, decision: Callable[[State, str | None], list[Event]]) -> None:
        def routed(_: State, runs: Runs) -> Words:
            task, own_id = commands.addressee(runs, question)
            return [(task, decision(runs[task], own_id))]

        self._tell(routed)

    def _take_up(self, decision: Callable[[State], list[Event]]) -> None:
        """A decision that would have a run go on after it has ended."""

        def guarded(head: State, runs: Runs) -> Words:
            if events := decision(runs[self._task]):
                commands.require_a_future(head, self._task)
            return [(self._task, events)]

        self._tell(guarded)

    def approve(self, message: str = "", *, commit: str | None = None, question: str | None = None) -> None:
        """Pass the open gate. With `commit`, only if that is still the candidate."""
        self._say(True, message, commit, question)

    def reject(self, message: str, *, commit: str | None = None, question: str | None = None) -> None:
        self._say(False, _required(message), commit, question)

    def _say(self, yes: bool, message: str, commit: str | None, question: str | None) -> None:
        by, note = self._store.repo.identity(), _note(message)
        self._reply(question, lambda own, which: say(own, yes, by, note=note, question_id=which, commit=commit))

    def answer(self, option: str, message: str = "", *, commit: str | None = None, question: str | None = None) -> None:
        by, note = self._store.repo.identity(), _note(message)
        self._reply(question, lambda own, which: answer(own, option, by, note=note, question_id=which, commit=commit))

    def resume(self, message: str = "", *, limits: Mapping[str, float | str] | None = None, rounds: int = 0) -> None:
        """Lift a pause and retry what had failed, in tasks too. `limits` are new totals; `rounds` are added."""
        from gatewright.inputs.config_file import check_limits

        if rounds < 0:
            raise GatewrightError(f"{rounds} rounds cannot be added.", "Give a positive number.")
        by, note, totals = self._store.repo.identity(), _note(message), check_limits(limits or {})
        self._operate("resume", partial(commands.resume, by=by, limits=totals, rounds=rounds, note=note))

    def hurry(self) -> None:
        """Try again now, instead of waiting for a usage limit to reset or an outage to pass."""
        from gatewright.engine import local

        require_person(self._store)
        local.forget_usage_limits(self._store)
        self._tell(lambda _, runs: [(task, hurry(own)) for task, own in runs.items()])

    def reload(self) -> None:
        """Take up gatewright.toml as it is now, apart from the limits. For a task, its whole program does."""
        from gatewright.api.reconfiguring import reload

        self._tell(lambda head, _: [(None, reload(self._store.repo, head))])

    def set_test(self, command: str) -> None:
        """Correct the test command, and void the results of the old one. For a task, its whole program does."""
        from gatewright.api.reconfiguring import set_test

        self._tell(lambda head, _: [(None, set_test(self._store.repo, head, _note(command)))])

    def grant(
        self, *, repairs: int | str | None = None, allow: Sequence[str] = (), replace: Mapping[str, str] | None = None
    ) -> None:
        """Standing authority: a number of `repairs` or "unlimited", more paths, or one harness in another's place."""
        from gatewright.api.reconfiguring import grant

        patterns = tuple(map(storable, [allow] if isinstance(allow, str) else allow))
        replacements = {storable(old): storable(new) for old, new in (replace or {}).items()}
        self._decide(lambda state: grant(self._store.repo, state, repairs, patterns, replacements))

    def pause(self) -> None:
        """Start nothing more. What is running finishes."""
        self._operate("pause", self._alone(pause))

    def steer(self, message: str) -> None:
        """Interrupt the writer, keep its edits, and have it go on with this note."""
        note = _required(message)
        self._decide(lambda state: steer(state, note))

    def land(self) -> None:
        """Ask for a run that has succeeded to be landed."""
        by = self._store.repo.identity()
        self._take_up(lambda state: land(state, by))

    def cancel(self) -> views.Status:
        """End the run and its agents, and keep its work on its branch. A task's program is not driven on."""
        self._operate("cancel", self._alone(cancel))
        deadline, end = time.monotonic() + 10, self._end_task if self._task else self.drive
        while (now := end()).state == "running" and time.monotonic() < deadline:
            time.sleep(0.05)
        return now

    def _end_task(self) -> views.Status:
        from gatewright.engine.driver import settle

        settle(self._store, self._group.head)
        self._decide(lambda state: [state.stopping] if state.stopping and not state.running else [])
        return self.status()

    # After it has ended

    def verify(self) -> None:
        """Ask for the required checks to be run on the target's tip. If one fails, the run is reopened and paused."""
        from gatewright.engine.driver import settle

        settle(self._store, self._history)
        self._refresh()
        self._decide(lambda state: verify(state, self._tip(state)))

    def check_receipt(self) -> views.ReceiptCheck:
        """That of its latest landing, which the target must still hold."""
        from gatewright.views.receipts import check_landing

        with self._history.reading() as state:
            return check_landing(self._store, state)

    def reopen(self, message: str) -> None:
        """Send the work back to its writer with this note. Landed work goes on from the target's tip."""
        by, note = self._store.repo.identity(), _required(message)
        self._refresh()

        def reopened(state: State) -> list[Event]:
            require_unfinished_task(state)  # first, since its program's branch may be gone
            return reopen(state, by, note, self._tip(state))

        self._take_up(reopened)

    def _refresh(self) -> None:
        with self._history.reading() as state:
            spec, has_landed = state.spec, bool(state.landings)
        if has_landed:
            store.refresh_target(self._store.repo, spec)

    def _tip(self, state: State) -> Candidate:
        repo, target = self._store.repo, state.spec.target
        if not (tip := store.target_tip(repo, state.spec)):
            raise GatewrightError(f"The branch {target} is gone.", f"Bring it back with: git branch {target} COMMIT")
        tree = repo.tree(tip)
        return Candidate(tip, tree, tip, tree)

    # Editing by hand

    def edit(self) -> Path:
        """A prepared workspace with the candidate. It is yours until `finish_edit` or `discard_edit`."""
        from gatewright.api.editing import open_edit

        require_person(self._store)
        return open_edit(self._store, self._history, self.name)

    def finish_edit(self) -> bool:
        """Make that workspace's files the new candidate. Returns whether anything had changed."""
        from gatewright.api.editing import finish_edit

        require_person(self._store)
        return finish_edit(self._store, self._history, self.name)

    def discard_edit(self) -> None:
        from gatewright.api.editing import discard_edit

        require_person(self._store)
        discard_edit(self._store, self.name)


def slot_texts(slots: Mapping[str, str]) -> dict[str, str]:
    """Like `text`, but the spaces around a value are its own."""
    return {key: value.encode(errors="replace").decode() for key, value in slots.items()}


def _note(words: str) -> str:
    require_size(words, "The text")
    return storable(words)


def _required(message: str) -> str:
    if not message.strip():
        raise GatewrightError("The message is empty.", 'Say what the builder should do: -m "..."')
    return _note(message)
