"""A run's events together with the state that they add up to, even while its engine goes on appending."""

from dataclasses import dataclass

from gatewright.api.progress import Tracker
from gatewright.api.status import status
from gatewright.api.views import Status
from gatewright.core.events import RunStarted
from gatewright.core.state import State
from gatewright.engine.family import Family
from gatewright.engine.site import Site
from gatewright.graph.drawing.progress import Progress
from gatewright.journal.store import Entry


@dataclass(frozen=True)
class RunRecord:
    entries: list[Entry]
    state: State
    status: Status
    progress: Progress


def read_record(site: Site, name: str) -> RunRecord:
    history = site.history(name)
    entries = history.entries()
    started, *events = (entry.event for entry in entries)
    assert isinstance(started, RunStarted)
    tracker = Tracker(started)
    for event in events:
        tracker.follow(event)
    now = status(site, Family(site, history), history, started.spec.name)
    return RunRecord(entries, tracker.state, now, tracker.progress(now.state))
