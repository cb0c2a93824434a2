"""A `Register` knows which runs a journal has, and how far each has got.

It decodes no event, and so is quick to import.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gatewright.journal.database import DamagedFile, Database

NAME = re.compile(r"\w[\w.-]*")  # a name becomes a path, so a garbled one must not get out
HEADS = """
SELECT name, position || ' ' || checksum || ' ' || (SELECT count(*) FROM events WHERE run = id)
FROM runs CROSS JOIN events ON run = id AND position = (SELECT max(position) FROM events WHERE run = id)
"""
BOOKMARK = """
SELECT rowid, checksum, (SELECT count(*) FROM events), (SELECT count(*) FROM runs) FROM events
ORDER BY rowid DESC LIMIT 1
"""
ADDED = "FROM events NOT INDEXED WHERE rowid > ?"
LOST = 2**62  # the place of a run that the database has lost, which is after all others


class Bookmark(NamedTuple):
    """A bookmark says how far the whole journal had got at some moment.

    SQLite gives each new row a number above all that it has. So while the row that was the latest is still there,
    whatever has been appended since comes after it. The counts show whether anything has also gone.
    """

    row: int = 0
    checksum: int = 0
    events: int = 0
    runs: int = 0
    marks: int = 0


class News(NamedTuple):
    """News tells of the runs that have changed since a bookmark, or of all if more has happened than appending."""

    bookmark: Bookmark | None
    is_whole: bool
    places: dict[str, int]  # which sort the runs from the oldest
    # A head changes with each event of its run, and a run that cannot be read may have none. A mark cannot stand in
    # for it: that may lag, and it cannot tell a deleted run from a new one with the same name.
    heads: dict[str, str]


class Register:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.db"
        self._database = Database(self.path)
        self.mutex = self._database.mutex
        self._marks = Marks(folder / "marks")

    def close(self) -> None:
        self._database.close()

    def names(self) -> list[str]:
        """Return the runs' names, oldest first, and then those of the runs that the database has lost."""
        return [*self._places()]

    def _places(self) -> dict[str, int]:
        marked = self._marks.names()
        stored = dict(self._database.read("SELECT name, id FROM runs ORDER BY id"))
        lost = dict.fromkeys(sorted(name for name in marked if name not in stored), LOST)
        return {name: place for name, place in (stored | lost).items() if is_name(name)}

    def spelling(self, name: str) -> str | None:
        """Return the name in the case that its run has it, whether or not that run can be read."""
        wanted = name.encode().lower()
        with suppress(DamagedFile):  # the list of all names may still have it
            for (known,) in self._database.read("SELECT name FROM runs WHERE name = ?", name):
                if is_name(known):
                    return str(known)
        return next((known for known in self.names() if known.encode().lower() == wanted), None)

    def started_at(self, name: str) -> float:
        """Return when a run started without reading it, or 0 if that is lost."""
        query = "SELECT at FROM runs CROSS JOIN events ON run = id AND position = 1 WHERE name = ?"
        with suppress(DamagedFile):
            return next((at for (at,) in self._database.read(query, name) if isinstance(at, float)), 0)
        return 0

    def changed_at(self, name: str) -> float | None:
        """Return about when a run had its latest event, without reading it."""
        return self._marks.moved_at(name)

    def bookmark(self) -> Bookmark | None:
        """Return how far the journal has got, or None if some of its pages are broken."""
        marks = len(self._marks.names())
        with suppress(DamagedFile):
            return Bookmark(*next(iter(self._database.read(BOOKMARK)), ()))._replace(marks=marks)
        return None

    def news(self, since: Bookmark | None) -> News:
        with self._database.reading():
            now = self.bookmark()
            with suppress(DamagedFile):
                if since and now and self._has_only_grown(since, now):
                    changed = f"WHERE id IN (SELECT run {ADDED})"
                    places = self._database.read(f"SELECT name, id FROM runs {changed}", since.row)
                    heads = dict(self._database.read(f"{HEADS} {changed}", since.row))
                    return News(now, False, {name: place for name, place in places if is_name(name)}, heads)
                return News(now, True, self._places(), dict(self._database.read(HEADS)))
            return News(None, True, self._places(), {})  # reading the runs will show which of them are damaged

    def _has_only_grown(self, since: Bookmark, now: Bookmark) -> bool:
        if self._database.read("SELECT checksum FROM events WHERE rowid = ?", since.row) != [(since.checksum,)]:
            return False
        ((events, runs),) = self._database.read(f"SELECT count(*), total(position = 1) {ADDED}", since.row)
        return (now.events - since.events, now.runs - since.runs, now.marks - since.marks) == (events, runs, runs)


def is_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME.fullmatch(value))


# How far each run has got
#
# This is kept outside the database, since one that has lost its end looks whole from the inside.
#
# A mark is a file with a byte for each event, since a length changes atomically and takes no room. It is moved after
# the commit and never synced, so it may lag behind the journal but cannot be ahead of it.


class Marks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return os.listdir(self._folder) if self._folder.is_dir() else []  # noqa: PTH208 (there may be thousands)

    def position(self, name: str) -> int:
        try:
            return (self._folder / name).stat().st_size
        except FileNotFoundError:
            return 0

    def moved_at(self, name: str) -> float | None:
        try:
            return os.stat(f"{self._folder}/{name}").st_mtime  # noqa: PTH116 (once for every run)
        except FileNotFoundError:
            return None

    def move(self, name: str, position: int) -> None:
        with suppress(OSError):  # the event is committed, and must not be reported as failed
            try:
                os.truncate(f"{self._folder}/{name}", position)
            except FileNotFoundError:
                self._folder.mkdir(exist_ok=True)
                with (self._folder / name).open("ab") as file:
                    file.truncate(position)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
