"""Which task gets a lease next."""

from gatewright.core import limits
from gatewright.core.events import Leased
from gatewright.core.jobs import Survey
from gatewright.core.program.board import Board, Card
from gatewright.core.program.overlap import overlaps
from gatewright.core.state import State


def is_surveyed(state: State) -> bool:
    surveying = any(isinstance(step.job, Survey) for step in state.running.values())
    return state.board is not None and not (state.board.stale or surveying)


def is_certified(state: State, board: Board) -> bool:
    """Nothing starts or lands on an old view of the source and the branch."""
    return is_surveyed(state) and not board.failures


def awaits_base(state: State, board: Board) -> bool:
    """Return whether a check of gatewright.toml has yet to pass on what the program starts from."""
    if state.dispatched or board.accepts_red_base:
        return False
    results = (state.checked(check, state.latest.tree) for check in state.shape.names)
    return not all(result and result.passed for result in results)


def needs_repair(state: State, board: Board) -> bool:
    visit = state.visits[board.node, 0]
    return board.begun and board.mended != visit.opened and (visit.returned or (state.unheard and not board.unfinished))


def next_lease(state: State, board: Board) -> Leased | None:
    if not board.ready or state.paused or (board.node, 0) not in state.visits or not is_certified(state, board):
        return None
    if awaits_base(state, board) or needs_repair(state, board):
        return None
    building = sum(task not in board.queue for task in board.leases)
    parallel = limits.step_limit(state, "parallel")
    is_full = building >= parallel
    # More work would only go stale in a queue that cannot keep up.
    is_backed_up = len(board.leases) - building >= parallel + state.spec.config.check_parallel
    for card in board.ready:
        if (is_full or is_backed_up) and not card.standing:
            break
        # One in the queue needs no builder yet, but it may be sent back to one.
        if (card.task.id in board.queue or not is_full) and _may_build(state, board, card):
            return Leased(card.task.id, card.epoch + 1)
    return None


def _may_build(state: State, board: Board, card: Card) -> bool:
    has_conflicts = bool(state.visits[board.node, 0].candidate.conflicts)
    if not card.standing and (board.replans or (has_conflicts and not card.is_repair)):
        return False
    return not rivals(board, card)


def rivals(board: Board, card: Card) -> list[str]:
    """The tasks under way whose paths overlap this one's."""
    paths = card.task.paths
    return [task for task in board.leases if overlaps(paths, board.card(task).task.paths)] if paths else []
