"""This module shows one run. All text goes through `plain`, so none of it is ever read as markup."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import click
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from gatewright import LogEntry, Question, Status
from gatewright.cli.output import STATE_STYLES, dollars, wants_colour
from gatewright.run_name import RunName
from gatewright.text import gist, harmless, some
from gatewright.views.types import Activity, ChangedFile, CheckResult, Concern, Review, SuiteSummary

MARKS = {
    "start": ("·", "dim"),
    "good": ("✓", "green"),
    "bad": ("✗", "red"),
    "note": ("·", "yellow"),
    "round": ("↻", "cyan"),
}
MOST_QUESTIONS = 5  # of a program's, in full
MOST_SUBJECTS = 20
MOST_TESTS = 5
Row = tuple[str, RenderableType]


class PlainConsole(Console):
    """This console writes to a pipe or a file. It wraps and pads nothing, so that lines can be searched and copied."""

    def print(self, *objects: object, **options: object) -> None:
        if len(objects) == 1 and isinstance(objects[0], Text):  # as each line of a log is. It needs no laying out
            text = objects[0].plain.expandtabs()
        else:
            with self.capture() as captured:
                super().print(*objects, crop=False)
            text = captured.get()
        click.echo("\n".join(line.rstrip() for line in text.splitlines()), file=self.file)


class TerminalConsole(Console):
    """This console crops nothing, so that a long `Command` is left for the terminal to wrap."""

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*objects, **{"crop": False, **options})


@dataclass(frozen=True)
class Command:
    """A command is there to be copied, so it gets no line break, however long it is."""

    text: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(f"  {harmless(self.text)}", Style(color="cyan"))
        yield Segment.line()


@dataclass(frozen=True)
class Answers:
    """These are the commands that answer a question. Their meanings go beside them, or above if there is no room.

    A meaning is a shell comment. It gets no line break either, since the rest of it would be run when it is pasted.
    """

    question: Question

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        commands = self.question.commands
        pairs = zip_longest(commands, self.question.options.values(), fillvalue="do it by hand")
        rows = [(f"  {harmless(command)}", " ".join(harmless(meaning).split())) for command, meaning in pairs]
        width = max((cell_len(command) for command, _ in rows), default=0)
        has_room = all(width + cell_len(f"  # {meaning}") <= options.max_width for _, meaning in rows)
        for command, meaning in rows:
            comment = Segment(f"  # {meaning}", Style(dim=True))
            if meaning and not has_room:
                yield from (comment, Segment.line())
            yield Segment(command, Style(color="cyan"))
            if meaning and has_room:
                yield from (Segment(" " * (width - cell_len(command))), comment)
            yield Segment.line()


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    if not stream.isatty():
        return PlainConsole(file=stream, width=10_000, force_terminal=False, color_system=None)
    return TerminalConsole(file=stream, highlight=False, color_system="auto" if wants_colour(stream) else None)


def plain(text: str, style: str = "") -> Text:
    return Text(harmless(text), style, overflow="fold")


def grid(rows: Iterable[Row]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(plain(label), value)
    return table


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def state(status: Status) -> Text:
    return plain(status.state, STATE_STYLES.get(status.state, "yellow"))


def spending(status: Status) -> str:
    def of(measure: str, used: float, form: str) -> str:
        # A loop that has counted only a part of the run would make nonsense of the pair.
        totals = [each.limit for each in status.limits if each.measure == measure and abs(each.spent - used) < 1e-5]
        return f" of {form.format(min(totals))}" if totals else ""

    spent = status.spent
    parts = [
        f"round {status.round + 1}{of('rounds', status.round + 1, '{:g}')}",
        f"{dollars(spent)}{of('usd', spent.usd, '${:,.2f}')}",
        f"{spent.dispatches:,}{of('dispatches', spent.dispatches, '{:,.0f}')} dispatches",
        f"{spent.tokens:,} tokens",
    ]
    return " · ".join(parts[1:] if status.program else parts)  # the rounds that matter are each task's


def one_line(*parts: tuple[str, str]) -> Text:
    flat = [(" ".join(harmless(words).split("\n")), style) for words, style in parts]
    return Text.assemble(*flat, no_wrap=True, overflow="ellipsis")


def waiting_lines(status: Status) -> list[Text]:
    """Return the open questions in short, for a live display in which other work goes on."""
    lines = [f"? {each.task or each.node} is waiting for you: {each.commands[0]}" for each in status.questions]
    if len(lines) > MOST_QUESTIONS:
        lines[MOST_QUESTIONS:] = [f"? and {len(lines) - MOST_QUESTIONS:,} more: gatewright inbox"]
    return [one_line((line, "yellow")) for line in lines]


def activity(each: Activity) -> str:
    return f"{each.node} is {each.doing} ({duration(time.time() - each.started_at)})  {each.action}".rstrip()


def log_line(entry: LogEntry) -> Text:
    when = time.strftime("%H:%M:%S", time.localtime(entry.at))
    who = f"{entry.node}{f' #{entry.step}' if entry.step else ''}: " if entry.node else ""
    style = "" if entry.tone == "note" else MARKS[entry.tone][1]
    task = plain(f"[{entry.task}] " if entry.task else "", "magenta")
    return Text.assemble(
        (f"{when}  ", "dim"), task, plain(who, "bold"), plain(entry.text.replace("\n", "\n" + " " * 12), style)
    )


def progress_line(entry: LogEntry, width: int, task_width: int) -> Table:
    row = Table.grid(padding=(0, 1))
    mark, style = MARKS[entry.tone]
    who = [plain(entry.task.ljust(task_width), "magenta")] if entry.task else []
    who += [plain(entry.node.ljust(width), "bold")] if entry.node else []
    row.add_row(Text(mark, style), *who, plain(entry.text, style if entry.tone == "round" else ""))
    for column in row.columns[:-1]:
        column.no_wrap = True
    return row


def files(changed: Sequence[ChangedFile], most: int | None = 12) -> RenderableType:
    if not changed:
        return plain("nothing has changed")
    table = Table.grid(padding=(0, 1))
    for file in changed[:most]:
        counts = (
            [plain("binary")]
            if file.added is None
            else [Text(f"+{file.added}", "green"), Text(f"-{file.removed}", "red")]
        )
        table.add_row(plain(file.path + {"added": " (new)", "deleted": " (deleted)"}.get(file.status, "")), *counts)
    hidden = len(changed) - table.row_count
    return Group(table, plain(f"and {hidden} more", "dim")) if hidden else table


def _check(check: CheckResult) -> Text:
    mark, style = MARKS["start" if check.passed is None else "good" if check.passed else "bad"]
    words = {None: "not run yet", True: "passed", False: "failed"}[check.passed]
    if check.flaky:
        words += " on a retry: flaky"
    if check.fails_on_base and not check.tests:
        words += " (it fails without this change)" if check.passed else " (it fails without this change too)"
    name = "" if check.name in (None, "test", "hooks") else f"{check.name}: "
    line = Text.assemble((f"{mark} ", style), plain(name), plain(check.command, "cyan"), f"  {words}")
    return Text("\n").join([line, *about_tests(check.proof, check.tests)])


def about_tests(proof: str, tests: SuiteSummary | None) -> list[Text]:
    lines = [plain(proof)] if proof else []
    if tests:
        lists = {
            "Proven": tests.proven,
            "Fixed": tests.fixed,
            "Failing": [name for name in tests.failing if name not in tests.known],
            "Accepted": tests.known,
        }
        lines += [plain(f"{what}: {some(names, MOST_TESTS)}", "dim") for what, names in lists.items() if names]
    return lines


def _review(review: Review) -> Text:
    mark, style = MARKS["good" if review.verdict == "pass" else "bad"]
    lines = [f"{review.node}: {review.verdict or 'no verdict'}", review.summary]
    for finding in review.findings:
        about = ", ".join(finding[key] for key in ("severity", "place") if key in finding)
        lines.append(f"{finding['id']}{f' ({about})' if about else ''}: {finding['message']}")
    return Text.assemble((f"{mark} ", style), plain("\n".join(filter(None, lines))))


def concern(each: Concern) -> Row:
    task = f"{each.task}: " if each.task else ""
    subjects = f": {some(each.subjects, MOST_SUBJECTS)}" if each.subjects else "."
    reason = f"\nIts builder says: {each.reason}" if each.reason else ""
    return "Concern", plain(f"{task}{each.message}{subjects}{reason}", "yellow")


def kept(patterns: Sequence[str]) -> list[Row]:
    words = f"Unlike a fresh clone, checks may start with what earlier ones left in: {', '.join(patterns)}"
    return [("Keep", plain(words, "yellow"))] if patterns else []


def work(status: Status, changed: Sequence[ChangedFile]) -> list[Row]:
    estimated = " (~ includes estimates)" if status.spent.estimated else ""
    reports = [path for name, path in status.reports.items() if name not in status.outdated_reports]
    return [
        *([("Account", plain(status.account))] if status.account else []),
        ("Change", files(changed)),
        *([("Refused", plain(some(status.refused_calls, MOST_TESTS), "yellow"))] if status.refused_calls else []),
        *map(concern, status.concerns),
        *(("Check", _check(check)) for check in status.checks),
        *kept(status.keep),
        *(("Review", _review(review)) for review in status.reviews),
        *(("Report", plain(os.path.relpath(path))) for path in reports),
        *([("Commit", plain(status.commit_message))] if status.commit_message and not status.landed else []),
        ("Spent", plain(f"{spending(status)} · {duration(status.spent.minutes * 60)}{estimated}")),
    ]


def _landing(status: Status) -> str:
    if status.pull_request and status.pull_request.state == "open":
        return f"updates the pull request {status.pull_request.url}"
    if status.upstream:
        return f"opens a pull request against {status.upstream}"
    return f"lands it on {status.target}" + (f", after {status.stacked_on}" if status.stacked_on else "")


def asking(status: Status, question: Question) -> Text:
    message = plain(question.message)
    message.stylize("bold", 0, len(message.plain.partition("\n")[0]))
    if question.category == "gate" and status.lands_on_approval:
        message.append(plain(f"\nApproving {_landing(status)}."))
    return message


def question(status: Status, changed: Sequence[ChangedFile], question: Question, *, framed: bool) -> RenderableType:
    title = plain(f"{question.title}: {status.name} at {question.candidate[:10]}", "bold")
    about = [("Task", plain(status.task.title))] if status.task else []
    left_out = [task.id for task in status.tasks if task.state in ("halted", "cancelled")]
    if left_out and question.category == "gate":
        about.append(("Without", plain(f"the tasks {', '.join(left_out)}", "yellow")))
    body = Group(grid([*about, *work(status, changed)]), Text(), asking(status, question))
    if framed:
        return Group(Text(), Panel(body, title=title, title_align="left", border_style="yellow"))
    return Group(Text(), title, body)


def _ways_on(status: Status) -> Iterator[RenderableType]:
    shown = status.questions[:MOST_QUESTIONS] if status.program else status.questions
    for each in shown:
        if status.program and (each.task or len(shown) > 1):
            reason = next((task.reason for task in status.tasks if task.id == each.task), "") or gist(each.message)
            yield Text.assemble(plain(each.run, "bold"), plain(f"  {each.title}. ", "yellow"), plain(reason))
        yield Answers(each)
    if hidden := len(status.questions) - len(shown):
        yield plain(f"And {hidden:,} more: gatewright inbox", "dim")


def outlook(status: Status) -> RenderableType:
    """Return how the run stands, and what the person can do about it."""
    name = status.name
    if status.task and status.task.waits_for in ("program", "budget") and status.state in ("waiting", "paused"):
        program = RunName.parse(name).head
        command = f"  gatewright {'resume' if status.state == 'paused' else 'status'} {program}"
        return Group(plain(f"Task {name} {status.task.doing}:", "yellow"), plain(command, "cyan"))
    if status.state == "waiting" or (status.program and status.state == "running" and status.questions):
        going = "is running, and meanwhile " if status.state == "running" else ""
        return Group(
            plain(f"Run {name} {going}is waiting for you{':' if status.questions else '.'}"), *_ways_on(status)
        )
    unlanded = status.landed is None and status.candidate != status.base and not status.is_review
    regressed = status.verified and status.verified.passed is False and status.candidate == status.verified.commit
    target = status.upstream or status.target
    paused = f"is reopened and paused, since {target} fails. To mend it" if regressed else "is paused. To go on"
    words, command = {
        "running": (f"Run {name} is running. To follow it:", f"status {name}" if status.program else f"log {name} -f"),
        "paused": (f"Run {name} {paused}:", f"resume {name}"),
        "interrupted": (f"Run {name} is not running, and nothing is lost. To go on:", f"resume {name}"),
        "succeeded": (f"Succeeded. {status.reason}", f"land {name}" if unlanded else ""),
        "halted": (f"Halted. {status.reason}", f'reopen {name} -m "what to change"' if unlanded else ""),
        "cancelled": (f"Cancelled. {status.reason}", ""),
    }[status.state]
    said = plain(words, STATE_STYLES.get(status.state, "yellow"))
    ways = [
        command,
        f"verify {name}  # if it has been mended, or was flaky" if regressed and status.state == "paused" else "",
    ]
    return Group(said, *(Command(f"gatewright {each}") for each in ways if each))


def status(status: Status, changed: Sequence[ChangedFile]) -> RenderableType:
    now = [*map(activity, status.active)]
    if status.task and status.task.waits_for not in (None, "person"):
        now.append(f"It {status.task.doing}.")
    queue = [("Queue", plain(f"number {status.task.place} to land"))] if status.task and status.task.place else []
    rows: list[Row] = [
        ("Run", Text.assemble(plain(status.name, "bold"), "  ", state(status))),
        ("Goal", plain(status.goal)),
        ("Work", plain(f"{status.candidate[:10]}, for {status.upstream or status.target}")),
        *([("GitHub", plain(f"{pull.url} ({pull.state})"))] if (pull := status.pull_request) else []),
        *queue,
        *(("Now", plain(line)) for line in now),
        *work(status, changed),
    ]
    return Group(grid(rows), Text(), *(asking(status, each) for each in status.questions), outlook(status))


def page_diff(patch: bytes) -> None:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    lines = harmless(patch.decode(errors="replace")).split("\n")
    styled = "\n".join(click.style(line, fg=colours.get(line[:1]), bold=line.startswith("diff ")) for line in lines)
    os.environ.setdefault("LESS", "FRX")  # as git does: colours, and no paging for what fits on the screen
    click.echo_via_pager(styled, color=not os.environ.get("NO_COLOR"))
