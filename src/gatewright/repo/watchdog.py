"""This module ends this process's git calls if this process dies.

The watchdog is a shell that reads a pipe, because a shell starts in a millisecond and even `status` runs git. Each line
lists the process ids of the calls that are running. The pipe closes when this process dies, and if the last list is not
empty, the shell runs this module on it.

PDEATHSIG would not do: it exists only on Linux, misses git's children, and needs `preexec_fn`, which makes every spawn
copy this process.
"""

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress

from gatewright.deadline import end_processes

SCRIPT = 'pids=; while read -r line; do pids=$line; done; [ -z "$pids" ] || exec "$@" $pids'


class Watchdog:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._pids: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the shell unless it is running. Call this before starting git, so that `watch` takes no time."""
        with self._mutex:
            if self._shell and self._shell.poll() is None:
                return
            self.close()
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", SCRIPT, "gatewright-watchdog", sys.executable, "-P", "-m", __name__],
                bufsize=0,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # A signal to this process's group must not reach it.
            )

    def watch(self, pid: int) -> None:
        with self._mutex:
            self._pids.add(pid)
            self._send()

    def forget(self, pid: int) -> None:
        with self._mutex:
            self._pids.discard(pid)
            self._send()

    def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            shell.communicate()

    def reset_after_fork(self) -> None:
        """Close the pipe in a fork, which would otherwise hide its parent's death."""
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
        self._mutex, self._pids, self._shell = threading.Lock(), set(), None

    def _send(self) -> None:
        if self._shell and self._shell.stdin:
            with suppress(BrokenPipeError):  # Somebody killed the shell. The next call starts another.
                self._shell.stdin.write(f"{' '.join(map(str, self._pids))}\n".encode())


WATCHDOG = Watchdog()
atexit.register(WATCHDOG.close)
os.register_at_fork(after_in_child=WATCHDOG.reset_after_fork)

if __name__ == "__main__":
    end_processes([int(pid) for pid in sys.argv[1:]])
