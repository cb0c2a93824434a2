"""All that a step needs, taken from the state when its intent is recorded. Steps never read the state."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

from gatewright.agents.gauge import Gauge
from gatewright.agents.scrubbing import Scrubber, is_plain_word
from gatewright.core import limits
from gatewright.core.events import Measured, Report
from gatewright.core.jobs import Candidate, Worked
from gatewright.core.leeway import Leeway
from gatewright.core.program import budgets, revising, teams
from gatewright.core.program.standing import helpers_of
from gatewright.core.records import Spec
from gatewright.core.state import Place, State
from gatewright.engine import secrecy
from gatewright.engine.confinement import availability, network
from gatewright.engine.site import Site
from gatewright.graph.shape import Shape
from gatewright.repo.branches import Branches

Record = Callable[[Report], None]


@dataclass(kw_only=True)
class Terms:
    """The part that is plain data, and so can go to another machine."""

    spec: Spec
    step: int
    node: str
    copy: int
    round: int
    candidate: Candidate
    reports: dict[str, int]
    commit_message: str
    timeout: float
    silence: float
    snapshot_bytes: int
    known: revising.Known
    plan: int | None
    series: tuple[str, ...]
    program_usd_left: float | None
    helpers: teams.Allowance | None
    is_gauged: bool
    set_aside: tuple[str, ...]  # the commits of what its node set aside in earlier steps
    hosts: tuple[str, ...]  # that a person has allowed, in this run or another


@dataclass(kw_only=True)
class Order(Terms):
    site: Site
    shape: Shape
    record: Record
    leeway: Callable[[], Leeway] = dict  # as things stand when it is called
    lease: float | None = None  # seconds after which its commands are ended, if this process is frozen
    stop: threading.Event = field(default_factory=threading.Event)
    action: str = ""  # the latest thing it did, for people to watch
    unseen: tuple[str, ...] = ()  # the hidden paths, if this is a check that is run again without them
    _folder: Path | None = None

    @property
    def terms(self) -> Terms:
        return Terms(**{each.name: getattr(self, each.name) for each in fields(Terms)})

    @cached_property
    def gauge(self) -> Gauge | None:
        return Gauge(lambda total: self.record(Measured(self.step, total))) if self.is_gauged else None

    @cached_property
    def secrets(self) -> dict[str, str]:
        """Return the known secrets that no commit may add. A plain word is only masked."""
        return {secret: name for secret, name in self._known.items() if not is_plain_word(secret)}

    @cached_property
    def _known(self) -> dict[str, str]:
        return secrecy.known(self.spec.config, Path(self.spec.checkout))

    @cached_property
    def scrubber(self) -> Scrubber:
        return Scrubber(self._known)

    @cached_property
    def is_sandboxed(self) -> bool:
        return availability.bubblewrap(self.spec.config, self.site.repo.root) is not None

    @property
    def owner(self) -> str:
        return owner(self.spec.name, self.step)

    def branches(self, base: str) -> Branches:
        """Return the branches that the step's workspace is to have."""
        spec = self.spec
        target = spec.member.target if spec.member and spec.member.target else spec.target
        return Branches(f"gatewright/{spec.name}", target, base)

    @property
    def folder(self) -> Path:
        """It is not cached, since asking the site for it is what finds that the repository has moved."""
        return self._folder or self.site.folder(self.spec.name, self.step)

    @folder.setter
    def folder(self, folder: Path) -> None:
        self._folder = folder

    def report(self, name: str) -> Path:
        return self.site.folder(self.spec.name, self.reports[name]) / "reports" / name


def order_for(
    site: Site,
    state: State,
    step: int,
    place: Place,
    candidate: Candidate,
    record: Record,
    program: State | None = None,  # if the run is one of its tasks
) -> Order:
    node, copy = place
    board = program.board if program else None
    helpers = None
    if program and board and node in state.shape.workers:
        helpers = teams.allowance(state, helpers_of(state, node, budgets.most_helpers(program, board)))
    return Order(
        site=site,
        shape=state.shape,
        record=record,
        spec=state.spec,
        step=step,
        node=node,
        copy=copy,
        round=state.round_at(node),
        candidate=candidate,
        reports=dict(state.reports),
        # With none, a commit is described by the goal, which for an issue may quote a stranger.
        commit_message=state.commit_message or (state.spec.issue.subject if state.spec.issue else ""),
        timeout=60 * limits.step_limit(state, "dispatch_minutes"),
        silence=60 * limits.step_limit(state, "silence_minutes"),
        snapshot_bytes=int(2**20 * limits.step_limit(state, "snapshot_mb")),
        known=revising.known(state.board),
        plan=state.board.plan if state.board else None,
        series=tuple(state.board.series if state.board else ()),
        program_usd_left=budgets.usd_left(program, board) if program and board else None,
        helpers=helpers,
        hosts=network.remembered(site.repo, state.allowed_hosts),
        is_gauged=bool(board or state.board),
        set_aside=tuple(
            each.commit
            for earlier in state.steps.values()
            if earlier.node == node and isinstance(earlier.outcome, Worked)
            for each in earlier.outcome.set_aside
        ),
    )


def owner(run: str, step: int) -> str:
    """The name on the claim that protects a workspace's unsaved edits."""
    return f"{run}/{step}"
