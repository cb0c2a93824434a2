"""The journal on disk: one SQLite database a repository, shared by every process that drives or decides."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.core.events import Event, RunStarted
from gatewright.journal import encoding
from gatewright.journal.database import Database
from gatewright.journal.faults import DamagedFile, DamagedRun, Deleted, TooNew
from gatewright.journal.marks import Marks

NAME = re.compile(r"\w[\w.-]*")  # a name becomes a path, so a garbled one must not get out
EVENTS = """
SELECT position, at, CAST(event AS BLOB), checksum FROM events WHERE run = ? AND position > ? ORDER BY position
"""
HEAD = """
SELECT position, checksum FROM events WHERE run = (SELECT id FROM runs WHERE name = ?) ORDER BY position DESC LIMIT 1
"""


@dataclass(frozen=True)
class Entry:
    position: int  # from 1 within a run. This is the only order there is
    at: float  # for people to read, never compared
    event: Event


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.db"
        self._database = Database(self.path)
        self.mutex = self._database.mutex
        self._marks = Marks(folder / "marks")
        self._reached: dict[str, int] = {}  # in the open transaction

    def names(self) -> list[str]:
        """Oldest first, and then the runs that the database has lost."""
        marked = self._marks.names()
        stored = [name for (name,) in self._database.read("SELECT name FROM runs ORDER BY id")]
        return list(filter(_is_name, dict.fromkeys([*stored, *marked])))

    def spelling(self, name: str) -> str | None:
        """The name as its run has it, whether or not that run can be read."""
        return next((known for known in self.names() if known.encode().lower() == name.encode().lower()), None)

    def find(self, name: str) -> int | None:
        rows = self._database.read("SELECT id FROM runs WHERE name = ?", name)
        return next((run for (run,) in rows if self._name(run)), None)

    def head(self, name: str) -> tuple[int, int] | None:
        """The position and checksum of its latest event. A mark may lag, and cannot tell a run from its namesake."""
        return next(iter(self._database.read(HEAD, name)), None)

    def entries(self, run: int, after: int = 0) -> list[Entry]:
        if (name := self._name(run)) is None:
            return []
        mark = self._marks.position(name)  # first, so that a commit in between is not taken for a loss
        try:
            rows = self._database.read(EVENTS, run, after)
        except DamagedFile as error:
            raise DamagedRun(name, f"its events are on broken pages of {self.path}") from error
        entries = [self._entry(run, name, position, *row) for position, row in enumerate(rows, after + 1)]
        if (last := after + len(entries)) < max(mark, 1):
            raise DamagedRun(name, f"the events after {last} are gone from {self.path}")
        return entries

    def _entry(self, run: int, name: str, expected: int, position: int, at: float, body: bytes, checksum: int) -> Entry:
        if position != expected:
            raise DamagedRun(name, f"event {expected} is gone from {self.path}")
        if checksum != encoding.checksum(run, position, at, body or b""):
            raise DamagedRun(name, f"event {position} in {self.path} is not as it was written")
        try:
            event = encoding.decode(body)
        except msgspec.DecodeError as error:
            raise TooNew(f"event {position} of run {name} in {self.path}: {error}") from error
        if isinstance(event, RunStarted) and event.spec.name != name:
            raise DamagedRun(name, f"its events in {self.path} are those of {event.spec.name}")
        return Entry(position, at, event)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else writes while this is open, and what was written is on disk when it closes."""
        with self.mutex:
            self._reached.clear()
            with self._database.transaction():
                yield
            for name, position in self._reached.items():
                self._marks.move(name, position)

    def add_run(self, name: str) -> int:
        return self._database.write("INSERT INTO runs (name) VALUES (?)", name)

    def append(self, run: int, position: int, event: Event) -> None:
        if (name := self._name(run)) is None:
            raise Deleted
        at, body = time.time(), encoding.encode(event)
        row = (run, position, at, body.decode(), encoding.checksum(run, position, at, body))
        self._database.write("INSERT INTO events VALUES (?, ?, ?, ?, ?)", *row)
        self._reached[name] = position

    def remove_run(self, name: str) -> None:
        self._marks.remove(name)
        if (run := self.find(name)) is None:
            return
        with self.transaction():
            self._database.write("DELETE FROM runs WHERE id = ?", run)
        # Events on broken pages have to stay. No later run gets their id.
        with suppress(DamagedFile), self.transaction():
            self._database.write("DELETE FROM events WHERE run = ?", run)

    def _name(self, run: int) -> str | None:
        rows = self._database.read("SELECT name FROM runs WHERE id = ?", run)
        return next((name for (name,) in rows if _is_name(name)), None)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME.fullmatch(value))
