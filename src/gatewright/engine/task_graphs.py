"""The graphs and settings with which a program's tasks run."""

from contextlib import suppress
from dataclasses import dataclass, field

from gatewright.core.config import Config
from gatewright.core.program.specs import mould_key, task_config
from gatewright.core.state import State
from gatewright.engine import revisions
from gatewright.errors import GatewrightError
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Shape
from gatewright.repo.repository import Repository


@dataclass
class TaskGraph:
    shape: Shape
    config: Config
    tasks: list[str] = field(default_factory=list)


def task_graphs(repo: Repository, state: State, config: Config) -> list[TaskGraph]:
    """Under that configuration of the program. The first is for the tasks that set nothing, and those yet to come."""
    if not (board := state.board):
        return []
    found: dict[str, TaskGraph] = {}
    unfinished = (card.task for task, card in board.cards.items() if task in board.unfinished)
    for task in (revisions.ANY_TASK, *unfinished):
        if (key := mould_key(task)) not in found:
            with suppress(GatewrightError):  # until there is a plan. Its survey will say what is wrong
                made = board.moulds.get(key) or revisions.task_spec(repo, state.spec, config, state.latest.commit, task)
                shape = Shape(to_graph(made.document), config.test, made.commands, made.tracked, named=config.checks)
                found[key] = TaskGraph(shape, task_config(config, task))
        if task.id:
            found[key].tasks.append(task.id)
    return [*found.values()]
