"""Builds the views of a program and its tasks from its board, and from the runs of the tasks that are open."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gatewright.api import views
from gatewright.api.narration import actor, doing, gist, title
from gatewright.core.program import budgets, scheduling, summary, waits
from gatewright.core.program.board import Board, Card
from gatewright.core.program.phases import program_state
from gatewright.core.program.records import Budget
from gatewright.core.program.specs import run_name
from gatewright.core.state import State

STATES: dict[str, views.TaskState] = {
    "waiting": "waiting",
    "paused": "paused",
    "landed": "succeeded",
    "unchanged": "succeeded",
    "halted": "halted",
    "cancelled": "cancelled",
}

# The most pressing first.
WORDS = (
    *("waiting", "running", "queued", "interrupted", "paused", "halted", "cancelled"),
    *("ready", "blocked", "landed", "done"),
)


def program(state: State, board: Board) -> views.Program:
    assert state.spec.source
    bounds = {key: Budget(each.limit, round(each.spent, 6)) for key, each in budgets.bounds(state, board).items()}
    unlimited: dict[str, Budget] = {key: Budget(None, round(spent, 6)) for key, spent in state.spent.items()}
    return views.Program(
        state=program_state(state, board),
        title=board.title,
        source=state.spec.source.kind,
        certification_failures=board.failures,
        budgets={**unlimited, **bounds},
        problems=(*board.refusals, *board.troubles),
    )


class Rows:
    """`going` is the state of a task that has work to do, which is its program's."""

    def __init__(self, state: State, board: Board, runs: Mapping[str, State], going: views.RunState) -> None:
        self._state, self._board, self._runs, self._going = state, board, runs, going
        self._places = {task: place for place, task in enumerate(board.queue, 1)}
        self._paths: dict[str, tuple[str, ...]] = {}

    def __iter__(self) -> Iterator[views.Task]:
        return map(self.row, self._board.cards.values())

    def row(self, card: Card) -> views.Task:
        state, board, name = self._state, self._board, card.task.id
        standing, own, hold = board.standing(name), self._runs.get(name), waits.hold_on(state, board, card)
        summed = summary.of_run(own) if own else standing.summary or summary.before_start(state, card.task)
        cause = hold.cause if hold else None
        return views.Task(
            id=name,
            title=title(card.task),
            run=run_name(state.spec.name, name) if card.standing else None,
            state=self._task_state(card),
            doing=self._doing(card, own, hold),
            waits_for=cause,
            landed=standing.landed,
            is_queued=name in board.queue,
            place=self._places.get(name),
            needs=card.task.needs,
            blocker_path=self._blocker_path(name) if cause == "needs" else (),
            overlaps=tuple(scheduling.rivals(board, card) if cause == "overlap" else ()),
            usd=round(float(standing.tab.usd), 6),
            estimated=bool(standing.tab.estimated),
            ci_state=summed.ci,
            budgets=summed.budgets,
        )

    def _blocker_path(self, task: str) -> tuple[str, ...]:
        """As `Board.blocker_path`, without walking a long chain again for each of its links."""
        chain = [task]
        while chain[-1] not in self._paths and (blockers := self._board.blocked_by(self._board.cards[chain[-1]])):
            chain.append(blockers[0])
        path = self._paths.get(chain[-1], (chain[-1],))
        for link in reversed(chain[:-1]):
            self._paths[link] = path = (link, *path)
        return path

    def _task_state(self, card: Card) -> views.TaskState:
        if card.standing:
            is_idle = self._state.paused and not (self._going == "running" and card.standing.tab.steps)
            return STATES.get(card.standing.stage) or ("paused" if is_idle else self._going)
        if card.is_done:
            return "succeeded"
        if card.skipped or self._state.ending:
            return "cancelled"
        return "blocked" if card.task.wanted == "held" or self._board.blocked_by(card) else "ready"

    def _doing(self, card: Card, own: State | None, hold: waits.Hold | None) -> str:
        if own and own.running and self._going == "running":
            return ", and ".join(f"{actor(step)} is {doing(own, step)}" for step in own.running.values())
        if own and own.questions:
            return f"asks: {gist(next(iter(own.questions.values())).message)}"
        if card.is_done and not self._board.standing(card.task.id).landed:
            return "needed no change" if card.standing else "was done already"
        return "was skipped" if card.skipped else hold.words if hold else ""


def word(task: views.Task) -> str:
    if task.state == "succeeded":
        return "landed" if task.landed else "done"
    return "queued" if task.is_queued and task.state == "running" else task.state


def tally(tasks: Sequence[views.Task]) -> str:
    counts = Counter(map(word, tasks))
    return " · ".join(f"{counts[each]:,} {each}" for each in WORDS if counts[each])
