"""This module is the part of the fold that keeps a program's state."""

import bisect
import math
from collections.abc import Iterable
from graphlib import TopologicalSorter

from msgspec.structs import astuple, replace

from gatewright.core import concerns, evidence, visits
from gatewright.core.fold import test_command, with_test
from gatewright.core.state import State, Visit
from gatewright.events import events as ev, jobs
from gatewright.events.program_records import Revision, Task, TaskStatus, TaskUsage
from gatewright.events.records import Arrival, Feedback
from gatewright.graph.document import Measure
from gatewright.programs import orders
from gatewright.programs.state import AT_REST, FAILED, FINISHED, ProgramState, TaskState, certification_failures

SPENT: tuple[Measure, ...] = ("usd", "tokens", "turns", "dispatches")


def apply(state: State, program: ProgramState, event: ev.Event) -> None:
    """Apply an event to the program's state. It is called for every event, after the run's own fold."""
    match event:
        case ev.Attached(attachment, revision):
            program.attachment = attachment
            if revision:
                _revise(state, program, revision)
        case ev.Nudged(takes_over):
            program.stale = True
            if takes_over:
                program.engines += 1
                program.leases.clear()
                index(program)
        case ev.RepairAdded(task):
            program.tasks[task.id] = _new_task_state(program, task, is_repair=True)
            program.mended = state.work.visits[program.node, 0].opened
            index(program)
        case ev.Leased(task, epoch):
            _leased(state, program, program.tasks[task], epoch)
        case ev.Reported(task, _, task_status):
            _reported(state, program, program.task_state(task), task_status)
        case ev.Routed():
            _routed(state, program, event)
        case ev.Stopping() | ev.Ended():
            program.wound_up, program.approval = False, None
            _dismiss(state, program, program.open)
        case ev.ReopenRequested():
            program.stale = True
            revive(program)
        case ev.TasksLeftOut():
            _left_out(state, program, event)
        case ev.TasksTakenUp():
            _taken_up(state, program, event)
        case ev.Answered(question) if state.owner.asked[question].question.code == "gate":
            program.approval = None
        case ev.Recertified(build) if program.attachment:
            program.attachment, program.stale = replace(program.attachment, build=build), True
        case ev.Reconfigured():
            _retest(program, test_command(state))
        case ev.StepStarted(job=jobs.SyncProgram()):
            program.stale = False
        case ev.StepFinished(step, outcome):
            job = state.ledger.steps[step].job
            program.stale |= isinstance(job, jobs.SyncProgram) and not isinstance(outcome, jobs.ProgramSynced)
            if isinstance(outcome, jobs.ProgramSynced):
                assert isinstance(job, jobs.SyncProgram)
                _synced(state, program, state.work.visits[state.ledger.steps[step].place], job, outcome)
            elif isinstance(outcome, jobs.Landed):
                _landed(program)
        case ev.Delivered():
            _landed(program)
    if order := orders.for_tasks(event):
        _pass_on(state, program, order)


def _pass_on(state: State, program: ProgramState, order: ev.Event) -> None:
    if isinstance(order, ev.Hurried):  # it is only about this moment
        _tell(program, order, program.open)
    else:
        program.orders.append(order)
        _tell(program, order, [task for task in program.tasks if task in program.unfinished])
    # The tasks under way hear a note. If there are none, it is for a repair.
    if program.open:
        state.owner.has_unheard_note = False


def _landed(program: ProgramState) -> None:
    program.series.clear()
    for task_state in program.tasks.values():
        task_state.closed = False  # it has reached the target, and is never reopened
        task_state.on_target = task_state.has_passed and not task_state.skipped


def _left_out(state: State, program: ProgramState, event: ev.TasksLeftOut) -> None:
    if event.gate:  # only a gate is sure to have shown them
        state.owner.accepted.update(concerns.concerns_of(state, state.candidate))
    for task in event.tasks:
        task_state = program.tasks[task]
        task_state.skipped = True
        if task_state.closed or task in program.unclosed:  # an engine may have died just after closing it
            program.to_reopen.append(task)
    commits = {program.status(task).landed for task in event.tasks}
    program.series = [commit for commit in program.series if commit not in commits]
    program.unclosed = [task for task in program.unclosed if task not in event.tasks]
    stop = ev.Stopping(ev.Ended("cancelled", "It was left out, and its work is kept."))
    _tell(program, stop, [task for task in event.tasks if task in program.open])
    program.approval = event
    _go_on_from(state, program, event.candidate)


def _taken_up(state: State, program: ProgramState, event: ev.TasksTakenUp) -> None:
    for task in event.tasks:
        program.tasks[task].skipped = False
    commits = {program.status(task).landed for task in event.tasks}
    program.series += [commit for commit in program.built if commit in commits]
    program.to_reopen = [task for task in program.to_reopen if task not in event.tasks]
    program.unclosed += [task for task in event.tasks if _is_to_be_closed(state, program.tasks[task])]
    program.approval = None
    has_new_conflicts = event.candidate.conflicts != state.candidate.conflicts
    _go_on_from(state, program, event.candidate, tuple(evidence.flaws(event.candidate)) if has_new_conflicts else ())


