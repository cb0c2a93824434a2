"""This command keeps running, and turns labelled issues into pull requests."""

import sys
import time
from typing import Any

import click

from gatewright.cli import options
from gatewright.cli.output import FAILED, print_json, print_text, stopped_by_signals
from gatewright.text import harmless


@click.command()
@click.option("--label", default="gatewright", metavar="L", help="By default, gatewright.")
@click.option("--daily-usd", default="50", metavar="N", help="For all runs in a day, or 'unlimited'. By default 50.")
@click.option("--budget-usd", metavar="N", help="For each run, or 'unlimited'.")
@click.option("--parallel", type=click.IntRange(min=1), default=2, metavar="N", help="Runs at once. By default 2.")
@click.option("--gate", is_flag=True, help="Ask before anything is pushed, and not only for a stranger's issue.")
@click.option("--harness", metavar="H", help="claude, codex, gemini, opencode, or a name from [harnesses].")
@click.option("--onto", metavar="BRANCH", help="Open pull requests against this branch, not the current one.")
@click.option("--interval", type=click.IntRange(1, 86_400), default=60, metavar="SECONDS", help="By default 60.")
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
