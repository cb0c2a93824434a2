"""This module puts the pages together, and serves them."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from gatewright import GatewrightError
from gatewright.api.access import Access
from gatewright.views.run_index import RunIndex
from gatewright.views.summaries import Summary
from gatewright.web import forms, pages, spending, starting
from gatewright.web.guard import Addresses, Guard, is_signed_in
from gatewright.web.rendering import compile_templates, page, root

POLL_SECONDS = 0.4
REFRESH_SECONDS = 30  # keeps ages true, and a tunnel open


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        remedy = "If `gatewright ui` is running already, use that one. Otherwise give another --port or --host."
        reason = str(error.strerror).partition(" (while")[0]
        raise GatewrightError(f"Port {port} of {host} cannot be used: {reason}.", remedy) from error


def serve(listener: socket.socket, access: Access, addresses: Addresses) -> None:
    compile_templates()
    config = uvicorn.Config(
        _application(access, addresses, lambda: server.should_exit),
        access_log=False,  # it would hold the token
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    server.run([listener])


def _application(access: Access, addresses: Addresses, is_closing: Callable[[], bool]) -> ASGIApp:
    routes = [
        Route("/", pages.inbox),
        Route("/runs", pages.runs),
        Route("/cost", spending.cost),
        Route("/new", starting.form),
        Route("/new", starting.start, methods=["POST"]),
        Route("/events", events),
        Route("/runs/{name}", pages.overview),
        Route("/runs/{name}/change", pages.review),
        Route("/runs/{name}/change.patch", pages.patch),
        Route("/runs/{name}/heading", pages.heading),
        Route("/runs/{name}/steps/{step:int}", pages.output),
        Route("/runs/{name}/reports/{report:path}", pages.report),
        Route("/runs/{name}/answer", forms.answer, methods=["POST"]),
        Route("/runs/{name}/control", forms.control, methods=["POST"]),
        Route("/runs/{name}/answer", forms.back_to_run),
        Route("/runs/{name}/control", forms.back_to_run),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys((HTTPException, GatewrightError, OSError), _problem)
    )
    app.router.redirect_slashes = False  # behind a tunnel, the address that it would build is the wrong one
    app.state.access, app.state.is_closing = access, is_closing
    return Guard(GZipMiddleware(app, compresslevel=2), access, addresses)


def _problem(request: Request, error: Exception) -> Response:
    if request.scope["path"].startswith("/static/"):
        return Response(status_code=404)  # this needs no token, and a page would name the repository
    status, words = (error.status_code, error.detail) if isinstance(error, HTTPException) else (500, str(error))
    title = {404: "There is nothing here", 500: "This cannot be shown"}.get(status, "That was not understood")
    return page(request, "problem.html", status, title=title, words=words)


# Telling open pages that something has changed
#
# Each then fetches itself again, so there is one way to render.


def events(request: Request) -> Response:
    index, name, app = RunIndex.of(root(request)), request.query_params.get("run"), request.app.state

    async def stream() -> AsyncIterator[str]:
        yield "retry: 2000\n\n"
        told = None
        while not app.is_closing() and is_signed_in(request, app.access):
            with suppress(GatewrightError, OSError):  # a page will say what is wrong
                if (news := await run_in_threadpool(_news, index, name)) != told:
                    yield f"data: {(told := news)}\n\n"
            await asyncio.sleep(POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream", headers={"x-accel-buffering": "no"})


def _news(index: RunIndex, name: str | None) -> str:
    summaries = index.current(lambda _: None)
    watched = summaries if name is None else index.summaries(lambda _: None, name)
    own = next((run for run in watched if run.name == name), None)
    positions = (name or index.generation, *((run.name, run.position, run.state) for run in watched))
    return json.dumps(
        {
            "stamp": str(hash((positions, own and index.printed(own), time.time() // REFRESH_SECONDS))),
            "waiting": sum(len(run.questions) for run in summaries),
            "run": own and _at_stake(own),
        }
    )


def _at_stake(run: Summary) -> dict[str, object]:
    return {"commit": run.candidate, "questions": [each.question.id for each in run.questions]}
