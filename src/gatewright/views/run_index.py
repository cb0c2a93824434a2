"""A `RunIndex` answers questions about all runs from their summaries, and reads only the runs that have changed."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import replace

from gatewright.assembly.states import open_store
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.database import Deleted
from gatewright.run_name import RunName
from gatewright.views import summary_store as select
from gatewright.views.cost import CostRecord
from gatewright.views.listing import OnUnreadable
from gatewright.views.period import Period
from gatewright.views.summaries import Stored, Summariser, Summary
from gatewright.views.summary_store import Part, Selection, SummaryStore, Tables

T = TypeVar("T")


class Found(NamedTuple):
    total: int  # in any state
    states: Counter[str | None]  # how many have each state, and each landing
    runs: list[Summary]


class RunIndex:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._summaries = SummaryStore(store.journal)
        self.generation = 0  # as of the latest question. It changes whenever any run does

    @classmethod
    def of(cls, cwd: str | Path) -> Self:
        return cls(open_store(Path(cwd)))

    def summaries(self, on_unreadable: OnUnreadable, group: str | None = None) -> list[Summary]:
        """Return the summaries, oldest first. With `group`, return only those of that run and its tasks."""
        which = select.ALL if group is None else select.in_group(group) | select.named([group])
        return self._as_they_stand(self._stored(which, on_unreadable))

    def summary(self, name: str) -> Summary:
        errors: list[GatewrightError] = []
        if found := self._as_they_stand(self._stored(select.named([self._store.spelling(name)]), errors.append)):
            return found[0]
        raise errors[0] if errors else Deleted()

    def current(self, on_unreadable: OnUnreadable, ended: int = 0) -> list[Summary]:
        """Return the summaries of the open runs, and of so many that have ended lately, oldest first."""
        which = select.OPEN | select.lately_ended(ended)
        stored = self._ask(lambda tables: _read(tables, "summary", tables.names(which), Stored), on_unreadable)
        return self._as_they_stand(stored)

    def search(
        self, words: Sequence[str], state: str | None, page: Callable[[int], slice], on_unreadable: OnUnreadable
    ) -> Found:
        """Return a page of the runs that have all the words and the state, newest first. `page` gets their number."""
        matching = select.mentioning([word.casefold() for word in words])

        def of_all(tables: Tables) -> tuple[list[Stored], list[tuple[str, str | None, int]]]:
            stored = _read(tables, "summary", tables.names(select.OPEN & matching), Stored)
            return stored, tables.tally(select.CLOSED & matching)

        stored, tally = self._ask(of_all, on_unreadable)
        # An open run's state depends on whether it is being driven, which no summary knows.
        live = {each.name: each for each in self._as_they_stand(stored)}
        total, states = 0, Counter[str | None]()
        for own, landing, count in (*tally, *((each.state, each.landing, 1) for each in live.values())):
            total += count
            states.update({own: count, landing: count})
        closed = select.CLOSED & matching & (select.in_state(state) if state else select.ALL)
        which = closed | select.named(name for name, each in live.items() if state in (None, each.state, each.landing))
        part = page(states[state] if state else total)
        shown = self._summaries.consult(
            lambda tables: _read(tables, "summary", tables.newest(which, part), Stored), catch_up=False
        )
        return Found(total, states, [live.get(each.summary.name, each.summary) for each in shown])

    def open_runs(self, on_unreadable: OnUnreadable) -> list[str]:
        """Return the names of the open runs that are not tasks, oldest first."""
        return self._ask(lambda tables: tables.names(select.OPEN & select.NOT_TASKS), on_unreadable, select.NOT_TASKS)

    def maybe_delivered(self, names: Iterable[str]) -> list[str]:
        """Return those runs that have landed, or ended with no work. A target may have been rewound since."""
        among = select.named(names)
        return self._ask(lambda tables: tables.names(among & select.MAY_BE_DELIVERED), lambda _: None, among)

    def cost_records(self, period: Period, on_unreadable: OnUnreadable) -> list[CostRecord]:
        """Return the cost of each run that may have spent something within the period, or whose tasks may have."""
        which = select.ALL if period.is_all_time else select.OPEN | select.active_between(*period.bounds)
        return self._ask(lambda tables: _read(tables, "cost", tables.names(which), CostRecord), on_unreadable)

    def refresh(self, name: str) -> None:
        """Store a run's summary once its engine has stopped, so that the next reader need not fold its events."""
        group, summariser = select.in_group(RunName.parse(name).head), Summariser(self._store)

        def summarise(tables: Tables) -> None:
            for outdated in (select.OUTDATED, select.BEHIND_THEIR_PROGRAMS):
                summariser.summarise(tables, tables.names(group & outdated))

        with suppress(GatewrightError, OSError):
            self._summaries.consult(summarise)

    def printed(self, summary: Summary) -> int:
        """Return how many bytes its running steps have printed, which is news that the journal does not have."""
        logs = (self._store.folder(summary.name, each.step) / "log" for each in summary.working)
        return sum(log.stat().st_size for log in logs if log.exists())

    def _ask(self, question: Callable[[Tables], T], on_unreadable: OnUnreadable, about: Selection = select.ALL) -> T:
        """Return the answer to a question, once the summaries of the runs that it is about are up to date."""

        def answer(tables: Tables) -> tuple[list[GatewrightError], T]:
            self.generation = tables.generation
            return Summariser(self._store).summarise(tables, tables.names(about & select.OUTDATED)), question(tables)

        errors, found = self._summaries.consult(answer)
        for error in errors:
            on_unreadable(error)
        return found

    def _stored(self, which: Selection, on_unreadable: OnUnreadable) -> list[Stored]:
        return self._ask(lambda tables: _read(tables, "summary", tables.names(which), Stored), on_unreadable, which)

    def _as_they_stand(self, stored: Sequence[Stored]) -> list[Summary]:
        """Return the summaries, with the state that each run has if no engine is driving it."""
        busy = (each.summary.name for each in stored if each.at_rest != each.summary.state)
        undriven = {name for name in busy if not self._store.is_driven(name)}
        if not undriven:
            return [each.summary for each in stored]
        # An engine that has come to rest since the reading must not be taken for dead.
        with_programs = select.named({*undriven, *(RunName.parse(name).head for name in undriven)})
        again = {each.summary.name: each for each in self._stored(with_programs, lambda _: None)}

        def at_rest(own: Stored) -> Summary:
            state, program = own.at_rest, again.get(own.summary.program or "")
            if state == "interrupted" and program and program.at_rest in ("paused", "waiting"):
                state = program.at_rest  # it could go on, and its program holds it up
            return replace(own.summary, state=state, working=())

        return [
            at_rest(again.get(each.summary.name, each)) if each.summary.name in undriven else each.summary
            for each in stored
        ]


def _read(tables: Tables, part: Part, names: Sequence[str], kind: type[T]) -> list[T]:
    decode = msgspec.msgpack.Decoder(kind).decode
    return [decode(body) for _, body in tables.parts(part, names) if body]
