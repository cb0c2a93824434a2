"""What validation reports."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]


class Issue(Struct, frozen=True):
    code: str
    severity: Severity
    message: str
    at: tuple[str, ...]
    remedy: str


def issue(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    """An issue under one of the format's codes, at the severity that the code's prefix gives it."""
    return (error if code.startswith("E_") else warning)(code, message, at, remedy)


def error(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    return Issue(code, "error", message, tuple(at), remedy)


def warning(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    return Issue(code, "warning", message, tuple(at), remedy)
