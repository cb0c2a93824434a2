"""This module is the one code path that moves a target.

A branch that is checked out is moved by `mover` in a process and a session of its own, so that a killed engine cannot
leave the user's files half done. That process inherits the branch's landing lock, which is how a later call waits for
it. Any other, such as a program's, takes only a transaction on its ref, which git abandons if the engine dies.

Each git call of the detached process has the time limit of the step that started it. An engine that is told to stop
asks that process to stop too, which it does only if git is stuck before any file is written. Otherwise the engine
waits a little, and then leaves it to finish alone.
"""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO, TypeVar

from gatewright.disk_full import no_space
from gatewright.errors import GatewrightError
from gatewright.locks import try_lock
from gatewright.repo.git import GitError, GitStuck, current_limits
from gatewright.repo.landing_intent import Intent, Move, intent_path
from gatewright.repo.mover import Mover, stop_request_path
from gatewright.repo.objects import write_commit
from gatewright.repo.repository import Repository, checkouts_of

T = TypeVar("T")
POLL_SECONDS = 0.01
STOP_WAIT_SECONDS = 10.0


def seal(repo: Repository, tree: str, parent: str, message: str) -> str:
    """Return the commit to land: the user's own, and signed if the user's git signs."""
    sign = "commit.gpgsign" in repo.settings() and repo.git.text("config", "--type=bool", "commit.gpgsign") == "true"
    git = replace(repo.git.with_config("user.useConfigOnly=true"), terminal=sign)
    return write_commit(git, tree, [parent], message, sign=sign)


def move_target(repo: Repository, branch: str, old: str, new: str) -> Move:
    """Move the branch from old to new if it is still at old, and bring along the worktree that has it checked out."""
    try:
        with _lock(repo, branch, new) as lock:
            if checkouts_of(repo.git, repo.common_dir, branch) or intent_path(repo, branch).exists():
                return _move_detached(repo, branch, old, new, lock)
            return _unless_full(Mover(repo, branch, lock.fileno(), is_detached=False).move(old, new))
    except GitStuck as error:  # The branch may have moved, so the step must stay open and not count as abandoned.
        raise GatewrightError(error.message, error.remedy) from None
    except GitError:  # The mover died. The next one repairs what it left, and the user's checkout should not wait.
        with _lock(repo, branch, new) as lock:
            return _move_detached(repo, branch, old, new, lock)


def has_landed(repo: Repository, branch: str, new: str) -> bool:
    """Return whether the branch contains the commit, once a landing that had begun is over."""
    with _lock(repo, branch, new) as lock:
        unfinished = Intent.load(intent_path(repo, branch))
        if unfinished and unfinished.new == new:
            _move_detached(repo, branch, unfinished.old, new, lock)
        return repo.contains(branch, new)


def _lock(repo: Repository, branch: str, new: str) -> BinaryIO:
    path = intent_path(repo, branch).with_suffix(".lock")
    lock = _wait_for_landing(repo, branch, new, lambda: try_lock(path))
    stop_request_path(repo, branch).unlink(missing_ok=True)  # It was meant for an earlier holder of the lock.
    return lock


def _wait_for_landing(repo: Repository, branch: str, new: str, poll: Callable[[], T | None]) -> T:
    """Return the first result of `poll`. Give up `STOP_WAIT_SECONDS` after the caller has been told to stop."""
    should_stop, until = current_limits().should_stop, None
    while (result := poll()) is None:
        if until is None and should_stop():
            stop_request_path(repo, branch).write_text(new)
            until = time.monotonic() + STOP_WAIT_SECONDS
        if until is not None and time.monotonic() > until:
            raise GatewrightError(
                f"A landing on {branch} is still under way. It goes on alone, so that your files are not left mixed.",
                "Wait for it, or end the git filter that it is waiting for. Then give the command again.",
            )
        time.sleep(POLL_SECONDS)
    return result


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
        str(current_limits().seconds),
    ]
    mover = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )
    # The thread reaps the process even if nobody waits for it any more.
    outputs: list[tuple[bytes, bytes]] = []
    threading.Thread(target=lambda: outputs.append(mover.communicate()), daemon=True).start()
    stdout, stderr = _wait_for_landing(repo, branch, new, lambda: outputs[0] if outputs else None)
    if mover.returncode != 0:
        raise GitError(f"Landing on {branch}", stderr)
    return _unless_full(Move(*json.loads(stdout)))


def _unless_full(move: Move) -> Move:
    if move.result == "full":
        raise no_space(move.problem)
    return move
