"""What is said about a plan that a step of the run writes: to its writer, and to the person who approves it."""

from collections.abc import Iterator

from gatewright.core.jobs import Worked
from gatewright.core.program.backlog import Backlog, Task
from gatewright.core.program.board import Card
from gatewright.core.program.revising import Known
from gatewright.core.records import Feedback
from gatewright.core.state import State
from gatewright.graph.document import Gate

GOAL_WIDTH = 100
ON_REPLANNING = (
    "A task that has landed cannot be changed. Keep its entry exactly as it was, or leave it out and name it in no "
    "`needs`. Any other task may be rewritten, and then goes on from the work that it has, or be left out, which "
    "cancels it. One that has started keeps its `checks`, `graph` and `team` and gains no `needs`, unless you give "
    "it a new id."
)


def progress(state: State, node: str) -> list[Feedback]:
    """For a planner, once there is work that a new plan has to reckon with."""
    if not (state.board and state.board.begun and node in state.shape.planners):
        return []
    lines = [f"{task}: {_stage(card)}" for task, card in state.board.cards.items()]
    return [Feedback("How the tasks stand", "\n".join([*lines, "", ON_REPLANNING]))]


def _stage(card: Card) -> str:
    stage = "landed" if card.is_done else "started, and has not landed" if card.standing else "not started"
    return f"{stage} (a repair, which no plan may list)" if card.is_repair else stage


def outline(backlog: Backlog, had: Known) -> str:
    lines = [line for task in backlog.tasks for line in _entry(task, had)]
    gone = had.tasks.keys() - {task.id for task in backlog.tasks} - had.finished - had.repairs
    return "\n".join([*lines, *(f"  {task} is dropped" for task in had.tasks if task in gone)])


def _entry(task: Task, had: Known) -> Iterator[str]:
    if task.id in had.finished:
        yield f"  {task.id} has landed"
        return
    goal = " ".join(task.goal.split())
    yield f"  {task.id}: {_visible(goal[:GOAL_WIDTH])}{'...' * (len(goal) > GOAL_WIDTH)}"
    settings = {
        "needs": ", ".join(task.needs),
        "may change": ", ".join(task.paths) or "anything",
        "graph": task.graph,
        "team": task.team and task.team.mode,
    }
    yield from (f"    {key}: {_visible(value)}" for key, value in settings.items() if value)
    yield from (f"    runs: {_visible(command)}" for command in task.checks)


def _visible(text: str) -> str:
    """A line break or a control character could make a command look like something else."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def prompt_at(state: State, gate: Gate) -> str:
    """With the tasks, if approving is what starts them."""
    step = state.steps.get(state.reports.get(state.shape.plan or "", 0))
    if step and isinstance(step.outcome, Worked) and step.outcome.outline and state.shape.starts_tasks(gate):
        return f"{gate.prompt}\n\nThe tasks of {state.shape.plan}:\n{step.outcome.outline}"
    return gate.prompt
