"""These functions check what a person asks of a run. Each returns the events to record, or else raises."""

from gatewright.core import questions, scope, visits
from gatewright.core.state import PastCandidate, Place, State, Visit
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.config import PROGRAM_LIMITS, Config, Limits
from gatewright.events.jobs import Candidate, Land, Publish, Seal
from gatewright.events.records import Question

START_ANOTHER = "Start another with: gatewright run GOAL"
STALLS = ("diminishing-returns", "evidence-invalid")  # the questions that more rounds answer too


# Answering


def approve_or_reject(
    state: State, yes: bool, by: str, *, note: str, question_id: str | None, commit: str | None
) -> list[ev.Event]:
    """Say yes or no, in whatever words the question has for that."""
    question = _open_question(state, question_id, commit)
    option = questions.approval(state, question) if yes else next(iter(question.refusals), None)
    if option is None:
        headline = question.message.partition("\n")[0]
        message = f"Run {state.spec.name} is not asking to be {'approved' if yes else 'rejected'}: {headline}"
        raise GatewrightError(message, _how_to_answer(state, question))
    return [_answered(question, option, by, note)]


def answer(
    state: State, choice: str, by: str, *, note: str, question_id: str | None, commit: str | None
) -> list[ev.Event]:
    question = _open_question(state, question_id, commit)
    word = _matching_option(state, question, choice)
    option, answered = questions.option_of(state, question, word), _answered(question, word, by, note)
    if option.note == "required" and not note:
        remedy = f'Give it with: gatewright answer {state.spec.name} {word} -m "..."'
        raise GatewrightError(f"The {word} is empty.", remedy)
    events = [answered, *option.events(question, answered)]
    return [*events, *cancel(state)] if option.cancels else events


def _matching_option(state: State, question: Question, choice: str) -> str:
    """Return the option that is spelled like the choice in any case, or else the only one that starts with it."""
    typed = choice.casefold()
    if exact := [option for option in question.options if option.casefold() == typed]:
        return exact[0]
    starting = [option for option in question.options if typed and option.casefold().startswith(typed)]
    if len(starting) != 1:
        message = f"{choice!r} is not one of the answers to {question.id}."
        raise GatewrightError(message, _how_to_answer(state, question))
    return starting[0]


def _open_question(state: State, question_id: str | None, commit: str | None) -> Question:
    """Return the question that is meant, or refuse if it is gone or is about another commit than the person saw."""
    _require_open(state)
    name, look = state.spec.name, _how_to_look(state)
    found = [question for question in state.owner.questions.values() if question_id in (None, question.id)]
    if not found:
        raise GatewrightError(f"Run {name} has no open question{f' {question_id}' if question_id else ''}.", look)
    if len(found) > 1:
        ids = ", ".join(question.id for question in found)
        raise GatewrightError(f"Run {name} has several open questions: {ids}.", "Choose one with --question ID.")
    if commit is not None:
        require_commit(state, found[0].candidate, commit)
    return found[0]


def require_commit(state: State, candidate: str, seen: str) -> None:
    """Refuse a decision that was made about another commit. `seen` may be abbreviated."""
    if len(seen) < 4 or not candidate.startswith(seen.lower()):
        message = f"The candidate of run {state.spec.name} is {candidate[:10]}, not {seen or 'empty'}."
        raise GatewrightError(message, _how_to_look(state))


def _answered(question: Question, option: str, by: str, note: str = "") -> ev.Answered:
    return ev.Answered(question.id, question.candidate, option, by, note)


# Guiding a run that has not ended


def resume(state: State, by: str, *, limits: Limits, rounds: int, note: str) -> list[ev.Event]:
    """Lift a pause, set limits, and try again whatever had failed. A cap, a budget or a gate is not waved through."""
    if limits != Limits() or rounds or note:
        _require_open(state)
    if not state.lead:
        require_limits_of_a_run(limits)
    problems = [each for each in state.owner.questions.values() if not questions.kind_of(state, each).is_yes_or_no]

    events: list[ev.Event] = []
    # Whatever is being asked about a pull request, it may have been merged since.
    looks_again = state.landing.has_looked_outside and bool(state.owner.questions)
    if state.owner.paused or looks_again:
        events.append(ev.Resumed())
    if limits != Limits():
        events.append(ev.LimitsSet(limits))
    if rounds:
        stopped = [each.loop for each in problems if each.loop and each.code != "budget"]
        events.append(ev.RoundsAdded(tuple(stopped or state.work.loops), rounds))
        events += [_answered(each, "continue", by) for each in problems if each.code in STALLS]
    if note and len(problems) == 1 and problems[0].code == "question":
        events.append(_answered(problems[0], "reply", by, note))
    elif note:
        events.append(ev.Noted(note))
    return events + [_answered(each, "retry", by) for each in problems if "retry" in each.options]


