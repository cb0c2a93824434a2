"""This module keeps a few facts about every run, without folding every journal.

Each summary is kept in a file of its own, and is valid for one event of its run. They are derived and disposable: one
that is missing, damaged or out of date is made again from the journal, and one that cannot be written is done without.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from gatewright.assembly.states import group_of, open_store
from gatewright.core.state import State
from gatewright.engine.group import RunGroup
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.database import DamagedFile, Unreadable
from gatewright.journal.history import History
from gatewright.programs.state import program_in
from gatewright.run_name import RunName
from gatewright.text import gist, headline, without_heading_mark
from gatewright.views import types as views
from gatewright.views.board import tally
from gatewright.views.cost import own_cost
from gatewright.views.listing import Listed, RunLine, SummaryFiles
from gatewright.views.log import actor, doing
from gatewright.views.status import question_view, state_alone, status, total
from gatewright.views.types import View

QUARTER_HOUR = 900  # every time zone's midnight falls on one


class OpenQuestion(View, frozen=True, kw_only=True):
    question: views.Question
    asked_at: float
    raises: dict[str, float]  # the budget that the answer `raise` would set


class Working(View, frozen=True, kw_only=True):
    step: int
    node: str
    doing: str
    started_at: float


class Outlay(View, frozen=True, kw_only=True):
    """An outlay is what one role's dispatches on one model cost, of those that began in a quarter of an hour."""

    at: int
    role: str
    model: str
    usd: float
    tokens: int
    estimated: bool


class Summary(View, frozen=True, kw_only=True):
    name: str
    position: int
    title: str  # the first line of its goal
    state: views.RunState
    candidate: str
    started_at: float
    updated_at: float
    is_program: bool
    program: str | None  # if it is a task
    questions: tuple[OpenQuestion, ...]  # its own, and not its tasks'
    working: tuple[Working, ...]  # likewise
    outlays: tuple[Outlay, ...]  # likewise, so that those of all runs add up
    spent: views.Spent
    goal: str
    is_paused: bool  # a person has paused it, although a step may still be running
    landing: Literal["landed", "not landed"] | None  # once it has succeeded with a change, unless it is a task


class Stored(Listed, frozen=True, kw_only=True):
    summary: Summary  # as if an engine were driving it
    at_rest: views.RunState
    cost: msgspec.Raw  # decoded on demand, since lists of runs do not need it


class RunIndex:
    """Keep one to ask again and again: it then reads only what has changed."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._files = SummaryFiles(store.repo.state_dir)
        self._group: RunGroup | None = None  # the latest, since a program's tasks are listed together
        self._known: dict[str, Stored] = {}

    @classmethod
    def of(cls, cwd: str | Path) -> Self:
        return cls(open_store(Path(cwd)))

    def summaries(self, on_unreadable: Callable[[GatewrightError], None], group: str | None = None) -> list[Summary]:
        """Return the summaries, oldest first. With `group`, return only those of that run and its tasks."""
        names, found = self._store.journal.names(), []
        for name in names:
            if group in (None, name, RunName.parse(name).head):
                try:
                    found.append(self.summary(name))
                except Unreadable as error:
                    on_unreadable(error)
        self._files.keep_only(names)
        return found

    def summary(self, name: str) -> Summary:
        stored = self._stored(name)
        if stored.at_rest == stored.summary.state or self._store.is_driven(name):
            return stored.summary
        # An engine that has come to rest since the reading must not be taken for dead.
        stored = self._stored(name)
        state, program = stored.at_rest, stored.summary.program
        if state == "interrupted" and program and (whole := self._stored(program).at_rest) in ("paused", "waiting"):
            state = whole  # it could go on, and its program holds it up
        return replace(stored.summary, state=state, working=())

    def own_cost(self, name: str) -> views.Cost:
        return msgspec.json.decode(self._stored(name).cost, type=views.Cost)

    def line(self, name: str) -> RunLine:
        if "." not in name and (line := self._stored(name).line):
            return line
        history = self._store.history(name)
        if not (self._group and name.startswith(f"{self._group.name}.")):
            self._group = group_of(self._store, history)
        return _line(status(self._store, self._group, history, name))

    def refresh(self, name: str) -> None:
        """Store a run's summary once its engine has stopped, so that the next reader need not fold its events."""
        with suppress(GatewrightError, OSError):
            self.summaries(lambda _: None, RunName.parse(name).head)

    def printed(self, summary: Summary) -> int:
        """Return how many bytes its running steps have printed, which is news that the journal does not have."""
        logs = (self._store.folder(summary.name, each.step) / "log" for each in summary.working)
        return sum(log.stat().st_size for log in logs if log.exists())

    def _stored(self, name: str) -> Stored:
        head = None
        with suppress(DamagedFile):  # the fold says which run it is
            head = self._store.journal.head(name)
        stored = self._known.get(name) or self._files.read(name, Stored)
        if not (stored and stored.head == head):
            # If the run goes on meanwhile, this is filed under a head that it never has again.
            stored = _summarise(self._store, self._store.history(name), head or (0, 0))
            self._files.write(name, stored)
        self._known[name] = stored
        return stored


