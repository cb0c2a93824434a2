"""This module reads a repository's settings and refs. Every step needs them, so git is asked only after a change."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gatewright.repo.git import Git

Stamp = tuple[int, int, int] | None


class _Known(NamedTuple):
    answer: dict[str, str]
    stamps: dict[str, Stamp]  # of each file that git would read


_KNOWN: dict[tuple[object, ...], _Known] = {}


def settings_of(git: Git, common_dir: Path, git_dir: Path) -> dict[str, str]:
    """Return every setting, as `Git.config` does."""
    variables = [(name, os.environ[name]) for name in os.environ if name.startswith(("GIT_", "HOME", "XDG_CONFIG"))]
    home = os.environ.get("HOME", "")
    files = [
        os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
        *(f"{prefix}/etc/gitconfig" for prefix in ("/usr/local", "/opt/homebrew")),
        os.environ.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig",
        f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
        f"{common_dir}/config",
        f"{git_dir}/config.worktree",
    ]
    key = ("settings", git_dir, *variables)
    settings = _unless_changed(key, files, git.config)
    if any(name.startswith("include") for name in settings):  # which can name any file, and depend on the branch
        _KNOWN.pop(key, None)
    return settings


def refs_of(git: Git, common_dir: Path, prefixes: Sequence[str]) -> dict[str, str]:
    """Return the refs that have these names or are under them, as `Git.refs` does."""
    places = [f"{common_dir}/{prefix}" for prefix in prefixes]
    loose = [f"{folder}/{name}" for place in places for folder, _, names in os.walk(place) for name in names]
    files = [f"{common_dir}/packed-refs", f"{common_dir}/reftable/tables.list", *places, *loose]
    return _unless_changed(("refs", common_dir, *prefixes), files, lambda: git.refs(*prefixes))


def _unless_changed(key: tuple[object, ...], files: Iterable[str], ask: Callable[[], dict[str, str]]) -> dict[str, str]:
    stamps = {file: _stamp(file) for file in files}  # first, so that a change while git reads them is noticed next time
    known = _KNOWN.get(key)
    if not known or known.stamps != stamps:
        known = _KNOWN[key] = _Known(ask(), stamps)
    return known.answer


def _stamp(file: str) -> Stamp:
    try:
        found = os.stat(file)  # noqa: PTH116 (for every step)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
