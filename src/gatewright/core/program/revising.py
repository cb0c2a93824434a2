"""Which of the differences between a program's tasks and its source it may take up."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from gatewright.core.program.backlog import Backlog, Task
from gatewright.core.program.board import Board

# Its run has its own copy of these.
FIXED_ONCE_STARTED = ("checks", "graph", "harness", "limits", "team")


@dataclass(frozen=True)
class Known:
    """What a survey needs of the board, which goes on changing while it runs."""

    digest: str
    tasks: Mapping[str, Task]
    started: frozenset[str]
    finished: frozenset[str]
    repairs: frozenset[str]
    moulds: frozenset[str]
    landed: Mapping[str, str | None]  # the commits of those that are to be closed


def known(board: Board | None) -> Known:
    cards = board.cards if board else {}
    started = {name: card for name, card in cards.items() if card.standing}
    return Known(
        digest=board.digest if board else "",
        tasks={name: card.task for name, card in cards.items()},
        started=frozenset(started),
        finished=frozenset(name for name, card in started.items() if card.is_done),
        repairs=frozenset(name for name, card in cards.items() if card.is_repair),
        moulds=frozenset(board.moulds if board else ()),
        landed={name: board.standing(name).landed for name in board.unclosed} if board else {},
    )


def differences(had: Known, backlog: Backlog) -> tuple[list[Task], list[str], list[str]]:
    """The tasks that are new or changed, the ids that are gone, and what is refused."""
    changed, refusals = [], []
    spellings = {name.casefold(): name for name in had.started}
    for task in backlog.tasks:
        if task.id in had.repairs or spellings.get(task.id.casefold(), task.id) != task.id:
            refusals.append(f"The id {task.id} is taken by another task of this program. Give it another.")
        elif (before := had.tasks.get(task.id)) != task:
            if before and (refusal := _refusal(had, before, task)):
                refusals.append(refusal)
            else:
                changed.append(task)
    gone = had.tasks.keys() - {task.id for task in backlog.tasks} - had.repairs
    # A tracker may forget what is finished, and a new plan may leave it out. It stays on the board.
    removed = [name for name in had.tasks if name in gone and name not in had.finished]
    needs = {name: task.needs for name, task in had.tasks.items() if name not in removed}
    try:
        TopologicalSorter(needs | {task.id: task.needs for task in changed}).prepare()
    except CycleError:  # with the needs of a task whose change is refused
        return [], [], refusals
    return changed, removed, refusals


def _refusal(had: Known, before: Task, task: Task) -> str | None:
    if task.id in had.finished and replace(task, status=before.status, wanted=before.wanted) != before:
        return f"Task {task.id} has landed, so it cannot be changed. Put it back as it was, and add a new task."
    fixed = [key for key in FIXED_ONCE_STARTED if getattr(task, key) != getattr(before, key)]
    if task.id in had.started and fixed:
        return f"Task {task.id} has started, so its {fixed[0]} cannot be changed. Put it back, or give it a new id."
    if task.id in had.started and (needs := [need for need in task.needs if need not in before.needs]):
        return f"Task {task.id} has started, so it cannot come to need {needs[0]}. Put it back, or give it a new id."
    return None
