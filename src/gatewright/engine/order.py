"""All that a step needs, taken from the state when its intent is recorded. Steps never read the state."""

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from gatewright.agents.gauge import Gauge
from gatewright.agents.scrubbing import Scrubber
from gatewright.core import limits
from gatewright.core.events import Measured, Report
from gatewright.core.jobs import Candidate
from gatewright.core.program import budgets, revising, teams
from gatewright.core.program.standing import helpers_of
from gatewright.core.state import Place, State
from gatewright.engine import secrecy
from gatewright.engine.site import Site

Record = Callable[[Report], None]


class Order:
    def __init__(
        self,
        site: Site,
        state: State,
        step: int,
        place: Place,
        candidate: Candidate,
        record: Record,
        program: State | None = None,  # if the run is one of its tasks
    ) -> None:
        self.site = site
        self.step = step
        self.node, self.copy = place
        self.candidate = candidate
        self.record = record
        self.spec = state.spec
        self.shape = state.shape
        self.round = state.round_at(self.node)
        self.reports = dict(state.reports)
        # With none, a commit is described by the goal, which for an issue may quote a stranger.
        self.commit_message = state.commit_message or (state.spec.issue.subject if state.spec.issue else "")
        self.timeout = 60 * limits.step_limit(state, "dispatch_minutes")
        self.silence = 60 * limits.step_limit(state, "silence_minutes")
        self.snapshot_bytes = int(2**20 * limits.step_limit(state, "snapshot_mb"))
        self.known = revising.known(state.board)
        self.plan = state.board.plan if state.board else None
        self.series = tuple(state.board.series if state.board else ())
        board = program.board if program else None
        self.program_usd_left = budgets.usd_left(program, board) if program and board else None
        self.helpers: teams.Allowance | None = None
        if program and board and self.node in state.shape.workers:
            self.helpers = teams.allowance(state, helpers_of(state, self.node, budgets.most_helpers(program, board)))
        self.gauge = Gauge(lambda total: record(Measured(step, total))) if board or state.board else None
        self.stop = threading.Event()
        self.action = ""  # the latest thing it did, for people to watch

    @cached_property
    def scrubber(self) -> Scrubber:
        return secrecy.scrubber(self.spec.config, Path(self.spec.checkout))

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
