"""This module has the workspaces of a run's next steps made, while the engine waits for this step's command.

    During                                         it makes a workspace for
    a program's check of its base                  the writer of each task that will start first
    a task's writer                                a check
    a check node, or a run's check of its base     a critic

A step gets the lowest idle slot of its pool. So the slot to make is the one that this step has in its own pool, and no
pool grows beyond the one before it.
"""

from pathlib import Path

from gatewright.engine import hidden_files
from gatewright.engine.step import StepContext
from gatewright.events.jobs import RunCheck
from gatewright.repo.pool import Kind
from gatewright.repo.workspace import Workspace


def beside_agent(context: StepContext, own: Workspace) -> None:
    shape, spec = context.shape, context.spec
    # A single run's check of the base has made one already.
    if spec.member and shape.edits(context.node) and shape.required_checks() and own.slot < spec.config.check_parallel:
        _make(context, "check", own.slot)


def beside_check(context: StepContext, job: RunCheck, own: Workspace) -> None:
    for slot in range(context.first_tasks):
        _make(context, "writer", slot)
    if job.purpose in ("base", "node") and not all(map(context.shape.edits, context.shape.dispatched_agents)):
        _make(context, "critic", own.slot)


def _make(context: StepContext, kind: Kind, slot: int) -> None:
    spec = context.spec
    # Agents from whom files are hidden have pools and commits of their own.
    if context.may_make_spares and not any(hidden_files.configured_patterns(spec.config, Path(spec.checkout))):
        context.store.pools.make_spare(kind, slot, context.candidate.commit)
