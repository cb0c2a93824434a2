"""This module shows a program's tasks. Its rows are plain lines, since a table of thousands is slow to lay out."""

import time
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from gatewright import Status
from gatewright.cli.screens import run as render
from gatewright.cli.screens.run import Row, plain
from gatewright.text import harmless
from gatewright.views.board import WORDS, commands_for_parts, tally, word
from gatewright.views.log import SYNCING
from gatewright.views.types import Activity, ChangedFile, Task

PROGRAM_STATES = {
    "draft": "has not begun",
    "certifying": "is checking its source and what it starts from",
    "ready": "is ready to start its tasks",
    "running": "is under way",
    "pausing": "is pausing, once the steps under way have finished",
    "paused": "is paused",
    "attention_required": "needs you",
    "stopping": "is stopping its tasks",
    "stopped": "was stopped",
    "completed": "is complete",
}
# Each word's mark and style. When there is no room for all the tasks, the first of these are kept.
LOOKS = {
    "waiting": ("?", "yellow"),
    "running": ("▸", "cyan"),
    "queued": ("▸", "blue"),
    "interrupted": ("·", "yellow"),
    "paused": ("·", "yellow"),
    "halted": ("✗", "red"),
    "cancelled": ("✗", "dim"),
    "ready": ("·", ""),
    "blocked": ("·", "dim"),
    "skipped": ("-", "yellow"),
    "left out": ("-", "yellow"),
    "integrated": ("✓", "cyan"),
    "landed": ("✓", "green"),
    "done": ("✓", "dim"),
}
CHECKS = {
    "ci-green": ("passed", "green"),
    "ci-repaired-and-green": ("mended", "green"),
    "ci-unavailable-with-evidence": ("not run", "dim"),
    "ci-blocked-with-cause": ("failed", "red"),
    None: ("", ""),
}
WIDEST_ID = 28
MOST_REASONS = 10
NEXT_FEW = 5  # of those to come, and of those that are finished


def task_list(status: Status, most: int | None, spinner: str = "") -> RenderableType:
    """Return the list of tasks in the source's order, in at most `most` lines."""
    ranks = {each: rank for rank, each in enumerate(WORDS)}
    ranked = sorted(status.tasks, key=lambda task: ranks[word(task)])
    if most is not None and len(ranked) > most:
        later = {task.id for task in [task for task in ranked if task.state in ("ready", "blocked")][NEXT_FEW:]}
        ranked = [task for task in ranked if task.id not in later and task.state != "succeeded"]
        ranked += [task for task in status.tasks if task.state == "succeeded"][-NEXT_FEW:]
    kept = {task.id for task in ranked[:most]}
    shown, hidden = ([task for task in status.tasks if (task.id in kept) == is_kept] for is_kept in (True, False))
    if not shown:
        return Group()
    width = min(max(len("Task"), *(len(task.id) for task in shown)), WIDEST_ID)
    labels = {task.id: f"{word(task)} #{task.place}" if word(task) == "queued" else word(task) for task in shown}
    widths = width, max(len("State"), *map(len, labels.values()))
    active = {each.task: each for each in status.active}
    lines = [Text(f"  {'Task':{widths[0]}}  {'State':{widths[1]}}  {'Cost':>7}  Checks", "dim")]
    lines += [_row(task, labels[task.id], widths, active.get(task.id), spinner) for task in shown]
    if hidden:
        lines.append(Text(f"  and {tally(hidden)}. For all: gatewright status {status.name} --all", "dim"))
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def _row(task: Task, label: str, widths: tuple[int, int], activity: Activity | None, spinner: str) -> Text:
    mark, style = LOOKS[word(task)]
    checks, checks_style = CHECKS[task.ci_state]
    cost = f"{'~' * task.estimated}${task.usd:,.2f}" if task.run else ""
    # A reason is too long for a row, and is given in full below the list.
    news = task.commit[:10] if task.commit else "" if task.reason else _doing(task)
    about = [news, f"{'  ' * bool(news)}{task.title}"]
    if activity:
        about[1] = f" {render.duration(time.time() - activity.started_at)}  {activity.action}"
    return Text.assemble(
        (f"{spinner if activity and spinner else mark} ", style),
        (f"{harmless(task.id):{widths[0]}}  ", "bold"),
        (f"{label:{widths[1]}}  ", style),
        f"{cost:>7}  ",
        (f"{checks:7}  ", checks_style),
        *((" ".join(harmless(words).split("\n")), tone) for words, tone in zip(about, ("", "dim"), strict=True)),
    )


def _doing(task: Task) -> str:
    return task.doing + (f", and so {task.blocker_path[-1]}" if len(task.blocker_path) > 2 else "")


def head(status: Status) -> list[Row]:
    assert status.program
    program = status.program
    where = plain(f"  It {PROGRAM_STATES[program.state]}.") if status.state != "interrupted" else Text()
    own = [each for each in status.active if not each.task and each.doing != SYNCING]
    return [
        ("Program", Text.assemble(plain(status.name, "bold"), "  ", render.state(status), where)),
        ("Goal", plain(program.title or status.goal.strip().partition("\n")[0])),
        ("Work", plain(f"{status.candidate[:10]} on {status.branch}, for {status.upstream or status.target}")),
        ("Tasks", plain(tally(status.tasks) or "none yet")),
        *(("Now", plain(render.activity(each))) for each in own),
        *(("Source", plain(problem, "yellow")) for problem in program.problems),
    ]


def live(status: Status, height: int, spinner: str) -> RenderableType:
    rows = [*head(status), ("Spent", plain(render.spending(status)))]
    asking = render.waiting_lines(status)
    return Group(
        render.grid(rows), Text(), task_list(status, max(height - len(rows) - len(asking) - 5, 3), spinner), *asking
    )


def status(status: Status, changed: Sequence[ChangedFile], most: int | None) -> RenderableType:
    work = render.work(status, changed)
    # Until the tasks are done, the list says more than the files and the checks of what they have made so far.
    is_built = all(task.state in ("succeeded", "cancelled") for task in status.tasks)
    rows = [*head(status), *(row for row in work if is_built or row[0] in ("Concern", "Report", "Spent"))]
    tasks = [task_list(status, most), Text(), *_reasons(status, most)] if status.tasks else []
    own = [render.asking(status, each) for each in status.questions if not each.task]
    return Group(render.grid(rows), Text(), *tasks, *own, render.outlook(status), *ways_with_parts(status))


def _reasons(status: Status, most: int | None) -> list[RenderableType]:
    """Return why tasks have ended. Those that still ask are listed with their answers."""
    ended = [task for task in status.tasks if task.reason and task.state != "waiting"]
    rows: list[Row] = [(task.id, plain(task.reason)) for task in ended[: MOST_REASONS if most else None]]
    if hidden := len(ended) - len(rows):
        rows.append(("", plain(f"and {hidden:,} more: gatewright status {status.name} --all", "dim")))
    return [render.grid(rows), Text()] if rows else []


def ways_with_parts(status: Status) -> list[RenderableType]:
    ways = commands_for_parts(status)
    return [line for words, command in ways.items() for line in (plain(words), render.Command(command))]
