"""This module lists what is never part of a change, as gitignore patterns."""

import os
import re
from collections.abc import Iterable, Iterator

from gatewright.repo import disk
from gatewright.repo.git import Git
from gatewright.repo.objects import Listing, contents

DROPPINGS = (
    "__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", "node_modules/", ".venv/", "*.egg-info/",
    ".nyc_output/", ".coverage", "/coverage.xml", ".tox/", ".nox/", ".hypothesis/", ".eslintcache", ".DS_Store",
)  # fmt: skip
_DROPPING = re.compile(
    "|".join(
        ("^" if pattern.startswith("/") else "(?:^|/)")
        + re.escape(pattern.lstrip("/")).replace(r"\*", "[^/]*")
        + ("" if pattern.endswith("/") else "(?:/|$)")
        for pattern in DROPPINGS
    )
)
# Folders such as `coverage`, `target` and `env` may be somebody's source, so they are known by a file inside them.
_TELLTALE = re.compile(
    r"""
    (.+)/CACHEDIR\.TAG
    | ([^/]+)/pyvenv\.cfg
    | ((?:.+/)?coverage)/
      (?: coverage-(?:final|summary)\.json | lcov\.info | clover\.xml | cobertura-coverage\.xml | prettify\.js
        | tmp/coverage-[\d-]+\.json )
    """,
    re.VERBOSE,
)


def is_dropping(path: str) -> bool:
    """Say whether `DROPPINGS` matches the path or a folder above it. A folder's path ends in a slash."""
    return _DROPPING.search(path) is not None


def without_tool_output(new_files: list[str], tracked: Iterable[str]) -> list[str]:
    """Leave out the new folders that a compiler, an installer or a coverage tool has filled."""
    folders = {
        folder for path in new_files if (sign := _TELLTALE.fullmatch(path)) for folder in sign.groups() if folder
    }
    if folders:
        folders -= disk.folders_of(tracked)
    return [path for path in new_files if not disk.is_within(path, folders)]


def exactly(path: str) -> str:
    # A pattern is one line, so a line break in a name can only be matched by a wildcard.
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"([\\*?\[ ])", r"\\\1", path))


def rules_of(git: Git, tree: Listing) -> bytes:
    """Return all of a tree's .gitignore files as one, with the deeper ones last so that they still win."""
    files = contents(git, tree.named(".gitignore"))
    outermost_first = sorted(files, key=lambda path: path.count("/"))
    return os.fsencode("".join(f"{rule}\n" for path in outermost_first for rule in _from_root(path, files[path])))


def _from_root(path: str, content: bytes) -> Iterator[str]:
    folder = exactly(path.removesuffix(".gitignore"))
    for line in re.split(r"\r?\n", os.fsdecode(content).removeprefix("\ufeff")):
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if pattern.strip("/ ") and not line.startswith("#"):
            anchored = "/" in pattern.rstrip(" ").removesuffix("/")
            yield negation + folder + (pattern.removeprefix("/") if anchored else f"**/{pattern}")
