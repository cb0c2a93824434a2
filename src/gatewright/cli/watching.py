"""Keeps a live display up to date."""

import time
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner

from gatewright import Run, Status
from gatewright.cli import boards

SHARE_OF_TIME = 0.1  # that drawing may take, however large the board
LIVELY_SECONDS, CALM_SECONDS = 3, 1  # so long after the last news, only the clock has to be kept right


class Pace:
    def __init__(self) -> None:
        self._spinner = Spinner("dots")
        self._began = self._due = self._soonest = 0.0
        self._news_at = time.monotonic()

    @property
    def frame(self) -> str:
        return str(self._spinner.render(time.time()))

    def hear_news(self) -> None:
        self._due, self._news_at = self._soonest, time.monotonic()

    def begin(self) -> bool:
        """Whether it is time to draw again."""
        self._began = time.monotonic()
        return self._began >= self._due

    def end(self) -> None:
        self._due = self._soonest = self._began + (time.monotonic() - self._began) / SHARE_OF_TIME
        if self._began - self._news_at > LIVELY_SECONDS:
            self._due = max(self._due, self._began + CALM_SECONDS)


def follow_board(console: Console, run: Run) -> Status:
    """Until the program comes to rest, or Ctrl-C."""
    pace = Pace()
    with suppress(KeyboardInterrupt), Live(console=console, transient=True, auto_refresh=False) as live:
        while True:
            if pace.begin():
                if (status := run.status()).state != "running":
                    return status
                live.update(boards.live(status, console.height, pace.frame), refresh=True)
                pace.end()
            time.sleep(0.1)
    return run.status()
