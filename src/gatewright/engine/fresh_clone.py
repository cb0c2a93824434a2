"""This module gives a check the files that `git clone` and `setup` would leave, and nothing of any earlier step.

The workspace itself is used again, since rewriting the files that differ is quicker than cloning. All else in it is
deleted, and `setup` runs every time: it can read any file, so no set of manifests says when its result is stale. The
exception is the part of a known set-up that only installs packages, which `installs/` reuses.
"""

import posixpath
from functools import partial
from pathlib import Path

from gatewright.engine import step
from gatewright.engine.step import StepContext
from gatewright.events.events import SettingUp
from gatewright.installs import reuse
from gatewright.isolation import home
from gatewright.process.environment import child_environment
from gatewright.process.run import Exit
from gatewright.repo import disk
from gatewright.repo.lender import Branches
from gatewright.repo.objects import Listing, tree_entries
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace

UV_CACHE_KEYS = ("pyproject.toml", "setup.py", "setup.cfg")


def ready(context: StepContext, workspace: Workspace, commit: str, head: str, branches: Branches) -> Exit | None:
    """Check out the commit's files with HEAD at `head`, and run `setup`. Return None, or else how it failed."""
    setup, fresh = context.spec.config.setup, Fresh(context.spec.config.keep)
    tree, run = tree_entries(context.store.repo.git, commit), partial(step.set_up, context, workspace)
    earlier = reuse.set_aside(workspace)

    def clean() -> None:
        if context.is_sandboxed:
            home.renew(workspace)
        expire_uv_builds(workspace, tree)
        step.reset(context, workspace, commit, branches, head=head, fresh=fresh)
        if not context.is_sandboxed:  # or else that was done before its cache was shared
            expire_go_tests(context, workspace, tree)

    clean()
    if not setup:
        return None
    context.record(SettingUp(context.step))
    env = child_environment(Path(context.spec.checkout), workspace.path, context.spec.config.pass_env)
    parts = reuse.split_setup(setup, workspace, tree, fresh, env)
    if parts and not parts.must_run_whole(earlier):
        failure = parts.run(earlier, run)
        if failure is None or failure.ending == "timed-out":
            return failure
        clean()  # Only the command as it was given can fail a check.
        if (result := run(setup)).code == 0:
            parts.remember_to_run_whole()
    else:
        result = run(setup)
    return None if result.code == 0 else result


def share_downloads(context: StepContext, workspace: Workspace, commit: str) -> None:
    """Keep what a check has downloaded for later steps, if it ran nothing but the code on the user's own branch."""
    if may_share(context) and (commit == context.candidate.base or context.candidate.is_empty):
        expire_go_tests(context, workspace, tree_entries(context.store.repo.git, commit))
        home.share(workspace)


def may_share(context: StepContext) -> bool:
    """Return whether this step's downloads may go into the shared caches.

    The base of a task, or of a stacked run, is work that nobody has approved yet.
    """
    return context.is_sandboxed and not (context.spec.member or context.spec.stacked_on or context.unseen)


# Stopping tools from trusting the results that they cached for an earlier check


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


def expire_go_tests(context: StepContext, workspace: Workspace, tree: Listing) -> None:
    """Make Go run every test again. Its cache does not notice a change to what a test's subprocesses read."""
    if tree.named("go.mod"):
        step.run_command_as_check(context, workspace, "go clean -testcache 2> /dev/null")
