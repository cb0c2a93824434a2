"""Puts the pages together, and serves them."""

import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from gatewright import GatewrightError
from gatewright.api.access import Access
from gatewright.web import change, deciding, lists, live, run, spending
from gatewright.web.addresses import Addresses
from gatewright.web.guard import Guard
from gatewright.web.rendering import compile_templates, page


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
        Route("/", lists.inbox),
        Route("/runs", lists.runs),
        Route("/cost", spending.cost),
        Route("/events", live.events),
        Route("/runs/{name}", run.overview),
        Route("/runs/{name}/change", change.review),
        Route("/runs/{name}/change.patch", change.patch),
        Route("/runs/{name}/steps/{step:int}", run.output),
        Route("/runs/{name}/reports/{report:path}", run.report),
        Route("/runs/{name}/answer", deciding.answer, methods=["POST"]),
        Route("/runs/{name}/control", deciding.control, methods=["POST"]),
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
