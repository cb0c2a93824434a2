"""The coordinator follows one errand through Temporal until it ends, or its worker is given up for lost."""

import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from temporalio import exceptions
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy

from gatewright.core import limits
from gatewright.core.events import Metered, Report
from gatewright.core.leeway import Leeway, renewed
from gatewright.core.reply import Usage
from gatewright.engine.order import Order
from gatewright.engine.temporal.connection import PATIENCE, Unreachable
from gatewright.engine.temporal.errands import Ticket
from gatewright.engine.temporal.link import Forgotten, Link
from gatewright.engine.temporal.workflow import LEEWAY, REFUSED, ErrandWorkflow

T = TypeVar("T")
POLL_SECONDS = 0.5
OUTAGE_SECONDS = 300  # after which the engine stops, and leaves the step for `resume`


@dataclass(frozen=True)
class Ending:
    parcel: str | None = None  # with the result
    obstacle: str = ""  # why no worker would run it
    failure: str = ""  # why the worker that ran it has sent no result
    has_begun: bool = True  # or may have


class Follower:
    def __init__(self, link: Link, order: Order, ticket: Ticket, usage: Usage) -> None:
        self.usage = usage
        self._link = link
        self._order = order
        self._ticket = ticket
        self._queue = ticket.home_queue
        self._relayed: dict[type, Report] = {}
        self._leeway: Leeway | None = None  # what an earlier engine allowed is not known
        self.worker = "Its worker"
        self._has_begun = self._is_cancelled = False

    def connect(self) -> None:
        self._link.submit(self._queue, _nothing).result()

    def follow(self, *, is_started: bool) -> Ending:
        ended: Future[str] | None = None
        heard_at = time.monotonic()
        try:
            while True:
                try:
                    is_started = is_started or self._start()
                    ended = ended or self._submit(lambda handle: handle.result())
                    self._cancel_if_told()
                    if wait([ended], POLL_SECONDS).done:
                        return self._ending(ended)
                    self._look()
                    heard_at = time.monotonic()
                except Unreachable as error:
                    ended = None if ended and ended.done() else ended
                    self._order.action = error.message
                    silence = time.monotonic() - heard_at
                    # By then a worker that cannot reach the server either has stopped of its own accord.
                    if self._order.stop.is_set() and silence > self._ticket.lease_seconds:
                        return Ending()
                    if silence > OUTAGE_SECONDS:
                        raise
                    time.sleep(POLL_SECONDS)
        except Forgotten:
            return Ending()
        finally:
            if ended:
                ended.cancel()

    def relay(self, reports: Sequence[Report]) -> None:
        for report in reports:
            if self._relayed.get(type(report)) != report:
                self._relayed[type(report)] = report
                self.usage = report.usage if isinstance(report, Metered) else self.usage
                self._order.record(report)

    def _start(self) -> bool:
        leeway = renewed({}, self._order.leeway(), self.usage)

        async def start(client: Client) -> None:
            with suppress(exceptions.WorkflowAlreadyStartedError):  # by a call whose answer was lost
                await client.start_workflow(
                    ErrandWorkflow.run,
                    self._ticket,
                    id=self._ticket.id,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={LEEWAY: leeway},
                    rpc_timeout=PATIENCE,
                )

        self._link.submit(self._queue, start).result()
        self._leeway = leeway
        return True

    def _cancel_if_told(self) -> None:
        if self._order.stop.is_set() and not self._is_cancelled:
            with suppress(Forgotten):  # it has just ended
                self._submit(lambda handle: handle.cancel(rpc_timeout=PATIENCE)).result()
            self._is_cancelled = True

    def _look(self) -> None:
        worker, beats = self._submit(_latest_heartbeat).result()
        self.worker = f"The worker {worker}" if worker else self.worker
        self._order.action = f"on the worker {worker}" if worker else f"waiting for a worker on {self._ticket.queue}"
        self._hear(beats)
        if (leeway := renewed(self._leeway or {}, self._order.leeway(), self.usage)) != self._leeway:
            with suppress(Forgotten):
                self._submit(lambda handle: handle.signal(ErrandWorkflow.allow, leeway, rpc_timeout=PATIENCE)).result()
            self._leeway = leeway

    def _hear(self, beats: Sequence[str]) -> None:
        """A worker does nothing until the server has its first heartbeat."""
        for beat in beats:
            self._has_begun = True
            self.relay(msgspec.json.decode(beat, type=list[Report]))

    def _ending(self, ended: Future[str]) -> Ending:
        try:
            return Ending(ended.result())
        except WorkflowFailureError as error:
            cause = error.cause.cause if isinstance(error.cause, exceptions.ActivityError) else error.cause
        match cause:
            case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
                return Ending(obstacle=_unattended(self._ticket))
            case exceptions.TimeoutError():
                self._hear(cause.last_heartbeat_details)
                return Ending(has_begun=self._has_begun)
            case exceptions.ApplicationError():
                self._hear(cause.details)
                said = f"{self.worker} says: {cause.message}"
                return Ending(obstacle=said) if cause.type == REFUSED else Ending(failure=said)
            case exceptions.CancelledError():  # a worker that has begun answers a cancellation with a result
                return Ending(has_begun=self._has_begun)
        return Ending()

    def _submit(self, call: Callable[[WorkflowHandle[Any, str]], Awaitable[T]]) -> Future[T]:
        return self._link.submit(self._queue, lambda client: call(client.get_workflow_handle(self._ticket.id)))


async def _latest_heartbeat(handle: WorkflowHandle[Any, str]) -> tuple[str, list[str]]:
    description = await handle.describe(rpc_timeout=PATIENCE)
    for pending in description.raw_description.pending_activities:
        beats = await description.data_converter.decode(pending.heartbeat_details.payloads)
        return pending.last_worker_identity, beats
    return "", []


async def _nothing(client: Client) -> None:
    pass


def _unattended(ticket: Ticket) -> str:
    waited = limits.amount("minutes", ticket.wait_seconds / 60)
    return f"No worker took it from the queue {ticket.queue} in {waited}. Start one with: gatewright worker"
