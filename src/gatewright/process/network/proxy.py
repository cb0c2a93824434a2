"""This module serves one step's connections, on a thread of its own, until the step ends."""

import asyncio
import base64
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
from python_socks import ProxyError
from python_socks.async_.asyncio import Proxy as SocksProxy

from gatewright.process.network.hosts import AUTHORITY, PUBLIC_INDEXES, Address, Network, is_public

CHUNK = 262_144
CONNECT_SECONDS = 30
MOST_CONNECTIONS = 200  # each takes two of the engine's descriptors. Others wait their turn
MOST_REFUSALS = 8
NOT_PASSED_ON = (b"connection", b"host", b"keep-alive", b"proxy-authorization", b"proxy-connection")


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # If the other end is the user's proxy, and has yet to be told where to go: the headers that it needs.
    proxy_headers: list[tuple[bytes, bytes]] | None = None


class Proxy:
    def __init__(self, network: Network, listeners: Sequence[socket.socket], env: Mapping[str, str]) -> None:
        """`env` has the user's own proxy variables."""
        self.refused: dict[str, None] = {}  # in order, as `hosts` would have them
        self._network = network
        self._env = env
        self._turns = asyncio.Semaphore(MOST_CONNECTIONS)
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._run(listeners)], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    async def _run(self, listeners: Sequence[socket.socket]) -> None:
        async with asyncio.TaskGroup() as group:
            accepting = [group.create_task(self._accept(listener)) for listener in listeners]
            await self._closing.wait()
            for task in accepting:
                task.cancel()
        await asyncio.sleep(0)  # an aborted connection is closed in the loop's next turn

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        destination = self._network.listeners[listener.getsockname()[:2]]
        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    client, _ = await self._loop.sock_accept(listener)
                except OSError:  # the engine is out of descriptors for now
                    await asyncio.sleep(0.1)
                    continue
                await self._turns.acquire()
                group.create_task(self._serve(client, destination))

    async def _serve(self, client: socket.socket, destination: Address | None) -> None:
        with suppress(OSError, ValueError, EOFError, h11.ProtocolError):
            async with AsyncExitStack() as stack:
                stack.callback(self._turns.release)
                step = Connection(*await asyncio.open_connection(sock=client))
                await stack.enter_async_context(_closing(step))
                if destination is None:
                    await self._answer(step)
                    return
                far = await directly([destination.host], destination.port)
                await stack.enter_async_context(_closing(far))
                await asyncio.gather(_relay(step, far), _relay(far, step))

    async def _answer(self, step: Connection) -> None:
        parser = h11.Connection(h11.SERVER)
        request = await _next_event(parser, step)
        if not isinstance(request, h11.Request):
            return None
        if not (address := _address_of(request)):
            return _decline(step, 400, "A proxy needs a full address")
        is_tunnel = request.method == b"CONNECT"
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                far = await dial(self._network, address, "https" if is_tunnel else "http", self._env)
        except ConnectionRefused:
            if len(self.refused) < MOST_REFUSALS:
                self.refused[str(address)] = None
            return _decline(
                step, 403, f"The sandbox refused {address}. A person can add it to `hosts` in gatewright.toml"
            )
        except (OSError, ValueError) as error:
            return _decline(step, 502, f"Could not connect to {address} ({type(error).__name__})")
        async with _closing(far):
            if is_tunnel:
                await _tunnel(step, parser.trailing_data[0], address, far)
            else:
                await _forward(step, parser, request, far)
        return None


@asynccontextmanager
async def _closing(connection: Connection) -> AsyncIterator[None]:
    """Send what is left before closing, unless the step has ended or the connection has failed."""
    try:
        yield
        connection.writer.close()
        await connection.writer.wait_closed()
    finally:
        connection.writer.transport.abort()


def _address_of(request: h11.Request) -> Address | None:
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        found, usual_port = AUTHORITY.fullmatch(target), 443
    else:
        url = urlsplit(target)
        found, usual_port = AUTHORITY.fullmatch(url.netloc) if url.scheme == "http" else None, 80
    port = int(found[2] or usual_port) if found else 0
    return Address.of(found[1], port) if found and 0 < port < 2**16 else None


async def _tunnel(step: Connection, early_data: bytes, address: Address, far: Connection) -> None:
    if far.proxy_headers is not None:
        headers = [(b"Host", address.authority.encode()), *far.proxy_headers]
        asking = h11.Connection(h11.CLIENT)
        far.writer.write(asking.send(h11.Request(method="CONNECT", target=address.authority, headers=headers)))
        answer = await _next_event(asking, far)
        if not (isinstance(answer, h11.Response) and answer.status_code == 200):
            status = getattr(answer, "status_code", "nothing")
            return _decline(step, 502, f"Could not connect to {address}: your own proxy answered {status}")
        step.writer.write(b"HTTP/1.1 200 Connected\r\n\r\n" + asking.trailing_data[0])
    else:
        step.writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    far.writer.write(early_data)
    await asyncio.gather(_relay(step, far), _relay(far, step))
    return None


async def _forward(step: Connection, parser: h11.Connection, request: h11.Request, far: Connection) -> None:
    """Pass on this one request. A second on the same connection could be for another host, so there is none."""
    url = urlsplit(request.target)
    path = (url.path or b"/") + (b"?" + url.query if url.query else b"")
    headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in NOT_PASSED_ON]
    headers = [(b"Host", url.netloc), *headers, (b"Connection", b"close"), *(far.proxy_headers or ())]
    sending = h11.Connection(h11.CLIENT)
    target = path if far.proxy_headers is None else request.target
    far.writer.write(sending.send(h11.Request(method=request.method, target=target, headers=headers)))

    async def send_body() -> None:
        with suppress(OSError, h11.ProtocolError):
            while isinstance(event := await _next_event(parser, step), h11.Data | h11.EndOfMessage):
                far.writer.write(sending.send(event))
                await far.writer.drain()

    body = asyncio.create_task(send_body())
    try:
        await _relay(far, step)
    finally:
        body.cancel()


async def _next_event(parser: h11.Connection, source: Connection) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await source.reader.read(CHUNK))
    return event


async def _relay(source: Connection, sink: Connection) -> None:
    try:
        while data := await source.reader.read(CHUNK):
            sink.writer.write(data)
            await sink.writer.drain()
        if sink.writer.can_write_eof():
            sink.writer.write_eof()
        else:
            sink.writer.close()
    except OSError:
        # The other direction would otherwise wait for ever on a peer that has not heard of it.
        source.writer.transport.abort()
        sink.writer.transport.abort()


def _decline(step: Connection, status: int, reason: str) -> None:
    """Refuse a connection.

    The reason is in the status line too, since that is all that a client shows of a failed CONNECT.
    """
    headers = f"Content-Type: text/plain\r\nContent-Length: {len(reason) + 1}\r\nConnection: close"
    step.writer.write(f"HTTP/1.1 {status} {reason}\r\n{headers}\r\n\r\n{reason}\n".encode())


# Making a step's connections outwards, through the user's own proxy if there is one


class ConnectionRefused(Exception):
    """The step may not reach that address."""


async def dial(network: Network, address: Address, scheme: str, env: Mapping[str, str]) -> Connection:
    """Connect to the address, if the step may. `env` has the user's own proxy variables."""
    proxy = _users_proxy(address, scheme, env, network.proxy)
    if network.lists(address):
        targets = [address.host]
    elif network.any_public:
        targets = await public_addresses(address, is_proxied=proxy is not None)
    else:
        raise ConnectionRefused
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
    raise ConnectionRefused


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
