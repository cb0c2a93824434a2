"""These helpers of the fold move work through the graph: visits come and go, and loops count their rounds."""

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.state import CommitEvidence, LoopCounters, Place, State, Visit
from gatewright.events.events import Ended, Routed
from gatewright.events.jobs import Candidate
from gatewright.events.records import Arrival, Feedback, PassResult
from gatewright.graph.document import Gate, StopNode


def route(state: State, event: Routed) -> None:
    """End the visit that the work leaves, count any round that this begins, and open the visits that it reaches."""
    candidate = state.work.latest
    if event.source:
        source = state.work.visits[event.source, event.copy]
        candidate = source.candidate
        leave(state, source)
    for loop in event.rounds:
        _begin_round(state, loop, event.progress)
    if event.stop:
        loop, index = event.stop
        state.work.loops[loop].jumped.add(index)
        _have_others_follow(state, loop, event.arrivals[0].node)
    for arrival in event.arrivals:
        if event.why == "sent-back" and not event.rounds:
            state.work.sent_back[arrival.node, arrival.copy] += 1
        arrive(state, arrival, candidate)


def _begin_round(state: State, loop: str, last_pass: PassResult) -> None:
    counters = state.work.loops[loop]
    counters.round += 1
    counters.passes.append(replace(last_pass, invalid=counters.invalid))
    counters.invalid = False
    for inner in state.shape.loops_inside(loop):
        state.work.loops[inner.id] = LoopCounters()
    _have_others_follow(state, loop, None)


def _have_others_follow(state: State, loop: str, then: str | None) -> None:
    """Mark the loop's other branches, so that all which end the same pass share its one round or its one jump."""
    for visit in state.work.visits.values():
        is_in_loop = any(each.id == loop for each in state.shape.loops_of(visit.node))
        if is_in_loop and (then or visit.begun):
            visit.passes_ended_by_others[loop] = then


def leave(state: State, visit: Visit) -> None:
    """End the visit. Work that reached its node meanwhile gets a visit of its own."""
    del state.work.visits[visit.place]
    state.landing.after_success = None
    drop_question(state, visit)
    for arrival, candidate in visit.later:
        arrive(state, arrival, candidate)


def drop_question(state: State, visit: Visit) -> None:
    if question := state.question_at(visit):
        del state.owner.questions[question.id]


def arrive(state: State, arrival: Arrival, candidate: Candidate) -> None:
    """Open a visit for the arriving work, or add that to the visit which its node already has."""
    node, known = state.shape.nodes[arrival.node], state.evidence.of(candidate)
    if isinstance(node, StopNode) and known.refused:
        state.landing.is_wanted = False  # the graph may call a refusal success, but what a person refused does not land
    if isinstance(node, Gate | StopNode):
        known.refused = False

    place = (node.id, arrival.copy)
    visit = state.work.visits.get(place)
    if visit is None:
        visit = state.work.visits[place] = Visit(
            node=node.id,
            copy=arrival.copy,
            arrivals=[arrival],
            candidates=[candidate],
            on_arrival=candidate,
            message_on_arrival=state.work.commit_message,
            digest_on_arrival=state.evidence.digests.get(place, ""),
            opened=state.position,
        )
    elif visit.begun or visit.copy:
        visit.later.append((arrival, candidate))
        return
    else:
        _join(state, visit, arrival, candidate)
    # A person's yes is for one candidate and one way in, so it does not cover what has joined it.
    visit.authorised = len(visit.candidates) == 1 and all(each.authorised for each in visit.arrivals)


def _join(state: State, visit: Visit, arrival: Arrival, candidate: Candidate) -> None:
    def is_replaced(earlier: Arrival) -> bool:
        return bool(arrival.edges) and (earlier.edges, earlier.source_copy) == (arrival.edges, arrival.source_copy)

    visit.arrivals = [*(earlier for earlier in visit.arrivals if not is_replaced(earlier)), arrival]
    if not any(state.includes(each, candidate) for each in visit.candidates):
        visit.candidates = [*(each for each in visit.candidates if not state.includes(candidate, each)), candidate]
    visit.on_arrival = visit.candidate


def advance(state: State, visit: Visit, candidate: Candidate, *merged_in: Candidate) -> CommitEvidence:
    """Make the candidate the visit's work, and return its evidence. A new commit has no review and no approval."""
    if candidate.commit not in state.evidence.commits:
        parents = (visit.candidate, *merged_in)
        known = [state.evidence.of(parent) for parent in parents]
        state.evidence.commits[candidate.commit] = CommitEvidence(
            parents=tuple(parent.commit for parent in parents),
            depth=1 + max(each.depth for each in known),
            writer=next((each.writer for each in reversed(known) if each.writer), None),
        )
    if candidate.tree != visit.candidate.tree:
        state.work.changed_at = state.position
    visit.candidates = [_without_allowed_paths(state, candidate), *visit.candidates[1 + len(merged_in) :]]
    set_latest(state, visit.candidate)
    return state.evidence.of(candidate)


def set_latest(state: State, candidate: Candidate) -> None:
    """Make the candidate the run's latest, unless another branch has already built on it."""
    latest = state.work.latest
    if candidate.commit == latest.commit or not state.includes(latest, candidate):
        state.work.latest = candidate


def mark_redone(state: State, start: Candidate) -> None:
    """Note that something new has been made from `start`, which answers whatever was declined on the way to it."""
    for decline in state.owner.declines.values():
        decline.redone = decline.redone or state.includes(start, decline.candidate)


def allow_paths(state: State, patterns: list[str]) -> None:
    """Let the run change these paths, and stop holding changes to them against its candidates."""
    if patterns:
        state.owner.granted += patterns
        state.owner.granted_at = state.position
    state.work.latest = _without_allowed_paths(state, state.work.latest)
    for visit in state.work.visits.values():
        visit.candidates = [_without_allowed_paths(state, each) for each in visit.candidates]


def _without_allowed_paths(state: State, candidate: Candidate) -> Candidate:
    """Return the candidate without the breaches of scope that the owner has allowed, perhaps while its step ran."""
    if not (state.owner.granted and candidate.out_of_scope):
        return candidate
    breaches = scope.ungranted(state.spec, state.owner.granted, candidate.out_of_scope)
    return replace(candidate, out_of_scope=breaches, last_in_scope=candidate.last_in_scope if breaches else None)


def object_to(state: State, visit: Visit, objection: Feedback) -> None:
    """Withdraw any consent to the visit's work, and mark it to go back to its writer."""
    known = state.evidence.of(visit.candidate)
    known.approval = known.land_request = known.sealed = None
    known.refused = True
    visit.objection, visit.retry = objection, True


def to_send_back(state: State, visits: dict[Place, Visit], ending: Ended) -> Visit | None:
    """Return the visit whose work goes back to its writer if the run is reopened.

    That is the one at which the run ended. A cancelled run ended at none, so any whose work has left its writer serves.
    """

    def has_writer(visit: Visit) -> bool:
        return state.evidence.of(visit.candidate).writer is not None

    if last := visits.get((ending.node or "", ending.copy)):
        return last if has_writer(last) else None
    past_writer = (each for each in visits.values() if len(each.candidates) == 1 and not state.shape.can_fix(each.node))
    return next(filter(has_writer, past_writer), None)
