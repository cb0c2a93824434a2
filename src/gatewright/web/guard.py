"""This module decides who gets in, and under which names the server may be reached."""

import hmac
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatewright import GatewrightError
from gatewright.api.access import Access
from gatewright.web.rendering import BASE, render

AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::\d{1,5})?")
LOOPBACK = ("localhost", "127.0.0.1", "::1")
EVERYWHERE = ("0.0.0.0", "::")
COOKIE = "gatewright"
COOKIE_SECONDS = 90 * 24 * 3600
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    # Nothing goes to another site. Under `no-referrer`, a browser would give our own forms the Origin `null`.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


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
        """Return whether this is one of the server's own names.

        Any other name may be a stranger's, which its owner has pointed at this machine. A number cannot be.
        """
        name = _name_in(authority.lower())
        known = (*LOOPBACK, self.host, *map(_name_in, self.tunnels))
        return name in known or (self.host in EVERYWHERE and _is_number(name))

    def is_own(self, origin: str, authority: str) -> bool:
        """Return whether a request comes from one of the server's own pages.

        Another port is another origin. A tunnel may have put our own address in place of its name.
        """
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


# Deciding who gets in, before any page is looked for, and telling the browser what the pages may do
#
# A browser sends a host's cookies to all of its ports, and so to any server that an agent has written. The token is
# therefore exchanged for two secrets, of which such a server gets neither:
#
#     /runs/fix?token=T   leads to   /s/BASE/runs/fix   with a cookie that is sent only to addresses under /s/BASE/
#
# A request needs both, so an address that is copied from the browser lets nobody in either.


class Guard:
    def __init__(self, app: ASGIApp, access: Access, addresses: Addresses) -> None:
        self._app = app
        self._access = access
        self._addresses = addresses

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_asset = scope["path"].startswith("/static/")
        headers = HEADERS | {"cache-control": "no-cache" if is_asset else "no-store"}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *((k.encode(), v.encode()) for k, v in headers.items())]
            await send(message)

        request = Request(scope)
        # The package's own files are no secret, and the page that asks for the token needs them.
        answer = self._from_elsewhere(request) or (None if is_asset else self._at_the_door(request))
        if not (answer or is_asset):
            BASE.set(_base(self._access))
            scope = {**scope, "path": _without_base(scope["path"])}
        await (answer or self._app)(scope, receive, send_with_headers)

    def _from_elsewhere(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._addresses.answers_to(host):
            words = "This server does not answer to that name. For a tunnel: gatewright ui --allow-host NAME\n"
            return PlainTextResponse(words, 403)
        is_looking = origin is None and request.method in ("GET", "HEAD")
        if not (is_looking or self._addresses.is_own(origin or "", host)):
            return PlainTextResponse("This request did not come from one of this server's pages.\n", 403)
        return None

    def _at_the_door(self, request: Request) -> Response | None:
        offered = request.query_params.get("token")
        # The whole link may have been pasted into the form.
        is_right = offered is not None and _is_same(offered.rpartition("token=")[2].strip(), self._access.token())
        base, path = _base(self._access), request.scope["path"]
        is_under_base = _is_same(path[: len(base) + 1], f"{base}/")
        query = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        if not (is_right or (is_under_base and is_signed_in(request, self._access))):
            return render(
                "locked.html", 401, was_wrong=offered is not None, was_sent=request.method == "POST", query=query
            )
        if offered is None:
            return None
        rest = urlencode(query)
        path = f"{base}/{quote(_without_base(path).lstrip('/'))}"
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        # Lax, since a link in a notification is followed from another site. No GET changes anything.
        response.set_cookie(
            COOKIE,
            _derived(self._access, "cookie"),
            path=f"{base}/",
            max_age=COOKIE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.headers.get("x-forwarded-proto") == "https",
        )
        return response


def is_signed_in(request: Request, access: Access) -> bool:
    return _is_same(request.cookies.get(COOKIE, ""), _derived(access, "cookie"))


def _base(access: Access) -> str:
    return f"/s/{_derived(access, 'base')}"


def _without_base(path: str) -> str:
    return re.sub(r"^/s/[^/]*", "", path)


def _derived(access: Access, purpose: str) -> str:
    return hmac.new(access.token().encode(), purpose.encode(), "sha256").hexdigest()[:32]


def _is_same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
