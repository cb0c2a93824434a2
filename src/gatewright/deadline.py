"""Waiting for what is on the other side of a network: never for long, and never past being told to stop."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

POLL_SECONDS = 0.1
GRACE_SECONDS = 2  # for git to take its locks away


class Interrupted(Exception):
    pass


def pause(seconds: float, stop: threading.Event) -> None:
    if stop.wait(seconds):
        raise Interrupted


def finish(process: subprocess.Popen[bytes], seconds: float, stop: threading.Event) -> tuple[bytes, bytes]:
    """The output of a process that leads its own session. Raises TimeoutError or Interrupted once that is ended."""
    until = time.monotonic() + seconds
    with process:
        try:
            while not stop.is_set():
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=POLL_SECONDS)
                if time.monotonic() > until:
                    raise TimeoutError
            raise Interrupted
        except BaseException:
            _end(process)
            raise


def _end(process: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS)
            return
