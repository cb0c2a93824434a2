"""Fills the templates. Whatever goes into one is text, unless it is `Markup` that this package has made."""

from contextvars import ContextVar
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from gatewright.web import wording

BASE = ContextVar("base", default="")  # what each link starts with, once the guard has let the request in


def _shown(value: object) -> object:
    return wording.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("gatewright.web"),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(wording.FILTERS)
_templates.globals["base"] = BASE.get


def compile_templates() -> None:
    """At the start, or else the first visit to each page would wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, code: int, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), code)


def page(request: Request, template: str, code: int = 200, /, **values: object) -> HTMLResponse:
    return render(template, code, repository=root(request).name, query=request.query_params, **values)


def root(request: Request) -> Path:
    found: Path = request.app.state.access.root
    return found
