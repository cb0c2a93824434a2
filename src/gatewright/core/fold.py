"""State is a fold over events. This is bookkeeping only: every choice is made in `decide.py` and stored as an event."""

from typing import assert_never

from msgspec.structs import asdict, replace

from gatewright.core import events as ev, jobs, ledger
from gatewright.core.state import Lap, State, Step, Visit
from gatewright.graph.document import Gate, StopNode


def apply(state: State, event: ev.Event) -> None:
    match event:
        case ev.RunStarted():
            raise ValueError("a run starts once")
        case ev.Routed():
            _routed(state, event)
        case ev.Repeated():
            _repeated(state.visits[event.node], event)
        case ev.StepStarted():
            _started(state, event)
        case ev.Asked(question):
            state.questions[question.id] = question
            state.asked += 1
        case ev.Withdrawn(question_id):
            del state.questions[question_id]
        case ev.Ended():
            state.ending = event
            state.visits.clear()
            state.questions.clear()
            state.paused = False
        case ev.Elapsed(seconds):
            ledger.pass_time(state, seconds)
        case ev.Metered(step, usage):
            ledger.meter(state.running[step], usage)
        case ev.Replied(step, reply):
            state.running[step].reply = reply
            ledger.meter(state.running[step], reply.usage)
        case ev.StepFinished(step, outcome):
            _finished(state, state.running.pop(step), outcome)
        case ev.Answered():
            _answered(state, event)
        case ev.LimitsSet(limits):
            state.limits = replace(state.limits, **{k: v for k, v in asdict(limits).items() if v is not None})
        case ev.RoundsAdded(loops, rounds):
            state.extra_rounds.update(dict.fromkeys(loops, rounds))
        case ev.Noted(note, steers):
            state.notes.append(note)
            state.unheard |= steers
        case ev.Edited(candidate):
            assert state.writer
            _advance(state, candidate)
            _reopen(state, state.writer).edited = True
        case ev.Paused() | ev.Resumed():
            state.paused = isinstance(event, ev.Paused)
        case ev.LandRequested():
            state.land = True
            if state.ending and state.ending.node:
                _reopen(state, state.ending.node)
        case ev.CancelRequested():
            state.cancelling = True
            state.questions.clear()
        case _:
            assert_never(event)


def _routed(state: State, event: ev.Routed) -> None:
    if event.source:
        del state.visits[event.source]
    for loop in event.rounds:
        state.laps[loop].round += 1
        state.laps.update({inner.id: Lap() for inner in state.shape.loops_inside(loop)})
    if event.stop:
        state.laps[event.stop[0]].jumped.add(event.stop[1])
    if event.why == "sent-back" and not event.rounds:
        state.sent_back += 1
    for arrival in event.arrivals:
        _arrive(state, arrival)


def _arrive(state: State, arrival: ev.Arrival) -> Visit:
    node = state.shape.nodes[arrival.node]
    if isinstance(node, StopNode) and state.refused:
        state.land = False  # the graph may call a refusal success, but what a person refused does not land
    if isinstance(node, Gate | StopNode):
        state.refused = False
    visit = state.visits[node.id] = Visit(arrival, state.candidate, state.commit_message)
    return visit


def _reopen(state: State, node: str) -> Visit:
    state.ending = None
    state.visits.clear()
    state.questions.clear()
    return _arrive(state, ev.Arrival(node))


def _repeated(visit: Visit, event: ev.Repeated) -> None:
    if visit.retry:
        visit.repeats.clear()
        visit.outages = 0
    else:
        visit.repeats[event.cause] += 1
    if event.cause != "blocked":
        visit.correction = event
    visit.step = None
    visit.retry = False


def _started(state: State, event: ev.StepStarted) -> None:
    accounts = [state.spent, *(state.laps[loop.id].spent for loop in state.shape.loops_of(event.node))]
    step = Step(event.step, event.node, event.job, state.candidate, state.round_at(event.node), accounts)
    state.steps[step.id] = state.running[step.id] = step
    if jobs.is_dispatch(step.job):
        ledger.charge(step, "dispatches", 1)
        state.dispatched.add(step.node)
    if isinstance(step.job, jobs.RunAgent) and state.shape.edits(step.node):
        state.writer = step.node
        state.unheard = False
    state.landing_begun |= isinstance(step.job, jobs.Seal)


