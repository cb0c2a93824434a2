"""`gatewright worker`: takes errands from the queues of its harnesses, and from that of checks, until it is stopped."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from gatewright.engine.candidates import printable
from gatewright.engine.temporal.connection import REMEDY, connect, reason
from gatewright.engine.temporal.errands import Ticket
from gatewright.engine.temporal.lease import HEARTBEAT_SECONDS, Lease
from gatewright.engine.temporal.outpost import Commission, salvage
from gatewright.engine.temporal.workflow import ACTIVITY, REFUSED
from gatewright.errors import GatewrightError
from gatewright.repo.git_limits import limit_git, seconds_in_step
from gatewright.repo.parcels import Clone, Post

T = TypeVar("T")
Tell = Callable[[str, Ticket | None, str], None]  # what happened, to which errand, and in what words
STOP_SECONDS = 0.1


class Service:
    def __init__(self, clone: Clone, remote: str, tell: Tell) -> None:
        self._clone = clone
        self._remote = remote
        self._tell = tell

    async def serve(self, slots: Mapping[str, int], stop: threading.Event) -> None:
        """`slots` says how many errands of each queue may run at once."""
        client = await connect()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(sum(slots.values())))
        with limit_git(should_stop=stop.is_set):  # `to_thread` takes the limits along
            await asyncio.to_thread(self._salvage)
        workers = [
            Worker(
                client,
                task_queue=queue,
                activities=[self.run_errand],
                max_concurrent_activities=most,
                max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
                # Each poll that a frozen worker has open swallows an errand for the length of a lease.
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            )
            for queue, most in slots.items()
        ]
        self._tell("ready", None, f"{client.identity} takes errands from {', '.join(slots)}")
        await _run_until(workers, stop)

    @activity.defn(name=ACTIVITY)
    async def run_errand(self, ticket: Ticket) -> str:
        with Commission(self._clone, self._remote, ticket) as commission:
            lease = Lease(commission)
            keeping = asyncio.create_task(lease.keep())
            try:
                return await self._run(commission, lease)
            except ApplicationError as error:
                self._tell("failed", ticket, error.message)
                # With what was spent since the last heartbeat.
                raise ApplicationError(error.message, commission.news, type=error.type, non_retryable=True) from None
            finally:
                keeping.cancel()

    async def _run(self, commission: Commission, lease: Lease) -> str:
        stop = threading.Event()
        with limit_git(should_stop=stop.is_set):
            errand, order = await _attended(asyncio.to_thread(commission.accept), lease, stop, failure=REFUSED)
        order.stop, order.lease = stop, lease.seconds
        if not await _attended(lease.confirm(), lease, stop):
            stop.set()  # the step then says that it was abandoned
        self._tell("started", commission.ticket, order.node)
        with limit_git(seconds_in_step(order.timeout), stop.is_set):
            parcel = await _attended(asyncio.to_thread(commission.perform, errand, order), lease, stop)
        self._tell("stopped" if stop.is_set() else "finished", commission.ticket, order.node)
        return parcel

    def _salvage(self) -> None:
        for ticket in salvage(
            self._clone, self._remote, lambda ticket, error: self._tell("failed", ticket, str(error))
        ):
            self._tell("salvaged", ticket, f"its edits are at {Post.ref(ticket.return_address)}")


async def _run_until(workers: Sequence[Worker], stop: threading.Event) -> None:
    """All of them end together, also when the SDK gives one up, as it does when its key has expired."""
    runs = [asyncio.create_task(worker.run()) for worker in workers]
    while not (stop.is_set() or any(run.done() for run in runs)):
        await asyncio.sleep(STOP_SECONDS)
    shutdowns = [asyncio.create_task(worker.shutdown()) for worker in workers]
    endings = await asyncio.gather(*runs, return_exceptions=True)
    for shutdown in shutdowns:
        shutdown.cancel()  # that of a worker which never got going would wait for ever
    for error in filter(None, endings):
        raise GatewrightError(f"Temporal no longer serves this worker: {reason(error.__cause__ or error)}", REMEDY)


async def _attended(work: Awaitable[T], lease: Lease, stop: threading.Event, failure: str | None = None) -> T:
    """A cancellation only sets `stop`: the work has to end by itself, so that what it did is kept."""
    task = asyncio.ensure_future(work)
    while not task.done():
        if lease.must_stop or activity.is_cancelled():
            stop.set()
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task], timeout=STOP_SECONDS)
    try:
        return task.result()
    except (GatewrightError, OSError) as error:
        raise ApplicationError(printable([str(error)])[0], type=failure, non_retryable=True) from None
