"""Reaching the Temporal server, by the SDK's own conventions: TEMPORAL_* variables, or a profile in temporal.toml."""

import asyncio
import os
import socket
from datetime import timedelta
from functools import cache

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from gatewright.errors import GatewrightError

DEFAULT_ADDRESS = "localhost:7233"
PATIENCE = timedelta(seconds=5)  # for one call
REMEDY = (
    "Set TEMPORAL_ADDRESS, and TEMPORAL_NAMESPACE, TEMPORAL_API_KEY or TEMPORAL_TLS_* if your server needs them. "
    "To try it on one machine: temporal server start-dev"
)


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
    """Left to itself the SDK logs each retry on standard output, which is for JSON."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def require_server() -> None:
    asyncio.run(connect())


def reason(error: BaseException) -> str:
    """A transport error comes as a dump of nested structures, whose last message is the one that helps."""
    said = str(error).rpartition('message: "')[2].partition('"')[0]
    return said or "it did not answer in time"
