"""This module saves a step the wait for a checkout, when its workspace has no files yet."""

from pathlib import Path

from gatewright.engine import hidden_files
from gatewright.engine.step import StepContext
from gatewright.repo import handover
from gatewright.repo.workspace import Workspace


def take_from_idle_workspace(context: StepContext, workspace: Workspace) -> None:
    """Take another workspace's files, unless something that depends on this one's earlier files could still be there.

    That is whatever `setup` has installed, and whatever a check has built outside the workspace.
    """
    config = context.spec.config
    if context.is_sandboxed and not (config.setup or config.writable):
        handover.take_files(context.store.repo, workspace, context.candidate.commit)


def make_for_first_tasks(context: StepContext) -> None:
    """Have the workspaces of a program's first writers made in the background, while its base is checked."""
    spec = context.spec
    # Agents from whom files are hidden have pools and commits of their own.
    if context.first_tasks and not any(hidden_files.configured_patterns(spec.config, Path(spec.checkout))):
        for slot in range(context.first_tasks):
            context.store.pools.make_spare("writer", slot, context.candidate.commit)
