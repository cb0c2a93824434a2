"""This module keeps the secret with which a person shows the web inbox who they are."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec

from gatewright.assembly.states import open_store
from gatewright.events.config import UI_PORT
from gatewright.isolation.person import require_outside_sandbox, require_person
from gatewright.locks import wait_for_lock
from gatewright.repo.disk import read_if_present

PORT = UI_PORT  # where notifications lead unless they are told otherwise


class Location(msgspec.Struct, frozen=True):
    """A location says where the inbox is served."""

    host: str = "127.0.0.1"
    port: int = PORT
    tunnels: tuple[str, ...] = ()


class Access:
    """This class reads and renews the token. It is refused inside a step, since whoever has the token can decide."""

    def __init__(self, cwd: str | Path = ".") -> None:
        require_outside_sandbox(Path(cwd))
        store = open_store(Path(cwd))
        require_person(store.repo)
        self.root = store.repo.root
        self.key = hashlib.sha256(b"ui\0" + os.fsencode(store.repo.common_dir)).hexdigest()[:12]
        # Named like a repository's pools, which the sandbox closes even if it must leave their home open.
        self.path = store.pools.root / self.key / "secret"

    def token(self) -> str:
        """Read every time, so that a new one takes effect in servers that are running."""
        return self._stored() or self._make(replace=False)

    def rotate(self) -> str:
        return self._make(replace=True)

    def remember(self, location: Location) -> None:
        """Note where a server listens, so that the link with a new token can lead there."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.with_name("location.json").write_bytes(msgspec.json.encode(location))

    def last_location(self) -> Location:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(read_if_present(self.path.with_name("location.json")), type=Location)
        return Location()

    def _stored(self) -> str:
        return read_if_present(self.path).decode(errors="replace").strip()

    def _make(self, *, replace: bool) -> str:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with wait_for_lock(self.path.with_suffix(".lock")):
            if replace or not self._stored():
                draft = self.path.with_suffix(".draft")
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_urlsafe(32))
                draft.replace(self.path)
            return self._stored()
