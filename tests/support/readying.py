"""Readies workspaces as the engine does, without a run around them."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import gatewright
from gatewright.assembly.states import open_store
from gatewright.engine import fresh_clone, step, warm_workspace
from gatewright.engine.step import context_for
from gatewright.events.jobs import Candidate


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


class Agents(ExitStack):
    """Holds every workspace that it has readied, as agents that work at the same time would."""

    def __init__(self, root):
        super().__init__()
        self.checks = Checks(root)

    def ready(self, kind="writer", *args, **options):
        workspace = self.enter_context(self.checks.store.pools.acquire(kind))
        self.prepare(workspace, *args, **options)
        return workspace

    def at_once(self, kinds):
        with ThreadPoolExecutor(len(kinds)) as pool:
            return list(pool.map(self.ready, kinds))

    def prepare(self, workspace, commit="main", base=None, hidden=()):
        repo = self.checks.store.repo
        commit, base = repo.resolved(commit), repo.resolved(base or commit)
        candidate = Candidate(commit, repo.tree(commit), base, repo.tree(base))
        warm_workspace.prepare(self.checks.context, workspace, candidate, hidden)

    def printed(self, workspace, command):
        """Return what a command prints in the workspace's sandbox. It must pass."""
        result = step.run_command_as_check(self.checks.context, workspace, command)
        assert result.code == 0, result.output
        return result.stdout.strip()


def megabytes(folder):
    """Return the disk that is used under a folder, which may be changing. A file counts once for all its names."""
    blocks = {}
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                found = os.lstat(f"{parent}/{name}")
                blocks[found.st_ino] = found.st_blocks
    return 512 * sum(blocks.values()) / 10**6
