"""The inbox, and the list of all runs."""

from collections import Counter

from starlette.requests import Request
from starlette.responses import Response

from gatewright import GatewrightError
from gatewright.api.summaries import Index, Summary
from gatewright.web.paging import Paging
from gatewright.web.rendering import page, root

ROWS = 50
RECENT = 5
ENDED = ("succeeded", "halted", "cancelled")


def read_all(request: Request) -> tuple[list[Summary], list[GatewrightError]]:
    unreadable: list[GatewrightError] = []
    return Index.of(root(request)).summaries(unreadable.append), unreadable


def inbox(request: Request) -> Response:
    summaries, unreadable = read_all(request)
    waiting = sorted(((run, each) for run in summaries for each in run.questions), key=lambda pair: pair[1].asked_at)
    # A task is driven, and so resumed, with its program.
    heads = sorted((run for run in summaries if not run.program), key=lambda run: -run.updated_at)
    paging = Paging.of(request, len(waiting), ROWS)
    return page(
        request,
        "inbox.html",
        waiting=waiting[paging.part],
        total=len(waiting),
        paging=paging,
        stopped=[run for run in heads if run.state in ("interrupted", "paused")],
        running=[run for run in summaries if run.state == "running" and (run.working or not run.program)],
        recent=[run for run in heads if run.state in ENDED][:RECENT],
        most=ROWS,
        has_runs=bool(summaries),
        unreadable=unreadable,
    )


def runs(request: Request) -> Response:
    summaries, unreadable = read_all(request)
    words, state = request.query_params.get("q", "").casefold().split(), request.query_params.get("state")
    found = [run for run in reversed(summaries) if all(word in f"{run.name} {run.title}".casefold() for word in words)]
    shown = [run for run in found if not state or run.state == state]
    paging = Paging.of(request, len(shown), ROWS)
    states = Counter(run.state for run in found)
    return page(request, "runs.html", runs=shown[paging.part], states=states, paging=paging, unreadable=unreadable)
