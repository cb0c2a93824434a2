"""This module lets one harness into a sandbox, with its program, its login and its settings."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.harnesses import withholding
from gatewright.harnesses.base import Harness
from gatewright.harnesses.mcp import McpServer
from gatewright.harnesses.result import Casting
from gatewright.process.environment import home, outside, real
from gatewright.process.network.hosts import in_variables, parse_all
from gatewright.process.sandbox import paths, watched_settings
from gatewright.process.sandbox.bubblewrap import Sandbox
from gatewright.process.sandbox.mounts import VISIBLE, Rule, each

HELPERS = ("bash", "bwrap", "env", "git", "node", "rg", "sh", "zsh")  # what the CLIs and their wrappers run unasked
THROUGH_ENV = re.compile(rb"#!\s*(\S*/env)[ \t]+(?:-S[ \t]*)?((?:\w+=\S*[ \t]+)*)([\w.][\w.+-]*)(\s.*)?", re.DOTALL)


def admit(
    sandbox: Sandbox, harness: Harness, program: Path, env: Mapping[str, str], servers: Mapping[str, McpServer]
) -> Sandbox:
    """Return the sandbox with what the harness needs. Its folders are made first, since a mount needs them."""
    config, footprint = harness.config, harness.footprint(env)
    own, kept = footprint.transcripts, sandbox.transcripts_of(harness.name, footprint)
    for folder in filter(None, (*footprint.state, own, kept)):
        real(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, text in footprint.settings.items():
        _make_setting(real(path), text)
    for stand_in in filter(None, (sandbox.home, sandbox.overlays.get(sandbox.home))):
        _delete_loose_files(stand_in)

    given = {name: env[name] for name in (*config.pass_env, *config.env, *harness.carried()) if name in env}
    providers = harness.providers(env)
    too_wide = sandbox.too_wide | paths.too_wide(env, (folder.parent for folder in footprint.state))
    opened = sandbox.opening(config.readable, config.writable, home(env))
    named_by_user = {rule.path for rule in (*sandbox.rules, *opened) if rule.access in VISIBLE}
    trimmed = withholding.trimmed(harness, footprint, servers, named_by_user)
    rules = [
        *sandbox.home_rules(env),  # its `env` may give it another HOME
        *sandbox.rules,
        *paths.of_variables(given, too_wide),
        *(rule for server in servers.values() for rule in _of_server(server, harness.checkout, too_wide)),
        *each("read", [*footprint.readable, *(path for provider in providers for path in provider.readable)]),
        *opened,
        *each("write", footprint.state),
        *([Rule("replace", own, kept)] if own else []),
    ]
    programs = [*paths.of_programs([program, *paths.scripts_in(config.words)], too_wide)]
    entries = [entry for folder in footprint.state for entry in folder.iterdir() if entry.exists()]
    entries = [entry for entry in entries if entry not in (own, *footprint.private)]
    # Such as a script that a hook runs.
    fixed = [path for path in (*entries, *trimmed) if not re.fullmatch(footprint.mutable, path.name)]
    rules += [
        *each("read", [*footprint.settings, *(path for path in fixed if real(path) not in too_wide)]),
        *each("show", _links_in([*footprint.settings, *footprint.readable], footprint.private, too_wide)),
        *withholding.rules(footprint, entries, trimmed, [rule.path for rule in (*rules, *programs)], too_wide),
        *programs,
    ]
    named = [*footprint.hosts, *config.hosts, *(host for provider in providers for host in provider.hosts)]
    hosts = [*parse_all(named), *in_variables(given), *(host for server in servers.values() for host in server.hosts())]
    network = sandbox.network.allowing(hosts)
    return replace(sandbox, rules=tuple(rules), network=network, watched=watched_settings.inodes(fixed))


def _of_server(server: McpServer, checkout: Path, too_wide: frozenset[Path]) -> list[Rule]:
    """Return the rules that let an MCP server start. It gets nothing of the checkout, where files may be hidden."""
    rules = [*paths.of_programs(server.programs(checkout), too_wide), *paths.of_variables(server.env, too_wide)]
    rules += each("read", server.files)
    return [rule for rule in rules if not real(rule.path).is_relative_to(real(checkout))]


def _links_in(settings: Iterable[Path], private: Collection[Path], too_wide: frozenset[Path]) -> list[Path]:
    """Return the links in folders of settings. People keep their skills and instructions among their dotfiles."""
    folders = (folder for folder in settings if folder not in private)
    entries = (entry for folder in folders for pattern in ("*", "*/*") for entry in folder.glob(pattern))
    return [entry for entry in entries if entry.is_symlink() and real(entry) not in too_wide]


def _make_setting(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _delete_loose_files(stand_in: Path) -> None:
    """Delete the files at the top of a step's HOME. The candidate's `setup` could have left a .bashrc or a CLAUDE.md
    for the critic.
    """
    for entry in stand_in.glob("*"):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink(missing_ok=True)


# The agent's PATH
#
# The workspace's programs come first on it, and must not stand in for the harness's own.


def starting(program: str, path: str, workspace: Path) -> list[str]:
    """Return the words that start a program, with the interpreter that `#!/usr/bin/env` would look up on `path`."""
    try:
        with Path(program).open("rb") as file:
            shebang = THROUGH_ENV.fullmatch(file.readline(256))
    except PermissionError:  # which no script can be run with
        return [program]
    if not shebang:
        return [program]
    env, variables, name, options = map(os.fsdecode, shebang.groups(b""))
    if interpreter := shutil.which(name, path=_trusted(path, workspace)):
        return [env, *shlex.split(variables), interpreter, *shlex.split(options), program]
    raise GatewrightError(f"{program} needs {name}, which was not found.", "Install it outside the repository.")


def critics_path(casting: Casting, path: str, workspace: Path, folder: Path, shared: Path | None) -> str:
    """Return a critic's PATH. One that runs commands needs the project's tools, so `folder` is put before them, to
    cover any helper there. `shared` has the files that the workspace shows only in the sandbox.
    """
    trusted = _trusted(path, workspace)
    if casting.capabilities.isdisjoint({"run-commands", "run-tests"}):
        return trusted
    for name in HELPERS:
        own = shutil.which(name, path=trusted)
        if own != shutil.which(name, path=path) or (shared and _may_be_shared(name, path, workspace, shared)):
            body = f'exec {shlex.quote(own)} "$@"' if own else f"echo '{name}: not found' >&2; exit 127"
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(os.fsencode(f"#!/bin/sh\n{body}\n"))
            (folder / name).chmod(0o700)
    return f"{folder}{os.pathsep}{path}" if folder.exists() else path


def _may_be_shared(name: str, path: str, workspace: Path, shared: Path) -> bool:
    """Return whether PATH may lead to a shared program of this name. A link to one seems broken from outside."""
    entries = [Path(entry) for entry in path.split(os.pathsep) if Path(entry).is_relative_to(workspace)]
    places = [*entries, *(real(shared) / entry.relative_to(workspace) for entry in entries)]
    return any(os.path.lexists(place / name) or real(place) != place for place in places)


def _trusted(path: str, workspace: Path) -> str:
    return os.pathsep.join(filter(os.path.isabs, outside(workspace, path)))
