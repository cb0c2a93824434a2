"""This module folds the events of a program and its tasks, and writes the decisions among them as documents."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from gatewright.core.fold import apply
from gatewright.core.state import State
from gatewright.events import events as ev, jobs
from gatewright.events.program_records import Revision
from gatewright.journal.store import Entry
from gatewright.programs.decision_log import terms
from gatewright.programs.decision_log.admissions import Admissions
from gatewright.programs.decision_log.attempts import Attempts, team_policy
from gatewright.programs.decision_log.terms import (
    Code,
    Decision,
    Json,
    Member,
    UnsayableError,
    digest,
    effect,
    integration_ref,
    moment,
)
from gatewright.programs.orders import opening, template_key
from gatewright.programs.state import TaskState, the_program
from gatewright.programs.waits import ProgramPhase, program_phase
from gatewright.text import headline

SHA1_DIGITS = 40
# Any other command to a task may be an order that its program has passed on, and so has been shown already.
OWN_COMMANDS = (ev.Answered, ev.Paused, ev.Resumed, ev.Edited)
ENDED = ("stopped", "completed")
NO_COMMAND = "No operator command is behind this decision."


@dataclass(frozen=True)
class Journals:
    program: Sequence[Entry]
    task: Callable[[str, int], Sequence[Entry]]  # its entries after a position
    prompt: Callable[[str, int], str]  # of a run's step
    new_state: Callable[[ev.RunStarted], State]
    describe: Callable[[State, Entry], str]  # says what an event was, as the log does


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
        self.journals = journals
        self.start, self.source = started.candidate, started.spec.source
        self.state = journals.new_state(started)
        self.program = the_program(self.state)
        self.tasks: dict[str, Followed] = {}
        self._unfolded: dict[str, deque[Entry]] = {}
        self.source_digest = ""  # as it was when it could last be read
        self.statuses: dict[str, str] = {}  # those that the program has set since it last read them

    def take(self, entry: Entry) -> Iterator[Decision]:
        """Fold an event, and yield its decisions. The state is as of each decision until the next is asked for."""
        event = entry.event
        if isinstance(event, ev.Reported):
            yield from self._catch_up(event)
        apply(self.state, event)
        match event:
            case ev.Attached(revision=revision):
                self._revised(revision)
            case ev.Leased(task, 1):
                yield effect(f"Task {task} is ready, and has been leased.", "launch_phase_coordinator", phaseId=task)
            case ev.Reported(task) if self.program.task_state(task).is_done and self._closes_at_once(task):
                self.statuses[task] = "closed"
            case ev.StepFinished(step, jobs.ProgramSynced() as outcome):
                yield from self._synced(self.state.ledger.steps[step].job, outcome)
            case ev.Asked(question) if question.code == "budget":
                yield Decision(headline(question.message), "budget_exhausted")
            case ev.Refused(command):
                yield Decision(f"The command {command} was refused.", refusal=event)
            case ev.Stopping(ev.Ended("cancelled")):
                yield self._command(self.state, entry)
            case _ if isinstance(event, ev.PersonsEvent):
                yield self._command(self.state, entry)

    def _catch_up(self, report: ev.Reported) -> Iterator[Decision]:
        task = report.task
        if task not in self.tasks:
            self._unfolded[task] = deque(self.journals.task(task, 0))
            started = self._unfolded[task].popleft().event
            assert isinstance(started, ev.RunStarted)
            member = Member(self.state, self.journals.new_state(started))
            self.tasks[task] = Followed(member, Attempts(member, self.journals.prompt), Admissions(member))
        followed, own = self.tasks[task], self.tasks[task].member.state
        entries = self._unfolded[task]
        if own.position + len(entries) < report.position:  # it has gone on since it was read
            entries.extend(self.journals.task(task, own.position + len(entries)))
        while entries and own.position < report.position:
            entry = entries.popleft()
            apply(own, entry.event)
            yield from followed.attempts.after(entry)
            yield from followed.admissions.after(entry)
            if isinstance(entry.event, ev.Asked) and entry.event.question.code == "budget":
                yield Decision(f"Task {task}: {headline(entry.event.question.message)}", "budget_exhausted")
            elif isinstance(entry.event, OWN_COMMANDS):
                yield self._command(own, entry)
        if self._closes_at_once(task):
            yield from followed.admissions.closed()
        elif self.source.closes == "commit":
            file = "task file" if self.source.is_a_file else "Beads file"
            yield from followed.admissions.left_open(f"The {file} is not committed, so no task is closed in it")

    def _closes_at_once(self, task: str) -> bool:
        """Return whether landing closes the task: in its commit, or in the journal if no tracker has it."""
        return self.program.task_state(task).is_repair or (self.source.closes != "tracker" and self.source.is_committed)

    def _synced(self, job: jobs.Job, outcome: jobs.ProgramSynced) -> Iterator[Decision]:
        assert isinstance(job, jobs.SyncProgram)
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

    def _command(self, state: State, entry: Entry) -> Decision:
        return Decision(f"{state.spec.name}: {self.journals.describe(state, entry)}", is_command=True)


# Making a document of each decision, and one more whenever the program has changed without any


def documents(walk: Walk, since: int) -> Iterator[Json]:
    writer = Writer(walk, since)
    for entry in walk.journals.program[1:]:
        for decision in walk.take(entry):
            if walk.program.attachment:  # the limits with which it was started come first, and are no command
                yield from writer.write(decision, entry.at)
        if walk.program.attachment and writer.has_news():
            yield from writer.write(Decision(writer.outlook()), entry.at)


class Writer:
    def __init__(self, walk: Walk, since: int) -> None:
        self._walk = walk
        self._since = since  # earlier revisions are only counted
        self._graph = ProgramGraph(walk)
        self._revision = 0
        self._shown: object = None
        self._withheld: list[Decision] = []

    def has_news(self) -> bool:
        return self._shown != self._view(self._state("graph_snapshot"))

    def outlook(self) -> str:
        state, program = self._walk.state, self._walk.program
        said = state.ending.reason if state.ending else next((q.message for q in state.owner.questions.values()), "")
        done = sum(task_state.is_done for task_state in program.tasks.values())
        word = program_phase(state, program).replace("attention_required", "waiting for a person")
        word = "a draft" if word == "draft" else word
        return f"The program is {word}, with {done} of {len(program.tasks)} tasks done. {headline(said)}".strip()

    def write(self, decision: Decision, at: float) -> Iterator[Json]:
        """Yield a decision's documents.

        The protocol allows no action while certification fails, so what ends meanwhile is acknowledged after it.
        """
        if failures := self._walk.program.failures:
            self._withheld += [decision] if decision.action else []
            reason = f"The program must be certified again: {', '.join(failures)}. {decision.reason}"
            waiting = replace(decision, reason=reason, code="recertification_required", action=None, receipt=None)
            yield from self._document(waiting, at)
            return
        withheld, self._withheld = self._withheld, []
        for each in (*withheld, decision):
            yield from self._document(each, at)

    def _document(self, decision: Decision, at: float) -> Iterator[Json]:
        state = self._state(decision.code)
        self._shown, self._revision = self._view(state), self._revision + 1
        if self._revision <= self._since:
            return
        yield {
            "schemaVersion": 1,
            "kind": "effects" if decision.code == "mutable_phase" else "wait",
            "decisionCode": decision.code,
            "action": deepcopy(decision.action) or {"kind": "wait"},  # actions share parts, and a reader may change one
            "certificationFailures": list(self._walk.program.failures),
            "programRevision": self._revision - 1,
            "programState": state,
            "operatorDecision": _operator_decision(decision),
            "reason": decision.reason,
            "wakeConditions": self._wake_conditions(),
            "graph": self._graph.at(at, [decision.receipt] if decision.receipt else []),
        }

    def _state(self, code: Code) -> ProgramPhase:
        """Return the program's phase.

        The protocol ties three codes to one state, although here the other tasks go on.
        """
        state = program_phase(self._walk.state, self._walk.program)
        needs_attention = self._walk.program.failures or code in ("admission_blocked", "budget_exhausted")
        return "attention_required" if needs_attention and state not in ENDED else state

    def _view(self, state: ProgramPhase) -> object:
        walk, program = self._walk, self._walk.program
        return (
            state,
            program.failures,
            walk.source_digest,
            self._graph.head,
            len(program.tasks),
            len(program.unfinished),
        )

    def _wake_conditions(self) -> list[str]:
        walk = self._walk
        if (state := program_phase(walk.state, walk.program)) in ENDED:
            return []
        if state in ("paused", "attention_required") and not walk.state.is_busy:
            return ["operator_intent"]
        is_watched = walk.source.is_outside
        causes = ["effect_receipt", "operator_intent"]
        return [*causes, "beads_changed"] if is_watched else causes


def _operator_decision(decision: Decision) -> Json:
    if decision.refusal:
        return {"status": "rejected", "code": "invalid_state", "message": decision.refusal.reason}
    return {"status": "accepted", "code": "accepted", "message": decision.reason if decision.is_command else NO_COMMAND}


# The part of a document that shows the whole program as it stands


class ProgramGraph:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._rehearsals: dict[object, State] = {}

    @property
    def head(self) -> str:
        program = self._walk.program
        return ("integration_ref_mismatch" in program.failures and program.head) or self._walk.state.candidate.commit

    def at(self, time: float, receipts: list[Json]) -> Json:
        walk, spec, program = self._walk, self._walk.state.spec, self._walk.program
        found = program.found or program.attachment
        assert found
        title, build, ref = (
            program.title or _first_line(spec.goal) or spec.name,
            found.build,
            integration_ref(spec.name),
        )
        return {
            "programId": spec.name,
            "title": title,
            "outcome": program.outcome or spec.goal or title,
            # Until an agent has written the plan, the goal is all the source that there is.
            "beadsRevision": f"sha256:{walk.source_digest}" if walk.source_digest else digest(spec.goal),
            "graphDigest": digest({task: task_state.task.needs for task, task_state in program.tasks.items()}),
            "observedAt": moment(time),
            "budgets": terms.of_program(walk.state, program),
            "phases": [self._phase(task_state) for task_state in program.tasks.values()],
            "sourceIdentity": {
                "sourceCommit": walk.start.base,
                "sourceDigest": f"sha256:{build.on_disk}",
                "installedDigest": f"sha256:{build.loaded}",
                "schemaGeneration": f"sha256:{build.events}",
                "adapterDigest": f"sha256:{build.adapters}",
                "generationId": f"dirtyloops:{build.engine}",
                "parity": "current" if build.loaded == build.on_disk else "stale",
            },
            "repository": {
                "repositoryId": found.repository,
                "head": self.head,
                "gitCommonDir": found.common_dir,
                "symbolicRef": ref,
                "integrationRef": ref,
            },
            "receipts": receipts,
        }

    def _phase(self, task_state: TaskState) -> Json:
        walk, program, task = self._walk, self._walk.program, task_state.task
        own = walk.tasks[task.id].member.state if task.id in walk.tasks else self._rehearsed(task_state)
        assert own.spec.member
        blockers = [] if task_state.status or task_state.is_done else program.blocked_by(task_state)
        is_held = task_state.skipped or (task.wanted == "held" and not task_state.status)
        return {
            "phaseId": task.id,
            "title": task.title or _first_line(task.goal) or task.id,
            "beadsStatus": walk.statuses.get(task.id, task.status),
            "state": "integrated" if task_state.is_done else "blocked" if blockers or is_held else "ready",
            "dependencyIds": list(task.needs),
            "blockedBy": blockers,
            "blockerPath": program.blocker_path(task_state) if blockers else [],
            "policy": {
                "declaredPaths": list(task.paths),
                "admissionChecks": [check.command for check in own.shape.required_checks()],
                "requiredReviews": list(own.shape.required_reviews()),
                "teamPolicy": team_policy(own.spec.member.team),
            },
            "budgets": terms.of_task(own),
        }

    def _rehearsed(self, task_state: TaskState) -> State:
        """Return the state in which the task's run would begin, or that of another with the same graph, checks and
        limits.
        """
        walk, task = self._walk, task_state.task
        orders = [order for order in task_state.orders if isinstance(order, ev.LimitsSet)]
        key = (template_key(task), walk.state.spec.config.team, task.checks, task.limits, *orders)
        if key not in self._rehearsals:
            started, *following = opening(walk.state, walk.program, task_state, walk.start)
            assert isinstance(started, ev.RunStarted)
            self._rehearsals[key] = walk.journals.new_state(started)
            for event in (*following, *orders):
                apply(self._rehearsals[key], event)
        return self._rehearsals[key]


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip("# ")
