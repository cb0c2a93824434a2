"""A spare is a new workspace that is checked out in the background, for a step that has yet to start.

A spare only saves time. Nothing about it is trusted: the step that gets it resets it like any other, and that is also
where a failure is reported.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gatewright.deadline import POLL_SECONDS, Interrupted
from gatewright.errors import GatewrightError
from gatewright.repo.git import current_limits, limit_git


class Spares:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(os.cpu_count() or 1)
        self._mutex = threading.Lock()
        self._asked_for: dict[Path, threading.Thread] = {}  # by the workspace's folder
        self._begun: set[Path] = set()
        self._stop = threading.Event()

    def start(self, folder: Path, make: Callable[[], None]) -> None:
        """Call `make` in a thread once a core is free for it, unless that has been asked for already."""
        stop, seconds = self._stop, current_limits().seconds

        def run() -> None:
            with self._turns, suppress(GatewrightError, OSError), limit_git(seconds, stop.is_set, stop_at_once=True):
                self._begun.add(folder)
                if not stop.is_set():
                    make()

        with self._mutex:
            if folder not in self._asked_for:
                (thread := threading.Thread(target=run, name=f"spare {folder.name}")).start()
                self._asked_for[folder] = thread

    def wait_for(self, folder: Path) -> None:
        """Wait if this workspace is being made now, which is quicker than making another."""
        with self._mutex:
            thread = self._asked_for.get(folder) if folder in self._begun else None
        while thread and thread.is_alive():
            if current_limits().should_stop():
                raise Interrupted
            thread.join(POLL_SECONDS)

    def stop(self) -> None:
        """End what is under way. More may be started afterwards."""
        with self._mutex:
            self._stop.set()
            for thread in self._asked_for.values():
                thread.join()
            self._asked_for, self._begun, self._stop = {}, set(), threading.Event()
