"""These are the arguments and options that several commands share."""

from collections.abc import Iterable
from pathlib import Path

import click

from gatewright import GatewrightError


def complete_name(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from gatewright.views import listing

    try:
        return [name for name in listing.names(Path()) if name.startswith(typed)]
    except GatewrightError:
        return []


name = click.argument("name", shell_complete=complete_name)
any_name = click.argument("name", required=False, shell_complete=complete_name)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and never ask anything.")
no_resume = click.option("--no-resume", is_flag=True, help="Only record the decision.")
detach = click.option("--detach", is_flag=True, help="Go on in the background.")
question = click.option("--question", metavar="ID", help="Refuse unless this is the open question.")
commit = click.option("--commit", metavar="SHA", help="Refuse unless this is still the candidate.")
note = click.option("-m", "--message", default="", metavar="TEXT", help="A note for the agents.")
message = click.option("-m", "--message", required=True, metavar="TEXT", help="What the builder should do.")
budget_usd = click.option("--budget-usd", metavar="N", help="The total in dollars, or 'unlimited'.")
limit = click.option(
    "--limit",
    multiple=True,
    metavar="KEY=N",
    help="The total of usd, dispatches, minutes, tokens, turns or rounds; "
    "or parallel, dispatch_minutes, silence_minutes or snapshot_mb. A program has more, such as task_usd.",
)


def pairs(option: str, given: Iterable[str]) -> dict[str, str]:
    found = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise GatewrightError(f"{option} {pair} is not a key with a value.", f"Write it as {option} KEY=VALUE.")
        found[key] = value
    return found


def limits(budget: str | None, given: Iterable[str]) -> dict[str, str]:
    return pairs("--limit", given) | ({} if budget is None else {"usd": budget})
