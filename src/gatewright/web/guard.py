"""Decides who gets in, before any page is looked for, and tells the browser what the pages may do."""

from hmac import compare_digest
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatewright.api.access import Access
from gatewright.web.addresses import Addresses
from gatewright.web.rendering import render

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
        is_right = offered is not None and _is_token(self._access, offered.rpartition("token=")[2].strip())
        if not (is_right or is_signed_in(request, self._access)):
            return render("locked.html", 401, was_wrong=offered is not None)
        if offered is None:
            return None
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        path = "/" + quote(request.scope["path"].lstrip("/"))  # two slashes would name another site
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        # Lax, since a link in a notification is followed from another site. No GET changes anything.
        response.set_cookie(
            _cookie(self._access),
            self._access.token(),
            max_age=COOKIE_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.headers.get("x-forwarded-proto") == "https",
        )
        return response


def is_signed_in(request: Request, access: Access) -> bool:
    return _is_token(access, request.cookies.get(_cookie(access), ""))


def _cookie(access: Access) -> str:
    """A browser keeps one jar for all of a host's ports."""
    return f"gatewright-{access.key}"


def _is_token(access: Access, offered: str) -> bool:
    return compare_digest(offered.encode(errors="replace"), access.token().encode())
