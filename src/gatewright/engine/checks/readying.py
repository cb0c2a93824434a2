"""Gives a check the files that `git clone` and `setup` would leave, and nothing of any earlier step.

The workspace itself is used again, since rewriting the files that differ is quicker than cloning. All else in it is
deleted, and `setup` runs every time: it can read any file, so no set of manifests says when its result is stale.
"""

from gatewright.agents.process import Exit
from gatewright.engine import preparation
from gatewright.engine.order import Order
from gatewright.repo.branches import Branches
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace


def ready(order: Order, workspace: Workspace, commit: str, head: str, branches: Branches) -> Exit | None:
    """Check out the commit's files with HEAD at `head`, and run `setup`. Return how that ended, if it failed."""
    config = order.spec.config
    preparation.reset(order, workspace, commit, branches, head=head, fresh=Fresh(config.keep))
    if not config.setup:
        return None
    result = preparation.set_up(order, workspace, config.setup)
    return None if result.code == 0 else result
