"""`decide` takes a run's state and returns its next event.

The engine records that event, folds it into the state and calls again, until there is nothing left to decide. A
`StepStarted` is only an intent: the engine performs its job once the event is in the journal.

A decision has two stages. First, each visit that is free to move gets a *proposal* from the rules for its kind of node,
in `agent_nodes.py`, `checks.py`, `gates.py` and `landing.py`. Then the conductor's table in `tables.py` admits the
proposal or holds it back, for instance because the run is paused or the step has no room to run.

For example, the tests have just failed in the default graph:

    decide -> Routed(tests -> builder, rounds=("build",))   the check's rule follows its `fail` edge
    decide -> StepStarted(3, builder, RunAgent)             the builder's rule dispatches it
    decide -> None                                          the visit waits for step 3

Had the loop used up its rounds, the first call would have returned `Asked("max-iterations")`, and the second None.

With several branches, order matters. Work moves on before any step starts, so that a join has heard from every branch
that has finished. Work that would begin another round moves last, once the rest of its loop has finished the pass.

A question is a proposal like any other, and is derived afresh each time. While it is open, the same proposal comes up
again and is ignored. When another comes up, say because a limit was raised, the question is withdrawn. So there is no
list of what clears what.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gatewright.core import (
    agent_nodes,
    branches,
    checks,
    evidence,
    gates,
    landing,
    limits,
    loops,
    moves,
    results,
    routing,
)
from gatewright.core.fold import apply
from gatewright.core.moves import NextRound, Proposal
from gatewright.core.state import State, Step, Visit, derived
from gatewright.core.tables import Facts, conductor, facts_of
from gatewright.events.events import (
    Asked,
    Decision,
    Ended,
    Event,
    Prepared,
    Repeated,
    Routed,
    RunStarted,
    StepEvent,
    StepStarted,
    Stopping,
    Withdrawn,
)
from gatewright.events.jobs import (
    Blocked,
    Job,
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
from gatewright.events.records import Arrival, Question
from gatewright.graph.document import Agent, CheckNode, Gate, Merge, StopNode


@derived
def decide(state: State) -> Event | None:
    """Return the run's next event, or None if it has ended or has to wait for a step or a person."""
    if state.ending:
        return None
    landed = None if state.landing.after_success else state.landing.landed
    if (landed or state.stopping) and state.ledger.running:
        return None
    if landed:
        verb = "Integrated" if state.spec.member else "Landed"  # a task reaches the target only with its program
        return Ended("succeeded", f"{verb} on {state.spec.destination} as {landed[:10]}.")
    if state.stopping:
        return state.lead.decide(state) if state.lead else state.stopping
    if not state.work.visits:
        return Routed(None, "entry", tuple(map(Arrival, state.shape.entries)))
    if state.lead and (event := state.lead.decide(state)):
        return event
    for visit, proposal in proposals(state):
        event = _admit(state, visit, proposal)
        if isinstance(event, Ended) and _must_stop_first(state, event):
            return Stopping(event)
        if event:
            return event
    return None


def _must_stop_first(state: State, ending: Ended) -> bool:
    """Return whether the run has steps or tasks to stop before it can end."""
    may_have_open_tasks = state.lead is not None and ending.outcome != "succeeded"
    return bool(state.ledger.running) or may_have_open_tasks


# Proposing


def proposals(state: State) -> Iterator[tuple[Visit, Event | None]]:
    """Yield what each branch would do next, the most urgent first. That is None for one that has to wait."""
    busy = {step.place for step in state.ledger.running.values() if not is_base_check(step.job)}
    proposed: dict[Visit, Proposal] = {}
    for visit in branches.unblocked(state):
        if visit.place in busy:
            proposed[visit] = checks.check_base_beside_writer(state, visit)
        else:
            proposed[visit] = _propose(state, visit)
    for visit, proposal in sorted(proposed.items(), key=lambda pair: _urgency(pair[1])):
        if isinstance(proposal, NextRound):
            yield visit, proposal.event if _pass_is_over(state, proposal, proposed) else None
        else:
            yield visit, proposal