def require_limits_of_a_run(limits: Limits) -> None:
    for key in PROGRAM_LIMITS:
        if getattr(limits, key) is not None:
            remedy = "Leave it out, or give it to the whole program."
            raise GatewrightError(f"The limit {key} is for a program.", remedy)


def hurry(state: State) -> list[ev.Event]:
    is_waiting = any(visit.is_turned_away for visit in state.work.visits.values())
    return [ev.Hurried()] if is_waiting else []


def pause(state: State) -> list[ev.Event]:
    _require_open(state)
    return [] if state.owner.paused else [ev.Paused()]


def steer(state: State, note: str) -> list[ev.Event]:
    _require_open(state)
    if state.owner.questions and not state.is_busy:
        # Steering uses no round, so here it would be a way around a cap.
        message = f"Run {state.spec.name} is waiting for an answer, so there is nobody to steer."
        raise GatewrightError(message, _how_to_send_a_note(state))
    return [ev.Noted(note, steers=True)]


def amend(state: State, goal: str, by: str, tip: Candidate) -> list[ev.Event]:
    """Replace the goal. A run that has ended is taken up again."""
    if state.lead or state.spec.member:
        remedy = "Change the task in its plan or tracker, which the program reads again. Or send a note with `steer`."
        raise GatewrightError(f"The goals of {state.spec.name} come from its source of tasks.", remedy)
    if state.ending:
        return [*reopen(state, by, "The goal has been replaced.", tip), ev.Amended(goal)]
    _require_open(state)
    if any(isinstance(step.job, Seal | Land | Publish) for step in state.ledger.running.values()):
        message = f"Run {state.spec.name} is landing, so it is too late to change its goal."
        raise GatewrightError(message, _how_to_look(state))
    if state.work.dispatched and not all(_reaches_a_writer(state, visit) for visit in state.work.visits.values()):
        message = f"Run {state.spec.name} has not begun to build, and what it has so far would stay as it is."
        raise GatewrightError(message, f"{_how_to_send_a_note(state)}\nOr cancel it, and start another.")
    return [ev.Amended(goal)]


def _reaches_a_writer(state: State, visit: Visit) -> bool:
    return state.shape.can_fix(visit.node) or state.evidence.of(visit.candidate).writer is not None


def reword(state: State, message: str) -> list[ev.Event]:
    if state.lead:
        remedy = "Leave out --commit-message."
        raise GatewrightError(f"{state.spec.name} lands a commit for each task, and each has its own message.", remedy)
    return [ev.Reworded(message)]


def grant(state: State, granted: ev.Granted) -> list[ev.Event]:
    _require_open(state)
    scope.require_patterns(granted.allow, state.spec.checkout)
    return [granted]


def reconfigure(state: State, config: Config, guarded: tuple[str, ...], test_in_file: str | None) -> list[ev.Event]:
    _require_open(state)
    if (config, test_in_file) == (state.spec.config, state.spec.test_in_file):
        return []
    event = reconfiguration(state, config, guarded, test_in_file)
    is_delivering = any(isinstance(step.job, Land | Publish) for step in state.ledger.running.values())
    if event.voids_checks and is_delivering:
        message = f"Run {state.spec.name} is landing, so it is too late to change its checks."
        raise GatewrightError(message, _how_to_look(state))
    return [event]


def reconfiguration(
    state: State, config: Config, guarded: tuple[str, ...], test_in_file: str | None
) -> ev.Reconfigured:
    """Return the event for new settings, which says whether the results of checks still count."""
    old = state.spec.config
    voids_checks = (config.test, config.checks, config.of_checks) != (old.test, old.checks, old.of_checks)
    return ev.Reconfigured(config, voids_checks, guarded, test_in_file)


def cancel(state: State) -> list[ev.Event]:
    ending = state.ending or state.stopping
    if ending and ending.outcome == "cancelled":
        return []
    if (state.ending or state.landing.landed) and not has_closed_unlanded_tasks(state):
        _require_open(state)
    reason = f"The work so far is on gatewright/{state.spec.name}.{state.landing.left_behind}"
    return [ev.Stopping(ev.Ended("cancelled", reason))]


