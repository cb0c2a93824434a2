"""What a landing writes down before it acts, and how it ends."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from gatewright.repo import disk
from gatewright.repo.repository import Repository


@dataclass(frozen=True)
class Move:
    result: Literal["landed", "moved", "blocked", "full"]
    problem: str = ""
    """For a full disk, where it is."""


class BlockedError(Exception):
    """Something that only the user can clear is in the way of a landing."""


@dataclass(frozen=True)
class Intent:
    """A landing in progress. Found by a process that holds the landing lock, it is one that was killed."""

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
