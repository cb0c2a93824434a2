"""State is a fold over events. This is bookkeeping only: every choice is made in `decide.py` and stored as an event."""

from typing import assert_never

from msgspec.structs import asdict, replace

from gatewright.core import authority, events as ev, jobs, ledger, reconfiguring, visits
from gatewright.core.checks import results
from gatewright.core.program import bookkeeping
from gatewright.core.pull_request import bookkeeping as pull_request
from gatewright.core.records import PETITION
from gatewright.core.state import Asking, Landing, State, Step, Visit, attempt_kind, is_turned_away


def apply(state: State, event: ev.Event) -> None:
    state.position += 1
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
            state.asked[question.id] = Asking(question, state.position)
        case ev.Withdrawn(question_id):
            del state.questions[question_id]
        case ev.Stopping(ending):
            if state.ending:  # a program that had succeeded without landing is given up
                state.ending, state.visits = None, state.left_off
            state.stopping = ending
            state.questions.clear()
        case ev.Ended():
            _ended(state, event)
        case ev.Reopened():
            authority.reopened(state, state.visits[state.landings[-1].node, 0])
            state.paused = True
        case ev.SettingUp() | ev.Refused():
            pass
        case ev.Prepared(step):
            state.running[step].is_prepared = True
            state.launches += 1
        case ev.Elapsed(seconds):
            ledger.pass_time(state, seconds)
        case ev.Metered(step, usage):
            ledger.meter(state.running[step], usage)
        case ev.Conversing(step, conversation):
            state.running[step].conversation = conversation
        case ev.Replied(step, reply):
            state.running[step].reply = reply
            ledger.meter(state.running[step], reply.usage)
        case ev.StepFinished(step, outcome):
            _finished(state, state.running.pop(step), outcome)
        case ev.Answered():
            authority.answered(state, event)
        case ev.LimitsSet(limits):
            state.limits = replace(state.limits, **{k: v for k, v in asdict(limits).items() if v is not None})
            if limits.rounds:
                state.extra_rounds.clear()
        case ev.Reconfigured():
            reconfiguring.apply(state, event)
        case ev.RoundsAdded(loops, rounds):
            state.extra_rounds.update(dict.fromkeys(loops, rounds))
        case ev.Noted(note, steers):
            state.notes.append(note)
            state.unheard |= steers
        case ev.Edited():
            authority.edited(state, event)
        case ev.Paused() | ev.Resumed():
            state.paused = isinstance(event, ev.Paused)
        case ev.Hurried():
            for visit in filter(is_turned_away, state.visits.values()):
                visit.step, visit.limited = None, {}
        case ev.LandRequested():
            authority.land_requested(state, event)
        case ev.VerifyRequested():
            authority.verify_requested(state, event)
        case ev.ReopenRequested():
            authority.reopen_requested(state, event)
        case ev.Granted():
            authority.granted(state, event)
        case ev.Measured(step, resources):
            ledger.measure(state, state.running[step], resources)
        case ev.Queued() | ev.Placed() | ev.Told() | ev.Retasked() | ev.Revived():
            _of_a_task(state, event)
        case ev.Attached() | ev.Nudged() | ev.RepairAdded() | ev.Leased() | ev.Reported() | ev.Recertified():
            assert state.board
        case ev.Delivered():
            assert state.trail
        case _:
            assert_never(event)
    if (state.paused or state.stopping) and not state.running and state.is_on_unlanded_work:
        visits.unbuild(state)  # so that it can be edited, or reopened
    if state.board:
        bookkeeping.apply(state, state.board, event)
    if state.trail:
        pull_request.apply(state, state.trail, event)
    state.derived.clear()


def _of_a_task(state: State, event: ev.Queued | ev.Placed | ev.Told | ev.Retasked | ev.Revived) -> None:
    match event:
        case ev.Queued(candidate):
            state.queued, state.landing_begun, state.was_speculative = candidate, True, False
        case ev.Placed(berth):
            assert state.queued
            (visit,) = state.visits.values()
            if berth and berth.onto != visit.candidate.base and not state.running:
                visits.unbuild(state)
            state.berth, state.was_speculative = berth, berth.speculative if berth else state.was_speculative
        case ev.Told():
            state.told += 1
        case ev.Retasked(goal, paths):
            state.spec = replace(state.spec, goal=goal, allow=paths)
            state.notes.append("The task has been rewritten since it began. The goal above is the new one.")
            state.unheard = True
            for question in state.questions.values():
                state.visits[question.node, question.copy].retry = True
            for visit in state.visits.values():
                if state.shape.mends(visit.node):
                    visit.step = None  # what its writer last said or asked was about the old goal
        case ev.Revived():
            state.ending, state.visits, state.replan = None, state.left_off, ""


def _ended(state: State, event: ev.Ended) -> None:
    if visit := state.visits.get((event.node or "", event.copy)):
        visits.show(state, visit.candidate)
    if state.landings and event.outcome == "succeeded" and state.latest.is_empty:
        # It was verified, or reopened for nothing, so what had landed is still its work.
        state.landed, state.latest = state.landings[-1].commit, state.landings[-1].candidate
    state.ending, state.stopping, state.afterwards = event, None, None
    state.left_off, state.visits = state.visits, {}
    state.questions.clear()
    state.paused, state.queued, state.berth = False, None, None


