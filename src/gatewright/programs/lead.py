"""What comes next for a program as a whole: look at its source, ask, or hand the finished tasks on."""

import zlib
from collections.abc import Sequence

from gatewright.core import checks, evidence, loops, moves, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.events.events import Ended, Event, RepairAdded
from gatewright.events.jobs import Checked, SyncProgram
from gatewright.events.program_records import Task
from gatewright.events.records import PROGRAM, REPAIR, Arrival, Feedback, QuestionCode
from gatewright.graph.document import Gate
from gatewright.programs import budgets, orders, scheduler
from gatewright.programs.certification import EXPLANATIONS
from gatewright.programs.state import ProgramState

MOST_NAMED = 20


def has_a_say(state: State, program: ProgramState, visit: Visit) -> bool:
    """At its own node, before anything has been spent, and at a gate for as long as more tasks may turn up."""
    if visit.node == program.node or program.found is None or scheduler.awaits_base(state, program):
        return True
    assert state.spec.source
    is_outside = state.spec.source.kind in ("plan", "bd", "beads-file")
    at_gate = isinstance(state.shape.nodes[visit.node], Gate) and not visit.answers and len(state.visits) == 1
    has_news = program.stale or program.unfinished or _problems(program)
    return bool(is_outside and at_gate and program.begun and has_news)


def propose(state: State, program: ProgramState, visit: Visit) -> Proposal:
    if not scheduler.is_synced(state):
        # Not while the branch is being moved, when it could be found in either place.
        return None if program.usage.landing or state.running else _sync(state, program, visit)
    if scheduler.awaits_base(state, program):
        return _certify(state, program, visit) or _check_base(state, visit)
    if visit.node != program.node:
        return routing.go(visit, "new-tasks", Arrival(program.node))
    if scheduler.needs_repair(state, program) and not program.failures:
        return RepairAdded(_repair(state, program, visit))
    return _certify(state, program, visit) or _out_of_budget(state, program, visit) or _conclude(state, program, visit)


def wind_up(state: State, program: ProgramState) -> Event | None:
    """A program ends after its tasks, and after what it closed in vain has been reopened."""
    assert state.stopping
    if program.open:
        return None
    closed = tuple(task for task, task_state in program.tasks.items() if task_state.closed or task in program.unclosed)
    if closed and not program.wound_up:
        return moves.start(state, next(iter(state.visits.values())), SyncProgram(reopen=closed, winds_up=True))
    ending = state.stopping
    troubles = program.troubles if program.wound_up else ()
    return Ended(ending.outcome, "\n".join([ending.reason, *troubles]), ending.node, ending.copy)


def _sync(state: State, program: ProgramState, visit: Visit) -> Event:
    job = SyncProgram(close=tuple(program.unclosed), recertify=program.recertify, catch_up=program.catch_up)
    return moves.start(state, visit, job)


def _ask(
    state: State, visit: Visit, code: QuestionCode, message: str, options: Sequence[str], hosts: tuple[str, ...] = ()
) -> Event:
    subject = f"{PROGRAM}/{zlib.crc32(message.encode()):x}"
    return moves.ask(state, visit, code, message, options, subject=subject, hosts=hosts)


def _certify(state: State, program: ProgramState, visit: Visit) -> Event | None:
    if not program.failures:
        return None
    reasons = [
        EXPLANATIONS[each].format(name=state.spec.name, commit=visit.candidate.commit) for each in program.failures
    ]
    return _ask(state, visit, "certification", "\n".join(["The program must be certified again.", *reasons]), ["retry"])


def _check_base(state: State, visit: Visit) -> Proposal:
    if step := checks.gather(state, visit, state.shape.names):
        return step
    failed = evidence.failed_checks(state, visit.candidate, state.shape.names)
    for check, result in failed.items():
        if hosts := checks.refused_to_check(state, result):
            message = checks.describe_refusal(check.label, hosts, result.output)
            return _ask(state, visit, "network", message, ["allow", "retry", "continue"], hosts=hosts)
        if result.obstacles:
            message = checks.describe_obstacle(state, check, result, result.obstacles[0])
            return _ask(state, visit, "environment", message, ["retry", "continue"])
    what = "tests" if state.shape.test in failed else "checks"
    headline = f"The {what} fail on {state.spec.target} before any task has begun, and no task can land while they do."
    message = moves.explain(headline, [Feedback(check.label, result.output) for check, result in failed.items()])
    return _ask(state, visit, "base-red", message, ["continue", "retry"])


def _repair(state: State, program: ProgramState, visit: Visit) -> Task:
    """Work that comes back to a program is one more task."""
    taken = {task.casefold() for task in (*program.tasks, *program.dropped)}
    name = next(name for n in range(1, len(taken) + 2) if (name := f"{REPAIR}{n}") not in taken)
    reasons = [f"{item.title}:\n{_for_a_task(state, item)}".strip() for item in visit.feedback] or state.notes[-1:]
    goal = "\n\n".join([f"Mend the work on: {program.title}", "Its tasks are done, and it has come back.", *reasons])
    return Task(id=name, goal=goal, title="Mend what came back")


def _for_a_task(state: State, item: Feedback) -> str:
    config, step = state.spec.config, state.steps.get(item.step) if item.step else None
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    hides = config.hidden or any(table.hidden for table in tables)
    if hides and step and isinstance(step.outcome, Checked):
        return "Its output is withheld, since it could quote hidden files. Run it to see what fails without them."
    return item.text


def _out_of_budget(state: State, program: ProgramState, visit: Visit) -> Event | None:
    requests = (request for task in program.leases if (request := program.status(task).request))
    bound = next(filter(None, (budgets.used_up(state, program, request) for request in requests)), None)
    return loops.at_limit(state, visit, bound) if bound else None


def _problems(program: ProgramState) -> list[str]:
    return [problem for problem in (*program.refusals, *program.troubles) if problem not in program.ignored]


def _conclude(state: State, program: ProgramState, visit: Visit) -> Proposal:
    replan = ["replan"] * state.shape.replans
    if program.replans and not program.leases:
        return routing.follow(state, visit, "replan", program.replans)
    if problems := _problems(program):
        message = "\n".join(["The program has not taken up all of its source, or could not update it.", *problems])
        return _ask(state, visit, "plan", message, ["retry", "ignore", *replan])
    if program.open or program.ready or program.untold:
        return None
    if program.unfinished:
        return _ask(state, visit, "failed", _stalled(state, program), ["retry", "skip", *replan])
    return routing.follow(state, visit, "pass")


def _stalled(state: State, program: ProgramState) -> str:
    lines = []
    for task_state in (task_state for task, task_state in program.tasks.items() if task in program.unfinished):
        if task_state.status:
            lines.append(
                f"  {orders.run_name(state.spec.name, task_state.task.id)} has ended: {task_state.status.stage}"
            )
        elif blockers := program.blocked_by(task_state):
            lines.append(f"  {task_state.task.id} needs {', '.join(blockers)}")
        else:
            lines.append(f"  {task_state.task.id} is {task_state.task.status} in its source")
    more = [f"  and {len(lines) - MOST_NAMED} more"] * (len(lines) > MOST_NAMED)
    return "\n".join(["These tasks cannot land as things stand.", *lines[:MOST_NAMED], *more])
