"""Stores some of a checkout's files in the user's repository, without touching the checkout's index."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.checkout import Checkout
from gatewright.repo.git import Git, nul_separated
from gatewright.repo.objects import Entries, index_entries

TEMPORARY_INDEX = "temporary-index"


def sizes_of(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """Return the size of each path that git can store: a link, or a regular file that can be read."""
    return {
        path: found.st_size
        for path in paths
        if (found := disk.look(root, path))
        and (stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and os.access(root / path, os.R_OK)))
    }


def store(checkout: Checkout, paths: list[str]) -> Entries:
    if not paths:
        return {}
    git = empty_index(checkout)
    update_index(git, paths, "--add")
    return dict(index_entries(git))


def empty_index(checkout: Checkout) -> Git:
    """Return the checkout's git with a temporary index, which lasts until the next call."""
    index = checkout.git_dir / TEMPORARY_INDEX
    disk.remove(index)
    disk.remove(index.with_suffix(".lock"))
    return checkout.git.with_variables(GIT_INDEX_FILE=index)


def update_index(git: Git, paths: list[str], *options: str) -> bytes:
    """Return git's complaints."""
    return git.run("update-index", "-z", *options, "--stdin", stdin=nul_separated(paths)).stderr if paths else b""
