"""An observation is all that supervision knows of a run at one position of its journal.

`status --json` prints it as it is.

It holds only values, so later events cannot change it, and every "when" in it is a position. A program's also
has the entries of its open tasks, each with its `task`, and with positions in that task's journal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from gatewright.core import evidence, limits
from gatewright.core.decide import facts_at, proposals
from gatewright.core.state import AskedQuestion, State, Step
from gatewright.core.tables import Facts, conductor, facts_of
from gatewright.events.jobs import Abandoned, RunAgent, Worked, is_dispatch
from gatewright.programs import waits
from gatewright.programs.state import ProgramState, program_in

EntryState = Literal["open", "closed", "failed", "refused"]


class Value(Struct, frozen=True, kw_only=True):
    pass


class ObservedDecline(Value, frozen=True, kw_only=True):
    gate: str
    position: int
    candidate: str
    by: str
    note: str
    redone: bool  # whether something new has been made since


class LedgerEntry(Value, frozen=True, kw_only=True):
    step: int
    node: str
    role: str
    task: str | None = None
    round: int
    harness: str | None
    model: str | None
    state: EntryState  # `failed` if it was cut short, and `refused` if it never started and so cost nothing
    usd: float
    estimated: bool
    opened: int  # the position at which it started
    closed: int | None  # the position at which it ended


class Estimate(Value, frozen=True, kw_only=True):
    role: str
    node: str
    usd: float


class Count(Value, frozen=True, kw_only=True):
    role: str
    node: str
    task: str | None = None
    count: int


class Artifact(Value, frozen=True, kw_only=True):
    name: str
    position: int | None  # that of its latest version, unless a person wrote it
    lacking: tuple[str, ...] | None  # the sections that its contract misses, if it has one


class Escalation(Value, frozen=True, kw_only=True):
    question: str
    code: str
    candidate: str
    asked: int  # the position at which it was asked
    open: bool
    resolved: int | None  # the position at which it was answered
    option: str | None  # the answer
    by: str | None


class Surface(Value, frozen=True, kw_only=True):
    node: str
    task: str | None = None
    paths: tuple[str, ...]


class Grants(Value, frozen=True, kw_only=True):
    repairs: int | Literal["unlimited"]
    allow: tuple[str, ...]


class Observation(Value, frozen=True, kw_only=True):
    position: int
    candidate: str
    facts: Facts  # the six facts, for `candidate`
    #: The verdict of the required checks and reviews on the candidate, once they have given one.
    verification: Literal["pass", "fail"] | None
    #: When the files last changed. A tree that a critic has failed is not reviewed again unless you say so.
    last_change: int | None
    declines: tuple[ObservedDecline, ...]  # each gate's latest refusal
    budget_enforced: bool  # false with `usd = "unlimited"`. Metering goes on
    estimates: tuple[Estimate, ...]  # what each agent reserves, and is charged if its cost stays unknown
    ledger: tuple[LedgerEntry, ...]  # each dispatch
    spent_usd: float
    idle: tuple[Count, ...]  # dispatches that handed in nothing new. New work or your answer clears the count
    bounces: tuple[Count, ...]  # unusable results that were sent back. Each dispute starts from none
    artifacts: tuple[Artifact, ...]  # each report
    escalations: tuple[Escalation, ...]  # every question, with when it was asked and answered, how and by whom
    in_flight: tuple[Surface, ...]  # the paths that each running writer may change
    grants: Grants  # See supervision.md#standing-authority


def observe(state: State, tasks: Sequence[State] = (), program: State | None = None) -> Observation:
    """Return a run's observation. For a program, give the runs of its open tasks. For a task, give its program."""
    shape, candidate, runs = state.shape, state.candidate, (state, *tasks)
    return Observation(
        position=state.position,
        candidate=candidate.commit,
        facts=_in_a_program(state, program, _facts(state)),
        verification=evidence.verification(state, candidate),
        last_change=state.work.changed_at,
        declines=tuple(
            ObservedDecline(
                gate=gate, position=d.position, candidate=d.candidate.commit, by=d.by, note=d.note, redone=d.redone
            )
            for gate, d in state.owner.declines.items()
        ),
        budget_enforced=not limits.is_flat_rate(state),
        estimates=tuple(
            Estimate(role=node.role_name, node=node.id, usd=limits.estimate(state, node))
            for node in shape.dispatched_agents.values()
        ),
        ledger=tuple(_entry(run, step) for run in runs for step in run.ledger.steps.values() if is_dispatch(step.job)),
        spent_usd=state.ledger.spent["usd"],
        idle=tuple(count for run in runs for count in _counts(run, "idle")),
        bounces=tuple(count for run in runs for count in _counts(run, "malformed")),
        artifacts=tuple(_artifact(state, name) for name in state.evidence.reports | state.evidence.lacking),
        escalations=tuple(_escalation(state, asking) for asking in state.owner.asked.values()),
        in_flight=tuple(surface for run in runs for surface in _surfaces(run)),
        grants=Grants(repairs=state.owner.extra_attempts, allow=tuple(state.owner.granted)),
    )


