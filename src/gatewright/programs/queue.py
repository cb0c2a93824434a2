"""The landing queue. Each task is built and checked on those ahead of it, as if they had landed already.

A task that fails there may be failing for another's fault. So it stays where it is, with the others going round it,
until all ahead of it have landed, and only then goes back to its builder.
"""

from collections.abc import Iterator

from gatewright.core import checks as core_checks, evidence, moves
from gatewright.core.state import State, Visit
from gatewright.events.events import Event
from gatewright.events.jobs import RunCheck
from gatewright.events.program_records import QueueSlot, QueueStatus
from gatewright.graph.shape import HOOKS
from gatewright.programs.state import ProgramState

# The program's side


def slots(state: State, program: ProgramState) -> Iterator[tuple[str, QueueSlot]]:
    if not (visit := state.visits.get((program.node, 0))):
        return
    onto, ahead = visit.candidate.commit, 0
    # Conflicts in one file are mended one at a time, or each repair would be undone by the next to land.
    mending = {
        path for task in program.leases if not _is_stuck(program, task) for path in program.status(task).contested
    }
    for task in program.queue:
        task_status = program.status(task)
        if task not in program.leases or not task_status.in_queue:
            continue
        is_built = task_status.in_queue.onto == onto
        if is_built and task_status.in_queue.is_stuck:
            yield task, QueueSlot(onto, ahead > 0 or not mending.isdisjoint(task_status.contested))
            mending.update(task_status.contested)
            continue
        yield task, QueueSlot(onto, ahead > 0)
        # One more than can be checked at once, so that the next is ready when a check ends.
        if not (is_built and task_status.in_queue.sealed) or ahead >= state.spec.config.check_parallel:
            return
        onto, ahead = task_status.in_queue.sealed, ahead + 1


def _is_stuck(program: ProgramState, task: str) -> bool:
    in_queue = program.status(task).in_queue
    return in_queue is not None and in_queue.is_stuck


# The task's side


def queue_status(state: State) -> QueueStatus | None:
    if not state.queued or state.stopping:
        return None
    (visit,) = state.visits.values()
    stuck = _cannot_land(state, visit)
    sealed = None if stuck else state.evidence_of(visit.candidate).sealed
    return QueueStatus(onto=visit.candidate.base, sealed=sealed, is_stuck=stuck)


def _cannot_land(state: State, visit: Visit) -> bool:
    return bool(evidence.defects(state, visit.candidate)) or has_nothing_to_land(state, visit)


def has_nothing_to_land(state: State, visit: Visit) -> bool:
    """Even an empty change has its task to close, which only sealing it shows."""
    closes = state.spec.member and state.spec.member.closes_in_file
    return visit.candidate.is_empty and not (closes and not state.evidence_of(visit.candidate).sealed)


def is_waiting(state: State) -> bool:
    """If it is not, and has no step to take in the queue, it goes on like any run: it lands, or goes back."""
    return state.queued is not None and (state.slot is None or state.slot.speculative)


def step_in_queue(state: State, visit: Visit) -> Event | None:
    if not (state.queued and state.slot):
        return None
    candidate, seal = visit.candidate, core_checks.seal(state, visit, state.slot.onto)
    if candidate.base != state.slot.onto:
        return seal
    if _cannot_land(state, visit):
        return None
    checks = evidence.missing_checks(state, candidate)
    # Sealed before it is tested, so that the next task can be built on it meanwhile. The message needs the hooks first.
    if not state.evidence_of(candidate).sealed and HOOKS not in checks:
        return seal
    return moves.start(state, visit, RunCheck(checks[0], "evidence")) if checks else None