def _repeated(visit: Visit, event: ev.Repeated) -> None:
    if visit.retry:
        visit.repeats.clear()
        visit.outages = 0
    else:
        visit.repeats[event.cause] += 1
    if event.cause != "blocked":
        visit.correction = event
    visit.answers.pop(PETITION, None)
    visit.step, visit.limited = None, {}
    visit.retry = False


def _started(state: State, event: ev.StepStarted) -> None:
    visit = state.visits[event.node, event.copy]
    accounts = [state.spent, *(state.laps[loop.id].spent for loop in state.shape.loops_of(event.node))]
    at_round = state.round_at(event.node)
    step = Step(event.step, event.node, event.copy, event.job, visit.candidate, at_round, accounts, state.position)
    state.steps[step.id] = state.running[step.id] = step
    visit.begun = True
    state.landing_begun |= isinstance(step.job, jobs.Seal)
    if jobs.is_dispatch(step.job):
        ledger.charge(step, "dispatches", 1)
        state.dispatched.add(step.node)
    if isinstance(step.job, jobs.RunAgent):
        step.kind = attempt_kind(state, visit)
        visit.step = None  # if that was turned away, this is its fallback
        state.unheard &= not state.shape.mends(step.node)


def _finished(state: State, step: Step, outcome: jobs.Outcome) -> None:
    ledger.settle(state, step, outcome)
    step.outcome, step.closed = outcome, state.position
    if jobs.is_base_check(step.job):  # the visit that started it may have moved on
        results.base_checked(state, step, outcome)
        return
    visit = state.visits[step.place]
    dossier = state.dossier(step.candidate)
    if isinstance(outcome, jobs.Worked | jobs.Checked):
        state.reports.update(dict.fromkeys(outcome.reports, step.id))
    match outcome:
        case jobs.Worked():
            _worked(state, visit, step, outcome)
        case jobs.Checked():
            results.checked(state, visit, step, outcome)
        case jobs.EditsTaken():
            results.edits_taken(state, visit, step, outcome)
        case jobs.Merged(candidate):
            visits.advance(state, visit, candidate, visit.heads[1])
            visit.found, visit.merged = visit.candidate, True
            results.new_message(state, "")  # each writer's describes only its own part
        case jobs.Rebased(candidate, overlap):
            rebased = visits.advance(state, visit, candidate)
            state.rebases += 1
            state.contested = candidate.conflicts or state.contested
            if not candidate.conflicts:
                rebased.approval, rebased.rebased_from = (
                    dossier.approval,
                    (step.candidate.commit, *dossier.rebased_from),
                )
                rebased.land_request = dossier.land_request
                rebased.reviews = {} if overlap else dict(dossier.reviews)
        case jobs.Sealed(commit):
            dossier.sealed = commit
        case jobs.Landed():
            assert isinstance(step.job, jobs.Land)
            state.landed, state.latest, state.verified = step.job.commit, step.candidate, None
            state.landings.append(Landing(step.job.commit, step.candidate, step.node))
        case jobs.Waited():
            visit.step, visit.limited = None, {}
            visit.outages += 1
        case jobs.HookRefused():
            dossier.hook_refused_at = step.node
        case jobs.HooksFound():
            state.spec = replace(state.spec, has_hooks=True)
        case jobs.Restacked(target, on):
            state.spec = replace(state.spec, target=target, stacked_on=on)
        case jobs.Blocked():
            dossier.sealed = None
            visit.step = step
        case jobs.Abandoned():
            dossier.sealed = None
        case jobs.Surveyed():
            pass  # it is for the board
        case jobs.Seen() | jobs.Adopted():
            pass  # it is for the trail
        case _:
            assert_never(outcome)


def _worked(state: State, visit: Visit, step: Step, outcome: jobs.Worked) -> None:
    node, reply = state.shape.agents[step.node], outcome.reply
    step.reply = reply
    if outcome.candidate:
        dossier = visits.advance(state, visit, outcome.candidate)
        dossier.writer = node.id if state.shape.mends(node.id) else dossier.writer
        results.new_message(state, reply.commit_message or state.commit_message)
    if outcome.candidate.tree != step.candidate.tree if outcome.candidate else _has_new_reports(state, step, outcome):
        visits.produced(state, step.candidate)
    if step.spent["dispatches"]:  # it really ran
        visit.attempt, visit.authorised = step, False
    if reply.ending != "interrupted":
        visit.step = step
    if reply.failure == "usage-limit" and isinstance(step.job, jobs.RunAgent):
        visit.limited[step.job.harness] = reply.resets_at
    if reply.ending != "finished":
        return
    state.digests[step.place] = outcome.digest
    state.lacking |= outcome.lacking
    visit.answers.pop(PETITION, None)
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


def _has_new_reports(state: State, step: Step, outcome: jobs.Worked) -> bool:
    return not state.shape.agents[step.node].is_critic and outcome.digest not in ("", state.digests.get(step.place))
