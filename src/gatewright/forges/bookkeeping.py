"""The part of the fold that keeps the trail of a pull request."""

from msgspec.structs import replace

from gatewright.core import fold
from gatewright.core.state import LandedCommit, State, Step
from gatewright.events import events as ev, jobs
from gatewright.events.records import Feedback, Question
from gatewright.forges.trail import PullRequestState


def apply(state: State, pull_request: PullRequestState, event: ev.Event) -> None:
    """Called for every event, after the run's own bookkeeping."""
    match event:
        case ev.StepStarted(step, job=jobs.Publish(receipt)):
            pull_request.offers[receipt.commit], pull_request.is_fresh = state.steps[step].candidate, False
        case ev.StepFinished(step, outcome):
            _finished(state, pull_request, state.steps[step], outcome)
        case ev.Asked(question):
            _asked(pull_request, question)
        case ev.Answered() if state.asked[event.question].question.code == "pull-request":
            _answered(pull_request, event.option)
        case ev.Routed():
            _hear(state, pull_request, event)
            pull_request.is_fresh = False
        case ev.Edited() | ev.Resumed() | ev.Ended():
            pull_request.is_fresh = False
        case ev.Delivered(node, commit, offer):
            pull_request.merges[commit] = offer
            _leave_behind(pull_request)
            state.landed, state.latest, state.verified = commit, pull_request.offers[offer], None
            state.landings.append(LandedCommit(commit, state.latest, node))


def _finished(state: State, pull_request: PullRequestState, step: Step, outcome: jobs.Outcome) -> None:
    match outcome:
        case jobs.Seen(snapshot, pushed):
            pull_request.seen, pull_request.is_fresh, pull_request.choice = snapshot, True, ""
            state.evidence_of(step.candidate).sealed = None  # the upstream may be far on by the time of the next push
            if snapshot and pushed:
                pull_request.published, state.rebases = snapshot.head, 0
        case jobs.Adopted(candidate, head):
            pull_request.absorbed.append(head)
            pull_request.is_fresh = False
            writer = state.evidence_of(step.candidate).writer
            assert writer
            fold.edited(state, ev.Edited(candidate, writer, settles=True))
        case jobs.Rebased():
            pull_request.is_fresh = False  # what it was rebased on may be its own merge


def _asked(pull_request: PullRequestState, question: Question) -> None:
    """Each look asks anew. CI that is only making progress changes the words, and gives nothing new to decide."""
    about = None
    if question.code == "pull-request" and pull_request.seen:
        about = (
            replace(question, id="", message=""),
            replace(pull_request.seen, pending=0, conflicts=False, objections=()),
        )
    pull_request.asks_again, pull_request.asked_about = about is not None and about == pull_request.asked_about, about


def _answered(pull_request: PullRequestState, option: str) -> None:
    pull_request.choice = option
    if option == "retry":
        pull_request.is_fresh = False
    elif option == "another":
        _leave_behind(pull_request)


def _leave_behind(pull_request: PullRequestState) -> None:
    assert pull_request.seen
    pull_request.past.append(pull_request.seen.number)
    pull_request.published = None
    if pull_request.seen.merge:
        pull_request.absorbed.append(pull_request.seen.head)


def _hear(state: State, pull_request: PullRequestState, event: ev.Routed) -> None:
    """Not before it has gone back, which a cap may hold up. Later rounds and the critics are told of a review too."""
    carried = {feedback for arrival in event.arrivals for feedback in arrival.feedback}
    for objection in pull_request.seen.objections if pull_request.seen else ():
        if objection.key not in pull_request.heard and Feedback(objection.title, objection.text) in carried:
            pull_request.heard.append(objection.key)
            if objection.is_review:
                state.notes.append(f"{objection.title}:\n{objection.text}")
