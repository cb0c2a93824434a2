"""Serves one step's connections, on a thread of its own, until the step ends."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

import h11

from gatewright.agents.network import dialling
from gatewright.agents.network.dialling import Connection, Refused
from gatewright.agents.network.hosts import AUTHORITY, Address, Network

CHUNK = 262_144
CONNECT_SECONDS = 30
MOST_CONNECTIONS = 200  # each takes two of the engine's descriptors. Others wait their turn
MOST_REFUSALS = 8
NOT_PASSED_ON = (b"connection", b"host", b"keep-alive", b"proxy-authorization", b"proxy-connection")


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
                far = await dialling.directly([destination.host], destination.port)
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
                far = await dialling.dial(self._network, address, "https" if is_tunnel else "http", self._env)
        except Refused:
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
    """The reason is in the status line too, since that is all that a client shows of a failed CONNECT."""
    headers = f"Content-Type: text/plain\r\nContent-Length: {len(reason) + 1}\r\nConnection: close"
    step.writer.write(f"HTTP/1.1 {status} {reason}\r\n{headers}\r\n\r\n{reason}\n".encode())
