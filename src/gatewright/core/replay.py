"""Derives every past decision again, from nothing but the events before it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gatewright.core.decide import decide
from gatewright.core.events import Decision, Ended, Event, RunStarted, Stopping
from gatewright.core.fold import apply
from gatewright.core.records import Spec
from gatewright.core.state import State


@dataclass(frozen=True)
class Difference:
    position: int
    recorded: Event
    derived: Event | None


@dataclass(frozen=True)
class Replay:
    decisions: int
    differences: list[Difference]


def replay(events: Sequence[Event]) -> Replay:
    """The fold goes on with what was recorded, so one difference does not make all that follows differ."""
    first, *rest = events
    assert isinstance(first, RunStarted)
    state, decisions, differences = State(first), 0, []
    for position, event in enumerate(rest, 2):
        if _is_decision(event):
            decisions += 1
            if (derived := decide(state)) != event and derived != _as_worded_now(event, state.spec):
                differences.append(Difference(position, event, derived))
        apply(state, event)
    return Replay(decisions, differences)


def _as_worded_now(event: Event, spec: Spec) -> Event:
    """Older journals name the local branch where a pull request was merged upstream. The decision is the same."""
    if not isinstance(event, Ended):
        return event
    return replace(event, reason=event.reason.replace(f"Landed on {spec.target} ", f"Landed on {spec.destination} ", 1))


def _is_decision(event: Event) -> bool:
    """Cancelling is the one way for a person to stop a run."""
    return isinstance(event, Decision) and not (isinstance(event, Stopping) and event.ending.outcome == "cancelled")
