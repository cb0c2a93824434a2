"""Turns the signals that would end a process into a request to stop."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopped_by_signals() -> Iterator[threading.Event]:
    """The first signal stops the agents and saves their edits. A second ends us at once, which is safe too."""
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
        *([signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)),
    ]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
