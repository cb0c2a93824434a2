"""This module has `status`. Scripts call it all day, so a list of runs imports neither the engine nor rich."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import (
    NO_RUNS,
    STATE_STYLES,
    complain,
    dollars,
    print_json,
    print_json_list,
    print_text,
    wants_colour,
)
from gatewright.text import harmless
from gatewright.views.listing import RunLine, lines, statuses

if TYPE_CHECKING:
    from gatewright import Run


@click.command()
@options.any_name
@click.option("--all", "every", is_flag=True, help="List every task of a program, and do not keep updating.")
@options.as_json
def status(name: str | None, every: bool, as_json: bool) -> None:
    """Show where a run stands, or list all runs.

    NAME is a run, or PROGRAM.TASK for one task of a program. At a terminal, a running program's list of tasks keeps
    updating until the program ends or waits, or until Ctrl-C.

    For example:

    \b
      gatewright status
      gatewright status fix
    """
    run = gatewright.get(name) if name else None
    if run:
        print_json(run.status()) if as_json else _show(run, every=every)
    elif as_json:
        print_json_list("runs", statuses(Path(), on_unreadable=complain))
    else:
        found = [*lines(Path(), tasks=every, on_unreadable=complain)]
        print_text("\n".join(_table(found)) if found else NO_RUNS)


def _show(run: "Run", *, every: bool) -> None:
    from gatewright.cli.screens import program, run as render

    console = render.console()
    if not (now := run.status()).program:
        console.print(render.status(now, run.changed_files()))
        return
    from gatewright.cli.session import at_terminal, follow_tasks

    if now.state == "running" and at_terminal() and not every:
        now = follow_tasks(console, run)
    most = max(console.height - 15, 25) if console.is_terminal and not every else None
    console.print(program.status(now, run.changed_files(), most))


def _table(found: Sequence[RunLine]) -> Iterator[str]:
    rows = [("Run", "State", "Round", "Spent", "")]
    rows += [(each.name, each.state, str(each.round + 1), dollars(each), harmless(each.about)) for each in found]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 8, 20) if sys.stdout.isatty() else sys.maxsize
    in_colour = wants_colour(sys.stdout)
    for number, (name, state, at_round, spent, about) in enumerate(rows):
        cells = [name.ljust(widths[0]), state.ljust(widths[1]), at_round.rjust(widths[2]), spent.rjust(widths[3])]
        if about:
            cells.append(about if len(about) <= room else f"{about[: room - 1]}…")
        styles = ["bold", STATE_STYLES.get(state, "yellow"), "", "", "dim"] if number else ["dim"] * 4
        yield "  ".join(map(_styled, cells, styles) if in_colour else cells)


def _styled(text: str, style: str) -> str:
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style) if style else text
