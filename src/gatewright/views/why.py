"""This module says what the manager and the conductor decided, from which facts, and what happens next."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from gatewright.assembly.states import new_state
from gatewright.core import evidence, limits
from gatewright.core.concerns import concerns_of
from gatewright.core.decide import decide
from gatewright.core.fold import apply
from gatewright.core.state import State
from gatewright.core.tables import conductor, manager
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.journal.store import Entry
from gatewright.programs import waits
from gatewright.programs.state import ProgramState, program_in, the_program
from gatewright.text import gist, headline, some
from gatewright.views import types as views
from gatewright.views.log import actor, doing
from gatewright.views.observation import Count, Observation, observe
from gatewright.views.status import questions

MOST_TASKS = 20


def explain(
    name: str, entries: Sequence[Entry], position: int | None, tasks: dict[str, State], of_program: Sequence[Entry]
) -> views.Explanation:
    """Explain a run at one position.

    `tasks` are a program's open ones as they are now, and `of_program` is the journal of a task's program.
    """
    if position is not None and not 1 <= position <= len(entries):
        remedy = f"Give one from 1 to {len(entries)}. They are listed by: gatewright log {name} --json"
        raise GatewrightError(f"The journal of run {name} has no position {position}.", remedy)
    state = _folded(entries[:position])
    program = _folded([*takewhile(lambda entry: not _is_later(entry, state), of_program)]) if of_program else None
    tasks = tasks if position is None else {}
    seen = observe(state, [*tasks.values()], program)
    hold = _hold(state, program)
    ruling, action = manager(seen.facts), conductor(seen.facts)
    return views.Explanation(
        name=state.spec.name,
        position=state.position,
        manager=views.Label(label=ruling.label, reason=ruling.reason),
        conductor=views.Label(label=action.label, reason=action.reason),
        facts=(*(_progress(the_program(state)) if state.lead else ()), *_work(state), *_authority(state, seen)),
        commands=tuple(command for question in questions(state, tasks) for command in question.commands),
        next=(*hold, *_of_tasks(state, tasks), *_next(state)),  # last, since it moves the state on
        observation=seen,
    )


def _folded(entries: Sequence[Entry]) -> State:
    started, *events = (entry.event for entry in entries)
    assert isinstance(started, ev.RunStarted)
    state = new_state(started)
    for event in events:
        apply(state, event)
    return state


def _is_later(entry: Entry, task: State) -> bool:
    """Return whether the program hears there of something that has yet to happen to the task."""
    assert task.spec.member
    event = entry.event
    return isinstance(event, ev.Reported) and event.task == task.spec.member.task and event.position > task.position


def _hold(state: State, program: State | None) -> list[str]:
    if not (program and state.spec.member) or state.ending or state.ledger.running or state.owner.questions:
        return []
    hold = waits.waiting_of_task(program, state.spec.member.task)
    return [f"It {hold.words}."] if hold else []


def _progress(program: ProgramState) -> Iterator[str]:
    if program.tasks:
        done = sum(task_state.is_done for task_state in program.tasks.values())
        yield f"{done:,} of its {len(program.tasks):,} tasks are finished."
    if failed := [task for task, task_state in program.tasks.items() if task_state.has_failed]:
        yield f"These ended without landing: {some(failed, waits.MOST_NAMED)}."
    if program.queue:
        yield f"The landing queue holds {some([*program.queue], waits.MOST_NAMED)}."
    yield from (*program.refusals, *program.troubles)


def _of_tasks(state: State, tasks: dict[str, State]) -> Iterator[str]:
    if not (program := program_in(state)) or state.ending:
        return
    left = dict.fromkeys([*program.open, *(task for task in program.tasks if task in program.unfinished)])
    for task in islice(left, MOST_TASKS):
        own, task_status = tasks.get(task), program.status(task)
        if own and (own.ledger.running or own.owner.questions):
            yield from (f"Task {task}: {actor(step)} is {doing(own, step)}." for step in own.ledger.running.values())
            yield from (f"Task {task} asks: {gist(each.message)}" for each in own.owner.questions.values())
        elif hold := waits.waiting_of(state, program, program.task_state(task)):
            yield f"Task {task} {hold.words}."
        else:
            yield f"Task {task} is {task_status.stage if program.task_state(task).status else 'ready to start'}."
    if len(left) > MOST_TASKS:
        yield f"{len(left) - MOST_TASKS:,} more are left: gatewright status {state.spec.name} --all"


def _work(state: State) -> Iterator[str]:
    candidate = state.candidate
    about_commit, short = state.evidence.of(candidate), candidate.commit[:10]
    if state.landing.history:
        yield f"The run landed on {state.spec.destination} as {state.landing.history[-1].commit[:10]}."
    yield f"The candidate is {short}{', which changes nothing so far' if candidate.is_empty else ''}."
    if about_commit.refused:
        yield "A person has turned it down."
    yield from (f"{defect.title}." for defect in evidence.defects(state, candidate))
    if state.lead and state.lead.unfinished:
        return  # each task has its own checks and reviews
    for check in evidence.required_checks(state, candidate):
        if (result := state.evidence.checked(check, candidate.tree)) is None:
            yield "The commit hooks have not run on it." if check.is_hooks else f"{check.label} has not run on it."
        elif result.passed:
            yield "The commit hooks passed on it." if check.is_hooks else f"{check.label} passed on it."
    for concern in concerns_of(state, candidate):
        yield f"{concern.message}: {', '.join(concern.subjects)}."
    unreviewed = evidence.missing_reviews(state, candidate)
    yield from (f"{critic} has given no usable verdict on it." for critic in unreviewed)
    for step in about_commit.reviews.values():
        if step.reply and step.reply.verdict == "pass" and step.node not in unreviewed:
            yield f"{step.label} passed it."
    if about_commit.approval:
        yield f"{about_commit.approval.by} approved it at {about_commit.approval.gate}."


def _authority(state: State, seen: Observation) -> Iterator[str]:
    for count in seen.idle:
        yield f"{_who(count)} has handed in nothing new {_times(count.count)}."
    for count in seen.bounces:
        yield f"{_who(count)} has been sent back {_times(count.count)} for a result that could not be used."
    for question in state.owner.questions.values():
        yield f"Question {question.id} is open: {headline(question.message)}"
    if state.owner.paused:
        yield "The run is paused."
    if state.owner.extra_attempts:
        yield f"The owner has granted {state.owner.extra_attempts} more tries before the run asks."
    if state.owner.granted:
        yield f"The owner has allowed changes to {', '.join(state.owner.granted)}."
    spent = (limits.amount(measure, state.ledger.spent[measure]) for measure in ("usd", "dispatches"))
    yield f"It has used {' and '.join(spent)}."


def _who(count: Count) -> str:
    return f"{count.node} of {count.task}" if count.task else count.node


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _next(state: State) -> Iterator[str]:
    """Yield what happens next. The state is a copy, so what the core would decide can simply be played on it."""
    if state.ending:
        yield f"Nothing. The run has {state.ending.outcome}. {headline(state.ending.reason)}"
        return
    for step in state.ledger.running.values():
        yield f"Under way: {actor(step)}, {doing(state, step)}."
    while event := decide(state):
        apply(state, event)
        match event:
            case ev.StepStarted():
                step = state.ledger.steps[event.step]
                yield f"To start: {actor(step)}, {doing(state, step)}."
            case ev.Ended(outcome, reason):
                yield f"The run ends as {outcome}. {headline(reason)}"
    for question in state.owner.questions.values():
        yield f"It waits for the answer to {question.id}: {headline(question.message)}"
    if state.owner.paused:
        yield f"Nothing more starts until: gatewright resume {state.spec.name}"