def has_closed_unlanded_tasks(state: State) -> bool:
    """Return whether giving the work up has to reopen tasks in a tracker. That can be so even after a success."""
    if not state.lead or state.landing.landed:
        return False
    if state.ending and (state.ending.outcome != "succeeded" or state.candidate.is_empty):
        return False
    return state.lead.has_closed_tasks()


# Editing by hand


def edit_at(state: State, opened_at: str) -> tuple[Place, bool]:
    """Return the node whose work a person's edit would stand for, and whether the work is at that node already."""
    _require_editable(state, opened_at)
    question = next(iter(state.owner.questions.values()), None)
    if question and (questions.kind_of(state, question).offers_edit or state.shape.can_fix(question.node)):
        return (question.node, question.copy), True
    for visit in state.work.visits.values():
        if state.shape.can_fix(visit.node) and visit.candidates == [state.candidate]:
            return visit.place, True
    writer = state.evidence.of(state.candidate).writer
    if writer is None or (writer, 0) in state.work.visits:
        raise GatewrightError(f"Run {state.spec.name} has no work to edit yet.", _how_to_look(state))
    return (writer, 0), False


def _require_editable(state: State, opened_at: str) -> None:
    name = state.spec.name
    was_cancelled = state.ending is not None and state.ending.outcome == "cancelled"
    if state.landing.landed or state.stopping or was_cancelled:
        _require_open(state)
    require_unfinished_task(state)
    if state.lead and state.lead.unfinished:
        remedy = f"Edit one of its tasks: gatewright edit {name}.TASK"
        raise GatewrightError(f"The tasks of {name} have not all landed, so its branch is theirs.", remedy)
    if state.ledger.running or state.landing.is_built_on_others(state):
        what = "a step" if state.ledger.running else "the queue"
        remedy = f"Pause it, and wait for that to finish: gatewright pause {name}, then gatewright status {name}"
        raise GatewrightError(f"Run {name} is in the middle of {what}.", remedy)
    if opened_at != state.candidate.commit:
        remedy = f"Copy what you want to keep, then: gatewright edit {name} --discard"
        raise GatewrightError(f"Run {name} has moved on since it was opened for editing.", remedy)


def edit(state: State, candidate: Candidate, reports: tuple[str, ...]) -> list[ev.Event]:
    if candidate == state.candidate and not reports:
        return []
    (node, copy), stays = edit_at(state, state.candidate.commit)
    # At a node of their own, the person still has to say that it is done.
    stands_for_an_agent = state.shape.can_fix(node) and state.shape.agents[node].by == "agent"
    return [ev.Edited(candidate, node, copy, stays, settles=not stays or stands_for_an_agent, reports=reports)]


def earlier_candidates(state: State) -> list[PastCandidate]:
    """Return what the work can be rewound to, oldest first."""
    since = state.work.landed_at if state.landing.history else 0
    return [
        each
        for each in state.past_candidates()
        if each.position > since and each.candidate.tree != state.candidate.tree
    ]


def rewind_to(state: State, commit: str) -> Candidate:
    """Return the earlier candidate that has this commit. The base counts as one."""
    if state.lead:
        remedy = f"Rewind one of its tasks, or leave some out: gatewright approve {state.spec.name} --without TASK"
        raise GatewrightError(f"The work of {state.spec.name} is that of its tasks.", remedy)
    edit_at(state, state.candidate.commit)  # raises unless the work is at rest
    work, earlier = state.candidate, earlier_candidates(state)
    base = Candidate(work.base, work.base_tree, work.base, work.base_tree)
    for candidate in (*(each.candidate for each in earlier), base):
        if candidate.commit == commit:
            return candidate
    choices = [f"  {each.candidate.commit[:10]}  round {each.round + 1}, {each.author}" for each in earlier]
    remedy = "\n".join(["Choose one of:", f"  {base.commit[:10]}  the base", *choices])
    raise GatewrightError(f"{commit} is not an earlier candidate of run {state.spec.name}.", remedy)


def rewind(state: State, candidate: Candidate, to: str, note: str) -> list[ev.Event]:
    """Go on from a copy of an earlier commit. With a note it goes to its writer, and else to its checks."""
    (node, copy), stays = edit_at(state, state.candidate.commit)
    goes_to_writer = bool(note) or candidate.is_empty
    told = [ev.Noted(note)] if note else []
    return [ev.Edited(candidate, node, copy, stays, settles=not goes_to_writer, rewinds_to=to), *told]


