"""Which part of something long a request is for."""

from dataclasses import dataclass
from typing import Self

from starlette.requests import Request


@dataclass(frozen=True)
class Paging:
    number: int  # from 1
    last: int
    size: int

    @classmethod
    def of(cls, request: Request, total: int, size: int) -> Self:
        """A page that is not there gives the nearest, since a list may have shrunk under its reader."""
        asked, last = request.query_params.get("page", ""), max(1, -(-total // size))
        return cls(min(max(int(asked[:9]), 1), last) if asked.isdecimal() else 1, last, size)

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)
