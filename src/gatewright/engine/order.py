"""All that a step needs, taken from the state when its intent is recorded. Steps never read the state."""

import threading
from pathlib import Path

from gatewright.core import limits
from gatewright.core.jobs import Candidate
from gatewright.core.state import State
from gatewright.engine.site import Site

PERSON = 0  # in place of a step's number, when a person does the work


class Order:
    def __init__(self, site: Site, state: State, step: int, node: str, candidate: Candidate) -> None:
        self.site = site
        self.step = step
        self.node = node
        self.candidate = candidate
        self.spec = state.spec
        self.shape = state.shape
        self.round = state.round_at(node)
        self.reports = dict(state.reports)
        self.allowed = frozenset(state.allowed)
        self.commit_message = state.commit_message
        self.timeout = 60 * limits.step_limit(state, "dispatch_minutes")
        self.silence = 60 * limits.step_limit(state, "silence_minutes")
        self.snapshot_bytes = int(2**20 * limits.step_limit(state, "snapshot_mb"))
        self.stop = threading.Event()
        self.action = ""  # the latest thing it did, for people to watch

    @property
    def owner(self) -> str:
        return owner(self.spec.name, self.step)

    @property
    def folder(self) -> Path:
        return self.site.folder(self.spec.name, self.step)

    def report(self, name: str) -> Path:
        return self.site.folder(self.spec.name, self.reports[name]) / "reports" / name


def owner(run: str, step: int) -> str:
    """The name on the claim that protects a workspace's unsaved edits."""
    return f"{run}/{step}"
