"""These classes keep output of any size in a fixed amount of memory and disk."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

LOG_HEAD = 4_000_000
LOG_TAIL = 1_000_000
LONGEST_LINE = 8_000_000
SEARCHED = 1_000_000
# How test runners and compilers begin to report a failure, and the lines that follow it.
_FAILURE = re.compile(
    r"^(?:[ \t]*(?:not ok |(?:--- )?FAIL|ERROR[: ]|E   |error[:\[]|Traceback |\w*Error\b|[●✖])|thread .* panicked at )"
    r".*(?:\n.*){0,6}",
    re.MULTILINE,
)


class Tail:
    """A tail keeps the last `size` bytes of a stream, after a note of how many came before."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = max(0, len(self._kept) - self._size)
        del self._kept[:excess]
        self._dropped += excess

    def __bytes__(self) -> bytes:
        note = f"\n[... {self._dropped:,} bytes left out ...]\n" if self._dropped else ""
        return note.encode() + self._kept


class Excerpt:
    """An excerpt keeps the head and tail of a stream."""

    def __init__(self, head: int, tail: int) -> None:
        self._size = head
        self._head = bytearray()
        self._tail = Tail(tail)

    def add(self, data: bytes) -> None:
        room = self._size - len(self._head)
        self._head += data[:room]
        self._tail.add(data[room:])

    def text(self) -> str:
        return (self._head + bytes(self._tail)).decode(errors="replace")


class Digest(Excerpt):
    """A digest is an excerpt with the first failures from the part that it leaves out, where a long suite's usually
    are.
    """

    def __init__(self, head: int, tail: int, failures: int) -> None:
        super().__init__(head, tail)
        self._failures = failures
        self._middle = slice(head, -tail)
        self._start = bytearray()

    def add(self, data: bytes) -> None:
        super().add(data)
        self._start += data[: SEARCHED - len(self._start)]

    def text(self) -> str:
        middle = self._start[self._middle].decode(errors="replace")
        found = "\n".join(_FAILURE.findall(middle))[: self._failures]
        if not found:
            return super().text()
        failures = f"\n[... only failures are shown from here: ...]\n{found}"
        return self._head.decode(errors="replace") + failures + bytes(self._tail).decode(errors="replace")


class Log:
    """A log is a file that only grows, so that it can be followed: the head as it arrives, and the tail at the end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._room = LOG_HEAD
        self._tail = Tail(LOG_TAIL)

    def add(self, data: bytes) -> None:
        head = data[: self._room]
        self._room -= len(head)
        self._file.write(head)
        self._file.flush()
        self._tail.add(data[len(head) :])

    def finish(self) -> None:
        self._file.write(bytes(self._tail))


@contextmanager
def open_log(path: Path) -> Iterator[Log]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        log = Log(file)
        try:
            yield log
        finally:
            log.finish()


class Lines:
    """This class splits a stream into lines of text, and cuts short any that is too long to keep."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def add(self, data: bytes) -> list[str]:
        first, *others = data.split(b"\n")
        self._partial += first[: max(0, LONGEST_LINE - len(self._partial))]
        if not others:
            return []
        complete = [bytes(self._partial), *others[:-1]]
        self._partial = bytearray(others[-1])
        return [line.decode(errors="replace") for line in complete]

    def finish(self) -> list[str]:
        return self.add(b"\n") if self._partial else []
