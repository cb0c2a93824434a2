"""This module handles runs that start from another run's work, with `--onto gatewright/NAME`.

That branch only shows a candidate, and a commit put on it would never reach the target. So a stacked run takes the
other's target for its own, lands only after the other has, and is then rebased like any run whose target has moved.
"""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gatewright.core.state import State
from gatewright.engine.store import RunStore
from gatewright.events.jobs import Candidate
from gatewright.events.records import Spec
from gatewright.run_name import RunName

PREFIX = "gatewright/"


def run_below(store: RunStore, spec: Spec) -> Spec | None:
    """Return the run whose branch is this one's target, if there is one. For a task's branch, that is its program."""
    name = RunName.parse(spec.target.removeprefix(PREFIX)).head
    if spec.member or spec.upstream or not spec.target.startswith(PREFIX) or store.journal.find(name) is None:
        return None
    with store.history(name).reading() as state:
        return state.spec


def why_it_must_wait(store: RunStore, spec: Spec, base: str) -> str | None:
    """Say what keeps this run from landing, if the work that it is stacked on has yet to, and note that it waits."""
    below = spec.stacked_on
    if below is None or store.journal.find(below) is None:
        return None
    # Before looking, so that whichever engine lands the other run finds this one.
    mark = _waiting(store, below) / spec.name
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    reason = None if store.repo.contains(spec.target, base) else _reason(store, below, spec.target, base)
    if reason is None:
        mark.unlink(missing_ok=True)
    return reason


def _reason(store: RunStore, below: str, target: str, base: str) -> str | None:
    with store.history(below).reading() as state:
        landings = [each for each in state.landing.history if _includes_base(state, each.candidate, base)]
        needed_nothing = state.ending and state.ending.outcome == "succeeded" and state.candidate.is_empty
        was_given_up = state.ending and state.ending.outcome != "succeeded"
    if landings and not store.repo.contains(target, landed := landings[-1].commit):
        return f"It is stacked on {below}, which landed as {landed[:10]}, and {target} does not have that commit."
    if landings or needed_nothing:
        return None
    command = f'reopen {below} -m "what to change"' if was_given_up else f"status {below}"
    return (
        f"It is stacked on {below}, which has not landed on {target}.\n"
        f"It will follow as soon as that has. To see to that: gatewright {command}"
    )


def _includes_base(state: State, landed: Candidate, base: str) -> bool:
    """Return whether a landing includes the base of the stacked run.

    A run that was reopened may have landed before it made the base. A task's commits are not its program's own.
    """
    return base not in state.evidence.commits or state.includes(landed, replace(landed, commit=base))


def stacked_on(store: RunStore, name: str) -> Iterator[str]:
    """Yield the runs that wait for this one to land."""
    for file in sorted(_waiting(store, name).glob("*")):
        if store.journal.find(file.name) is not None:
            yield file.name


def _waiting(store: RunStore, name: str) -> Path:
    return store.folder(name) / "stacked"
