"""This module says why a task is not at work, and which phase a program is in, from the program's state alone."""

from typing import Literal, NamedTuple

from gatewright.core import limits
from gatewright.core.state import State
from gatewright.programs import budgets, scheduler, slots
from gatewright.programs.state import AT_REST, ProgramState, TaskState, the_program
from gatewright.text import some

Cause = Literal["source", "needs", "person", "program", "overlap", "lease", "capacity", "budget", "queue"]
MOST_NAMED = 3
ProgramPhase = Literal[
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


class Waiting(NamedTuple):
    cause: Cause
    words: str  # to follow the task's name


def waiting_of_task(head: State, task: str) -> Waiting | None:
    program = the_program(head)
    return waiting_of(head, program, program.task_state(task))


def waiting_of(state: State, program: ProgramState, task_state: TaskState) -> Waiting | None:
    """Return what the task waits for, or None if it is at work, is about to be, or has ended."""
    task, task_status = task_state.task.id, program.status(task_state.task.id)
    if task_state.is_done or task_state.skipped or state.ending or state.stopping or task_status.usage.steps:
        return None
    if task_status.stage in (*AT_REST, "stopping"):
        return Waiting("person", "waits for you") if task_status.stage == "waiting" else None
    if not task_state.status and task_state.task.wanted == "held":
        return Waiting("source", f"is {task_state.task.status} in its source")
    if not task_state.status and (needs := program.blocked_by(task_state)):
        return Waiting("needs", f"needs {some(needs, MOST_NAMED)}")
    if state.owner.paused or program.failures:
        awaited = (
            "its program to be resumed" if state.owner.paused else "you to accept a change to its program's set-up"
        )
        return Waiting("program", f"waits for {awaited}")
    if task not in program.leases and task not in program.queue:
        return _for_a_lease(state, program, task_state)
    if task in slots.batch_to_land(state, program) and (bound := slots.limit_holding_batch(state, program)):
        return _for_a_budget(bound)
    if not task_status.request:
        return _in_queue(program, task) if task in program.queue else None
    if bound := budgets.used_up(state, program, task_status.request):
        return _for_a_budget(bound)
    if full := budgets.lacks(state, program, task, task_status.request):
        step = {"agent": "an agent", "check": "a check"}.get(task_status.request.kind, "a workspace")
        return Waiting("capacity", f"waits for room for {step} ({full})")
    return None


def _for_a_budget(bound: limits.Bound) -> Waiting:
    return Waiting("budget", f"waits, since its program has used up {limits.amount(bound.measure, bound.limit)}")


def _for_a_lease(state: State, program: ProgramState, task_state: TaskState) -> Waiting | None:
    if (program.node, 0) not in state.work.visits or scheduler.awaits_base(state, program):
        return Waiting("program", "waits for its program to begin")
    if rivals := scheduler.rivals(program, task_state):
        return Waiting("overlap", f"waits for {some(rivals, MOST_NAMED)}, whose paths overlap its own")
    if program.replans and not task_state.status:
        return Waiting("program", "waits for a new plan")
    most = limits.step_limit(state, "parallel")
    is_full = sum(task not in program.queue for task in program.leases) >= most
    return Waiting("lease", f"waits for its turn (parallel={most:g})") if is_full else None


def _in_queue(program: ProgramState, task: str) -> Waiting | None:
    ahead, in_queue = [*program.queue][: [*program.queue].index(task)], program.status(task).in_queue
    if in_queue and in_queue.is_stuck:
        return Waiting("queue", "cannot land as it is, and waits to see whether other tasks are at fault")
    if ahead:
        return Waiting("queue", f"waits in the landing queue, behind {some(ahead[::-1], MOST_NAMED)}")
    is_deferred = in_queue and in_queue.shares and in_queue.shared_checks == "deferred"
    return Waiting("queue", "waits to be checked together with other tasks") if is_deferred else None


# A program's phase, in the ten words of the decision schema


def program_phase(state: State, program: ProgramState) -> ProgramPhase:
    if state.ending:
        return "completed" if state.ending.outcome == "succeeded" else "stopped"
    if state.stopping:
        return "stopping"
    if state.owner.paused:
        return "pausing" if state.is_busy else "paused"
    if program.failures or (needs_a_person(state, program) and not state.is_busy):
        return "attention_required"
    if state.work.dispatched:
        return "running"
    if not state.ledger.steps:
        return "draft"
    return "certifying" if program.found is None or scheduler.awaits_base(state, program) else "ready"


def needs_a_person(state: State, program: ProgramState) -> bool:
    """Return whether a question holds up all that is left."""
    at_rest = not (program.leases or program.ready)
    return bool(state.owner.questions) or (
        at_rest and any(program.status(task).stage == "waiting" for task in program.open)
    )
