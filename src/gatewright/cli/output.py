"""This module has what every command shares: exit codes, JSON, errors, signals, and text that is safe to print."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

import click
import msgspec

from gatewright import GatewrightError
from gatewright.text import harmless

if TYPE_CHECKING:
    from gatewright import Status
    from gatewright.views.listing import RunLine
    from gatewright.views.types import Spent


FAILED = 1
BAD_INPUT = 2
WAITING = 3
INTERRUPTED = 130
NO_RUNS = 'There are no runs yet. Start one with: gatewright run "what you want done"'
STATE_STYLES = {"succeeded": "green", "running": "cyan", "halted": "red", "cancelled": "dim"}
_EXIT_CODES = {"halted": FAILED, "cancelled": FAILED, "waiting": WAITING, "paused": WAITING, "interrupted": INTERRUPTED}


def exit_code(status: "Status") -> int:
    return _EXIT_CODES.get(status.state, 0)


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def dollars(spent: "Spent | RunLine") -> str:
    return f"{'~' if spent.estimated else ''}${spent.usd:,.2f}"


def print_json(value: object, *, one_line: bool = False) -> None:
    encoded = msgspec.json.encode(value)
    click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() and not one_line else encoded)


def print_json_list(key: str, items: Iterable[bytes]) -> None:
    """Print an object that has one list, of items that are JSON already. A pipe or a file gets each as it comes."""
    if sys.stdout.isatty():
        print_json({key: [*map(msgspec.Raw, items)]})
        return
    stream = sys.stdout.buffer
    stream.write(b"{%s:[" % msgspec.json.encode(key))
    for number, item in enumerate(items):
        stream.write(b"," + item if number else item)
    click.echo(b"]}")


def print_text(text: str) -> None:
    """Print text. What the locale cannot spell is replaced, and colour is dropped where it is not wanted."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "replace").decode(encoding), color=wants_colour(sys.stdout))


def complain(error: GatewrightError) -> None:
    click.echo(harmless(f"gatewright: {error}"), err=True)


# Signals


@contextmanager
def stopped_by_signals() -> Iterator[threading.Event]:
    """Yield an event that signals set.

    The first signal stops the agents and saves their edits. A second ends us at once, which is safe too.
    """
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            sys.stdout.write("\x1b[?25h\n" if sys.stdout.isatty() else "")  # the live display hid the cursor
            sys.stdout.flush()
            os._exit(130)
        stop.set()

    # Ctrl-Z would leave the run locked by an engine that does nothing. nohup asks for SIGHUP to be ignored.
    numbers = [
        signal.SIGINT,
        signal.SIGTERM,
        signal.SIGTSTP,
    ]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
