"""Requests as GitHub asks for them: one at a time, paged by its links, and within its rate limits."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from gatewright import deadline
from gatewright.agents.scrubbing import neutralised
from gatewright.errors import GatewrightError
from gatewright.locks import try_lock
from gatewright.repo.repository import Repository
from gatewright.trackers.github.address import Address
from gatewright.trackers.github.gh import Gh, Response

T = TypeVar("T")

ATTEMPTS = 4
PATIENCE_SECONDS = 150  # a longer wait is a question
SECONDARY_SECONDS = 60  # and twice as long each time
OUTAGE_SECONDS = 1  # likewise
MUTATION_SECONDS = 1
MOST_PAGES = 100


class Refused(GatewrightError):
    def __init__(self, status: int, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.status = status


class Client:
    def __init__(self, repo: Repository, address: Address, stop: threading.Event) -> None:
        self.address = address
        self.home = f"repos/{address.repository}"
        self._gh = Gh(repo.root, address.host, stop)
        self._turn = repo.state_dir / "locks" / f".{address.host}"
        # On disk, so that a limit which one run has met holds back the others, and the next `resume`.
        self._hold = self._turn.with_name(f"{self._turn.name}.hold")
        self._writers: dict[str, bool] = {}

    def call(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        return _decoded(path, self.request(method, path, body).body, kind)

    def pages(self, path: str, kind: type[T], *, under: str = "", **query: str) -> Iterator[T]:
        """`under` is the key of the list, where a page is an object."""
        link = f"{path}?{urlencode({**query, 'per_page': 100})}"
        for _ in range(MOST_PAGES):
            response = self.request("GET", link)
            page = _decoded(path, response.body, dict[str, msgspec.Raw]).get(under, b"") if under else response.body
            yield from (_decoded(path, item, kind) for item in _decoded(path, page, list[msgspec.Raw]))
            if not (onward := re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("link", ""))):
                return
            if urlsplit(link := onward[1]).hostname not in (self.address.host, f"api.{self.address.host}"):
                raise GatewrightError(f"The next page of {path} is on another host: {link}", self._check(path))
        raise GatewrightError(f"{path} has more than {MOST_PAGES} pages.", self._check(path))

    def may_write(self, login: str) -> bool:
        """`author_association` does not say: a member or a collaborator may only be able to read."""
        if login not in self._writers:
            try:
                answer = self.call("GET", f"{self.home}/collaborators/{quote(login)}/permission", dict[str, Any])
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                answer = {}
            self._writers[login] = answer.get("permission") in ("admin", "write")
        return self._writers[login]

    def request(self, method: str, path: str, body: object = None) -> Response:
        for attempt in range(ATTEMPTS):
            response = self._in_turn(method, path, body, attempt)
            if response.ok:
                return response
            if _is_limited(response):
                continue  # it was turned away, so even a POST has had no effect
            if method == "POST" or 0 < response.status < 500 or attempt == ATTEMPTS - 1:
                break
            deadline.pause(OUTAGE_SECONDS * 2**attempt, self._gh.stop)
        endpoint = path.partition("?")[0]
        message = f"GitHub {f'answered {response.status}' if response.status else 'did not answer'}"
        remedy = self._gh.login if response.status == 401 else self._check(endpoint)
        if _is_limited(response):
            raise self._limited()
        raise Refused(response.status, f"{message} to {method} {endpoint}: {_reason(response)}", remedy)

    def _in_turn(self, method: str, path: str, body: object, attempt: int) -> Response:
        while not (lock := try_lock(self._turn)):
            deadline.pause(deadline.POLL_SECONDS, self._gh.stop)
        with lock:
            if (wait := self._held_until() - time.time()) > PATIENCE_SECONDS:
                raise self._limited()
            deadline.pause(max(wait, 0), self._gh.stop)
            response = self._gh.send(method, path, body)
            if rest := max(_rest_after(response, attempt), 0 if method == "GET" else MUTATION_SECONDS):
                self._hold.write_text(str(time.time() + rest))
            return response

    def _held_until(self) -> float:
        with suppress(FileNotFoundError, ValueError):
            return float(self._hold.read_text())
        return 0

    def _limited(self) -> GatewrightError:
        until = time.strftime("%a %H:%M:%S", time.localtime(self._held_until()))
        return GatewrightError(f"GitHub's rate limit allows no more requests until {until}.", "Try again after that.")

    def _check(self, path: str) -> str:
        return f"See what `gh api --hostname {self.address.host} {path}` says, and try again."


def _is_limited(response: Response) -> bool:
    headers = response.headers
    is_said = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    return response.status == 429 or (response.status == 403 and (is_said or b"rate limit" in response.body.lower()))


def _rest_after(response: Response, attempt: int) -> float:
    """For how many seconds no request is to be made."""
    headers = response.headers
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return SECONDARY_SECONDS << attempt if _is_limited(response) else 0


def _reason(response: Response) -> str:
    said = response.complaint
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = msgspec.json.decode(response.body)
        details = (error if isinstance(error, str) else error.get("message") for error in answer.get("errors", ()))
        said = ". ".join(filter(None, [answer["message"], *details]))
    return neutralised(said)[:600] or "it gave no reason"


def _decoded(path: str, body: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        remedy = "See that the remote is on GitHub, and that no proxy answers in its place."
        raise GatewrightError(f"GitHub's answer for {path} cannot be read: {error}.", remedy) from None
