"""The coordinator sends a step to a worker, follows it, and records what came back."""

import threading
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

from gatewright import deadline, version
from gatewright.core import limits
from gatewright.core.briefing import Briefing
from gatewright.core.limits import SpendingAllowance
from gatewright.core.state import Step
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.events import Metered, StepEvent, StepFinished
from gatewright.events.jobs import Abandoned, Blocked, Job, Outcome, RunAgent, RunCheck, Worked
from gatewright.events.replies import Reply, Usage
from gatewright.repo import disk
from gatewright.repo.git import GitError
from gatewright.text import printable
from gatewright.workers import REFERENCE_FILE, protocol
from gatewright.workers.git_transfer import GitTransfer
from gatewright.workers.protocol import StepReference, renewed
from gatewright.workers.temporal import (
    ALLOWANCE_MEMO,
    PATIENCE,
    REFUSED,
    Forgotten,
    Link,
    RemoteStepWorkflow,
    Unreachable,
)

DISCARD_AT = 100  # refs. Every push and fetch lists those that are left
T = TypeVar("T")
POLL_SECONDS = 0.5
OUTAGE_SECONDS = 300  # after which the engine stops, and leaves the step for `resume`


@dataclass(frozen=True)
class Ending:
    payload: str | None = None  # with the result
    obstacle: str = ""  # why no worker would run it
    failure: str = ""  # why the worker that ran it has sent no result
    has_begun: bool = True  # or may have


class StepFollower:
    def __init__(self, link: Link, context: StepContext, reference: StepReference, usage: Usage) -> None:
        self.usage = usage
        self._link = link
        self._context = context
        self._reference = reference
        self._queue = reference.home_queue
        self._relayed: dict[type, StepEvent] = {}
        self._allowance: SpendingAllowance | None = None  # what an earlier engine allowed is not known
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
                    self._context.action = error.message
                    silence = time.monotonic() - heard_at
                    # By then a worker that cannot reach the server either has stopped of its own accord.
                    if self._context.stop.is_set() and silence > self._reference.lease_seconds:
                        return Ending()
                    if silence > OUTAGE_SECONDS:
                        raise
                    time.sleep(POLL_SECONDS)
        except Forgotten:
            return Ending()
        finally:
            if ended:
                ended.cancel()

    def relay(self, reports: Sequence[StepEvent]) -> None:
        for report in reports:
            if self._relayed.get(type(report)) != report:
                self._relayed[type(report)] = report
                self.usage = report.usage if isinstance(report, Metered) else self.usage
                self._context.record(report)

    def _start(self) -> bool:
        allowance = renewed({}, self._context.allowance(), self.usage)

        async def start(client: Client) -> None:
            with suppress(exceptions.WorkflowAlreadyStartedError):  # by a call whose answer was lost
                await client.start_workflow(
                    RemoteStepWorkflow.run,
                    self._reference,
                    id=self._reference.id,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={ALLOWANCE_MEMO: allowance},
                    rpc_timeout=PATIENCE,
                )

        self._link.submit(self._queue, start).result()
        self._allowance = allowance
        return True

    def _cancel_if_told(self) -> None:
        if self._context.stop.is_set() and not self._is_cancelled:
            with suppress(Forgotten):  # it has just ended
                self._submit(lambda handle: handle.cancel(rpc_timeout=PATIENCE)).result()
            self._is_cancelled = True

    def _look(self) -> None:
        worker, beats = self._submit(_latest_heartbeat).result()
        self.worker = f"The worker {worker}" if worker else self.worker
        self._context.action = (
            f"on the worker {worker}" if worker else f"waiting for a worker on {self._reference.queue}"
        )
        self._hear(beats)
        if (allowance := renewed(self._allowance or {}, self._context.allowance(), self.usage)) != self._allowance:
            with suppress(Forgotten):
                self._submit(
                    lambda handle: handle.signal(RemoteStepWorkflow.allow, allowance, rpc_timeout=PATIENCE)
                ).result()
            self._allowance = allowance

    def _hear(self, beats: Sequence[str]) -> None:
        """Take in a worker's heartbeats. A worker does nothing until the server has its first heartbeat."""
        for beat in beats:
            self._has_begun = True
            self.relay(msgspec.json.decode(beat, type=list[StepEvent]))

    def _ending(self, ended: Future[str]) -> Ending:
        try:
            return Ending(ended.result())
        except WorkflowFailureError as error:
            cause = error.cause.cause if isinstance(error.cause, exceptions.ActivityError) else error.cause
        match cause:
            case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
                return Ending(obstacle=_unattended(self._reference))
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
        return self._link.submit(self._queue, lambda client: call(client.get_workflow_handle(self._reference.id)))


