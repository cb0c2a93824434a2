"""This module makes requests to GitHub, and finds which repository and which issue a person means."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from gatewright import deadline
from gatewright.errors import GatewrightError
from gatewright.forges.base import ALIASES, HOST, REPOSITORY, RepositoryAddress, Unavailable
from gatewright.process.environment import find_program
from gatewright.repo.repository import Repository
from gatewright.text import neutralised

_NUMBER = r"(?P<number>[1-9][0-9]{0,9})"
_ISSUE = re.compile(rf"https?://{HOST}/{REPOSITORY}/issues/{_NUMBER}/?(?:[#?].*)?")
LONGEST_SECONDS = 60.0
# The next version of the API has no `merge_commit_sha`.
HEADERS = ("Accept: application/vnd.github+json", "X-GitHub-Api-Version: 2022-11-28")
FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
NOT_LOGGED_IN = 4  # its exit code
RAW = "--allow-escape-sequences"  # newer versions want it for a log in colour, and older ones do not know it
T = TypeVar("T")
ATTEMPTS = 4
PATIENCE_SECONDS = 150  # a longer wait is a question
SECONDARY_SECONDS = 60  # and twice as long each time
OUTAGE_SECONDS = 1  # likewise
MUTATION_SECONDS = 1
MOST_PAGES = 100
GRAPHQL = "graphql"  # Its queries are POSTs, but change nothing.
MOVED = (307, 308)  # as for a renamed repository. gh follows these only for a request that has no body


def issue_at(home: RepositoryAddress, given: str) -> tuple[str, int]:
    """Return the issue's repository and its number."""
    if match := re.fullmatch(f"#?{_NUMBER}", given):
        return home.repository, int(match["number"])
    if not (match := _ISSUE.fullmatch(given)):
        raise GatewrightError(f"{given!r} is not an issue.", "Give its number or its URL: --issue 7")
    # Or gh would be sent, with a token, wherever a pasted link says.
    if ALIASES.get(match["host"].lower(), match["host"].lower()) != home.host:
        raise GatewrightError(f"That issue is on {match['host']}.", f"Give one on {home.host}, where the remote is.")
    return match["repository"], int(match["number"])


# Running `gh`
#
# Every call to it goes through here. Each makes one request, and does not judge the answer.


@dataclass(frozen=True)
class GhResponse:
    status: int  # 0 if there was none
    headers: dict[str, str]
    body: bytes
    complaint: str = ""  # gh's own

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


