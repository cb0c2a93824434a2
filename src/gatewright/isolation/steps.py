"""This module puts together the sandbox of one step, and the variables that go with it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.inputs import copied_files, project_files
from gatewright.inputs.config_file import CONFIG_NAME
from gatewright.inputs.shell_commands import folders_of
from gatewright.isolation import files
from gatewright.process.environment import home, inherited
from gatewright.process.network import hosts
from gatewright.process.network.hosts import Address, Network, parse_all
from gatewright.process.sandbox import paths
from gatewright.process.sandbox.bubblewrap import Openings, Sandbox, find_bubblewrap, home_in, unavailable
from gatewright.process.sandbox.mounts import Rule, each
from gatewright.process.sandbox.tool_settings import ToolSettings
from gatewright.repo.disk import read_if_present
from gatewright.repo.pool import LAYER, TRANSCRIPTS, pools_home
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace

ALLOWED = "allowed-hosts"  # in the repository's state, one to a line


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
    if not (program := bubblewrap(config, repo.root)):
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
    sandbox = replace(sandbox, transcripts=transcripts, overlays=_overlays(workspace))
    return _finished(sandbox, config, env, rules, files.fixed_for_workspace(repo, workspace, hidden))


def in_scratch(config: Config, checkout: Path | None, scratch: Path, env: Mapping[str, str]) -> Confined:
    """Confine a harness that is started outside any run. It works in the folders `empty` and `out` of `scratch`."""
    root = checkout or scratch
    if not (program := bubblewrap(config, root)):
        return Confined(None, dict(env))
    sandbox = _empty(program, scratch, config, root, env, tool_settings(config, root, env, with_logins=False))
    closed = files.closed(Repository.discover(checkout) if checkout else None, root, config.hidden)
    fixed = [*closed, *each("write", [scratch / "empty", scratch / "out"])]
    return _finished(sandbox, config, env, files.common(sandbox, config, root, env), fixed)


def openings(
    config: Config, checkout: Path, workspace: Workspace, env: Mapping[str, str], allowed: Iterable[str]
) -> Openings:
    """Return the caches, paths and hosts that our sandbox would give an agent, for a harness to give in its own."""
    reach = network_of_settings(config, checkout, tool_settings(config, checkout, env, with_logins=False))
    hosts = tuple(sorted({address.host for address in (*reach.listed, *parse_all(allowed))}))
    stand_in, writable = home_in(workspace.folder), [Path(each).expanduser() for each in config.writable]
    stand_in.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Openings(
        writable=(stand_in, workspace.path / ".git", *writable),
        hosts=None if reach.mode == "open" else hosts,
        variables=paths.cache_variables(env, stand_in, writable),
    )


def for_check(sandbox: Sandbox, config: Config, repo: Repository, command: str, hook: Path | None) -> Sandbox:
    if hook:
        sandbox = replace(sandbox, rules=(*sandbox.rules, *files.of_a_hook(sandbox, hook, repo.root)))
    if not config.check_network:
        return replace(sandbox, network=Network("none"))
    if hook or "pre-commit" in command:
        return replace(sandbox, network=sandbox.network.allowing(hosts_of_hooks(repo)))
    return sandbox


def tool_settings(config: Config, checkout: Path, env: Mapping[str, str], *, with_logins: bool) -> ToolSettings:
    indexes = hosts_of_the_project(config, checkout)
    return ToolSettings(env, indexes, with_logins=with_logins, with_proxy=config.network == "open")


def _overlays(workspace: Workspace) -> dict[Path, Path]:
    layer = workspace.folder / LAYER
    folders = (workspace.path, home_in(workspace.folder))
    return {folder: layer / folder.name for folder in folders if (layer / folder.name).is_dir()}


def _empty(
    program: str, folder: Path, config: Config, checkout: Path, env: Mapping[str, str], settings: ToolSettings
) -> Sandbox:
    too_wide = paths.too_wide(env, [checkout, pools_home()])
    reach = network_of_settings(config, checkout, settings)
    return Sandbox(program=program, folder=folder, too_wide=too_wide, transcripts=folder / "transcripts", network=reach)


def _finished(
    sandbox: Sandbox, config: Config, env: Mapping[str, str], rules: list[Rule], fixed: list[Rule]
) -> Confined:
    opened = sandbox.opening(config.readable, config.writable, home(env))
    writable = [rule.path for rule in opened if rule.access == "write"]
    sandbox = replace(sandbox, rules=(*rules, *opened), fixed=tuple(fixed))
    return Confined(sandbox, {**env, **paths.cache_variables(env, home(env), writable)})


# Whether a run gets a sandbox, and what the user is told of that


def bubblewrap(config: Config, checkout: Path) -> str | None:
    """Return its path, or None if steps are to run without it. Raise if there is none and the settings require it."""
    found = None if config.sandbox == "off" else find_bubblewrap([checkout, pools_home()])
    if not isinstance(found, GatewrightError):
        return found
    if config.sandbox == "required":
        message = f'{CONFIG_NAME} says sandbox = "required", and there is none. {found.message}'
        raise GatewrightError(message, f'{found.remedy}\nOr set sandbox = "auto" to run without one.')
    return None


def describe_sandbox(config: Config, checkout: Path) -> str:
    """Return one line that says what is confined."""
    if config.sandbox == "off":
        return "Off. Agents, checks, hooks and setup have your user's access."
    if config.executor == "local" and unavailable(checkout, pools_home()):
        return "None. A harness confines its own commands if it can. Checks, hooks and setup have your user's access."
    where = "" if config.executor == "local" else "On a worker that has bubblewrap: "
    reach = "any host" if config.network == "open" else "only listed hosts"
    offline = "" if config.check_network else " Checks and hooks are offline."
    return f"{where}Agents, checks, hooks and setup see only their workspace and tools, and reach {reach}.{offline}"


def sandbox_warnings(config: Config, checkout: Path, hides: bool) -> Iterator[str]:
    problem = None if config.sandbox == "off" else unavailable(checkout, pools_home())
    if problem:
        yield (
            "There is no sandbox, so agents and checks run with your user's access to this machine. "
            f"{problem.message} {problem.remedy}"
        )
    if hides and (problem or config.sandbox == "off"):
        yield "Without a sandbox, `hidden` does not stop an agent that looks for those files outside its workspace."


# The hosts that a step may reach


def network_of_settings(config: Config, checkout: Path, settings: ToolSettings) -> Network:
    if config.network == "open":
        return Network("open")
    variables = [inherited(config.pass_env), *copied_files.copied_env_files(checkout, config.copy)]
    listed = {
        *hosts.parse_all([*hosts.PUBLIC_INDEXES, *config.hosts]),
        *settings.indexes,
        *(address for each in variables for address in hosts.in_variables(each)),
    }
    return Network(listed=frozenset(listed), proxy=settings.proxy)


def hosts_of_the_project(config: Config, checkout: Path) -> Iterator[Address]:
    """Yield the indexes that the user's checkout names. A candidate could name any host, so it is not asked."""
    commands = filter(None, [config.setup, config.test, *config.checks.values()])
    for folder in dict.fromkeys([".", *(folder for command in commands for folder in folders_of(command))]):
        for text in project_files.index_addresses(checkout / folder):
            yield from hosts.in_urls(text)


def hosts_of_hooks(repo: Repository) -> Iterator[Address]:
    """Yield where pre-commit fetches its hooks from, and the mirrors that git's `insteadOf` puts in their place."""
    urls = list(project_files.hook_repositories(repo.root))
    yield from hosts.in_urls(" ".join(urls))
    for key, start in repo.settings().items() if urls else ():
        if key.startswith("url.https://") and key.endswith(".insteadof") and any(url.startswith(start) for url in urls):
            yield from hosts.in_urls(key.removeprefix("url.").removesuffix(".insteadof"))


def remembered_hosts(repo: Repository, allowed: Iterable[str]) -> tuple[str, ...]:
    """Return every host that a person has allowed in this repository, after adding these to them."""
    known = read_if_present(f"{repo.state_dir}/{ALLOWED}").decode("utf-8-sig", errors="replace").split()
    if new := [host for host in allowed if host not in known]:
        with (repo.state_dir / ALLOWED).open("a", encoding="utf-8") as lines:
            lines.write("".join(f"\n{host}" for host in new) + "\n")
    return (*known, *new)
