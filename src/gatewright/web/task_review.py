"""This module places a task's change among those of its program, for a person who reviews them one by one."""

from dataclasses import dataclass

from gatewright import Run, Status
from gatewright.views.summaries import Summary
from gatewright.views.types import ENDED, Task


@dataclass(frozen=True)
class TaskPosition:
    program: Summary
    number: int  # from 1, among the tasks that have started
    total: int
    previous: Task | None
    next: Task | None
    takes_comments: bool  # they are kept with the program's own, and are sent with an answer to it


def place_of(run: Run, status: Status) -> TaskPosition | None:
    if not (run.program and status.task):
        return None
    program = run.program.summary()
    tasks = [task for task in run.program.status().tasks if task.run]
    index = next((n for n, task in enumerate(tasks) if task.id == status.task.id), None)
    if index is None:
        return None  # it was taken out of the plan
    is_open = program.state not in ENDED
    return TaskPosition(
        program=program,
        number=index + 1,
        total=len(tasks),
        previous=tasks[index - 1] if index else None,
        next=next(iter(tasks[index + 1 :]), None),
        takes_comments=is_open and status.task.landed is not None and not status.task.on_target,
    )
