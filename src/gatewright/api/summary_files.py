"""The files in which summaries are kept. They are neither atomic nor synced, since a checksum tells a torn one."""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")
FORMAT = 2  # seeds the checksum. Raise it when a field changes its meaning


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
