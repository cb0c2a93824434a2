"""This module measures time limits, leaving out the time for which this process is frozen.

A frozen engine's commands are paused, so that time must not count against them. Whatever waits under a limit reads
this clock several times a second. A long gap between two readings therefore means that no such thread could run.
"""

import threading
import time

LONGEST_GAP = 2.0  # seconds

_mutex = threading.Lock()
_read_at = _counted = time.monotonic()


def now() -> float:
    global _read_at, _counted
    with _mutex:
        before, _read_at = _read_at, time.monotonic()
        _counted += min(_read_at - before, LONGEST_GAP)
        return _counted
