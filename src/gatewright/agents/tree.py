"""The engine's end of a supervisor: one command and everything that it starts."""

import marshal
import os
import socket
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gatewright.agents.environment import inherited
from gatewright.core.reply import Resources

SUPERVISOR = Path(__file__).with_name("supervisor.py")
MARK = "GATEWRIGHT_TREE"  # inherited by every descendant, so that they can be found without their supervisor
PATIENCE = 5.0
START_PATIENCE = 60.0
FOR_PYTHON = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")


class Tree:
    """`channel` becomes readable when the supervisor has something to say, and `listen` hears it."""

    def __init__(self, cwd: Path, hold: Sequence[int], sandbox: Sequence[str] = ()) -> None:
        self._sandboxed = bool(sandbox)
        self._mark = uuid.uuid4().hex
        self._heard = b""
        self.channel, theirs = socket.socketpair()
        with theirs:
            descriptors = (theirs.fileno(), *hold)
            try:
                self._supervisor = subprocess.Popen(
                    [*sandbox, sys.executable, "-I", "-S", SUPERVISOR, *map(str, descriptors)],
                    cwd="/" if sandbox else cwd,
                    env=inherited(FOR_PYTHON) if sandbox else None,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    pass_fds=descriptors,
                    start_new_session=True,
                )
            except OSError:
                self.channel.close()
                raise
        assert self._supervisor.stdin and self._supervisor.stdout and self._supervisor.stderr
        self.stdin, self.stdout, self.stderr = self._supervisor.stdin, self._supervisor.stdout, self._supervisor.stderr
        for pipe in (self.stdin, self.stdout, self.stderr):
            os.set_blocking(pipe.fileno(), False)

    def start(self, argv: Sequence[str], env: Mapping[str, str], lease: float | None) -> None:
        # The environment is sent rather than inherited, because Python adds locale settings to its own.
        with suppress(ConnectionError):
            self.channel.sendall(marshal.dumps((list(argv), {**env, MARK: self._mark}, lease)))

    def renew_lease(self) -> None:
        with suppress(OSError):
            self.channel.send(b".")

    def await_start(self) -> bool:
        """Return whether the supervisor got as far as the command."""
        self.channel.settimeout(START_PATIENCE)
        if self.listen():
            return True
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(PATIENCE)  # until it has said why
        return False

    def listen(self) -> bool:
        """Return whether the supervisor is still there."""
        try:
            words = self.channel.recv(4096)
        except (ConnectionError, TimeoutError):
            return False
        self._heard += words
        return bool(words)

    def end(self) -> None:
        """Kill whatever is still running, and return when it is gone."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)
        self.channel.settimeout(PATIENCE)
        while self.listen():
            pass
        self._supervisor.kill()  # it has hung up, or it is stuck
        self._supervisor.wait()
        if b"done\n" not in self._heard and not self._sandboxed:  # a sandbox takes its processes with it
            _kill_orphans(self._mark, self._figure(b"started"))

    def close(self) -> None:
        for end in (self.channel, self.stdin, self.stdout, self.stderr):
            end.close()

    @property
    def unstartable(self) -> bool:
        return b"unstartable\n" in self._heard

    @property
    def has_expired(self) -> bool:
        return b"expired\n" in self._heard

    @property
    def code(self) -> int | None:
        """None unless the command ended by itself."""
        return self._figure(b"exited")

    @property
    def used(self) -> Resources:
        """Once it has ended. Nothing, if the supervisor did not live to say."""
        return _resources(*self._figures(b"used") or (0, 0, 0))

    def sample(self) -> Resources:
        """So far. A process's figures include those of the children that it has reaped."""
        import psutil

        seconds, memory, disk = 0.0, 0, 0
        processes = []
        with suppress(psutil.Error):
            top = psutil.Process(self._supervisor.pid)
            processes = [top, *top.children(recursive=True)]  # parents first, so that none is counted twice
        for index, process in enumerate(processes):
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                seconds += times.children_user + times.children_system
                if index > self._sandboxed:  # past bubblewrap and the supervisor
                    seconds += times.user + times.system
                    memory += process.memory_info().rss
                if hasattr(process, "io_counters"):  # not on macOS
                    traffic = process.io_counters()
                    disk += traffic.read_bytes + traffic.write_bytes
        return _resources(round(1000 * seconds), memory, disk)

    def _figure(self, word: bytes) -> int | None:
        return next(iter(self._figures(word)), None)

    def _figures(self, word: bytes) -> list[int]:
        line = next((line for line in self._heard.splitlines() if line.startswith(word)), b"")
        return [int(figure) for figure in line.split()[1:]]


def _resources(cpu_ms: int, memory_bytes: int, disk_bytes: int) -> Resources:
    return Resources(cpu_ms, round(memory_bytes / 2**20), round(disk_bytes / 2**20))


def _kill_orphans(mark: str, session: int | None) -> None:
    """Do what we can of the job of a supervisor that was itself killed."""
    import psutil

    def orphans() -> set[psutil.Process]:
        found = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if os.getsid(pid) == session or process.environ().get(MARK) == mark:
                    found |= {process, *process.children(recursive=True)}
        return found

    killed: set[psutil.Process] = set()
    while left := orphans() - killed:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        killed |= left
