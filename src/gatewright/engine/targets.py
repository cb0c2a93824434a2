"""Where a run's target is: a local branch, or the upstream of one if the run lands by pull request."""

import threading

from gatewright.core.records import Spec
from gatewright.repo.remote import Remote
from gatewright.repo.repository import Repository


def refresh(repo: Repository, spec: Spec, stop: threading.Event | None = None) -> None:
    """It may use the network, so not while the journal is being written."""
    if spec.upstream:
        Remote(repo, spec.upstream.remote, stop or threading.Event()).fetch(spec.upstream.branch)


def tip(repo: Repository, spec: Spec) -> str | None:
    if spec.upstream:
        return Remote(repo, spec.upstream.remote).fetched(spec.upstream.branch)
    return repo.tip(spec.target)


def fresh_tip(repo: Repository, spec: Spec, stop: threading.Event) -> str | None:
    refresh(repo, spec, stop)
    return tip(repo, spec)


def holds(repo: Repository, spec: Spec, commit: str) -> bool:
    if spec.upstream:
        return Remote(repo, spec.upstream.remote).had(spec.upstream.branch, commit)
    return repo.contains(spec.target, commit)
