"""This module stores what lists show of each run, so that they read only the runs that have changed.

It is one SQLite file beside the journal, derived and disposable. Appending an event does nothing to it. Instead, each
reader first catches up:

1. It asks the journal which runs have changed since the stored bookmark. If any has, it raises the file's *generation*
   and notes that in those runs' rows, as `changed`. This is one short transaction.
2. With no lock held, it summarises the outdated runs that it needs. It stores each with the generation that it saw
   before reading the run, as `made`.

A run is outdated while `made < changed`. If it goes on while it is being summarised, some later generation notes that.
So no order of readers, engines and kills can make an old summary pass for a new one.

A file that is damaged is made again. If none can be written, the summaries are kept in memory.
"""

import hashlib
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import msgspec

from gatewright import version
from gatewright.journal.register import Bookmark, News, Register
from gatewright.run_name import RunName

T = TypeVar("T")
# A run has a `line` and a `status` only while nothing but a new event could change them. Those two are JSON, ready to
# be printed. The `words` are text to search, and the others are MessagePack, which is quicker to read.
Part = Literal["summary", "cost", "words", "line", "status"]
PARTS: tuple[Part, ...] = get_args(Part)
SCHEMA = (
    "".join(
        f"CREATE TABLE IF NOT EXISTS {table} (name TEXT PRIMARY KEY, checksum, body);" for table in (*PARTS, "bookmark")
    )
    + """
CREATE TABLE IF NOT EXISTS runs (
    name TEXT PRIMARY KEY, group_name TEXT, place, head, changed, made DEFAULT 0,
    state, landing, is_open, may_be_delivered, updated_at, earliest, latest
);
CREATE INDEX IF NOT EXISTS by_group ON runs (group_name);
CREATE INDEX IF NOT EXISTS by_place ON runs (place, name);
CREATE INDEX IF NOT EXISTS by_state ON runs (is_open, state, landing);
CREATE INDEX IF NOT EXISTS by_time ON runs (latest);
CREATE INDEX IF NOT EXISTS outdated ON runs (name) WHERE made < changed;
CREATE INDEX IF NOT EXISTS ended ON runs (is_open, updated_at) WHERE name = group_name;
"""
)
INSTALLATION = version.installation()  # on import, since an engine may outlast an upgrade
BUSY_SECONDS = 10
BATCH = 500  # runs to a query, so that a long list is never in memory whole
# With any other error, the file is not as we left it.
UNUSABLE = (
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
)  # fmt: skip


class RunFacts(NamedTuple):
    """These are the facts by which runs are selected. A run that cannot be read has none."""

    state: str | None = None
    landing: str | None = None
    is_open: bool | None = None
    may_be_delivered: bool | None = None
    updated_at: float | None = None
    earliest: float | None = None  # of all its times, which a clock that was set may have put out of order
    latest: float | None = None


class Row(NamedTuple):
    name: str
    facts: RunFacts
    parts: Mapping[Part, bytes]


@dataclass(frozen=True)
class Selection:
    """A selection is a condition on runs. `&` and `|` combine selections."""

    condition: str
    values: tuple[object, ...] = ()

    def __and__(self, other: "Selection") -> "Selection":
        return Selection(f"({self.condition}) AND ({other.condition})", self.values + other.values)

    def __or__(self, other: "Selection") -> "Selection":
        return Selection(f"({self.condition}) OR ({other.condition})", self.values + other.values)


ALL = Selection("1")
NOT_TASKS = Selection("name = group_name")
OPEN = Selection("is_open = 1")
CLOSED = Selection("is_open = 0")
MAY_BE_DELIVERED = Selection("may_be_delivered")
OUTDATED = Selection("made < changed")
# A task's line and status also depend on its program. These tasks have outdated ones, or could have some by now.
BEHIND_THEIR_PROGRAMS = Selection("""name != group_name AND EXISTS (
    SELECT 1 FROM runs AS program WHERE program.name = runs.group_name AND runs.made < program.changed
    AND (program.is_open = 0 OR runs.name IN (SELECT name FROM status))
)""")


def named(names: Iterable[str]) -> Selection:
    return Selection("name IN (SELECT value FROM json_each(?))", (msgspec.json.encode([*names]).decode(),))


def in_group(head: str) -> Selection:
    return Selection("group_name = ?", (head,))


def in_state(state: str) -> Selection:
    return Selection("? IN (state, landing)", (state,))


def lately_ended(count: int) -> Selection:
    latest = "SELECT name FROM runs WHERE name = group_name AND is_open = 0 ORDER BY updated_at DESC LIMIT ?"
    return Selection(f"name IN ({latest})", (count,))


def active_between(first: float, last: float) -> Selection:
    return Selection(
        "name IN (SELECT name FROM runs INDEXED BY by_time WHERE latest >= ? AND earliest <= ?)", (first, last)
    )


def mentioning(words: Sequence[str]) -> Selection:
    missing = "SELECT 1 FROM json_each(?) WHERE NOT instr(body, CAST(value AS BLOB))"
    having = f"name IN (SELECT name FROM words WHERE NOT EXISTS ({missing}))"
    return Selection(having, (msgspec.json.encode(words).decode(),)) if words else ALL


