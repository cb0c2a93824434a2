"""The one code path that moves a target.

A branch that is checked out is moved by `mover` in a process and a session of its own, so that a killed engine cannot
leave the user's files half done. That process inherits the branch's landing lock, which is how a later call waits for
it. Any other, such as a program's, takes only a transaction on its ref, which git abandons if the engine dies.
"""

import json
import subprocess
import sys
from dataclasses import replace
from typing import BinaryIO

from gatewright.locks import wait_for_lock
from gatewright.repo.git import GitError
from gatewright.repo.intent import Intent, Move, intent_path
from gatewright.repo.mover import Mover
from gatewright.repo.objects import write_commit
from gatewright.repo.repository import Repository
from gatewright.repo.worktrees import checkouts_of
from gatewright.room import no_room

__all__ = ["Move", "has_landed", "move_target", "seal"]


def seal(repo: Repository, tree: str, parent: str, message: str) -> str:
    """The commit to land: the user's own, and signed if the user's git signs."""
    sign = repo.git.text("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"
    git = replace(repo.git.with_config("user.useConfigOnly=true"), terminal=sign)
    return write_commit(git, tree, [parent], message, sign=sign)


def move_target(repo: Repository, branch: str, old: str, new: str) -> Move:
    """Move the branch from old to new if it is still at old, and bring along the worktree that has it checked out."""
    try:
        with _lock(repo, branch) as lock:
            if checkouts_of(repo.git, repo.common_dir, branch) or intent_path(repo, branch).exists():
                return _move_detached(repo, branch, old, new, lock)
            return _unless_full(Mover(repo, branch, lock.fileno(), is_detached=False).move(old, new))
    except GitError:  # The mover died. The next one repairs what it left, and the user's checkout should not wait.
        with _lock(repo, branch) as lock:
            return _move_detached(repo, branch, old, new, lock)


def has_landed(repo: Repository, branch: str, new: str) -> bool:
    """Whether the branch contains the commit, once a landing that had begun is over."""
    with _lock(repo, branch) as lock:
        unfinished = Intent.load(intent_path(repo, branch))
        if unfinished and unfinished.new == new:
            _move_detached(repo, branch, unfinished.old, new, lock)
        return repo.contains(branch, new)


def _lock(repo: Repository, branch: str) -> BinaryIO:
    return wait_for_lock(intent_path(repo, branch).with_suffix(".lock"))


def _move_detached(repo: Repository, branch: str, old: str, new: str, lock: BinaryIO) -> Move:
    # -P, or a module in the current folder could stand in for one of Python's.
    command = [
        sys.executable,
        "-P",
        "-m",
        "gatewright.repo.mover",
        str(repo.root),
        branch,
        old,
        new,
        str(lock.fileno()),
    ]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    ) as mover:
        stdout, stderr = mover.communicate()
    if mover.returncode != 0:
        raise GitError(f"Landing on {branch}", stderr)
    return _unless_full(Move(*json.loads(stdout)))


def _unless_full(move: Move) -> Move:
    if move.result == "full":
        raise no_room(move.problem)
    return move
