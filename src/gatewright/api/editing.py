"""A person works on the candidate by hand, in a workspace that stays theirs until they finish or discard it."""

from pathlib import Path

from gatewright.assembly.engine import settle
from gatewright.assembly.states import group_of
from gatewright.core import commands
from gatewright.engine import candidates, reports, warm_workspace
from gatewright.engine.step import StepContext, claim_name, context_for
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.jobs import PERSON
from gatewright.journal.history import History
from gatewright.repo.git import limit_git
from gatewright.repo.workspace import Workspace


def open_edit(store: RunStore, history: History, name: str) -> Path:
    if workspace := store.pools.claimed(claim_name(name, PERSON)):
        with workspace:
            if not workspace.has_vanished:
                return workspace.path
            workspace.release_claim()
    context = _context(store, history)
    with store.pools.acquire("writer") as workspace:
        warm_workspace.prepare(context, workspace, context.candidate, is_for_person=True)
        candidates.restore(context, workspace)
        workspace.claim(context.claim_name)
        return workspace.path


def finish_edit(store: RunStore, history: History, name: str) -> bool:
    """Make the person's edits the candidate, and return whether anything had changed."""
    with _opened(store, name) as workspace, limit_git():
        context = _context(store, history)
        # Held through the snapshot, so that no step can start from the old candidate meanwhile.
        with history.writing() as state:
            commands.edit_at(state, opened_at=workspace.commit)
            written = _reports(context, workspace)
            candidate = candidates.snapshot(context, workspace).candidate
            if candidate.oversized:
                remedy = f"Remove or ignore them in {workspace.path}, then: gatewright edit {name} --done"
                raise GatewrightError(f"These are too large for a change: {', '.join(candidate.oversized)}", remedy)
            if candidate.secrets:
                remedy = f"Take it out in {workspace.path}, then: gatewright edit {name} --done"
                raise GatewrightError("\n".join(["A secret may not be part of a change.", *candidate.secrets]), remedy)
            events = commands.edit(state, candidate, written)
            for event in events:
                history.append(event)
        workspace.release_claim()
    _tell_program(store, history)
    settle(store, history)
    return bool(events)


def _tell_program(store: RunStore, history: History) -> None:
    """Report a task's new state. If this is cut short, the next engine finds out by itself."""
    with history.reading() as state:
        member = state.spec.member
    if member:
        group = group_of(store, history)
        with group.writing() as head:
            group.report(head, member.task)


def _reports(context: StepContext, workspace: Workspace) -> tuple[str, ...]:
    """Store the reports that the person has written.

    A person who has a step of their own writes its reports at their bare names.
    """
    node = context.shape.agents.get(context.node)
    return reports.collect(context, workspace) if node and node.by == "person" else ()


def discard_edit(store: RunStore, name: str) -> None:
    with _opened(store, name) as workspace:
        workspace.release_claim()


def _opened(store: RunStore, name: str) -> Workspace:
    workspace = store.pools.claimed(claim_name(name, PERSON))
    if workspace is None:
        raise GatewrightError(f"Run {name} is not open for editing.", f"Open it with: gatewright edit {name}")
    return workspace


def _context(store: RunStore, history: History) -> StepContext:
    settle(store, history)
    with history.reading() as state:
        place, _ = commands.edit_at(state, opened_at=state.candidate.commit)
        return context_for(store, state, PERSON, place, state.candidate, record=lambda _: None)