class Tables:
    """This class reads and writes the file through one connection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.generation = 0

    def names(self, which: Selection) -> list[str]:
        """Return the selected runs, oldest first."""
        # Told to sort, SQLite would rather walk all runs in order than use the index that selects few.
        return [name for _, name in sorted(self._select("place, name", which))]

    def newest(self, which: Selection, part: slice) -> list[str]:
        order = f"ORDER BY place DESC, name DESC LIMIT {part.stop - part.start:d} OFFSET {part.start:d}"
        return [name for (name,) in self._select("name", which, order, "runs INDEXED BY by_place")]

    def tally(self, which: Selection) -> list[tuple[str, str | None, int]]:
        """Return how many of the selected runs have each state and landing."""
        return self._select("state, landing, count(*)", which, "GROUP BY state, landing")

    def parts(self, part: Part | Literal["bookmark"], names: Sequence[str]) -> Iterator[tuple[str, bytes | None]]:
        for start in range(0, len(names), BATCH):
            batch, found = names[start : start + BATCH], {}
            for name, checksum, body in self._select("name, checksum, body", named(batch), table=part):
                if not isinstance(body, bytes) or checksum != _checksum(name, body):
                    raise sqlite3.DatabaseError(f"the {part} of {name} is not as it was written")
                found[name] = body
            yield from ((name, found.get(name)) for name in batch)

    def put(self, rows: Sequence[Row]) -> None:
        """Store what was read since catching up, unless somebody has stored what is newer.

        A run that could not be read stays outdated, so that every reader tries it and reports it.
        """
        columns = ", ".join(f"{column} = ?" for column in RunFacts._fields)
        update = f"UPDATE runs SET {columns}, made = ? WHERE name = ? AND made <= ?"
        with self._transaction():
            for name, facts, parts in rows:
                made = self.generation if parts else 0
                if self._connection.execute(update, (*facts, made, name, self.generation)).rowcount:
                    for part in PARTS:
                        self._write(part, name, parts.get(part))

    def catch_up(self, register: Register) -> None:
        self.generation, since = self._bookmark()
        if since and since == register.bookmark():
            return
        with self._transaction():
            latest, since = self._bookmark()  # another reader may have caught up meanwhile
            news, self.generation = register.news(since), latest + 1
            self._note(news)
            self._write("bookmark", "", msgspec.json.encode((self.generation, news.bookmark)))

    def _bookmark(self) -> tuple[int, Bookmark | None]:
        ((_, stored),) = self.parts("bookmark", [""])
        return msgspec.json.decode(stored, type=tuple[int, Bookmark | None]) if stored else (0, None)

    def _note(self, news: News) -> None:
        known = dict(self._select("name, head", ALL if news.is_whole else named(news.places)))
        deleted = named(gone := known.keys() - news.places.keys())
        for table in ("runs", *PARTS):
            self._connection.execute(f"DELETE FROM {table} WHERE {deleted.condition}", deleted.values)
        changed = [name for name in news.places if name not in news.heads or news.heads[name] != known.get(name)]
        self._connection.executemany(
            "INSERT INTO runs (name, group_name, place, head, changed) VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) "
            "DO UPDATE SET place = excluded.place, head = excluded.head, changed = excluded.changed",
            ((name, _group_name(name), news.places[name], news.heads.get(name), self.generation) for name in changed),
        )
        # How a program stands depends on its tasks, and the other way round.
        for column, names in (("name", changed), ("group_name", gone)):
            groups = ((self.generation, group_name) for group_name in set(map(_group_name, names)))
            self._connection.executemany(f"UPDATE runs SET changed = ? WHERE {column} = ?", groups)

    def _select(self, columns: str, which: Selection, rest: str = "", table: str = "runs") -> list[Any]:
        query = f"SELECT {columns} FROM {table} WHERE {which.condition} {rest}"
        return self._connection.execute(query, which.values).fetchall()

    def _write(self, table: str, name: str, body: bytes | None) -> None:
        if body is None:
            self._connection.execute(f"DELETE FROM {table} WHERE name = ?", (name,))
        else:
            self._connection.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (name, _checksum(name, body), body))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield


class SummaryStore:
    def __init__(self, register: Register) -> None:
        self._register = register
        # Other code may word a status otherwise, and a status has paths in it. So neither shares a file with this.
        key = hashlib.sha256(ascii((INSTALLATION, register.path)).encode()).hexdigest()[:12]
        self._path = register.path.with_name("summaries") / f"{key}.db"
        self._memory: sqlite3.Connection | None = None
        self._memory_lock = threading.Lock()

    def consult(self, question: Callable[[Tables], T], *, catch_up: bool = True) -> T:
        """Return the answer to a question. It is asked again if the file fails, so it must have no other effect."""

        def answer(connection: sqlite3.Connection) -> T:
            tables = Tables(connection)
            if catch_up:
                tables.catch_up(self._register)
            return question(tables)

        for _ in () if self._memory else range(2):
            with suppress(OSError):  # no parent is made, since looking must not create a journal's folder
                self._path.parent.mkdir(exist_ok=True)
            try:
                with closing(sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None)) as connection:
                    if _create(connection):
                        _delete_others(self._path)
                    return answer(connection)
            except (sqlite3.Error, UnicodeDecodeError) as error:  # the second is from a garbled schema
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in UNUSABLE:
                    break
                with suppress(OSError):
                    self._path.unlink()
        with self._memory_lock:
            self._memory = self._memory or sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            _create(self._memory)
            return answer(self._memory)


def _create(connection: sqlite3.Connection) -> bool:
    """Make the tables unless they are there, and return whether they were made."""
    if connection.execute("PRAGMA user_version").fetchone() == (1,):
        return False
    connection.executescript(f"BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = 1; COMMIT;")
    return True


def _delete_others(path: Path) -> None:
    """Delete the files of other installations. The latest stays, since its web inbox may still be running."""
    with suppress(OSError):
        others = [file for file in path.parent.iterdir() if file.stem != path.stem]
        latest = max((file for file in others if file.suffix == ".db"), key=lambda f: f.stat().st_mtime, default=path)
        for file in others:
            if file.stem != latest.stem:
                file.unlink(missing_ok=True)


def _group_name(name: str) -> str:
    return RunName.parse(name).head


def _checksum(name: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(name.encode()))
