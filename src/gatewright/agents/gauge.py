"""Adds up what one step's commands take of the machine, and passes the total on when it is worth a record."""

import time
from collections.abc import Callable

from msgspec.structs import astuple

from gatewright.agents.tree import Tree
from gatewright.core.reply import Resources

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
        """Called often while a command runs. One that is soon over is never sampled."""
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
        """Once the tree has ended."""
        self._note(tree.used)
        self._before, self._sampled_at = self._total, None
        if self._total != self._recorded:
            self._pass_on()

    def _note(self, command: Resources) -> None:
        """A sample can miss a process that is just ending, so the highest figures stand."""
        self._total = Resources(
            cpu_ms=max(self._total.cpu_ms, self._before.cpu_ms + command.cpu_ms),
            memory_mib=max(self._total.memory_mib, command.memory_mib),
            disk_mib=max(self._total.disk_mib, self._before.disk_mib + command.disk_mib),
        )

    def _pass_on(self) -> None:
        self._recorded = self._total
        self._record(self._total)
