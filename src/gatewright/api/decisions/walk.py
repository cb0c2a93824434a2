"""Folds a program's events, and each task's as far as it has reported, and finds the decisions among them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gatewright.api.decisions.admissions import Admissions
from gatewright.api.decisions.attempts import Attempts
from gatewright.api.decisions.member import Member
from gatewright.api.decisions.terms import Decision, UnsayableError, effect
from gatewright.api.narration import headline, narrate
from gatewright.core import events as ev, jobs
from gatewright.core.fold import apply
from gatewright.core.program.records import Revision
from gatewright.core.state import State
from gatewright.journal.store import Entry

SHA1_DIGITS = 40
# Any other command to a task may be an order that its program has passed on, and so has been shown already.
OWN_COMMANDS = (ev.Answered, ev.Paused, ev.Resumed, ev.Edited)


@dataclass(frozen=True)
class Journals:
    program: Sequence[Entry]
    task: Callable[[str], Sequence[Entry]]
    prompt: Callable[[str, int], str]  # of a run's step


@dataclass(frozen=True)
class Followed:
    member: Member
    attempts: Attempts
    admissions: Admissions


class Walk:
    def __init__(self, journals: Journals) -> None:
        started = journals.program[0].event
        assert isinstance(started, ev.RunStarted) and started.spec.source
        if len(started.candidate.base) != SHA1_DIGITS:
            raise UnsayableError("its repository uses SHA-256, and the schema's commits have 40 digits")
        self._journals = journals
        self.start, self.source = started.candidate, started.spec.source
        self.state = State(started)
        assert self.state.board
        self.board = self.state.board
        self.tasks: dict[str, Followed] = {}
        self.source_digest = ""  # as it was when it could last be read
        self.statuses: dict[str, str] = {}  # those that the program has set since it last read them

    def take(self, entry: Entry) -> Iterator[Decision]:
        """The state is as of each decision until the next is asked for."""
        event = entry.event
        if isinstance(event, ev.Reported):
            yield from self._catch_up(event)
        apply(self.state, event)
        match event:
            case ev.Attached(revision=revision):
                self._revised(revision)
            case ev.Leased(task, 1):
                yield effect(f"Task {task} is ready, and has been leased.", "launch_phase_coordinator", phaseId=task)
            case ev.Reported(task) if self.board.card(task).is_done and self._closes_at_once(task):
                self.statuses[task] = "closed"
            case ev.StepFinished(step, jobs.Surveyed() as outcome):
                yield from self._surveyed(self.state.steps[step].job, outcome)
            case ev.Asked(question) if question.code == "budget":
                yield Decision(headline(question.message), "budget_exhausted")
            case ev.Refused(command):
                yield Decision(f"The command {command} was refused.", refusal=event)
            case ev.Stopping(ev.Ended("cancelled")):
                yield _command(self.state, entry)
            case _ if isinstance(event, ev.Act):
                yield _command(self.state, entry)

    def _catch_up(self, report: ev.Reported) -> Iterator[Decision]:
        task, entries = report.task, self._journals.task(report.task)
        if task not in self.tasks:
            started = entries[0].event
            assert isinstance(started, ev.RunStarted)
            member = Member(self.state, started)
            self.tasks[task] = Followed(member, Attempts(member, self._journals.prompt), Admissions(member))
        followed, own = self.tasks[task], self.tasks[task].member.state
        for entry in entries[own.position : report.position]:
            apply(own, entry.event)
            yield from followed.attempts.after(entry)
            yield from followed.admissions.after(entry)
            if isinstance(entry.event, ev.Asked) and entry.event.question.code == "budget":
                yield Decision(f"Task {task}: {headline(entry.event.question.message)}", "budget_exhausted")
            elif isinstance(entry.event, OWN_COMMANDS):
                yield _command(own, entry)
        if self._closes_at_once(task):
            yield from followed.admissions.closed()
        elif self.source.kind == "beads-file":
            yield from followed.admissions.left_open("The Beads file is not committed, so no task is closed in it")

    def _closes_at_once(self, task: str) -> bool:
        """In the commit that lands, or else in the journal, for a task that no tracker has."""
        return self.board.card(task).is_repair or (self.source.kind != "bd" and self.source.is_committed)

    def _surveyed(self, job: jobs.Job, outcome: jobs.Surveyed) -> Iterator[Decision]:
        assert isinstance(job, jobs.Survey)
        self.statuses |= dict.fromkeys(outcome.closed, "closed") | dict.fromkeys(outcome.reopened, "open")
        self._revised(outcome.revision)
        for task in job.close:
            admissions = self.tasks[task].admissions
            yield from admissions.closed() if task in outcome.closed else admissions.left_open(outcome.troubles[0])

    def _revised(self, revision: Revision | None) -> None:
        if revision and revision.digest:
            self.source_digest = revision.digest
            for task in revision.tasks if self.source.kind == "bd" else ():
                self.statuses.pop(task.id, None)


def _command(state: State, entry: Entry) -> Decision:
    told = narrate(state, entry)
    return Decision(f"{state.spec.name}: {told.text if told else entry.event.__struct_config__.tag}", is_command=True)
