"""How the branches of a run get along: who waits for whom, what is merged, and how many run at once."""

from collections.abc import Iterable

from gatewright.core import evidence, limits, moves
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.events.jobs import Job, Merge, RunAgent, RunCheck, is_dispatch
from gatewright.graph import document


def unblocked(state: State) -> list[Visit]:
    """A node runs once, when something has arrived and no live work can still reach it."""
    visits = list(state.visits.values())
    free = [visit for visit in visits if not _awaits(state, visit, {other.node for other in visits} - {visit.node})]
    # Loops that overlap can each lead into the other. Somebody has to go first.
    return free or [next(visit for visit in visits if not state.shape.is_success(visit.node))]


def _awaits(state: State, visit: Visit, live: set[str]) -> bool:
    if state.shape.is_success(visit.node):
        return not all(map(state.shape.is_success, live))  # success is claimed for the whole run
    if visit.begun or visit.copy or isinstance(state.shape.nodes[visit.node], document.StopNode):
        return False
    return not live.isdisjoint(state.shape.feeders(visit.node))


def holds_all_the_work(state: State, visit: Visit) -> bool:
    """One branch of several cannot be held to the checks that are meant for the whole."""
    return all(
        state.shape.is_success(other.node) and all(state.includes(visit.candidate, head) for head in other.heads)
        for other in state.visits.values()
        if other is not visit
    )


def join(state: State, visit: Visit) -> Proposal:
    """Bring what parallel writers made together, before the node sees any of it."""
    if len(visit.heads) > 1:
        return moves.start(state, visit, Merge(visit.heads[1]))
    if not (visit.merged and visit.candidate.conflicts) or _has_writer(state, visit.node):
        return None
    headline = f"Parallel work conflicts at {visit.node}, where no writer can resolve it."
    return moves.ask(state, visit, "conflict", moves.explain(headline, evidence.flaws(visit.candidate)), ["rework"])


def _has_writer(state: State, node: str) -> bool:
    onward = [edge.to for edge in state.shape.selected(node, "pass")]
    passes_through = isinstance(state.shape.nodes[node], document.Merge) and len(onward) == 1
    return state.shape.can_fix(onward[0] if passes_through else node)


def has_room(state: State, visit: Visit, job: Job) -> bool:
    running = list(state.running.values())
    if isinstance(job, RunCheck):
        checks = [(step.job.check, step.job.tree(step.candidate)) for step in running if isinstance(step.job, RunCheck)]
        if len(checks) >= state.spec.config.check_parallel or (job.check, job.tree(visit.candidate)) in checks:
            return False
    agents = sum(isinstance(step.job, RunAgent) for step in running)
    if isinstance(job, RunAgent) and agents >= limits.step_limit(state, "parallel"):
        return False
    others = [state.visits[step.place] for step in running if is_dispatch(step.job)]
    return not is_dispatch(job) or all(
        sum(_in_scope(state, other, scope) for other in others) < most
        for scope, most in _caps(state, visit)
        if _in_scope(state, visit, scope)
    )


def _caps(state: State, visit: Visit) -> Iterable[tuple[str, float]]:
    for edge in map(state.shape.edges.__getitem__, visit.edges):
        if edge.concurrency:
            yield f"edge:{edge.id}", edge.concurrency.max
    for policy in state.shape.graph.policies:
        if policy.kind == "concurrency-cap":
            yield policy.scope, float(policy.params["max"])


def _in_scope(state: State, visit: Visit, scope: str) -> bool:
    return state.shape.covers(scope, visit.node, visit.edges)
