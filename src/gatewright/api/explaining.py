"""Says in plain words what the manager and the conductor decided, from which facts, and what happens next."""

from collections.abc import Iterator, Sequence

from gatewright.api import views
from gatewright.api.narration import actor, doing, headline
from gatewright.api.questions import question_view
from gatewright.core import events as ev, evidence, limits
from gatewright.core.decide import decide
from gatewright.core.fold import apply
from gatewright.core.observation import Observation, observe
from gatewright.core.state import State
from gatewright.core.tables import conductor, manager
from gatewright.errors import GatewrightError
from gatewright.journal.store import Entry


def explain(name: str, entries: Sequence[Entry], position: int | None) -> views.Explanation:
    if position is not None and not 1 <= position <= len(entries):
        remedy = f"Give one from 1 to {len(entries)}. They are listed by: gatewright log {name} --json"
        raise GatewrightError(f"The journal of run {name} has no position {position}.", remedy)
    started, *events = (entry.event for entry in entries[:position])
    assert isinstance(started, ev.RunStarted)
    state = State(started)
    for event in events:
        apply(state, event)
    seen = observe(state)
    ruling, action = manager(seen.facts), conductor(seen.facts)
    return views.Explanation(
        name=state.spec.name,
        position=state.position,
        manager=views.Label(label=ruling.label, reason=ruling.reason),
        conductor=views.Label(label=action.label, reason=action.reason),
        facts=(*_work(state), *_authority(state, seen)),
        commands=tuple(c for q in state.questions.values() for c in question_view(state, q).commands),
        next=tuple(_next(state)),  # last, since it moves the state on
        observation=seen,
    )


def _work(state: State) -> Iterator[str]:
    candidate, shape = state.candidate, state.shape
    dossier, short = state.dossier(candidate), candidate.commit[:10]
    if state.landings:
        yield f"The run landed on {state.spec.target} as {state.landings[-1].commit[:10]}."
    yield f"The candidate is {short}{', which changes nothing so far' if candidate.is_empty else ''}."
    if dossier.refused:
        yield "A person has turned it down."
    yield from (f"{defect.title}." for defect in evidence.defects(state, candidate))
    for check in shape.required_checks():
        if (result := state.checked(check, candidate.tree)) is None:
            yield f"`{check.command}` has not run on it."
        elif result.passed:
            yield f"`{check.command}` passed on it."
    unreviewed = evidence.missing_reviews(state, candidate)
    yield from (f"{critic} has given no usable verdict on it." for critic in unreviewed)
    for step in dossier.reviews.values():
        if step.reply and step.reply.verdict == "pass" and step.node not in unreviewed:
            yield f"{step.label} passed it."
    if dossier.approval:
        yield f"{dossier.approval.by} approved it at {dossier.approval.gate}."


def _authority(state: State, seen: Observation) -> Iterator[str]:
    for count in seen.idle:
        yield f"{count.node} has handed in nothing new {_times(count.count)}."
    for count in seen.bounces:
        yield f"{count.node} has been sent back {_times(count.count)} for a result that could not be used."
    for question in state.questions.values():
        yield f"Question {question.id} is open: {headline(question.message)}"
    if state.paused:
        yield "The run is paused."
    if state.repairs:
        yield f"The owner has granted {state.repairs} repairs beyond the engine's own caps."
    if state.granted:
        yield f"The owner has allowed changes to {', '.join(state.granted)}."
    spent = (limits.amount(measure, state.spent[measure]) for measure in ("usd", "dispatches"))
    yield f"It has used {' and '.join(spent)}."


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _next(state: State) -> Iterator[str]:
    """The state is a copy, so what the core would decide can simply be played on it."""
    if state.ending:
        yield f"Nothing. The run has {state.ending.outcome}. {headline(state.ending.reason)}"
        return
    for step in state.running.values():
        yield f"Under way: {actor(step)}, {doing(state, step)}."
    while event := decide(state):
        apply(state, event)
        match event:
            case ev.StepStarted():
                step = state.steps[event.step]
                yield f"To start: {actor(step)}, {doing(state, step)}."
            case ev.Ended(outcome, reason):
                yield f"The run ends as {outcome}. {headline(reason)}"
    for question in state.questions.values():
        yield f"It waits for the answer to {question.id}: {headline(question.message)}"
    if state.paused:
        yield f"Nothing more starts until: gatewright resume {state.spec.name}"
