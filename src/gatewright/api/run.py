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

from gatewright.api import costs, family_decisions, status, summaries, views
from gatewright.api.family_decisions import Runs, Words
from gatewright.api.story import Story
from gatewright.core import decisions
from gatewright.core.events import Command, Event, Refused, Reported
from gatewright.core.jobs import Candidate
from gatewright.core.program import relay
from gatewright.core.program.specs import run_name
from gatewright.core.state import State
from gatewright.engine import stacking, targets
from gatewright.engine.family import Family
from gatewright.engine.person import require_person
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.inputs.text import require_size


class Run:
    """Get one from `gatewright.start` or `gatewright.get`.

    A decision is recorded at once, or refused with a `GatewrightError`. Only `drive` and `detach` run any steps.
    """

    def __init__(self, site: Site, name: str, program: "Run | None" = None) -> None:
        self._site = site
        self._history = site.history(name)
        with self._history.reading() as state:
            self.name: str = state.spec.name
            checkout, member = Path(state.spec.checkout), state.spec.member
        self._task = member.task if member else None
        self.program: Run | None = (program or Run(site, member.program)) if member else None  # if it is a task
        if self.program:
            self._site = self.program._site
        # Untracked files and hooks come from the worktree that started the run, whichever one drives it.
        elif checkout != site.repo.root:
            with suppress(GatewrightError):
                if (origin := Site(checkout)).repo.common_dir == site.repo.common_dir:
                    origin.journal = site.journal  # a program and its tasks are written in one transaction
                    self._site = origin
        self._family: Family = self.program._family if self.program else Family(self._site, self._history)
        self._story = Story(self._family, self._history)

    def __repr__(self) -> str:
        return f"<Run {self.name}>"

    def task(self, task: str) -> "Run":
        """The run of one of a program's tasks, once that has started."""
        return Run(self._site, run_name(self.name, task), self)

    # Driving

    def drive(self, *, stop: threading.Event | None = None, watch: Callable[[], None] | None = None) -> views.Status:
        """Go on until the run ends or waits, or `stop` is set. `watch` is called about ten times a second.

        Returns at once, with the state `running`, if another process is driving it. A task drives its program.
        """
        from gatewright.engine.driver import drive

        stop = stop or threading.Event()
        drive(self._site, self._family.head, stop, watch or (lambda: None))
        summaries.Index(self._site).refresh(self.name)
        status = self.status()
        for follower in self.stacked() if status.state == "succeeded" and not stop.is_set() else ():
            follower._follow(stop, watch)
        return status

    def stacked(self) -> list["Run"]:
        """Return the runs that started from this one's work, and are waiting for it to land."""
        return [Run(self._site, name) for name in stacking.stacked_on(self._site, self.name)]

    def _follow(self, stop: threading.Event, watch: Callable[[], None] | None) -> None:
        """Go on with the landing, if that was all that it waited for."""
        with self._history.reading() as state:
            spec, base, questions = state.spec, state.candidate.base, list(state.questions.values())
        is_blocked = [question.code for question in questions] == ["landing-blocked"]
        if is_blocked and not stacking.why_it_must_wait(self._site, spec, base):
            self.answer("retry", question=questions[0].id)
            self.drive(stop=stop, watch=watch)

    def detach(self) -> views.Status:
        """Drive the run in a process that outlives this one and its terminal."""
        output = self._site.folder(self._family.name) / "engine.log"
        output.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", "gatewright", "drive", "--", self.name]
        with output.open("ab") as log:
            engine = subprocess.Popen(
                command,
                cwd=self._site.repo.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=engine.wait, daemon=True).start()
        while engine.poll() is None and not self._site.is_driven(self.name):
            time.sleep(0.02)
        return self.status()

    # Looking

    def status(self) -> views.Status:
        return status.status(self._site, self._family, self._history, self.name)

    def plan(self) -> views.Plan:
        from gatewright.api.plan import plan

        with self._history.reading() as state:
            return plan(self._site.repo, state)

    def cost(self) -> views.Cost:
        with self._history.reading() as state:
            return costs.cost(state, self._started_tasks(state))

    def _started_tasks(self, state: State) -> Iterator[State]:
        """One at a time, since there may be thousands."""
        for task, card in (state.board.cards | state.board.dropped if state.board else {}).items():
            if card.standing and (own := self._family.find(task)):
                yield own
                self._family.forget(task)

    def log(self, after: int = 0) -> list[views.LogEntry]:
        """What has happened since that position, in a program's tasks too."""
        return self._story.since(after)

    def why(self, position: int | None = None) -> views.Explanation:
        """What was decided and why: now, or as things stood at that position of the journal."""
        from gatewright.api.explaining import explain

        with self._history.reading() as state:
            entries, tasks = self._history.entries(), status.open_tasks(self._family, state)
            return explain(self.name, entries, position, tasks, self._family.head.entries() if self._task else [])

    def replay(self) -> views.Replay:
        """Derive every past decision again from the events before it."""
        from gatewright.core.replay import replay

        result = replay([entry.event for entry in self._history.entries()])
        differences = tuple(views.Difference(**to_builtins(each)) for each in result.differences)
        return views.Replay(name=self.name, decisions=result.decisions, differences=differences)

    def decisions(self) -> Iterator[dict[str, Any]]:
        """Those of a program so far, oldest first, as JSON documents. Refuses at once if one could not be true."""
        from gatewright.api.decisions import read_decisions

        return read_decisions(self._site, self._history)

    def output(self, step: int) -> Path:
        """The file with what that step printed."""
        path = self._site.folder(self.name, step) / "log"
        if not path.exists():
            raise GatewrightError(
                f"Run {self.name} has no output of a step {step}.", f"See: gatewright log {self.name}"
            )
        return path

    def change(self) -> views.Change:
        from gatewright.api.changes import change

        return change(self._site.repo, *self._span())

    def diff(self) -> bytes:
        """The whole change as a patch."""
        return self._site.repo.diff(*self._span())

    def _span(self) -> tuple[str, str]:
        from gatewright.api.changes import span

        with self._history.reading() as state:
            return span(self._site, state)

    # Deciding

    def _decide(self, decision: Callable[[State], list[Event]]) -> None:
        self._tell(self._alone(decision))

    def _alone(self, decision: Callable[[State], list[Event]]) -> Callable[[State, Runs], Words]:
        return lambda _, runs: [(self._task, decision(runs[self._task]))]

    def _tell(self, decision: Callable[[State, Runs], Words]) -> None:
        """In one transaction, whichever of a program's runs it is for."""
        require_person(self._site)
        family = self._family
        with family.writing() as head:
            runs = {self._task: family.state(self._task)}
            runs.update(status.open_tasks(family, runs[self._task]).items())
            for task, events in list(decision(head, runs)):
                for event in events:
                    family.append(task, event)
                if task and events and head.board:
                    # Even if it stands as it did, so that the program's log has the decision at once.
                    own = family.state(task)
                    news = relay.report(head, task, own) or Reported(task, own.position, head.board.standing(task))
                    family.append(None, news)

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
            task, own_id = family_decisions.addressee(runs, question)
            return [(task, decision(runs[task], own_id))]

        self._tell(routed)

    def _take_up(self, decision: Callable[[State], list[Event]]) -> None:
        """A decision that would have a run go on after it has ended."""

        def guarded(head: State, runs: Runs) -> Words:
            if events := decision(runs[self._task]):
                family_decisions.require_a_future(head, self._task)
            return [(self._task, events)]

        self._tell(guarded)

    def approve(self, message: str = "", *, commit: str | None = None, question: str | None = None) -> None:
        """Pass the open gate. With `commit`, only if that is still the candidate."""
        self._say(True, message, commit, question)

    def reject(self, message: str, *, commit: str | None = None, question: str | None = None) -> None:
        self._say(False, _required(message), commit, question)

    def _say(self, yes: bool, message: str, commit: str | None, question: str | None) -> None:
        by, note = self._site.repo.identity(), _note(message)
        self._reply(
            question, lambda own, which: decisions.say(own, yes, by, note=note, question_id=which, commit=commit)
        )

    def answer(self, option: str, message: str = "", *, commit: str | None = None, question: str | None = None) -> None:
        by, note = self._site.repo.identity(), _note(message)
        self._reply(
            question, lambda own, which: decisions.answer(own, option, by, note=note, question_id=which, commit=commit)
        )

    def resume(self, message: str = "", *, limits: Mapping[str, float | str] | None = None, rounds: int = 0) -> None:
        """Lift a pause and retry what had failed, in tasks too. `limits` are new totals; `rounds` are added."""
        from gatewright.inputs.config_file import check_limits

        if rounds < 0:
            raise GatewrightError(f"{rounds} rounds cannot be added.", "Give a positive number.")
        by, note, totals = self._site.repo.identity(), _note(message), check_limits(limits or {})
        self._operate("resume", partial(family_decisions.resume, by=by, limits=totals, rounds=rounds, note=note))

    def hurry(self) -> None:
        """Try again now, instead of waiting for a usage limit to reset or an outage to pass."""
        from gatewright.engine import holds

        require_person(self._site)
        holds.lift(self._site)
        self._tell(lambda _, runs: [(task, decisions.hurry(own)) for task, own in runs.items()])

    def reload(self) -> None:
        """Take up gatewright.toml as it is now, apart from the limits. For a task, its whole program does."""
        from gatewright.engine.reloading import reload

        self._tell(lambda head, _: [(None, reload(self._site.repo, head))])

    def set_test(self, command: str) -> None:
        """Correct the test command, and void the results of the old one. For a task, its whole program does."""
        from gatewright.engine.reloading import set_test

        self._tell(lambda head, _: [(None, set_test(self._site.repo, head, _note(command)))])

    def grant(
        self, *, repairs: int | str | None = None, allow: Sequence[str] = (), replace: Mapping[str, str] | None = None
    ) -> None:
        """Standing authority: a number of `repairs` or "unlimited", more paths, or one harness in another's place."""
        from gatewright.engine.granting import grant

        patterns = tuple(map(text, [allow] if isinstance(allow, str) else allow))
        replacements = {text(old): text(new) for old, new in (replace or {}).items()}
        self._decide(lambda state: grant(self._site.repo, state, repairs, patterns, replacements))

    def pause(self) -> None:
        """Start nothing more. What is running finishes."""
        self._operate("pause", self._alone(decisions.pause))

    def steer(self, message: str) -> None:
        """Interrupt the writer, keep its edits, and have it go on with this note."""
        note = _required(message)
        self._decide(lambda state: decisions.steer(state, note))

    def land(self) -> None:
        """Ask for a run that has succeeded to be landed."""
        by = self._site.repo.identity()
        self._take_up(lambda state: decisions.land(state, by))

    def cancel(self) -> views.Status:
        """End the run and its agents, and keep its work on its branch. A task's program is not driven on."""
        self._operate("cancel", self._alone(decisions.cancel))
        deadline, end = time.monotonic() + 10, self._end_task if self._task else self.drive
        while (now := end()).state == "running" and time.monotonic() < deadline:
            time.sleep(0.05)
        return now

    def _end_task(self) -> views.Status:
        from gatewright.engine.driver import settle

        settle(self._site, self._family.head)
        self._decide(lambda state: [state.stopping] if state.stopping and not state.running else [])
        return self.status()

    # After it has ended

    def verify(self) -> None:
        """Ask for the required checks to be run on the target's tip. If one fails, the run is reopened and paused."""
        from gatewright.engine.driver import settle

        settle(self._site, self._history)
        self._refresh()
        self._decide(lambda state: decisions.verify(state, self._tip(state)))

    def check_receipt(self) -> views.ReceiptCheck:
        """That of its latest landing, which the target must still hold."""
        from gatewright.api.receipts import check_landing

        with self._history.reading() as state:
            return check_landing(self._site, state)

    def reopen(self, message: str) -> None:
        """Send the work back to its writer with this note. Landed work goes on from the target's tip."""
        by, note = self._site.repo.identity(), _required(message)
        self._refresh()

        def reopened(state: State) -> list[Event]:
            decisions.require_unfinished_task(state)  # first, since its program's branch may be gone
            return decisions.reopen(state, by, note, self._tip(state))

        self._take_up(reopened)

    def _refresh(self) -> None:
        with self._history.reading() as state:
            spec, has_landed = state.spec, bool(state.landings)
        if has_landed:
            targets.refresh(self._site.repo, spec)

    def _tip(self, state: State) -> Candidate:
        repo, target = self._site.repo, state.spec.target
        if not (tip := targets.tip(repo, state.spec)):
            raise GatewrightError(f"The branch {target} is gone.", f"Bring it back with: git branch {target} COMMIT")
        tree = repo.tree(tip)
        return Candidate(tip, tree, tip, tree)

    # Editing by hand

    def edit(self) -> Path:
        """A prepared workspace with the candidate. It is yours until `finish_edit` or `discard_edit`."""
        from gatewright.engine.editing import open_edit

        require_person(self._site)
        return open_edit(self._site, self._history, self.name)

    def finish_edit(self) -> bool:
        """Make that workspace's files the new candidate. Returns whether anything had changed."""
        from gatewright.engine.editing import finish_edit

        require_person(self._site)
        return finish_edit(self._site, self._history, self.name)

    def discard_edit(self) -> None:
        from gatewright.engine.editing import discard_edit

        require_person(self._site)
        discard_edit(self._site, self.name)


def text(words: str) -> str:
    """A shell can pass bytes that are not UTF-8, and the journal cannot hold them."""
    return words.encode(errors="replace").decode().strip()


def slot_texts(slots: Mapping[str, str]) -> dict[str, str]:
    """Like `text`, but the spaces around a value are its own."""
    return {key: value.encode(errors="replace").decode() for key, value in slots.items()}


def _note(words: str) -> str:
    require_size(words, "The text")
    return text(words)


def _required(message: str) -> str:
    if not message.strip():
        raise GatewrightError("The message is empty.", 'Say what the builder should do: -m "..."')
    return _note(message)
