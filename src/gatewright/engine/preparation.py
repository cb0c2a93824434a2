"""Gets a workspace ready for a step: the commit, the copied files, `setup`, and the environment to run in."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gatewright.agents.environment import child_environment
from gatewright.agents.network.hosts import parse_all
from gatewright.agents.process import Exit, Launch, run_command
from gatewright.core.events import SettingUp
from gatewright.core.jobs import Candidate
from gatewright.engine.commands import folders_of
from gatewright.engine.confinement import home, steps, trust
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.inputs.detect import is_manifest
from gatewright.repo.branches import Branches
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace
from gatewright.room import require_room


class Stopped(Exception):
    """The step was told to stop before it had a result."""


class SetupFailed(GatewrightError):
    """`setup` fails before any change has been made."""

    refused_hosts: tuple[str, ...] = ()


def prepare(order: Order, workspace: Workspace, candidate: Candidate, hidden: Sequence[str] = ()) -> None:
    """Ready a workspace for an agent or a person. It stays warm: `setup` runs only when a manifest has changed."""
    config = order.spec.config
    reset(order, workspace, candidate.commit, order.branches(candidate.base))
    if order.is_sandboxed and not hidden:  # the shared caches may hold what was built from hidden files
        home.start(workspace)
    if not config.setup or workspace.prepared == (key := _setup_key(order, workspace, candidate.commit)):
        return
    workspace.mark_prepared(None)
    order.record(SettingUp(order.step))
    result = set_up(order, workspace, config.setup, hidden)
    if result.code == 0:
        workspace.mark_prepared(key)
        return
    reset(order, workspace, candidate.commit, order.branches(candidate.base))  # what it left is not the agent's work
    # Otherwise the change may be the cause, and then this agent is the one to mend it. The checks find out.
    if candidate.is_empty:
        how = "ran out of time" if result.ending == "timed-out" else f"failed (exit {result.code})"
        message = f"`setup` {how} in {workspace.path}: {config.setup}\n{result.output.strip()[-1500:]}"
        error = SetupFailed(message, reload_hint(order))
        error.refused_hosts = result.refused_hosts
        raise error


def reset(
    order: Order,
    workspace: Workspace,
    commit: str,
    branches: Branches,
    *,
    head: str | None = None,
    fresh: Fresh | None = None,
) -> None:
    workspace.reset(commit, head=head, branches=branches, fresh=fresh)
    workspace.copy_in(order.spec.config.copy)
    order.site.require_room()  # before anything is paid for


def set_up(order: Order, workspace: Workspace, command: str, hidden: Sequence[str] = ()) -> Exit:
    order.action = f"setup: {command}"
    ready = launch(order, workspace, hidden, command, is_setup=True)
    result = _run(workspace, command, replace(ready, log=order.folder / "setup.log"))
    order.action = ""
    return result


def reload_hint(order: Order) -> str:
    return f"If that takes a change to gatewright.toml: gatewright resume {order.spec.name} --reload"


def _setup_key(order: Order, workspace: Workspace, commit: str) -> str:
    digest = hashlib.sha256(repr((order.spec.config.setup, order.is_sandboxed)).encode())
    for path in filter(is_manifest, order.site.repo.files(commit)):
        file = workspace.path / path
        digest.update(repr((path, file.is_file() and file.read_bytes())).encode())
    return digest.hexdigest()


def run_check(
    order: Order, workspace: Workspace, command: str | list[str], hook: Path | None = None, **variables: str
) -> Exit:
    text = command if isinstance(command, str) else ""
    ready = launch(order, workspace, (), text, variables)
    if ready.sandbox:
        sandbox = steps.for_check(ready.sandbox, order.spec.config, order.site.repo, text, hook)
        ready = replace(ready, sandbox=sandbox)
    return _run(workspace, command, ready)


def _run(workspace: Workspace, command: str | list[str], ready: Launch) -> Exit:
    result = run_command(command, ready)
    if result.ending == "stopped":
        raise Stopped
    workspace.require_present()  # A command that lost its files has no result, whatever its exit code.
    require_room_was_left(workspace, None if result.code == 0 else result.output)
    return result


def require_room_was_left(workspace: Workspace, failure: str | None) -> None:
    """What ends on a full disk has no result: a failure may be the disk's, and a success may have lost files."""
    if failure is None:
        require_room(workspace.path)
    else:
        temporary, home = os.environ.get("TMPDIR") or "/tmp", os.environ.get("HOME") or "/"
        require_room(workspace.path, Path(temporary), Path(home), said=failure)


def launch(
    order: Order,
    workspace: Workspace,
    hidden: Sequence[str] = (),
    command: str = "",
    variables: Mapping[str, str] | None = None,
    *,
    is_setup: bool = False,
) -> Launch:
    """`command` is the one to be run, if it is a shell command. The tools of its own folders come first on PATH."""
    spec = order.spec
    commands = [check.command for check in (*order.shape.required_checks(), *order.shape.checks.values())]
    others = (folder for each in (spec.config.setup or "", *commands) for folder in folders_of(each))
    folders = dict.fromkeys([*folders_of(command), ".", *others])
    env = child_environment(Path(spec.checkout), workspace.path, spec.config.pass_env, commands, folders) | {
        "GATEWRIGHT_RUN": spec.name,
        "GATEWRIGHT_NODE": order.node,
        "GATEWRIGHT_ROUND": str(order.round),
        "GATEWRIGHT_OUT": str(workspace.out),
        "GATEWRIGHT_SLOT": str(workspace.slot),
        **({"GATEWRIGHT_TASK": spec.member.task} if spec.member else {}),
        **(variables or {}),
    }
    repo = order.site.repo
    copied = (os.path.relpath(path, repo.root) for pattern in spec.config.copy for path in repo.root.glob(pattern))
    env |= trust.variables(repo.root, workspace, [*repo.files(order.candidate.commit), *copied])
    order.folder.mkdir(parents=True, exist_ok=True)
    named = [*commands, spec.config.setup or ""]
    sandbox, env = steps.in_workspace(
        spec.config, repo, workspace, env, named, hidden or order.unseen, is_setup=is_setup
    )
    if sandbox:
        sandbox = replace(sandbox, network=sandbox.network.allowing(parse_all(order.hosts)))
    return Launch(
        cwd=workspace.path,
        env=env,
        log=order.folder / "log",
        timeout=order.timeout,
        stop=order.stop,
        hold=(workspace.lock_fd,),
        scrubber=order.scrubber,
        sandbox=sandbox,
        gauge=order.gauge,
        lease=order.lease,
    )
