"""Makes a step's connections outwards, through the user's own proxy if there is one."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from python_socks import ProxyError
from python_socks.async_.asyncio import Proxy as SocksProxy

from gatewright.agents.network.hosts import PUBLIC_INDEXES, Address, Network, is_public


class Refused(Exception):
    """The step may not reach that address."""


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # If the other end is the user's proxy, and has yet to be told where to go: the headers that it needs.
    proxy_headers: list[tuple[bytes, bytes]] | None = None


async def dial(network: Network, address: Address, scheme: str, env: Mapping[str, str]) -> Connection:
    """Connect to the address, if the step may. `env` has the user's own proxy variables."""
    proxy = _users_proxy(address, scheme, env, network.proxy)
    if network.lists(address):
        targets = [address.host]
    elif network.any_public:
        targets = await public_addresses(address, is_proxied=proxy is not None)
    else:
        raise Refused
    if proxy is None:
        return await directly(targets, address.port)
    if proxy.scheme.startswith("socks"):
        return await _through_socks(proxy, address)
    is_secure = proxy.scheme == "https"
    context = ssl.create_default_context() if is_secure else None
    reader, writer = await asyncio.open_connection(
        proxy.hostname, proxy.port or (443 if is_secure else 80), ssl=context
    )
    login = base64.b64encode(f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode())
    return Connection(reader, writer, [(b"Proxy-Authorization", b"Basic " + login)] if proxy.username else [])


async def public_addresses(address: Address, *, is_proxied: bool) -> list[str]:
    """Resolve a name once. Those very addresses are then dialled, since a second answer could be a private one."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if is_proxied and "." in address.host:  # behind a company's proxy, only that can resolve a public name
            return []
        raise
    if public := [str(each[4][0]) for each in found if is_public(str(each[4][0]))]:
        return public
    raise Refused


async def directly(hosts: list[str], port: int) -> Connection:
    for host in hosts[:-1]:
        try:
            return Connection(*await asyncio.wait_for(asyncio.open_connection(host, port), 5))
        except OSError:
            continue
    return Connection(*await asyncio.open_connection(hosts[-1], port, happy_eyeballs_delay=0.25))


async def _through_socks(proxy: SplitResult, address: Address) -> Connection:
    url = proxy._replace(scheme="socks4" if "4" in proxy.scheme else "socks5").geturl()
    try:
        connected = await SocksProxy.from_url(url, rdns=True).connect(*address)
    except ProxyError as error:
        raise ConnectionError(error) from None
    return Connection(*await asyncio.open_connection(sock=connected))


def _users_proxy(address: Address, scheme: str, env: Mapping[str, str], from_settings: str) -> SplitResult | None:
    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    url = variable(f"{scheme}_proxy") or variable("all_proxy")
    url = url or (from_settings if address.host in PUBLIC_INDEXES else "")  # a company's own mirror needs none
    is_bypassed = proxy_bypass_environment(address.authority, {"no": variable("no_proxy")})
    if not url or is_bypassed or address.host == "localhost":
        return None
    return urlsplit(url if "://" in url else f"http://{url}")
