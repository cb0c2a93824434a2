"""Readies a check workspace as the engine does, without a run around it."""

import gatewright
from gatewright.engine import preparation
from gatewright.engine.checks import readying
from gatewright.engine.order import order_for
from gatewright.engine.site import Site


class Checks:
    """Uses the settings that the repository has when this is made."""

    def __init__(self, root):
        gatewright.start("Ready some checks", cwd=root, name="readying")
        self.site = Site(root)
        with self.site.history("readying").reading() as state:
            self.order = order_for(self.site, state, 0, ("tests", 0), state.candidate, record=lambda _: None)

    def ready(self, commit):
        """Return how `setup` ended, if it failed."""
        with self.site.pools.acquire("check") as workspace:
            return readying.ready(self.order, workspace, commit, commit, self.order.branches(commit))

    def run(self, command):
        with self.site.pools.acquire("check") as workspace:
            return preparation.run_check(self.order, workspace, command)

    def printed(self, commit, command):
        """Return what a check of this commit prints. It must pass."""
        failure = self.ready(commit)
        assert failure is None, failure.output
        result = self.run(command)
        assert result.code == 0, result.output
        return result.stdout.strip()
