"""State in, the next event out.

A run is a set of visits: work that has arrived at a node. For each visit with no step under way, the rules for its
kind of node *propose* one event (`dispatches.py`, `guards.py`), and the conductor admits it, asks, or stops. The engine
records the event and calls again until nothing is left to decide. `StepStarted` is an intent: the engine performs the
job only once it is in the journal.

A question is a proposal like any other, derived afresh each time. So it is asked once, and withdrawn as soon as its
reason has gone, with no list of what clears what.
"""

from gatewright.core import dispatches, guards, limits, moves
from gatewright.core.events import Arrival, Asked, Ended, Event, Question, Routed, Withdrawn
from gatewright.core.facts import observe
from gatewright.core.jobs import Blocked, Land, RunAgent, Seal, Wait, is_dispatch
from gatewright.core.state import State, Step, Visit
from gatewright.core.tables import conductor
from gatewright.graph.document import Agent, CheckNode, Gate, StopNode
from gatewright.graph.topology import entries


def decide(state: State) -> Event | None:
    if state.ending:
        return None
    if state.landed:
        return Ended("succeeded", f"Landed on {state.spec.target} as {state.landed[:10]}.")
    if state.cancelling:
        return None if state.running else Ended("cancelled", f"The work so far is on gatewright/{state.spec.name}.")
    if not state.visits:
        return Routed(None, "entry", tuple(map(Arrival, entries(state.shape.graph))))
    busy = {step.node for step in state.running.values()}
    for visit in state.visits.values():
        if visit.node not in busy and (event := _admit(state, visit, _propose(state, visit))):
            return event
    return None


def must_stop(state: State, step: Step) -> bool:
    """Whether a step that is under way has to be interrupted."""
    if state.cancelling:
        return True
    if isinstance(step.job, Wait):
        return state.paused
    steered = state.unheard and isinstance(step.job, RunAgent) and state.shape.edits(step.node)
    return steered or (is_dispatch(step.job) and limits.overrun(state, step.node))


def _propose(state: State, visit: Visit) -> Event:
    if visit.step and isinstance(visit.step.outcome, Blocked):
        landing = isinstance(visit.step.job, Seal | Land)
        return moves.blocked(state, visit, "landing-blocked" if landing else "failed", visit.step.outcome.problem)
    if state.unheard and state.writer and not (visit.step or visit.answer or state.shape.edits(visit.node)):
        return Routed(visit.node, "steered", (Arrival(state.writer),))
    match node := state.shape.nodes[visit.node]:
        case Agent():
            return dispatches.at_agent(state, visit, node)
        case CheckNode():
            return dispatches.at_check(state, visit)
        case Gate():
            return guards.at_gate(state, visit, node)
        case StopNode():
            return guards.at_stop(state, visit, node)
    raise AssertionError(f"{node.id} is of a kind that is refused before a run starts")


def _admit(state: State, visit: Visit, proposal: Event) -> Event | None:
    standing = state.question_at(visit.node)
    if standing and not (isinstance(proposal, Asked) and _same(standing, proposal.question)):
        return Withdrawn(standing.id)
    match conductor(observe(state, asking=isinstance(proposal, Asked))):
        case "DISPATCH":
            return proposal
        case "ASK" if not standing:
            return proposal
    return None


def _same(one: Question, other: Question) -> bool:
    return all(getattr(one, key) == getattr(other, key) for key in ("code", "candidate", "options", "loop", "raise_to"))