def _summarise(store: RunStore, history: History, head: tuple[int, int]) -> Stored:
    with history.reading() as state:
        spec, program, cost = state.spec, program_in(state), own_cost(history, state)
        summary = Summary(
            name=spec.name,
            position=state.position,
            title=headline(without_heading_mark((program and program.title) or spec.goal)),
            state=state_alone(store, history, True),
            candidate=state.candidate.commit,
            started_at=history.started_at,
            updated_at=_time_of(history, state.position),
            is_program=program is not None,
            program=spec.member.program if spec.member else None,
            questions=tuple(
                OpenQuestion(
                    question=question_view(state, question),
                    asked_at=_time_of(history, state.owner.asked[question.id].position),
                    raises=msgspec.to_builtins(question.raise_to) or {},
                )
                for question in state.owner.questions.values()
            ),
            working=tuple(
                Working(
                    step=step.id,
                    node=actor(step),
                    doing=doing(state, step),
                    started_at=history.step_started_at[step.id],
                )
                for step in state.ledger.running.values()
            ),
            outlays=_outlays(cost),
            spent=total(state),
            goal=spec.goal,
            is_paused=state.owner.paused,
            landing=_landing(state),
        )
        at_rest = state_alone(store, history, False)
        is_settled = at_rest == summary.state and not spec.member
        line = _line(status(store, group_of(store, history), history, spec.name)) if is_settled else None
        encoded_cost = msgspec.Raw(msgspec.json.encode(cost))
        return Stored(head=head, line=line, summary=summary, at_rest=at_rest, cost=encoded_cost)


def _landing(state: State) -> Literal["landed", "not landed"] | None:
    if state.spec.member or not (state.ending and state.ending.outcome == "succeeded"):
        return None
    return "landed" if state.landing.landed else None if state.candidate.is_empty else "not landed"


def _line(now: views.Status) -> RunLine:
    asked = [f"{each.task}: {gist(each.message)}" if each.task else each.message for each in now.questions]
    doing = [tally(now.tasks)] if now.tasks else [f"{each.node} is {each.doing}" for each in now.active]
    about = [*asked, *doing, now.reason or now.goal][0].partition("\n")[0][:120]
    return RunLine(now.name, now.state, now.round, now.spent.usd, now.spent.estimated, about)


def _time_of(history: History, position: int) -> float:
    return history.entries(position - 1)[0].at


def _outlays(cost: views.Cost) -> tuple[Outlay, ...]:
    sums: dict[tuple[int, str, str], tuple[float, float, bool]] = {}
    for charge in cost.charges:
        for use in charge.models:
            at = int(charge.started_at // QUARTER_HOUR * QUARTER_HOUR)
            key = at, charge.role or "", use.model or charge.harness or ""
            usd, tokens, estimated = sums.get(key, (0, 0, False))
            sums[key] = usd + use.usd, tokens + use.tokens, estimated or charge.spent.estimated
    return tuple(
        Outlay(at=at, role=role, model=model, usd=round(usd, 6), tokens=int(tokens), estimated=estimated)
        for (at, role, model), (usd, tokens, estimated) in sums.items()
    )
