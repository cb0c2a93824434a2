"""The command that exports."""

from pathlib import Path

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import harmless, print_json


@click.command()
@options.name
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@options.as_json
def export(name: str, folder: Path | None, as_json: bool) -> None:
    """Write a run's notes and reports to a folder, by default NAME-export."""
    exported = gatewright.export(name, folder)
    if as_json:
        print_json(exported)
        return
    parts = [f"{exported.run_folder}/", exported.bundle, *exported.reports]
    click.echo(harmless("\n  ".join([f"Exported {exported.name} to {exported.folder}:", *parts])))
