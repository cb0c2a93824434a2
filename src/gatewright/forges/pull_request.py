"""What comes next for accepted work that has a pull request, or may have one that a crash kept out of the journal."""

from gatewright.core import moves, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.events.events import Delivered, Event
from gatewright.events.jobs import Adopt, Follow, Publish
from gatewright.events.receipt import Receipt
from gatewright.events.records import Feedback, PullRequestSnapshot
from gatewright.forges.trail import PullRequestState


def follow(state: State, visit: Visit) -> Proposal:
    """None if the work is to be sealed and published."""
    if not ((pull_request := state.trail) and pull_request.offers):
        return None
    is_shown = pull_request.shows(visit.candidate)
    if not pull_request.is_fresh:
        return moves.start(
            state,
            visit,
            Follow(pull_request.lookup, pull_request.published if is_shown else None, (*pull_request.heard,)),
        )
    if not (seen := pull_request.current):
        return None
    if seen.merge:
        return _merged(state, pull_request, visit, seen, seen.merge)
    if seen.state == "closed":
        problem = "was closed without being merged. If you reopen it there, this run goes on following it."
        return _ask(state, visit, seen, problem, "retry", "another")
    if seen.head not in pull_request.lookup.ours:
        return _overtaken(state, pull_request, visit, seen)
    if is_shown and seen.objections:
        feedback = [Feedback(objection.title, objection.text) for objection in seen.objections]
        return routing.send_back(state, visit, "landing-blocked", feedback)
    if not is_shown or seen.conflicts:
        return None
    running = f" Its CI has {seen.pending} more to finish." if seen.pending else ""
    return _ask(state, visit, seen, f"is waiting to be merged.{running}", "retry", *moves.rework(state, visit))


def publication(state: State, pull_request: PullRequestState, visit: Visit, receipt: Receipt) -> Publish:
    reviews = state.evidence_of(visit.candidate).reviews.values()
    return Publish(receipt, pull_request.lookup, {step.label: step.reply.summary for step in reviews if step.reply})


def left_open(state: State) -> str:
    """For the last words of a run that ends before its pull request does."""
    seen = state.trail.current if state.trail else None
    return f" Its pull request is left as it is: {seen.url}" if seen else ""


def _merged(state: State, pull_request: PullRequestState, visit: Visit, seen: PullRequestSnapshot, merge: str) -> Event:
    offer, candidate = pull_request.offer_behind(seen.head), visit.candidate
    is_whole = pull_request.offers[offer].commit in (candidate.commit, *state.evidence_of(candidate).rebased_from)
    if is_whole or pull_request.choice == "done":
        return Delivered(visit.node, merge, offer)
    return _ask(state, visit, seen, "was merged before the latest changes reached it.", "another", "done")


def _overtaken(state: State, pull_request: PullRequestState, visit: Visit, seen: PullRequestSnapshot) -> Event:
    if pull_request.choice == "adopt":
        return moves.start(state, visit, Adopt(pull_request.offer_behind(seen.head)))
    problem = (
        f"has somebody else's commits, up to {seen.head[:10]}. It can be merged as it is. "
        "Nothing more is pushed to it, or heard from it, unless you adopt them."
    )
    has_writer = state.evidence_of(visit.candidate).writer is not None
    return _ask(state, visit, seen, problem, "retry", *["adopt"] * has_writer)


def _ask(state: State, visit: Visit, seen: PullRequestSnapshot, how: str, *options: str) -> Event:
    return moves.ask(state, visit, "pull-request", f"Pull request #{seen.number} {how}\n{seen.url}", options)
