"""This module fills the templates. Whatever goes into one is text, unless it is `Markup` that this package has made."""

import re
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse

from gatewright import GatewrightError, Status
from gatewright.text import counted, spelled_out, uncoloured
from gatewright.views.board import label, tally

BASE = ContextVar("base", default="")  # what each link starts with, once the guard has let the request in

# A remedy that says how to do, in a terminal, what the pages have a link or a button for.
FOR_A_TERMINAL = re.compile(r"gatewright (status|answer|approve|reject|resume|steer|pause|cancel|land|reopen)\b| -m ")


def _shown(value: object) -> object:
    return spelled_out(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("gatewright.web"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def ago(at: float) -> str:
    seconds = time.time() - at
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


def amount(value: float, measure: str = "") -> str:
    return dollars(value) if measure == "usd" else f"{round(value, 1):,.12g}"


def clock(at: float, form: str = "%a %d %b %Y, %H:%M") -> str:
    return time.strftime(form, time.localtime(at))


def dollars(usd: float, estimated: bool = False) -> str:
    return f"{'~' if estimated else ''}${usd:,.2f}"


def landing(status: Status) -> str:
    if status.pull_request and status.pull_request.state == "open":
        return f"updates pull request #{status.pull_request.number}"
    return f"opens a pull request against {status.upstream}" if status.upstream else f"lands it on {status.target}"


def link(query: Mapping[str, str], **changes: object) -> str:
    """Return the same page with other parameters. None takes one away."""
    return "?" + urlencode({key: value for key, value in {**query, **changes}.items() if value is not None})


def noun(status: Status) -> str:
    return "task" if status.task else "program" if status.program else "run"


def for_a_page(error: GatewrightError) -> str:
    return error.message if FOR_A_TERMINAL.search(error.remedy) else str(error)


def prose(text: str) -> Markup:
    """Return text as HTML. The only markup that is honoured is `code`."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(spelled_out(uncoloured(text))))))


FILTERS: dict[str, Callable[..., Any]] = {
    "ago": ago,
    "amount": amount,
    "clock": clock,
    "counted": counted,
    "dollars": dollars,
    "label": label,
    "landing": landing,
    "link": link,
    "noun": noun,
    "prose": prose,
    "tally": tally,
}
_templates.filters.update(FILTERS)
_templates.globals["base"] = BASE.get


def compile_templates() -> None:
    """Compile the templates at the start, or else the first visit to each page would wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, code: int, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), code)


def page(request: Request, template: str, code: int = 200, /, **values: object) -> HTMLResponse:
    return render(template, code, repository=root(request).name, query=request.query_params, **values)


def root(request: Request) -> Path:
    found: Path = request.app.state.access.root
    return found


# Paging


@dataclass(frozen=True)
class Paging:
    number: int  # from 1
    last: int
    size: int

    @classmethod
    def of(cls, request: Request, total: int, size: int) -> Self:
        """Return the page that the request asks for.

        A page that is not there gives the nearest, since a list may have shrunk under its reader.
        """
        asked, last = request.query_params.get("page", ""), max(1, -(-total // size))
        return cls(min(max(int(asked[:9]), 1), last) if asked.isdecimal() else 1, last, size)

    @property
    def part(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)
