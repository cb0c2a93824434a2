"""Deletes what an earlier check left in HOME, and stops tools from trusting the results that they cached for it."""

import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path

from gatewright.agents import places
from gatewright.engine import preparation
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.objects import Listing
from gatewright.repo.workspace import Workspace

UV_CACHE_KEYS = ("pyproject.toml", "setup.py", "setup.cfg")


def empty_home(workspace: Workspace, env: Mapping[str, str]) -> None:
    """Delete what tools added to HOME in the sandbox, apart from download caches."""
    additions = workspace.folder / "home"
    if additions.is_dir():
        caches, virtualenvs = places.added_downloads(places.with_npm_cache(env), additions)
        _remove_all_but(additions, set(caches), {folder for cache in caches for folder in cache.parents})
        for path in virtualenvs:
            disk.remove_within(additions, str(path.relative_to(additions)))


def _remove_all_but(folder: Path, kept: Collection[Path], above_kept: Collection[Path]) -> None:
    folder.chmod(0o755)
    for entry in list(folder.iterdir()):
        if not disk.is_folder(entry) or not (entry in kept or entry in above_kept):
            disk.remove(entry)
        elif entry not in kept:
            _remove_all_but(entry, kept, above_kept)


def expire_uv_builds(workspace: Workspace, tree: Listing) -> None:
    """Delete the files by whose times uv decides to build a project again, so that the next reset writes them anew.

    Touching them after the reset would make them look modified to `git diff-index`.
    """
    paths = [path for name in UV_CACHE_KEYS for path in tree.named(name)]
    paths += [f"{submodule}/{name}" for submodule in tree.submodules for name in UV_CACHE_KEYS]
    for manifest in (*tree.named("pyproject.toml"), *tree.named("uv.toml")):
        is_regular = disk.look(workspace.path, manifest) and (workspace.path / manifest).is_file()
        if is_regular and b"cache-keys" in (workspace.path / manifest).read_bytes():  # which can name any file
            folder = posixpath.dirname(manifest)
            paths += tree.at(folder) if folder else tree
    for path in paths:
        disk.remove_within(workspace.path, path)


def expire_go_tests(order: Order, workspace: Workspace, tree: Listing) -> None:
    """Make Go run every test again. Its cache does not notice a change to what a test's subprocesses read."""
    if tree.named("go.mod"):
        preparation.run_check(order, workspace, "go clean -testcache 2> /dev/null")
