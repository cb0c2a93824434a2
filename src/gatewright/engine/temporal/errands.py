"""What a coordinator and a worker say to each other: a ticket through Temporal, and all the rest through git."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.core.briefing import Briefing
from gatewright.core.events import Report, StepFinished
from gatewright.core.jobs import Candidate, Checked, Edits, RunAgent, RunCheck, Worked
from gatewright.engine import leaks, reports
from gatewright.engine.checks import without_hidden
from gatewright.engine.order import Order, Terms
from gatewright.errors import GatewrightError
from gatewright.repo import disk
from gatewright.repo.parcels import Post

Files = dict[bytes, bytes]  # by path, which need not be UTF-8


@dataclass(frozen=True)
class Ticket:
    run: str
    step: int
    parcel: str  # the commit that holds the errand
    build: str  # a digest of the coordinator's code
    queue: str
    home_queue: str  # that of its workflow, which stays there even if the settings are reloaded
    lease_seconds: float
    wait_seconds: float  # for a worker to take it

    @staticmethod
    def read(file: Path) -> "Ticket":
        return msgspec.json.decode(file.read_bytes(), type=Ticket)

    @property
    def id(self) -> str:
        """The parcel tells it from the same step of a namesake, in another repository or before a `clean`."""
        return f"{self.run}-{self.step}-{self.parcel[:16]}"

    @property
    def address(self) -> str:
        return f"{shelf_of(self.run)}/{self.id}/errand"

    @property
    def return_address(self) -> str:
        """No other attempt has it, so a worker that was given up for lost can overwrite nothing."""
        return f"{shelf_of(self.run)}/{self.id}/result"


class Errand(msgspec.Struct, frozen=True):
    terms: Terms
    job: RunAgent | RunCheck
    briefing: Briefing | None
    files: Files  # of the run's earlier steps


class Result(msgspec.Struct, frozen=True):
    reports: list[Report]  # the latest of each kind, ending with its `StepFinished`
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


def shelf_of(run: str) -> str:
    return run.partition(".")[0]


def queue_of(prefix: str, harness: str | None) -> str:
    return f"{prefix}.agent.{harness}" if harness else f"{prefix}.check"


def home_queue_of(prefix: str, run: str) -> str:
    return f"{prefix}.run.{shelf_of(run)}"


def pack_errand(post: Post, order: Order, job: RunAgent | RunCheck, briefing: Briefing | None) -> str:
    root, candidate = order.site.folder(order.spec.name), order.candidate
    wanted = [order.report(name) for name in order.reports]
    for item in briefing.feedback if briefing else ():
        # An agent's log is a transcript, which no other step is shown.
        if item.step and not (root / str(item.step) / "prompt.md").exists():
            wanted += [root / str(item.step) / name for name in ("log", without_hidden.FOLDER)]
    written = msgspec.json.encode([order.spec, briefing.notes if briefing else ()])
    leaks.require_none_in(order, "The goal, a note or a command", written)
    errand = Errand(order.terms, job, briefing, _read(root, wanted))
    commits = (
        candidate.commit,
        candidate.base,
        candidate.clean,
        candidate.ignored.commit if candidate.ignored else None,
    )
    return post.pack(msgspec.msgpack.encode(errand), [*filter(None, commits), *order.set_aside])


def unpack_errand(post: Post, parcel: str) -> Errand:
    return msgspec.msgpack.decode(post.unpack(parcel), type=Errand)


def pack_result(post: Post, order: Order, said: list[Report]) -> str:
    result = Result(said, _read(order.folder, [order.folder]))
    # Even a check's has a parent, or pushing it would offer the remote nothing that it knows.
    return post.pack(msgspec.msgpack.encode(result), result.commits or [order.candidate.commit])


def unpack_result(post: Post, parcel: str) -> Result:
    return msgspec.msgpack.decode(post.unpack(parcel), type=Result)


def write(root: Path, files: Files) -> None:
    for name, content in files.items():
        path = root / os.fsdecode(name)
        if not Path(os.path.normpath(path)).is_relative_to(root):
            raise GatewrightError(f"A parcel names {path}, which is outside its step's folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.write_durably(path, content)  # before the event that names it


def _read(root: Path, paths: Iterable[Path]) -> Files:
    return {os.fsencode(file.relative_to(root)): file.read_bytes() for path in paths for file in reports.files_of(path)}
