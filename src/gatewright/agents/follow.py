"""Reads a file of JSON lines as it grows, for a harness that reports its usage only there."""

import os
import stat
from pathlib import Path

from gatewright.agents.output import Lines
from gatewright.agents.result import Json, parse_object

CHUNK = 1_048_576


class Follower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._lines = Lines()

    def news(self) -> list[Json]:
        """The objects that have been added since the last call."""
        found: list[Json] = []
        try:
            # An agent can write here, and a pipe in the file's place must not hold the engine up.
            with os.fdopen(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                facts = os.fstat(file.fileno())
                while stat.S_ISREG(facts.st_mode) and self._offset < facts.st_size:
                    if not (data := os.pread(file.fileno(), CHUNK, self._offset)):
                        break
                    self._offset += len(data)
                    found += filter(None, map(parse_object, self._lines.add(data)))
        except OSError:  # it has not been made yet
            pass
        return found
