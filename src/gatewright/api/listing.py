"""A line for every run. Those at rest are in their summaries, and for them none of the engine is even imported."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from gatewright.api.summary_files import SummaryFiles
from gatewright.errors import GatewrightError
from gatewright.journal.faults import DamagedFile
from gatewright.journal.register import Head, Register
from gatewright.repo.repository import Repository

if TYPE_CHECKING:
    from gatewright.api.summaries import Index


class Line(Struct, frozen=True):
    name: str
    state: str
    round: int
    usd: float
    estimated: bool
    about: str  # what it asks, does or came to


class Listed(Struct, frozen=True, kw_only=True):
    """The part of a stored summary that is read here."""

    head: Head
    line: Line | None  # unless it depends on more than the run's own events


def lines(cwd: Path, *, tasks: bool, on_unreadable: Callable[[GatewrightError], None]) -> Iterator[Line]:
    """Oldest first."""

    @cache
    def index() -> "Index":
        from gatewright.api.summaries import Index

        return Index.of(cwd)

    state_dir = Repository.discover(cwd.absolute()).state_dir
    register, files = Register(state_dir), SummaryFiles(state_dir)
    names, heads = register.names(), {}
    with suppress(DamagedFile):  # the fold says which run it is
        heads = register.heads()
    for name in (name for name in names if tasks or "." not in name):
        if (listed := files.read(name, Listed)) and listed.line and listed.head == heads.get(name):
            yield listed.line
        else:
            try:
                yield index().line(name)
            except GatewrightError as error:
                on_unreadable(error)