def _facts(state: State) -> Facts:
    """Return the facts of the branch that holds the candidate. Any other that can go on is `other_work`."""
    if state.ending or state.stopping or not state.work.visits:
        return facts_of(state, state.candidate)
    branches = [(visit, facts_at(state, visit, proposal)) for visit, proposal in proposals(state)]
    asked_first = sorted(branches, key=lambda pair: (pair[0].candidate != state.candidate, pair[1].permit != "missing"))
    (_, facts), *others = asked_first
    return replace(facts, other_work=facts.other_work or any(conductor(f).label == "DISPATCH" for _, f in others))


def _in_a_program(state: State, program: State | None, facts: Facts) -> Facts:
    """Adjust the facts for a program or a task.

    A program's work is its tasks', and what holds a task up may be its program.
    """
    tasks = program_in(state)
    if tasks and not (state.ending or state.stopping) and (tasks.node, 0) in state.work.visits:
        return _of_the_tasks(state, tasks, facts)
    if not (program and state.spec.member) or state.ending:
        return facts
    hold = waits.waiting_of_task(program, state.spec.member.task)
    if not hold or hold.cause == "person":
        return facts
    if program.owner.paused:
        return replace(facts, hold=True, other_work=False)
    if hold.cause in ("budget", "program"):
        return replace(facts, permit="missing", other_work=False)
    return replace(facts, collision=True, other_work=False)


def _of_the_tasks(state: State, program: ProgramState, facts: Facts) -> Facts:
    work = "unproven" if program.unfinished and facts.work == "proven" else facts.work
    if waits.needs_a_person(state, program) and not state.is_busy:
        return replace(facts, work=work, permit="missing", collision=False, other_work=False)
    if program.leases or program.ready:
        return replace(facts, work=work, collision=False, other_work=not state.owner.paused)
    return replace(facts, work=work, hold=facts.hold or bool(program.open))  # all that are open are paused


def _task(state: State) -> str | None:
    return state.spec.member.task if state.spec.member else None


def _surfaces(state: State) -> Iterator[Surface]:
    for step in state.ledger.running.values():
        if isinstance(step.job, RunAgent) and state.shape.edits(step.node):
            paths = state.shape.owned_paths(step.node) or state.spec.allow or ["*"]
            yield Surface(node=step.label, task=_task(state), paths=tuple(paths))


def _entry(state: State, step: Step) -> LedgerEntry:
    agent = state.shape.agents.get(step.node)
    return LedgerEntry(
        step=step.id,
        node=step.label,
        role=agent.role_name if agent else "check",
        task=_task(state),
        round=step.round,
        harness=step.job.harness if isinstance(step.job, RunAgent) else None,
        model=step.model,
        state=_entry_state(step),
        usd=step.spent["usd"],
        estimated=step.estimated,
        opened=step.opened,
        closed=step.closed,
    )


def _entry_state(step: Step) -> EntryState:
    if step.outcome is None:
        return "open"
    if not step.spent["dispatches"]:
        return "refused"
    cut_short = isinstance(step.outcome, Worked) and step.outcome.reply.ending != "finished"
    return "failed" if cut_short or isinstance(step.outcome, Abandoned) else "closed"


def _counts(state: State, cause: Literal["idle", "malformed"]) -> Iterator[Count]:
    """Yield the counts of retries.

    A count belongs to one visit, and a person's answer clears it: so it is per dispute, not per lifetime.
    """
    for visit in state.work.visits.values():
        count = 0 if visit.retry or visit.settled else visit.repeats[cause]
        if cause == "idle" and visit.step and visit.step.reply and visit.step.reply.ending == "finished":
            count = (
                count + 1
                if evidence.has_handed_in_same_work(state, visit) and not (visit.retry or visit.settled)
                else 0
            )
        if count:
            yield Count(role=state.shape.agents[visit.node].role_name, node=visit.node, task=_task(state), count=count)


def _artifact(state: State, name: str) -> Artifact:
    step = state.ledger.steps.get(state.evidence.reports.get(name, 0))
    return Artifact(name=name, position=step.closed if step else None, lacking=state.evidence.lacking.get(name))


def _escalation(state: State, asking: AskedQuestion) -> Escalation:
    question, answer = asking.question, asking.answer
    return Escalation(
        question=question.id,
        code=question.code,
        candidate=question.candidate,
        asked=asking.position,
        open=question.id in state.owner.questions,
        resolved=asking.answered_at,
        option=answer.option if answer else None,
        by=answer.by if answer else None,
    )
