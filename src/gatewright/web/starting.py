"""This module serves the form that starts a run, and hands the run to an engine of its own."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

import gatewright
from gatewright import GatewrightError, Run
from gatewright.patterns import find_pattern
from gatewright.web.forms import Form, go_on, read_form
from gatewright.web.rendering import page, root

DEFAULT = "default"


def form(request: Request) -> Response:
    return _page(request, {}, None)


async def start(request: Request) -> Response:
    return await run_in_threadpool(_start, request, await read_form(request))


def _page(request: Request, typed: Form, error: GatewrightError | None) -> Response:
    return page(
        request, "new.html", 422 if error else 200, patterns=gatewright.list_patterns(), typed=typed, error=error
    )


def _start(request: Request, typed: Form) -> Response:
    try:
        run = _record(request, {key: value.strip() for key, value in typed.items() if value.strip()})
    except GatewrightError as error:
        return _page(request, typed, error)
    return go_on(run, "start")


def _record(request: Request, given: Form) -> Run:
    if "goal" not in given:
        raise GatewrightError("The goal is empty.", "Say what you want done.")
    pattern = next((each for each in gatewright.list_patterns() if each.name == given.get("pattern", DEFAULT)), None)
    if pattern is None:
        raise GatewrightError("That is not one of the patterns.", "Choose one from the list.")
    slots = {key: given.get(f"{pattern.name}.{key}", "") for key in pattern.needs}
    for slot in pattern.slots:
        if slots.get(slot.key) == "":
            raise GatewrightError(f"The pattern {pattern.name} needs one more answer.", slot.ask)
    return gatewright.start(
        given["goal"],
        cwd=root(request),
        graph=find_pattern(pattern.name),  # as a path, or a file of that name would take its place
        slots=slots,
        name=given.get("name"),
        harness=given.get("harness"),
        test=given.get("test"),
        limits={"usd": given["usd"]} if "usd" in given else None,
        onto=given.get("onto"),
        land={"yes": True, "no": False}.get(given.get("land", "")),
    )
