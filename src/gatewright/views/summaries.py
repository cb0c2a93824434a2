"""This module makes a run's summary, and whatever else `summary_store` keeps of it, from its events."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from msgspec import json, msgpack, to_builtins

from gatewright.assembly.states import group_of
from gatewright.core.state import State
from gatewright.engine.group import RunGroup
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.history import History
from gatewright.programs.state import program_in
from gatewright.run_name import RunName
from gatewright.text import gist, headline, without_heading_mark
from gatewright.views import types as views
from gatewright.views.board import commits_on_target, tally
from gatewright.views.cost import cost_record
from gatewright.views.listing import RunLine
from gatewright.views.log import actor, doing
from gatewright.views.status import question_view, state_alone, status, total
from gatewright.views.summary_store import Part, Row, RunFacts, Tables
from gatewright.views.types import View

SAVED_TOGETHER = 200  # runs. Little is lost if the first reading of a long history is interrupted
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


class Stored(View, frozen=True, kw_only=True):
    summary: Summary  # as if an engine were driving it
    at_rest: views.RunState


class Summariser:
    """A summariser reads runs for one list. It reads a program only once for all of its tasks."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._group = lru_cache(maxsize=8)(lambda head: group_of(store, store.history(head)))

    def summarise(self, tables: Tables, names: Sequence[str]) -> list[GatewrightError]:
        """Store the summaries of these runs, and return what is wrong with those that cannot be read."""
        errors, by_group = [], sorted(names, key=lambda name: RunName.parse(name).head)
        for start in range(0, len(by_group), SAVED_TOGETHER):
            rows = []
            for name in by_group[start : start + SAVED_TOGETHER]:
                try:
                    rows.append(self._row(name))
                except GatewrightError as error:
                    rows.append(Row(name, RunFacts(), {}))
                    errors += [error] if self._store.journal.spelling(name) else []  # or else it was just deleted
            tables.put(rows)
        return errors

    def line(self, name: str) -> RunLine:
        return _line(status(self._store, self._group_of(name), self._history(name), name))

    def status(self, name: str) -> views.Status:
        group = self._group_of(name)
        return status(self._store, group, self._history(name), name, commits_on_target(self._store.repo, group.head))

    def _group_of(self, name: str) -> RunGroup:
        return self._group(RunName.parse(name).head)

    def _history(self, name: str) -> History:
        return self._store.history(name) if RunName.parse(name).task else self._group_of(name).head

    def _row(self, name: str) -> Row:
        history = self._history(name)
        with history.reading() as state:
            own = cost_record(self._store.journal, history, state)
            summary = _summary(self._store, history, state, own.cost)
            stored = Stored(summary=summary, at_rest=state_alone(self._store, history, False))
            times = [summary.started_at, summary.updated_at, *(charge.started_at for charge in own.cost.charges)]
            facts = RunFacts(
                state=summary.state,
                landing=summary.landing,
                is_open=is_open(state),
                may_be_delivered=bool(state.landing.landed) or has_ended_without_work(state),
                updated_at=summary.updated_at,
                earliest=min(times),
                latest=max(times),
            )
        words = f"{name} {summary.title} {summary.goal}".casefold().encode()
        parts: dict[Part, bytes] = {
            "summary": msgpack.encode(stored),
            "cost": msgpack.encode(own),
            "words": words,
        }
        with suppress(GatewrightError):  # the summary does not depend on the rest of its program being readable
            if not facts.is_open:
                parts |= self._last_status(name, history)
            elif stored.at_rest == summary.state and not summary.program:
                parts["line"] = json.encode(self.line(name))
        return Row(name, facts, parts)

    def _last_status(self, name: str, history: History) -> dict[Part, bytes]:
        """Return the status and the line of a run that is not open, unless it is a task of a program that is."""
        group = self._group_of(name)
        with group.head.reading() as head:
            if is_open(head):
                return {}
        brief, commits = status(self._store, group, history, name), commits_on_target(self._store.repo, group.head)
        whole = status(self._store, group, history, name, commits) if commits else brief
        return {"line": json.encode(_line(brief)), "status": json.encode(whole)}


def is_open(state: State) -> bool:
    """Return whether anything is left of a run to do or to answer."""
    program = program_in(state)
    return bool(not state.ending or state.owner.questions or state.ledger.running or (program and program.open))


def has_ended_without_work(state: State) -> bool:
    return state.ending is not None and len(state.evidence.commits) == 1


def _summary(store: RunStore, history: History, state: State, cost: views.Cost) -> Summary:
    spec, program = state.spec, program_in(state)
    return Summary(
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
                raises=to_builtins(question.raise_to) or {},
            )
            for question in state.owner.questions.values()
        ),
        working=tuple(
            Working(
                step=step.id, node=actor(step), doing=doing(state, step), started_at=history.step_started_at[step.id]
            )
            for step in state.ledger.running.values()
        ),
        outlays=_outlays(cost),
        spent=total(state),
        goal=spec.goal,
        is_paused=state.owner.paused,
        landing=_landing(state),
    )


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
