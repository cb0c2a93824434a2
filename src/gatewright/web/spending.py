"""This module charts cost over time. Its figures are those of `gatewright.bill`, which `cost --json` prints."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

from starlette.requests import Request
from starlette.responses import Response

import gatewright
from gatewright import Bill, GatewrightError
from gatewright.web.rendering import page, root

SPANS = {"7": 7, "30": 30, "90": 90}
SERIES = 4  # roles with a colour of their own


@dataclass
class Day:
    date: date
    parts: list[float]  # one for each series
    usd: float = 0
    estimated: bool = False


def cost(request: Request) -> Response:
    span, today = SPANS.get(request.query_params.get("days", ""), 30), date.today()
    dates = [today - timedelta(days=back) for back in reversed(range(span))]
    unreadable: list[GatewrightError] = []
    bill = gatewright.bill(since=dates[0], until=today, cwd=root(request), on_unreadable=unreadable.append)
    roles = [each.name for each in sorted(bill.by["role"], key=lambda each: -each.usd)]
    days = _days(bill, dates, roles[:SERIES])
    return page(
        request,
        "cost.html",
        spans=SPANS.values(),
        bill=bill,
        days=days,
        top=_round_up(max(day.usd for day in days)),
        series=[*roles[:SERIES], *(["others"] if roles[SERIES:] else [])],
        unreadable=unreadable,
    )


def _days(bill: Bill, dates: list[date], series: list[str]) -> list[Day]:
    days = {each.isoformat(): Day(each, [0.0] * (SERIES + 1)) for each in dates}
    for subtotal in bill.by["day"]:
        days[subtotal.name].usd, days[subtotal.name].estimated = subtotal.usd, subtotal.estimated
    for charge in (charge for run in bill.runs for charge in run.charges):
        days[charge.date].parts[series.index(charge.role) if charge.role in series else SERIES] += charge.spent.usd
    return [*days.values()]


def _round_up(usd: float) -> float:
    """Return the top of the axis, whose quarters are round numbers."""
    unit: float = 10 ** math.floor(math.log10(max(usd, 0.1)))
    return next(step * unit for step in (1.2, 2, 4, 6, 8, 12) if step * unit >= usd)
