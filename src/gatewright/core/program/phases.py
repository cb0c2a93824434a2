"""Where a program is in its life, in the ten words of the decision schema."""

from typing import Literal

from gatewright.core.program import scheduling
from gatewright.core.program.board import Board
from gatewright.core.state import State

ProgramState = Literal[
    "draft",
    "certifying",
    "ready",
    "running",
    "pausing",
    "paused",
    "attention_required",
    "stopping",
    "stopped",
    "completed",
]


def program_state(state: State, board: Board) -> ProgramState:
    if state.ending:
        return "completed" if state.ending.outcome == "succeeded" else "stopped"
    if state.stopping:
        return "stopping"
    if state.paused:
        return "pausing" if state.is_busy else "paused"
    if board.failures or (needs_a_person(state, board) and not state.is_busy):
        return "attention_required"
    if state.dispatched:
        return "running"
    if not state.steps:
        return "draft"
    return "certifying" if board.found is None or scheduling.awaits_base(state, board) else "ready"


def needs_a_person(state: State, board: Board) -> bool:
    """Whether a question holds up all that is left."""
    at_rest = not (board.leases or board.ready)
    return bool(state.questions) or (at_rest and any(board.standing(task).stage == "waiting" for task in board.open))