def _go_on_from(
    state: State, program: ProgramState, candidate: jobs.Candidate, faults: tuple[Feedback, ...] = ()
) -> None:
    """Bring the work back to the lead, so that all that follows the tasks judges the new candidate."""
    (visit,) = state.work.visits.values()
    visits.drop_question(state, visit)
    known = visits.advance(state, visit, candidate)
    known.writer, known.refused = program.node, False
    if visit.node != program.node or faults:
        visits.leave(state, visit)
        visits.arrive(state, Arrival(program.node, feedback=faults, returned=bool(faults)), visit.candidate)
    program.stale = True
    index(program)


def _is_to_be_closed(state: State, task_state: TaskState) -> bool:
    has_tracker = state.spec.source is not None and state.spec.source.closes == "tracker"
    return has_tracker and task_state.has_passed and not task_state.is_repair


def _routed(state: State, program: ProgramState, event: ev.Routed) -> None:
    if event.source == program.node:
        program.replans.clear()
    if any(arrival.node == program.node for arrival in event.arrivals):
        program.stale = True
        # Work that is sent back from the planner has not passed the plan's gate.
        if event.why in ("edge", "stop") and event.source in state.shape.planning:
            program.plan = state.evidence.reports.get(state.shape.plan or "")


def _tell(program: ProgramState, order: ev.Event, tasks: Iterable[str]) -> None:
    for task in tasks:
        program.task_state(task).orders.append(order)
        if program.task_state(task).status:
            program.untold[task] = None


def _dismiss(state: State, program: ProgramState, tasks: Iterable[str]) -> None:
    for task in tasks:
        reason = (
            f"Its program, {state.spec.name}, has ended." if task in program.tasks else "It was taken out of the plan."
        )
        _tell(program, ev.Stopping(ev.Ended("cancelled", reason)), [task])


def revive(program: ProgramState, tasks: list[str] | None = None) -> None:
    failed = [task for task in (program.tasks if tasks is None else tasks) if program.tasks[task].has_failed]
    _tell(program, ev.Revived(), [task for task in failed if not program.tasks[task].skipped])


def _retest(program: ProgramState, test: str | None) -> None:
    """Put a corrected test command into the graphs of the tasks that have yet to start."""
    if program.test and test and test != program.test:
        program.templates = {key: with_test(each, program.test, test) for key, each in program.templates.items()}
    program.test = test


def _synced(
    state: State, program: ProgramState, visit: Visit, job: jobs.SyncProgram, outcome: jobs.ProgramSynced
) -> None:
    for task in (*outcome.closed, *outcome.reopened):
        program.task_state(task).closed = task in outcome.closed
    given_up = [task for task in outcome.reopened if not program.task_state(task).skipped]
    program.to_reopen = [task for task in program.to_reopen if task not in outcome.reopened]
    program.unclosed = [*given_up, *(task for task in program.unclosed if task not in outcome.closed)]
    program.troubles, program.found, program.head = outcome.troubles, outcome.found, outcome.head
    program.wound_up = job.winds_up
    if outcome.revision:
        _revise(state, program, outcome.revision)
    if outcome.candidate:
        visits.advance(state, visit, outcome.candidate)
    for check in state.shape.configured_checks if job.catch_up else ():
        state.evidence.checks.pop((visit.candidate.tree, check), None)
    if job.recertify:
        program.attachment = outcome.found
    assert program.attachment
    program.recertify, program.catch_up = program.recertify and not job.recertify, program.catch_up and not job.catch_up
    program.failures = certification_failures(
        program.attachment, outcome.found, is_in_place=outcome.head == visit.candidate.commit
    )


def _new_task_state(program: ProgramState, task: Task, *, is_repair: bool = False) -> TaskState:
    return TaskState(task, is_repair=is_repair, orders=list(program.orders))


def _revise(state: State, program: ProgramState, revision: Revision) -> None:
    program.digest, program.refusals = revision.digest, revision.refusals
    if not revision.digest:
        return
    program.title, program.outcome, program.context = revision.title, revision.outcome, revision.context
    program.templates |= revision.templates
    for task in revision.tasks:
        task_state = program.tasks.get(task.id) or program.dropped.pop(task.id, None) or _new_task_state(program, task)
        before, task_state.task, task_state.guarded = (
            task_state.task,
            task,
            revision.guarded.get(task.id, task_state.guarded),
        )
        program.tasks[task.id] = task_state
        if task_state.status and not task_state.has_passed and (before.goal, before.paths) != (task.goal, task.paths):
            task_state.skipped = task_state.skipped and bool(program.skipped_needs(task_state))
            revive(program, [task.id])
            _tell(program, ev.Retasked(task.goal, task.paths), [task.id])
    for name in revision.removed:
        if (task_state := program.tasks.pop(name)).status:
            program.dropped[name] = task_state
            _dismiss(state, program, [name])
    if revision.tasks or revision.removed:
        revive(
            program,
            [name for name, task_state in program.tasks.items() if task_state.status and task_state.status.replan],
        )
    index(program)


