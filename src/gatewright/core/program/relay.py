"""Passes word between a program and the runs of its tasks, and so decides what happens next in any of them.

Each has its own events. A task tells its program how it stands, with `Reported`. The program tells a task its orders
and its place in the queue, and admits each of its steps. All of it is written in one transaction, so neither ever acts
on a view of the other that is out of date.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from gatewright.core import decide as run, decisions, events as ev, reconfiguring
from gatewright.core.jobs import Candidate, Land, RunAgent, RunCheck, Wait, is_dispatch
from gatewright.core.program import budgets, queue, scheduling, specs
from gatewright.core.program.board import Board
from gatewright.core.program.records import Berth
from gatewright.core.program.standing import standing_of, want
from gatewright.core.state import State, Step
from gatewright.errors import GatewrightError

Move = tuple[str | None, ev.Event]  # the task in whose run it happens, or None for the program's own
Runs = Callable[[str], State | None]


def moves(state: State, runs: Runs) -> Iterator[Move]:
    """Until nothing is left to decide. Record each before asking for the next. A run with no tasks has only its own."""
    moved = True
    while moved:
        moved = False
        while event := run.decide(state):
            yield None, event
        if board := state.board:
            # The queue first, so that finished work gets the checks before new work does.
            for task in [task for task in {**board.queue, **board.leases, **board.untold} if _is_attended(board, task)]:
                for move in _task_moves(state, board, task, runs):
                    moved = True
                    yield move


def report(state: State, task: str, own: State) -> ev.Reported | None:
    assert state.board
    standing = standing_of(own, budgets.most_helpers(state, state.board))
    return None if standing == state.board.standing(task) else ev.Reported(task, own.position, standing)


def holds_lease(state: State, task: str, epoch: int) -> bool:
    """A worker that does not has been superseded, and nothing that it reports counts."""
    return state.board is not None and state.board.leases.get(task) == epoch


def must_stop(state: State, own: State, step: Step) -> bool:
    if run.must_stop(own, step):
        return True
    if own is state or not state.board:
        return False
    if isinstance(step.job, Wait):
        return state.paused
    uses_up = isinstance(step.job, RunAgent | RunCheck)
    return uses_up and budgets.overrun(state, state.board, is_dispatch=is_dispatch(step.job))


def _is_attended(board: Board, task: str) -> bool:
    return task in board.leases or task in board.untold


def _task_moves(state: State, board: Board, task: str, runs: Runs) -> Iterator[Move]:
    if runs(task) is None:
        tip = state.visits[board.node, 0].candidate
        yield from ((task, event) for event in specs.opening(state, board, board.card(task), tip))
    own = runs(task)
    assert own
    for order in board.card(task).orders[own.told :]:
        yield from ((task, event) for event in (*_heard(state, board, task, own, order), ev.Told()))
    if placed := _placed(own, dict(queue.berths(state, board)).get(task) if own.queued else None):
        yield task, placed
    while event := run.decide(own):
        if isinstance(event, ev.StepStarted) and not _admits(state, board, task, own, event):
            break
        yield task, event
        if isinstance(event, ev.StepStarted) and (news := report(state, task, own)):
            yield None, news
    if news := report(state, task, own):
        yield None, news


def _heard(state: State, board: Board, task: str, own: State, order: ev.Event) -> list[ev.Event]:
    """An order may have been overtaken by the time that it arrives."""
    is_open = not (own.ending or own.stopping or own.landings)
    match order:
        case ev.Revived() if own.ending and not own.landings:
            if own.ending.outcome == "cancelled":
                return [order]
            with suppress(GatewrightError):
                nowhere = Candidate("", "", "", "")
                return decisions.reopen(own, state.spec.owner, "Try again.", nowhere)
            return []
        case ev.Revived():
            return []
        case ev.Reconfigured():
            config = specs.task_config(state.spec.config, board.card(task).task)
            return [reconfiguring.event(own, config, order.guarded, None)]
        case ev.Noted(note, True) if not own.dispatched:
            return [ev.Noted(note)]
        case ev.Stopping() | ev.Retasked() | ev.Noted(steers=True) | ev.Hurried():
            return [order] if is_open else []
    return [order]


def _placed(own: State, berth: Berth | None) -> ev.Placed | None:
    """A task is moved only while it is still. One that is busy in the wrong place loses that first, which stops it."""
    if not own.queued or own.stopping or own.landings:
        return None
    (visit,) = own.visits.values()
    if berth and (not own.berth or own.berth.onto != berth.onto):
        # A step that is under way may be building it on somewhere else, whatever its base is now.
        is_still = not own.running and (own.shape.is_success(visit.node) or berth.onto == visit.candidate.base)
        berth = berth if is_still else None
    return None if berth == own.berth else ev.Placed(berth)


def _admits(state: State, board: Board, task: str, own: State, event: ev.StepStarted) -> bool:
    if task not in board.leases or state.paused or state.stopping or board.failures:
        return False
    if isinstance(event.job, Land) and (board.tab.landing or not scheduling.is_certified(state, board)):
        return False
    wanted = want(own, event, budgets.most_helpers(state, board))
    return not (budgets.used_up(state, board, wanted) or budgets.lacks(state, board, task, wanted))
