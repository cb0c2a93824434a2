"""This command keeps running, and turns labelled issues into pull requests."""

import sys
import time
from typing import Any

import click

from gatewright.cli import options
from gatewright.cli.output import FAILED, print_json, print_text, stopped_by_signals
from gatewright.text import harmless


@click.command()
@click.option("--label", default="gatewright", metavar="L", help="The label that starts a run. By default gatewright.")
@click.option(
    "--daily-usd",
    default="50",
    metavar="N",
    help="The dollars that all its runs may spend in a day, or 'unlimited'. By default 50.",
)
@click.option(
    "--budget-usd", metavar="N", help="The dollars that each run may spend, or 'unlimited'. By default as for `run`."
)
@click.option(
    "--parallel", type=click.IntRange(min=1), default=2, metavar="N", help="How many runs work at once. By default 2."
)
@click.option(
    "--gate",
    is_flag=True,
    help="Ask for your approval before every push. By default it asks only if the issue's author has no write access.",
)
@options.harness
@click.option("--onto", metavar="BRANCH", help="The branch to open pull requests against. By default the current one.")
@click.option(
    "--interval",
    type=click.IntRange(1, 86_400),
    default=60,
    metavar="SECONDS",
    help="The wait between looks at GitHub. By default 60.",
)
@click.option("--once", is_flag=True, help="Do what is due now, and exit.")
@options.as_json
def watch(budget_usd: str | None, once: bool, as_json: bool, **as_given: Any) -> None:
    """Turn labelled GitHub issues into pull requests, and follow them.

    An issue starts once someone with write access has added the label. Requested changes and failed CI go back to its
    builder. Questions wait in `gatewright inbox`. Ctrl-C stops the agents, and the next `watch` goes on from there.
    """
    from gatewright.api import watching

    def tell(news: watching.News) -> None:
        if as_json:
            print_json(news._asdict(), one_line=True)
            return
        about = " ".join(filter(None, [f"#{news.issue}" if news.issue else None, news.run]))
        text = harmless(": ".join(filter(None, [about, news.message])))
        print_text(f"{time.strftime('%H:%M:%S')}  {news.event:11}" + text.replace("\n", "\n" + " " * 21))

    with stopped_by_signals() as stop:
        went_well = watching.watch(limits=options.limits(budget_usd, ()), once=once, stop=stop, tell=tell, **as_given)
    sys.exit(FAILED if once and not went_well else 0)
