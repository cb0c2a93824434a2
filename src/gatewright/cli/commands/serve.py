"""These commands keep running: they serve the web inbox, serve a coding agent, or are a worker."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gatewright.api.access import PORT, Access, Location
from gatewright.cli import options
from gatewright.cli.output import print_json
from gatewright.text import harmless

if TYPE_CHECKING:
    from gatewright.api.worker import News


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"The port to listen on, or 0 for any free one. By default {PORT}.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    help="The address to listen on. By default 127.0.0.1, which only this machine can reach.",
)
@click.option(
    "--allow-host",
    "tunnels",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name, such as a tunnel's. Repeatable.",
)
@click.option("--rotate-token", is_flag=True, help="Replace the link's token, which signs every browser out, and exit.")
@options.as_json
def ui(port: int | None, host: str | None, tunnels: tuple[str, ...], rotate_token: bool, as_json: bool) -> None:
    """Watch runs, review changes and answer questions in a browser.

    It prints a link with a secret token, and serves until Ctrl-C. Whoever has the link can decide in your name.
    """
    from gatewright.web.guard import Addresses
    from gatewright.web.server import listen, serve

    def announce(words: str, port: int, token: str) -> None:
        link, *others = addresses.links(port, token)
        if as_json:
            print_json({"url": link, "tunnels": others}, one_line=True)
        else:
            click.echo("\n".join([words, "", *(f"  {each}" for each in (link, *others)), ""]))
            click.echo("Whoever has a link can decide in your name.")

    access = Access()
    usual = access.last_location() if rotate_token else Location()
    host, port = usual.host if host is None else host, usual.port if port is None else port
    addresses = Addresses.read(host, tunnels or usual.tunnels)
    if rotate_token:
        announce("The old token no longer works. The new one is in this link:", port, access.rotate())
        return
    with listen(host, port) as listener:
        if not addresses.is_loopback:
            click.echo("Warning: this is plain HTTP, so others on the network can read the token.", err=True)
        port = listener.getsockname()[1]
        access.remember(Location(host, port, tunnels))
        announce(f"The inbox of {access.root}, until Ctrl-C:", port, access.token())
        serve(listener, access, addresses)


@click.command()
@click.option("--plugin", is_flag=True, help="Print the folder of the plugin that sets this up, and exit.")
def mcp(plugin: bool) -> None:
    """Let your coding agent start and follow runs, as an MCP server.

    The agent starts this command itself. It cannot approve, answer or land. To set it up:

    \b
      claude plugin marketplace add "$(gatewright mcp --plugin)"
      claude plugin install gatewright@gatewright

    \b
      codex plugin marketplace add "$(gatewright mcp --plugin)"
      codex plugin add gatewright@gatewright
    """
    from gatewright.mcp import PLUGIN, require_sdk

    require_sdk()
    if plugin:
        click.echo(PLUGIN)
        return
    from gatewright.mcp.server import serve

    if sys.stdin.isatty():
        click.echo("This waits for an MCP client on standard input. To set one up: gatewright mcp --help", err=True)
    serve(Path.cwd())


# The command that lends a machine to runs.


@click.command()
@click.option(
    "--harness",
    "harnesses",
    multiple=True,
    metavar="H",
    help="Run agents only with this harness. Repeatable. By default every harness that can start here.",
)
@click.option(
    "--agents",
    type=click.IntRange(0),
    default=2,
    metavar="N",
    help="How many agents of each harness run at once. By default 2.",
)
@click.option(
    "--checks", type=click.IntRange(0), default=1, metavar="N", help="How many checks run at once. By default 1."
)
@options.as_json
def worker(harnesses: tuple[str, ...], agents: int, checks: int, as_json: bool) -> None:
    """Run agents and checks for runs on other machines, through Temporal.

    Start it in a clone of the repository. Ctrl-C hands its work back, edits included.
    """
    from gatewright.api.worker import work
    from gatewright.cli.output import stopped_by_signals

    def tell(news: "News") -> None:
        about = f"{news.run} step {news.step}: " if news.run else ""
        print_json(news, one_line=True) if as_json else click.echo(harmless(f"{news.event:9}{about}{news.message}"))

    with stopped_by_signals() as stop:
        work(harnesses=harnesses, agents=agents, checks=checks, stop=stop, tell=tell)
