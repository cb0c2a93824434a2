"""This module lists every run: by name, in a line, or with its whole status.

Runs that are at rest are listed from their stored summaries, and for them none of the engine is even imported.
"""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.journal.register import Register
from gatewright.repo.repository import Repository
from gatewright.views.summary_store import (
    ALL,
    BATCH,
    BEHIND_THEIR_PROGRAMS,
    NOT_TASKS,
    OUTDATED,
    Selection,
    SummaryStore,
    Tables,
)

if TYPE_CHECKING:
    from gatewright.views.summaries import Summariser


OnUnreadable = Callable[[GatewrightError], None]


class RunLine(Struct, frozen=True):
    name: str
    state: str
    round: int
    usd: float
    estimated: bool
    about: str  # what it asks, does or came to


def names(cwd: Path) -> list[str]:
    return _register(cwd).names()


def lines(cwd: Path, *, tasks: bool, on_unreadable: OnUnreadable) -> Iterator[RunLine]:
    """Yield a line for each run, oldest first."""
    return map(msgspec.json.Decoder(RunLine).decode, _listed(cwd, "line", ALL if tasks else NOT_TASKS, on_unreadable))


def statuses(cwd: Path, *, on_unreadable: OnUnreadable) -> Iterator[bytes]:
    """Yield each run's status as JSON, oldest first."""
    return _listed(cwd, "status", ALL, on_unreadable)


def _register(cwd: Path) -> Register:
    return Register(Repository.discover(cwd.absolute()).state_dir)


def _listed(
    cwd: Path, part: Literal["line", "status"], which: Selection, on_unreadable: OnUnreadable
) -> Iterator[bytes]:
    @cache
    def summariser() -> "Summariser":
        from gatewright.assembly.states import open_store
        from gatewright.views.summaries import Summariser

        return Summariser(open_store(cwd))

    def up_to_date(tables: Tables) -> list[str]:
        for outdated in (OUTDATED, BEHIND_THEIR_PROGRAMS):
            if found := tables.names(which & outdated):
                summariser().summarise(tables, found)
        return tables.names(which)

    def stored(batch: list[str]) -> list[tuple[str, bytes | None]]:
        return summaries.consult(lambda tables: [*tables.parts(part, batch)], catch_up=False)

    def each_run() -> Iterator[bytes]:
        reported = set()  # a damaged program is the same error for each of its tasks
        for start in range(0, len(runs), BATCH):
            for name, body in stored(runs[start : start + BATCH]):
                try:
                    yield body or msgspec.json.encode(getattr(summariser(), part)(name))
                except GatewrightError as error:
                    if str(error) not in reported:
                        on_unreadable(error)
                    reported.add(str(error))

    summaries = SummaryStore(_register(cwd))
    runs = summaries.consult(up_to_date)  # outside the generator, so that a broken journal is refused before any output
    return each_run()
