"""Every call to git goes through this module, which gives it a time limit and a way to be stopped."""

import os
import select
import signal
import subprocess
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gatewright import clock
from gatewright.deadline import POLL_SECONDS, Interrupted, end_processes
from gatewright.disk_full import COMPLAINT, no_space, require_space
from gatewright.errors import GatewrightError
from gatewright.repo.watchdog import WATCHDOG

# Any other GIT_* variable may point at another repository, index or date, as it does inside a hook.
INHERITED = (
    "GIT_ALLOW_PROTOCOL", "GIT_ASKPASS", "GIT_ATTR_NOSYSTEM", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME",
    "GIT_CEILING_DIRECTORIES", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME", "GIT_CONFIG_COUNT", "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_KEY_", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_VALUE_",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM", "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_LFS_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_",
)  # fmt: skip
VARIABLES = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "C",
}
OVERRIDES = (
    "color.ui=never",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.safecrlf=false",
    "diff.suppressBlankEmpty=false",
    "gc.auto=0",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
DEFAULT_SECONDS = 600.0
LEAST_SECONDS = 60.0  # A short limit that is meant for agents must not make an ordinary checkout fail.
IDLE_SECONDS = 3.0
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


# One running git


class GitProcess:
    """This class is one running git. Leaving the `with` block ends git and its children if git is still running."""

    def __init__(self, spawn: Callable[[], subprocess.Popen[bytes]], command: str, cwd: Path) -> None:
        self._command, self._cwd = command, cwd
        self._require_not_stuck()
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
        self._exchange(stdin, has_answered=None)
        self._process.wait()  # Git closes stderr only by exiting. With a timeout, `wait` would sleep on every call.
        return bytes(self._stdout), bytes(self._stderr)

    def ask(self, stdin: bytes, has_answered: Callable[[bytearray], bool]) -> bytes:
        """Send some input, and return what git prints until that is a whole answer or git has exited."""
        self._require_not_stuck()
        self._exchange(stdin, has_answered)
        answer = bytes(self._stdout)
        self._stdout.clear()
        return answer

    def dismiss(self) -> None:
        """End a git that is only waiting for input."""
        with self._process as process:
            process.terminate()  # Closing its input is not enough, if a fork of this process has that open too.
        WATCHDOG.forget(process.pid)

    def _require_not_stuck(self) -> None:
        if earlier := current_limits().stuck.get(self._cwd):
            raise earlier

    def _exchange(self, stdin: bytes, has_answered: Callable[[bytearray], bool] | None) -> None:
        # Popen.communicate cannot go on writing its input after a timeout, so it cannot be polled.
        started = checked = clock.now()
        unsent, writer = memoryview(stdin), self._stdin.fileno()
        os.set_blocking(writer, False)
        while self._unfinished and not (has_answered and has_answered(self._stdout)):
            pipes = select.poll()
            for reader in self._unfinished:
                pipes.register(reader, select.POLLIN)
            if unsent:
                pipes.register(writer, select.POLLOUT)
            elif has_answered is None:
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
        limits, what = current_limits(), f"git {self._command} in {self._cwd}"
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


# Calling git


@dataclass(frozen=True)
class Git:
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    overrides: tuple[str, ...] = OVERRIDES
    locks: tuple[int, ...] = ()
    """Descriptors that git inherits, so that a lock stays taken until git is gone, even if its caller is killed."""
    terminal: bool = False
    """Stay in the caller's session, where git can prompt but Ctrl-C reaches it."""

    def with_variables(self, **variables: str | Path) -> "Git":
        return replace(self, variables={**self.variables, **{name: str(value) for name, value in variables.items()}})

    def with_config(self, *overrides: str) -> "Git":
        return replace(self, overrides=self.overrides + overrides)

    def start(self, *args: str) -> GitProcess:
        """Start git under the limits that `limit_git` has set. Use the result in a `with` block."""
        return GitProcess(lambda: self._spawn(args), args[0], self.cwd)

    def _spawn(self, args: tuple[str, ...]) -> subprocess.Popen[bytes]:
        options = [word for override in self.overrides for word in ("-c", override)]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(INHERITED)}
        try:
            return subprocess.Popen(
                ["git", "-C", self.cwd, *options, *args],
                env={**inherited, **VARIABLES, **self.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=self.locks,
                start_new_session=not self.terminal,
            )
        except FileNotFoundError:
            raise GatewrightError("git was not found on PATH.", "Install git 2.38 or newer.") from None

    def run(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
        with self.start(*args) as process:
            stdout, stderr = process.communicate(stdin)
        if process.returncode not in ok or (process.returncode and COMPLAINT.search(os.fsdecode(stderr))):
            self._require_space(process.returncode, stderr)
        if process.returncode not in ok:
            raise GitError(f"git {args[0]}", stderr)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def _require_space(self, code: int, stderr: bytes) -> None:
        """Raise if the disk is full. Git does not always say why it could not write."""
        objects = Path(self.variables.get("GIT_OBJECT_DIRECTORY", self.cwd))
        require_space(objects, self.cwd, said=os.fsdecode(stderr))
        if code == -signal.SIGXFSZ:
            raise no_space(objects)

    def text(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok).stdout).removesuffix("\n")

    def fields(self, *args: str, ok: Container[int] = (0,)) -> list[str]:
        """Return the output of a command that was given -z."""
        return split_at_nuls(self.run(*args, ok=ok).stdout)

    def succeeds(self, *args: str) -> bool:
        return self.run(*args, ok=(0, 1, 128)).returncode == 0

    def refs(self, *prefixes: str) -> dict[str, str]:
        listing = self.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def look_up(self, ref: str) -> str | None:
        """Return the commit of a ref, given its full name.

        `for-each-ref` would read every ref beside it, of thousands.
        """
        done = self.run("show-ref", "--verify", "--hash", ref, ok=(0, 128))
        if done.returncode and b"not a valid ref" not in done.stderr:
            raise GitError("git show-ref", done.stderr)
        return done.stdout.decode().strip() or None

    def config(self, *source: str) -> dict[str, str]:
        """Return every setting, without our overrides."""
        items = replace(self, overrides=()).fields("config", "-z", "--list", *source)
        return {key: value if has_value else "true" for key, has_value, value in (i.partition("\n") for i in items)}


def nul_separated(items: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*items, ""]))


