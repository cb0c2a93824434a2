"""A `Period` is a span of whole days in this machine's time zone, over which spend is added up."""

import math
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

from gatewright.errors import GatewrightError
from gatewright.text import shown

DAY = 86_400


class Period(NamedTuple):
    """Both days belong to the period, and are written as YYYY-MM-DD. None leaves that end open."""

    since: str | None = None
    until: str | None = None

    @classmethod
    def read(cls, since: date | str | None, until: date | str | None) -> Self:
        first, last = _day("--since", since), _day("--until", until)
        if first and last and first > last:
            raise GatewrightError(f"--since {first} is after --until {last}.", "Give the earlier day as --since.")
        return cls(first, last)

    @property
    def is_all_time(self) -> bool:
        return not (self.since or self.until)

    @property
    def bounds(self) -> tuple[float, float]:
        """Return a time before the period and one after it, in whichever time zone."""
        first = _midnight_in_utc(self.since) - DAY if self.since else -math.inf
        return first, _midnight_in_utc(self.until) + 2 * DAY if self.until else math.inf

    def includes(self, day: str) -> bool:
        return (self.since or day) <= day <= (self.until or day)


def _midnight_in_utc(day: str) -> float:
    return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()


def _day(option: str, given: date | str | None) -> str | None:
    if given is None:
        return None
    try:
        day = date.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        remedy = f"Write it as YYYY-MM-DD, such as: {option} {date.today().replace(day=1)}"
        raise GatewrightError(f"{option} {shown(given)} is not a date.", remedy) from None
    return date(day.year, day.month, day.day).isoformat()  # a `datetime` would add its time
