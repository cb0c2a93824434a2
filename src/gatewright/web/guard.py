"""Decides who gets in, before any page is looked for, and tells the browser what the pages may do.

A browser sends a host's cookies to all of its ports, and so to any server that an agent has written. The token is
therefore exchanged for two secrets, of which such a server gets neither:

    /runs/fix?token=T   leads to   /s/BASE/runs/fix   with a cookie that is sent only to addresses under /s/BASE/

A request needs both, so an address that is copied from the browser lets nobody in either.
"""

import hmac
import re
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatewright.api.access import Access
from gatewright.web.addresses import Addresses
from gatewright.web.rendering import BASE, render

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
        if not (is_right or (is_under_base and is_signed_in(request, self._access))):
            return render("locked.html", 401, was_wrong=offered is not None)
        if offered is None:
            return None
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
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
