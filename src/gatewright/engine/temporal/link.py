"""The coordinator's connection to Temporal, as plain calls for the threads of its steps."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from gatewright.engine.temporal.connection import REMEDY, Unreachable, connect, reason
from gatewright.engine.temporal.workflow import ErrandWorkflow

T = TypeVar("T")
SHUTDOWN_SECONDS = 3


class Forgotten(Exception):
    """The server has no such workflow, or it has ended."""


class Link:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="temporal", daemon=True)
        self._thread.start()
        self._connecting = asyncio.Lock()
        self._client: Client | None = None
        self._hosts: dict[str, tuple[Worker, asyncio.Task[None]]] = {}

    def submit(self, queue: str, call: Callable[[Client], Awaitable[T]]) -> Future[T]:
        """From now on this process runs the workflows of that queue."""
        return asyncio.run_coroutine_threadsafe(self._call(queue, call), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _call(self, queue: str, call: Callable[[Client], Awaitable[T]]) -> T:
        async with self._connecting:
            client = self._client = self._client or await connect()
        if queue not in self._hosts or self._hosts[queue][1].done():
            # With no cache there is no sticky queue, on which a successor would have to wait for a dead process.
            host = Worker(client, task_queue=queue, workflows=[ErrandWorkflow], max_cached_workflows=0)
            self._hosts[queue] = host, asyncio.create_task(host.run())
        try:
            return await call(client)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise Forgotten from error
            address = client.service_client.config.target_host
            raise Unreachable(f"Temporal at {address} cannot be used: {reason(error)}", REMEDY) from error

    async def _shut_down(self) -> None:
        if endings := [asyncio.create_task(host.shutdown()) for host, _ in self._hosts.values()]:
            await asyncio.wait(endings, timeout=SHUTDOWN_SECONDS)
