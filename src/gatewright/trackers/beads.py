"""This module reads an epic from Beads, and closes and reopens its tasks. `root` is always the user's checkout."""

import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import msgspec
from msgspec import Struct

from gatewright import clock
from gatewright.errors import GatewrightError
from gatewright.events.program_records import Backlog, Source, Task
from gatewright.locks import wait_for_lock
from gatewright.process.environment import find_program
from gatewright.repo.repository import Repository
from gatewright.trackers.base import CommittedTracker, Tracker, file_fingerprint
from gatewright.trackers.beads_closings import WITH_LAST_CHILD, IssueTree, closed_in, with_issues_of
from gatewright.trackers.beads_issues import BLOCKS, FINISHED, PARENT, BeadsIssue, backlog_of, parse_issues, records

Kind = Literal["bd", "beads-file"]
FILE = ".beads/issues.jsonl"
EXPORT = "bd export"
ASK_SECONDS = 60
LONGEST_SECONDS = 120.0
BUSY = "database is locked"
BUSY_PAUSE_SECONDS = 0.25


class BeadsDatabase(Tracker):
    """This tracker is an epic that is read and changed through `bd`."""

    def __init__(self, root: Path, epic: str) -> None:
        self._root, self._epic = root, epic

    def read(self) -> Backlog:
        return read_epic(self._root, self._epic, "bd")[1]

    def fingerprint(self) -> object:
        return time.monotonic() // ASK_SECONDS  # a database cannot be watched

    def close(self, task: str, reason: str) -> None:
        close(self._root, self._epic, task, reason)

    def reopen(self, task: str, reason: str) -> None:
        reopen(self._root, task, reason)


class BeadsFile(CommittedTracker):
    """This tracker is an epic in the file that Beads exports, for a machine where `bd` does not work."""

    path = FILE

    def __init__(self, root: Path, epic: str) -> None:
        self._root, self._epic = root, epic

    def read(self) -> Backlog:
        return read_epic(self._root, self._epic, "beads-file")[1]

    def fingerprint(self) -> object:
        return file_fingerprint(self._root / FILE)

    def with_task_closed(self, content: bytes, task: Task, reason: str) -> bytes:
        return closed_in(content, self._epic, task.id, reason, time.time())

    def with_tasks_of(self, content: bytes, other: bytes, tasks: Collection[str]) -> bytes:
        return with_issues_of(content, other, self._epic, tasks, time.time())


def read_epic(root: Path, epic: str, kind: Kind | None = None) -> tuple[Source, Backlog]:
    """Read an epic. With no `kind`, it goes through `bd` if that works, and else reads the file."""
    if kind == "beads-file":
        return Source(kind, epic), _epic_in(_content(root), epic, root)
    kind, issues = (kind, _exported(root)) if kind else _either(root)
    return Source(kind, epic), backlog_of(issues, epic, EXPORT if kind == "bd" else str(root / FILE), root)


@lru_cache(maxsize=1)
def _epic_in(content: bytes, epic: str, root: Path) -> Backlog:
    """Parse the epic, with a cache: the file is read again after every landing, and seldom has changed."""
    return backlog_of(parse_issues(content, str(root / FILE)), epic, str(root / FILE), root)


def _either(root: Path) -> tuple[Kind, list[BeadsIssue]]:
    try:
        issues = _exported(root)
    except GatewrightError as error:
        if not (root / FILE).exists():
            raise GatewrightError(f"There is no {FILE} in {root}, and {error.message}", error.remedy) from None
        return "beads-file", _filed(root)
    # In a new clone, bd may have a database into which nothing has been imported.
    return ("bd", issues) if issues or not (root / FILE).exists() else ("beads-file", _filed(root))


def _exported(root: Path) -> list[BeadsIssue]:
    with turn_at_bd(root) as bd:
        return parse_issues(bd.run("export"), EXPORT)


def _filed(root: Path) -> list[BeadsIssue]:
    return parse_issues(_content(root), str(root / FILE))


def _content(root: Path) -> bytes:
    path = root / FILE
    try:
        return path.read_bytes()
    except OSError as error:
        remedy = f"Restore it from git, or write it with `bd export -o {FILE}`."
        raise GatewrightError(f"{path} cannot be read: {error.strerror}.", remedy) from None


def close(root: Path, epic: str, task_id: str, reason: str) -> None:
    """Close a task, and each issue above it in the epic whose children are then all finished.

    A task that is finished already keeps its time and reason, which a second `bd close` would overwrite.
    """
    with turn_at_bd(root) as bd:
        is_finished = bd.show(task_id).status in FINISHED
        # The children come from the export, since `bd show` gives them or not depending on its version.
        tree = IssueTree(parse_issues(bd.run("export"), EXPORT))
        if not is_finished:
            _close(bd, tree, task_id, reason, {task_id})
        # The task is closed whatever becomes of these. If one blocks another task, that task's closing will say so.
        with suppress(GatewrightError):
            for name in tree.above(task_id, epic):
                _close_if_complete(bd, tree, name, set())


