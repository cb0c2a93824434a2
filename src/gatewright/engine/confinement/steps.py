"""Puts together the sandbox of one step, and the variables that go with it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gatewright.agents.environment import home
from gatewright.agents.harness import Openings
from gatewright.agents.network.hosts import Network, parse_all
from gatewright.agents.sandbox import caches, user_folders
from gatewright.agents.sandbox.bubblewrap import Sandbox, home_in
from gatewright.agents.sandbox.mounts import Rule, each
from gatewright.agents.sandbox.tool_settings import ToolSettings
from gatewright.core.config import Config
from gatewright.engine.confinement import availability, files, network
from gatewright.repo.pool import TRANSCRIPTS, pools_home
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace


class Confined(NamedTuple):
    sandbox: Sandbox | None
    env: dict[str, str]


def in_workspace(
    config: Config,
    repo: Repository,
    workspace: Workspace,
    env: Mapping[str, str],
    commands: Iterable[str] = (),
    hidden: Sequence[str] = (),
    *,
    is_setup: bool = False,
) -> Confined:
    """Confine `setup`, a check or a hook. A dispatch adds what its harness needs."""
    settings = tool_settings(config, repo.root, env, with_logins=is_setup)
    env = {**env, **settings.variables}
    if not (program := availability.bubblewrap(config, repo.root)):
        return Confined(None, env)
    sandbox = _empty(program, workspace.folder, config, repo.root, env, settings)
    rules = [
        *files.common(sandbox, config, repo.root, env),
        *settings.rules,
        *files.of_git(repo, env),
        *files.of_the_run(sandbox, config, repo, commands, hidden),
    ]
    # Agents that may not see the same files share nothing that could hold a copy of them.
    transcripts = (
        workspace.folder.parent / TRANSCRIPTS / hashlib.sha256(ascii(sorted(hidden)).encode()).hexdigest()[:12]
    )
    sandbox = replace(sandbox, transcripts=transcripts)
    return _finished(sandbox, config, env, rules, files.fixed_for_workspace(repo, workspace, hidden))


def in_scratch(config: Config, checkout: Path | None, scratch: Path, env: Mapping[str, str]) -> Confined:
    """Confine a harness that is started outside any run. It works in the folders `empty` and `out` of `scratch`."""
    root = checkout or scratch
    if not (program := availability.bubblewrap(config, root)):
        return Confined(None, dict(env))
    sandbox = _empty(program, scratch, config, root, env, tool_settings(config, root, env, with_logins=False))
    closed = files.closed(Repository.discover(checkout) if checkout else None, root, config.hidden)
    fixed = [*closed, *each("write", [scratch / "empty", scratch / "out"])]
    return _finished(sandbox, config, env, files.common(sandbox, config, root, env), fixed)


def openings(
    config: Config, checkout: Path, workspace: Workspace, env: Mapping[str, str], allowed: Iterable[str]
) -> Openings:
    """Return the caches, paths and hosts that our sandbox would give an agent, for a harness to give in its own."""
    reach = network.of_settings(config, checkout, tool_settings(config, checkout, env, with_logins=False))
    hosts = tuple(sorted({address.host for address in (*reach.listed, *parse_all(allowed))}))
    stand_in, writable = home_in(workspace.folder), [Path(each).expanduser() for each in config.writable]
    stand_in.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Openings(
        writable=(stand_in, workspace.path / ".git", *writable),
        hosts=None if reach.mode == "open" else hosts,
        variables=caches.variables(env, stand_in, writable),
    )


def for_check(sandbox: Sandbox, config: Config, repo: Repository, command: str, hook: Path | None) -> Sandbox:
    if hook:
        sandbox = replace(sandbox, rules=(*sandbox.rules, *files.of_a_hook(sandbox, hook, repo.root)))
    if not config.check_network:
        return replace(sandbox, network=Network("none"))
    if hook or "pre-commit" in command:
        return replace(sandbox, network=sandbox.network.allowing(network.of_hooks(repo)))
    return sandbox


def tool_settings(config: Config, checkout: Path, env: Mapping[str, str], *, with_logins: bool) -> ToolSettings:
    indexes = network.of_the_project(config, checkout)
    return ToolSettings(env, indexes, with_logins=with_logins, with_proxy=config.network == "open")


def _empty(
    program: str, folder: Path, config: Config, checkout: Path, env: Mapping[str, str], settings: ToolSettings
) -> Sandbox:
    too_wide = user_folders.too_wide(env, [checkout, pools_home()])
    reach = network.of_settings(config, checkout, settings)
    return Sandbox(program=program, folder=folder, too_wide=too_wide, transcripts=folder / "transcripts", network=reach)


def _finished(
    sandbox: Sandbox, config: Config, env: Mapping[str, str], rules: list[Rule], fixed: list[Rule]
) -> Confined:
    opened = sandbox.opening(config.readable, config.writable, home(env))
    writable = [rule.path for rule in opened if rule.access == "write"]
    sandbox = replace(sandbox, rules=(*rules, *opened), fixed=tuple(fixed))
    return Confined(sandbox, {**env, **caches.variables(env, home(env), writable)})
