"""A spare is a workspace that is reset in the background, for a step that has yet to start.

Its lock is held from then until a step takes it, so that step need not look at every file again. A spare only saves
time. If its reset fails or has not begun, the step does that as usual, and reports what goes wrong.
"""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gatewright.deadline import POLL_SECONDS
from gatewright.errors import GatewrightError
from gatewright.repo.git import current_limits, limit_git
from gatewright.repo.workspace import Workspace


class _Spare(NamedTuple):
    workspace: Workspace
    reset: Future[None]
    stop: threading.Event


class Spares:
    def __init__(self) -> None:
        self._held: dict[Path, _Spare] = {}  # by the workspace's folder
        self._threads = ThreadPoolExecutor(max((os.cpu_count() or 1) - 1, 1))  # which leaves a core for the steps

    def add(self, workspace: Workspace, commit: str) -> None:
        stop, seconds = threading.Event(), current_limits().seconds

        def reset() -> None:
            threading.current_thread().name = f"spare {workspace.folder.name}"
            with suppress(GatewrightError, OSError), limit_git(seconds, stop.is_set):
                workspace.reset_in_advance(commit)

        self._held[workspace.folder] = _Spare(workspace, self._threads.submit(reset), stop)

    def take(self, folder: Path) -> Workspace | None:
        """Return the spare in this folder, if there is one, once its reset is over."""
        if not (spare := self._held.pop(folder, None)):
            return None
        while not spare.reset.cancel() and wait([spare.reset], POLL_SECONDS).not_done:
            if current_limits().should_stop():
                spare.stop.set()
        if spare.workspace.is_intact:
            return spare.workspace
        spare.workspace.close()
        return None

    def release(self) -> None:
        """Give them all back to the pool."""
        held = self._held.copy()
        for spare in held.values():
            spare.stop.set()
            spare.reset.cancel()
        for workspace in filter(None, map(self.take, held)):
            workspace.close()
