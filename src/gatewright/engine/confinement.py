"""Which paths a step may read and write."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatewright.agents import places
from gatewright.agents.catalogue import BUILT_IN, load_harness
from gatewright.agents.dispatch import environment
from gatewright.agents.mounts import Rule, each
from gatewright.agents.sandbox import Sandbox, find_bubblewrap, unavailable
from gatewright.agents.search_path import real, search_path
from gatewright.core.config import Config
from gatewright.engine import trust
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import CONFIG_NAME
from gatewright.repo.disk import read_if_present
from gatewright.repo.pool import APART, pools_home
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace

POOLS = "[0-9a-f]" * 12


def require_if_required(config: Config, checkout: Path) -> None:
    _program(config, checkout)


def warnings(config: Config, checkout: Path, hides: bool) -> Iterator[str]:
    problem = None if config.sandbox == "off" else unavailable(checkout, pools_home())
    if problem:
        yield (
            "There is no sandbox, so agents and checks run with your user's access to this machine. "
            f"{problem.message} {problem.remedy}"
        )
    if hides and (problem or config.sandbox == "off"):
        yield "Without a sandbox, `hidden` does not stop an agent that looks for those files outside its workspace."


def for_step(
    config: Config,
    repo: Repository,
    workspace: Workspace,
    env: Mapping[str, str],
    commands: Iterable[str],
    hidden: Sequence[str] = (),
) -> Sandbox | None:
    """For `setup`, a check or a hook. A dispatch adds what its harness needs."""
    if not (program := _program(config, repo.root)):
        return None
    # Steps that may not see the same files share nothing that could hold a copy of them.
    apart = workspace.folder.parent / APART / hashlib.sha256(ascii(sorted(hidden)).encode()).hexdigest()[:12]
    env = places.with_npm_cache(env)
    sandbox = _sandbox(program, config, repo.root, env, workspace.folder / "home")
    rules = [
        *places.caches(env, apart / "caches"),
        *each("show", places.with_folders(places.named_in([*commands, config.setup or ""]))),
        *each("deny", _worktrees(repo) if hidden else []),
        *sandbox.rules,
    ]
    fixed = [
        *each("deny", [*_workspaces(repo.root), *_closed(repo), *_hidden(hidden)]),
        *each("deny" if workspace.hidden else "read", _object_stores(repo)),
        *each("read", [] if hidden else [repo.common_dir / "hooks"]),
        Rule("read", trust.direnv_folder(workspace)),
        *each("write", [workspace.path, workspace.out]),
        *sandbox.fixed,
    ]
    transcripts = apart / "transcripts" if hidden else None
    return replace(sandbox, rules=tuple(rules), fixed=tuple(fixed), transcripts=transcripts)


def for_hook(sandbox: Sandbox, hook: Path) -> Sandbox:
    """A hook may live outside the repository, or be a link to a script that does."""
    return replace(sandbox, rules=(*sandbox.rules, *each("show", places.with_folders([hook]))))


def in_scratch(config: Config, checkout: Path | None, scratch: Path, env: Mapping[str, str]) -> Sandbox | None:
    """For a harness that is started outside any run. It works in the folders `empty` and `out` of `scratch`."""
    if not (program := _program(config, checkout or scratch)):
        return None
    sandbox = _sandbox(program, config, checkout or scratch, env, scratch / "home")
    closed = _closed(Repository.discover(checkout)) if checkout else []
    fixed = [
        *each("deny", [*_workspaces(checkout or scratch), *closed, *_hidden(config.hidden)]),
        *each("write", [scratch / "empty", scratch / "out"]),
        *sandbox.fixed,
    ]
    return replace(sandbox, fixed=tuple(fixed))


def _program(config: Config, checkout: Path) -> str | None:
    found = None if config.sandbox == "off" else find_bubblewrap([checkout, pools_home()])
    if not isinstance(found, GatewrightError):
        return found
    if config.sandbox == "required":
        message = f'{CONFIG_NAME} says sandbox = "required", and there is none. {found.message}'
        raise GatewrightError(message, f'{found.remedy}\nOr set sandbox = "auto" to run without one.')
    return None


def _sandbox(program: str, config: Config, checkout: Path, env: Mapping[str, str], additions: Path) -> Sandbox:
    programs = [path for entry in search_path(checkout) for path in places.installations(Path(entry))]
    rules = [
        *places.system(),
        *places.surroundings(env, additions),
        *each("deny", _harness_folders(config, checkout, env)),
        *places.variables(env),
        *each("guard", [checkout, *programs]),
        *each("read", map(places.expanded, config.readable)),
        *each("write", places.made(map(places.expanded, config.writable))),
    ]
    fixed = each("read", places.own_installation())
    return Sandbox(program=program, rules=tuple(rules), fixed=tuple(fixed), additions=additions)


def _harness_folders(config: Config, checkout: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Those of every harness, used or not, and both where the user keeps them and where gatewright.toml does."""
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    names = filter(None, (*BUILT_IN, config.harness, *(table.harness for table in tables)))
    for name, settings in [*((name, None) for name in dict.fromkeys(names)), *config.harnesses.items()]:
        with suppress(Exception):  # a dispatch on that harness will say so
            harness = load_harness(name, settings, checkout)
            footprint = harness.footprint(environment(harness, env))
            yield from (*footprint.state, *footprint.readable)


def _closed(repo: Repository) -> list[Path]:
    """The journal is in the git directory, and both that and the settings may hold tokens."""
    return [repo.common_dir, repo.root / CONFIG_NAME]


def _workspaces(checkout: Path) -> list[Path]:
    """Those of every repository."""
    pools = pools_home()
    is_shared = any(real(path).is_relative_to(pools) for path in (checkout, Path.home(), Path("/tmp")))
    return list(pools.glob(POOLS)) if is_shared else [pools]


def _hidden(patterns: Iterable[str]) -> list[Path]:
    outside = (os.path.expanduser(each) for each in patterns if each.startswith(("/", "~/")))  # noqa: PTH111
    found = (path for each in outside for path in (each, *glob.glob(each, recursive=True, include_hidden=True)))  # noqa: PTH207
    return list(map(Path, found))


def _object_stores(repo: Repository) -> list[Path]:
    """All that a workspace borrows from, unless it is one that lacks some of the files."""
    git_dirs = [repo.common_dir, *_submodules(repo.common_dir / "modules"), *_submodules(repo.git_dir / "modules")]
    stores = list(dict.fromkeys(git_dir / "objects" for git_dir in git_dirs))
    for store in stores:
        lines = os.fsdecode(read_if_present(store / "info/alternates")).splitlines()
        borrowed = (Path(os.path.normpath(store / line)) for line in lines if line and not line.startswith("#"))
        stores += [other for other in borrowed if other not in stores]
    return stores


def _submodules(folder: Path) -> Iterator[Path]:
    for entry in folder.glob("*/"):
        is_git_dir = (entry / "HEAD").is_file()
        yield from [entry, *_submodules(entry / "modules")] if is_git_dir else _submodules(entry)


def _worktrees(repo: Repository) -> list[Path]:
    fields = repo.git.fields("worktree", "list", "--porcelain", "-z")
    return [repo.root, *(Path(field.removeprefix("worktree ")) for field in fields if field.startswith("worktree "))]
