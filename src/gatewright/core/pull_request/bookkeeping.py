"""The part of the fold that keeps the trail of a pull request."""

from msgspec.structs import replace

from gatewright.core import authority, events as ev, jobs
from gatewright.core.pull_request.trail import Trail
from gatewright.core.records import Feedback, Question
from gatewright.core.state import Landing, State, Step


def apply(state: State, trail: Trail, event: ev.Event) -> None:
    """Called for every event, after the run's own bookkeeping."""
    match event:
        case ev.StepStarted(step, job=jobs.Publish(receipt)):
            trail.offers[receipt.commit], trail.is_fresh = state.steps[step].candidate, False
        case ev.StepFinished(step, outcome):
            _finished(state, trail, state.steps[step], outcome)
        case ev.Asked(question):
            _asked(trail, question)
        case ev.Answered() if state.asked[event.question].question.code == "pull-request":
            _answered(trail, event.option)
        case ev.Routed():
            _hear(state, trail, event)
            trail.is_fresh = False
        case ev.Edited() | ev.Resumed() | ev.Ended():
            trail.is_fresh = False
        case ev.Delivered(node, commit, offer):
            trail.merges[commit] = offer
            _leave_behind(trail)
            state.landed, state.latest, state.verified = commit, trail.offers[offer], None
            state.landings.append(Landing(commit, state.latest, node))


def _finished(state: State, trail: Trail, step: Step, outcome: jobs.Outcome) -> None:
    match outcome:
        case jobs.Seen(sighting, pushed):
            trail.seen, trail.is_fresh, trail.choice = sighting, True, ""
            state.dossier(step.candidate).sealed = None  # the upstream may be far on by the time of the next push
            if sighting and pushed:
                trail.published, state.rebases = sighting.head, 0
        case jobs.Adopted(candidate, head):
            trail.absorbed.append(head)
            trail.is_fresh = False
            writer = state.dossier(step.candidate).writer
            assert writer
            authority.edited(state, ev.Edited(candidate, writer, settles=True))
        case jobs.Rebased():
            trail.is_fresh = False  # what it was rebased on may be its own merge


def _asked(trail: Trail, question: Question) -> None:
    """Each look asks anew. CI that is only making progress changes the words, and gives nothing new to decide."""
    about = None
    if question.code == "pull-request" and trail.seen:
        about = replace(question, id="", message=""), replace(trail.seen, pending=0, conflicts=False, objections=())
    trail.asks_again, trail.asked_about = about is not None and about == trail.asked_about, about


def _answered(trail: Trail, option: str) -> None:
    trail.choice = option
    if option == "retry":
        trail.is_fresh = False
    elif option == "another":
        _leave_behind(trail)


def _leave_behind(trail: Trail) -> None:
    assert trail.seen
    trail.past.append(trail.seen.number)
    trail.published = None
    if trail.seen.merge:
        trail.absorbed.append(trail.seen.head)


def _hear(state: State, trail: Trail, event: ev.Routed) -> None:
    """Not before it has gone back, which a cap may hold up. Later rounds and the critics are told of a review too."""
    carried = {feedback for arrival in event.arrivals for feedback in arrival.feedback}
    for objection in trail.seen.objections if trail.seen else ():
        if objection.key not in trail.heard and Feedback(objection.title, objection.text) in carried:
            trail.heard.append(objection.key)
            if objection.is_review:
                state.notes.append(f"{objection.title}:\n{objection.text}")
