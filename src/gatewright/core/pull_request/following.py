"""What comes next for accepted work that has a pull request, or may have one that a crash kept out of the journal."""

from gatewright.core import moves, routing
from gatewright.core.events import Delivered, Event
from gatewright.core.jobs import Adopt, Follow, Publish
from gatewright.core.moves import Proposal
from gatewright.core.pull_request.records import Sighting
from gatewright.core.pull_request.trail import Trail
from gatewright.core.receipt import Receipt
from gatewright.core.records import Feedback
from gatewright.core.state import State, Visit


def follow(state: State, visit: Visit) -> Proposal:
    """None if the work is to be sealed and published."""
    if not ((trail := state.trail) and trail.offers):
        return None
    is_shown = trail.shows(visit.candidate)
    if not trail.is_fresh:
        return moves.start(state, visit, Follow(trail.lookup, trail.published if is_shown else None, (*trail.heard,)))
    if not (seen := trail.current):
        return None
    if seen.merge:
        return _merged(state, trail, visit, seen, seen.merge)
    if seen.state == "closed":
        problem = "was closed without being merged. If you reopen it there, this run goes on following it."
        return _ask(state, visit, seen, problem, "retry", "another")
    if seen.head not in trail.lookup.ours:
        return _overtaken(state, trail, visit, seen)
    if is_shown and seen.objections:
        feedback = [Feedback(objection.title, objection.text) for objection in seen.objections]
        return routing.send_back(state, visit, "landing-blocked", feedback)
    if not is_shown or seen.conflicts:
        return None
    running = f" Its CI has {seen.pending} more to finish." if seen.pending else ""
    return _ask(state, visit, seen, f"is waiting to be merged.{running}", "retry", *moves.rework(state, visit))


def publication(state: State, trail: Trail, visit: Visit, receipt: Receipt) -> Publish:
    reviews = state.dossier(visit.candidate).reviews.values()
    return Publish(receipt, trail.lookup, {step.label: step.reply.summary for step in reviews if step.reply})


def left_open(state: State) -> str:
    """For the last words of a run that ends before its pull request does."""
    seen = state.trail.current if state.trail else None
    return f" Its pull request is left as it is: {seen.url}" if seen else ""


def _merged(state: State, trail: Trail, visit: Visit, seen: Sighting, merge: str) -> Event:
    offer, candidate = trail.offer_behind(seen.head), visit.candidate
    is_whole = trail.offers[offer].commit in (candidate.commit, *state.dossier(candidate).rebased_from)
    if is_whole or trail.choice == "done":
        return Delivered(visit.node, merge, offer)
    return _ask(state, visit, seen, "was merged before the latest changes reached it.", "another", "done")


def _overtaken(state: State, trail: Trail, visit: Visit, seen: Sighting) -> Event:
    if trail.choice == "adopt":
        return moves.start(state, visit, Adopt(trail.offer_behind(seen.head)))
    problem = (
        f"has somebody else's commits, up to {seen.head[:10]}. It can be merged as it is. "
        "Nothing more is pushed to it, or heard from it, unless you adopt them."
    )
    has_writer = state.dossier(visit.candidate).writer is not None
    return _ask(state, visit, seen, problem, "retry", *["adopt"] * has_writer)


def _ask(state: State, visit: Visit, seen: Sighting, how: str, *options: str) -> Event:
    return moves.ask(state, visit, "pull-request", f"Pull request #{seen.number} {how}\n{seen.url}", options)
