"""The landing queue builds each task on those ahead of it, and tests as many as it can in one run of the checks.

Say that tasks A, B, C and D have been accepted in that order, and the program's branch is at P.

    A is sealed on P as A', B on A' as B', and so on     each slot but A's is *speculative*: those ahead may never land
    the checks run on D'                                 A, B and C *defer* them, so the four are a *batch*
    the branch moves from P to D'                        it never rests on a commit that was not tested

If D' fails, that may be the fault of any of the four. So D is *stuck*: it stays where it is, and later tasks are built
on C'. The checks then run on B', which is half of the suspects. If that passes, A and B land, and C' is next. Only when
all ahead of it have landed is a failure known to be a task's own, and then it goes back to its builder.

A batch shares only the checks of gatewright.toml, which are the same for every task. Commit hooks and a task's own
checks still run on its own commit. A task is checked by itself if it has a concern, edits existing tests or their
set-up, or needs another review.

This is the program's side, and `queue.py` is the task's. They exchange `Placed` and `Reported` events in `relay.py`.
"""

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from gatewright.core import limits
from gatewright.core.limits import Bound
from gatewright.core.state import State, derived
from gatewright.events.program_records import QueueSlot, QueueStatus
from gatewright.programs import budgets, scheduler
from gatewright.programs.state import ProgramState

GATHER_SECONDS = 3  # after a task has joined the queue, for which a batch waits for the next


class QueueEntry(NamedTuple):
    """An entry is a task in the queue, what it is to be built on, and how it stands there."""

    task: str
    slot: QueueSlot
    status: QueueStatus


@derived
def slots(state: State, program: ProgramState) -> dict[str, QueueSlot]:
    """Return the slot of each task that is to be built now, first to last."""
    entries = _entries(state, program)
    batches = list(_batches(entries))
    chosen = [batch for batch in batches if batch[-1].status.shared_checks != "deferred"]
    under_way = sum(batch[-1].status.shared_checks == "due" for batch in chosen)
    if max(under_way, program.usage.checks) < state.spec.config.check_parallel:
        chosen += filter(None, [_next_to_check(state, program, entries, batches)])
    placed = {entry.task: entry.slot for entry in entries}
    for batch in chosen:
        since = batch[0].slot.onto if len(batch) > 1 else None
        placed[batch[-1].task] = replace(batch[-1].slot, defers=False, since=since)
    return placed


@derived
def batch_to_land(state: State, program: ProgramState) -> list[str]:
    """Return the tasks at the front of the queue, if they have passed as a batch. One alone lands like any run."""
    batch = next(_batches(_entries(state, program)), [])
    has_passed = len(batch) > 1 and batch[-1].status.shared_checks == "passed"
    return [entry.task for entry in batch] if has_passed and all(entry.status.is_ready for entry in batch) else []


def limit_holding_batch(state: State, program: ProgramState) -> Bound | None:
    """Return the limit on actions, if a batch has passed and that lacks room for a landing step for each task."""
    batch, bound = batch_to_land(state, program), budgets.bounds(state, program)["actions"]
    return bound if batch and bound.left < len(batch) else None


def seconds_to_gather(state: State, program: ProgramState) -> float:
    """Return how much longer a batch would wait for another task, or infinity if none is waiting."""
    left = GATHER_SECONDS - 60 * (state.ledger.spent["minutes"] - program.last_joined)
    return left if program.queue and left > 0 else math.inf


# What each task is built on


@derived
def _entries(state: State, program: ProgramState) -> list[QueueEntry]:
    return list(_in_order(state, program))


def _in_order(state: State, program: ProgramState) -> Iterator[QueueEntry]:
    visit = state.work.visits.get((program.node, 0))
    if visit is None:
        return
    onto = tip = visit.candidate.commit
    alone = 0
    # Conflicts in one file are mended one at a time, or each repair would be undone by the next to land.
    not_stuck = (task for task in program.leases if not _is_stuck(program, task))
    being_mended = {path for task in not_stuck for path in program.status(task).contested}
    for task in program.queue:
        status, contested = program.status(task).in_queue, program.status(task).contested
        if task not in program.leases or not status:
            continue
        if status.onto != onto:
            status = QueueStatus(shares=status.shares)  # the rest is about a commit that will not land
        if status.is_stuck:
            yield QueueEntry(
                task, QueueSlot(onto, speculative=onto != tip or not being_mended.isdisjoint(contested)), status
            )
            being_mended.update(contested)
            continue
        yield QueueEntry(task, QueueSlot(onto, speculative=onto != tip, defers=True), status)
        # A task that shares no checks starts its own at once. One more is built than there is room to check.
        alone += not status.shares
        if not status.sealed or alone > state.spec.config.check_parallel:
            return
        onto = status.sealed


def _is_stuck(program: ProgramState, task: str) -> bool:
    in_queue = program.status(task).in_queue
    return in_queue is not None and in_queue.is_stuck


# Which tasks are checked together


def _batches(entries: list[QueueEntry]) -> Iterator[list[QueueEntry]]:
    """Split the tasks that are not stuck. A batch ends with the task that runs its checks, if it has one yet."""
    batch: list[QueueEntry] = []
    for entry in (entry for entry in entries if not entry.status.is_stuck):
        if batch and entry.status.shares != batch[0].status.shares:
            yield batch
            batch = []
        batch.append(entry)
        if not entry.status.shares or entry.status.shared_checks != "deferred":
            yield batch
            batch = []
    if batch:
        yield batch


def _next_to_check(
    state: State, program: ProgramState, entries: list[QueueEntry], batches: list[list[QueueEntry]]
) -> list[QueueEntry]:
    """Return the first batch that has yet to be checked, or half of it after a failure, unless it is to wait."""
    unchecked = (each for each in batches if each[-1].status.shares and each[-1].status.shared_checks == "deferred")
    if not (batch := next(unchecked, None)):
        return []
    ready = list(takewhile(lambda entry: entry.status.is_ready, batch))
    failed_on = {entry.slot.onto for entry in entries if entry.status.shared_checks == "failed"}
    if suspects := next((count for count, entry in enumerate(batch, 1) if entry.status.sealed in failed_on), 0):
        batch = batch[: (suspects + 1) // 2]
    elif program.ready and len(ready) >= limits.step_limit(state, "parallel"):
        return ready  # or else the queue would fill up before the checks end, and no new task could start
    elif batch is batches[-1] and _waits_for_more(state, program):
        return []
    return batch if len(ready) >= len(batch) else []


def _waits_for_more(state: State, program: ProgramState) -> bool:
    """Return whether to leave the checks until more tasks have joined. That never holds up another task."""
    if any(_is_stuck(program, task) or _is_needed(program, task) for task in program.queue):
        return False
    if program.ready and scheduler.is_backed_up(state, program):
        return False
    requests = [program.status(task).request for task in program.leases if _is_coming(state, program, task)]
    wants_a_check = any(request and request.kind == "check" for request in requests)
    return wants_a_check or (bool(requests) and seconds_to_gather(state, program) < math.inf)


def _is_needed(program: ProgramState, task: str) -> bool:
    own = program.task_state(task)
    has_rivals = bool(own.task.paths) and any(task in scheduler.rivals(program, other) for other in program.ready)
    return has_rivals or not program.unfinished.isdisjoint(own.dependants)


def _is_coming(state: State, program: ProgramState, task: str) -> bool:
    """Return whether the task is on its way to the queue, and waits neither for its provider nor for a budget."""
    status = program.status(task)
    is_out_of_budget = status.request is not None and budgets.used_up(state, program, status.request) is not None
    return not (task in program.queue or status.usage.waits or is_out_of_budget)
