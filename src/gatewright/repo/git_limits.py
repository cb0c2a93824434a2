"""Says how long a git call may take, and when its caller wants to stop.

The limits are in a context variable, so that they reach every git call of a step without being passed along. A new
thread starts with the defaults.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

DEFAULT_SECONDS = 600.0
LEAST_SECONDS = 60.0  # A short limit that is meant for agents must not make an ordinary checkout fail.
IDLE_SECONDS = 3.0


class GitLimits:
    def __init__(self, seconds: float, should_stop: Callable[[], bool], idle_seconds: float) -> None:
        self.seconds = seconds
        self.should_stop = should_stop
        self.idle_seconds = idle_seconds
        # The error of each folder in which git had to be ended. Later calls there raise it at once, so that code which
        # answers a GitError by trying another way does not wait a second time.
        self.stuck: dict[Path, Exception] = {}


_CURRENT: ContextVar[GitLimits] = ContextVar("git_limits")


def current_limits() -> GitLimits:
    return _CURRENT.get(None) or GitLimits(DEFAULT_SECONDS, lambda: False, IDLE_SECONDS)


@contextmanager
def limit_git(
    seconds: float | None = None, should_stop: Callable[[], bool] | None = None, *, stop_at_once: bool = False
) -> Iterator[None]:
    """Limit each git call in the block. What is not given stays as it was, and stuck folders get another try.

    A step that is told to stop still has to save its agent's edits. So `should_stop` ends only a git that has done no
    work for `IDLE_SECONDS`, unless `stop_at_once` is set.
    """
    outer = current_limits()
    seconds = outer.seconds if seconds is None else seconds
    token = _CURRENT.set(GitLimits(seconds, should_stop or outer.should_stop, 0 if stop_at_once else IDLE_SECONDS))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def seconds_in_step(timeout: float) -> float:
    """Return the time limit of a git call in a step whose commands have this timeout."""
    return max(timeout, LEAST_SECONDS)
