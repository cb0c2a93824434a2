"""This module asks a choice server about a packet. Nothing in its reply is believed until it has been checked."""

import ipaddress
import json
import math
import os
import random
import re
import ssl
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Annotated, Literal
from urllib.parse import SplitResult, urlsplit

import httpx2
import msgspec

from gatewright.errors import GatewrightError
from gatewright.harnesses.result import figure
from gatewright.judging.harness import BadAnswer
from gatewright.judging.questions import Choice
from gatewright.judging.results import Advice, Bill, NoAnswer
from gatewright.text import listed, one_line, shown

TIMEOUT = 10.0
MODEL = "jev-latest"
ID = "label"  # some models were trained on this id, with the state {"packet": ...}, and on nothing else
ROUNDING = 0.05
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
KEY_VARIABLE = "GATEWRIGHT_JUDGE_KEY"
PATH = "/v1/systemone"
RETRIES = 2
PATIENCE = 30.0  # no retry begins if its wait would take the call this far
LARGEST_REPLY = 1_000_000


class _Answer(msgspec.Struct):
    type: Literal["choice"]
    choice: str
    probabilities: dict[str, Share]
    confidence: Share | None = None


class _Answers(msgspec.Struct):
    answer: _Answer = msgspec.field(name=ID)


class _Usage(msgspec.Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class _Reply(msgspec.Struct):
    model: str
    answers: _Answers
    usage: _Usage


@dataclass(frozen=True)
class Endpoint:
    url: str
    local: bool
    variable: str
    key: str = field(repr=False)

    def without_key(self, text: str) -> str:
        """Mask the key, since servers quote the one that they refuse."""
        return text.replace(self.key, "[key]") if self.key else text


class ServerAdviser:
    def __init__(self, endpoint: Endpoint, model: str, timeout: float) -> None:
        self.name = endpoint.url.removesuffix(PATH)
        self.spent = Bill()
        self._endpoint = endpoint
        self._model = model
        self._timeout = timeout

    def advise(self, choice: Choice, packet: str) -> Advice:
        request = {"model": self._model, "state": {"packet": packet}, "questions": {ID: msgspec.to_builtins(choice)}}
        response = post(self._endpoint, request, self._timeout)
        if not 200 <= response.status < 300:
            raise refusal(self._endpoint, response)
        reply = self._decode(response.body)
        cost = Bill(tokens=(reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0))
        self.spent += cost
        answer = reply.answers.answer
        if problem := _inconsistency(answer, choice):
            raise self._malformed(f"answers.{ID}.{problem}")
        top, options = answer.probabilities[answer.choice], len(choice.labels)
        return Advice(
            label=answer.choice,
            reason=f"The model gives this a probability of {top:.2f}. A choice server does not say why.",
            by=self.name,
            model=one_line(reply.model),
            probabilities=answer.probabilities,
            # Each server means something else by its own figure.
            confidence=round(max(0.0, (options * top - 1) / (options - 1)), 4),
            cost=cost,
        )

    def _decode(self, body: bytes) -> _Reply:
        if len(body) > LARGEST_REPLY:
            raise self._malformed(f"it is larger than {LARGEST_REPLY:,} bytes")
        try:
            return msgspec.json.decode(body, type=_Reply)
        except msgspec.ValidationError as error:
            raise self._malformed(str(error).replace("- at `$.", "at `")) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            text = self._endpoint.without_key(body.decode(errors="replace"))
            raise self._malformed(f"it is not JSON: {shown(text)}") from None

    def _malformed(self, problem: str) -> BadAnswer:
        return BadAnswer(
            f"The reply of {self._endpoint.url} cannot be used: {one_line(self._endpoint.without_key(problem), 400)}.",
            "Check that --server speaks the choice API, or try another --model.",
        )


def _inconsistency(answer: _Answer, choice: Choice) -> str:
    shares = answer.probabilities
    if answer.choice not in choice.criteria:
        return f"choice is {shown(answer.choice)}, not {listed(choice.labels, 'or')}"
    if unknown := [label for label in shares if label not in choice.criteria]:
        return f"probabilities has {shown(unknown[0])}, which was not offered"
    if abs(sum(shares.values()) - 1) > ROUNDING:
        return f"probabilities add up to {sum(shares.values()):.2f}, not 1"
    if shares.get(answer.choice, 0) < max(shares.values()):
        return f"choice is {shown(answer.choice)}, which is not the likeliest label"
    return ""


# Finding a choice server, and the key that it may be sent
#
# Nothing here opens a connection.


def find_endpoint(address: str, key_env: str | None) -> Endpoint:
    parts = _split(address.strip())
    base = re.sub(r"/v1(/systemone)?$", "", parts.path.rstrip("/"))
    local, variable = _is_loopback(parts.hostname or ""), key_env or KEY_VARIABLE
    key = _key(variable, required=bool(key_env))
    if key and parts.scheme == "http" and not local:
        raise GatewrightError(
            f"The key in {variable} would go to {parts.hostname} unencrypted.",
            "Use an https:// address, or send no key if the server needs none.",
        )
    return Endpoint(f"{parts.scheme}://{parts.netloc}{base}{PATH}", local, variable, key)


def _split(address: str) -> SplitResult:
    # The address is not repeated, since a faulty one may hold a secret.
    if re.search(r"[@?#]", address):
        raise GatewrightError(
            "--server holds a login, a query or a fragment.", f"Give only the address, and a key in {KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(address)
        sound = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        sound = False
    if not sound or not _is_visible_ascii(address):
        raise GatewrightError("--server is not a web address.", "Write it as https://HOST or http://HOST:PORT.")
    return parts


def _key(variable: str, required: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if required and not key:
        raise GatewrightError(
            "The variable that --key-env names is not set.", "Export the key, and give the name of its variable."
        )
    if key and not _is_visible_ascii(key):
        raise GatewrightError(f"{variable} holds a space or a character that no key has.", "Set it to the key alone.")
    return key


def _is_visible_ascii(text: str) -> bool:
    return re.fullmatch(r"[!-~]+", text) is not None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


# Sending one JSON POST to a choice server, with the retries that its API prescribes


@dataclass(frozen=True)
class Response:
    status: int
    headers: httpx2.Headers
    body: bytes

    @property
    def transient(self) -> bool:
        return self.status in (408, 429) or self.status >= 500


def post(endpoint: Endpoint, document: object, timeout: float) -> Response:
    """Send the document, with retries, and return the last response, whatever its status."""
    body, started = json.dumps(document).encode(), time.monotonic()
    for retries in count():
        outcome: Response | Exception
        try:
            outcome = _attempt(endpoint, body, retries, timeout)
        except (OSError, httpx2.HTTPError) as error:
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


def asked_wait(headers: httpx2.Headers) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (wait := figure(float(headers.get(name, "")))) is not None:
                return wait / per_second
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None


def _attempt(endpoint: Endpoint, body: bytes, retries: int, timeout: float) -> Response:
    headers = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "gatewright"}
    headers["Accept-Encoding"] = "identity"  # so that the limit on its size is one on what is read
    if endpoint.key:
        headers["Authorization"] = f"Bearer {endpoint.key}"
    if retries:
        headers["X-TypeSafe-Retry-Count"] = str(retries)
    # Redirects are not followed, since they would take the key along.
    try:
        client = httpx2.Client(proxy=_proxy(endpoint), verify=ssl.create_default_context(), trust_env=False)
    except (ImportError, ValueError, httpx2.InvalidURL):
        variable = f"{urlsplit(endpoint.url).scheme}_proxy"  # its value is not shown, since it may hold a login
        remedy = "Set it to an address such as http://HOST:PORT, or list the server in no_proxy."
        raise NoAnswer(
            f"{endpoint.url} could not be reached: the proxy in {variable} cannot be used.", remedy
        ) from None
    with client, client.stream("POST", endpoint.url, content=body, headers=headers, timeout=timeout) as response:
        return Response(response.status_code, response.headers, _read(response, time.monotonic() + timeout))


def _proxy(endpoint: Endpoint) -> str | None:
    address = urlsplit(endpoint.url)
    proxy = urllib.request.getproxies().get(address.scheme)
    if not proxy or endpoint.local or urllib.request.proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _read(response: httpx2.Response, deadline: float) -> bytes:
    """Read the body by a deadline. The socket's own time limit starts again with each byte, so it could trickle."""
    body = b""
    for more in response.iter_raw():
        if time.monotonic() > deadline:
            raise TimeoutError
        body += more
        if len(body) > LARGEST_REPLY:
            break
    return body


def _unreachable(endpoint: Endpoint, error: Exception, timeout: float) -> NoAnswer:
    cause: BaseException = error
    while not isinstance(cause, OSError) and (inner := cause.__cause__ or cause.__context__):
        cause = inner
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        remedy = "Raise --timeout: a local model may still be loading."
        return NoAnswer(f"{endpoint.url} did not answer within {timeout:g} seconds.", remedy)
    remedy = "Check the address, and that the server is running."
    if isinstance(cause, ssl.SSLError):
        remedy = "Check that it speaks https. To trust a private certificate, set SSL_CERT_FILE."
    reason = one_line(endpoint.without_key(str(getattr(cause, "strerror", None) or cause)), 200)
    return NoAnswer(f"{endpoint.url} could not be reached: {reason}.", remedy)


# Putting a choice server's failure status into words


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
