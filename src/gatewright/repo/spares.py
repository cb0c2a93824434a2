"""A spare is a new workspace that is checked out in the background, for a step that has yet to start.

A spare only saves time. Nothing about it is trusted: the step that gets it resets it like any other, and that is also
where a failure is reported.

Git knows the times of files only to the second. So it reads every file that is as new as the index, until it has
written another index. If there is time, a spare is therefore filled again a second later, so that no step has to.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.deadline import POLL_SECONDS, Interrupted
from gatewright.errors import GatewrightError
from gatewright.repo.git import current_limits, limit_git

SECOND_FILL_SECONDS = 1.0


class Spares:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(os.cpu_count() or 1)
        self._mutex = threading.Lock()
        self._spares: dict[Path, _Spare] = {}  # by the workspace's folder
        self._stop = threading.Event()

    def start(self, folder: Path, make: Callable[[], None], fill_again: Callable[[], None]) -> None:
        """Call each function in a thread once a core is free for it, unless that has been asked for already."""
        stop, seconds = self._stop, current_limits().seconds

        def run() -> None:
            with suppress(GatewrightError, OSError), limit_git(seconds, stop.is_set, stop_at_once=True):
                for pause, fill in (0, make), (SECOND_FILL_SECONDS, fill_again):
                    stop.wait(pause)
                    with self._turns, spare.filling:
                        if stop.is_set() or spare.is_wanted:
                            return
                        fill()

        with self._mutex:
            if folder not in self._spares:
                spare = _Spare(threading.Thread(target=run, name=f"spare {folder.name}"))
                spare.thread.start()
                self._spares[folder] = spare

    def leave_to_step(self, folder: Path) -> None:
        """Leave this workspace to a step. If it is being filled now, wait, which is quicker than making another."""
        with self._mutex:
            if not (spare := self._spares.get(folder)):
                return
        spare.is_wanted = True
        while not spare.filling.acquire(timeout=POLL_SECONDS):
            if current_limits().should_stop():
                raise Interrupted
        spare.filling.release()

    def stop(self) -> None:
        """End what is under way. More may be started afterwards."""
        with self._mutex:
            self._stop.set()
            for spare in self._spares.values():
                spare.thread.join()
            self._spares, self._stop = {}, threading.Event()


@dataclass
class _Spare:
    thread: threading.Thread
    filling: threading.Lock = field(default_factory=threading.Lock)
    is_wanted: bool = False  # by a step
