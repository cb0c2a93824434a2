"""Stops tools from trusting the results that they cached for an earlier check."""

import posixpath

from gatewright.engine import preparation
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.objects import Listing
from gatewright.repo.workspace import Workspace

UV_CACHE_KEYS = ("pyproject.toml", "setup.py", "setup.cfg")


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
