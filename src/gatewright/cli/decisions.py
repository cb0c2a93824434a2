"""The command that prints a program's decisions."""

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import print_json


@click.command()
@options.name
@click.option("--json", is_flag=True, expose_value=False, help="Accepted, although the output is always JSON.")
def decisions(name: str) -> None:
    """Print a program's decisions, one JSON document a line."""
    for document in gatewright.get(name).decisions():
        print_json(document, one_line=True)
