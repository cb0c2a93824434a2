"""The one door to `gh`. It makes one request, and has no opinion of the answer."""

import os
import re
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from gatewright import deadline
from gatewright.agents.search_path import find_program
from gatewright.errors import GatewrightError

LONGEST_SECONDS = 60.0
# The next version of the API has no `merge_commit_sha`.
HEADERS = ("Accept: application/vnd.github+json", "X-GitHub-Api-Version: 2022-11-28")
FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
NOT_LOGGED_IN = 4  # its exit code
RAW = "--allow-escape-sequences"  # newer versions want it for a log in colour, and older ones do not know it


@dataclass(frozen=True)
class Response:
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

    def send(self, method: str, path: str, body: object = None) -> Response:
        arguments = ["--hostname", self.host, "--include", "--method", method]
        arguments += [word for header in HEADERS for word in ("--header", header)]
        arguments += [] if body is None else ["--input", "-"]
        response = self._run([*arguments, path], body)
        return self._run([*arguments, RAW, path], body) if method == "GET" and RAW in response.complaint else response

    def _run(self, arguments: list[str], body: object) -> Response:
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
            return Response(0, {}, b"", f"there was no answer in {LONGEST_SECONDS:g} seconds")
        if process.returncode == NOT_LOGGED_IN:
            raise GatewrightError(f"gh is not logged in to {self.host}.", self.login)
        return _parsed(stdout, stderr.decode(errors="replace").strip()[-2000:], is_whole=not process.returncode)

    @property
    def login(self) -> str:
        return f"Log in, and try again: gh auth login --hostname {self.host}"


def tokens() -> list[str]:
    return [token for name in TOKENS if (token := os.environ.get(name))]


def _parsed(output: bytes, complaint: str, *, is_whole: bool) -> Response:
    head, *body = re.split(rb"\r?\n\r?\n", output, maxsplit=1)
    first, *lines = head.decode(errors="replace").splitlines() or [""]
    status = int(match[1]) if (match := re.match(r"HTTP/\S+ (\d{3})", first)) else 0
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return Response(status if is_whole or status >= 300 else 0, headers, b"".join(body), complaint)
