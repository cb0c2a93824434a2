"""The command that serves the web inbox."""

import click

from gatewright.api.access import PORT, Access
from gatewright.cli import options
from gatewright.cli.output import print_json


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=PORT, metavar="N", help=f"By default {PORT}; 0 for any.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Listen here, and not only on loopback.")
@click.option("--allow-host", "tunnels", multiple=True, metavar="NAME", help="Also answer to this name of a tunnel.")
@click.option("--rotate-token", is_flag=True, help="Replace the token, sign every browser out, and serve nothing.")
@options.as_json
def ui(port: int, host: str, tunnels: tuple[str, ...], rotate_token: bool, as_json: bool) -> None:
    """Watch runs, review changes and answer questions in a browser."""
    from gatewright.web.addresses import Addresses
    from gatewright.web.server import listen, serve

    def announce(words: str, port: int, token: str) -> None:
        link, *others = addresses.links(port, token)
        if as_json:
            print_json({"url": link, "tunnels": others}, one_line=True)
        else:
            click.echo("\n".join([words, "", *(f"  {each}" for each in (link, *others)), ""]))
            click.echo("Whoever has a link can decide in your name.")

    access, addresses = Access(), Addresses.read(host, tunnels)
    if rotate_token:
        announce("The old token no longer works. The new one is in this link:", port, access.rotate())
        return
    with listen(host, port) as listener:
        if not addresses.is_loopback:
            click.echo("Warning: this is plain HTTP, so others on the network can read the token.", err=True)
        announce(f"The inbox of {access.root}, until Ctrl-C:", listener.getsockname()[1], access.token())
        serve(listener, access, addresses)
