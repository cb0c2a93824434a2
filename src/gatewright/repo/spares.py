"""A spare is a workspace that is reset in the background, for a step that has yet to start.

Its lock is held from then until a step takes it, so that step need not look at every file again. A spare only saves
time. If its reset fails or has not begun, the step does that as usual, and reports what goes wrong.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from gatewright.deadline import POLL_SECONDS
from gatewright.errors import GatewrightError
from gatewright.repo.git import current_limits, limit_git
from gatewright.repo.workspace import Workspace


class _Spare:
    def __init__(self, workspace: Workspace, commit: str, turns: threading.Semaphore) -> None:
        self.workspace = workspace
        self.stop = threading.Event()
        self._in_use = threading.Lock()  # by the reset, or for good by whoever has taken the workspace
        arguments = commit, turns, current_limits().seconds
        threading.Thread(target=self._reset, args=arguments, name=f"spare {workspace.folder.name}").start()

    def _reset(self, commit: str, turns: threading.Semaphore, seconds: float) -> None:
        with turns:
            if not self._in_use.acquire(blocking=False):
                return
            try:
                with suppress(GatewrightError, OSError), limit_git(seconds, self.stop.is_set):
                    if not self.stop.is_set():
                        self.workspace.reset_in_advance(commit)
            finally:
                self._in_use.release()

    def take(self) -> None:
        """Wait for the reset if it is under way, and else keep it from starting."""
        while not self._in_use.acquire(timeout=POLL_SECONDS):
            if current_limits().should_stop():
                self.stop.set()


class Spares:
    def __init__(self) -> None:
        self._held: dict[Path, _Spare] = {}  # by the workspace's folder
        self._turns = threading.Semaphore(os.cpu_count() or 1)

    def add(self, workspace: Workspace, commit: str) -> None:
        self._held[workspace.folder] = _Spare(workspace, commit, self._turns)

    def take(self, folder: Path) -> Workspace | None:
        """Return the spare in this folder, if there is one."""
        if not (spare := self._held.pop(folder, None)):
            return None
        spare.take()
        if spare.workspace.is_intact:
            return spare.workspace
        spare.workspace.close()
        return None

    def release(self) -> None:
        """Give them all back to the pool."""
        held = self._held.copy()
        for spare in held.values():
            spare.stop.set()
        for workspace in filter(None, map(self.take, held)):
            workspace.close()
