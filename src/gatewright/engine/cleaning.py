"""Deletes what is no longer needed. Work that has not landed goes only when its run is named and forced."""

import shutil

from gatewright.core.state import State
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError


def drop_landed_branches(site: Site) -> list[str]:
    branches = set(site.repo.branches())
    for name in site.journal.names():
        with site.history(name).reading() as state:
            # If the target was rewound since, the branch is the only copy left.
            if f"gatewright/{name}" in branches and _is_delivered(site, state):
                site.repo.forget(name)
    return sorted(branches - set(site.repo.branches()))


def _is_delivered(site: Site, state: State) -> bool:
    if state.landed:
        return site.repo.contains(state.spec.target, state.landed)
    return state.ending is not None and len(state.dossiers) == 1


def require_removable(site: Site, name: str, *, force: bool) -> None:
    with site.history(name).reading() as state:
        if site.is_driven(state.spec.name):
            raise GatewrightError(f"Run {name} is running.", f"Stop it first: gatewright cancel {name}")
        if not force and (_claims(site, state.spec.name) or not _is_delivered(site, state)):
            remedy = f"To delete it all the same: gatewright clean {name} --force"
            raise GatewrightError(f"Run {name} has work that has not landed.", remedy)


def remove_run(site: Site, name: str) -> None:
    history = site.history(name)
    with history.reading() as state:
        name = state.spec.name
    lock = site.take_wheel(name)
    if lock is None:
        raise GatewrightError(f"Run {name} has started running.", f"Stop it first: gatewright cancel {name}")
    with lock:
        for owner in _claims(site, name):
            if workspace := site.pools.claimed(owner):
                with workspace:
                    workspace.release_claim()
        site.repo.forget(name)
        shutil.rmtree(site.folder(name), ignore_errors=True)
        history.erase()


def _claims(site: Site, name: str) -> list[str]:
    return [owner for owner in site.pools.claims() if owner.rpartition("/")[0] == name]
