"""What a person may do to a run. Each function returns the events to record, or refuses and changes nothing."""

from gatewright.core import events as ev
from gatewright.core.config import Limits
from gatewright.core.jobs import Candidate
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.graph.document import Gate, StopNode


def answer_gate(
    state: State, result: str, by: str, *, note: str, question_id: str | None, commit: str | None
) -> list[ev.Event]:
    """Approve or reject, in whatever words the gate has for that."""
    question = _question(state, question_id, commit)
    gate = state.shape.nodes[question.node]
    options = state.shape.options(gate) if isinstance(gate, Gate) and question.code == "gate" else {}
    option = next((option for option, leads_to in options.items() if leads_to == result), None)
    if option is None:
        headline = question.message.partition("\n")[0]
        raise GatewrightError(
            f"Run {state.spec.name} is not asking for approval: {headline}", _choices(state, question)
        )
    return [ev.Answered(question.id, option, by, note)]


def answer(
    state: State, choice: str, by: str, *, note: str, question_id: str | None, commit: str | None
) -> list[ev.Event]:
    question = _question(state, question_id, commit)
    matches = [option for option in question.options if option.casefold() == choice.casefold()] or [
        option for option in question.options if choice and option.casefold().startswith(choice.casefold())
    ]
    if len(matches) != 1:
        raise GatewrightError(f"{choice!r} is not one of the answers to {question.id}.", _choices(state, question))
    answered = ev.Answered(question.id, matches[0], by, note)
    match question.code, answered.option:
        case "max-iterations", "continue" if question.loop:
            return [answered, ev.RoundsAdded((question.loop,), 1)]
        case "budget", "raise" if question.raise_to:
            return [answered, ev.LimitsSet(question.raise_to)]
        case code, "cancel" if code != "gate":
            return [answered, ev.CancelRequested()]
    return [answered]


def resume(state: State, by: str, *, limits: Limits, rounds: int, note: str) -> list[ev.Event]:
    """Lift a pause, set limits, and try again whatever had failed. A cap, a budget or a gate is not waved through."""
    if limits != Limits() or rounds or note:
        _require_open(state)
    events: list[ev.Event] = [ev.Resumed()] if state.paused else []
    if limits != Limits():
        events.append(ev.LimitsSet(limits))
    if rounds:
        capped = [q.loop for q in state.questions.values() if q.code == "max-iterations" and q.loop]
        events.append(ev.RoundsAdded(tuple(capped or state.laps), rounds))
    if note:
        events.append(ev.Noted(note))
    failed = [q for q in state.questions.values() if q.code != "gate" and "retry" in q.options]
    return events + [ev.Answered(question.id, "retry", by) for question in failed]


def pause(state: State) -> list[ev.Event]:
    _require_open(state)
    return [] if state.paused else [ev.Paused()]


def cancel(state: State) -> list[ev.Event]:
    if state.cancelling and not state.landed:
        return []
    _require_open(state)
    return [ev.CancelRequested()]


def steer(state: State, note: str) -> list[ev.Event]:
    _require_open(state)
    if state.questions:
        # Steering uses no round, so here it would be a way around a cap.
        at_gate = any(question.code == "gate" for question in state.questions.values())
        remedy = f"Send your note with: gatewright {'reject' if at_gate else 'resume'} {state.spec.name} -m TEXT"
        raise GatewrightError(f"Run {state.spec.name} is waiting for an answer, so there is nobody to steer.", remedy)
    return [ev.Noted(note, steers=True)]


def require_editable(state: State, opened_at: str | None) -> None:
    name = state.spec.name
    if state.landed or state.cancelling:
        _require_open(state)
    if state.running:
        remedy = f"Let it come to rest first: gatewright pause {name}, then gatewright status {name}"
        raise GatewrightError(f"Run {name} is in the middle of a step.", remedy)
    if state.writer is None:
        raise GatewrightError(f"Run {name} has no work to edit yet.", f"Start it with: gatewright resume {name}")
    if opened_at != state.candidate.commit:
        raise GatewrightError(
            f"Run {state.spec.name} has moved on since it was opened for editing.",
            f"Copy what you want to keep, then: gatewright edit {state.spec.name} --discard",
        )


def edit(state: State, candidate: Candidate) -> list[ev.Event]:
    return [] if candidate == state.candidate else [ev.Edited(candidate)]


def land(state: State, by: str) -> list[ev.Event]:
    name = state.spec.name
    if state.landed:
        return []
    if state.ending and state.ending.outcome == "succeeded":
        return [ev.LandRequested()]
    _require_open(state)
    at_success = all(isinstance(state.shape.nodes[node], StopNode) for node in state.visits)
    if not (state.visits and at_success and state.will_land):
        remedy = f"See what it is waiting for: gatewright status {name}"
        if any(question.node in state.shape.landing_gates for question in state.questions.values()):
            remedy = f"Answer its gate first: gatewright approve {name}"
        raise GatewrightError(f"Run {name} has not succeeded, so there is nothing to land.", remedy)
    return resume(state, by, limits=Limits(), rounds=0, note="")


def _require_open(state: State) -> None:
    if state.ending or state.cancelling:
        outcome = state.ending.outcome if state.ending else "cancelled"
        raise GatewrightError(f"Run {state.spec.name} has ended: {outcome}.", "Start another with: gatewright run GOAL")


def _question(state: State, question_id: str | None, commit: str | None) -> ev.Question:
    name = state.spec.name
    _require_open(state)
    look = f"See where it stands: gatewright status {name}"
    questions = [question for question in state.questions.values() if question_id in (None, question.id)]
    if not questions:
        raise GatewrightError(f"Run {name} has no open question{f' {question_id}' if question_id else ''}.", look)
    if len(questions) > 1:
        raise GatewrightError(f"Run {name} has {len(questions)} open questions.", "Choose one with --question ID.")
    candidate = questions[0].candidate
    if commit is not None and not (len(commit) >= 4 and candidate.startswith(commit.lower())):
        raise GatewrightError(f"The candidate of run {name} is {candidate[:10]}, not {commit or 'empty'}.", look)
    return questions[0]


def _choices(state: State, question: ev.Question) -> str:
    return f"Answer with: gatewright answer {state.spec.name} OPTION, one of: {', '.join(question.options)}"
