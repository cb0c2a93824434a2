"""What every command shares on the way out: exit codes, JSON, errors, and text that is safe for a terminal."""

import os
import re
import sys
from typing import TYPE_CHECKING, TextIO

import click
import msgspec

from gatewright import GatewrightError

if TYPE_CHECKING:
    from gatewright import Status
    from gatewright.api.listing import Line
    from gatewright.api.views import Spent

FAILED = 1
BAD_INPUT = 2
WAITING = 3
INTERRUPTED = 130

NO_RUNS = 'There are no runs yet. Start one with: gatewright run "what you want done"'
STATE_STYLES = {"succeeded": "green", "running": "cyan", "halted": "red", "cancelled": "dim"}
_EXIT_CODES = {"halted": FAILED, "cancelled": FAILED, "waiting": WAITING, "paused": WAITING, "interrupted": INTERRUPTED}
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CONTROLS = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def exit_code(status: "Status") -> int:
    return _EXIT_CODES.get(status.state, 0)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def dollars(spent: "Spent | Line") -> str:
    return f"{'~' if spent.estimated else ''}${spent.usd:,.2f}"


def print_json(value: object, *, one_line: bool = False) -> None:
    encoded = msgspec.json.encode(value)
    click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() and not one_line else encoded)


def print_text(text: str) -> None:
    """What the locale cannot spell is replaced."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding))


def complain(error: GatewrightError) -> None:
    click.echo(harmless(f"gatewright: {error}"), err=True)


def harmless(text: str) -> str:
    """An agent's words must not be able to redraw the screen on which a person approves them."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", _COLOURS.sub("", text)).replace("\r", "")
