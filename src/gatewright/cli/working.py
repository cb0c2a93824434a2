"""The command that lends a machine to runs."""

from typing import TYPE_CHECKING

import click

from gatewright.cli import options
from gatewright.cli.output import harmless, print_json

if TYPE_CHECKING:
    from gatewright.api.working import News


@click.command()
@click.option("--harness", "harnesses", multiple=True, metavar="H", help="Take only its agents, not all it can start.")
@click.option(
    "--agents", type=click.IntRange(0), default=2, metavar="N", help="At once, of each harness. By default 2."
)
@click.option("--checks", type=click.IntRange(0), default=1, metavar="N", help="At once. By default 1.")
@options.as_json
def worker(harnesses: tuple[str, ...], agents: int, checks: int, as_json: bool) -> None:
    """Run agents and checks for runs on other machines, through Temporal.

    Start it in a clone of the repository. Ctrl-C hands its work back, edits included.
    """
    from gatewright.api.working import work
    from gatewright.cli.signals import stopped_by_signals

    def tell(news: "News") -> None:
        about = f"{news.run} step {news.step}: " if news.run else ""
        print_json(news, one_line=True) if as_json else click.echo(harmless(f"{news.event:9}{about}{news.message}"))

    with stopped_by_signals() as stop:
        work(harnesses=harnesses, agents=agents, checks=checks, stop=stop, tell=tell)
