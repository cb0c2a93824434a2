"""Builds the views of a program's tasks from its board."""

from gatewright.api import views
from gatewright.core.program import scheduling
from gatewright.core.program.board import Board, Card
from gatewright.core.program.phases import program_state
from gatewright.core.program.specs import run_name
from gatewright.core.state import State

STATES: dict[str, views.TaskState] = {
    "waiting": "waiting",
    "paused": "paused",
    "landed": "succeeded",
    "unchanged": "succeeded",
    "halted": "halted",
    "cancelled": "cancelled",
}


def program(state: State, board: Board) -> views.Program:
    assert state.spec.source
    return views.Program(
        state=program_state(state, board),
        title=board.title,
        source=state.spec.source.kind,
        certification_failures=board.failures,
    )


def tasks(state: State, board: Board, *, driven: bool) -> tuple[views.Task, ...]:
    return tuple(_task(state, board, card, driven) for card in board.cards.values())


def _task(state: State, board: Board, card: Card, driven: bool) -> views.Task:
    name, standing = card.task.id, board.standing(card.task.id)
    is_held_up = not (card.standing or card.is_done)
    return views.Task(
        id=name,
        title=card.task.title or card.task.goal.strip().partition("\n")[0],
        run=run_name(state.spec.name, name) if card.standing else None,
        state=_state(state, board, card, driven),
        landed=standing.landed,
        is_queued=name in board.queue,
        needs=card.task.needs,
        blocker_path=tuple(board.blocker_path(card) if is_held_up else ()),
        overlaps=tuple(scheduling.rivals(board, card) if name in board.unfinished and name not in board.leases else ()),
        usd=round(float(standing.tab.usd), 6),
        estimated=bool(standing.tab.estimated),
    )


def _state(state: State, board: Board, card: Card, driven: bool) -> views.TaskState:
    if card.standing:
        return STATES.get(card.standing.stage) or ("paused" if state.paused else "running" if driven else "interrupted")
    if card.is_done:
        return "succeeded"
    if card.skipped or state.ending:
        return "cancelled"
    return "blocked" if card.task.wanted == "held" or board.blocked_by(card) else "ready"
