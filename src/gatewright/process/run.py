"""This module is the one way to run a check, a hook or an agent: under a supervisor, with a time limit and a way to
stop it.
"""

import os
import selectors
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, Protocol

from msgspec.structs import astuple

from gatewright import clock
from gatewright.disk_full import is_full
from gatewright.events.replies import Resources
from gatewright.process.masking import Filter, Scrubber
from gatewright.process.network import ProxyService
from gatewright.process.network.hosts import Network
from gatewright.process.output import Digest, Excerpt, Log, open_log
from gatewright.process.sandbox import hints, watched_settings
from gatewright.process.sandbox.bubblewrap import Openings, Sandbox, SandboxFailed
from gatewright.process.sandbox.paths import TEMPORARY
from gatewright.process.tree import Tree

# How soon a stop is noticed while nothing is being printed. It grows with the silence, so that waiting costs little.
SHORTEST_TICK, LONGEST_TICK = 0.02, 0.25
CHUNK = 65_536
LARGEST_PIPE = 1_048_576
SHELL_COULD_NOT_START = (126, 127)
Ending = Literal["exited", "timed-out", "stopped", "unstartable"]
INTERVAL = 2.0  # seconds between samples
# A figure is news once it has grown by both of these, so a step's records grow only with the logarithm of its use.
GROWTH = 0.1
LEAST = Resources(cpu_ms=500, memory_mib=16, disk_mib=8)


class Gauge:
    def __init__(self, record: Callable[[Resources], None]) -> None:
        self._record = record
        self._before = Resources()  # of the commands that have ended
        self._total = self._recorded = Resources()
        self._sampled_at: float | None = None

    def watch(self, tree: Tree) -> None:
        """Sample a running command's use of the machine. One that is soon over is never sampled."""
        now = time.monotonic()
        if self._sampled_at is None:
            self._sampled_at = now
        elif now - self._sampled_at >= INTERVAL:
            self._sampled_at = now
            self._note(tree.sample())
            figures = zip(astuple(self._total), astuple(self._recorded), astuple(LEAST), strict=True)
            if any(total - recorded >= max(least, GROWTH * recorded) for total, recorded, least in figures):
                self._pass_on()

    def settle(self, tree: Tree) -> None:
        """Take the final figures, once the processes have ended."""
        self._note(tree.used)
        self._before, self._sampled_at = self._total, None
        if self._total != self._recorded:
            self._pass_on()

    def _note(self, command: Resources) -> None:
        """Add a sample. A sample can miss a process that is just ending, so the highest figures stand."""
        self._total = Resources(
            cpu_ms=max(self._total.cpu_ms, self._before.cpu_ms + command.cpu_ms),
            memory_mib=max(self._total.memory_mib, command.memory_mib),
            disk_mib=max(self._total.disk_mib, self._before.disk_mib + command.disk_mib),
        )

    def _pass_on(self) -> None:
        self._recorded = self._total
        self._record(self._total)


@dataclass(frozen=True)
class Launch:
    cwd: Path
    env: Mapping[str, str]
    log: Path
    timeout: float  # seconds, without those for which the machine sleeps or this process is frozen
    stop: threading.Event
    hold: tuple[int, ...] = ()  # descriptors that the supervisor keeps open until the whole tree is gone
    scrubber: Scrubber = field(default_factory=Scrubber)
    sandbox: Sandbox | None = None
    openings: Openings = field(default_factory=Openings)  # for a harness's own sandbox, if there is none of ours
    gauge: Gauge | None = None
    scratch: Path | None = None  # where a dispatch makes a folder for its harness, if not in the temporary one
    lease: float | None = None  # seconds after which the command is ended, if this process is frozen


@dataclass(frozen=True)
class Exit:
    code: int | None  # negative for a signal; None if we ended it, or if there was no process
    ending: Ending
    stdout: str  # as it was printed, secrets and all, so never to be stored
    output: str  # a short excerpt of both streams
    refused_hosts: tuple[str, ...] = ()
    left_outside: tuple[str, ...] = ()  # paths that it failed to find, and that only the sandbox lacks


class Listener(Protocol):
    def on_stdout(self, data: bytes) -> None: ...

    def on_stderr(self, data: bytes) -> None: ...

    def on_refused(self, hosts: tuple[str, ...]) -> None:
        """Take note of the hosts that the sandbox kept the command from, once it has ended."""

    def has_heard_enough(self) -> bool: ...

    def is_ready_to_end(self) -> bool:
        """Hear that the command is to be ended. It runs on until this returns True, which it must within seconds."""


def run_command(command: str | Sequence[str], launch: Launch) -> Exit:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    with open_log(launch.log) as log:
        capture = _Capture(log, launch.scrubber)
        code, ending = supervise(argv, launch, capture)
        capture.finish()
    # Whoever reads this works in another copy, where only a relative path leads to the same file.
    output = capture.output.text().replace(f"file://{launch.cwd}/", "").replace(f"{launch.cwd}/", "")
    if not launch.sandbox or code == 0:
        return Exit(code, ending, capture.stdout.text(), output, capture.refused)
    left_outside = tuple(hints.left_outside(output, launch.sandbox))
    return Exit(
        code, ending, capture.stdout.text(), hints.hinted(output, launch.sandbox), capture.refused, left_outside
    )


