"""Runs that start from another run's work, with `--onto gatewright/NAME`.

That branch only shows a candidate, and a commit put on it would never reach the target. So a stacked run takes the
other's target for its own, lands only after the other has, and is then rebased like any run whose target has moved.
"""

from collections.abc import Iterator
from pathlib import Path

from gatewright.core.records import Spec
from gatewright.engine.site import Site

PREFIX = "gatewright/"


def run_behind(site: Site, branch: str) -> Spec | None:
    """Return the run that lands the work on this branch, if it is a run's. For a task's, that is its program."""
    name = branch.removeprefix(PREFIX).partition(".")[0]
    if not branch.startswith(PREFIX) or site.journal.find(name) is None:
        return None
    with site.history(name).reading() as state:
        return state.spec


def why_it_must_wait(site: Site, spec: Spec) -> str | None:
    """Say what keeps this run from landing, if the one that it is stacked on has yet to."""
    below = spec.stacked_on
    if below is None or site.journal.find(below) is None:
        return None
    # Before looking, so that whichever engine lands the other run finds this one.
    _waiting(site, below).mkdir(parents=True, exist_ok=True)
    (_waiting(site, below) / spec.name).touch()
    with site.history(below).reading() as state:
        landed = state.landings[-1].commit if state.landings else None
        needed_nothing = state.ending and state.ending.outcome == "succeeded" and state.candidate.is_empty
        was_given_up = state.ending and state.ending.outcome != "succeeded"
    if landed and not site.repo.contains(spec.target, landed):
        return f"It is stacked on {below}, which landed as {landed[:10]}, and {spec.target} does not have that commit."
    if landed or needed_nothing:
        return None
    command = f'reopen {below} -m "what to change"' if was_given_up else f"status {below}"
    return (
        f"It is stacked on {below}, which has not landed on {spec.target}.\n"
        f"It will follow as soon as that has. To see to that: gatewright {command}"
    )


def stacked_on(site: Site, name: str) -> Iterator[str]:
    """Yield the runs that have come to wait for this one to land."""
    for file in sorted(_waiting(site, name).glob("*")):
        if site.journal.find(file.name) is not None:
            yield file.name


def _waiting(site: Site, name: str) -> Path:
    return site.folder(name) / "stacked"
