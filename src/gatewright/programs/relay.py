"""The relay decides what happens next in a program and in the runs of its tasks, and passes events between them.

Each has its own journal of events. A task tells its program how it stands, with `Reported`. The program tells a task
its orders and its slot in the queue, and admits each of its steps against the shared limits. All of it is written in
one transaction, so neither ever acts on a view of the other that is out of date.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from gatewright.core import commands, decide
from gatewright.core.landing import passed_check
from gatewright.core.state import State, Step
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.jobs import Abandoned, Candidate, Land, Landed, RunAgent, RunCheck, Wait, is_dispatch
from gatewright.events.program_records import QueueSlot, StepRequest
from gatewright.events.receipt import Batch, Receipt
from gatewright.programs import budgets, orders, queue, scheduler, slots
from gatewright.programs.state import ProgramState, the_program
from gatewright.programs.task_status import status_of, step_request
from gatewright.run_name import RunName

Move = tuple[str | None, ev.Event]  # the task in whose run it happens, or None for the program's own
Runs = Callable[[str], State | None]


def moves(state: State, runs: Runs) -> Iterator[Move]:
    """Yield events until nothing is left to decide. Record each before asking for the next."""
    program, moved = the_program(state), True
    while moved:
        moved = False
        while event := decide.decide(state):
            yield None, event
        # The queue comes first, so that finished work gets the checks before new work does.
        in_order = {**program.queue, **program.leases, **program.untold}
        for task in [task for task in in_order if task in program.leases or task in program.untold]:
            for move in _task_moves(state, program, task, runs):
                moved = True
                yield move
        # This comes last, since it needs every task to have heard its orders and reported.
        for move in () if moved else _start_landing_batch(state, program, runs):
            moved = True
            yield move


def report(state: State, task: str, runs: Runs) -> Iterator[Move]:
    """Yield the events that tell the program how a task stands. Record each before asking for the next."""
    if own := runs(task):
        yield from _finish_landing_batch(state, own, runs)
        if news := news_of(state, task, own):
            yield None, news


def news_of(state: State, task: str, own: State) -> ev.Reported | None:
    """Return the task's report, if the program knows it to stand otherwise."""
    program = the_program(state)
    status = status_of(own, budgets.most_helpers(state, program))
    return None if status == program.status(task) else ev.Reported(task, own.position, status)


def holds_lease(state: State, task: str, epoch: int) -> bool:
    """Return whether this is the task's current lease. Nothing that is reported under an older one counts."""
    return the_program(state).leases.get(task) == epoch


def must_stop(state: State, own: State, step: Step) -> bool:
    """Return whether a running step of the program, or of its task `own`, has to be interrupted."""
    if decide.must_stop(own, step):
        return True
    if own is state:
        return False
    if isinstance(step.job, Wait):
        return state.owner.paused
    landing = queue.landing_of(own)
    if isinstance(step.job, RunCheck) and landing.queued and not landing.slot:
        return True  # it was checking a slot that the task has lost
    uses_up = isinstance(step.job, RunAgent | RunCheck)
    return uses_up and budgets.overrun(state, the_program(state), is_dispatch=is_dispatch(step.job))


def _task_moves(state: State, program: ProgramState, task: str, runs: Runs) -> Iterator[Move]:
    if runs(task) is None:
        tip = state.work.visits[program.node, 0].candidate
        yield from ((task, event) for event in orders.opening(state, program, program.task_state(task), tip))
    own = runs(task)
    assert own
    landing = queue.landing_of(own)
    for order in program.task_state(task).orders[landing.told :]:
        yield from ((task, event) for event in (*_heard(state, program, task, own, order), ev.Told()))
    if landing.queued and (placed := _placed(own, slots.slots(state, program).get(task))):
        yield task, placed
    while event := decide.decide(own):
        if isinstance(event, ev.StepStarted):
            wanted = step_request(own, event, budgets.most_helpers(state, program))
            if not _admits(state, program, task, wanted):
                break
        yield task, event
        if isinstance(event, ev.StepStarted) and (news := news_of(state, task, own)):
            yield None, news
    if news := news_of(state, task, own):
        yield None, news


