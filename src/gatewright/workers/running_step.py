"""A worker performs a remote step as the local executor would, and pushes the result.

A step has a folder from before it runs until its result is on the remote. So a worker that was killed finds what it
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

from gatewright import version
from gatewright.core.state import shape_of
from gatewright.engine.agent_step import recover_agent
from gatewright.engine.executor import LocalExecutor
from gatewright.engine.step import StepContext
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Conversing, Metered, Replied, StepEvent, StepFinished
from gatewright.events.jobs import RunAgent
from gatewright.events.replies import Reply, Usage
from gatewright.inputs.config_file import read_config
from gatewright.locks import try_lock
from gatewright.repo import disk
from gatewright.workers import REFERENCE_FILE, protocol
from gatewright.workers.git_transfer import Clone, GitTransfer
from gatewright.workers.protocol import RemoteStep, StepReference

SAID = "said"
RESULT = "result"
DELIVERY_SECONDS = 300  # for a remote to come back, since the result has been paid for


class WorkerStore(RunStore):
    """This store takes the place of the coordinator's.

    It has no journal, and only the files that came with one step.
    """

    def __init__(self, clone: Clone, files: Path) -> None:
        self.repo = clone
        self._files = files

    def folder(self, name: str, step: int | None = None) -> Path:
        return self._files / ("" if step is None else str(step))


class RunningStep:
    """This class is one remote step in this worker's hands."""

    def __init__(self, clone: Clone, remote: str, reference: StepReference) -> None:
        self.reference = reference
        self.said: list[StepEvent] = []  # replaced and never changed, since another thread reads it
        self._clone = clone
        self._transfer = GitTransfer(clone, remote)
        self._folder = _steps_folder(clone) / reference.id
        self._lock = try_lock(self._folder / "lock")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock:
            if not (self._folder / REFERENCE_FILE).exists():
                shutil.rmtree(self._folder, ignore_errors=True)
            self._lock.close()

    @property
    def usage(self) -> Usage:
        return next((each.usage for each in self.said if isinstance(each, Metered)), Usage())

    @property
    def news(self) -> str:
        """Return the figures and ids that go to Temporal. What an agent said goes by git."""
        news = [each for each in self.said if not isinstance(each, Replied | StepFinished)]
        return msgspec.json.encode(news).decode()

    def accept(self) -> tuple[RemoteStep, StepContext]:
        if self.reference.build != version.as_loaded():
            remedy = "Install the same one on both, and start the worker again."
            raise GatewrightError("Its version of Gatewright differs from the one that drives the run.", remedy)
        self._transfer.persistently(lambda: self._transfer.fetch(self.reference.address))
        self._clone.remember(self.reference.parcel)
        remote_step, context = self._open()
        protocol.write_files(self._folder / "files", remote_step.files)
        return remote_step, context

    def perform(self, remote_step: RemoteStep, context: StepContext) -> str:
        """Perform the step, and return the commit with its result once that is on the remote."""
        disk.write_durably(self._folder / REFERENCE_FILE, msgspec.json.encode(self.reference))
        LocalExecutor().perform(context, remote_step.job, remote_step.briefing)
        until = time.monotonic() + DELIVERY_SECONDS
        while True:
            try:
                return self._deliver()
            except GatewrightError as error:
                if context.stop.is_set() or time.monotonic() > until:
                    ref = GitTransfer.ref(self.reference.return_address)
                    kept = f"Its edits go to {ref} when this worker is started again."
                    raise (
                        GatewrightError(error.message, kept) if isinstance(remote_step.job, RunAgent) else error
                    ) from None

    def salvage(self) -> bool:
        """Push what an interrupted agent has left, and return whether there was any."""
        if not (self._lock and (self._folder / REFERENCE_FILE).exists()):
            return False  # another worker has it, or has just finished it
        if not (self._folder / RESULT).exists():
            remote_step, context = self._open()
            if not isinstance(remote_step.job, RunAgent):
                (self._folder / REFERENCE_FILE).unlink()
                return False
            with suppress(msgspec.DecodeError):
                self.said = msgspec.json.decode(disk.read_if_present(self._folder / SAID), type=list[StepEvent])
            recover_agent(context, self._last_reply())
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

    def _open(self) -> tuple[RemoteStep, StepContext]:
        remote_step = protocol.unpack_step(self._transfer, self.reference.parcel)
        spec, root = remote_step.input.spec, self._clone.root
        # Whoever owns this machine can insist on a sandbox, whatever the run was started with.
        config = replace(spec.config, sandbox="required") if read_config(root).sandbox == "required" else spec.config
        remote_step.input.spec = replace(spec, checkout=str(root), config=config)
        store, shape = WorkerStore(self._clone, self._folder / "files"), shape_of(spec)
        context: StepContext = StepContext(
            **vars(remote_step.input), store=store, shape=shape, record=lambda each: self._record(context, each)
        )
        return remote_step, context

    def _record(self, context: StepContext, report: StepEvent) -> None:
        said = [*({type(each): each for each in self.said} | {type(report): report}).values()]
        if isinstance(report, StepFinished):  # the workspace is let go when this returns
            disk.write_durably(self._folder / RESULT, protocol.pack_result(self._transfer, context, said).encode())
        else:
            disk.write_durably(self._folder / SAID, msgspec.json.encode(said))
            self.said = said

    def _deliver(self) -> str:
        payload = (self._folder / RESULT).read_text()
        self._transfer.persistently(lambda: self._transfer.send(payload, self.reference.return_address))
        (self._folder / REFERENCE_FILE).unlink()
        return payload


def salvage(
    clone: Clone, remote: str, complain: Callable[[StepReference, GatewrightError], None]
) -> Iterator[StepReference]:
    """Push what earlier workers in this clone left unfinished."""
    for file in sorted(_steps_folder(clone).glob(f"*/{REFERENCE_FILE}")):
        with suppress(FileNotFoundError):  # another worker has just finished it
            reference = StepReference.read(file)
            try:
                with RunningStep(clone, remote, reference) as running:
                    if running.salvage():
                        yield reference
            except (GatewrightError, msgspec.DecodeError) as error:
                complain(reference, GatewrightError(str(error), f"To give it up, delete {file.parent}"))


def _steps_folder(clone: Clone) -> Path:
    return clone.state_dir / "errands"
