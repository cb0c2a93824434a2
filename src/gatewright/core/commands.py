"""What a person may do to a run. Each function returns the events to record, or refuses and changes nothing."""

from gatewright.core import fold, scope
from gatewright.core.fold import to_send_back
from gatewright.core.state import Place, State, is_turned_away
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.config import PROGRAM_LIMITS, Config, Limits
from gatewright.events.jobs import Candidate, Land, Publish
from gatewright.events.records import Question
from gatewright.forges.pull_request import left_open

YES_OR_NO = ("gate", "step", "human", "irreversible")  # the questions that `approve` and `reject` answer
START_ANOTHER = "Start another with: gatewright run GOAL"
STALLS = ("diminishing-returns", "evidence-invalid")


def approval(question: Question) -> str | None:
    options = question.options if question.code in YES_OR_NO else ()
    return next((option for option in options if option not in question.refusals), None)


def say(state: State, yes: bool, by: str, *, note: str, question_id: str | None, commit: str | None) -> list[ev.Event]:
    """Approve or reject, in whatever words the question has for that."""
    question = _question(state, question_id, commit)
    option = approval(question) if yes else next(iter(question.refusals), None)
    if option is None:
        headline = question.message.partition("\n")[0]
        message = f"Run {state.spec.name} is not asking to be {'approved' if yes else 'rejected'}: {headline}"
        raise GatewrightError(message, _choices(state, question))
    return [_answered(question, option, by, note)]


def answer(
    state: State, choice: str, by: str, *, note: str, question_id: str | None, commit: str | None
) -> list[ev.Event]:
    question = _question(state, question_id, commit)
    matches = [option for option in question.options if option.casefold() == choice.casefold()][:1] or [
        option for option in question.options if choice and option.casefold().startswith(choice.casefold())
    ]
    if len(matches) != 1:
        raise GatewrightError(f"{choice!r} is not one of the answers to {question.id}.", _choices(state, question))
    answered = _answered(question, matches[0], by, note)
    match question.code, answered.option:
        case "max-iterations", "continue" if question.loop:
            return [answered, ev.RoundsAdded((question.loop,), 1)]
        case "budget", "raise" if question.raise_to:
            return [answered, ev.LimitsSet(question.raise_to)]
        case code, "cancel" if code not in ("gate", "step"):
            return [answered, *cancel(state)]
        case code, "replan" if code not in ("gate", "step") and state.spec.member:
            return [answered, *cancel(state)]
        case "banned", replacement:
            return [answered, ev.Granted(by, replacements={question.subject: replacement})]
        case "question", "reply" if not note:
            raise GatewrightError(
                "The reply is empty.", f'Give it with: gatewright answer {state.spec.name} reply -m "..."'
            )
    return [answered]


def resume(state: State, by: str, *, limits: Limits, rounds: int, note: str) -> list[ev.Event]:
    """Lift a pause, set limits, and try again whatever had failed. A cap, a budget or a gate is not waved through."""
    if limits != Limits() or rounds or note:
        _require_open(state)
    if not state.board:
        require_limits_of_a_run(limits)
    questions = [question for question in state.questions.values() if question.code not in YES_OR_NO]
    # Whatever is being asked about a pull request, it may have been merged since.
    looks_again = state.trail and state.trail.is_fresh and state.questions
    events: list[ev.Event] = [ev.Resumed()] if state.paused or looks_again else []
    if limits != Limits():
        events.append(ev.LimitsSet(limits))
    if rounds:
        stopped = [q.loop for q in questions if q.loop and q.code != "budget"]
        events.append(ev.RoundsAdded(tuple(stopped or state.loops), rounds))
        events += [_answered(question, "continue", by) for question in questions if question.code in STALLS]
    if note and len(questions) == 1 and questions[0].code == "question":
        events.append(_answered(questions[0], "reply", by, note))
    elif note:
        events.append(ev.Noted(note))
    return events + [_answered(question, "retry", by) for question in questions if "retry" in question.options]


def hurry(state: State) -> list[ev.Event]:
    return [ev.Hurried()] if any(map(is_turned_away, state.visits.values())) else []


def require_limits_of_a_run(limits: Limits) -> None:
    for key in (key for key in PROGRAM_LIMITS if getattr(limits, key) is not None):
        raise GatewrightError(f"The limit {key} is for a program.", "Leave it out, or give it to the whole program.")


