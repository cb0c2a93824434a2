"""Which runs a journal has, and how far each has got. It decodes no event, and so is quick to import."""

import re
from pathlib import Path

from gatewright.journal.database import Database
from gatewright.journal.marks import Marks

NAME = re.compile(r"\w[\w.-]*")  # a name becomes a path, so a garbled one must not get out
HEADS = """
SELECT name, position, checksum FROM runs CROSS JOIN events
ON run = id AND position = (SELECT max(position) FROM events WHERE run = id)
"""

Head = tuple[int, int]  # the position and checksum of a run's latest event. A mark may lag, and cannot tell namesakes


class Register:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.db"
        self._database = Database(self.path)
        self.mutex = self._database.mutex
        self._marks = Marks(folder / "marks")

    def names(self) -> list[str]:
        """Oldest first, and then the runs that the database has lost."""
        marked = self._marks.names()
        stored = [name for (name,) in self._database.read("SELECT name FROM runs ORDER BY id")]
        return list(filter(is_name, dict.fromkeys([*stored, *marked])))

    def spelling(self, name: str) -> str | None:
        """The name as its run has it, whether or not that run can be read."""
        return next((known for known in self.names() if known.encode().lower() == name.encode().lower()), None)

    def head(self, name: str) -> Head | None:
        return next((row[1:] for row in self._database.read(f"{HEADS} WHERE name = ?", name)), None)

    def heads(self) -> dict[str, Head]:
        return {row[0]: row[1:] for row in self._database.read(HEADS)}


def is_name(value: object) -> bool:
    return isinstance(value, str) and bool(NAME.fullmatch(value))