def _finished(state: State, step: Step, outcome: jobs.Outcome) -> None:
    visit = state.visits[step.node]
    ledger.settle(state, step, outcome)
    step.outcome = outcome
    if isinstance(outcome, jobs.Worked):
        step.reply = outcome.reply
    if isinstance(outcome, jobs.Worked | jobs.Checked):
        state.reports.update(dict.fromkeys(outcome.reports, step.id))
    match outcome:
        case jobs.Worked():
            _worked(state, visit, step, outcome)
        case jobs.Checked():
            _checked(state, visit, step, outcome)
        case jobs.Rebased():
            _rebased(state, outcome)
        case jobs.Sealed(commit):
            state.sealed = commit
        case jobs.Landed():
            state.landed = state.sealed
        case jobs.Waited():
            visit.step = None
            visit.outages += 1
        case jobs.Blocked() | jobs.HookRefused():
            state.hook_refused_at = step.node if isinstance(outcome, jobs.HookRefused) else state.hook_refused_at
            state.sealed = None
            visit.step = step
        case jobs.Abandoned():
            state.sealed = None
        case _:
            assert_never(outcome)


def _worked(state: State, visit: Visit, step: Step, outcome: jobs.Worked) -> None:
    if outcome.candidate:
        _advance(state, outcome.candidate)
        state.commit_message = outcome.reply.commit_message or state.commit_message
    visit.interrupted = outcome.reply.ending != "finished"
    if outcome.reply.ending != "interrupted":
        visit.step = step
    node = state.shape.agents[step.node]
    if node.is_critic and outcome.reply.ending == "finished" and step.candidate.commit == state.candidate.commit:
        state.reviews[node.id] = step


def _checked(state: State, visit: Visit, step: Step, outcome: jobs.Checked) -> None:
    assert isinstance(step.job, jobs.RunCheck)
    key = (step.candidate.base_tree if step.job.purpose == "base" else step.candidate.tree, step.job.check)
    if outcome.passed and key in state.rechecked:
        step.outcome = replace(outcome, flaky=True)
    state.checks[key] = step
    if step.job.purpose == "node":
        visit.step = step


def _advance(state: State, candidate: jobs.Candidate) -> None:
    """Evidence is bound to its candidate: a new one starts with no review and no approval."""
    if candidate.commit != state.candidate.commit:
        state.reviews = {}
        state.approvals = set()
        state.refused = False
        state.sealed = state.hook_refused_at = None
    state.candidate = candidate


def _rebased(state: State, outcome: jobs.Rebased) -> None:
    reviews, approvals = state.reviews, state.approvals
    _advance(state, outcome.candidate)
    state.rebases += 1
    if not outcome.candidate.conflicts:
        state.approvals = approvals
        state.reviews = {} if outcome.overlap else reviews


def _answered(state: State, event: ev.Answered) -> None:
    question = state.questions.pop(event.question)
    visit = state.visits[question.node]
    node = state.shape.nodes[question.node]
    if event.note:
        state.notes.append(event.note)
    if question.code == "gate":
        assert isinstance(node, Gate)
        visit.answer = event
        result = state.shape.options(node)[event.option]
        if result == "pass" and node.id in state.shape.landing_gates:
            state.approvals.add(node.id)
        elif result == "fail":
            state.approvals.clear()
            state.refused = True
    elif event.option == "retry":
        visit.retry = True
        state.rebases = 0
    elif event.option == "recheck":
        _recheck(state, visit)
    elif event.option == "allow":
        state.allowed.update(state.candidate.out_of_scope)
        state.candidate = replace(state.candidate, out_of_scope=())


def _recheck(state: State, visit: Visit) -> None:
    for check in state.shape.required_checks():
        result = state.checked(check)
        if result and not result.passed:
            state.rechecked.add((state.candidate.tree, check))
            del state.checks[state.candidate.tree, check]
    if state.shape.edits(visit.node):
        visit.edited = True
    else:
        visit.step = None
