"""A `Journal` stores events. Each repository has one, shared by every process that drives a run or decides."""

import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from gatewright.events.events import Event, RunStarted
from gatewright.journal.database import DamagedFile, DamagedRun, Deleted, TooNew
from gatewright.journal.register import Register, is_name

EVENTS = """
SELECT position, at, CAST(event AS BLOB), checksum FROM events WHERE run = ? AND position > ? ORDER BY position
"""
_decode = msgspec.json.Decoder(Event).decode


class Entry(msgspec.Struct, frozen=True):
    position: int  # from 1 within a run. This is the only order there is
    at: float  # for people to read, never compared
    event: Event


class Journal(Register):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._reached: dict[str, int] = {}  # in the open transaction
        self._writes: Counter[int | None] = Counter()  # by run, through this connection
        self._named: tuple[object, dict[int, str]] = (None, {})  # as of a version of the database

    def stamp(self, run: int | None = None) -> object:
        """Return a value that changes when `run` (any run if None) gets an event, or another process writes anything.

        The caller holds the mutex.
        """
        return self._database.version(), self._writes[run]

    def find(self, name: str) -> int | None:
        rows = self._database.read("SELECT id FROM runs WHERE name = ?", name)
        return next((run for (run,) in rows if self._name(run)), None)

    def entries(self, run: int, after: int = 0) -> list[Entry]:
        if (name := self._name(run)) is None:
            return []
        mark = self._marks.position(name)  # first, so that a commit in between is not taken for a loss
        try:
            rows = self._database.read(EVENTS, run, after)
        except DamagedFile as error:
            raise DamagedRun(name, f"its events are on broken pages of {self.path}") from error
        entries = [self._entry(run, name, position, *row) for position, row in enumerate(rows, after + 1)]
        last = after + len(entries)
        if last < mark:
            # An open reading does not see the events that were committed after it began, although the mark does.
            last_committed = after + len(self._database.read_ahead(EVENTS, run, after))
            if last_committed >= mark:
                return entries
        if last < max(mark, 1):
            raise DamagedRun(name, f"the events after {last} are gone from {self.path}")
        return entries

    def _entry(self, run: int, name: str, expected: int, position: int, at: float, body: bytes, stored: int) -> Entry:
        if position != expected:
            raise DamagedRun(name, f"event {expected} is gone from {self.path}")
        if stored != checksum(run, position, at, body or b""):
            raise DamagedRun(name, f"event {position} in {self.path} is not as it was written")
        try:
            event = decode(body)
        except msgspec.DecodeError as error:
            raise TooNew(f"event {position} of run {name} in {self.path}: {error}") from error
        if isinstance(event, RunStarted) and event.spec.name != name:
            raise DamagedRun(name, f"its events in {self.path} are those of {event.spec.name}")
        return Entry(position, at, event)

    def reading(self) -> AbstractContextManager[None]:
        """Open a read transaction.

        Every run stays as it was at one moment, until this closes or a transaction opens.
        """
        return self._database.reading()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a write transaction.

        Nobody else writes while this is open, and what was written is on disk when it closes.
        """
        with self.mutex:
            self._reached.clear()
            try:
                with self._database.transaction():
                    yield
            except BaseException:
                self._named = None, {}  # the id of a run that was rolled back will be given out again
                raise
            for name, position in self._reached.items():
                self._marks.move(name, position)

    def add_run(self, name: str) -> int:
        return self._database.write("INSERT INTO runs (name) VALUES (?)", name)

    def append(self, run: int, position: int, event: Event) -> Entry:
        """Store an event and return it as decoded, so that a live run and a resumed one fold the same values."""
        if (name := self._name(run)) is None:
            raise Deleted
        at, body = time.time(), encode(event)
        row = (run, position, at, body.decode(), checksum(run, position, at, body))
        self._database.write("INSERT INTO events VALUES (?, ?, ?, ?, ?)", *row)
        self._reached[name] = position
        self._writes[run] += 1
        self._writes[None] += 1
        return Entry(position, at, _decode(body))

    def remove_run(self, name: str) -> None:
        self._marks.remove(name)
        if (run := self.find(name)) is None:
            return
        with self.transaction():
            self._database.write("DELETE FROM runs WHERE id = ?", run)
            self._named = None, {}
        # Events on broken pages have to stay. No later run gets their id.
        with suppress(DamagedFile), self.transaction():
            self._database.write("DELETE FROM events WHERE run = ?", run)

    def _name(self, run: int) -> str | None:
        with self.mutex:
            if (version := self._database.version()) != self._named[0]:
                self._named = version, {}
            names = self._named[1]
            if run not in names:
                rows = self._database.read("SELECT id, name FROM runs WHERE id = ?", run)
                names.update(row for row in rows if is_name(row[1]))
            return names.get(run)


# An event as it is stored
#
# The checksum is what tells a damaged event from one that a newer version wrote.


def checksum(run: int, position: int, at: float, body: bytes) -> int:
    """Return an event's checksum. It covers the run and the position too, so that no event can pass for another."""
    return zlib.crc32(body, zlib.crc32(f"{run} {position} {at!r} ".encode()))


def encode(event: Event) -> bytes:
    return msgspec.json.encode(event)


def decode(body: bytes) -> Event:
    """Decode an event. Raise `msgspec.DecodeError` rather than drop any part of it."""
    event: Event = _decode(body)
    if encode(event) != body and (field := next(_unknown_fields(event, msgspec.json.decode(body)), None)):
        raise msgspec.DecodeError(f"Object contains unknown field `{field}`")
    return event


def _unknown_fields(value: object, stored: Any) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        fields = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
        yield from sorted(stored.keys() - fields.keys() - {value.__struct_config__.tag_field})
        value = fields
    if isinstance(value, dict):
        for key in value.keys() & stored.keys():
            yield from _unknown_fields(value[key], stored[key])
    elif isinstance(value, tuple | list):
        for pair in zip(value, stored, strict=True):
            yield from _unknown_fields(*pair)
