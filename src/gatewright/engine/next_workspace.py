"""This module has the workspace of a run's likely next step reset, while the engine waits for this step's command.

    the base's check            a critic's workspace, and in a program one for each task that will start first
    a check of the work         a critic's
    a critic, in a later round  the writer's, since work that has gone back once often does again
    a task's writer             a check's

The next step gets the lowest idle slot of its pool. So the slot to prepare is the one that this step has in its own: no
pool grows beyond the one before it. A program's tasks take whichever workspace is free, so for them only those are
made that do not exist yet.
"""

from pathlib import Path

from gatewright.engine import hidden_files
from gatewright.engine.step import StepContext
from gatewright.events.jobs import RunCheck
from gatewright.repo.pool import Kind
from gatewright.repo.workspace import Workspace


def beside_agent(context: StepContext, own: Workspace) -> None:
    shape, spec = context.shape, context.spec
    if not shape.edits(context.node):
        if context.round and any(map(shape.edits, shape.dispatched_agents)):
            _reserve(context, "writer", own.slot)
    elif spec.member and shape.required_checks() and own.slot < spec.config.check_parallel:
        _reserve(context, "check", own.slot)


def beside_check(context: StepContext, job: RunCheck, own: Workspace) -> None:
    for slot in range(context.first_tasks):
        _reserve(context, "writer", slot)
    if job.purpose in ("base", "node") and not all(map(context.shape.edits, context.shape.dispatched_agents)):
        _reserve(context, "critic", own.slot)


def _reserve(context: StepContext, kind: Kind, slot: int) -> None:
    spec = context.spec
    # Agents from whom files are hidden have pools and commits of their own.
    if context.may_keep_spares and not any(hidden_files.configured_patterns(spec.config, Path(spec.checkout))):
        only_if_new = bool(spec.member or context.shape.lead)
        context.store.pools.reserve(kind, slot, context.candidate.commit, only_if_new=only_if_new)
