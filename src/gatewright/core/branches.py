"""These rules say which of a run's parallel branches wait for which, when they merge, and how many run at once."""

from collections.abc import Iterator

from gatewright.core import evidence, limits, moves
from gatewright.core.state import State, Visit
from gatewright.events.events import Event
from gatewright.events.jobs import Job, Merge, RunAgent, RunCheck, is_dispatch
from gatewright.graph import document


def unblocked(state: State) -> list[Visit]:
    """Return the visits that may move. A node runs once, when no other live work can still reach it."""
    visits = list(state.work.visits.values())
    live = {visit.node for visit in visits}
    free = [visit for visit in visits if not _waits_for(state, visit, live - {visit.node})]
    # Loops that overlap can each lead into the other. Somebody has to go first.
    return free or [next(visit for visit in visits if not state.shape.is_success(visit.node))]


def _waits_for(state: State, visit: Visit, others: set[str]) -> bool:
    if state.shape.is_success(visit.node):
        return not all(map(state.shape.is_success, others))  # success is claimed for the whole run
    if visit.begun or visit.copy or isinstance(state.shape.nodes[visit.node], document.StopNode):
        return False
    return not others.isdisjoint(state.shape.feeders(visit.node))


def holds_all_the_work(state: State, visit: Visit) -> bool:
    """Return whether the visit's candidate includes every other branch's. Only then can it be held to every check."""

    def is_included(other: Visit) -> bool:
        has_finished = state.shape.is_success(other.node)
        return has_finished and all(state.includes(visit.candidate, each) for each in other.candidates)

    return all(is_included(other) for other in state.work.visits.values() if other is not visit)


def merge_heads(state: State, visit: Visit) -> Event | None:
    """Merge what parallel writers have made before the node sees any of it, and ask if that conflicts."""
    if len(visit.candidates) > 1:
        return moves.start(state, visit, Merge(visit.candidates[1]))
    has_conflicts = visit.merged and bool(visit.candidate.conflicts)
    if not has_conflicts or _leads_to_writer(state, visit.node):
        return None
    headline = f"Parallel work conflicts at {visit.node}, where no builder can resolve it."
    return moves.ask(state, visit, "conflict", moves.explain(headline, evidence.flaws(visit.candidate)), ["rework"])


def _leads_to_writer(state: State, node: str) -> bool:
    onward = [edge.to for edge in state.shape.selected(node, "pass")]
    passes_through = isinstance(state.shape.nodes[node], document.Merge) and len(onward) == 1
    return state.shape.can_fix(onward[0] if passes_through else node)


def has_room(state: State, visit: Visit, job: Job) -> bool:
    """Return whether the job may start beside the steps that are running."""
    running = list(state.ledger.running.values())
    if isinstance(job, RunCheck):
        checks = [(step.job.check, step.job.tree(step.candidate)) for step in running if isinstance(step.job, RunCheck)]
        is_under_way = (job.check, job.tree(visit.candidate)) in checks
        if is_under_way or checks_running(state) >= state.spec.config.check_parallel:
            return False
    if isinstance(job, RunAgent):
        agents = sum(isinstance(step.job, RunAgent) for step in running)
        if agents >= limits.step_limit(state, "parallel"):
            return False
    if not is_dispatch(job):
        return True

    others = [state.work.visits[step.place] for step in running if is_dispatch(step.job)]
    for scope, most in _concurrency_caps(state, visit):
        if _is_in_scope(state, visit, scope) and sum(_is_in_scope(state, other, scope) for other in others) >= most:
            return False
    return True


def checks_running(state: State) -> int:
    """Return how many of the places under `check_parallel` are taken."""
    return sum(step.job.width for step in state.ledger.running.values() if isinstance(step.job, RunCheck))


def _concurrency_caps(state: State, visit: Visit) -> Iterator[tuple[str, float]]:
    for edge_id in visit.edges:
        if concurrency := state.shape.edges[edge_id].concurrency:
            yield f"edge:{edge_id}", concurrency.max
    for policy in state.shape.graph.policies:
        if policy.kind == "concurrency-cap":
            yield policy.scope, float(policy.params["max"])


def _is_in_scope(state: State, visit: Visit, scope: str) -> bool:
    return state.shape.covers(scope, visit.node, visit.edges)
