"""A coordinator and its workers exchange work as commits, under refs of their own on a git remote.

A payload is a commit with one file, the message. Its parents are the commits that it is about, so git sends them too.
"""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gatewright import deadline
from gatewright.errors import GatewrightError
from gatewright.repo.git import GitError
from gatewright.repo.objects import write_commit
from gatewright.repo.remote import Remote
from gatewright.repo.repository import Repository

T = TypeVar("T")
REFS = "refs/gatewright-errands"
LATEST = "refs/gatewright-worker/latest"
FILE = "parcel"
RETRY_SECONDS = (1, 4, 10)


class Clone(Repository):
    """A clone is a worker's repository.

    It may be the coordinator's too, so it keeps its state apart and sets no run's refs.
    """

    @classmethod
    def of(cls, repo: Repository) -> "Clone":
        return cls(repo.root, repo.common_dir, repo.git_dir)

    @property
    def state_dir(self) -> Path:
        return super().state_dir / "worker"

    def pin(self, name: str, commit: str) -> None:
        """Do nothing. The coordinator pins the commit when that has reached it."""

    def remember(self, payload: str) -> None:
        """Keep a ref to the payload, so that the next fetch can tell the remote what need not be sent again."""
        with suppress(GitError):  # another step is doing the same
            self.git.run("update-ref", LATEST, payload)


@dataclass(frozen=True)
class GitTransfer:
    repo: Repository
    remote: str
    stop: threading.Event = field(default_factory=threading.Event)

    @staticmethod
    def ref(address: str) -> str:
        return f"{REFS}/{address}"

    def persistently(self, call: Callable[[], T]) -> T:
        """Retry a call. A busy remote turns a push away now and then, and a night's work should not stop for that."""
        for seconds in RETRY_SECONDS:
            with suppress(GitError):
                return call()
            deadline.pause(seconds, self.stop)
        return call()

    def require_remote(self) -> None:
        if self.remote not in self.repo.git.text("remote").split():
            raise GatewrightError(
                f"Work goes to and from workers through the git remote {self.remote}, and {self.repo.root} has none.",
                f"Add it with `git remote add {self.remote} URL`, or name another as `remote` under [temporal].",
            )
        self.listing("none")

    def pack(self, content: bytes, about: Iterable[str]) -> str:
        git = self.repo.git.with_config("user.name=Gatewright", "user.email=gatewright@localhost")
        blob = git.text("hash-object", "-w", "--stdin", stdin=content)
        tree = git.text("mktree", stdin=f"100644 blob {blob}\t{FILE}\n".encode())
        return write_commit(git, tree, [*dict.fromkeys(about)], "Gatewright payload")

    def unpack(self, payload: str) -> bytes:
        return self.repo.git.run("cat-file", "blob", f"{payload}:{FILE}").stdout

    def send(self, payload: str, address: str) -> None:
        self._push(f"{payload}:{self.ref(address)}")

    def fetch(self, address: str) -> None:
        self._remote.fetch_refs(self.ref(address))

    def listing(self, pattern: str) -> dict[str, str]:
        """Return the payloads that are on the remote now, by address."""
        rows = map(str.split, self._remote.call("ls-remote", "--", self.remote, self.ref(pattern)).splitlines())
        return {ref.removeprefix(f"{REFS}/"): payload for payload, ref in rows}

    def discard(self, addresses: Iterable[str]) -> None:
        if deletions := [f":{self.ref(address)}" for address in addresses]:
            self._push(*deletions)

    def _push(self, *refspecs: str) -> None:
        options = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        self._remote.call("push", *options, "--", self.remote, *refspecs)

    @property
    def _remote(self) -> Remote:
        return Remote(self.repo, self.remote, self.stop)
