"""`gatewright worker` takes steps from the queues of its harnesses and of checks, until it is stopped."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from gatewright.core.limits import SpendingAllowance
from gatewright.errors import GatewrightError
from gatewright.repo.git import limit_git, seconds_in_step
from gatewright.text import printable
from gatewright.workers.git_transfer import Clone, GitTransfer
from gatewright.workers.protocol import StepReference, is_within
from gatewright.workers.running_step import RunningStep, salvage
from gatewright.workers.temporal import ACTIVITY, ALLOWANCE_MEMO, PATIENCE, REFUSED, REMEDY, connect, reason

T = TypeVar("T")
Tell = Callable[[str, StepReference | None, str], None]  # what happened, to which step, and in what words
STOP_SECONDS = 0.1
HEARTBEAT_SECONDS = 0.5
LOOK_SECONDS = 1.0
GRACE_SECONDS = 5.0  # for a coordinator that is alive to allow more
MARGIN = 0.8  # of the lease, so that the agent is gone before its work is dispatched elsewhere


class Lease:
    def __init__(self, running: RunningStep) -> None:
        self.seconds = MARGIN * running.reference.lease_seconds
        self._running = running
        self._confirmed = asyncio.Event()
        self._seen_at = self._covered_at = time.monotonic()
        self._is_over = False
        self._allowance: SpendingAllowance = {}

    async def keep(self) -> None:
        """Send heartbeats until this is cancelled."""
        await asyncio.gather(self._beat(), self._watch())

    async def confirm(self) -> bool:
        """Return whether the step is still this worker's.

        A worker that wakes from a freeze may be handed a step that was given up long ago.
        """
        while not (self._confirmed.is_set() or self.must_stop):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._confirmed.wait(), HEARTBEAT_SECONDS)
        return not self.must_stop

    @property
    def must_stop(self) -> bool:
        now = time.monotonic()
        if is_within(self._allowance, self._running.usage):
            self._covered_at = now
        return self._is_over or now - self._seen_at > self.seconds or now - self._covered_at > GRACE_SECONDS

    async def _beat(self) -> None:
        while True:
            activity.heartbeat(self._running.news)
            await asyncio.sleep(HEARTBEAT_SECONDS / 2)

    async def _watch(self) -> None:
        while not self._is_over:
            await asyncio.sleep(LOOK_SECONDS if self._confirmed.is_set() else 0.02)
            try:
                await self._look()
            except RPCError as error:
                self._is_over = error.status == RPCStatusCode.NOT_FOUND

    async def _look(self) -> None:
        info, asked_at = activity.info(), time.monotonic()
        handle = activity.client().get_workflow_handle(self._running.reference.id, run_id=info.workflow_run_id)
        description = await handle.describe(rpc_timeout=PATIENCE)
        pending = description.raw_description.pending_activities
        self._is_over = description.status != WorkflowExecutionStatus.RUNNING or not pending
        if pending and pending[0].heartbeat_details.payloads:
            self._seen_at = asked_at
            self._confirmed.set()
        if (allowance := await description.memo_value(ALLOWANCE_MEMO, {})) != self._allowance:
            self._allowance, self._covered_at = allowance, time.monotonic()


class WorkerService:
    def __init__(self, clone: Clone, remote: str, tell: Tell) -> None:
        self._clone = clone
        self._remote = remote
        self._tell = tell

    async def serve(self, slots: Mapping[str, int], stop: threading.Event) -> None:
        """`slots` says how many steps of each queue may run at once."""
        client = await connect()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(sum(slots.values())))
        with limit_git(should_stop=stop.is_set):  # `to_thread` takes the limits along
            await asyncio.to_thread(self._salvage)
        workers = [
            Worker(
                client,
                task_queue=queue,
                activities=[self.run_step],
                max_concurrent_activities=most,
                max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
                # Each poll that a frozen worker has open swallows a step for the length of a lease.
                activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            )
            for queue, most in slots.items()
        ]
        self._tell("ready", None, f"{client.identity} takes steps from {', '.join(slots)}")
        await _run_until(workers, stop)

    @activity.defn(name=ACTIVITY)
    async def run_step(self, reference: StepReference) -> str:
        with RunningStep(self._clone, self._remote, reference) as running:
            lease = Lease(running)
            keeping = asyncio.create_task(lease.keep())
            try:
                return await self._run(running, lease)
            except ApplicationError as error:
                self._tell("failed", reference, error.message)
                # With what was spent since the last heartbeat.
                raise ApplicationError(error.message, running.news, type=error.type, non_retryable=True) from None
            finally:
                keeping.cancel()

    async def _run(self, running: RunningStep, lease: Lease) -> str:
        stop = threading.Event()
        with limit_git(should_stop=stop.is_set):
            remote_step, context = await _attended(asyncio.to_thread(running.accept), lease, stop, failure=REFUSED)
        context.stop, context.lease_seconds = stop, lease.seconds
        if not await _attended(lease.confirm(), lease, stop):
            stop.set()  # the step then says that it was abandoned
        self._tell("started", running.reference, context.node)
        with limit_git(seconds_in_step(context.timeout), stop.is_set):
            payload = await _attended(asyncio.to_thread(running.perform, remote_step, context), lease, stop)
        self._tell("stopped" if stop.is_set() else "finished", running.reference, context.node)
        return payload

    def _salvage(self) -> None:
        for reference in salvage(
            self._clone, self._remote, lambda reference, error: self._tell("failed", reference, str(error))
        ):
            self._tell("salvaged", reference, f"its edits are at {GitTransfer.ref(reference.return_address)}")


async def _run_until(workers: Sequence[Worker], stop: threading.Event) -> None:
    """Run the workers until `stop` is set.

    All of them end together, also when the SDK gives one up, as it does when its key has expired.
    """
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
    """Run the work in a thread.

    A cancellation only sets `stop`: the work has to end by itself, so that what it did is kept.
    """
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
