"""This module shows a run's plan: in short when it starts, and in full for a dry run."""

from collections import Counter

from rich.console import Group, RenderableType
from rich.text import Text

from gatewright import Plan
from gatewright.cli.screens.run import Row, grid, plain
from gatewright.text import headline, some
from gatewright.views.types import PlannedStep, PlannedTask, TaskGraph

MOST_WAVES = MOST_IN_A_WAVE = MOST_COMMANDS = 8  # in the summary


def summary(plan: Plan, name: str) -> RenderableType:
    agents = [f"{step.node} {step.does}: {_cast(step)}" for step in plan.steps if step.harness]
    for graph in plan.task_graphs:
        whose = f" (for {some(graph.tasks, 3)})" if graph is not plan.task_graphs[0] else ""
        agents += [f"{step.node} {step.does}: {_cast(step)}{whose}" for step in graph.steps if step.harness]
    rows = [("Run", plain(name, "bold")), *_head(plan), *_tasks(plan, in_full=False)]
    rows += [("Agents", plain("\n".join(agents) or "none")), *_foot(plan, MOST_COMMANDS)]
    return Group(grid([*rows, *_notes(plan)]), Text())


def in_full(plan: Plan) -> RenderableType:
    worst = plan.worst_case
    dollars = "with no limit in dollars"
    if worst.usd is not None:
        dollars = f"and ${worst.usd:,.2f}, plus the responses in flight when that is reached"
    rows = [
        *_head(plan),
        *_tasks(plan, in_full=True),
        ("Steps", grid((step.node, _step(step)) for step in plan.steps)),
        *(_task_graph(graph, is_default=graph is plan.task_graphs[0]) for graph in plan.task_graphs),
        *_foot(plan),
        ("At worst", plain(f"{worst.dispatches} dispatches {dollars}", "bold")),
    ]
    return Group(grid([*rows, *_notes(plan)]), Text(), plain("This was a dry run: nothing was started or spent."))


def _head(plan: Plan) -> list[Row]:
    lands = "A pull request is opened" if plan.upstream else "The work lands"
    return [
        ("Goal", plain(plan.goal if len(plan.goal) <= 600 else f"{plan.goal[:600]}...")),
        *([("Attached", plain(", ".join(plan.attachments)))] if plan.attachments else []),
        *([("From", plain(f"the work of {plan.from_ref}"))] if plan.from_ref else []),
        *([("Read as", plain(plan.reading))] if plan.reading else []),
        ("Graph", plain(plan.graph)),
        ("Target", plain(f"{plan.upstream or plan.target}, now at {plan.base[:10]}. {lands} {plan.landing}.")),
    ]


def _tasks(plan: Plan, *, in_full: bool) -> list[Row]:
    if plan.parallel is None:
        return []
    at_once = f"up to {plan.parallel} at once"
    if not plan.tasks:
        return [("Tasks", plain(f"as its plan will say, {at_once}"))]
    waves: dict[int, list[PlannedTask]] = {}
    for task in sorted((task for task in plan.tasks if task.wave), key=lambda task: task.wave or 0):
        waves.setdefault(task.wave or 0, []).append(task)
    count = sum(map(len, waves.values()))
    pace = f"{at_once}. Each starts as soon as those it needs have landed"
    lines = [f"{count:,} to do, {'one after another' if count == len(waves) > 1 else pace}."]
    for number, tasks in [*waves.items()][: None if in_full else MOST_WAVES]:
        if in_full:
            lines += [f"Wave {number}", *(line for task in tasks for line in _task_lines(task))]
        else:
            lines.append(f"Wave {number}: {some([task.id for task in tasks], MOST_IN_A_WAVE)}")
    if not in_full and len(waves) > MOST_WAVES:
        lines.append(f"and {len(waves) - MOST_WAVES:,} more waves")
    if others := Counter(task.status for task in plan.tasks if not task.wave):
        lines.append(f"Finished or held back: {', '.join(f'{n:,} {status}' for status, n in others.items())}")
    return [("Tasks", plain("\n".join(lines)))]


def _task_lines(task: PlannedTask) -> list[str]:
    items = [f"    - {headline(item)}" for item in task.items if headline(item) != task.title]
    return [f"  {task.id}: {task.title}{_particulars(task)}", *items]


def _particulars(task: PlannedTask) -> str:
    parts = [f"{label} {', '.join(each)}" for label, each in (("needs", task.needs), ("in", task.paths)) if each]
    return f" ({'; '.join(parts)})" if parts else ""


def _task_graph(graph: TaskGraph, *, is_default: bool) -> Row:
    whose = plain(graph.graph if is_default else f"{graph.graph}, for {some(graph.tasks, MOST_IN_A_WAVE)}")
    return "Each task" if is_default else "But", Group(whose, grid((step.node, _step(step)) for step in graph.steps))


def _foot(plan: Plan, most_commands: int | None = None) -> list[Row]:
    commands = [*plan.commands[: most_commands if plan.tasks else None]]
    if hidden := len(plan.commands) - len(commands):
        commands.append(f"and {hidden:,} more, which --dry-run lists")
    several = len({limit.loop for limit in plan.limits} - {None}) > 1 or plan.parallel is not None
    limits = [f"{limit.text} of {limit.loop}" if several and limit.loop else limit.text for limit in plan.limits]
    if not any(limit.measure == "usd" for limit in plan.limits):
        limits.append("no limit in dollars, which are shown as API-equivalent")
    scaled = (
        "" if plan.parallel is None else " (for all its tasks)" if plan.tasks else " (defaults grow with its tasks)"
    )
    return [
        *([("Setup", plain(plan.setup, "cyan"))] if plan.setup else []),
        ("Commands", plain("\n".join(commands) or "none", "cyan")),
        ("Limits", plain(" · ".join(limits) + scaled)),
        ("Sandbox", plain(plan.sandbox)),
    ]


def _notes(plan: Plan) -> list[Row]:
    return [("Note", plain(warning, "yellow")) for warning in plan.warnings]


def _cast(step: PlannedStep) -> str:
    return ", ".join(filter(None, [step.harness, step.model, step.model and step.effort and f"{step.effort} effort"]))


def _step(step: PlannedStep) -> Text:
    text = plain(f"{step.does}: {_cast(step)}" if step.harness else step.does)
    for label, words in (("with", step.tools), ("then", step.then)):
        if words:
            text.append(plain(f"\n{label} {', '.join(words)}", "dim"))
    return text
