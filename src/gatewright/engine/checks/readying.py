"""Gives a check the files that `git clone` and `setup` would leave, and nothing of any earlier step.

The workspace itself is used again, since rewriting the files that differ is quicker than cloning. All else in it is
deleted, and `setup` runs every time: it can read any file, so no set of manifests says when its result is stale. The
exception is the part of a known set-up that only installs packages, which `dependencies` reuses.
"""

from functools import partial
from pathlib import Path

from gatewright.agents.environment import child_environment
from gatewright.agents.process import Exit
from gatewright.core.events import SettingUp
from gatewright.engine import preparation
from gatewright.engine.checks import leftovers
from gatewright.engine.checks.dependencies import reuse
from gatewright.engine.confinement import home
from gatewright.engine.order import Order
from gatewright.repo.branches import Branches
from gatewright.repo.objects import tree_entries
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace


def ready(order: Order, workspace: Workspace, commit: str, head: str, branches: Branches) -> Exit | None:
    """Check out the commit's files with HEAD at `head`, and run `setup`. Return how that ended, if it failed."""
    setup, fresh = order.spec.config.setup, Fresh(order.spec.config.keep)
    tree, run = tree_entries(order.site.repo.git, commit), partial(preparation.set_up, order, workspace)
    earlier = reuse.set_aside(workspace)
    env = child_environment(Path(order.spec.checkout), workspace.path, order.spec.config.pass_env)

    def clean() -> None:
        if order.is_sandboxed:
            home.renew(workspace)
        leftovers.expire_uv_builds(workspace, tree)
        preparation.reset(order, workspace, commit, branches, head=head, fresh=fresh)
        if not order.is_sandboxed:  # or else that was done before its cache was shared
            leftovers.expire_go_tests(order, workspace, tree)

    clean()
    if not setup:
        return None
    order.record(SettingUp(order.step))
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


def share_downloads(order: Order, workspace: Workspace, commit: str) -> None:
    """Keep what a check has downloaded for later steps, if it ran nothing but the code on the user's own branch."""
    if may_share(order) and (commit == order.candidate.base or order.candidate.is_empty):
        leftovers.expire_go_tests(order, workspace, tree_entries(order.site.repo.git, commit))
        home.share(workspace)


def may_share(order: Order) -> bool:
    """The base of a task, or of a stacked run, is work that nobody has approved yet."""
    return order.is_sandboxed and not (order.spec.member or order.spec.stacked_on or order.unseen)
