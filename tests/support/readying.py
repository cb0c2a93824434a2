"""Readies a check workspace as the engine does, without a run around it."""

import gatewright
from gatewright.assembly.states import open_store
from gatewright.engine import fresh_clone, step
from gatewright.engine.step import context_for


class Checks:
    """Uses the settings that the repository has when this is made."""

    def __init__(self, root):
        gatewright.start("Ready some checks", cwd=root, name="readying")
        self.store = open_store(root)
        with self.store.history("readying").reading() as state:
            self.context = context_for(self.store, state, 0, ("tests", 0), state.candidate, record=lambda _: None)

    def ready(self, commit):
        """Return how `setup` ended, if it failed."""
        with self.store.pools.acquire("check") as workspace:
            return fresh_clone.ready(self.context, workspace, commit, commit, self.context.branches(commit))

    def run(self, command):
        with self.store.pools.acquire("check") as workspace:
            return step.run_command_as_check(self.context, workspace, command)

    def printed(self, commit, command):
        """Return what a check of this commit prints. It must pass."""
        failure = self.ready(commit)
        assert failure is None, failure.output
        result = self.run(command)
        assert result.code == 0, result.output
        return result.stdout.strip()
