"""Talks to one running git, and ends it if it runs out of time or is stuck when its caller wants to stop."""

import os
import select
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Self

from gatewright import clock
from gatewright.deadline import POLL_SECONDS, Interrupted, end_processes
from gatewright.errors import GatewrightError
from gatewright.repo.git_limits import current_limits
from gatewright.repo.watchdog import WATCHDOG

CHUNK_BYTES = 65536
REMEDY = "Look for a filter or signing program that hangs, or a named pipe where git expects a file. Then try again."


class GitError(GatewrightError):
    """Git failed where it was expected to work."""

    def __init__(self, what: str, stderr: bytes, remedy: str = "") -> None:
        self.stderr = stderr.decode(errors="replace").strip()
        super().__init__(f"{what} failed: {self.stderr or 'it was killed or gave no reason'}", remedy)


class GitStuck(GitError):
    """Git did not finish, and was ended."""


class GitStopped(GitStuck, Interrupted):
    """Git was ended because its caller had been told to stop. A step that this reaches is abandoned, not failed."""


class GitProcess:
    """Leaving the `with` block ends git and its children if git is still running."""

    def __init__(self, spawn: Callable[[], subprocess.Popen[bytes]], command: str, cwd: Path) -> None:
        self._command, self._cwd, self._limits = command, cwd, current_limits()
        if earlier := self._limits.stuck.get(cwd):
            raise earlier
        WATCHDOG.start()
        self._process = process = spawn()
        WATCHDOG.watch(process.pid)
        assert process.stdin and process.stdout and process.stderr
        self._stdin = process.stdin
        self._stdout, self._stderr = bytearray(), bytearray()
        self._unfinished = {process.stdout.fileno(): self._stdout, process.stderr.fileno(): self._stderr}
        self._work_done: object = None
        self._worked_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process as process:
            if process.poll() is None:
                end_processes([process.pid])
        WATCHDOG.forget(process.pid)

    @property
    def returncode(self) -> int:
        return self._process.returncode

    def communicate(self, stdin: bytes = b"") -> tuple[bytes, bytes]:
        """Send the last of git's input, wait for git to exit, and return its stdout and stderr."""
        self._exchange(stdin, lines=None)
        self._process.wait()  # Git closes stderr only by exiting. With a timeout, `wait` would sleep on every call.
        return bytes(self._stdout), bytes(self._stderr)

    def ask(self, stdin: bytes, lines: int) -> bytes:
        """Send some input, and return stdout once it has this many lines or git has exited."""
        self._exchange(stdin, lines)
        return bytes(self._stdout)

    def _exchange(self, stdin: bytes, lines: int | None) -> None:
        # Popen.communicate cannot go on writing its input after a timeout, so it cannot be polled.
        started = checked = clock.now()
        unsent, writer = memoryview(stdin), self._stdin.fileno()
        os.set_blocking(writer, False)
        while self._unfinished and (lines is None or self._stdout.count(b"\n") < lines):
            pipes = select.poll()
            for reader in self._unfinished:
                pipes.register(reader, select.POLLIN)
            if unsent:
                pipes.register(writer, select.POLLOUT)
            elif lines is None:
                self._stdin.close()
            has_exited = self._process.poll() is not None
            ready = pipes.poll(1000 * POLL_SECONDS)
            if has_exited and not ready:
                return  # A daemon that a filter started may keep the pipes open for ever.
            for pipe, _ in ready:
                if pipe == writer:
                    unsent = _write(writer, unsent)
                elif chunk := os.read(pipe, CHUNK_BYTES):
                    self._unfinished[pipe] += chunk
                else:
                    del self._unfinished[pipe]
            if (now := clock.now()) - checked >= POLL_SECONDS:
                checked = now
                self._enforce_limits(now - started)

    def _enforce_limits(self, elapsed: float) -> None:
        limits, what = self._limits, f"git {self._command} in {self._cwd}"
        if elapsed > limits.seconds:
            error = GitStuck(what, f"it did not finish in {limits.seconds:g} seconds.".encode(), REMEDY)
        elif limits.should_stop() and self._idle_seconds() >= limits.idle_seconds:
            error = GitStopped(what, b"it was making no progress when it was told to stop.", REMEDY)
        else:
            return
        limits.stuck[self._cwd] = error
        raise error

    def _idle_seconds(self) -> float:
        """Return how long git has not run. Its children do not count, since a filter that hangs may spin or poll."""
        import psutil

        try:
            git = psutil.Process(self._process.pid)
            work_done = (git.cpu_times(), git.num_ctx_switches())
        except psutil.Error:  # It has just exited.
            return 0
        if work_done != self._work_done:
            self._work_done, self._worked_at = work_done, clock.now()
        return clock.now() - self._worked_at


def _write(pipe: int, data: memoryview) -> memoryview:
    """Write what fits, and return the rest."""
    try:
        return data[os.write(pipe, data) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:  # Git has stopped reading, and its exit code will say why.
        return data[:0]
