"""A coordinator sends a worker a reference to a step through Temporal, and all the rest through git."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.core.briefing import Briefing
from gatewright.core.limits import SpendingAllowance
from gatewright.engine import attachments, hidden_files, leaks, reports
from gatewright.engine.step import StepContext, StepInput
from gatewright.errors import GatewrightError
from gatewright.events.events import StepEvent, StepFinished
from gatewright.events.jobs import Candidate, Checked, Edits, RunAgent, RunCheck, Worked
from gatewright.events.replies import Usage
from gatewright.repo import disk
from gatewright.run_name import RunName
from gatewright.workers.git_transfer import GitTransfer

Files = dict[bytes, bytes]  # by path, which need not be UTF-8


@dataclass(frozen=True)
class StepReference:
    run: str
    step: int
    parcel: str  # the payload: the commit that holds the step. Stored references have it under this name
    build: str  # a digest of the coordinator's code
    queue: str
    home_queue: str  # that of its workflow, which stays there even if the settings are reloaded
    lease_seconds: float
    wait_seconds: float  # for a worker to take it

    @staticmethod
    def read(file: Path) -> "StepReference":
        return msgspec.json.decode(file.read_bytes(), type=StepReference)

    @property
    def id(self) -> str:
        """Return the step's id.

        The payload's commit tells it from that of a namesake, elsewhere or before a `clean`.
        """
        return f"{self.run}-{self.step}-{self.parcel[:16]}"

    @property
    def address(self) -> str:
        return f"{RunName.parse(self.run).head}/{self.id}/errand"

    @property
    def return_address(self) -> str:
        """Return where the result is pushed.

        No other attempt has it, so a worker that was given up for lost can overwrite nothing.
        """
        return f"{RunName.parse(self.run).head}/{self.id}/result"


class RemoteStep(msgspec.Struct, frozen=True):
    input: StepInput = msgspec.field(name="terms")
    job: RunAgent | RunCheck
    briefing: Briefing | None
    files: Files  # of the run's earlier steps, and its attachments


class RemoteResult(msgspec.Struct, frozen=True):
    reports: list[StepEvent]  # the latest of each kind, ending with its `StepFinished`
    files: Files  # of this step

    @property
    def commits(self) -> list[str]:
        """Return the commits that the step made. They travel with the result, and the coordinator pins them."""
        match self.reports[-1]:
            case StepFinished(_, Worked(candidate=Candidate() as candidate, set_aside=set_aside)):
                return [candidate.commit, *(each.commit for each in (candidate.ignored, *set_aside) if each)]
            case StepFinished(_, Checked(edits=Edits(commit))):
                return [commit]
        return []


def queue_of(prefix: str, harness: str | None) -> str:
    return f"{prefix}.agent.{harness}" if harness else f"{prefix}.check"


def home_queue_of(prefix: str, run: str) -> str:
    return f"{prefix}.run.{RunName.parse(run).head}"


def pack_step(transfer: GitTransfer, context: StepContext, job: RunAgent | RunCheck, briefing: Briefing | None) -> str:
    root, candidate = context.store.folder(context.spec.name), context.candidate
    wanted = [context.report(name) for name in context.reports]
    for item in briefing.feedback if briefing else ():
        # An agent's log is a transcript, which no other step is shown.
        if item.step and not (root / str(item.step) / "prompt.md").exists():
            wanted += [root / str(item.step) / name for name in ("log", hidden_files.FOLDER)]
    written = msgspec.json.encode([context.spec, briefing.notes if briefing else ()])
    leaks.require_none_in(context, "The goal, a note or a command", written)
    files = _read(root, wanted)
    for file in attachments.stored(context.store, context.spec) if briefing else ():
        files[os.fsencode(f"{attachments.FOLDER}/{file.name}")] = content = file.read_bytes()
        leaks.require_none_in(context, f"The attached file {file.name}", content)
    remote_step = RemoteStep(context.input, job, briefing, files)
    commits = (
        candidate.commit,
        candidate.base,
        candidate.last_in_scope,
        candidate.ignored.commit if candidate.ignored else None,
    )
    return transfer.pack(msgspec.msgpack.encode(remote_step), [*filter(None, commits), *context.set_aside])


def unpack_step(transfer: GitTransfer, payload: str) -> RemoteStep:
    return msgspec.msgpack.decode(transfer.unpack(payload), type=RemoteStep)


def pack_result(transfer: GitTransfer, context: StepContext, said: list[StepEvent]) -> str:
    result = RemoteResult(said, _read(context.folder, [context.folder]))
    # Even a check's has a parent, or pushing it would offer the remote nothing that it knows.
    return transfer.pack(msgspec.msgpack.encode(result), result.commits or [context.candidate.commit])


def unpack_result(transfer: GitTransfer, payload: str) -> RemoteResult:
    return msgspec.msgpack.decode(transfer.unpack(payload), type=RemoteResult)


def write_files(root: Path, files: Files) -> None:
    for name, content in files.items():
        path = root / os.fsdecode(name)
        if not Path(os.path.normpath(path)).is_relative_to(root):
            raise GatewrightError(f"A payload names {path}, which is outside its step's folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.write_durably(path, content)  # before the event that names it


def _read(root: Path, paths: Iterable[Path]) -> Files:
    return {os.fsencode(file.relative_to(root)): file.read_bytes() for path in paths for file in reports.files_of(path)}


# How far an agent on another machine may go on spending while its coordinator cannot be heard
#
# Each gets a part of what the budgets have left, so that together they stay within them however long the silence lasts.


def renewed(granted: SpendingAllowance, fair: SpendingAllowance, usage: Usage) -> SpendingAllowance:
    """Return a step's next allowance.

    Half of its share is granted, so that the others can spend a good deal before it has to be told again.
    """
    spent = {measure: _spent(usage, measure) for measure in fair}
    if granted.keys() == fair.keys() and all(
        (fair[measure] - used) / 4 <= granted[measure] - used <= fair[measure] - used for measure, used in spent.items()
    ):
        return granted
    return {measure: (used + fair[measure]) / 2 for measure, used in spent.items()}


def is_within(granted: SpendingAllowance, usage: Usage) -> bool:
    return all(_spent(usage, measure) <= most for measure, most in granted.items())


def _spent(usage: Usage, measure: str) -> float:
    return getattr(usage, measure) or 0
