"""This module drives a run in front of a person or into a pipe, with live progress and questions in place."""

import os
import sys
import time
from contextlib import nullcontext, suppress

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from gatewright import GatewrightError, Question, Run, Status, disk_full
from gatewright.cli.asking import ask
from gatewright.cli.output import FAILED, complain, exit_code, print_json, stopped_by_signals
from gatewright.cli.screens import plan, program, run as render
from gatewright.views.board import tally
from gatewright.views.log import SYNCING

SHARE_OF_TIME = 0.1  # that drawing may take, however many tasks there are
LIVELY_SECONDS, CALM_SECONDS = 3, 1  # so long after the last news, only the clock has to be kept right


def at_terminal() -> bool:
    """Return whether a person can be asked here.

    A job in the background of a terminal would be stopped for reading from it.
    """
    try:
        return os.isatty(0) and os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # a terminal that is not our controlling one has no jobs


class Session:
    """`run` is the one that was named. If that is a task, it is its program that is driven and reported on."""

    def __init__(self, run: Run, *, as_json: bool = False) -> None:
        self.run = run
        self._whole = run.program or run
        self.interactive = at_terminal() and not as_json
        self._as_json = as_json
        self._console = render.console(stderr=as_json)
        self._position = self._whole.status().observation.position
        self._plan = self._whole.plan()
        steps = [*self._plan.steps, *(step for graph in self._plan.task_graphs for step in graph.steps)]
        self._width = max(len("engine"), *(len(step.node) for step in steps if step.kind in ("agent", "check")), 0)
        self._task_width = min(max((len(task.id) for task in self._plan.tasks), default=0), program.WIDEST_ID)
        self._stacked = self._whole.stacked()
        self._pace = Pace()
        self._began = time.time()

    def say(self, words: str, style: str = "") -> None:
        self._console.print(render.plain(words, style))

    def show(self, screen: RenderableType) -> None:
        self._console.print(screen)

    def show_plan(self) -> None:
        self._console.print(plan.summary(self._plan, self.run.name))

    def show_question(self, run: Run, status: Status, question: Question) -> None:
        self._console.print(render.question(status, run.changed_files(), question, framed=self._console.is_terminal))

    def _ask(self, status: Status) -> bool:
        """Ask the open questions, and return whether anything was answered.

        A program's questions are all asked before it goes on, perhaps for hours.
        """
        is_answered = False
        for listed in status.questions if status.program else status.questions[:1]:
            run = self._whole.task(listed.task) if listed.task else self._whole
            now, own_id = run.status(), listed.id.rpartition("/")[2]
            if question := next((each for each in now.questions if each.id == own_id), None):
                self.show_question(run, now, question)
                if not (self.interactive and at_terminal() and ask(self._console, run, question)):
                    break
            is_answered = True
        return is_answered

    def go_on(self, *, detach: bool = False) -> int:
        """Drive the run, here or in the background, and return the exit code."""
        if detach:
            self._whole.detach()
            return self.leave()
        while (status := self.drive()).state == "waiting" and self._ask(status):
            pass
        self._finish(status)
        return exit_code(status)

    def leave(self) -> int:
        """Show how the run stands without driving it, and return the exit code."""
        self._show_log()
        self._finish(self._whole.status())
        return 0

    def drive(self) -> Status:
        live = Live(console=self._console, transient=True, auto_refresh=False)

        def watch() -> None:
            self._show_log()
            if live.is_started and self._pace.begin():
                live.update(self._now(self._whole.status()), refresh=True)
                self._pace.end()

        with stopped_by_signals() as stop, live if self._console.is_terminal else nullcontext():
            try:
                status = self._whole.drive(stop=stop, watch=watch)
            except GatewrightError as error:
                live.stop()
                complain(error)
                sys.exit(FAILED)  # not bad input: the run has begun
            except OSError as error:
                if not disk_full.is_full(error):
                    raise
                live.stop()
                complain(
                    GatewrightError(*disk_full.describe(error, f"go on with: gatewright resume {self._whole.name}"))
                )
                sys.exit(FAILED)
        self._show_log()
        return status

    def _finish(self, status: Status) -> None:
        tasks = [render.plain(f"Tasks: {tally(status.tasks)}")] if status.tasks else []
        self._console.print(Group(Text(), *tasks, render.outlook(status), *program.ways_with_parts(status)))
        if status.reason:
            self.say(render.spending(status), "dim")
        for follower in self._stacked if status.landed else ():
            self.say(f"\n{follower.name} is stacked on it.", "bold")
            self._console.print(render.outlook(follower.status()))
        if self._as_json:
            print_json(status)

    def _show_log(self) -> None:
        for entry in self._whole.log(self._position):
            self._position = entry.position
            self._pace.hear_news()
            if entry.type == "ended" and not entry.task:
                continue  # the last word says more
            if not self._console.is_terminal:
                self._console.print(render.log_line(entry))
            elif entry.tone != "start" or (entry.task and entry.type == "asked"):
                self._console.print(render.progress_line(entry, self._width, self._task_width))

    def _now(self, status: Status) -> RenderableType:
        now, frame, line = time.time(), self._pace.frame, render.one_line
        lines: list[RenderableType] = []
        if status.tasks:
            # Half of the screen is left for the story above it.
            lines += [Text(), program.task_list(status, max(self._console.height // 2 - 3, 3), frame)]
        for each in (each for each in status.active if not (each.task or each.doing == SYNCING)):
            elapsed = f"  {render.duration(now - each.started_at)}"
            who = f" {each.node.ljust(self._width)} "
            lines += [line((frame, "cyan"), (who, "bold"), (each.doing, ""), (elapsed, "dim"))]
            lines += [line((" " * (len(who) + 1) + each.action, "dim"))]
        lines += render.waiting_lines(status)
        return Group(*lines, line((f"{render.spending(status)} · {render.duration(now - self._began)}", "dim")))


# Keeping a live display up to date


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
        """Return whether it is time to draw again."""
        self._began = time.monotonic()
        return self._began >= self._due

    def end(self) -> None:
        self._due = self._soonest = self._began + (time.monotonic() - self._began) / SHARE_OF_TIME
        if self._began - self._news_at > LIVELY_SECONDS:
            self._due = max(self._due, self._began + CALM_SECONDS)


def follow_tasks(console: Console, run: Run) -> Status:
    """Show a program's tasks until it stops or the person presses Ctrl-C."""
    pace = Pace()
    with suppress(KeyboardInterrupt), Live(console=console, transient=True, auto_refresh=False) as live:
        while True:
            if pace.begin():
                if (status := run.status()).state != "running":
                    return status
                live.update(program.live(status, console.height, pace.frame), refresh=True)
                pace.end()
            time.sleep(0.1)
    return run.status()