def _urgency(proposal: Proposal) -> int:
    """Return a key that sorts routing first, then steps and questions, and new rounds last."""
    if isinstance(proposal, NextRound):
        return 2
    return 1 if isinstance(proposal, StepStarted | Asked) else 0


def _pass_is_over(state: State, next_round: NextRound, proposed: dict[Visit, Proposal]) -> bool:
    unfinished = [visit for visit, proposal in proposed.items() if not isinstance(proposal, NextRound)]
    return not any(loop.id in next_round.loops for visit in unfinished for loop in state.shape.loops_of(visit.node))


def _propose(state: State, visit: Visit) -> Proposal:
    proposal = _apply_rules(state, visit)
    # The engine's own checks are not dispatches, so no rule has held them to a budget. But they do take time.
    starts_a_check = isinstance(proposal, StepStarted) and isinstance(proposal.job, RunCheck)
    if starts_a_check and (bound := limits.out_of_time(state, visit.node)):
        return loops.at_limit(state, visit, bound)
    return proposal


def _apply_rules(state: State, visit: Visit) -> Proposal:
    """Apply the rules that hold at any node, and then those of the visit's own."""
    is_merged = len(visit.candidates) == 1
    if visit.objection and is_merged:
        feedback = [visit.objection, *evidence.defects(state, visit.candidate)]
        return routing.send_back(state, visit, "failed", feedback)
    if visit.step and isinstance(visit.step.outcome, Blocked):
        return _after_blocked_step(state, visit, visit.step.job, visit.step.outcome)
    if state.lead and is_merged and state.lead.decides_for(state, visit):
        return state.lead.propose(state, visit)
    if merging := branches.merge_heads(state, visit):
        return merging
    if steered := _take_note_to_writer(state, visit):
        return steered

    node = state.shape.nodes[visit.node]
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
            return landing.at_stop(state, visit, node)


def _after_blocked_step(state: State, visit: Visit, job: Job, blocked: Blocked) -> Event:
    if state.landing.landed:
        return landing.end_unverified(state, visit, blocked.problem)
    if blocked.refused_hosts:
        return checks.ask_about_refused_step(state, visit, "`setup`", blocked.refused_hosts, blocked.problem)
    if blocked.environment:
        return moves.blocked(state, visit, "environment", blocked.problem)
    code = "landing-blocked" if isinstance(job, Seal | Land | PullJob) else "failed"
    return moves.blocked(state, visit, code, blocked.problem)


def _take_note_to_writer(state: State, visit: Visit) -> Event | None:
    """Send the work back with a note that no writer has heard, before anything more is spent on judging it."""
    writer = state.evidence.of(visit.candidate).writer
    if not (state.owner.has_unheard_note and writer):
        return None
    if visit.step or visit.answers or visit.settled or visit.last_attempt:
        return None  # what has happened here is followed up first
    if state.shape.can_fix(visit.node) or visit.node in state.shape.planning:
        return None  # this writer will hear it, or the tasks of the new plan will
    if state.landing.after_success:
        return None
    return routing.go(visit, "steered", Arrival(writer))


# Admitting


def _admit(state: State, visit: Visit, proposal: Event | None) -> Event | None:
    """Return the proposal if the conductor allows it now. An open question that it makes stale is withdrawn first."""
    open_question = state.question_at(visit)
    if open_question and not _still_stands(state, open_question, proposal):
        return Withdrawn(open_question.id)
    if proposal is None:
        return None
    action = conductor(facts_at(state, visit, proposal)).label
    if action == "DISPATCH":
        return proposal
    if action == "ASK" and isinstance(proposal, Asked):
        is_new = not open_question and not _is_asked_elsewhere(state, proposal.question)
        return proposal if is_new else None
    return None


