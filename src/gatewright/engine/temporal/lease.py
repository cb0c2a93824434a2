"""A worker's hold on one errand. It reports by heartbeat, and stops the step when it cannot be sure of going on."""

import asyncio
import time
from contextlib import suppress

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from gatewright.core.leeway import Leeway, is_within
from gatewright.engine.temporal.connection import PATIENCE
from gatewright.engine.temporal.outpost import Commission
from gatewright.engine.temporal.workflow import LEEWAY

HEARTBEAT_SECONDS = 0.5
LOOK_SECONDS = 1.0
GRACE_SECONDS = 5.0  # for a coordinator that is alive to allow more
MARGIN = 0.8  # of the lease, so that the agent is gone before its work is dispatched elsewhere


class Lease:
    def __init__(self, commission: Commission) -> None:
        self.seconds = MARGIN * commission.ticket.lease_seconds
        self._commission = commission
        self._confirmed = asyncio.Event()
        self._seen_at = self._covered_at = time.monotonic()
        self._is_over = False
        self._leeway: Leeway = {}

    async def keep(self) -> None:
        """Until it is cancelled."""
        await asyncio.gather(self._beat(), self._watch())

    async def confirm(self) -> bool:
        """A worker that wakes from a freeze may be handed an errand that was given up long ago."""
        while not (self._confirmed.is_set() or self.must_stop):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._confirmed.wait(), HEARTBEAT_SECONDS)
        return not self.must_stop

    @property
    def must_stop(self) -> bool:
        now = time.monotonic()
        if is_within(self._leeway, self._commission.usage):
            self._covered_at = now
        return self._is_over or now - self._seen_at > self.seconds or now - self._covered_at > GRACE_SECONDS

    async def _beat(self) -> None:
        while True:
            activity.heartbeat(self._commission.news)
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
        handle = activity.client().get_workflow_handle(self._commission.ticket.id, run_id=info.workflow_run_id)
        description = await handle.describe(rpc_timeout=PATIENCE)
        pending = description.raw_description.pending_activities
        self._is_over = description.status != WorkflowExecutionStatus.RUNNING or not pending
        if pending and pending[0].heartbeat_details.payloads:
            self._seen_at = asked_at
            self._confirmed.set()
        if (leeway := await description.memo_value(LEEWAY, {})) != self._leeway:
            self._leeway, self._covered_at = leeway, time.monotonic()