def grant(state: State, granted: ev.Granted) -> list[ev.Event]:
    _require_open(state)
    scope.require_patterns(granted.allow, state.spec.checkout)
    return [granted]


def verify(state: State, tip: Candidate) -> list[ev.Event]:
    name = state.spec.name
    if state.spec.member and state.landed:
        return []  # the target's tip is its program's affair
    # One that a failed verification has reopened, and that has made nothing since, may simply be looked at again.
    is_idle = state.ending or (state.afterwards and not state.evidence_of(state.latest).refused and not state.stopping)
    if not (state.landed or (state.landings and state.latest.is_empty and is_idle and not state.running)):
        why = "has been reopened, and has not landed again" if state.landings else "has not landed"
        raise GatewrightError(f"Run {name} {why}, so there is nothing to verify.", _look(state))
    if state.running or not is_idle:
        raise GatewrightError(f"Run {name} is still being landed or verified.", _look(state))
    return [ev.VerifyRequested(tip)] if state.shape.required_checks() else []


def reopen(state: State, by: str, note: str, tip: Candidate) -> list[ev.Event]:
    name = state.spec.name
    if not state.ending:
        _require_open(state)
        remedy = f"Send your note with: gatewright {_way_to_note(state)} {name} -m TEXT"
        raise GatewrightError(f"Run {name} has not ended, so there is nothing to reopen.", remedy)
    require_unfinished_task(state)
    if state.ending.outcome != "cancelled" and not to_send_back(state, state.left_off, state.ending):
        raise GatewrightError(f"No step of run {name} has made work that could go back to it.", START_ANOTHER)
    return [ev.ReopenRequested(by, note, tip if state.landed else None)]


def reconfigure(state: State, config: Config, guarded: tuple[str, ...], test_in_file: str | None) -> list[ev.Event]:
    _require_open(state)
    if (config, test_in_file) == (state.spec.config, state.spec.test_in_file):
        return []
    event = fold.reconfiguration(state, config, guarded, test_in_file)
    if event.voids_checks and any(isinstance(step.job, Land | Publish) for step in state.running.values()):
        raise GatewrightError(
            f"Run {state.spec.name} is landing, so it is too late to change its checks.", _look(state)
        )
    return [event]


def pause(state: State) -> list[ev.Event]:
    _require_open(state)
    return [] if state.paused else [ev.Paused()]


def cancel(state: State) -> list[ev.Event]:
    ending = state.ending or state.stopping
    if ending and ending.outcome == "cancelled":
        return []
    if (state.ending or state.landed) and not has_closed_unlanded_tasks(state):
        _require_open(state)
    reason = f"The work so far is on gatewright/{state.spec.name}.{left_open(state)}"
    return [ev.Stopping(ev.Ended("cancelled", reason))]


def has_closed_unlanded_tasks(state: State) -> bool:
    """In its tracker, where they must not stay closed if the work is given up. That holds after a success too."""
    has_ended_in_vain = state.ending is not None and (state.ending.outcome != "succeeded" or state.candidate.is_empty)
    if not state.board or state.landed or has_ended_in_vain:
        return False
    return any(task_state.closed for task_state in state.board.tasks.values())


def steer(state: State, note: str) -> list[ev.Event]:
    _require_open(state)
    if state.questions and not state.is_busy:
        # Steering uses no round, so here it would be a way around a cap.
        remedy = f"Send your note with: gatewright {_way_to_note(state)} {state.spec.name} -m TEXT"
        raise GatewrightError(f"Run {state.spec.name} is waiting for an answer, so there is nobody to steer.", remedy)
    return [ev.Noted(note, steers=True)]


def _way_to_note(state: State) -> str:
    if any(question.refusals for question in state.questions.values()):
        return "reject"
    return "resume" if state.questions or state.paused else "steer"


