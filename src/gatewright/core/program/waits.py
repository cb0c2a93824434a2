"""Why a task is not at work, from the board alone."""

from typing import Literal, NamedTuple

from gatewright.core import limits
from gatewright.core.program import budgets, scheduling
from gatewright.core.program.board import AT_REST, Board, Card
from gatewright.core.state import State

Cause = Literal["source", "needs", "person", "program", "overlap", "lease", "capacity", "budget", "queue"]
MOST_NAMED = 3


class Hold(NamedTuple):
    cause: Cause
    words: str  # to follow the task's name


def hold_on(state: State, board: Board, card: Card) -> Hold | None:
    """None if it is at work, is about to be, or has ended."""
    task, standing = card.task.id, board.standing(card.task.id)
    if card.is_done or card.skipped or state.ending or state.stopping or standing.tab.steps:
        return None
    if standing.stage in (*AT_REST, "stopping"):
        return Hold("person", "waits for you") if standing.stage == "waiting" else None
    if not card.standing and card.task.wanted == "held":
        return Hold("source", f"is {card.task.status} in its source")
    if not card.standing and (needs := board.blocked_by(card)):
        return Hold("needs", f"needs {some(needs)}")
    if state.paused or board.failures:
        return Hold("program", f"waits for its program to be {'resumed' if state.paused else 'certified again'}")
    if task not in board.leases and task not in board.queue:
        return _for_a_lease(state, board, card)
    if not standing.wants:
        return _in_queue(board, task) if task in board.queue else None
    if bound := budgets.used_up(state, board, standing.wants):
        return Hold("budget", f"waits, since its program has used up {limits.amount(bound.measure, bound.limit)}")
    if full := budgets.lacks(state, board, task, standing.wants):
        step = {"agent": "an agent", "check": "a check"}.get(standing.wants.kind, "a workspace")
        return Hold("capacity", f"waits for room for {step} ({full})")
    return None


def _for_a_lease(state: State, board: Board, card: Card) -> Hold | None:
    if (board.node, 0) not in state.visits or scheduling.awaits_base(state, board):
        return Hold("program", "waits for its program to begin")
    if rivals := scheduling.rivals(board, card):
        return Hold("overlap", f"waits for {some(rivals)}, whose paths overlap its own")
    if board.replans and not card.standing:
        return Hold("program", "waits for a new plan")
    most = limits.step_limit(state, "parallel")
    is_full = sum(task not in board.queue for task in board.leases) >= most
    return Hold("lease", f"waits for its turn (parallel={most:g})") if is_full else None


def _in_queue(board: Board, task: str) -> Hold | None:
    ahead, ticket = [*board.queue][: [*board.queue].index(task)], board.standing(task).ticket
    if ticket and ticket.is_stuck:
        return Hold("queue", "cannot land as it is, and waits to see whether other tasks are at fault")
    return Hold("queue", f"waits in the landing queue, behind {some(ahead[::-1])}") if ahead else None


def some(tasks: list[str]) -> str:
    more = len(tasks) - MOST_NAMED
    return ", ".join(tasks[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
