"""This module lists the paths that a step may read and write."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gatewright.events.config import Config
from gatewright.inputs.config_file import CONFIG_NAME
from gatewright.isolation import trust
from gatewright.process.environment import CERTIFICATES, home, inherited, real, search_path
from gatewright.process.masking import without_login
from gatewright.process.sandbox import paths
from gatewright.process.sandbox.bubblewrap import Sandbox
from gatewright.process.sandbox.mounts import Rule, each
from gatewright.process.sandbox.paths import locate_all
from gatewright.repo.disk import read_if_present
from gatewright.repo.pool import POOLS, pools_home
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace

# The rest of a user's git settings may hold tokens, or name programs and keys that a step lacks.
GIT_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile|attributesfile)|"
    r"filter\.lfs\.\w+|http\.(.+\.)?sslca(info|path)|url\.https://.+\.insteadof"
)


def common(sandbox: Sandbox, config: Config, checkout: Path, env: Mapping[str, str]) -> list[Rule]:
    """Return what any step gets, before the user's `readable` and `writable`."""
    passed = {name: value for name, value in inherited([*CERTIFICATES, *config.pass_env]).items() if name != "PATH"}
    return [
        *paths.system_rules(),
        *paths.rules_around_checkout(checkout),
        *sandbox.home_rules(env),
        *each("guard", paths.toolchain_paths(search_path(checkout), env, sandbox.too_wide)),
        *paths.of_variables(passed, sandbox.too_wide),
    ]


def of_the_run(
    sandbox: Sandbox, config: Config, repo: Repository, commands: Iterable[str], hidden: Sequence[str]
) -> list[Rule]:
    """Return the rules for the run's scripts and for `hidden`, which checks and critics are there to see."""
    scripts = [script for command in commands for script in paths.scripts_in([command])]
    return [
        *each("show", outside_the_repository(config.hidden)),
        *paths.of_programs(outside_workspaces(scripts, repo.root), sandbox.too_wide),
        *each("deny", _worktrees(repo) if hidden else []),
    ]


def of_git(repo: Repository, env: Mapping[str, str]) -> list[Rule]:
    """Return a ~/.gitconfig with the identity that the user has in the checkout, and the files that it names."""
    lines, files = [], locate_all("$XDG_CONFIG_HOME/git/ignore $XDG_CONFIG_HOME/git/attributes", env)
    for key, value in repo.settings().items():
        if GIT_SETTINGS.fullmatch(key):
            section, *middle, name = without_login(key).split(".")
            subsection = f" {_quoted('.'.join(middle))}" if middle else ""
            lines.append(f"[{section}{subsection}]\n\t{name} = {_quoted(without_login(value))}\n")
            files += filter(None, [paths.existing(value)])
    return [*each("show", files), Rule("text", home(env) / ".gitconfig", text="".join(lines))]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def of_a_hook(sandbox: Sandbox, hook: Path, checkout: Path) -> list[Rule]:
    """Return the rules that let a commit hook run.

    A hook may be a link to a script elsewhere. One that a tool installed names that tool's program in full.
    """
    rules: list[Rule] = []
    for path in outside_workspaces([hook], checkout):
        with suppress(OSError), path.open(errors="replace") as file:
            named = filter(None, map(paths.existing, re.findall(r"(?<![\w$})])/[\w./+-]+", file.read(20_000))))
            programs = [path, *(each for each in named if each.is_file() and os.access(each, os.X_OK))]
            rules += paths.of_programs(programs, sandbox.too_wide)
    return rules


def outside_workspaces(paths: Iterable[Path], checkout: Path) -> list[Path]:
    """Leave out what is in a workspace, where a change could have made it a link to anything."""
    workspaces = _workspaces(checkout)
    return [path for path in paths if not any(map(path.is_relative_to, workspaces))]


def fixed_for_workspace(repo: Repository, workspace: Workspace, hidden: Sequence[str]) -> list[Rule]:
    return [
        *closed(repo, repo.root, hidden),
        *each("deny" if workspace.hidden else "read", _object_stores(repo)),
        *each("read", [] if hidden else [repo.common_dir / "hooks"]),
        Rule("read", trust.direnv_folder(workspace)),
        *each("write", [workspace.path, workspace.out]),
    ]


def closed(repo: Repository | None, checkout: Path, hidden: Sequence[str]) -> list[Rule]:
    """Return what no setting opens. The journal is in the git directory, and that and the settings may hold tokens."""
    own = [repo.common_dir, repo.root / CONFIG_NAME] if repo else []
    denied = each("deny", [*_workspaces(checkout), *own, *outside_the_repository(hidden)])
    return [*denied, *each("read", paths.own_installation())]


def _workspaces(checkout: Path) -> list[Path]:
    """Return the folders that hold the workspaces of every repository."""
    pools = pools_home()
    is_shared = any(real(path).is_relative_to(pools) for path in (checkout, Path.home(), Path("/tmp")))
    return list(pools.glob(POOLS)) if is_shared else [pools]


def outside_the_repository(patterns: Iterable[str]) -> list[Path]:
    outside = (os.path.expanduser(each) for each in patterns if each.startswith(("/", "~/")))  # noqa: PTH111
    found = (path for each in outside for path in (each, *glob.glob(each, recursive=True, include_hidden=True)))  # noqa: PTH207
    return list(map(Path, found))


def _object_stores(repo: Repository) -> list[Path]:
    """Return all that a workspace borrows from, unless it is one that lacks some of the files."""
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
