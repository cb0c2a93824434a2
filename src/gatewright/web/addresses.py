"""The names under which the server may be reached."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from gatewright import GatewrightError

AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::\d{1,5})?")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
EVERYWHERE = ("0.0.0.0", "::")


@dataclass(frozen=True)
class Addresses:
    host: str  # that it listens on
    tunnels: tuple[str, ...]  # each a name, with a port if it has one

    @classmethod
    def read(cls, host: str, tunnels: Iterable[str]) -> Self:
        if not host:
            raise GatewrightError("--host is empty.", "Give an address of this machine, or leave it out.")
        names = tuple(each.lower().removeprefix("https://").removesuffix("/") for each in tunnels)
        for name in names:
            if not _name_in(name):
                raise GatewrightError(f"{name!r} is not a host name.", "Give it in full: --allow-host box.example.net")
        return cls(host.lower(), names)

    @property
    def is_loopback(self) -> bool:
        return self.host in LOOPBACK

    def links(self, port: int, token: str) -> list[str]:
        host = "127.0.0.1" if self.host in EVERYWHERE else f"[{self.host}]" if ":" in self.host else self.host
        return [f"{origin}/?token={token}" for origin in (f"http://{host}:{port}", *self._tunnel_origins())]

    def answers_to(self, authority: str) -> bool:
        """Any other name may be a stranger's, which its owner has pointed at this machine. A number cannot be."""
        name = _name_in(authority.lower())
        known = (*LOOPBACK, self.host, *map(_name_in, self.tunnels))
        return name in known or (self.host in EVERYWHERE and _is_number(name))

    def is_own(self, origin: str, authority: str) -> bool:
        """Another port is another origin. A tunnel may have put our own address in place of its name."""
        return origin in (f"http://{authority}", f"https://{authority}", *self._tunnel_origins())

    def _tunnel_origins(self) -> list[str]:
        return [f"https://{name}" for name in self.tunnels]


def _name_in(authority: str) -> str:
    parts = AUTHORITY.fullmatch(authority)
    return parts["ipv6"] or parts["name"] if parts else ""


def _is_number(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
