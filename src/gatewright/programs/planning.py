"""This module describes a plan that an agent wrote, and works out which changes to a plan a program may take up."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from gatewright.events.program_records import Backlog, KnownTasks, Task
from gatewright.events.records import Feedback
from gatewright.programs.state import ProgramState, TaskState
from gatewright.text import escaped, headline

GOAL_WIDTH = 100
ON_REPLANNING = (
    "A task that has landed cannot be changed. Keep its entry exactly as it was, or leave it out and name it in no "
    "`needs`. Any other task may be rewritten, and then goes on from the work that it has, or be left out, which "
    "cancels it. One that has started keeps its `checks`, `graph` and `team` and gains no `needs`, unless you give "
    "it a new id."
)
# Its run has its own copy of these.
FIXED_ONCE_STARTED = ("checks", "graph", "harness", "limits", "team")


def progress(program: ProgramState) -> list[Feedback]:
    """Return what a planner is told once there is work that a new plan has to reckon with."""
    lines = [f"{task}: {_stage(task_state)}" for task, task_state in program.tasks.items()]
    return [Feedback("How the tasks stand", "\n".join([*lines, "", ON_REPLANNING]))]


def left_out(program: ProgramState) -> list[Feedback]:
    """Return what keeps a verifier from asking for the tasks that are left out, and a repair from doing them."""
    tasks = (each.task for each in program.tasks.values() if each.skipped and not each.is_done)
    lines = [f"{task.id}: {headline(task.title or task.goal)}" for task in tasks]
    title = "The person has left these tasks for later, so the work is right to lack them"
    return [Feedback(title, "\n".join(lines))] if lines else []


def _stage(task_state: TaskState) -> str:
    if task_state.skipped and task_state.has_passed:
        return "built, and left out by the person. It cannot be changed"
    stage = "landed" if task_state.is_done else "started, and has not landed" if task_state.status else "not started"
    return f"{stage} (a repair, which no plan may list)" if task_state.is_repair else stage


def outline(backlog: Backlog, had: KnownTasks) -> str:
    lines = [line for task in backlog.tasks for line in _entry(task, had)]
    gone = had.tasks.keys() - {task.id for task in backlog.tasks} - had.finished - had.repairs
    return "\n".join([*lines, *(f"  {task} is dropped" for task in had.tasks if task in gone)])


def _entry(task: Task, had: KnownTasks) -> Iterator[str]:
    if task.id in had.finished:
        yield f"  {task.id} has landed"
        return
    goal = " ".join(task.goal.split())
    yield f"  {task.id}: {escaped(goal[:GOAL_WIDTH])}{'...' * (len(goal) > GOAL_WIDTH)}"
    settings = {
        "needs": ", ".join(task.needs),
        "may change": ", ".join(task.paths) or "anything",
        "graph": task.graph,
        "team": task.team and task.team.mode,
    }
    yield from (f"    {key}: {escaped(value)}" for key, value in settings.items() if value)
    yield from (f"    runs: {escaped(command)}" for command in task.checks)


# Which of the differences between a program's tasks and its source it may take up


def known(program: ProgramState) -> KnownTasks:
    started = {name: each for name, each in program.tasks.items() if each.status}
    return KnownTasks(
        digest=program.digest,
        tasks={name: each.task for name, each in program.tasks.items()},
        started=frozenset(started),
        finished=frozenset(name for name, each in started.items() if each.has_passed),
        skipped=frozenset(name for name, each in started.items() if each.skipped),
        repairs=frozenset(name for name, each in program.tasks.items() if each.is_repair),
        templates=frozenset(program.templates),
        landed={name: program.status(name).landed for name in program.unclosed},
    )


def differences(had: KnownTasks, backlog: Backlog) -> tuple[list[Task], list[str], list[str]]:
    """Return the tasks that are new or changed, the ids that are gone, and what is refused."""
    changed, refusals = [], []
    spellings = {name.casefold(): name for name in had.started}
    for task in backlog.tasks:
        if task.id in had.repairs or spellings.get(task.id.casefold(), task.id) != task.id:
            refusals.append(f"The id {task.id} is taken by another task of this program. Give it another.")
        elif (before := had.tasks.get(task.id)) != task:
            if before and task.id in had.started and _is_only_marked(before, task):
                continue
            if before and (refusal := _refusal(had, before, task)):
                refusals.append(refusal)
            else:
                changed.append(task)
    gone = had.tasks.keys() - {task.id for task in backlog.tasks} - had.repairs
    # A tracker may forget what is finished, and a new plan may leave it out. The program keeps it.
    removed = [name for name in had.tasks if name in gone and name not in had.finished]
    needs = {name: task.needs for name, task in had.tasks.items() if name not in removed}
    try:
        TopologicalSorter(needs | {task.id: task.needs for task in changed}).prepare()
    except CycleError:  # with the needs of a task whose change is refused
        return [], [], refusals
    return changed, removed, refusals


def _is_only_marked(before: Task, task: Task) -> bool:
    """Return whether a task differs only because a task file leaves out what has been marked as done."""
    has_fewer_needs = task.goal == before.goal and set(task.needs) <= set(before.needs)
    return bool(before.items) and (task.wanted == "done" or has_fewer_needs)


def _refusal(had: KnownTasks, before: Task, task: Task) -> str | None:
    if task.id in had.finished and replace(task, status=before.status, wanted=before.wanted) != before:
        return f"Task {task.id} has landed, so it cannot be changed. Put it back as it was, and add a new task."
    fixed = [key for key in FIXED_ONCE_STARTED if getattr(task, key) != getattr(before, key)]
    if task.id in had.started and fixed:
        return f"Task {task.id} has started, so its {fixed[0]} cannot be changed. Put it back, or give it a new id."
    if task.id in had.started and (needs := [need for need in task.needs if need not in before.needs]):
        return f"Task {task.id} has started, so it cannot come to need {needs[0]}. Put it back, or give it a new id."
    return None