def split_at_nuls(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


# How long a git call may take, and when its caller wants to stop
#
# The limits are in a context variable, so that they reach every git call of a step without being passed along. A new
# thread starts with the defaults.


class GitLimits:
    def __init__(self, seconds: float, should_stop: Callable[[], bool], idle_seconds: float) -> None:
        self.seconds = seconds
        self.should_stop = should_stop
        self.idle_seconds = idle_seconds
        # The error of each folder in which git had to be ended. Later calls there raise it at once, so that code which
        # answers a GitError by trying another way does not wait a second time.
        self.stuck: dict[Path, Exception] = {}


_CURRENT: ContextVar[GitLimits] = ContextVar("git_limits")


def current_limits() -> GitLimits:
    return _CURRENT.get(None) or GitLimits(DEFAULT_SECONDS, lambda: False, IDLE_SECONDS)


@contextmanager
def limit_git(
    seconds: float | None = None, should_stop: Callable[[], bool] | None = None, *, stop_at_once: bool = False
) -> Iterator[None]:
    """Limit each git call in the block. What is not given stays as it was, and stuck folders get another try.

    A step that is told to stop still has to save its agent's edits. So `should_stop` ends only a git that has done no
    work for `IDLE_SECONDS`, unless `stop_at_once` is set.
    """
    outer = current_limits()
    seconds = outer.seconds if seconds is None else seconds
    token = _CURRENT.set(GitLimits(seconds, should_stop or outer.should_stop, 0 if stop_at_once else IDLE_SECONDS))
    try:
        yield
    finally:
        _CURRENT.reset(token)


def seconds_in_step(timeout: float) -> float:
    """Return the time limit of a git call in a step whose commands have this timeout."""
    return max(timeout, LEAST_SECONDS)


# Making a new repository, for the demo

# With these local settings it works with no identity, and whatever keys and hooks the user has set up globally.
DEMO_SETTINGS = {
    "user.name": "Gatewright Demo",
    "user.email": "demo@example.com",
    "commit.gpgsign": "false",
    "core.hooksPath": ".git/hooks",
}


def create_repository(root: Path, files: Mapping[str, str], message: str) -> None:
    root.mkdir(parents=True, exist_ok=True)
    git = Git(root)
    git.run("init", "--template=", "--initial-branch=main")
    for key, value in DEMO_SETTINGS.items():
        git.run("config", key, value)
    for name, content in files.items():
        (root / name).write_text(content, encoding="utf-8")
    git.run("add", "--force", *files)
    git.run("commit", "--message", message)
