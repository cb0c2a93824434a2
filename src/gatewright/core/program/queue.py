"""The landing queue. Each task is built and checked on those ahead of it, as if they had landed already.

A task that fails there may be failing for another's fault. So it stays where it is, with the others going round it,
until all ahead of it have landed, and only then goes back to its builder.
"""

from collections.abc import Iterator

from gatewright.core import evidence, moves
from gatewright.core.checks import gathering
from gatewright.core.events import Event
from gatewright.core.jobs import RunCheck
from gatewright.core.program.board import Board
from gatewright.core.program.records import Berth, Ticket
from gatewright.core.state import State, Visit
from gatewright.graph.shape import HOOKS

# The program's side


def berths(state: State, board: Board) -> Iterator[tuple[str, Berth]]:
    if not (visit := state.visits.get((board.node, 0))):
        return
    onto, ahead = visit.candidate.commit, 0
    # Conflicts in one file are mended one at a time, or each repair would be undone by the next to land.
    mending = {path for task in board.leases if not _is_stuck(board, task) for path in board.standing(task).contested}
    for task in board.queue:
        standing = board.standing(task)
        if task not in board.leases or not standing.ticket:
            continue
        is_built = standing.ticket.onto == onto
        if is_built and standing.ticket.is_stuck:
            yield task, Berth(onto, ahead > 0 or not mending.isdisjoint(standing.contested))
            mending.update(standing.contested)
            continue
        yield task, Berth(onto, ahead > 0)
        # One more than can be checked at once, so that the next is ready when a check ends.
        if not (is_built and standing.ticket.sealed) or ahead >= state.spec.config.check_parallel:
            return
        onto, ahead = standing.ticket.sealed, ahead + 1


def _is_stuck(board: Board, task: str) -> bool:
    ticket = board.standing(task).ticket
    return ticket is not None and ticket.is_stuck


# The task's side


def ticket(state: State) -> Ticket | None:
    if not state.queued or state.stopping:
        return None
    (visit,) = state.visits.values()
    stuck = _cannot_land(state, visit)
    sealed = None if stuck else state.dossier(visit.candidate).sealed
    return Ticket(onto=visit.candidate.base, sealed=sealed, is_stuck=stuck)


def _cannot_land(state: State, visit: Visit) -> bool:
    return bool(evidence.defects(state, visit.candidate)) or has_nothing_to_land(state, visit)


def has_nothing_to_land(state: State, visit: Visit) -> bool:
    """Even an empty change has its task to close, which only sealing it shows."""
    closes = state.spec.member and state.spec.member.closes_in_file
    return visit.candidate.is_empty and not (closes and not state.dossier(visit.candidate).sealed)


def is_waiting(state: State) -> bool:
    """If it is not, and has no step to take in the queue, it goes on like any run: it lands, or goes back."""
    return state.queued is not None and (state.berth is None or state.berth.speculative)


def step_in_queue(state: State, visit: Visit) -> Event | None:
    if not (state.queued and state.berth):
        return None
    candidate, seal = visit.candidate, gathering.seal(state, visit, state.berth.onto)
    if candidate.base != state.berth.onto:
        return seal
    if _cannot_land(state, visit):
        return None
    checks = evidence.missing_checks(state, candidate)
    # Sealed before it is tested, so that the next task can be built on it meanwhile. The message needs the hooks first.
    if not state.dossier(candidate).sealed and HOOKS not in checks:
        return seal
    return moves.start(state, visit, RunCheck(checks[0], "evidence")) if checks else None
