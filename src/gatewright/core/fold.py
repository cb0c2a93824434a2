"""State is a fold over events. This is bookkeeping only: every choice is made in `decide.py` and stored as an event."""

from typing import assert_never

from msgspec.structs import asdict, replace

from gatewright.core import events as ev, jobs, ledger, visits
from gatewright.core.state import State, Step, Visit
from gatewright.graph.document import Gate


def apply(state: State, event: ev.Event) -> None:
    match event:
        case ev.RunStarted():
            raise ValueError("a run starts once")
        case ev.Routed():
            visits.route(state, event)
        case ev.Repeated():
            _repeated(state.visits[event.node, event.copy], event)
        case ev.StepStarted():
            _started(state, event)
        case ev.Asked(question):
            state.visits[question.node, question.copy].begun = True
            state.questions[question.id] = question
            state.asked += 1
        case ev.Withdrawn(question_id):
            del state.questions[question_id]
        case ev.Stopping(ending):
            state.stopping = ending
            state.questions.clear()
        case ev.Ended():
            _ended(state, event)
        case ev.SettingUp():
            pass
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
            if limits.rounds:
                state.extra_rounds.clear()
        case ev.Reconfigured(config):
            state.spec = replace(state.spec, config=config)
        case ev.RoundsAdded(loops, rounds):
            state.extra_rounds.update(dict.fromkeys(loops, rounds))
        case ev.Noted(note, steers):
            state.notes.append(note)
            state.unheard |= steers
        case ev.Edited():
            _edited(state, event)
        case ev.Paused() | ev.Resumed():
            state.paused = isinstance(event, ev.Paused)
        case ev.LandRequested():
            state.land = True
            if state.ending and state.ending.node:
                _reopen(state, state.ending.node)
        case _:
            assert_never(event)


def _ended(state: State, event: ev.Ended) -> None:
    if visit := state.visits.get((event.node or "", 0)):
        state.latest = visit.candidate
    state.ending = event
    state.stopping = None
    state.visits.clear()
    state.questions.clear()
    state.paused = False


def _reopen(state: State, node: str) -> None:
    state.ending = None
    visits.arrive(state, ev.Arrival(node), state.latest)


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
    visit = state.visits[event.node, event.copy]
    accounts = [state.spent, *(state.laps[loop.id].spent for loop in state.shape.loops_of(event.node))]
    step = Step(event.step, event.node, event.copy, event.job, visit.candidate, state.round_at(event.node), accounts)
    state.steps[step.id] = state.running[step.id] = step
    visit.begun = True
    state.landing_begun |= isinstance(step.job, jobs.Seal)
    if jobs.is_dispatch(step.job):
        ledger.charge(step, "dispatches", 1)
        state.dispatched.add(step.node)
    if isinstance(step.job, jobs.RunAgent) and state.shape.mends(step.node):
        state.unheard = False


def _finished(state: State, step: Step, outcome: jobs.Outcome) -> None:
    visit = state.visits[step.place]
    dossier = state.dossier(step.candidate)
    ledger.settle(state, step, outcome)
    step.outcome = outcome
    if isinstance(outcome, jobs.Worked | jobs.Checked):
        state.reports.update(dict.fromkeys(outcome.reports, step.id))
    match outcome:
        case jobs.Worked():
            _worked(state, visit, step, outcome)
        case jobs.Checked():
            _checked(state, visit, step, outcome)
        case jobs.Merged(candidate):
            visits.advance(state, visit, candidate, visit.heads[1])
            visit.found, visit.merged = candidate, True
            state.commit_message = ""  # each writer's describes only its own part
        case jobs.Rebased(candidate, overlap):
            rebased = visits.advance(state, visit, candidate)
            state.rebases += 1
            if not candidate.conflicts:
                rebased.approved = dossier.approved
                rebased.reviews = {} if overlap else dict(dossier.reviews)
        case jobs.Sealed(commit):
            dossier.sealed = commit
        case jobs.Landed():
            state.landed, state.latest = dossier.sealed, step.candidate
        case jobs.Waited():
            visit.step = None
            visit.outages += 1
        case jobs.HookRefused():
            dossier.hook_refused_at = step.node
            visit.step = step
        case jobs.Blocked():
            dossier.sealed = None
            visit.step = step
        case jobs.Abandoned():
            dossier.sealed = None
        case _:
            assert_never(outcome)


