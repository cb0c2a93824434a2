"""The command that draws."""

import os
import shutil
import sys
from pathlib import Path
from typing import get_args

import click
from click.shell_completion import CompletionItem

import gatewright
from gatewright import GatewrightError
from gatewright.api.drawing import Format
from gatewright.cli import options
from gatewright.cli.output import print_json

ENDINGS: dict[str, Format] = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".txt": "terminal"}


def _complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[CompletionItem]:
    return [*map(CompletionItem, options.complete_name(ctx, param, typed))] or [CompletionItem(typed, type="file")]


@click.command()
@click.argument("subject", metavar="FILE|PATTERN|NAME", shell_complete=_complete)
@click.option("--format", type=click.Choice(get_args(Format)), help="By default what -o's ending says, or terminal.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option("--width", type=click.IntRange(min=20), metavar="N", help="Columns to fit. By default the terminal's.")
@options.as_json
def draw(subject: str, format: Format | None, output: Path | None, width: int | None, as_json: bool) -> None:
    """Draw a graph, or a run's progress on it."""
    on_screen = sys.stdout.isatty() and not (output or as_json)
    drawing = gatewright.draw(
        subject,
        format=format or (_format_of(output) if output else "terminal"),
        width=width or shutil.get_terminal_size(fallback=(100, 24)).columns,
        colour=on_screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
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
