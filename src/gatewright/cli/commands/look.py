"""These commands show or export a run, and change nothing in it."""

import gc
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

import gatewright
from gatewright import Bill, Cost, Run
from gatewright.cli import options
from gatewright.cli.output import FAILED, complain, print_json
from gatewright.text import harmless

if TYPE_CHECKING:
    from gatewright.views.types import Grouping


FOLLOW_SECONDS = 0.2


@click.command()
@options.as_json
def inbox(as_json: bool) -> None:
    """List the questions that are waiting for you.

    It covers every run in this repository, and shows the commands that answer each question.

    For example:

    \b
      gatewright inbox
    """
    questions = gatewright.inbox(on_unreadable=complain)
    if as_json:
        print_json({"questions": questions})
        return
    from gatewright.cli.screens import reports, run as render

    render.console().print(reports.inbox(questions))


@click.command()
@options.name
@click.option("--stat", is_flag=True, help="List only the changed files.")
@click.option("--since", metavar="COMMIT", help="Show only what has changed since this earlier commit of the run.")
@options.as_json
def diff(name: str, stat: bool, since: str | None, as_json: bool) -> None:
    """Show a run's whole change, as a patch.

    For example:

    \b
      gatewright diff fix
      gatewright diff fix --stat
    """
    run = gatewright.get(name)
    if as_json:
        print_json(
            msgspec.to_builtins(run.change(since))
            | ({} if stat else {"diff": run.diff(since).decode(errors="replace")})
        )
    elif stat or sys.stdout.isatty():
        from gatewright.cli.screens import run as render

        render.console().print(render.files(run.changed_files(since), most=None)) if stat else render.page_diff(
            run.diff(since)
        )
    else:
        click.echo(run.diff(since), nl=False)


@click.command()
@options.name
@click.option("-f", "--follow", is_flag=True, help="Keep printing while the run goes on.")
@click.option("--step", type=int, metavar="N", help="Show what the agent or command of step #N printed.")
@click.option(
    "--replay",
    is_flag=True,
    help="Show any past decision that this version of Gatewright would make differently, and exit 1 if there is one. "
    "No agent or check runs.",
)
@options.as_json
def log(name: str, follow: bool, step: int | None, replay: bool, as_json: bool) -> None:
    """Show what happened in a run, in order.

    For example:

    \b
      gatewright log fix --follow
      gatewright log fix --step 2
    """
    run = gatewright.get(name)
    if replay and (follow or step is not None):
        raise click.UsageError("--replay goes with neither --follow nor --step.")
    if replay:
        _show_replay(run, as_json=as_json)
    elif step is not None:
        _show_output(run, step, follow=follow, as_json=as_json)
    elif as_json and not follow:
        print_json({"name": run.name, "events": run.log()})
    else:
        _show_events(run, follow=follow, as_json=as_json)


def _show_events(run: Run, *, follow: bool, as_json: bool) -> None:
    from gatewright.cli.screens import run as render

    console, position = render.console(), 0
    while True:
        going_on = follow and run.status().state == "running"
        for entry in run.log(position):
            position = entry.position
            print_json(entry, one_line=True) if as_json else console.print(render.log_line(entry))
        if not going_on:
            return
        time.sleep(FOLLOW_SECONDS)


def _show_replay(run: Run, *, as_json: bool) -> None:
    from gatewright.cli.screens import reports, run as render

    result = run.replay()
    print_json(result) if as_json else render.console().print(reports.replay(result))
    sys.exit(FAILED if result.differences else 0)


def _show_output(run: Run, step: int, *, follow: bool, as_json: bool) -> None:
    with run.output(step).open(encoding="utf-8", errors="replace") as file:
        if as_json:
            print_json({"name": run.name, "step": step, "output": file.read()})
            return
        while True:
            going_on = follow and any(activity.step == step for activity in run.status().active)
            while chunk := file.read(2**16):
                click.echo(harmless(chunk), nl=False)
            if not going_on:
                return
            time.sleep(FOLLOW_SECONDS)


@click.command()
@options.any_name
@click.option(
    "--by",
    type=click.Choice(["role", "model", "round", "task", "day"]),
    help="Show only this breakdown, with input, cached and output tokens apart.",
)
@click.option("--since", metavar="YYYY-MM-DD", help="Count only steps that began on this day or later.")
@click.option("--until", metavar="YYYY-MM-DD", help="Count only steps that began on this day or earlier.")
@options.as_json
def cost(name: str | None, by: "Grouping | None", since: str | None, until: str | None, as_json: bool) -> None:
    """Show what a run has spent, or all runs, by role, model, round, task and day."""
    gc.disable()  # thousands of runs make many objects and no garbage, and looking for some is slow
    click.get_current_context().call_on_close(gc.enable)
    click.get_current_context().call_on_close(gc.freeze)  # or else enabling it would look at them all
    found: Cost | Bill
    if name:
        found = gatewright.get(name).cost(since=since, until=until)
    else:
        found = gatewright.bill(since=since, until=until, on_unreadable=complain)
    if as_json:
        print_json(found)
        return
    from gatewright.cli.screens import reports, run as render

    render.console().print(reports.bill(found, by))


# The command that prints a program's decisions.


@click.command()
@options.name
@click.option(
    "--since",
    type=int,
    default=0,
    metavar="N",
    help="Only those whose programRevision is N or more. By default 0, the first.",
)
@click.option(
    "--until", type=int, metavar="N", help="Only those whose programRevision is N or less. By default up to the latest."
)
@click.option("--json", is_flag=True, expose_value=False, help="Accepted, although the output is always JSON.")
def decisions(name: str, since: int, until: int | None) -> None:
    """Print a program's decisions for other tools, one JSON document a line.

    Each follows version 1 of the dirtyloops Program decision schema. To read what happened yourself, use `log` or
    `why`.
    """
    for document in gatewright.get(name).decisions(since=since, until=until):
        print_json(document, one_line=True)


# The command that exports.


@click.command()
@options.name
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@options.as_json
def export(name: str, folder: Path | None, as_json: bool) -> None:
    """Write a run's notes and reports to a folder.

    DIR is NAME-export by default. It gets a run folder and a run bundle in the grooph format, and the latest version of
    each report.
    """
    exported = gatewright.export(name, folder)
    if as_json:
        print_json(exported)
        return
    parts = [f"{exported.run_folder}/", exported.bundle, *exported.reports]
    click.echo(harmless("\n  ".join([f"Exported {exported.name} to {exported.folder}:", *parts])))