def _worked(state: State, visit: Visit, step: Step, outcome: jobs.Worked) -> None:
    node, reply = state.shape.agents[step.node], outcome.reply
    step.reply = reply
    if outcome.candidate:
        dossier = visits.advance(state, visit, outcome.candidate)
        dossier.writer = node.id if state.shape.mends(node.id) else dossier.writer
        state.commit_message = reply.commit_message or state.commit_message
    if step.spent["dispatches"]:  # it really ran
        visit.attempt, visit.authorised = step, False
    if reply.ending != "interrupted":
        visit.step = step
    if reply.ending != "finished":
        return
    if reply.conversation:
        state.conversations[node.id] = step
    if node.is_critic:
        dossier = state.dossier(step.candidate)
        if not step.copy:  # a review of the whole takes the place of those of its items
            dossier.reviews = {place: review for place, review in dossier.reviews.items() if place[0] != node.id}
        dossier.reviews[step.place] = step
        if reply.verdict == "fail" and node.id in state.shape.required_reviews():
            state.faulted.add(step.candidate.tree)
        for loop in state.shape.loops_of(node.id):
            state.laps[loop.id].invalid |= reply.verdict == "invalid-evidence"


def _checked(state: State, visit: Visit, step: Step, outcome: jobs.Checked) -> None:
    assert isinstance(step.job, jobs.RunCheck)
    key = (step.job.tree(step.candidate), step.job.check)
    if outcome.passed and key in state.rechecked:
        step.outcome = replace(outcome, flaky=True)
    state.checks[key] = step
    if step.job.purpose == "node":
        visit.step = step


def _edited(state: State, event: ev.Edited) -> None:
    state.reports.update(dict.fromkeys(event.reports, jobs.PERSON))
    if not event.stays:
        before = state.candidate
        for other in list(state.visits.values()):
            if all(state.includes(before, head) for head in other.heads):
                other.later.clear()
                visits.leave(state, other)
        state.latest = before
        _reopen(state, event.node)
    visit = state.visits[event.node, event.copy]
    if question := state.question_at(visit):
        del state.questions[question.id]
    visits.advance(state, visit, event.candidate)
    visit.begun, visit.authorised, visit.step = True, False, None
    visit.settled = event.settles
    visit.answers.clear()


def _answered(state: State, event: ev.Answered) -> None:
    question = state.questions.pop(event.question)
    visit = state.visits[question.node, question.copy]
    node, dossier = state.shape.nodes[question.node], state.dossier(visit.candidate)
    if event.note:
        state.notes.append(event.note)
    match question.code, event.option:
        case "gate" | "step" | "human", option:
            visit.answers[question.subject] = event
            if question.code == "step" and state.shape.mends(node.id):
                dossier.writer = node.id
                state.dispatched.add(node.id)
                state.unheard = False
            if question.code == "gate" and option in question.refusals:
                dossier.approved, dossier.refused = False, True
            elif isinstance(node, Gate) and not question.subject:
                dossier.approved |= node.id in state.shape.landing_gates and option == state.shape.yes(node)
        case _, "retry" | "delegate":
            visit.retry = True
            state.rebases = 0
        case _, "recheck":
            _recheck(state, visit)
        case _, "allow":
            state.allowed.update(visit.candidate.out_of_scope)
            visits.advance(state, visit, replace(visit.candidate, out_of_scope=(), clean=None))
        case "irreversible", "run":
            visit.authorised = True
        case "irreversible", "done":
            visit.settled = True
        case "diminishing-returns" | "evidence-invalid", "continue" if question.loop:
            state.laps[question.loop].passes.clear()
            visit.answers[question.subject] = event


def _recheck(state: State, visit: Visit) -> None:
    for check in state.shape.required_checks():
        key = (visit.candidate.tree, check)
        if (result := state.checked(check, visit.candidate.tree)) and not result.passed:
            state.rechecked.add(key)
            del state.checks[key]
    if state.shape.edits(visit.node):
        visit.settled = True
    else:
        visit.step = None
