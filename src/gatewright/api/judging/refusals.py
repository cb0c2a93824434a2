"""A choice server's failure status, in words."""

import json
import math

from gatewright.agents.output import one_line
from gatewright.api.judging.endpoint import PATH, Endpoint
from gatewright.api.judging.transport import Response, asked_wait
from gatewright.api.judging.views import NoAnswer
from gatewright.errors import GatewrightError


def refusal(endpoint: Endpoint, response: Response) -> GatewrightError:
    def safe(text: str) -> str:
        return one_line(endpoint.without_key(text), 400)

    request = response.headers.get("x-typesafe-request-id")
    head = f"{endpoint.url} answered {response.status}" + (f" (request {safe(request)})" if request else "")
    if 300 <= response.status < 400:
        return GatewrightError(
            f"{head}, a redirect to {safe(response.headers.get('location', 'nowhere'))}.",
            "It was not followed, so that the key and the packet go nowhere else. "
            "If you trust that address, give it as --server.",
        )
    said = safe(_explanation(response.body.decode(errors="replace")))
    kind = NoAnswer if response.transient else GatewrightError
    return kind(f"{head}: {said}" if said else f"{head}.", _remedy(endpoint, response))


def _remedy(endpoint: Endpoint, response: Response) -> str:
    if response.transient:
        wait = asked_wait(response.headers)
        return f"Try again in {math.ceil(wait)} seconds." if wait else "Try again later."
    if response.status in (401, 403):
        if endpoint.key:
            return f"Check the key in {endpoint.variable}, and that it may use this model."
        return f"No key was sent. Put one in {endpoint.variable}, or name its variable with --key-env."
    if response.status in (404, 405):
        return f"Check --model, and that the server has {PATH} at this address."
    return "Check --model, and that the packet and the question are within the server's limits."


def _explanation(text: str) -> str:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text
    match document:
        case (
            {"error": str(said)}
            | {"error": {"message": str(said)}}
            | {"message": str(said)}
            | {"detail": str(said)}
            | {"detail": {"message": str(said)}}
        ):
            return said
        case {"detail": [*faults]}:
            return "; ".join(map(_fault, faults))
    return text


def _fault(fault: object) -> str:
    match fault:
        case {"loc": [*steps], "msg": str(said)}:
            return f"{'.'.join(map(str, steps))}: {said}"
    return str(fault)
