"""The part of the fold that moves work through the graph: visits come and go, and loops count their rounds."""

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.state import CommitEvidence, LoopCounters, State, Visit
from gatewright.events.events import Routed
from gatewright.events.jobs import Candidate
from gatewright.events.records import Arrival
from gatewright.graph.document import Gate, StopNode


def route(state: State, event: Routed) -> None:
    if state.is_on_unlanded_work:
        unbuild(state)
    candidate = state.latest
    if event.source:
        source = state.visits[event.source, event.copy]
        candidate = source.candidate
        leave(state, source)
    if event.why not in ("review-again", "reviewed"):
        state.queued = state.slot = None
    for loop in event.rounds:
        counters = state.loops[loop]
        counters.round += 1
        counters.passes.append(event.progress.with_invalid(counters.invalid))
        counters.invalid = False
        state.loops.update({inner.id: LoopCounters() for inner in state.shape.loops_inside(loop)})
        _lead(state, loop, None)
    if event.stop:
        state.loops[event.stop[0]].jumped.add(event.stop[1])
        _lead(state, event.stop[0], event.arrivals[0].node)
    for arrival in event.arrivals:
        if event.why == "sent-back" and not event.rounds:
            state.sent_back[arrival.node, arrival.copy] += 1
        arrive(state, arrival, candidate)


def unbuild(state: State) -> None:
    """A task's work is again as it was when it joined the queue."""
    assert state.queued
    (visit,) = state.visits.values()
    visit.heads, visit.step, state.latest, state.rebases = [state.queued], None, state.queued, 0


def _lead(state: State, loop: str, then: str | None) -> None:
    """Branches that end the same pass share its one round, or its one jump."""
    for visit in state.visits.values():
        if (then or visit.begun) and any(each.id == loop for each in state.shape.loops_of(visit.node)):
            visit.follows[loop] = then


def leave(state: State, visit: Visit) -> None:
    del state.visits[visit.place]
    state.afterwards = None
    if question := state.question_at(visit):
        del state.questions[question.id]
    for arrival, candidate in visit.later:
        arrive(state, arrival, candidate)


def arrive(state: State, arrival: Arrival, candidate: Candidate) -> None:
    node, about_commit = state.shape.nodes[arrival.node], state.evidence_of(candidate)
    if isinstance(node, StopNode) and about_commit.refused:
        state.land = False  # the graph may call a refusal success, but what a person refused does not land
    if isinstance(node, Gate | StopNode):
        about_commit.refused = False

    visit = state.visits.get((node.id, arrival.copy))
    if visit is None:
        digest = state.digests.get((node.id, arrival.copy), "")
        visit = Visit(node.id, arrival.copy, [arrival], [candidate], candidate, state.commit_message, digest)
        visit.opened = state.position
        state.visits[visit.place] = visit
    elif visit.begun or visit.copy:
        visit.later.append((arrival, candidate))
        return
    else:
        _join(state, visit, arrival, candidate)
    # A yes is given for a candidate, and for one way in.
    visit.authorised = arrival.authorised and all(each.authorised for each in visit.arrivals) and len(visit.heads) == 1


def _join(state: State, visit: Visit, arrival: Arrival, candidate: Candidate) -> None:
    def outdated(earlier: Arrival) -> bool:
        return bool(arrival.edges) and (earlier.edges, earlier.source_copy) == (arrival.edges, arrival.source_copy)

    visit.arrivals = [*(earlier for earlier in visit.arrivals if not outdated(earlier)), arrival]
    if not any(state.includes(head, candidate) for head in visit.heads):
        visit.heads = [*(head for head in visit.heads if not state.includes(candidate, head)), candidate]
    visit.found = visit.candidate


def advance(state: State, visit: Visit, candidate: Candidate, *others: Candidate) -> CommitEvidence:
    """The visit's work has become this candidate. A new commit starts with no review and no approval."""
    parents = [state.evidence_of(parent) for parent in (visit.candidate, *others)]
    if candidate.commit not in state.commits:
        commits = tuple(parent.commit for parent in (visit.candidate, *others))
        writer = next((parent.writer for parent in reversed(parents) if parent.writer), None)
        state.commits[candidate.commit] = CommitEvidence(commits, 1 + max(parent.depth for parent in parents), writer)
    if candidate.tree != visit.candidate.tree:
        state.changed_at = state.position
    visit.heads = [forgiven(state, candidate), *visit.heads[1 + len(others) :]]
    show(state, visit.candidate)
    return state.evidence_of(candidate)


def show(state: State, candidate: Candidate) -> None:
    """A branch that has made nothing does not hide what another has made from the same start."""
    if candidate.commit == state.latest.commit or not state.includes(state.latest, candidate):
        state.latest = candidate


def forgiven(state: State, candidate: Candidate) -> Candidate:
    """Without the breaches of scope that the owner has allowed, which may have been while the step ran."""
    if not (state.granted and candidate.out_of_scope):
        return candidate
    standing = scope.ungranted(state.spec, state.granted, candidate.out_of_scope)
    return replace(candidate, out_of_scope=standing, clean=candidate.clean if standing else None)


def produced(state: State, start: Candidate) -> None:
    """Something new has been made from that candidate, which answers whatever was declined on the way to it."""
    for decline in state.declines.values():
        decline.redone = decline.redone or state.includes(start, decline.candidate)
