"""This module gives a step all that it needs, and readies the workspace in which it runs.

A step runs in a thread of its own while the state moves on, so it never reads the state. It gets a `StepContext`,
which is copied from the state when `StepStarted` is recorded.
"""

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

from gatewright.core import limits
from gatewright.core.account import proposed_message
from gatewright.core.limits import SpendingAllowance
from gatewright.core.state import Place, State
from gatewright.disk_full import require_space
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Measured, StepEvent
from gatewright.events.jobs import Candidate
from gatewright.events.program_records import ProgramInput
from gatewright.events.records import Spec
from gatewright.graph.shape import Shape
from gatewright.inputs import copied_files
from gatewright.inputs.shell_commands import folders_of
from gatewright.isolation import secrecy, steps, trust
from gatewright.process.environment import child_environment
from gatewright.process.masking import Scrubber, is_plain_word
from gatewright.process.network.hosts import parse_all
from gatewright.process.run import Exit, Gauge, Launch, run_command
from gatewright.repo.lender import Branches
from gatewright.repo.objects import tree_entries
from gatewright.repo.pruning import Fresh
from gatewright.repo.repository import Commit
from gatewright.repo.workspace import Workspace
from gatewright.suite import memory

RecordEvent = Callable[[StepEvent], None]
OLD_FAILURES = "old-failures"  # in a check's folder. It has every name, where the journal has only the first


@dataclass(kw_only=True)
class StepInput:
    """This class is the part of a step's context that is plain data, and so can go to another machine."""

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
    set_aside: tuple[str, ...] = ()  # the commits of what its node set aside in earlier steps
    hosts: tuple[str, ...] = ()  # that a person has allowed, in this run or another
    accepted_failures: frozenset[str] = frozenset()  # tests, by name, that a person has accepted in the same way
    flaky_tests: frozenset[str] = frozenset()  # that are known to be so on the target
    # The rest is for a program and its tasks, and is set by their `RunGroup`.
    series: tuple[str, ...] = ()  # commits that are to land one by one, where other work is squashed
    is_gauged: bool = False  # its use of the machine is measured
    program: ProgramInput = field(default_factory=ProgramInput)


class Closings:
    """A commit may mark its task as done in a tracker's file. This class marks none, and programs extend it."""

    def with_tasks_closed(self, tree: str) -> str:
        """Return the tree with the run's tasks closed."""
        return tree

    def without_closings(self, commit: str, tree: str, base: str) -> str:
        """Return the commit without its edits that mark tasks as done."""
        return commit

    def replayed(self, commit: Commit, tree: str, parent: str) -> str:
        """Return the tree for a task's commit on a new parent, in which that task alone is newly closed."""
        return tree


@dataclass(kw_only=True)
class StepContext(StepInput):
    """A step's context is its input, the run's files and repository, and the way to record its events."""

    store: RunStore
    shape: Shape
    record: RecordEvent
    allowance: Callable[[], SpendingAllowance] = dict  # as things stand when it is called
    closings: Closings = field(default_factory=Closings)
    lease_seconds: float | None = None  # seconds after which its commands are ended, if this process is frozen
    stop: threading.Event = field(default_factory=threading.Event)
    action: str = ""  # the latest thing it did, for people to watch
    unseen: tuple[str, ...] = ()  # the hidden paths, if this is a check that is run again without them
    all_files: Sequence[str] = ()  # in that case, the candidate's files with the hidden ones
    first_tasks: int = 0  # how many tasks of its program will start once the base has passed
    _folder: Path | None = None

    @property
    def input(self) -> StepInput:
        return StepInput(**{each.name: getattr(self, each.name) for each in fields(StepInput)})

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
        return steps.bubblewrap(self.spec.config, self.store.repo.root) is not None

    @property
    def claim_name(self) -> str:
        return claim_name(self.spec.name, self.step)

    def branches(self, base: str) -> Branches:
        """Return the branches that the step's workspace is to have."""
        spec = self.spec
        target = spec.member.target if spec.member and spec.member.target else spec.target
        return Branches(f"gatewright/{spec.name}", target, base)

    @property
    def folder(self) -> Path:
        """Return the step's folder. It is not cached, since the store notices here that the repository has moved."""
        return self._folder or self.store.folder(self.spec.name, self.step)

    @folder.setter
    def folder(self, folder: Path) -> None:
        self._folder = folder

    def beside(self, name: str, **changes: object) -> "StepContext":
        """Return a context for a further run within this step, which logs to a folder of this name."""
        other = copy.copy(self)
        vars(other).update(changes, _folder=self.folder / name, gauge=self.gauge)
        return other

    def report(self, name: str) -> Path:
        return self.store.folder(self.spec.name, self.reports[name]) / "reports" / name


def context_for(
    store: RunStore, state: State, step: int, place: Place, candidate: Candidate, record: RecordEvent
) -> StepContext:
    """Copy from the state what a step needs."""
    node, copy_number = place
    lists = (store.folder(state.spec.name, each) / OLD_FAILURES for each in state.owner.accepted_failures)
    accepted = [name for file in lists for name in memory.read_names(file)]
    return StepContext(
        store=store,
        shape=state.shape,
        record=record,
        spec=state.spec,
        step=step,
        node=node,
        copy=copy_number,
        round=state.round_at(node),
        candidate=candidate,
        reports=dict(state.evidence.reports),
        commit_message=proposed_message(state),
        timeout=60 * limits.step_limit(state, "dispatch_minutes"),
        silence=60 * limits.step_limit(state, "silence_minutes"),
        snapshot_bytes=int(2**20 * limits.step_limit(state, "snapshot_mb")),
        set_aside=tuple(state.ledger.set_aside.get(node, ())),
        hosts=steps.remembered_hosts(store.repo, state.owner.allowed_hosts),
        accepted_failures=memory.names_on(store.repo, "accepted-failures", add=accepted),
        flaky_tests=memory.names_on(store.repo, "flaky-tests"),
    )


