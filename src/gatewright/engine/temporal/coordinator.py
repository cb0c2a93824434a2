"""The coordinator's end of an errand: send it, follow it, and record what came back."""

import threading
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gatewright import deadline
from gatewright.core.briefing import Briefing
from gatewright.core.events import Report, StepFinished
from gatewright.core.jobs import Abandoned, Blocked, Job, Outcome, RunAgent, RunCheck, Worked
from gatewright.core.reply import Reply, Usage
from gatewright.core.state import Step
from gatewright.engine import build, plans
from gatewright.engine.candidates import printable
from gatewright.engine.order import Order
from gatewright.engine.temporal import TICKET, errands
from gatewright.engine.temporal.errands import Ticket
from gatewright.engine.temporal.following import Ending, Follower
from gatewright.engine.temporal.link import Link
from gatewright.errors import GatewrightError
from gatewright.repo import disk
from gatewright.repo.git import GitError
from gatewright.repo.parcels import Post

DISCARD_AT = 100  # refs. Every push and fetch lists those that are left


class TemporalExecutor:
    def __init__(self) -> None:
        self._link = Link()
        self._mutex = threading.Lock()
        self._spent: list[tuple[Post, str]] = []

    def perform(self, order: Order, job: Job, briefing: Briefing | None) -> None:
        assert isinstance(job, RunAgent | RunCheck)
        try:
            ticket = _send(order, job, briefing)
        except deadline.Interrupted:
            return order.record(StepFinished(order.step, Abandoned()))
        except GatewrightError as error:
            return order.record(StepFinished(order.step, Blocked(printable([str(error)])[0])))
        follower = Follower(self._link, order, ticket, Usage())
        try:
            follower.connect()
        except GatewrightError as error:
            self._discard(order, ticket.address)
            return order.record(StepFinished(order.step, Blocked(str(error))))
        order.folder.mkdir(parents=True, exist_ok=True)
        disk.write_durably(order.folder / TICKET, msgspec.json.encode(ticket))
        return self._conclude(order, job, ticket, follower, follower.follow(is_started=False))

    def recover(self, order: Order, step: Step) -> None:
        """It may have finished meanwhile, or still be running."""
        ticket = Ticket.read(order.folder / TICKET)
        follower = Follower(self._link, order, ticket, step.usage)
        parcel = _returned(order, ticket)
        self._conclude(
            order, step.job, ticket, follower, Ending(parcel) if parcel else follower.follow(is_started=True)
        )

    def close(self) -> None:
        self._link.close()
        self._flush()

    def _conclude(self, order: Order, job: Job, ticket: Ticket, follower: Follower, ending: Ending) -> None:
        if result := None if ending.obstacle else _receive(order, ticket, ending.parcel):
            follower.relay([_examined(order, report) for report in result.reports])
            self._discard(order, ticket.address, ticket.return_address)
        else:
            order.record(StepFinished(order.step, _without_result(job, ticket, follower, ending)))
            self._discard(order, ticket.address)

    def _discard(self, order: Order, *addresses: str) -> None:
        with self._mutex:
            self._spent += [(_post(order), address) for address in addresses]
        if len(self._spent) >= DISCARD_AT:
            self._flush()

    def _flush(self) -> None:
        with self._mutex:
            spent, self._spent = self._spent, []
        for remote, post in {post.remote: post for post, _ in spent}.items():
            with suppress(GatewrightError):  # `clean NAME` takes what is left
                post.discard(address for each, address in spent if each.remote == remote)


def _post(order: Order) -> Post:
    """One that no stop interrupts, since a stopped agent's edits have to come back."""
    return Post(order.site.repo, order.spec.config.temporal.remote)


def _send(order: Order, job: RunAgent | RunCheck, briefing: Briefing | None) -> Ticket:
    settings = order.spec.config.temporal
    post = Post(order.site.repo, settings.remote, order.stop)
    ticket = Ticket(
        run=order.spec.name,
        step=order.step,
        parcel=errands.pack_errand(post, order, job, briefing),
        build=build.as_loaded(),
        queue=errands.queue_of(settings.queue, job.harness if isinstance(job, RunAgent) else None),
        home_queue=errands.home_queue_of(settings.queue, order.spec.name),
        lease_seconds=settings.lease_seconds,
        wait_seconds=order.timeout,
    )
    post.persistently(lambda: post.send(ticket.parcel, ticket.address))
    return ticket


def _returned(order: Order, ticket: Ticket) -> str | None:
    with suppress(GatewrightError):
        return _post(order).listing(ticket.return_address).get(ticket.return_address)
    return None


def _receive(order: Order, ticket: Ticket, parcel: str | None) -> errands.Result | None:
    """The remote has the last word: a worker may have pushed and failed to say so, and a ref may have been deleted."""
    post, address = _post(order), ticket.return_address

    def fetch() -> errands.Result | None:
        if parcel:
            with suppress(GitError):
                post.fetch(address)
                return errands.unpack_result(post, parcel)
        if not (found := post.listing(address).get(address)):
            return None
        post.fetch(address)
        return errands.unpack_result(post, found)

    try:
        result = fetch() if order.stop.is_set() and not parcel else post.persistently(fetch)
    except GatewrightError as error:
        if order.stop.is_set() and not parcel:
            return None  # or a run whose remote is gone for good could not be cancelled
        remedy = f"Nothing is lost. See to that, then: gatewright resume {ticket.run}"
        raise GatewrightError(f"The result of {order.node} could not be fetched: {error.message}", remedy) from error
    if result:
        for commit in result.commits:
            order.site.repo.pin(ticket.run, commit)
        errands.write(order.folder, result.files)
    return result


def _examined(order: Order, report: Report) -> Report:
    """Whether a plan can be taken up depends on this machine's graphs and harnesses, which a worker need not have."""
    if not (isinstance(report, StepFinished) and isinstance(worked := report.outcome, Worked)):
        return report
    outline, faults = plans.examine(order, worked.reports)
    return replace(report, outcome=replace(worked, outline=outline, plan_faults=faults))


def _without_result(job: Job, ticket: Ticket, follower: Follower, ending: Ending) -> Outcome:
    if ending.obstacle or (ending.failure and not isinstance(job, RunAgent)):
        return Blocked(ending.obstacle or ending.failure)
    if ending.failure:
        return Worked(Reply("crashed", follower.usage, problem=ending.failure, failure="crash"))
    if not (ending.has_begun and isinstance(job, RunAgent)):
        return Abandoned()
    lost = f"{follower.worker} was lost. If it comes back, it pushes its edits to {Post.ref(ticket.return_address)}."
    return Worked(Reply("interrupted", follower.usage, problem=lost))
