"""This module charts cost over time."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from starlette.requests import Request
from starlette.responses import Response

from gatewright.web.pages import read_all
from gatewright.web.rendering import page

SPANS = {"7": 7, "30": 30, "90": 90}
ROWS = 8
SERIES = 4  # roles with a colour of their own


@dataclass(frozen=True)
class Day:
    date: date
    usd: float
    parts: list[float]  # one for each series


def cost(request: Request) -> Response:
    span, today = SPANS.get(request.query_params.get("days", ""), 30), date.today()
    dates = [today - timedelta(days=back) for back in reversed(range(span))]
    summaries, unreadable = read_all(request)
    outlays = [
        (day, run.program or run.name, outlay)
        for run in summaries
        for outlay in run.outlays
        if dates[0] <= (day := date.fromtimestamp(outlay.at)) <= today
    ]
    roles = _ranked((outlay.role, outlay.usd) for _, _, outlay in outlays)
    series = [role for role, _ in roles[:SERIES]]
    parts = {day: [0.0] * (SERIES + 1) for day in dates}
    for day, _, outlay in outlays:
        parts[day][series.index(outlay.role) if outlay.role in series else SERIES] += outlay.usd
    days = [Day(day, sum(each), each) for day, each in parts.items()]
    runs = _ranked((name, outlay.usd) for _, name, outlay in outlays)
    return page(
        request,
        "cost.html",
        spans=SPANS.values(),
        days=days,
        top=_round_up(max(day.usd for day in days)),
        series=[*series, *(["others"] if roles[SERIES:] else [])],
        usd=sum(day.usd for day in days),
        tokens=sum(outlay.tokens for _, _, outlay in outlays),
        estimated=any(outlay.estimated for _, _, outlay in outlays),
        is_today_estimated=any(outlay.estimated for day, _, outlay in outlays if day == today),
        run_count=len(runs),
        runs=runs[:ROWS],
        roles=roles[:ROWS],
        models=_ranked((outlay.model, outlay.usd) for _, _, outlay in outlays)[:ROWS],
        unreadable=unreadable,
    )


def _ranked(amounts: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    sums: defaultdict[str, float] = defaultdict(float)
    for name, usd in amounts:
        sums[name] += usd
    return sorted(sums.items(), key=lambda pair: -pair[1])


def _round_up(usd: float) -> float:
    """Return the top of the axis, whose quarters are round numbers."""
    unit: float = 10 ** math.floor(math.log10(max(usd, 0.1)))
    return next(step * unit for step in (1.2, 2, 4, 6, 8, 12) if step * unit >= usd)
