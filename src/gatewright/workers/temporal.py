"""This module reaches the Temporal server by the SDK's own conventions: TEMPORAL_* variables, or temporal.toml."""

import asyncio
import os
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from datetime import timedelta
from functools import cache
from typing import TypeVar

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from gatewright.core.limits import SpendingAllowance
from gatewright.errors import GatewrightError
from gatewright.workers.protocol import StepReference

DEFAULT_ADDRESS = "localhost:7233"
PATIENCE = timedelta(seconds=5)  # for one call
REMEDY = (
    "Set TEMPORAL_ADDRESS, and TEMPORAL_NAMESPACE, TEMPORAL_API_KEY or TEMPORAL_TLS_* if your server needs them. "
    "To try it on one machine: temporal server start-dev"
)
# Steps that are under way during an upgrade are stored under these names, so the names stay.
ACTIVITY = "gatewright-errand"
ALLOWANCE_MEMO = "leeway"
REFUSED = "Refused"  # the type of a failure after which nothing had been run
LONGEST = timedelta(days=30)  # Temporal wants a bound. The real ones are the step's own
T = TypeVar("T")
SHUTDOWN_SECONDS = 3


class Unreachable(GatewrightError):
    pass


async def connect() -> Client:
    try:
        settings = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise GatewrightError(f"The settings for Temporal cannot be read: {error}", REMEDY) from error
    address = settings.setdefault("target_host", DEFAULT_ADDRESS)
    try:
        async with asyncio.timeout(2 * PATIENCE.total_seconds()):
            client = await Client.connect(
                **settings, identity=f"{os.getpid()}@{socket.gethostname()}", runtime=_runtime()
            )
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
    except Exception as error:  # the SDK's bridge raises plain ones
        raise Unreachable(f"Temporal at {address} cannot be used: {reason(error)}", REMEDY) from error
    return client


@cache
def _runtime() -> Runtime:
    """Return a runtime that logs nothing.

    Left to itself the SDK logs each retry on standard output, which is for JSON.
    """
    return Runtime(telemetry=TelemetryConfig(logging=None))


def require_server() -> None:
    asyncio.run(connect())


def reason(error: BaseException) -> str:
    """Return an error's cause.

    A transport error comes as a dump of nested structures, whose last message is the one that helps.
    """
    said = str(error).rpartition('message: "')[2].partition('"')[0]
    return said or "it did not answer in time"


# The workflow
#
# The coordinator runs one for each remote step. It decides nothing, so Temporal's history is disposable.


@workflow.defn(name="gatewright-errand", sandboxed=False)
class RemoteStepWorkflow:
    @workflow.run
    async def run(self, reference: StepReference) -> str:
        """Run the step's activity, and return the commit that holds the result."""
        payload: str = await workflow.execute_activity(
            ACTIVITY,
            reference,
            result_type=str,
            task_queue=reference.queue,
            schedule_to_start_timeout=timedelta(seconds=reference.wait_seconds),
            start_to_close_timeout=LONGEST,
            heartbeat_timeout=timedelta(seconds=reference.lease_seconds),
            retry_policy=RetryPolicy(maximum_attempts=1),  # another attempt costs money, so only the core grants one
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return payload

    @workflow.signal
    def allow(self, allowance: SpendingAllowance) -> None:
        """Store the allowance in the memo, where the worker can read it even when the coordinator is gone."""
        workflow.upsert_memo({ALLOWANCE_MEMO: allowance})


# The coordinator's connection to Temporal, as plain calls for the threads of its steps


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
        """Run a call on the connection's thread. From now on this process runs the workflows of that queue."""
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
            host = Worker(client, task_queue=queue, workflows=[RemoteStepWorkflow], max_cached_workflows=0)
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
