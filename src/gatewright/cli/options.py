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
no_resume = click.option(
    "--no-resume", is_flag=True, help="Only record the decision. By default the run then goes on in this terminal."
)
detach = click.option("--detach", is_flag=True, help="Have the run go on in the background, and return at once.")
question = click.option(
    "--question", metavar="ID", help="The question to answer, such as q1. By default the only one that is open."
)
commit = click.option("--commit", metavar="SHA", help="Refuse to answer if the run's work is no longer at this commit.")
note = click.option("-m", "--message", default="", metavar="TEXT", help="A note for the agents.")
message = click.option("-m", "--message", required=True, metavar="TEXT", help="What the builder should do.")
harness = click.option(
    "--harness",
    metavar="H",
    help="The coding agent to use: claude, codex, gemini, opencode, or a name under [harnesses] in gatewright.toml. "
    "By default the one that gatewright.toml or the graph names, or else the first of those four on PATH.",
)
test = click.option(
    "--test",
    metavar="CMD",
    help="The test command, which must pass. By default `test` in gatewright.toml, or else the one that is detected.",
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
