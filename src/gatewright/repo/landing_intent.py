"""This module records a landing before it acts, and takes git's locks so that a killed landing can be finished."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from gatewright import clock
from gatewright.repo import disk
from gatewright.repo.disk import read_if_present
from gatewright.repo.git import Git, GitError
from gatewright.repo.repository import Repository

PATIENCE_MS = 500  # An editor that polls `git status` takes locks for a moment.


@dataclass(frozen=True)
class Move:
    result: Literal["landed", "moved", "blocked", "full"]
    problem: str = ""
    """For a full disk, where it is."""


class BlockedError(Exception):
    """Something that only the user can clear is in the way of a landing."""


@dataclass(frozen=True)
class Intent:
    """An intent is a landing in progress. One that is found by the holder of the landing lock has been killed."""

    old: str
    new: str
    git_dir: str | None
    """Of the worktree that has the branch checked out."""
    head_lock: str | None = None
    """The fingerprint of the lock that git took on that worktree's HEAD. Set just before the first file is written."""

    @classmethod
    def load(cls, path: Path) -> "Intent | None":
        content = disk.read_if_present(path)
        return cls(**json.loads(content)) if content else None

    def save(self, path: Path) -> None:
        disk.write_durably(path, json.dumps(asdict(self)).encode())


def intent_path(repo: Repository, branch: str) -> Path:
    return repo.state_dir / "landing" / f"{hashlib.sha256(os.fsencode(branch)).hexdigest()[:16]}.json"


# Taking git's own locks in such a way that those of a killed landing can be told from anyone else's


@contextmanager
def index_lock(git_dir: Path, new: str) -> Iterator[None]:
    """Hold the index's lock. Git never reads another's index.lock, so ours can say whose it is."""
    lock = git_dir / "index.lock"
    deadline = clock.now() + PATIENCE_MS / 1000
    while not _create(lock, _signature(new)):
        if clock.now() > deadline:
            raise _held(lock)
        time.sleep(0.02)
    try:
        yield
    finally:
        _remove_if_holding(lock, _signature(new))


@contextmanager
def ref_transaction(git: Git, branch: str, old: str, new: str) -> Iterator[None]:
    """Lock the branch at old, and HEAD if it is on the branch. The branch moves if the block ends without an error."""
    git = git.with_config(f"core.filesRefLockTimeout={PATIENCE_MS}")
    with git.start("update-ref", "-m", "gatewright: land", "--stdin") as process:
        commands = os.fsencode(f"start\nupdate refs/heads/{branch} {new} {old}\nprepare\n")
        if process.ask(commands, lambda output: output.count(b"\n") == 2) != b"start: ok\nprepare: ok\n":
            raise _refusal(branch, process.communicate()[1])
        yield
        _, stderr = process.communicate(b"commit\n")
        if process.returncode != 0:
            raise GitError(f"Moving {branch}", stderr)


def head_lock_fingerprint(git_dir: Path) -> str:
    """Identify HEAD's lock. Git leaves this lock empty, so it can only be known by its file."""
    try:
        found = (git_dir / "HEAD.lock").stat()
    except FileNotFoundError:
        return "none"
    return f"{found.st_ino} {found.st_ctime_ns}"


def remove_own_locks(common_dir: Path, branch: str, killed: Intent) -> None:
    _remove_if_holding(common_dir / f"refs/heads/{branch}.lock", killed.new.encode())
    if killed.git_dir:
        git_dir = Path(killed.git_dir)
        _remove_if_holding(git_dir / "index.lock", _signature(killed.new))
        if killed.head_lock == head_lock_fingerprint(git_dir) != "none":
            (git_dir / "HEAD.lock").unlink()


def _refusal(branch: str, stderr: bytes) -> Exception:
    held = re.search(r"Unable to create '(.*)': File exists", os.fsdecode(stderr))
    return _held(held[1]) if held else GitError(f"Locking {branch}", stderr)


def _held(lock: str | Path) -> BlockedError:
    return BlockedError(f"Another git process holds {lock}. If none is running, delete that file.")


def _signature(new: str) -> bytes:
    return f"gatewright is landing {new}".encode()


def _create(lock: Path, content: bytes) -> bool:
    try:
        file = lock.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:
        lock.unlink()  # Unsigned, it would pass for another's and stop the user's git too.
        raise
    return True


def _remove_if_holding(lock: Path, content: bytes) -> None:
    if read_if_present(lock).strip() == content:
        lock.unlink()
