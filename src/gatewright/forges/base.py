"""Every forge has this interface."""

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from gatewright.errors import GatewrightError
from gatewright.events.records import Lookup, PullRequestSnapshot
from gatewright.forges.description import Description
from gatewright.repo.remote import Remote

HOST, REPOSITORY = r"(?P<host>\w[\w.-]*)", r"(?P<repository>\w[\w.-]*/[\w.-]+?)"
_BY_URL = re.compile(rf"(?P<scheme>[\w+]+)://(?:[^/]*@)?{HOST}(?::\d+)?/{REPOSITORY}(?:\.git)?/?")
_BY_SSH = re.compile(rf"(?P<scheme>)(?:[^/@]*@)?{HOST}:/?{REPOSITORY}(?:\.git)?/?")
ALIASES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


class RepositoryAddress(NamedTuple):
    host: str
    repository: str  # OWNER/NAME


def address_of(remote: Remote) -> RepositoryAddress:
    for url in remote.addresses():
        if match := _BY_URL.fullmatch(url) or _BY_SSH.fullmatch(url):
            host = match["host"].lower()
            host = host if match["scheme"].startswith("http") or host == "github.com" else _behind_alias(host)
            return RepositoryAddress(ALIASES.get(host, host), match["repository"])
    remedy = f"Point it at one: git remote set-url {remote.name} https://github.com/OWNER/NAME.git"
    raise GatewrightError(f"The remote {remote.name} is not a repository on GitHub.", remedy)


def _behind_alias(host: str) -> str:
    """Return the real host behind an SSH alias.

    People with two accounts name a host of their own in ~/.ssh/config. `-G` only reads that.
    """
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(["ssh", "-G", host], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        if found := re.search(r"(?m)^hostname (\S+)$", done.stdout.decode(errors="replace")):
            return found[1].lower()
    return host


@dataclass(frozen=True, kw_only=True)
class Issue:
    reference: str  # as the forge links it: #7, or OWNER/NAME#7
    number: int
    key: str  # the forge's own id for it
    is_open: bool
    is_strangers: bool  # its author has no write access
    subject: str  # never a stranger's words
    goal: str  # in which only people with write access speak with authority
    warnings: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()  # the references of the open issues that block it
    sub_issues: tuple["Issue", ...] = ()

    @property
    def is_here(self) -> bool:
        """Return whether it belongs to the repository that is being worked on."""
        return self.reference.startswith("#")

    def open_issues(self) -> Iterator["Issue"]:
        """Yield this issue, and then the open ones below it. Whatever is below a closed one is finished too."""
        yield self
        for each in self.sub_issues:
            yield from each.open_issues() if each.is_open else ()


class Labelling(NamedTuple):
    """A labelling is one adding of a label to an issue."""

    key: int  # the forge's own id for it
    by: str
    by_writer: bool
    at: float  # by the forge's clock


class IssueChange(NamedTuple):
    issue: str  # its reference
    what: str  # words that follow that, such as "was edited"
    at: float  # by the forge's clock


class Unavailable(GatewrightError):
    """The forge cannot be reached, or is at its rate limit. Waiting is the remedy."""


@dataclass(frozen=True)
class PullRequest:
    snapshot: PullRequestSnapshot  # without its objections
    base_branch: str
    body: str
    mergeable: bool | None  # None until the forge has worked it out


class Forge(ABC):
    """A forge is a service that holds issues and pull requests.

    Its methods raise `GatewrightError` when the service refuses, or cannot be reached.
    """

    @property
    @abstractmethod
    def requests_made(self) -> int:
        """Return how much of the rate limit this object has used."""

    @abstractmethod
    def require_write_access(self) -> str:
        """Refuse a repository that the user cannot push to, and return its present OWNER/NAME."""

    @abstractmethod
    def issue(self, given: str) -> Issue:
        """Read the issue with this number or URL, with its blockers and its sub-issues."""

    @abstractmethod
    def labelled(self, label: str) -> list[int]:
        """Return the numbers of the open issues that have the label, oldest first."""

    @abstractmethod
    def labelling(self, number: int, label: str) -> Labelling | None:
        """Return how the issue came to have the label, or None if it no longer has it or that is not known."""

    @abstractmethod
    def changes(self, issues: Sequence[Issue]) -> list[IssueChange]:
        """Return the latest changes to what these issues ask for."""

    @abstractmethod
    def find(self, branch: str, lookup: Lookup) -> PullRequest | None:
        """Return the run's pull request, even one that a crash kept out of the journal."""

    @abstractmethod
    def publish(
        self, branch: str, base: str, lookup: Lookup, description: Description, existing: PullRequest | None
    ) -> PullRequest:
        """Open a pull request for a branch that has been pushed, or bring the existing one's description up to date."""

    @abstractmethod
    def with_reviews_and_ci(
        self, pull: PullRequestSnapshot, heard: Collection[str], mask: Callable[[str], str]
    ) -> PullRequestSnapshot:
        """Add the requests for changes and the failures in CI that are not `heard`, and how far CI has got.

        Their text has been through `mask`, which takes out secrets.
        """
