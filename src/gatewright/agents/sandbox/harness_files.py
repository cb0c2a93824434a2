"""Lets one harness into a sandbox, with its program, its login and its settings."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gatewright.agents.environment import home
from gatewright.agents.harness import Harness
from gatewright.agents.network.hosts import in_variables, parse_all
from gatewright.agents.sandbox import named_paths, user_folders, watching
from gatewright.agents.sandbox.bubblewrap import Sandbox
from gatewright.agents.sandbox.mounts import Rule, each
from gatewright.agents.search_path import real


def admit(sandbox: Sandbox, harness: Harness, program: Path, env: Mapping[str, str]) -> Sandbox:
    """Return the sandbox with what the harness needs. Its folders are made first, since a mount needs them."""
    config, footprint = harness.config, harness.footprint(env)
    own, kept = footprint.transcripts, sandbox.transcripts_of(harness.name, footprint)
    for folder in filter(None, (*footprint.state, own, kept)):
        real(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, text in footprint.settings.items():
        _make_setting(real(path), text)
    _delete_loose_files(sandbox.home)

    given = {name: env[name] for name in (*config.pass_env, *config.env, *harness.carried()) if name in env}
    providers = harness.providers(env)
    too_wide = sandbox.too_wide | user_folders.too_wide(env, ())
    entries = (entry for folder in footprint.state for entry in folder.iterdir() if entry.exists())
    fixed = [entry for entry in entries if not re.fullmatch(footprint.mutable, entry.name)]
    fixed = [entry for entry in fixed if entry not in (own, *footprint.private)]  # such as a script that a hook runs
    rules = [
        *sandbox.home_rules(env),  # its `env` may give it another HOME
        *sandbox.rules,
        *named_paths.of_variables(given, too_wide),
        *each("read", [*footprint.readable, *(path for provider in providers for path in provider.readable)]),
        *sandbox.opening(config.readable, config.writable, home(env)),
        *each("write", footprint.state),
        *([Rule("replace", own, kept)] if own else []),
        *(
            Rule("private" if path.is_dir() else "text", path)
            for path in footprint.private
            if not path.is_symlink() and path.exists()
        ),
        *each("read", [*footprint.settings, *(entry for entry in fixed if real(entry) not in too_wide)]),
        *each("show", _links_in([*footprint.settings, *footprint.readable], too_wide)),
        *named_paths.of_programs([program, *named_paths.scripts_in(config.command)], too_wide),
    ]
    named = [*footprint.hosts, *config.hosts, *(host for provider in providers for host in provider.hosts)]
    hosts = [*parse_all(named), *in_variables(given)]
    network = sandbox.network.allowing(hosts)
    return replace(sandbox, rules=tuple(rules), network=network, watched=watching.inodes(fixed))


def _links_in(settings: Iterable[Path], too_wide: frozenset[Path]) -> list[Path]:
    """Return the links in folders of settings. People keep their skills and instructions among their dotfiles."""
    entries = (entry for folder in settings for pattern in ("*", "*/*") for entry in folder.glob(pattern))
    return [entry for entry in entries if entry.is_symlink() and real(entry) not in too_wide]


def _make_setting(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _delete_loose_files(stand_in: Path) -> None:
    """The candidate's `setup` could have left a .bashrc or a CLAUDE.md for the critic."""
    for entry in stand_in.glob("*"):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink()
