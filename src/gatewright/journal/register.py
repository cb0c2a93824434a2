"""A `Register` knows which runs a journal has, and how far each has got.

It decodes no event, and so is quick to import.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from gatewright.journal.database import Database

NAME = re.compile(r"\w[\w.-]*")  # a name becomes a path, so a garbled one must not get out
HEADS = """
SELECT name, position, checksum FROM runs CROSS JOIN events
ON run = id AND position = (SELECT max(position) FROM events WHERE run = id)
"""
# A head is the position and checksum of a run's latest event. A mark cannot stand in for that: it may lag, and it
# cannot tell a deleted run from a new one with the same name.
Head = tuple[int, int]


class Register:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.db"
        self._database = Database(self.path)
        self.mutex = self._database.mutex
        self._marks = Marks(folder / "marks")

    def names(self) -> list[str]:
        """Return the runs' names, oldest first, and then those of the runs that the database has lost."""
        marked = self._marks.names()
        stored = [name for (name,) in self._database.read("SELECT name FROM runs ORDER BY id")]
        return list(filter(is_name, dict.fromkeys([*stored, *marked])))

    def spelling(self, name: str) -> str | None:
        """Return the name in the case that its run has it, whether or not that run can be read."""
        return next((known for known in self.names() if known.encode().lower() == name.encode().lower()), None)

    def head(self, name: str) -> Head | None:
        return next((row[1:] for row in self._database.read(f"{HEADS} WHERE name = ?", name)), None)

    def heads(self) -> dict[str, Head]:
        return {row[0]: row[1:] for row in self._database.read(HEADS)}


def is_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME.fullmatch(value))


# How far each run has got, kept outside the database: one that has lost its end looks whole from the inside.
#
# A mark is a file with a byte for each event, since a length changes atomically and takes no room. It is moved after
# the commit and never synced, so it may lag behind the journal but cannot be ahead of it.


class Marks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(os.listdir(self._folder)) if self._folder.is_dir() else []  # noqa: PTH208 (there may be thousands)

    def position(self, name: str) -> int:
        try:
            return (self._folder / name).stat().st_size
        except FileNotFoundError:
            return 0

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