class TemporalExecutor:
    def __init__(self) -> None:
        self._link = Link()
        self._mutex = threading.Lock()
        self._spent: list[tuple[GitTransfer, str]] = []

    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        assert isinstance(job, RunAgent | RunCheck)
        try:
            reference = _send(context, job, briefing)
        except deadline.Interrupted:
            return context.record(StepFinished(context.step, Abandoned()))
        except GatewrightError as error:
            return context.record(StepFinished(context.step, Blocked(printable([str(error)])[0])))
        follower = StepFollower(self._link, context, reference, Usage())
        try:
            follower.connect()
        except GatewrightError as error:
            self._discard(context, reference.address)
            return context.record(StepFinished(context.step, Blocked(str(error))))
        context.folder.mkdir(parents=True, exist_ok=True)
        disk.write_durably(context.folder / REFERENCE_FILE, msgspec.json.encode(reference))
        return self._conclude(context, job, reference, follower, follower.follow(is_started=False))

    def recover(self, context: StepContext, step: Step) -> None:
        """Pick up a remote step after a crash. It may have finished meanwhile, or still be running."""
        reference = StepReference.read(context.folder / REFERENCE_FILE)
        follower = StepFollower(self._link, context, reference, step.usage)
        payload = _returned(context, reference)
        self._conclude(
            context, step.job, reference, follower, Ending(payload) if payload else follower.follow(is_started=True)
        )

    def close(self) -> None:
        self._link.close()
        self._flush()

    def _conclude(
        self, context: StepContext, job: Job, reference: StepReference, follower: StepFollower, ending: Ending
    ) -> None:
        if result := None if ending.obstacle else _receive(context, reference, ending.payload):
            follower.relay(result.reports)
            self._discard(context, reference.address, reference.return_address)
        else:
            context.record(StepFinished(context.step, _without_result(job, reference, follower, ending)))
            self._discard(context, reference.address)

    def _discard(self, context: StepContext, *addresses: str) -> None:
        with self._mutex:
            self._spent += [(_transfer(context), address) for address in addresses]
        if len(self._spent) >= DISCARD_AT:
            self._flush()

    def _flush(self) -> None:
        with self._mutex:
            spent, self._spent = self._spent, []
        for remote, transfer in {transfer.remote: transfer for transfer, _ in spent}.items():
            with suppress(GatewrightError):  # `clean NAME` takes what is left
                transfer.discard(address for each, address in spent if each.remote == remote)


def _transfer(context: StepContext) -> GitTransfer:
    """Return a transfer that no stop interrupts, since a stopped agent's edits have to come back."""
    return GitTransfer(context.store.repo, context.spec.config.temporal.remote)


def _send(context: StepContext, job: RunAgent | RunCheck, briefing: Briefing | None) -> StepReference:
    settings = context.spec.config.temporal
    transfer = GitTransfer(context.store.repo, settings.remote, context.stop)
    reference = StepReference(
        run=context.spec.name,
        step=context.step,
        parcel=protocol.pack_step(transfer, context, job, briefing),
        build=version.as_loaded(),
        queue=protocol.queue_of(settings.queue, job.harness if isinstance(job, RunAgent) else None),
        home_queue=protocol.home_queue_of(settings.queue, context.spec.name),
        lease_seconds=settings.lease_seconds,
        wait_seconds=context.timeout,
    )
    transfer.persistently(lambda: transfer.send(reference.parcel, reference.address))
    return reference


def _returned(context: StepContext, reference: StepReference) -> str | None:
    with suppress(GatewrightError):
        return _transfer(context).listing(reference.return_address).get(reference.return_address)
    return None


def _receive(context: StepContext, reference: StepReference, payload: str | None) -> protocol.RemoteResult | None:
    """Fetch a step's result.

    The remote has the last word: a worker may have pushed and failed to say so, and a ref may have been deleted.
    """
    transfer, address = _transfer(context), reference.return_address

    def fetch() -> protocol.RemoteResult | None:
        if payload:
            with suppress(GitError):
                transfer.fetch(address)
                return protocol.unpack_result(transfer, payload)
        if not (found := transfer.listing(address).get(address)):
            return None
        transfer.fetch(address)
        return protocol.unpack_result(transfer, found)

    try:
        result = fetch() if context.stop.is_set() and not payload else transfer.persistently(fetch)
    except GatewrightError as error:
        if context.stop.is_set() and not payload:
            return None  # or a run whose remote is gone for good could not be cancelled
        remedy = f"Nothing is lost. Fix the cause, then: gatewright resume {reference.run}"
        raise GatewrightError(f"The result of {context.node} could not be fetched: {error.message}", remedy) from error
    if result:
        for commit in result.commits:
            context.store.repo.pin(reference.run, commit)
        protocol.write_files(context.folder, result.files)
    return result


def _without_result(job: Job, reference: StepReference, follower: StepFollower, ending: Ending) -> Outcome:
    if ending.obstacle or (ending.failure and not isinstance(job, RunAgent)):
        return Blocked(ending.obstacle or ending.failure)
    if ending.failure:
        return Worked(Reply("crashed", follower.usage, problem=ending.failure, failure="crash"))
    if not (ending.has_begun and isinstance(job, RunAgent)):
        return Abandoned()
    ref = GitTransfer.ref(reference.return_address)
    lost = f"{follower.worker} was lost. If it comes back, it pushes its edits to {ref}."
    return Worked(Reply("interrupted", follower.usage, problem=lost))


async def _latest_heartbeat(handle: WorkflowHandle[Any, str]) -> tuple[str, list[str]]:
    description = await handle.describe(rpc_timeout=PATIENCE)
    for pending in description.raw_description.pending_activities:
        beats = await description.data_converter.decode(pending.heartbeat_details.payloads)
        return pending.last_worker_identity, beats
    return "", []


async def _nothing(client: Client) -> None:
    pass


def _unattended(reference: StepReference) -> str:
    waited = limits.amount("minutes", reference.wait_seconds / 60)
    return f"No worker took it from the queue {reference.queue} in {waited}. Start one with: gatewright worker"