@dataclass(frozen=True)
class Gh:
    root: Path
    host: str
    stop: threading.Event

    def send(self, method: str, path: str, body: object = None) -> GhResponse:
        arguments = ["--hostname", self.host, "--include", "--method", method]
        arguments += [word for header in HEADERS for word in ("--header", header)]
        arguments += [] if body is None else ["--input", "-"]
        response = self._run([*arguments, path], body)
        return self._run([*arguments, RAW, path], body) if method == "GET" and RAW in response.complaint else response

    def _run(self, arguments: list[str], body: object) -> GhResponse:
        if not (program := find_program("gh", self.root)):
            raise GatewrightError("gh was not found on PATH.", "Install the GitHub CLI, and log in: gh auth login")
        with TemporaryFile() as stdin:
            stdin.write(msgspec.json.encode(body))
            stdin.seek(0)
            process = subprocess.Popen(
                [program, "api", *arguments],
                cwd=self.root,
                env={name: value for name, value in os.environ.items() if name not in FOR_A_TERMINAL} | QUIET,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        try:
            stdout, stderr = deadline.finish(process, LONGEST_SECONDS, self.stop)
        except TimeoutError:
            return GhResponse(0, {}, b"", f"there was no answer in {LONGEST_SECONDS:g} seconds")
        if process.returncode == NOT_LOGGED_IN:
            raise GatewrightError(f"gh is not logged in to {self.host}.", self.login)
        return _parsed(stdout, stderr.decode(errors="replace").strip()[-2000:], is_whole=not process.returncode)

    @property
    def login(self) -> str:
        return f"Log in, and try again: gh auth login --hostname {self.host}"


def _parsed(output: bytes, complaint: str, *, is_whole: bool) -> GhResponse:
    head, *body = re.split(rb"\r?\n\r?\n", output, maxsplit=1)
    first, *lines = head.decode(errors="replace").splitlines() or [""]
    status = int(match[1]) if (match := re.match(r"HTTP/\S+ (\d{3})", first)) else 0
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return GhResponse(status if is_whole or status >= 300 else 0, headers, b"".join(body), complaint)


# Making requests as GitHub asks: one at a time, paged by its links, and within its rate limits


class RequestRefused(GatewrightError):
    def __init__(self, status: int, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.status = status


class Outage(RequestRefused, Unavailable):
    """There was a server error, or no answer."""


class Client:
    def __init__(self, repo: Repository, address: RepositoryAddress, stop: threading.Event) -> None:
        self.address = address
        self.home = f"repos/{address.repository}"
        self._gh = Gh(repo.root, address.host, stop)
        self._turn = repo.state_dir / "locks" / f".{address.host}"
        # On disk, so that a limit which one run has met holds back the others, and the next `resume`.
        self._hold = self._turn.with_name(f"{self._turn.name}.hold")
        self._writers: dict[str, bool] = {}
        self.requests_made = 0

    @cached_property
    def about(self) -> dict[str, Any]:
        return self.call("GET", self.home, dict[str, Any])

    @property
    def present_name(self) -> str:
        """Return OWNER/NAME as it is now. The remote's URL goes on working after a rename or a transfer."""
        return str(self.about.get("full_name") or self.address.repository)

    def call(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        return _decoded(path, self.request(method, path, body).body, kind)

    def query(self, query: str, kind: type[T], **variables: object) -> T:
        answer = self.call("POST", GRAPHQL, dict[str, msgspec.Raw], {"query": query, "variables": variables})
        return _decoded(GRAPHQL, answer.get("data", b""), kind)

    def pages(self, path: str, kind: type[T], *, under: str = "", **query: str) -> Iterator[T]:
        """`under` is the key of the list, where a page is an object."""
        link = f"{path}?{urlencode({**query, 'per_page': 100})}"
        for _ in range(MOST_PAGES):
            response = self.request("GET", link)
            page = _decoded(path, response.body, dict[str, msgspec.Raw]).get(under, b"") if under else response.body
            yield from (_decoded(path, item, kind) for item in _decoded(path, page, list[msgspec.Raw]))
            if not (onward := re.search(r'<([^>]+)>;\s*rel="next"', response.headers.get("link", ""))):
                return
            link = self._on_our_host(onward[1], f"The next page of {path}", path)
        raise GatewrightError(f"{path} has more than {MOST_PAGES} pages.", self._check(path))

    def may_write(self, login: str) -> bool:
        """`author_association` does not say: a member or a collaborator may only be able to read."""
        if login not in self._writers:
            try:
                answer = self.call("GET", f"{self.home}/collaborators/{quote(login)}/permission", dict[str, Any])
            except RequestRefused as refusal:
                if refusal.status != 404:
                    raise
                answer = {}
            self._writers[login] = answer.get("permission") in ("admin", "write")
        return self._writers[login]

    def request(self, method: str, path: str, body: object = None) -> GhResponse:
        for attempt in range(ATTEMPTS):
            response = self._in_turn(method, path, body, attempt)
            if response.ok:
                return response
            if response.status in MOVED and (location := response.headers.get("location")):
                path = self._on_our_host(location, f"The new address of {path}", path)
                continue
            if _is_limited(response):
                continue  # it was turned away, so even a POST has had no effect
            if (method == "POST" and path != GRAPHQL) or 0 < response.status < 500 or attempt == ATTEMPTS - 1:
                break
            deadline.pause(OUTAGE_SECONDS * 2**attempt, self._gh.stop)
        endpoint = path.partition("?")[0]
        message = f"GitHub {f'answered {response.status}' if response.status else 'did not answer'}"
        remedy = self._gh.login if response.status == 401 else self._check(endpoint)
        if _is_limited(response):
            raise self._limited()
        error = RequestRefused if 0 < response.status < 500 else Outage
        raise error(response.status, f"{message} to {method} {endpoint}: {_reason(response)}", remedy)

    def _on_our_host(self, link: str, what: str, path: str) -> str:
        """Refuse to send a request, and perhaps a token, to another host."""
        if urlsplit(link).hostname not in (self.address.host, f"api.{self.address.host}"):
            raise GatewrightError(f"{what} is on another host: {link}", self._check(path))
        return link

    def _in_turn(self, method: str, path: str, body: object, attempt: int) -> GhResponse:
        with deadline.lock_unless_stopped(self._turn, self._gh.stop):
            if (wait := self._held_until() - time.time()) > PATIENCE_SECONDS:
                raise self._limited()
            deadline.pause(max(wait, 0), self._gh.stop)
            response = self._gh.send(method, path, body)
            self.requests_made += 1
            if rest := max(
                _rest_after(response, attempt), 0 if method == "GET" or path == GRAPHQL else MUTATION_SECONDS
            ):
                self._hold.write_text(str(time.time() + rest))
            return response

    def _held_until(self) -> float:
        with suppress(FileNotFoundError, ValueError):
            return float(self._hold.read_text())
        return 0

    def _limited(self) -> GatewrightError:
        until = time.strftime("%a %H:%M:%S", time.localtime(self._held_until()))
        return Unavailable(f"GitHub's rate limit allows no more requests until {until}.", "Try again after that.")

    def _check(self, path: str) -> str:
        return f"See what `gh api --hostname {self.address.host} {path}` says, and try again."


def _is_limited(response: GhResponse) -> bool:
    headers = response.headers
    is_said = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    return response.status == 429 or (response.status == 403 and (is_said or b"rate limit" in response.body.lower()))


def _rest_after(response: GhResponse, attempt: int) -> float:
    """Return for how many seconds no request is to be made."""
    headers = response.headers
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return SECONDARY_SECONDS << attempt if _is_limited(response) else 0


def _reason(response: GhResponse) -> str:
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