def _heard(state: State, program: ProgramState, task: str, own: State, order: ev.Event) -> list[ev.Event]:
    """Return the events with which a task follows an order, which may be out of date by the time that it arrives."""
    is_open = not (own.ending or own.stopping or own.landing.history)
    match order:
        case ev.Revived():
            return revival(state, own)
        case ev.Reconfigured():
            config = orders.task_config(state.spec.config, program.task_state(task).task)
            return [commands.reconfiguration(own, config, order.guarded, None)]
        case ev.Noted(note, True) if not own.work.dispatched:
            return [ev.Noted(note)]
        case ev.Stopping() | ev.Retasked() | ev.Noted(steers=True) | ev.Hurried():
            return [order] if is_open else []
    return [order]


def revival(state: State, own: State) -> list[ev.Event]:
    """Return the events with which a task goes on, if it has ended without passing."""
    if not own.ending or own.landing.history:
        return []
    if own.ending.outcome == "cancelled":
        return [ev.Revived()]
    with suppress(GatewrightError):
        nowhere = Candidate("", "", "", "")
        return commands.reopen(own, state.spec.owner, "Try again.", nowhere)
    return []


def _placed(own: State, slot: QueueSlot | None) -> ev.Placed | None:
    """Return the event that changes a queued task's slot.

    If a step is running on an outdated slot, clear the slot first, which cancels the step.
    """
    landing = queue.landing_of(own)
    if own.stopping or landing.history or (landing.slot and landing.slot.batch):
        return None
    (visit,) = own.work.visits.values()
    if slot and (not landing.slot or landing.slot.onto != slot.onto):
        # A step that is under way may be building it on somewhere else, whatever its base is now.
        can_be_rebuilt = own.shape.is_success(visit.node) or slot.onto == visit.candidate.base
        if own.ledger.running or not can_be_rebuilt:
            slot = None
    return None if slot == landing.slot else ev.Placed(slot)


def _admits(state: State, program: ProgramState, task: str, wanted: StepRequest) -> bool:
    if task not in program.leases or state.owner.paused or state.stopping or program.failures:
        return False
    if wanted.kind == "land" and (program.usage.landing or not scheduler.is_certified(state, program)):
        return False
    return not (budgets.used_up(state, program, wanted) or budgets.lacks(state, program, task, wanted))


# Landing a batch
#
# The tasks of a batch land all together or not at all. So their steps start in one transaction, and end in one.


def _start_landing_batch(state: State, program: ProgramState, runs: Runs) -> Iterator[Move]:
    tasks = slots.batch_to_land(state, program)
    members = [own for task in tasks if (own := runs(task))]
    if not members or slots.limit_holding_batch(state, program):
        return
    if not _admits(state, program, tasks[-1], StepRequest(kind="land")):
        return
    first, last = members[0].candidate, members[-1]
    sealed, tree = last.evidence.of(last.candidate).sealed, last.candidate.tree
    assert sealed
    checks = tuple(passed_check(last, last.evidence.checks[tree, check]) for check in last.shape.configured_checks)
    batch = Batch(parent=first.base, commit=sealed, tree=tree, runs=tuple(m.spec.name for m in members), checks=checks)
    receipts: list[Receipt] = []
    for task, own in zip(tasks, members, strict=True):
        slot = queue.landing_of(own).slot
        assert slot
        yield task, ev.Placed(replace(slot, batch=batch, receipts=tuple(receipts) if own is last else ()))
        started = decide.decide(own)
        assert isinstance(started, ev.StepStarted) and isinstance(started.job, Land), started
        receipts.append(started.job.receipt)
        yield task, started
    for task in tasks:
        yield from report(state, task, runs)


def _finish_landing_batch(state: State, last: State, runs: Runs) -> Iterator[Move]:
    """Give the other tasks of a batch the outcome that the last has just had."""
    step = last.ledger.steps.get(len(last.ledger.steps))
    if not (step and isinstance(step.job, Land) and step.outcome):
        return
    outcome = Landed() if isinstance(step.outcome, Landed) else Abandoned()
    for receipt in step.job.ahead:
        task = RunName.parse(receipt.run).task
        if task and the_program(state).status(task).usage.landing and (own := runs(task)):
            carried = [each.id for each in own.ledger.running.values() if each.job == Land(receipt)]
            yield from ((task, ev.StepFinished(number, outcome)) for number in carried)
            yield from report(state, task, runs)
