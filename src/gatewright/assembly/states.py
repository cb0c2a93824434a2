"""These functions choose a run's `Landing`, `Lead` and `RunGroup` from its spec."""

from pathlib import Path

from gatewright.core.landing import DirectLanding
from gatewright.core.state import Landing, State
from gatewright.engine.group import RunGroup
from gatewright.engine.store import RunStore
from gatewright.events.events import RunStarted
from gatewright.events.records import Spec
from gatewright.forges.pull_request import PullRequestLanding
from gatewright.journal.history import History
from gatewright.programs.group import ProgramGroup
from gatewright.programs.lead import ProgramLead
from gatewright.programs.queue import QueueLanding


def open_store(path: Path) -> RunStore:
    """Return the store of the repository that holds this path."""
    return RunStore(path, new_state)


def new_state(started: RunStarted) -> State:
    """Return the state of a run that has had only this event."""
    state = State(started, _landing(started.spec))
    if state.shape.lead:
        state.lead = ProgramLead(state)
    return state


def _landing(spec: Spec) -> Landing:
    if spec.member:
        return QueueLanding(spec)
    if spec.upstream:
        return PullRequestLanding(spec)
    return DirectLanding(spec)


def group_of(store: RunStore, history: History) -> RunGroup:
    """Return the runs that are driven together with this one."""
    with history.reading() as state:
        is_in_a_program = state.lead is not None or state.spec.member is not None
    return ProgramGroup(store, history) if is_in_a_program else RunGroup(store, history)