# After a run has ended


def land(state: State, by: str) -> list[ev.Event]:
    name = state.spec.name
    if state.spec.is_review:
        remedy = f"To have it landed: gatewright run GOAL --from gatewright/{name}"
        raise GatewrightError(f"Run {name} is a review, which lands nothing.", remedy)
    if state.landing.landed or _is_finished_task(state):
        return []
    if state.ending and state.ending.outcome == "succeeded":
        return [ev.LandRequested(by)]
    _require_open(state)
    nodes = [node for node, _ in state.work.visits]
    is_at_success = bool(nodes) and all(map(state.shape.is_success, nodes))
    if is_at_success and state.consent(state.candidate):
        return resume(state, by, limits=Limits(), rounds=0, note="")  # its landing was held up
    remedy = f"See what it is waiting for: gatewright status {name}"
    if any(question.node in state.shape.landing_gates for question in state.owner.questions.values()):
        remedy = f"Answer its gate first: gatewright approve {name}"
    raise GatewrightError(f"Run {name} has not succeeded, so there is nothing to land.", remedy)


def verify(state: State, tip: Candidate) -> list[ev.Event]:
    name, landing, latest = state.spec.name, state.landing, state.work.latest
    if state.spec.member and landing.landed:
        return []  # the target's tip is its program's affair
    # A run that a failed verification has reopened, and that has made nothing since, may simply be verified again.
    is_only_reopened = (
        landing.after_success is not None and not state.evidence.of(latest).refused and not state.stopping
    )
    is_at_rest = (state.ending is not None or is_only_reopened) and not state.ledger.running
    has_nothing_new = bool(landing.history) and latest.is_empty and is_at_rest
    if not (landing.landed or has_nothing_new):
        why = "has been reopened, and has not landed again" if landing.history else "has not landed"
        raise GatewrightError(f"Run {name} {why}, so there is nothing to verify.", _how_to_look(state))
    if not is_at_rest:
        raise GatewrightError(f"Run {name} is still being landed or verified.", _how_to_look(state))
    return [ev.VerifyRequested(tip)] if state.shape.required_checks() else []


def reopen(state: State, by: str, note: str, tip: Candidate) -> list[ev.Event]:
    name = state.spec.name
    if not state.ending:
        _require_open(state)
        raise GatewrightError(f"Run {name} has not ended, so there is nothing to reopen.", _how_to_send_a_note(state))
    require_unfinished_task(state)
    if state.ending.outcome != "cancelled" and not visits.to_send_back(state, state.work.left_off, state.ending):
        raise GatewrightError(f"No step of run {name} has made work that could go back to it.", START_ANOTHER)
    return [ev.ReopenRequested(by, note, tip if state.landing.landed else None)]


# Refusals and their remedies


def _require_open(state: State) -> None:
    name = state.spec.name
    require_unfinished_task(state)
    if ending := state.ending or state.stopping:
        remedy = f"To take it up again: gatewright reopen {name} -m TEXT. {START_ANOTHER}"
        raise GatewrightError(f"Run {name} has ended: {ending.outcome}.", remedy)
    if state.landing.landed:
        what, command = ("is being verified", "verify") if state.landing.after_success else ("is finishing", "resume")
        remedy = f"If that was cut short: gatewright {command} {name}"
        raise GatewrightError(f"Run {name} has landed, and {what}.", remedy)


def _is_finished_task(state: State) -> bool:
    if not (state.spec.member and state.ending and state.ending.outcome == "succeeded"):
        return False
    return state.landing.landed is not None or state.candidate.is_empty


def require_unfinished_task(state: State) -> None:
    member = state.spec.member
    if member and _is_finished_task(state):
        remedy = f"Add a task to its source, or send the whole back with `reject` or `reopen` for {member.program}."
        raise GatewrightError(f"Task {member.task} is finished, and others may have built on it.", remedy)


def _how_to_look(state: State) -> str:
    return f"See where it stands: gatewright status {state.spec.name}"


def _how_to_answer(state: State, question: Question) -> str:
    return f"Answer with: gatewright answer {state.spec.name} OPTION, one of: {', '.join(question.options)}"


def _how_to_send_a_note(state: State) -> str:
    if any(question.refusals for question in state.owner.questions.values()):
        command = "reject"
    elif state.owner.questions or state.owner.paused:
        command = "resume"
    else:
        command = "steer"
    return f"Send your note with: gatewright {command} {state.spec.name} -m TEXT"
