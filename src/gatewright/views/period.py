"""A `Period` is a span of whole days in this machine's time zone, over which spend is added up."""

from datetime import date
from typing import NamedTuple, Self

from gatewright.errors import GatewrightError
from gatewright.text import shown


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

    def includes(self, day: str) -> bool:
        return (self.since or day) <= day <= (self.until or day)


def _day(option: str, given: date | str | None) -> str | None:
    if given is None:
        return None
    try:
        day = date.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        remedy = f"Write it as YYYY-MM-DD, such as: {option} {date.today().replace(day=1)}"
        raise GatewrightError(f"{option} {shown(given)} is not a date.", remedy) from None
    return date(day.year, day.month, day.day).isoformat()  # a `datetime` would add its time