def supervise(argv: Sequence[str], launch: Launch, listener: Listener, stdin: bytes = b"") -> tuple[int | None, Ending]:
    """Run a command until it exits or must be ended. By the time this returns or raises, its tree is gone."""
    if launch.stop.is_set():
        return None, "stopped"
    sandbox = launch.sandbox
    try:
        tree = Tree(launch.hold, sandbox.command(launch.cwd) if sandbox else ())
    except OSError as error:
        if sandbox:
            raise error if is_full(error) else SandboxFailed(str(error)) from None
        listener.on_stderr(os.fsencode(f"{error}\n"))
        return None, "unstartable"
    service = ProxyService(sandbox.network if sandbox else Network("open"), launch.env)
    env = {**service.network.environment(launch.env), "TMPDIR": TEMPORARY} if sandbox else launch.env
    with closing(tree), closing(service):
        try:
            tree.start(argv, launch.cwd, env, launch.lease, service.network.listeners)
            if sandbox and not tree.await_start():
                raise SandboxFailed(os.fsdecode(tree.stderr.read(CHUNK) or b""))
            ending = _attend(tree, service, launch, listener, memoryview(stdin))
        finally:
            tree.end()
            replaced = watched_settings.restore(sandbox.mounts.exposed_links) if sandbox else []
        _drain(tree.stdout, listener.on_stdout)
        _drain(tree.stderr, listener.on_stderr)
    if refused := tuple(map(launch.scrubber.mask, service.refused)):
        listener.on_stderr(f"\nThe sandbox refused connections to {', '.join(refused)}.\n".encode())
        listener.on_refused(refused)
    if launch.gauge:
        launch.gauge.settle(tree)
    if replaced:
        listener.on_stderr(os.fsencode("".join(f"\nIt was ended, since {each}\n" for each in replaced)))
        return -signal.SIGKILL, "exited"
    if tree.unstartable:
        return None, "unstartable"
    # A pause can trip the command's own time limits and connections, so a failure after one proves nothing.
    if tree.has_expired or (tree.was_paused and tree.code):
        return None, "stopped"
    if tree.code is not None:
        return tree.code, "unstartable" if tree.code in SHELL_COULD_NOT_START else "exited"
    # With no code and no reason of ours, someone ended the supervisor and took the command with it.
    return -signal.SIGKILL if ending == "exited" else None, ending


def _attend(tree: Tree, service: ProxyService, launch: Launch, listener: Listener, unsent: memoryview) -> Ending:
    """Feed and read the command at once, so that neither side can block the other."""
    heard_at = looked_at = clock.now()
    deadline = heard_at + launch.timeout
    ending: Ending | None = None
    with selectors.DefaultSelector() as selector:
        selector.register(tree.channel, selectors.EVENT_READ)
        selector.register(tree.stdin, selectors.EVENT_WRITE)
        selector.register(tree.stdout, selectors.EVENT_READ, listener.on_stdout)
        selector.register(tree.stderr, selectors.EVENT_READ, listener.on_stderr)
        for each in tree.listeners:
            selector.register(each, selectors.EVENT_READ)
        while True:
            for key, _ in selector.select(min(SHORTEST_TICK + (clock.now() - heard_at) / 4, LONGEST_TICK)):
                heard_at = clock.now()
                if key.fileobj is tree.channel:
                    if not tree.listen():
                        return "exited"
                elif key.fileobj in tree.listeners:
                    selector.unregister(key.fileobj)
                    service.start(tree.listeners)
                elif key.fileobj is tree.stdin:
                    if not (unsent := _feed(key.fd, unsent)):
                        selector.unregister(tree.stdin)
                        tree.stdin.close()
                elif data := os.read(key.fd, CHUNK):
                    key.data(data)
                else:
                    selector.unregister(key.fileobj)
            if launch.gauge:
                launch.gauge.watch(tree)
            if launch.sandbox and clock.now() - looked_at >= SHORTEST_TICK:
                looked_at = clock.now()
                if watched_settings.has_changed(launch.sandbox.mounts.exposed_links, launch.sandbox.watched):
                    return "stopped"
            if not ending and (launch.stop.is_set() or listener.has_heard_enough()):
                ending = "stopped"
            elif not ending and clock.now() >= deadline:
                ending = "timed-out"
            if ending and listener.is_ready_to_end():
                return ending
            tree.send_heartbeat()  # last, so that a paused agent that has passed a limit is not woken


def _feed(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent[:CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]


def _drain(pipe: IO[bytes], hear: Callable[[bytes], None]) -> None:
    """Take what the pipe holds without waiting for it to close, which a process that got away could prevent."""
    if data := pipe.read(LARGEST_PIPE):
        hear(data)


class _Capture:
    def __init__(self, log: Log, scrubber: Scrubber) -> None:
        self._log = log
        self._filters = Filter(scrubber), Filter(scrubber)
        self.refused: tuple[str, ...] = ()
        self.stdout = Excerpt(head=500_000, tail=500_000)
        self.output = Digest(head=1_500, tail=4_500, failures=4_000)

    def on_stdout(self, data: bytes) -> None:
        self.stdout.add(data)
        self._keep(self._filters[0].add(data))

    def on_stderr(self, data: bytes) -> None:
        self._keep(self._filters[1].add(data))

    def on_refused(self, hosts: tuple[str, ...]) -> None:
        self.refused = hosts

    def has_heard_enough(self) -> bool:
        return False

    def is_ready_to_end(self) -> bool:
        return True

    def finish(self) -> None:
        for each in self._filters:
            self._keep(each.add(b"", last=True))

    def _keep(self, data: bytes) -> None:
        self.output.add(data)
        self._log.add(data)