class Relative(Struct, frozen=True):
    id: str
    dependency_type: str


class Shown(Struct, frozen=True):
    """This is an issue as `bd show` gives it, where a link is the whole issue at its other end."""

    id: str
    status: str
    close_reason: str = ""
    dependencies: tuple[Relative, ...] = ()


@dataclass(frozen=True)
class Bd:
    program: str
    root: Path

    def show(self, name: str) -> Shown:
        output = self.run("show", name, "--json")
        try:
            found = msgspec.convert(records(msgspec.json.decode(output)), list[Shown])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._failure(("show", name), f"its answer cannot be read: {error}") from None
        # It takes part of an id for the whole, and would go on to change the wrong issue.
        if [issue.id for issue in found] != [name]:
            raise self._failure(("show", name), "no issue has exactly that id")
        return found[0]

    def run(self, *args: str) -> bytes:
        deadline = clock.now() + LONGEST_SECONDS
        while True:
            code, stdout, stderr = self._once(args, deadline - clock.now())
            if code == 0:
                return stdout
            said = _complaint(stderr) or _complaint(stdout) or f"it exited with {code}"
            if BUSY not in said or clock.now() + BUSY_PAUSE_SECONDS > deadline:
                raise self._failure(args, said)
            time.sleep(BUSY_PAUSE_SECONDS)

    def _once(self, args: tuple[str, ...], seconds: float) -> tuple[int, bytes, bytes]:
        # Files, because a database server that it starts could keep a pipe open long after it has ended.
        with TemporaryFile() as stdout, TemporaryFile() as stderr:
            try:
                done = subprocess.run(
                    [self.program, *args],
                    cwd=self.root,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    timeout=seconds,
                )
            except subprocess.TimeoutExpired:
                raise self._failure(args, f"it did not finish in {LONGEST_SECONDS:g} seconds") from None
            except OSError as error:
                raise self._failure(args, str(error.strerror)) from None
            stdout.seek(0)
            stderr.seek(0)
            return done.returncode, stdout.read(), stderr.read()

    def _failure(self, args: tuple[str, ...], said: str) -> GatewrightError:
        command = " ".join(("bd", *args[:2]))
        return GatewrightError(f"`{command}` failed: {said}", f"See that it works in {self.root}, and try again.")


def _close(bd: Bd, tree: IssueTree, name: str, reason: str, seen: set[str]) -> None:
    for blocker in tree.linked(name, *BLOCKS):
        _close_if_complete(bd, tree, blocker, seen)
    bd.run("close", name, "--reason", reason, "--json")
    if (status := bd.show(name).status) not in FINISHED:
        raise GatewrightError(f"{name} is still {status} after `bd close`.", f"Close it: bd close {name}")
    tree.finished.add(name)


def _close_if_complete(bd: Bd, tree: IssueTree, name: str, seen: set[str]) -> None:
    """Close a parent whose children are all finished. It is no task, so nobody else does, and it blocks until then."""
    if name in seen or name in tree.finished:
        return
    seen.add(name)
    for child in tree.children.get(name, ()):
        _close_if_complete(bd, tree, child, seen)
    # Older versions close the topmost epic by themselves.
    if tree.is_complete(name) and bd.show(name).status not in FINISHED:
        _close(bd, tree, name, WITH_LAST_CHILD, seen)


def reopen(root: Path, task_id: str, reason: str) -> None:
    """Reopen the task, and whatever above it was closed only because its last child was."""
    with turn_at_bd(root) as bd:
        lineage = [task_id]
        for name in lineage:
            issue = bd.show(name)
            if issue.status == "closed" and (name == task_id or issue.close_reason == WITH_LAST_CHILD):
                bd.run("reopen", name, "--reason", reason, "--json")
                if bd.show(name).status == "closed":
                    raise GatewrightError(f"{name} is still closed after `bd reopen`.", f"Reopen it: bd reopen {name}")
            lineage += [up.id for up in issue.dependencies if up.dependency_type == PARENT and up.id not in lineage]


# Running `bd`


@contextmanager
def turn_at_bd(root: Path) -> Iterator[Bd]:
    """Wait for the repository's turn at `bd`, whose embedded database takes one process at a time."""
    if not (program := find_program("bd", root)):
        raise GatewrightError("bd was not found on PATH.", "Install Beads, or put its folder on PATH.")
    with wait_for_lock(Repository.discover(root).state_dir / "locks" / ".bd"):
        yield Bd(program, root)


def _complaint(output: bytes) -> str:
    """Return `bd`'s error. Errors come as text or as JSON, on either stream."""
    text = output.decode(errors="replace").strip()
    try:
        return str(records(msgspec.json.decode(text))[0]["error"])
    except (msgspec.DecodeError, LookupError, TypeError):
        return text[:2000]
