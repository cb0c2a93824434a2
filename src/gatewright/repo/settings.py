"""This module reads a repository's git settings. Every step needs them, so git is asked only after a change."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gatewright.repo.git import Git

Stamp = tuple[int, int, int] | None


class _Known(NamedTuple):
    settings: dict[str, str]
    stamps: dict[str, Stamp]  # of each file that git would read


_KNOWN: dict[tuple[object, ...], _Known] = {}


def settings_of(git: Git, common_dir: Path, git_dir: Path) -> dict[str, str]:
    """Return every setting, as `Git.config` does."""
    variables = [(name, os.environ[name]) for name in os.environ if name.startswith(("GIT_", "HOME", "XDG_CONFIG"))]
    key = (git_dir, *variables)
    if (known := _KNOWN.get(key)) and known.stamps == _stamps(known.stamps):
        return known.settings
    home = os.environ.get("HOME", "")
    files = [
        os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
        *(f"{prefix}/etc/gitconfig" for prefix in ("/usr/local", "/opt/homebrew")),
        os.environ.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig",
        f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
        f"{common_dir}/config",
        f"{git_dir}/config.worktree",
    ]
    stamps = _stamps(files)  # first, so that a change while git reads them is noticed next time
    settings = git.config()
    if not any(name.startswith("include") for name in settings):  # which can name any file, and depend on the branch
        _KNOWN[key] = _Known(settings, stamps)
    return settings


def _stamps(files: Iterable[str]) -> dict[str, Stamp]:
    return {file: _stamp(file) for file in files}


def _stamp(file: str) -> Stamp:
    try:
        found = os.stat(file)  # noqa: PTH116 (for every step)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
