"""Tells open pages that something has changed. Each then fetches itself again, so there is one way to render."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from gatewright import GatewrightError
from gatewright.api.summaries import Index, Summary
from gatewright.web.guard import is_signed_in
from gatewright.web.rendering import root

POLL_SECONDS = 0.4
REFRESH_SECONDS = 30  # keeps ages true, and a tunnel open


def events(request: Request) -> Response:
    index, name, app = Index.of(root(request)), request.query_params.get("run"), request.app.state

    async def stream() -> AsyncIterator[str]:
        yield "retry: 2000\n\n"
        told = None
        while not app.is_closing() and is_signed_in(request, app.access):
            with suppress(GatewrightError, OSError):  # a page will say what is wrong
                if (news := await run_in_threadpool(_news, index, name)) != told:
                    yield f"data: {(told := news)}\n\n"
            await asyncio.sleep(POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream", headers={"x-accel-buffering": "no"})


def _news(index: Index, name: str | None) -> str:
    summaries = index.summaries(lambda _: None)
    own = next((run for run in summaries if run.name == name), None)
    watched = [run for run in summaries if name in (None, run.name, run.program)]
    standing = tuple((run.name, run.position, run.state) for run in watched)
    return json.dumps(
        {
            "stamp": str(hash((standing, own and index.printed(own), time.time() // REFRESH_SECONDS))),
            "waiting": sum(len(run.questions) for run in summaries),
            "run": own and _at_stake(own),
        }
    )


def _at_stake(run: Summary) -> dict[str, object]:
    return {"commit": run.candidate, "questions": [each.question.id for each in run.questions]}
