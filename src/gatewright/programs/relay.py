"""Passes word between a program and the runs of its tasks, and so decides what happens next in any of them.

Each has its own events. A task tells its program how it stands, with `Reported`. The program tells a task its orders
and its place in the queue, and admits each of its steps. All of it is written in one transaction, so neither ever acts
on a view of the other that is out of date.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from gatewright.core import commands, decide, fold
from gatewright.core.state import State, Step
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.jobs import Candidate, Land, RunAgent, RunCheck, Wait, is_dispatch
from gatewright.events.program_records import QueueSlot
from gatewright.programs import budgets, orders, queue, scheduler
from gatewright.programs.state import ProgramState
from gatewright.programs.task_status import status_of, step_request

Move = tuple[str | None, ev.Event]  # the task in whose run it happens, or None for the program's own
Runs = Callable[[str], State | None]


def moves(state: State, runs: Runs) -> Iterator[Move]:
    """Until nothing is left to decide. Record each before asking for the next. A run with no tasks has only its own."""
    moved = True
    while moved:
        moved = False
        while event := decide.decide(state):
            yield None, event
        if program := state.board:
            # The queue first, so that finished work gets the checks before new work does.
            for task in [
                task for task in {**program.queue, **program.leases, **program.untold} if _is_attended(program, task)
            ]:
                for move in _task_moves(state, program, task, runs):
                    moved = True
                    yield move


def report(state: State, task: str, own: State) -> ev.Reported | None:
    assert state.board
    task_status = status_of(own, budgets.most_helpers(state, state.board))
    return None if task_status == state.board.status(task) else ev.Reported(task, own.position, task_status)


def holds_lease(state: State, task: str, epoch: int) -> bool:
    """A worker that does not has been superseded, and nothing that it reports counts."""
    return state.board is not None and state.board.leases.get(task) == epoch


def must_stop(state: State, own: State, step: Step) -> bool:
    if decide.must_stop(own, step):
        return True
    if own is state or not state.board:
        return False
    if isinstance(step.job, Wait):
        return state.paused
    uses_up = isinstance(step.job, RunAgent | RunCheck)
    return uses_up and budgets.overrun(state, state.board, is_dispatch=is_dispatch(step.job))


def _is_attended(program: ProgramState, task: str) -> bool:
    return task in program.leases or task in program.untold


def _task_moves(state: State, program: ProgramState, task: str, runs: Runs) -> Iterator[Move]:
    if runs(task) is None:
        tip = state.visits[program.node, 0].candidate
        yield from ((task, event) for event in orders.opening(state, program, program.task_state(task), tip))
    own = runs(task)
    assert own
    for order in program.task_state(task).orders[own.told :]:
        yield from ((task, event) for event in (*_heard(state, program, task, own, order), ev.Told()))
    if placed := _placed(own, dict(queue.slots(state, program)).get(task) if own.queued else None):
        yield task, placed
    while event := decide.decide(own):
        if isinstance(event, ev.StepStarted) and not _admits(state, program, task, own, event):
            break
        yield task, event
        if isinstance(event, ev.StepStarted) and (news := report(state, task, own)):
            yield None, news
    if news := report(state, task, own):
        yield None, news


def _heard(state: State, program: ProgramState, task: str, own: State, order: ev.Event) -> list[ev.Event]:
    """An order may have been overtaken by the time that it arrives."""
    is_open = not (own.ending or own.stopping or own.landings)
    match order:
        case ev.Revived() if own.ending and not own.landings:
            if own.ending.outcome == "cancelled":
                return [order]
            with suppress(GatewrightError):
                nowhere = Candidate("", "", "", "")
                return commands.reopen(own, state.spec.owner, "Try again.", nowhere)
            return []
        case ev.Revived():
            return []
        case ev.Reconfigured():
            config = orders.task_config(state.spec.config, program.task_state(task).task)
            return [fold.reconfiguration(own, config, order.guarded, None)]
        case ev.Noted(note, True) if not own.dispatched:
            return [ev.Noted(note)]
        case ev.Stopping() | ev.Retasked() | ev.Noted(steers=True) | ev.Hurried():
            return [order] if is_open else []
    return [order]


def _placed(own: State, slot: QueueSlot | None) -> ev.Placed | None:
    """A task is moved only while it is still. One that is busy in the wrong place loses that first, which stops it."""
    if not own.queued or own.stopping or own.landings:
        return None
    (visit,) = own.visits.values()
    if slot and (not own.slot or own.slot.onto != slot.onto):
        # A step that is under way may be building it on somewhere else, whatever its base is now.
        is_still = not own.running and (own.shape.is_success(visit.node) or slot.onto == visit.candidate.base)
        slot = slot if is_still else None
    return None if slot == own.slot else ev.Placed(slot)


def _admits(state: State, program: ProgramState, task: str, own: State, event: ev.StepStarted) -> bool:
    if task not in program.leases or state.paused or state.stopping or program.failures:
        return False
    if isinstance(event.job, Land) and (program.usage.landing or not scheduler.is_certified(state, program)):
        return False
    wanted = step_request(own, event, budgets.most_helpers(state, program))
    return not (budgets.used_up(state, program, wanted) or budgets.lacks(state, program, task, wanted))
