"""How far each run has got, kept outside the database: one that has lost its end looks whole from the inside.

A mark is a file with a byte for each event, since a length changes atomically and takes no room. It is moved after the
commit and never synced, so it may lag behind the journal but cannot be ahead of it.
"""

import os
from contextlib import suppress
from pathlib import Path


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
