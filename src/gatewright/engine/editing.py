"""A person works on the candidate by hand, in a workspace that stays theirs until they finish or discard it."""

from pathlib import Path

from gatewright.core import decisions
from gatewright.core.jobs import PERSON
from gatewright.engine import candidates, driver, preparation, reports
from gatewright.engine.family import tell_program
from gatewright.engine.order import Order, order_for, owner
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.journal.history import History
from gatewright.repo.git_limits import limit_git
from gatewright.repo.workspace import Workspace


def open_edit(site: Site, history: History, name: str) -> Path:
    if workspace := site.pools.claimed(owner(name, PERSON)):
        with workspace:
            if not workspace.has_vanished:
                return workspace.path
            workspace.release_claim()
    order = _order(site, history)
    with site.pools.acquire("writer") as workspace:
        preparation.prepare(order, workspace, order.candidate)
        candidates.restore(order, workspace)
        workspace.claim(order.owner)
        return workspace.path


def finish_edit(site: Site, history: History, name: str) -> bool:
    """Whether anything had changed."""
    with _opened(site, name) as workspace, limit_git():
        order = _order(site, history)
        # Held through the snapshot, so that no step can start from the old candidate meanwhile.
        with history.writing() as state:
            decisions.edit_at(state, opened_at=workspace.commit)
            written = _reports(order, workspace)
            candidate = candidates.snapshot(order, workspace).candidate
            if candidate.oversized:
                remedy = f"Remove or ignore them in {workspace.path}, then: gatewright edit {name} --done"
                raise GatewrightError(f"These are too large for a change: {', '.join(candidate.oversized)}", remedy)
            if candidate.secrets:
                remedy = f"Take it out in {workspace.path}, then: gatewright edit {name} --done"
                raise GatewrightError("\n".join(["A secret may not be part of a change.", *candidate.secrets]), remedy)
            events = decisions.edit(state, candidate, written)
            for event in events:
                history.append(event)
        workspace.release_claim()
    tell_program(site, history)
    driver.settle(site, history)
    return bool(events)


def _reports(order: Order, workspace: Workspace) -> tuple[str, ...]:
    """A person who has a step of their own writes its reports at their bare names."""
    node = order.shape.agents.get(order.node)
    return reports.collect(order, workspace) if node and node.by == "person" else ()


def discard_edit(site: Site, name: str) -> None:
    with _opened(site, name) as workspace:
        workspace.release_claim()


def _opened(site: Site, name: str) -> Workspace:
    workspace = site.pools.claimed(owner(name, PERSON))
    if workspace is None:
        raise GatewrightError(f"Run {name} is not open for editing.", f"Open it with: gatewright edit {name}")
    return workspace


def _order(site: Site, history: History) -> Order:
    driver.settle(site, history)
    with history.reading() as state:
        place, _ = decisions.edit_at(state, opened_at=state.candidate.commit)
        return order_for(site, state, PERSON, place, state.candidate, record=lambda _: None)
