"""A `WatchedRun` is what the watcher needs to know of one of its runs, and the few things that it may tell it.

It answers no question that is a person's to decide. It sets the run's share of the day's budget, has it look at its
pull request again, and retries a fetch, a push or a request that has failed.
"""

import math
from collections.abc import Iterator

from gatewright.assembly.states import group_of
from gatewright.core import commands, limits
from gatewright.core.state import State
from gatewright.engine.store import RunStore
from gatewright.events.events import DailyShareSet, Event, Resumed
from gatewright.events.jobs import Blocked
from gatewright.events.records import DAILY_SHARE, Question
from gatewright.forges.base import Forge
from gatewright.forges.pull_request import pull_request_of
from gatewright.views import types as views
from gatewright.views.run_index import RunIndex
from gatewright.views.status import status
from gatewright.watching.rules import IssueRun

WATCHER = "gatewright watch"  # as the log names it


class WatchedRun:
    def __init__(self, store: RunStore, name: str, issues: tuple[int, ...]) -> None:
        self.name, self.issues = name, issues
        self._store, self._history = store, store.history(name)

    def status(self) -> views.Status:
        return status(self._store, group_of(self._store, self._history), self._history, self.name)

    # The day's budget

    def is_in_flight(self) -> bool:
        """Return whether an engine is driving it, or has died and left a step that has yet to be charged."""
        with self._history.reading() as state:
            return state.is_busy or self._store.is_driven(self.name)

    def may_still_spend(self) -> float:
        with self._history.reading() as state:
            return _usd_left(state)

    def unused_share(self) -> float:
        """Return what it would have of its share if a person resumed it."""
        with self._history.reading() as state:
            # One that asks for more dollars goes on only with a person's own total, which sets the share aside.
            asks_for_dollars = any(each.raise_to and each.raise_to.usd for each in state.owner.questions.values())
            return 0 if asks_for_dollars or state.owner.daily_share is None else _usd_left(state)

    def would_take(self, room: float) -> float:
        with self._history.reading() as state:
            return _share(state, room) - state.ledger.spent["usd"]

    def wants_larger_share(self) -> bool:
        with self._history.reading() as state:
            return any(question.subject == DAILY_SHARE for question in state.owner.questions.values())

    def would_gain_from(self, room: float) -> bool:
        with self._history.reading() as state:
            return room > 0 and _share(state, room) > (state.owner.daily_share or 0)

    def give(self, room: float) -> None:
        """Let it spend that much more. Its own limits still hold."""

        def decide(state: State) -> list[Event]:
            share = None if room == math.inf else _share(state, room)
            return [] if share == state.owner.daily_share else [DailyShareSet(share)]

        self._history.record(decide)

    # The pull request

    def is_blocked(self) -> bool:
        with self._history.reading() as state:
            return bool(_failed_deliveries(state))

    def has_news(self, forge: Forge) -> bool:
        """Return whether another look would find something. Looking every time would fill the journal."""
        with self._history.reading() as state:
            landing = pull_request_of(state)
            if not (landing and landing.is_fresh and (seen := landing.current)):
                return False
            look = landing.look_at(state.candidate)
        if not (pull := forge.find(f"gatewright/{self.name}", look.lookup)):
            return False
        now = pull.snapshot
        if (now.state, now.head) != (seen.state, seen.head):
            return True
        if now.state != "open" or now.head != look.commit:
            return False
        if pull.mergeable is False and not seen.conflicts:
            return True
        now = forge.with_reviews_and_ci(now, {*look.heard, *(each.key for each in seen.objections)}, mask=str)
        return bool(now.objections) or (bool(now.pending), now.unread) != (bool(seen.pending), seen.unread)

    def look_again(self) -> None:
        def decide(state: State) -> list[Event]:
            if state.owner.paused or state.stopping or state.ending:  # a person was quicker
                return []
            retries = (
                commands.answer(state, "retry", WATCHER, note="", question_id=question.id, commit=None)
                for question in _failed_deliveries(state)
            )
            return next(retries, [Resumed()])

        self._history.record(decide)


def issue_runs_since(store: RunStore, since: float) -> Iterator[IssueRun]:
    """Yield the runs for issues that are under way, or have succeeded since that time."""
    for summary in RunIndex(store).summaries(lambda _: None):
        is_done = summary.state == "succeeded" and summary.updated_at >= since
        if not summary.program and (is_done or summary.state not in views.ENDED):
            with store.history(summary.name).reading() as state:
                issue = state.spec.issue
            if issue:
                yield IssueRun(summary.name, frozenset([issue.reference, *issue.closes]), is_done)


def _usd_left(state: State) -> float:
    left = (bound.left for bound in limits.run_bounds(state) if bound.measure == "usd")
    return max(min(left, default=math.inf), 0)


def _share(state: State, room: float) -> float:
    own = limits.worst_case(state, "usd")
    return min(state.ledger.spent["usd"] + room, math.inf if own is None else own)


def _failed_deliveries(state: State) -> list[Question]:
    """Return the questions about a step that could not be done. The same code is asked when work keeps coming back."""
    asked = (each for each in state.owner.questions.values() if each.code == "landing-blocked")
    steps = ((each, state.work.visits[each.node, each.copy].step) for each in asked)
    return [question for question, step in steps if step and isinstance(step.outcome, Blocked)]