def edit_at(state: State, opened_at: str) -> tuple[Place, bool]:
    """The node whose work a person's edit would stand for, and whether the work is there already."""
    name = state.spec.name
    if state.landed or state.stopping or (state.ending and state.ending.outcome == "cancelled"):
        _require_open(state)
    require_unfinished_task(state)
    if state.board and state.board.unfinished:
        remedy = f"Edit one of its tasks: gatewright edit {name}.TASK"
        raise GatewrightError(f"The tasks of {name} have not all landed, so its branch is theirs.", remedy)
    if state.running or state.is_on_unlanded_work:
        remedy = f"Let it come to rest first: gatewright pause {name}, then gatewright status {name}"
        raise GatewrightError(f"Run {name} is in the middle of {'a step' if state.running else 'the queue'}.", remedy)
    if opened_at != state.candidate.commit:
        remedy = f"Copy what you want to keep, then: gatewright edit {name} --discard"
        raise GatewrightError(f"Run {name} has moved on since it was opened for editing.", remedy)
    question = next(iter(state.questions.values()), None)
    if question and (question.code in ("step", "conflict") or state.shape.can_fix(question.node)):
        return (question.node, question.copy), True
    for visit in state.visits.values():
        if state.shape.can_fix(visit.node) and visit.heads == [state.candidate]:
            return visit.place, True
    writer = state.evidence_of(state.candidate).writer
    if writer is None or (writer, 0) in state.visits:
        raise GatewrightError(f"Run {name} has no work to edit yet.", _look(state))
    return (writer, 0), False


def edit(state: State, candidate: Candidate, reports: tuple[str, ...]) -> list[ev.Event]:
    if candidate == state.candidate and not reports:
        return []
    (node, copy), stays = edit_at(state, state.candidate.commit)
    # At their own step, the person still has to say that it is done.
    settles = not stays or (state.shape.can_fix(node) and state.shape.agents[node].by == "agent")
    return [ev.Edited(candidate, node, copy, stays, settles, reports)]


def land(state: State, by: str) -> list[ev.Event]:
    name = state.spec.name
    if state.landed or _is_finished_task(state):
        return []
    if state.ending and state.ending.outcome == "succeeded":
        return [ev.LandRequested(by)]
    _require_open(state)
    at_success = state.visits and all(state.shape.is_success(node) for node, _ in state.visits)
    if not (at_success and state.consent(state.candidate)):
        remedy = f"See what it is waiting for: gatewright status {name}"
        if any(question.node in state.shape.landing_gates for question in state.questions.values()):
            remedy = f"Answer its gate first: gatewright approve {name}"
        raise GatewrightError(f"Run {name} has not succeeded, so there is nothing to land.", remedy)
    return resume(state, by, limits=Limits(), rounds=0, note="")


def _require_open(state: State) -> None:
    name = state.spec.name
    require_unfinished_task(state)
    if ending := state.ending or state.stopping:
        remedy = f"To take it up again: gatewright reopen {name} -m TEXT. {START_ANOTHER}"
        raise GatewrightError(f"Run {name} has ended: {ending.outcome}.", remedy)
    if state.landed:
        what, command = ("is being verified", "verify") if state.afterwards else ("is finishing", "resume")
        raise GatewrightError(
            f"Run {name} has landed, and {what}.", f"If that was cut short: gatewright {command} {name}"
        )


def _is_finished_task(state: State) -> bool:
    has_succeeded = state.ending is not None and state.ending.outcome == "succeeded"
    return bool(state.spec.member and has_succeeded and (state.landed or state.candidate.is_empty))


def require_unfinished_task(state: State) -> None:
    if (member := state.spec.member) and _is_finished_task(state):
        remedy = f"Add a task to its source, or send the whole back with `reject` or `reopen` for {member.program}."
        raise GatewrightError(f"Task {member.task} is finished, and others may have built on it.", remedy)


def _look(state: State) -> str:
    return f"See where it stands: gatewright status {state.spec.name}"


def _answered(question: Question, option: str, by: str, note: str = "") -> ev.Answered:
    return ev.Answered(question.id, question.candidate, option, by, note)


def _question(state: State, question_id: str | None, commit: str | None) -> Question:
    name = state.spec.name
    _require_open(state)
    look = _look(state)
    questions = [question for question in state.questions.values() if question_id in (None, question.id)]
    if not questions:
        raise GatewrightError(f"Run {name} has no open question{f' {question_id}' if question_id else ''}.", look)
    if len(questions) > 1:
        ids = ", ".join(question.id for question in questions)
        raise GatewrightError(f"Run {name} has several open questions: {ids}.", "Choose one with --question ID.")
    candidate = questions[0].candidate
    if commit is not None and not (len(commit) >= 4 and candidate.startswith(commit.lower())):
        raise GatewrightError(f"The candidate of run {name} is {candidate[:10]}, not {commit or 'empty'}.", look)
    return questions[0]


def _choices(state: State, question: Question) -> str:
    return f"Answer with: gatewright answer {state.spec.name} OPTION, one of: {', '.join(question.options)}"
