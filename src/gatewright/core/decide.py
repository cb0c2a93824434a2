"""State in, the next event out.

A run is a set of visits: work that has arrived at a node. For each visit that has no step under way and awaits no
other branch, the rules for its kind of node *propose* one event (`dispatches.py`, `guards.py`), and the conductor
admits it, asks, or stops. The engine records the event and calls again until nothing is left to decide. `StepStarted`
is an intent: the engine performs the job only once it is in the journal.

Work moves on before any step starts, so that a join has heard from every branch that has finished. Work that would
begin another round moves last, once the rest of its loop has finished the pass.

A question is a proposal like any other, derived afresh each time. So it is asked once, and withdrawn as soon as its
reason has gone, with no list of what clears what.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gatewright.core import agent_nodes, branches, checks, evidence, gates, limits, loops, moves, results, routing
from gatewright.core.fold import apply
from gatewright.core.moves import NextRound, Proposal
from gatewright.core.state import State, Step, Visit, derived, is_turned_away
from gatewright.core.tables import Facts, conductor, facts_of
from gatewright.events.events import (
    Asked,
    Decision,
    Ended,
    Event,
    Prepared,
    Routed,
    RunStarted,
    StepEvent,
    StepStarted,
    Stopping,
    Withdrawn,
)
from gatewright.events.jobs import (
    Blocked,
    Land,
    PullJob,
    RunAgent,
    RunCheck,
    Seal,
    SyncProgram,
    Wait,
    is_base_check,
    is_dispatch,
)
from gatewright.events.records import Arrival, Question, Spec
from gatewright.graph.document import Agent, CheckNode, Gate, Merge, StopNode
from gatewright.programs import lead, scheduler


@derived
def decide(state: State) -> Event | None:
    if state.ending:
        return None
    if state.landed and not state.afterwards:
        landed = Ended("succeeded", f"Landed on {state.spec.destination} as {state.landed[:10]}.")
        return None if state.running else landed
    if state.stopping:
        return None if state.running else lead.wind_up(state, state.board) if state.board else state.stopping
    if not state.visits:
        return Routed(None, "entry", tuple(map(Arrival, state.shape.entries)))
    if state.board and (lease := scheduler.next_lease(state, state.board)):
        return lease
    for visit, proposal in proposals(state):
        if event := _admit(state, visit, proposal):
            return Stopping(event) if isinstance(event, Ended) and _has_loose_ends(state, event) else event
    return None


def _has_loose_ends(state: State, ending: Ended) -> bool:
    return bool(state.running or (state.board and ending.outcome != "succeeded"))


def proposals(state: State) -> Iterator[tuple[Visit, Event | None]]:
    """What each branch would do next, most urgent first. None if it is busy, or has to wait for another."""
    busy = {step.place for step in state.running.values() if not is_base_check(step.job)}
    proposed = {
        visit: checks.beside_first_writer(state, visit) if visit.place in busy else _propose(state, visit)
        for visit in branches.unblocked(state)
    }
    for visit, proposal in sorted(proposed.items(), key=lambda pair: _urgency(pair[1])):
        if isinstance(proposal, NextRound):
            proposal = proposal.event if _pass_is_over(state, proposal, proposed) else None
        yield visit, proposal


def facts_at(state: State, visit: Visit, proposal: Event | None) -> Facts:
    if proposal is None:
        jobs = [step.job for step in state.running.values() if step.place == visit.place]
        collision = not jobs or isinstance(jobs[0], Wait)
    else:
        collision = isinstance(proposal, StepStarted) and not branches.has_room(state, visit, proposal.job)
    return facts_of(state, visit.candidate, asking=isinstance(proposal, Asked), collision=collision)


def is_awaited(state: State, report: StepEvent) -> bool:
    """A step has one outcome. Whatever comes late, or twice, is not recorded."""
    step = state.running.get(report.step)
    return step is not None and not (isinstance(report, Prepared) and step.is_prepared)


def must_stop(state: State, step: Step) -> bool:
    """Whether a step that is under way has to be interrupted."""
    if isinstance(step.job, Wait):
        return bool(state.paused or state.stopping) or not is_turned_away(state.visits[step.place])
    if isinstance(step.job, SyncProgram):
        return False
    if results.is_void(state, step) or checks.has_overstayed(state, step) or (state.landed and is_base_check(step.job)):
        return True
    if state.queued and not state.slot and isinstance(step.job, RunCheck):
        return True  # it was checking a place in the queue that the task has lost
    if state.stopping:
        # A halt on another branch lets an irreversible step finish. Only the person's own word cuts it short.
        return state.stopping.outcome == "cancelled" or not state.shape.is_irreversible(step.node)
    steered = state.unheard and state.shape.can_fix(step.node)
    if isinstance(step.job, RunAgent) and (steered or state.spec.config.is_banned(step.job.harness)):
        return True
    if is_dispatch(step.job):
        return limits.overrun(state, step.node)
    return isinstance(step.job, RunCheck) and limits.out_of_time(state, step.node) is not None


def _urgency(proposal: Proposal) -> int:
    return 2 if isinstance(proposal, NextRound) else 1 if isinstance(proposal, StepStarted | Asked) else 0


def _pass_is_over(state: State, turn: NextRound, proposals: dict[Visit, Proposal]) -> bool:
    unfinished = [visit for visit, proposal in proposals.items() if not isinstance(proposal, NextRound)]
    return not any(loop.id in turn.loops for visit in unfinished for loop in state.shape.loops_of(visit.node))


def _propose(state: State, visit: Visit) -> Proposal:
    proposal = _by_kind(state, visit)
    # The engine's own checks are not dispatches, but they do take time.
    takes_time = isinstance(proposal, StepStarted) and isinstance(proposal.job, RunCheck)
    bound = limits.out_of_time(state, visit.node) if takes_time else None
    return loops.at_limit(state, visit, bound) if bound else proposal


def _by_kind(state: State, visit: Visit) -> Proposal:
    node = state.shape.nodes[visit.node]
    if visit.objection and len(visit.heads) == 1:
        return routing.send_back(state, visit, "failed", [visit.objection, *evidence.defects(state, visit.candidate)])
    if visit.step and isinstance(visit.step.outcome, Blocked):
        if state.landed:
            return gates.unverifiable(state, visit, visit.step.outcome.problem)
        if hosts := visit.step.outcome.refused_hosts:
            return checks.ask_about_refused_step(state, visit, "`setup`", hosts, visit.step.outcome.problem)
        if visit.step.outcome.environment:
            return moves.blocked(state, visit, "environment", visit.step.outcome.problem)
        landing = isinstance(visit.step.job, Seal | Land | PullJob)
        return moves.blocked(state, visit, "landing-blocked" if landing else "failed", visit.step.outcome.problem)
    if state.board and len(visit.heads) == 1 and lead.has_a_say(state, state.board, visit):
        return lead.propose(state, state.board, visit)
    if proposal := branches.join(state, visit) or _steer(state, visit):
        return proposal
    match node:
        case Agent():
            return agent_nodes.at_agent(state, visit, node)
        case CheckNode():
            return checks.at_check(state, visit)
        case Gate():
            return gates.at_gate(state, visit, node)
        case Merge():
            return routing.follow(state, visit, "pass", visit.feedback)
        case StopNode():
            return gates.at_stop(state, visit, node)


def _steer(state: State, visit: Visit) -> Event | None:
    """A note that no writer has heard takes the work back before anything more is spent on judging it."""
    writer = state.evidence_of(visit.candidate).writer
    undisturbed = (
        visit.step
        or visit.answers
        or visit.settled
        or visit.attempt
        or state.shape.can_fix(visit.node)
        or state.afterwards
        or visit.node in state.shape.planning  # the tasks of the new plan will hear it
    )
    return routing.go(visit, "steered", Arrival(writer)) if state.unheard and writer and not undisturbed else None


def _admit(state: State, visit: Visit, proposal: Event | None) -> Event | None:
    standing = state.question_at(visit)
    # Looking at a program's source answers nothing, unless it finds something.
    if (
        standing
        and not _is_surveying(state, proposal)
        and not (isinstance(proposal, Asked) and _same(standing, proposal.question))
    ):
        return Withdrawn(standing.id)
    if proposal is None:
        return None
    match conductor(facts_at(state, visit, proposal)).label:
        case "DISPATCH":
            return proposal
        case "ASK" if isinstance(proposal, Asked) and not standing and not _is_asked(state, proposal.question):
            return proposal
    return None


def _is_surveying(state: State, proposal: Event | None) -> bool:
    if proposal:
        return isinstance(proposal, StepStarted) and isinstance(proposal.job, SyncProgram)
    return bool(state.board) and not scheduler.is_synced(state)


def _same(one: Question, other: Question) -> bool:
    keys = ("code", "candidate", "options", "loop", "subject", "raise_to")
    return all(getattr(one, key) == getattr(other, key) for key in keys)


def _is_asked(state: State, question: Question) -> bool:
    """A limit that holds up several branches is one question."""
    shared = question.loop or question.code == "budget"
    return bool(shared) and any((q.code, q.loop) == (question.code, question.loop) for q in state.questions.values())


# Derives every past decision again, from nothing but the events before it.


@dataclass(frozen=True)
class ReplayDifference:
    position: int
    recorded: Event
    derived: Event | None


@dataclass(frozen=True)
class ReplayResult:
    decisions: int
    differences: list[ReplayDifference]


def replay(events: Sequence[Event]) -> ReplayResult:
    """The fold goes on with what was recorded, so one difference does not make all that follows differ."""
    first, *rest = events
    assert isinstance(first, RunStarted)
    state, decisions, differences = State(first), 0, []
    for position, event in enumerate(rest, 2):
        if _is_decision(event):
            decisions += 1
            if (derived := decide(state)) != event and derived != _as_worded_now(event, state.spec):
                differences.append(ReplayDifference(position, event, derived))
        apply(state, event)
    return ReplayResult(decisions, differences)


def _as_worded_now(event: Event, spec: Spec) -> Event:
    """Older journals name the local branch where a pull request was merged upstream. The decision is the same."""
    if not isinstance(event, Ended):
        return event
    return replace(event, reason=event.reason.replace(f"Landed on {spec.target} ", f"Landed on {spec.destination} ", 1))


def _is_decision(event: Event) -> bool:
    """Cancelling is the one way for a person to stop a run."""
    return isinstance(event, Decision) and not (isinstance(event, Stopping) and event.ending.outcome == "cancelled")
