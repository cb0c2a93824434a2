"""The worker's end of an errand: run it as the local executor would, and push the result.

An errand has a folder from before it runs until its result is on the remote. So a worker that was killed finds what it
had been doing when it starts again, and an agent's edits are not lost with it.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from gatewright.core.events import Conversing, Metered, Replied, Report, StepFinished
from gatewright.core.jobs import RunAgent
from gatewright.core.reply import Reply, Usage
from gatewright.core.state import shape_of
from gatewright.engine import build, local
from gatewright.engine.agent_step import recover_agent
from gatewright.engine.order import Order
from gatewright.engine.site import Site
from gatewright.engine.temporal import TICKET, errands
from gatewright.engine.temporal.errands import Errand, Ticket
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import read_config
from gatewright.locks import try_lock
from gatewright.repo import disk
from gatewright.repo.parcels import Clone, Post

SAID = "said"
RESULT = "result"
DELIVERY_SECONDS = 300  # for a remote to come back, since the result has been paid for


class Outpost(Site):
    """In place of the coordinator's site: no journal, and only the files that came with one errand."""

    def __init__(self, clone: Clone, files: Path) -> None:
        self.repo = clone
        self._files = files

    def folder(self, name: str, step: int | None = None) -> Path:
        return self._files / ("" if step is None else str(step))


class Commission:
    """One errand in this worker's hands."""

    def __init__(self, clone: Clone, remote: str, ticket: Ticket) -> None:
        self.ticket = ticket
        self.said: list[Report] = []  # replaced and never changed, since another thread reads it
        self._clone = clone
        self._post = Post(clone, remote)
        self._folder = _errands(clone) / ticket.id
        self._lock = try_lock(self._folder / "lock")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock:
            if not (self._folder / TICKET).exists():
                shutil.rmtree(self._folder, ignore_errors=True)
            self._lock.close()

    @property
    def usage(self) -> Usage:
        return next((each.usage for each in self.said if isinstance(each, Metered)), Usage())

    @property
    def news(self) -> str:
        """For Temporal: figures and ids. What an agent said goes by git."""
        news = [each for each in self.said if not isinstance(each, Replied | StepFinished)]
        return msgspec.json.encode(news).decode()

    def accept(self) -> tuple[Errand, Order]:
        if self.ticket.build != build.as_loaded():
            remedy = "Install the same one on both, and start the worker again."
            raise GatewrightError("Its version of Gatewright is not the coordinator's.", remedy)
        self._post.persistently(lambda: self._post.fetch(self.ticket.address))
        self._clone.remember(self.ticket.parcel)
        errand, order = self._open()
        errands.write(self._folder / "files", errand.files)
        return errand, order

    def perform(self, errand: Errand, order: Order) -> str:
        """Returns the commit with the result, once that is on the remote."""
        disk.write_durably(self._folder / TICKET, msgspec.json.encode(self.ticket))
        local.perform(order, errand.job, errand.briefing)
        until = time.monotonic() + DELIVERY_SECONDS
        while True:
            try:
                return self._deliver()
            except GatewrightError as error:
                if order.stop.is_set() or time.monotonic() > until:
                    kept = f"Its edits go to {Post.ref(self.ticket.return_address)} when this worker is started again."
                    raise GatewrightError(error.message, kept) if isinstance(errand.job, RunAgent) else error from None

    def salvage(self) -> bool:
        """Whether there was an agent's work to push."""
        if not (self._lock and (self._folder / TICKET).exists()):
            return False  # another worker has it, or has just finished it
        if not (self._folder / RESULT).exists():
            errand, order = self._open()
            if not isinstance(errand.job, RunAgent):
                (self._folder / TICKET).unlink()
                return False
            with suppress(msgspec.DecodeError):
                self.said = msgspec.json.decode(disk.read_if_present(self._folder / SAID), type=list[Report])
            recover_agent(order, self._last_reply())
        self._deliver()
        return True

    def _last_reply(self) -> Reply:
        reply = Reply("interrupted", self.usage)
        for report in self.said:
            if isinstance(report, Conversing):
                reply = replace(reply, conversation=report.conversation)
            elif isinstance(report, Replied):
                return report.reply
        return reply

    def _open(self) -> tuple[Errand, Order]:
        errand = errands.unpack_errand(self._post, self.ticket.parcel)
        spec, root = errand.terms.spec, self._clone.root
        # Whoever owns this machine can insist on a sandbox, whatever the run was started with.
        config = replace(spec.config, sandbox="required") if read_config(root).sandbox == "required" else spec.config
        errand.terms.spec = replace(spec, checkout=str(root), config=config)
        site, shape = Outpost(self._clone, self._folder / "files"), shape_of(spec)
        order: Order = Order(
            **vars(errand.terms), site=site, shape=shape, record=lambda each: self._record(order, each)
        )
        return errand, order

    def _record(self, order: Order, report: Report) -> None:
        said = [*({type(each): each for each in self.said} | {type(report): report}).values()]
        if isinstance(report, StepFinished):  # the workspace is let go when this returns
            disk.write_durably(self._folder / RESULT, errands.pack_result(self._post, order, said).encode())
        else:
            disk.write_durably(self._folder / SAID, msgspec.json.encode(said))
            self.said = said

    def _deliver(self) -> str:
        parcel = (self._folder / RESULT).read_text()
        self._post.persistently(lambda: self._post.send(parcel, self.ticket.return_address))
        (self._folder / TICKET).unlink()
        return parcel


def salvage(clone: Clone, remote: str, complain: Callable[[Ticket, GatewrightError], None]) -> Iterator[Ticket]:
    """Push what earlier workers in this clone left unfinished."""
    for file in sorted(_errands(clone).glob(f"*/{TICKET}")):
        with suppress(FileNotFoundError):  # another worker has just finished it
            ticket = Ticket.read(file)
            try:
                with Commission(clone, remote, ticket) as commission:
                    if commission.salvage():
                        yield ticket
            except (GatewrightError, msgspec.DecodeError) as error:
                complain(ticket, GatewrightError(str(error), f"To give it up, delete {file.parent}"))


def _errands(clone: Clone) -> Path:
    return clone.state_dir / "errands"
