"""A diagnosis is one thing that `doctor` looked at, and how it was found."""

from typing import Literal

from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.views.types import View

Result = Literal["ok", "warning", "failed"]


class Diagnosis(Struct, frozen=True):
    subject: str
    result: Result
    message: str
    remedy: str = ""
    output: str = ""  # the end of what a failed command printed, with secrets masked


class Checkup(View, frozen=True, kw_only=True):
    ok: bool  # whether nothing failed
    diagnoses: tuple[Diagnosis, ...]


def from_error(subject: str, error: GatewrightError, result: Result = "failed") -> Diagnosis:
    return Diagnosis(subject, result, error.message, error.remedy)


def tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-20:])[-2000:]