def claim_name(run: str, step: int) -> str:
    """Return the name on the claim that protects a workspace's unsaved edits."""
    return f"{run}/{step}"


# Readying a workspace: the commit, the copied files, `setup`, and the environment to run in


class Stopped(Exception):
    """The step was told to stop before it had a result."""


class SetupFailed(GatewrightError):
    """`setup` fails before any change has been made."""

    refused_hosts: tuple[str, ...] = ()


def reset(
    context: StepContext,
    workspace: Workspace,
    commit: str,
    branches: Branches,
    *,
    head: str | None = None,
    fresh: Fresh | None = None,
) -> None:
    workspace.reset(commit, head=head, branches=branches, fresh=fresh)
    workspace.copy_in(context.spec.config.copy)
    context.store.require_space()  # before anything is paid for


def set_up(context: StepContext, workspace: Workspace, command: str, hidden: Sequence[str] = ()) -> Exit:
    context.action = f"setup: {command}"
    ready = launch_settings(context, workspace, hidden, command, is_setup=True)
    result = _run(workspace, command, replace(ready, log=context.folder / "setup.log"))
    context.action = ""
    return result


def reload_hint(context: StepContext) -> str:
    return f"If that takes a change to gatewright.toml: gatewright resume {context.spec.name} --reload"


def run_command_as_check(
    context: StepContext,
    workspace: Workspace,
    command: str | list[str],
    hook: Path | None = None,
    environment: Callable[[Mapping[str, str]], Mapping[str, str]] = dict,
) -> Exit:
    """Run a command with what a check gets. `environment` has the last word on its variables."""
    text = command if isinstance(command, str) else ""
    ready = launch_settings(context, workspace, (), text)
    ready = replace(ready, env=environment(ready.env))
    if ready.sandbox:
        sandbox = steps.for_check(ready.sandbox, context.spec.config, context.store.repo, text, hook)
        ready = replace(ready, sandbox=sandbox)
    return _run(workspace, command, ready)


def _run(workspace: Workspace, command: str | list[str], ready: Launch) -> Exit:
    result = run_command(command, ready)
    if result.ending == "stopped":
        raise Stopped
    workspace.require_present()  # A command that lost its files has no result, whatever its exit code.
    require_space_was_left(workspace, None if result.code == 0 else result.output)
    return result


def require_space_was_left(workspace: Workspace, failure: str | None) -> None:
    """Raise if the disk is full.

    A command that ends on a full disk has no result: a failure may be the disk's, and a success may have lost files.
    """
    if failure is None:
        require_space(workspace.path)
    else:
        temporary, home = os.environ.get("TMPDIR") or "/tmp", os.environ.get("HOME") or "/"
        require_space(workspace.path, Path(temporary), Path(home), said=failure)


def launch_settings(
    context: StepContext,
    workspace: Workspace,
    hidden: Sequence[str] = (),
    command: str = "",
    variables: Mapping[str, str] | None = None,
    *,
    is_setup: bool = False,
) -> Launch:
    """Return the folder, environment, sandbox and limits for one of the step's commands.

    `command` is the one to be run, if it is a shell command. The tools of its own folders come first on PATH.
    """
    spec = context.spec
    commands = [check.command for check in (*context.shape.required_checks(), *context.shape.checks.values())]
    others = (folder for each in (spec.config.setup or "", *commands) for folder in folders_of(each))
    folders = dict.fromkeys([*folders_of(command), ".", *others])
    env = child_environment(Path(spec.checkout), workspace.path, spec.config.pass_env, commands, folders) | {
        "GATEWRIGHT_RUN": spec.name,
        "GATEWRIGHT_NODE": context.node,
        "GATEWRIGHT_ROUND": str(context.round),
        "GATEWRIGHT_OUT": str(workspace.out),
        "GATEWRIGHT_SLOT": str(workspace.slot),
        **({"GATEWRIGHT_TASK": spec.member.task} if spec.member else {}),
        **(variables or {}),
    }
    repo = context.store.repo
    copied = copied_files.relative_paths(repo.root, spec.config.copy)
    tracked = tree_entries(repo.git, context.candidate.commit).mentioning(*trust.NAMES)
    env |= trust.variables(repo.root, workspace, [*tracked, *copied])
    context.folder.mkdir(parents=True, exist_ok=True)
    named = [*commands, spec.config.setup or ""]
    sandbox, env = steps.in_workspace(
        spec.config, repo, workspace, env, named, hidden or context.unseen, is_setup=is_setup
    )
    if sandbox:
        sandbox = replace(sandbox, network=sandbox.network.allowing(parse_all(context.hosts)))
    return Launch(
        cwd=workspace.path,
        env=env,
        log=context.folder / "log",
        timeout=context.timeout,
        stop=context.stop,
        hold=(workspace.lock_fd,),
        scrubber=context.scrubber,
        sandbox=sandbox,
        gauge=context.gauge,
        lease=context.lease_seconds,
    )