def facts_at(state: State, visit: Visit, proposal: Event | None) -> Facts:
    """Return the facts by which the conductor judges this proposal."""
    if proposal is None:
        running = [step.job for step in state.ledger.running.values() if step.place == visit.place]
        must_wait = not running or isinstance(running[0], Wait)
    else:
        must_wait = isinstance(proposal, StepStarted) and not branches.has_room(state, visit, proposal.job)
    return facts_of(state, visit.candidate, asking=isinstance(proposal, Asked), collision=must_wait)


def _still_stands(state: State, question: Question, proposal: Event | None) -> bool:
    if isinstance(proposal, Asked):
        keys = ("code", "candidate", "options", "loop", "subject", "raise_to")
        return all(getattr(question, key) == getattr(proposal.question, key) for key in keys)
    # Reading a program's source answers nothing, unless that finds something new.
    if proposal is None:
        return state.lead is not None and not state.lead.is_synced(state)
    return isinstance(proposal, StepStarted) and isinstance(proposal.job, SyncProgram)


def _is_asked_elsewhere(state: State, question: Question) -> bool:
    """Return whether another branch has asked the same. A limit that holds up several is one question."""
    if not (question.loop or question.code == "budget"):
        return False
    return any((each.code, each.loop) == (question.code, question.loop) for each in state.owner.questions.values())


# What the engine asks about steps that are under way


def is_awaited(state: State, event: StepEvent) -> bool:
    """Return whether a step's event is to be recorded. One that comes late, or twice, is not."""
    step = state.ledger.running.get(event.step)
    if step is None:
        return False
    return not (isinstance(event, Prepared) and step.is_prepared)


def must_stop(state: State, step: Step) -> bool:
    """Return whether a step that is under way has to be interrupted."""
    job = step.job
    if isinstance(job, Wait):
        is_still_needed = state.work.visits[step.place].is_turned_away
        return state.owner.paused or state.stopping is not None or not is_still_needed
    if isinstance(job, SyncProgram):
        return False
    if results.is_void(state, step) or checks.has_outlasted_writer(state, step):
        return True
    if is_base_check(job) and state.landing.landed:
        return True
    if state.stopping:
        # A halt on another branch lets an irreversible step finish. Only the person's own word cuts it short.
        return state.stopping.outcome == "cancelled" or not state.shape.is_irreversible(step.node)
    if isinstance(job, RunAgent):
        is_steered = state.owner.has_unheard_note and state.shape.can_fix(step.node)
        if is_steered or state.spec.config.is_banned(job.harness):
            return True
    if is_dispatch(job):
        return limits.overrun(state, step.node)
    return isinstance(job, RunCheck) and limits.out_of_time(state, step.node) is not None


# Replaying


@dataclass(frozen=True)
class ReplayDifference:
    position: int
    recorded: Event
    derived: Event | None


@dataclass(frozen=True)
class ReplayResult:
    decisions: int
    differences: list[ReplayDifference]


def replay(events: Sequence[Event], new_state: Callable[[RunStarted], State]) -> ReplayResult:
    """Derive every past decision again from the events before it, and list those that come out differently.

    The fold goes on with what was recorded, so one difference does not make all that follows differ.
    """
    first, *rest = events
    assert isinstance(first, RunStarted)
    state, decisions, differences = new_state(first), 0, []
    for position, event in enumerate(rest, 2):
        is_persons_cancel = isinstance(event, Stopping) and event.ending.outcome == "cancelled"
        if isinstance(event, Decision) and not is_persons_cancel:
            decisions += 1
            again = decide(state)
            if _without_prose(again) != _without_prose(event):
                differences.append(ReplayDifference(position, event, again))
        apply(state, event)
    return ReplayResult(decisions, differences)


def _without_prose(event: Event | None) -> Event | None:
    """Return the event without its message for people, which another version may word differently."""
    match event:
        case Ended():
            return replace(event, reason="")
        case Stopping(ending):
            return Stopping(replace(ending, reason=""))
        case Asked(question):
            return Asked(replace(question, message=""))
        case Repeated():
            return replace(event, problem="")
    return event
