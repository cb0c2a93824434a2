"""These commands check, list, combine and draw graphs. None of them needs a repository."""

import json
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click
from click.shell_completion import CompletionItem

import gatewright
from gatewright import GatewrightError, Pattern, Validation
from gatewright.api.graphs import Format
from gatewright.cli import options
from gatewright.cli.output import FAILED, print_json, print_text, wants_colour
from gatewright.text import harmless

COLOURS = {"error": "red", "warning": "yellow"}
always_json = click.option("--json", is_flag=True, expose_value=False, hidden=True)
slots = click.option(
    "--set", "slots", multiple=True, metavar="KEY=VALUE", help="Give a value to {{KEY}} in the graph. Repeatable."
)
ENDINGS: dict[str, Format] = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".txt": "terminal"}


@click.command()
@click.argument("graph", type=click.Path(readable=False), metavar="FILE|PATTERN")
@click.option(
    "--complete",
    is_flag=True,
    help="Also require a goal, a target harness, a value for every {{KEY}}, and no step that a person does.",
)
@slots
@options.as_json
def validate(graph: str, complete: bool, slots: tuple[str, ...], as_json: bool) -> None:
    """Find every problem in a graph, and list the commands that it would run.

    A graph describes a run's steps, and a pattern is a built-in graph. These are the rules that `run` applies. It exits
    1 if there are errors.
    """
    found = gatewright.validate(graph, complete=complete, slots=options.pairs("--set", slots))
    if as_json:
        print_json(found)
    else:
        print_text("\n".join([*_issues(found), *_commands(found), _tally(graph, found)]))
    sys.exit(FAILED if found.errors else 0)


@click.group(invoke_without_command=True)
@options.as_json
@click.pass_context
def patterns(ctx: click.Context, as_json: bool) -> None:
    """List the built-in graphs, print one to edit, or insert one graph into another.

    A graph describes a run's steps: who builds, what checks, who decides and when to stop. With no COMMAND, this lists
    the built-in ones, which `run --graph` takes by name.
    """
    if ctx.invoked_subcommand:
        return
    if as_json:
        print_json({"patterns": gatewright.list_patterns()})
        return
    for pattern in gatewright.list_patterns():
        print_text("\n".join([*_described(pattern), ""]))
    print_text('Run one:   gatewright run "what you want done" --graph NAME')
    print_text("Edit one:  gatewright patterns show NAME > mine.grooph.json")


def _complete_pattern(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [pattern.name for pattern in gatewright.list_patterns() if pattern.name.startswith(typed)]


@patterns.command()
@click.argument("name", shell_complete=_complete_pattern)
@always_json
def show(name: str) -> None:
    """Print a pattern, to edit and run with --graph FILE."""
    click.echo(gatewright.show_pattern(name).encode(), nl=False)


@patterns.command()
@click.argument("fragment", type=click.Path(readable=False))
@click.argument("host", type=click.Path(readable=False))
@click.option("--prefix", metavar="P", help="Start the inserted ids with P-, and group them as P.")
@slots
@click.option(
    "--at", metavar="EDGE", help="Put FRAGMENT on the edge of HOST that has this id. By default it is left unconnected."
)
@always_json
def insert(fragment: str, host: str, prefix: str | None, slots: tuple[str, ...], at: str | None) -> None:
    """Print the graph HOST with the graph FRAGMENT in it.

    Each is a file or a pattern, and neither is changed.
    """
    text = gatewright.insert_graph(fragment, host, prefix=prefix, slots=options.pairs("--set", slots), at=at)
    click.echo(text.encode(), nl=False)


@patterns.command()
@always_json
def schema() -> None:
    """Print the JSON Schema of a graph file, for editors."""
    click.echo(json.dumps(gatewright.graph_schema(), indent=2))


def _issues(found: Validation) -> Iterator[str]:
    for issue in sorted(found.issues, key=lambda issue: issue.severity):
        heading = click.style(f"{issue.severity} {issue.code}", fg=COLOURS[issue.severity])
        yield f"{heading}: {harmless(issue.message)}\n  {harmless(issue.remedy)}\n"


def _commands(found: Validation) -> Iterator[str]:
    if found.commands:
        yield "It would run:"
        # Not `harmless`, which drops colour codes: whoever vets a command must see all of it.
        yield from (f"  {command if command.isprintable() else ascii(command)}" for command in found.commands)
        yield ""


def _tally(graph: str, found: Validation) -> str:
    counts = {"error": len(found.errors), "warning": len(found.issues) - len(found.errors)}
    words = [f"{count or 'no'} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
    return f"{harmless(graph)}: {', '.join(words)}"


def _described(pattern: Pattern) -> Iterator[str]:
    needs = [f"--set {slot.key}={shlex.quote(slot.example)}" for slot in pattern.slots if slot.key in pattern.needs]
    rows = {"": pattern.summary, "Use for": pattern.when_to_use, "Not for": pattern.not_for, "Needs": " ".join(needs)}
    width = max(40, min(shutil.get_terminal_size().columns, 100))
    yield f"{click.style(pattern.name, bold=True)}: {pattern.title}"
    for label, text in rows.items():
        lead = f"  {label:9}" if label else "  "
        yield from textwrap.wrap(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))


# The command that draws.


def _complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return [*map(CompletionItem, options.complete_name(ctx, param, typed))] or [CompletionItem(typed, type="file")]


@click.command()
@click.argument("subject", metavar="FILE|PATTERN|NAME", shell_complete=_complete)
@click.option(
    "--format",
    type=click.Choice(get_args(Format)),
    help="The kind of picture. By default the ending of the --output file decides, or else terminal.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, and not to standard output.",
)
@click.option("--width", type=click.IntRange(min=20), metavar="N", help="Columns to fit. By default the terminal's.")
@options.as_json
def draw(subject: str, format: Format | None, output: Path | None, width: int | None, as_json: bool) -> None:
    """Draw a graph, or a run's progress on it.

    Give a graph file, a built-in pattern or a run's name.
    """
    drawing = gatewright.draw(
        subject,
        format=format or (_format_of(output) if output else "terminal"),
        width=width or shutil.get_terminal_size(fallback=(100, 24)).columns,
        colour=wants_colour(sys.stdout) and not (output or as_json),
    )
    if output:
        output.write_text(drawing.text, encoding="utf-8")
    if as_json:
        print_json(drawing)
    elif not output:
        click.echo(drawing.text.encode(), nl=False)


def _format_of(output: Path) -> Format:
    if format := ENDINGS.get(output.suffix.lower()):
        return format
    raise GatewrightError(
        f"The ending of {output} names no format.", f"End it in one of {', '.join(ENDINGS)}, or give --format."
    )
