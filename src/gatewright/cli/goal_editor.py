"""This module has a person write a goal in their editor, and keeps what they wrote until a run has it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

import click

from gatewright import GatewrightError


@contextmanager
def written_goal(*, keep: bool) -> Iterator[Path]:
    """Yield the file that the person has written. It stays if the block raises an error, or with `keep`."""
    descriptor, name = tempfile.mkstemp(prefix="gatewright-goal-", suffix=".md")
    os.close(descriptor)
    file, is_used = Path(name), False
    try:
        _edit(file)
        if _is_blank(file):
            raise GatewrightError("No goal was written, so nothing was started.", "Save the file before you close it.")
        yield file
        is_used = not keep
    finally:
        if is_used or _is_blank(file):
            file.unlink(missing_ok=True)
        else:
            click.echo(f"Your goal is kept. To start from it, add: --goal-file {quote(name)}", err=True)


def _edit(file: Path) -> None:
    # The file starts empty. Advice in it would have to be removed again, and a line with # may be a heading.
    click.echo("Write the goal in your editor, save it, and close it.", err=True)
    try:
        click.edit(filename=str(file))
    except click.ClickException as error:
        raise GatewrightError(f"{error.message}.", "Set VISUAL or EDITOR to an editor that works.") from None


def _is_blank(file: Path) -> bool:
    return not (file.is_file() and file.read_bytes().strip())
