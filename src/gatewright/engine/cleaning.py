"""Deletes what is no longer needed. Work that has not landed goes only when its run is named and forced."""

import shutil
from contextlib import nullcontext, suppress

from gatewright.core.state import State
from gatewright.engine import targets
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.journal.faults import DamagedRun, Unreadable
from gatewright.repo.remote import forget_published


def drop_landed_branches(site: Site) -> list[str]:
    branches = set(site.repo.branches())
    for name in site.journal.names():
        with suppress(Unreadable), site.history(name).reading() as state:
            # If the target was rewound since, the branch is the only copy left.
            if f"gatewright/{name}" in branches and _is_delivered(site, state):
                site.repo.forget(name)
    return sorted(branches - set(site.repo.branches()))


def _is_delivered(site: Site, state: State) -> bool:
    if state.landed:
        return targets.holds(site.repo, state.spec, state.landed)
    return state.ending is not None and len(state.dossiers) == 1


def require_removable(site: Site, name: str, *, force: bool) -> None:
    if site.is_driven(name):
        raise GatewrightError(f"Run {name} is running.", f"Stop it first: gatewright cancel {name}")
    with suppress(DamagedRun) if force else nullcontext(), site.history(name).reading() as state:
        if not force and (site.claims(name) or not _is_delivered(site, state)):
            remedy = f"To delete it all the same: gatewright clean {name} --force"
            raise GatewrightError(f"Run {name} has work that has not landed.", remedy)


def remove_run(site: Site, name: str) -> None:
    lock = site.take_wheel(name)
    if lock is None:
        raise GatewrightError(f"Run {name} has started running.", f"Stop it first: gatewright cancel {name}")
    with lock:
        for owner in site.claims(name):
            if workspace := site.pools.claimed(owner):
                with workspace:
                    workspace.release_claim()
        site.repo.forget(name)
        forget_published(site.repo, name)
        shutil.rmtree(site.folder(name), ignore_errors=True)
        site.journal.remove_run(name)
