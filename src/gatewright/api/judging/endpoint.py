"""Where a choice server is, and the key that it may be sent. Nothing here opens a connection."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from gatewright.errors import GatewrightError

KEY_VARIABLE = "GATEWRIGHT_JUDGE_KEY"
PATH = "/v1/systemone"


@dataclass(frozen=True)
class Endpoint:
    url: str
    local: bool
    variable: str
    key: str = field(repr=False)

    def without_key(self, text: str) -> str:
        """Servers quote the key that they refuse."""
        return text.replace(self.key, "[key]") if self.key else text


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
