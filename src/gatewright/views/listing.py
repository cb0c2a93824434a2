"""This module gives a line for every run.

Those at rest are in their summaries, and for them none of the engine is even imported.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.journal.database import DamagedFile
from gatewright.journal.register import Head, Register
from gatewright.repo.repository import Repository

if TYPE_CHECKING:
    from gatewright.views.summaries import RunIndex


T = TypeVar("T")
FORMAT = 4  # seeds the checksum. Raise it when a field changes its meaning


class RunLine(Struct, frozen=True):
    name: str
    state: str
    round: int
    usd: float
    estimated: bool
    about: str  # what it asks, does or came to


class Listed(Struct, frozen=True, kw_only=True):
    """This is the part of a stored summary that is read here."""

    head: Head
    line: RunLine | None  # unless it depends on more than the run's own events


def lines(cwd: Path, *, tasks: bool, on_unreadable: Callable[[GatewrightError], None]) -> Iterator[RunLine]:
    """Yield a line for each run, oldest first."""

    @cache
    def index() -> "RunIndex":
        from gatewright.views.summaries import RunIndex

        return RunIndex.of(cwd)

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


# The files in which summaries are kept. They are neither atomic nor synced, since a checksum tells a torn one.


class SummaryFiles:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "summaries"

    def read(self, name: str, kind: type[T]) -> T | None:
        try:
            with open(f"{self._folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (once for every run)
                checksum, _, body = file.readall().partition(b"\n")
            return msgspec.json.decode(body, type=kind) if checksum == _checksum(body) else None
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, name: str, value: object) -> None:
        body = msgspec.json.encode(value)
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            (self._folder / name).write_bytes(_checksum(body) + b"\n" + body)

    def keep_only(self, names: list[str]) -> None:
        with suppress(OSError):
            for deleted in {path.name for path in self._folder.iterdir()}.difference(names):
                (self._folder / deleted).unlink()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body, FORMAT)
