"""This module waits with a time limit and a stop event, and ends the processes that overrun them."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gatewright import clock
from gatewright.locks import try_lock

POLL_SECONDS = 0.1
LOCK_POLL_SECONDS = 0.05
GRACE_SECONDS = 2  # for git to take its locks away


class Interrupted(Exception):
    pass


def pause(seconds: float, stop: threading.Event) -> None:
    if stop.wait(seconds):
        raise Interrupted


def lock_unless_stopped(path: Path, stop: threading.Event) -> BinaryIO:
    """Wait for the lock and take it. Raise Interrupted if `stop` is set while somebody else has it."""
    while not (lock := try_lock(path)):
        pause(LOCK_POLL_SECONDS, stop)
    return lock


def finish(process: subprocess.Popen[bytes], seconds: float, stop: threading.Event) -> tuple[bytes, bytes]:
    """Return the output of a process that leads its own session. Raise TimeoutError or Interrupted after ending it."""
    until = clock.now() + seconds
    with process:
        try:
            while not stop.is_set():
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=POLL_SECONDS)
                if clock.now() > until:
                    raise TimeoutError
            raise Interrupted
        except BaseException:
            end_processes([process.pid])
            raise


def end_processes(pids: Sequence[int]) -> None:
    """End these processes, their descendants and the groups that they lead.

    SIGTERM comes first, so that git removes its locks. SIGKILL follows for whatever ignores that.
    """
    import psutil  # Most commands never get here, and it is slow to import.

    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    processes = []
    for pid in pids:
        with suppress(psutil.Error):
            processes += [parent := psutil.Process(pid), *parent.children(recursive=True)]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, number)
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)
        until = clock.now() + GRACE_SECONDS
        while any(map(is_alive, processes)) and clock.now() < until:
            time.sleep(0.01)
