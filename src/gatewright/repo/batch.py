"""This module asks the git commands that can answer many requests, and keeps them running for the next one.

Starting git takes several times as long as comparing two trees, reading a blob or moving a ref, and a program does
those by the hundred. So while a run is driven, a process that has answered waits for another request:

    git diff-tree --stdin   <-  "4b82... 9f3c...\\nend-5d1e\\n"
                            ->  the diff, and then "end-5d1e\\n", since it repeats any line that names no object

At other times each request gets a process of its own. So does one whose process has died, which is also how a failed
request gets git's own message.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from gatewright.repo.git import Git, GitError, GitProcess, nul_separated

# An older process is asked nothing more. Git reads its settings, the user's attributes and the time only once.
REUSE_SECONDS = 5.0
END = f"end-{os.urandom(12).hex()}".encode()  # no file can be expected to hold this


class _Waiting(NamedTuple):
    process: GitProcess
    started_at: float


_MUTEX = threading.Lock()
_WAITING: defaultdict[object, list[_Waiting]] = defaultdict(list)  # by repository and command
_users = 0


@contextmanager
def keeping_git_running() -> Iterator[None]:
    """Let the requests of all threads share processes, until the last such block ends."""
    global _users
    with _MUTEX:
        _users += 1
    try:
        yield
    finally:
        with _MUTEX:
            _users -= 1
            while _WAITING and not _users:
                for each in _WAITING.popitem()[1]:
                    each.process.dismiss()


def ask(git: Git, command: tuple[str, ...], request: bytes, ending: bytes) -> bytes:
    """Send a request, and return the answer without `ending`, which is what git prints last."""
    # A git with variables or locks is for one workspace or one temporary folder, and must not outlast that.
    may_share = _users and not (git.variables or git.locks)
    answer = _ask_shared(git, command, request, ending) if may_share else b""
    if not answer.endswith(ending):
        done = git.run(*command, stdin=request)
        if not (answer := done.stdout).endswith(ending):
            raise GitError(f"git {command[0]}", done.stderr)
    return answer.removesuffix(ending)


def _ask_shared(git: Git, command: tuple[str, ...], request: bytes, ending: bytes) -> bytes:
    key = git, command
    waiting = _take(key) or _Waiting(git.start(*command), time.monotonic())
    with ExitStack() as unless_kept:
        answer = unless_kept.enter_context(waiting.process).ask(request, lambda output: output.endswith(ending))
        with _MUTEX:
            if _users and answer.endswith(ending):
                _WAITING[key].append(waiting)
                unless_kept.pop_all()
    return answer


def _take(key: object) -> _Waiting | None:
    with _MUTEX:
        while _WAITING[key]:
            waiting = _WAITING[key].pop()
            if time.monotonic() - waiting.started_at < REUSE_SECONDS:
                return waiting
            waiting.process.dismiss()
    return None


# The requests


def update_refs(git: Git, message: str, commands: str) -> None:
    """Carry out commands of `git update-ref`, all or none."""
    request = os.fsencode(f"start\n{commands}commit\n")
    ask(git, ("update-ref", "-m", message, "--stdin"), request, b"commit: ok\n")


def cat_file(git: Git, option: str, names: list[str]) -> bytes:
    """Return what `git cat-file` prints for these objects, with `--batch` or `--batch-check` as the option."""
    return ask(git, ("cat-file", "-z", option), nul_separated(names) + END + b"\0", END + b" missing\n")


def diff_trees(git: Git, command: tuple[str, ...], old: str, new: str) -> bytes:
    """Return what a `git diff-tree` command prints for two trees, given their full ids."""
    pair = f"{old} {new}\n".encode()
    answer = ask(git, (*command, "--stdin"), pair + END + b"\n", END + b"\n")
    if not answer.startswith(pair):  # it would pass over a tree that it cannot read, as if nothing differed
        raise GitError("git diff-tree", b"it could not read the trees " + pair)
    return answer.removeprefix(pair)
