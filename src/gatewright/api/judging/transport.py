"""One JSON POST to a choice server, with the retries that its API prescribes."""

import json
import random
import ssl
import time
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from itertools import count

from gatewright.agents.output import one_line
from gatewright.agents.result import figure
from gatewright.api.judging.endpoint import Endpoint
from gatewright.api.judging.views import NoAnswer

RETRIES = 2
PATIENCE = 30.0  # no retry begins if its wait would take the call this far
LARGEST_REPLY = 1_000_000


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def transient(self) -> bool:
        return self.status in (408, 429) or self.status >= 500


def post(endpoint: Endpoint, document: object, timeout: float) -> Response:
    """The last response, whatever its status."""
    body, started = json.dumps(document).encode(), time.monotonic()
    for retries in count():
        outcome: Response | Exception
        try:
            outcome = _attempt(endpoint, body, retries, timeout)
        except (OSError, HTTPException) as error:
            outcome = error
        if retries == RETRIES or (isinstance(outcome, Response) and not outcome.transient):
            break
        asked = asked_wait(outcome.headers) if isinstance(outcome, Response) else None
        wait = 0.5 * 2**retries * random.uniform(0.75, 1) if asked is None else asked
        if time.monotonic() - started + wait >= PATIENCE:
            break
        time.sleep(wait)
    if isinstance(outcome, Response):
        return outcome
    raise _unreachable(endpoint, outcome, timeout)


def asked_wait(headers: Message) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (wait := figure(float(headers.get(name, "")))) is not None:
                return wait / per_second
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def _attempt(endpoint: Endpoint, body: bytes, retries: int, timeout: float) -> Response:
    headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "gatewright"}
    if endpoint.key:
        headers["Authorization"] = f"Bearer {endpoint.key}"
    if retries:
        headers["X-TypeSafe-Retry-Count"] = str(retries)
    # Not `build_opener`, whose handlers would follow a redirect and take the key along.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler({} if endpoint.local else None))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    with opener.open(urllib.request.Request(endpoint.url, body, headers), timeout=timeout) as response:
        return Response(response.status, response.headers, _read(response, time.monotonic() + timeout))


def _read(response: HTTPResponse, deadline: float) -> bytes:
    """The socket's own time limit starts again with each byte, so a body that trickles would never end."""
    body = b""
    while len(body) <= LARGEST_REPLY:
        if not (more := response.read1(LARGEST_REPLY)):
            if response.length:
                raise ConnectionError("the reply was cut short")
            break
        if time.monotonic() > deadline:
            raise TimeoutError
        body += more
    return body


def _unreachable(endpoint: Endpoint, error: Exception, timeout: float) -> NoAnswer:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, TimeoutError):
        remedy = "Raise --timeout: a local model may still be loading."
        return NoAnswer(f"{endpoint.url} did not answer within {timeout:g} seconds.", remedy)
    remedy = "Check the address, and that the server is running."
    if isinstance(cause, ssl.SSLError):
        remedy = "Check that it speaks https. To trust a private certificate, set SSL_CERT_FILE."
    reason = one_line(endpoint.without_key(str(getattr(cause, "strerror", None) or cause)), 200)
    return NoAnswer(f"{endpoint.url} could not be reached: {reason}.", remedy)
