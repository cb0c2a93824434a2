"""This module draws pictures for a web page: a run on its graph, and a program's tasks."""

from collections.abc import Sequence
from functools import lru_cache

from gatewright.drawing.describe import describe
from gatewright.drawing.scene import Arrow, Box, Line, Scene, Tone, clipped, readable
from gatewright.drawing.svg import to_inline_svg
from gatewright.views.board import label
from gatewright.views.progress import RunRecord
from gatewright.views.types import Task

MOST_TASKS = 60  # more are easier to read in a table
TITLE_WIDTH = 24
MARKS: dict[str, tuple[str, Tone]] = {
    "running": ("●", "active"),
    "waiting": ("◆", "person"),
    "succeeded": ("✓", "good"),
    "halted": ("■", "bad"),
    "interrupted": ("■", "bad"),
}

# A live page asks for the same picture many times, and a layout is slow.
_drawn = lru_cache(maxsize=32)(to_inline_svg)


def of_run(record: RunRecord) -> str:
    return _drawn(describe(record.state.shape.graph, record.progress))


def of_tasks(tasks: Sequence[Task]) -> str | None:
    if not 0 < len(tasks) <= MOST_TASKS:
        return None
    is_done = {task.id: task.state == "succeeded" for task in tasks}
    arrows = (
        Arrow(need, task.id, "forward", "good" if is_done[need] else "muted", (), taken=False)
        for task in tasks
        for need in task.needs
        if need in is_done
    )
    return _drawn(Scene((Line("The tasks, and what each needs"),), tuple(map(_box, tasks)), tuple(arrows)))


def _box(task: Task) -> Box:
    mark, tone = MARKS.get(task.state, ("○", "muted"))
    lines = (
        Line(readable(task.id), "plain", bold=True),
        Line(clipped(readable(task.title), TITLE_WIDTH)),
        Line(f"{mark} {label(task)}", tone),
    )
    return Box(task.id, "agent", tone, lines)
