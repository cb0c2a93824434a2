"""The journal on disk: one SQLite database a repository, shared by every process that drives or decides."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.core.events import Event
from gatewright.errors import GatewrightError
from gatewright.locks import wait_for_lock

FORMAT = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE);
CREATE TABLE events (
    run INTEGER NOT NULL, position INTEGER NOT NULL, at REAL NOT NULL, event TEXT NOT NULL, PRIMARY KEY (run, position)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

_decode = msgspec.json.Decoder(Event).decode


@dataclass(frozen=True)
class Entry:
    position: int  # from 1 within a run. This is the only order there is
    at: float  # for people to read, never compared
    event: Event


class Journal:
    """Threads share one connection under `mutex`. Processes take turns through SQLite's write lock."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.db"
        self.mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def names(self) -> list[str]:
        return [name for (name,) in self._read("SELECT name FROM runs ORDER BY id")]

    def find(self, name: str) -> int | None:
        return next((run for (run,) in self._read("SELECT id FROM runs WHERE name = ?", name)), None)

    def entries(self, run: int, after: int = 0) -> list[Entry]:
        query = "SELECT position, at, event FROM events WHERE run = ? AND position > ? ORDER BY position"
        try:
            return [Entry(position, at, _decode(event)) for position, at, event in self._read(query, run, after)]
        except msgspec.DecodeError as error:
            remedy = "If a newer Gatewright wrote it, upgrade. Each run's work is on its gatewright/ branch."
            raise GatewrightError(f"{self.path} holds an event that cannot be read: {error}.", remedy) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else writes while this is open, and what was written is on disk when it closes."""
        with self._open() as connection:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield

    def add_run(self, name: str) -> int:
        return self._write("INSERT INTO runs (name) VALUES (?)", name)

    def append(self, run: int, position: int, event: Event) -> None:
        body = msgspec.json.encode(event).decode()
        self._write("INSERT INTO events VALUES (?, ?, ?, ?)", run, position, time.time(), body)

    def remove_run(self, run: int) -> None:
        self._write("DELETE FROM events WHERE run = ?", run)
        self._write("DELETE FROM runs WHERE id = ?", run)

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        if not (self._connection or self.path.exists()):
            return []  # looking must not create anything
        with self._open() as connection:
            return connection.execute(query, values).fetchall()

    def _write(self, statement: str, *values: object) -> int:
        with self._open() as connection:
            assert connection.in_transaction
            return connection.execute(statement, values).lastrowid or 0

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self.mutex:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.Error as error:
                remedy = (
                    "Check the disk's space and the file's permissions. Each run's work is on its gatewright/ branch."
                )
                raise GatewrightError(f"The journal {self.path} cannot be used: {error}.", remedy) from error

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        connection = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found != FORMAT:
            connection.close()
            remedy = "Upgrade Gatewright." if found > FORMAT else "Move it away to start a new one."
            raise GatewrightError(f"{self.path} has format {found}, and this version reads format {FORMAT}.", remedy)
        return connection

    def _create(self) -> None:
        """Built aside and renamed, so that no process ever sees half a database."""
        with wait_for_lock(self.path.parent / "locks" / ".journal"):
            if self.path.exists():
                return
            draft = self.path.with_suffix(".new")
            draft.unlink(missing_ok=True)
            connection = sqlite3.connect(draft, isolation_level=None)
            connection.executescript(f"{SCHEMA} PRAGMA journal_mode = WAL;")
            connection.close()
            draft.rename(self.path)