def index(program: ProgramState) -> None:
    """Work out afresh what is otherwise kept up to date task by task."""
    tasks = program.tasks
    for number, task_state in enumerate(tasks.values()):
        task_state.number, task_state.height, task_state.dependants = number, 1, []
    needs = {name: [need for need in task_state.task.needs if need in tasks] for name, task_state in tasks.items()}
    for name in reversed([*TopologicalSorter(needs).static_order()]):
        for need in map(tasks.__getitem__, needs[name]):
            need.dependants.append(name)
            need.height = max(need.height, tasks[name].height + 1)
    program.unfinished = {name for name, task_state in tasks.items() if not (task_state.is_done or task_state.skipped)}
    program.ready = sorted(
        (task_state for task_state in tasks.values() if _is_ready(program, task_state)),
        key=lambda task_state: task_state.rank,
    )
    limits = [
        task_state.task.limits for task_state in tasks.values() if task_state.status or task_state.task.wanted != "done"
    ]
    program.size = len(limits)
    for key in (*SPENT, "minutes"):
        own = [
            math.inf if limit == "unlimited" else limit for each in limits if (limit := getattr(each, key)) is not None
        ]
        program.own_limits[key] = len(own), sum(own)


def _is_ready(program: ProgramState, task_state: TaskState) -> bool:
    if task_state.task.id in program.leases or task_state.task.id not in program.tasks:
        return False
    if task_state.status:
        return task_state.status.stage == "working"
    return task_state.task.wanted == "yes" and not task_state.skipped and not program.blocked_by(task_state)


def _leased(state: State, program: ProgramState, task_state: TaskState, epoch: int) -> None:
    program.ready.remove(task_state)
    program.leases[task_state.task.id] = task_state.epoch = epoch
    program.open[task_state.task.id] = None
    task_state.status = task_state.status or TaskStatus()
    program.begun, state.owner.has_unheard_note = True, False
    state.work.dispatched.add(program.node)


def _reported(state: State, program: ProgramState, task_state: TaskState, task_status: TaskStatus) -> None:
    before, task_state.status, task = program.status(task_state.task.id), task_status, task_state.task.id
    parts = zip(
        TaskUsage.__struct_fields__, *map(astuple, (program.usage, task_status.usage, before.usage)), strict=True
    )
    program.usage = TaskUsage(**{key: round(total + now - was, 9) for key, total, now, was in parts})
    for key in SPENT:
        state.ledger.spent[key] = round(
            state.ledger.spent[key] + getattr(task_status.usage, key) - getattr(before.usage, key), 9
        )
    program.peak_memory_mib = max(program.peak_memory_mib, program.usage.memory_mib)
    program.helper_depth = max(program.helper_depth, task_status.helper_depth)
    # A landing that came to nothing may mean that somebody else has moved the branch.
    program.stale |= before.usage.landing > task_status.usage.landing
    is_ending = task_status.stage == "stopping" or task_status.has_yet_to_end
    _mark(program.untold, task, task_status.told < len(task_state.orders) or is_ending)
    if task_status.in_queue and task not in program.queue:
        program.last_joined = state.ledger.spent["minutes"]
    _mark(program.queue, task, task_status.in_queue is not None)
    _mark(program.open, task, task_status.stage not in (*FINISHED, *FAILED))
    if task_status.replan and not before.replan:
        program.replans.append(Feedback(f"Task {task} needs a new plan", task_status.replan))
    if task_status.stage == before.stage:
        return
    if before.stage in FAILED and task in program.open and (state.stopping or state.ending or task in program.dropped):
        _dismiss(state, program, [task])  # a person has reopened it, and nothing would ever lease it
    if task_status.stage in AT_REST:
        program.leases.pop(task, None)
    if task_status.stage in FINISHED:
        _finished(state, program, task_state, task_status)
    if task_status.stage == "working" and task_state.skipped:
        task_state.skipped = False
        index(program)
    for each in (task_state, *(map(program.tasks.__getitem__, task_state.dependants) if task_state.is_done else ())):
        if each in program.ready:
            program.ready.remove(each)
        if _is_ready(program, each):
            bisect.insort(program.ready, each, key=lambda task_state: task_state.rank)


def _finished(state: State, program: ProgramState, task_state: TaskState, task_status: TaskStatus) -> None:
    program.unfinished.discard(task_state.task.id)
    program.stale = True
    if _is_to_be_closed(state, task_state):
        program.unclosed.append(task_state.task.id)
    if task_status.landed and task_status.tree:
        visit = state.work.visits[program.node, 0]
        tip = jobs.Candidate(task_status.landed, task_status.tree, visit.candidate.base, visit.candidate.base_tree)
        before = visit.candidate
        tip = replace(tip, conflicts=() if task_state.is_repair else before.conflicts)
        visits.advance(state, visit, tip).writer = program.node
        visits.mark_redone(state, before)
        program.series.append(task_status.landed)
        program.built.append(task_status.landed)


def _mark(members: dict[str, None], task: str, is_member: bool) -> None:
    if is_member:
        members.setdefault(task)
    else:
        members.pop(task, None)
