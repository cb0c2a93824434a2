"""Starts supervisors. Python takes longer to start than many a check to run, so outside the sandbox they are forks."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
PATIENCE = 60.0


def spawn(
    arguments: Sequence[str],
    descriptors: Sequence[int],
    streams: Sequence[int],
    sandbox: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    stdin, stdout, stderr = streams
    return subprocess.Popen(
        [*sandbox, *SUPERVISOR, *arguments, *map(str, descriptors)],
        cwd="/",
        env=env,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=descriptors,
        start_new_session=True,
    )


class Nursery:
    """A supervisor that runs nothing, and forks one that does on request. It lasts as long as this process."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._open: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._disown)

    def fork(self, descriptors: Sequence[int]) -> int:
        """Returns its process id. The first three descriptors become its standard streams."""
        with self._mutex:
            if self._open and self._open[0].poll() is not None:
                self.close()
            try:
                _, line = self._open = self._open or self._start()
                socket.send_fds(line, [b"."], descriptors)
                if not (pid := line.recv(32)):
                    raise OSError("No supervisor could be started.")
            except BaseException:
                self.close()  # a late answer must not be taken for the next one's
                raise
            if int(pid) < 0:
                raise OSError(-int(pid), os.strerror(-int(pid)))
            return int(pid)

    def close(self) -> None:
        if self._open:
            (process, line), self._open = self._open, None
            line.close()
            process.kill()
            process.wait()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        line, theirs = socket.socketpair()
        line.settimeout(PATIENCE)
        with theirs:
            return spawn(["nursery"], [theirs.fileno()], [subprocess.DEVNULL] * 3), line

    def _disown(self) -> None:
        self._mutex = threading.Lock()
        if self._open:
            self._open[1].close()
        self._open = None


NURSERY = Nursery()
