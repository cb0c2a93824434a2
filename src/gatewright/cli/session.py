"""Drives a run in front of a person, or into a pipe: live progress, questions in place, and the last word."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from gatewright import GatewrightError, Run, Status, room
from gatewright.cli import plans, render
from gatewright.cli.asking import ask
from gatewright.cli.output import FAILED, complain, exit_code, harmless, print_json


def at_terminal() -> bool:
    """A job in the background of a terminal would be stopped for reading from it."""
    try:
        return os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # a terminal that is not our controlling one has no jobs


class Session:
    def __init__(self, run: Run, *, as_json: bool = False) -> None:
        self.run = run
        self.interactive = at_terminal() and not as_json
        self._as_json = as_json
        self._console = render.console(stderr=as_json)
        self._position = max(entry.position for entry in run.log())
        self._plan = run.plan()
        self._width = max(
            len("engine"), *(len(step.node) for step in self._plan.steps if step.kind in ("agent", "check")), 0
        )
        self._spinner = Spinner("dots", style="cyan")
        self._began = time.time()

    def say(self, words: str, style: str = "") -> None:
        self._console.print(render.plain(words, style))

    def show_plan(self) -> None:
        self._console.print(plans.summary(self._plan, self.run.name))

    def show_question(self, status: Status) -> None:
        framed = self._console.is_terminal
        self._console.print(render.question(status, self.run.change(), status.questions[0], framed=framed))

    def go_on(self, *, detach: bool = False) -> int:
        """Returns the exit code."""
        if detach:
            self.run.detach()
            return self.leave()
        while (status := self.drive()).state == "waiting":
            self.show_question(status)
            if not (self.interactive and at_terminal() and ask(self._console, self.run, status.questions[0])):
                break
        self._finish(status)
        return exit_code(status)

    def leave(self) -> int:
        """The command has done its part, and does not drive."""
        self._show_log()
        self._finish(self.run.status())
        return 0

    def drive(self) -> Status:
        live = Live(console=self._console, transient=True, auto_refresh=False)

        def watch() -> None:
            self._show_log()
            if live.is_started:
                live.update(self._now(self.run.status()), refresh=True)

        with _stopped_by_signals() as stop, live if self._console.is_terminal else nullcontext():
            try:
                status = self.run.drive(stop=stop, watch=watch)
            except GatewrightError as error:
                live.stop()
                complain(error)
                sys.exit(FAILED)  # not bad input: the run has begun
            except OSError as error:
                if not room.is_full(error):
                    raise
                live.stop()
                complain(GatewrightError(*room.describe(error, f"go on with: gatewright resume {self.run.name}")))
                sys.exit(FAILED)
        self._show_log()
        return status

    def _finish(self, status: Status) -> None:
        self._console.print(Group(Text(), render.outlook(status)))
        if status.reason:
            self.say(render.spending(status), "dim")
        if self._as_json:
            print_json(status)

    def _show_log(self) -> None:
        for entry in self.run.log(self._position):
            self._position = entry.position
            if entry.type == "ended":
                continue  # the last word says more
            if not self._console.is_terminal:
                self._console.print(render.log_line(entry))
            elif entry.tone != "start":
                self._console.print(render.progress_line(entry, self._width))

    def _now(self, status: Status) -> RenderableType:
        def line(*parts: tuple[str, str]) -> Text:
            flat = [(" ".join(harmless(words).split("\n")), style) for words, style in parts]
            return Text.assemble(*flat, no_wrap=True, overflow="ellipsis")

        now = time.time()
        frame = str(self._spinner.render(now))
        lines = []
        for each in status.active:
            elapsed = f"  {render.duration(now - each.started_at)}"
            who = f" {each.node.ljust(self._width)} "
            lines += [line((frame, "cyan"), (who, "bold"), (each.doing, ""), (elapsed, "dim"))]
            lines += [line((" " * (len(who) + 1) + each.action, "dim"))]
        lines += [
            line((f"? {each.node} is waiting for you: {each.commands[0]}", "yellow")) for each in status.questions
        ]
        return Group(*lines, line((f"{render.spending(status)} · {render.duration(now - self._began)}", "dim")))


@contextmanager
def _stopped_by_signals() -> Iterator[threading.Event]:
    """The first signal stops the agents and saves their edits. A second ends us at once, which is safe too."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            sys.stdout.write("\x1b[?25h\n" if sys.stdout.isatty() else "")  # the live display hid the cursor
            sys.stdout.flush()
            os._exit(130)
        stop.set()

    # Ctrl-Z would leave the agents spending with nobody counting. nohup asks for SIGHUP to be ignored.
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
