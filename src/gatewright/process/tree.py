"""This module is the engine's end of a supervisor: one command and everything that it starts."""

import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from gatewright.events.replies import Resources
from gatewright.process import supervisor
from gatewright.process.environment import inherited

if TYPE_CHECKING:
    import psutil


MARK = "GATEWRIGHT_TREE"  # inherited by every descendant, so that they can be found without their supervisor
PATIENCE = 5.0
START_PATIENCE = 60.0
HEARTBEAT_SECONDS = 0.2
MOST_LISTENERS = 250
FOR_PYTHON = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
# Python would compile a script each time that it starts. A module's bytecode is kept.
AS_MODULE = "import sys; sys.path.append(sys.argv[1].rpartition('/')[0]); __import__('supervisor').main(*sys.argv[2:])"
SUPERVISOR = (sys.executable, "-I", "-S", "-c", AS_MODULE, supervisor.__file__)
FORK_SECONDS = 60.0


class Tree:
    """`channel` becomes readable when the supervisor has something to say, and `listen` hears it."""

    def __init__(self, hold: Sequence[int], sandbox: Sequence[str] = ()) -> None:
        self._mark = uuid.uuid4().hex
        self._heard = b""
        self._has_hung_up = False
        self._beat_at = time.monotonic()
        self.listeners: list[socket.socket] = []  # in the sandbox's network
        with ExitStack() as ours, ExitStack() as theirs:
            self.channel, channel = socket.socketpair()
            ours.enter_context(self.channel)
            descriptors = [theirs.enter_context(channel).fileno(), *hold]
            streams: list[int] = []

            def pipe(mode: str) -> IO[bytes]:
                near, far = os.pipe() if mode == "rb" else reversed(os.pipe())
                theirs.callback(os.close, far)
                streams.append(far)
                os.set_blocking(near, False)
                return ours.enter_context(os.fdopen(near, mode, buffering=0))

            self.stdin, self.stdout, self.stderr = pipe("wb"), pipe("rb"), pipe("rb")
            self._bubblewrap = spawn([], descriptors, streams, sandbox, inherited(FOR_PYTHON)) if sandbox else None
            self._pid = self._bubblewrap.pid if self._bubblewrap else FORK_SERVER.fork([*streams, *descriptors])
            self._open = ours.pop_all()

    def close(self) -> None:
        self._open.close()

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        lease: float | None,
        listen_on: Iterable[tuple[str, int]] = (),
    ) -> None:
        # The environment is sent rather than inherited, because Python adds locale settings to its own.
        orders = list(argv), str(cwd.absolute()), {**env, MARK: self._mark}, lease, [(*each,) for each in listen_on]
        with suppress(ConnectionError):
            self.channel.sendall(marshal.dumps(orders))

    def send_heartbeat(self) -> None:
        if (now := time.monotonic()) - self._beat_at >= HEARTBEAT_SECONDS:
            self._beat_at = now
            self.channel.setblocking(False)  # a supervisor that has stopped reading must not hold the engine up
            with suppress(OSError):
                self.channel.send(b".")

    def await_start(self) -> bool:
        """Return whether the supervisor got as far as the command."""
        self.channel.settimeout(START_PATIENCE)
        if self.listen():
            return True
        if self._bubblewrap:
            with suppress(subprocess.TimeoutExpired):
                self._bubblewrap.wait(PATIENCE)  # until it has said why
        return False

    def listen(self) -> bool:
        """Return whether the supervisor is still there."""
        try:
            words, descriptors, _, _ = socket.recv_fds(self.channel, 4096, MOST_LISTENERS)
        except TimeoutError:
            return False
        except ConnectionError:
            words, descriptors = b"", []
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self.listeners.append(self._open.enter_context(socket.socket(fileno=descriptor)))
        self._heard += words
        self._has_hung_up = not words
        return bool(words)

    def end(self) -> None:
        """Kill whatever is still running, and return when it is gone."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)
        self.channel.settimeout(PATIENCE)
        while self.listen():
            pass
        if self._bubblewrap:  # a sandbox takes its processes with it
            self._bubblewrap.kill()
            self._bubblewrap.wait()
            return
        if not self._has_hung_up:  # it is stuck, and so its id is still its own
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self.listen()
        if b"done\n" not in self._heard:
            _kill_orphans(self._mark, self._figure(b"started"))

    @property
    def unstartable(self) -> bool:
        return b"unstartable\n" in self._heard

    @property
    def has_expired(self) -> bool:
        return b"expired\n" in self._heard

    @property
    def was_paused(self) -> bool:
        return b"paused\n" in self._heard

    @property
    def code(self) -> int | None:
        """Return the exit code, or None unless the command ended by itself."""
        return self._figure(b"exited")

    @property
    def used(self) -> Resources:
        """Return what the ended command has used, or nothing if the supervisor did not live to say."""
        return _resources(*self._figures(b"used") or (0, 0, 0))

    def sample(self) -> Resources:
        """Return what the command has used so far.

        A process's figures include those of the children that it has reaped.
        """
        import psutil

        seconds, memory, disk = 0.0, 0, 0
        processes = []
        with suppress(psutil.Error):
            top = psutil.Process(self._pid)
            processes = [top, *_descendants(top)]  # parents first, so that none is counted twice
        for index, process in enumerate(processes):
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                seconds += times.children_user + times.children_system
                if index > bool(self._bubblewrap):  # past bubblewrap and the supervisor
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


def _descendants(top: "psutil.Process") -> list["psutil.Process"]:
    """Return a process's descendants.

    psutil reads every process of the machine for this. Most Linux kernels list each thread's children.
    """
    import psutil

    if not Path("/proc/thread-self/children").exists():
        return top.children(recursive=True)
    found = [top]
    for parent in found:
        with suppress(OSError):
            for thread in Path(f"/proc/{parent.pid}/task").iterdir():
                with suppress(OSError):
                    for pid in (thread / "children").read_bytes().split():
                        with suppress(psutil.Error):
                            found.append(psutil.Process(int(pid)))
    return found[1:]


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


# Starting supervisors
#
# Python takes longer to start than many a check to run, so outside the sandbox they are forks.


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


class ForkServer:
    """A fork server is a supervisor that runs nothing, and forks one that does on request.

    It lasts as long as this process.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._open: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._disown)

    def fork(self, descriptors: Sequence[int]) -> int:
        """Fork a supervisor and return its process id. The first three descriptors become its standard streams."""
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
        line.settimeout(FORK_SECONDS)
        with theirs:
            return spawn(["fork-server"], [theirs.fileno()], [subprocess.DEVNULL] * 3), line

    def _disown(self) -> None:
        self._mutex = threading.Lock()
        if self._open:
            self._open[1].close()
        self._open = None


FORK_SERVER = ForkServer()
