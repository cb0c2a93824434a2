"""State is a fold over events. This is bookkeeping only: every choice is made in `decide.py` and stored as an event."""

from typing import TypeVar, assert_never

from msgspec.structs import asdict, replace

from gatewright.core import evidence, results, scope, visits
from gatewright.core.state import (
    AskedQuestion,
    CommitEvidence,
    Decline,
    LandedCommit,
    Place,
    Spending,
    State,
    Step,
    Visit,
    attempt_kind,
    is_turned_away,
    shape_of,
)
from gatewright.events import events as ev, jobs
from gatewright.events.config import Config, HarnessConfig
from gatewright.events.events import Reconfigured
from gatewright.events.jobs import Abandoned, Blocked, Outcome, RunAgent, Wait, Worked
from gatewright.events.program_records import TaskTemplate
from gatewright.events.receipt import Consent
from gatewright.events.records import AGENT_ASKS, PROGRAM, Arrival, Feedback, Question, Spec
from gatewright.events.replies import Resources, Usage
from gatewright.forges import bookkeeping
from gatewright.graph.document import CheckNode, Gate, Measure
from gatewright.graph.shape import Check
from gatewright.graph.templates import with_command
from gatewright.programs import fold, teams

HasGraph = TypeVar("HasGraph", Spec, TaskTemplate)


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
            state.asked[question.id] = AskedQuestion(question, state.position)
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
            reopened(state, state.visits[state.landings[-1].node, 0])
            state.paused = True
        case ev.SettingUp() | ev.Refused():
            pass
        case ev.Prepared(step):
            state.running[step].is_prepared = True
            state.launches += 1
        case ev.Elapsed(seconds):
            pass_time(state, seconds)
        case ev.Metered(step, usage):
            meter(state.running[step], usage)
        case ev.Conversing(step, conversation):
            state.running[step].conversation = conversation
        case ev.Replied(step, reply):
            state.running[step].reply = reply
            meter(state.running[step], reply.usage)
        case ev.StepFinished(step, outcome):
            _finished(state, state.running.pop(step), outcome)
        case ev.Answered():
            answered(state, event)
        case ev.LimitsSet(limits):
            state.limits = replace(state.limits, **{k: v for k, v in asdict(limits).items() if v is not None})
            if limits.rounds:
                state.extra_rounds.clear()
        case ev.Reconfigured():
            _reconfigured(state, event)
        case ev.RoundsAdded(loops, rounds):
            state.extra_rounds.update(dict.fromkeys(loops, rounds))
        case ev.Noted(note, steers):
            state.notes.append(note)
            state.unheard |= steers
        case ev.Edited():
            edited(state, event)
        case ev.Paused() | ev.Resumed():
            state.paused = isinstance(event, ev.Paused)
        case ev.Hurried():
            for visit in filter(is_turned_away, state.visits.values()):
                visit.step, visit.limited = None, {}
        case ev.LandRequested():
            land_requested(state, event)
        case ev.VerifyRequested():
            verify_requested(state, event)
        case ev.ReopenRequested():
            reopen_requested(state, event)
        case ev.Granted():
            granted(state, event)
        case ev.Measured(step, resources):
            measure(state, state.running[step], resources)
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
        fold.apply(state, state.board, event)
    if state.trail:
        bookkeeping.apply(state, state.trail, event)
    state.derived.clear()


def _of_a_task(state: State, event: ev.Queued | ev.Placed | ev.Told | ev.Retasked | ev.Revived) -> None:
    match event:
        case ev.Queued(candidate):
            state.queued, state.landing_begun, state.was_speculative = candidate, True, False
        case ev.Placed(slot):
            assert state.queued
            (visit,) = state.visits.values()
            if slot and slot.onto != visit.candidate.base and not state.running:
                visits.unbuild(state)
            state.slot, state.was_speculative = slot, slot.speculative if slot else state.was_speculative
        case ev.Told():
            state.told += 1
        case ev.Retasked(goal, paths):
            state.spec = replace(state.spec, goal=goal, allow=paths)
            state.notes.append("The task has been rewritten since it began. The goal above is the new one.")
            state.unheard = True
            for question in state.questions.values():
                state.visits[question.node, question.copy].retry = True
            for visit in state.visits.values():
                if state.shape.can_fix(visit.node):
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
    state.paused, state.queued, state.slot = False, None, None


def _repeated(visit: Visit, event: ev.Repeated) -> None:
    if visit.retry:
        visit.repeats.clear()
        visit.outages = 0
    else:
        visit.repeats[event.cause] += 1
    if event.cause != "blocked":
        visit.correction = event
    visit.answers.pop(AGENT_ASKS, None)
    visit.step, visit.limited = None, {}
    visit.retry = False


def _started(state: State, event: ev.StepStarted) -> None:
    visit = state.visits[event.node, event.copy]
    accounts = [state.spent, *(state.loops[loop.id].spent for loop in state.shape.loops_of(event.node))]
    at_round = state.round_at(event.node)
    step = Step(event.step, event.node, event.copy, event.job, visit.candidate, at_round, accounts, state.position)
    state.steps[step.id] = state.running[step.id] = step
    visit.begun = True
    state.landing_begun |= isinstance(step.job, jobs.Seal)
    if jobs.is_dispatch(step.job):
        charge(step, "dispatches", 1)
        state.dispatched.add(step.node)
    if isinstance(step.job, jobs.RunAgent):
        step.kind = attempt_kind(state, visit)
        visit.step = None  # if that was turned away, this is its fallback
        state.unheard &= not state.shape.can_fix(step.node)


def _finished(state: State, step: Step, outcome: jobs.Outcome) -> None:
    settle(state, step, outcome)
    step.outcome, step.closed = outcome, state.position
    if jobs.is_base_check(step.job):  # the visit that started it may have moved on
        results.base_checked(state, step, outcome)
        return
    visit = state.visits[step.place]
    about_commit = state.evidence_of(step.candidate)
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
                    about_commit.approval,
                    (step.candidate.commit, *about_commit.rebased_from),
                )
                rebased.land_request = about_commit.land_request
                rebased.reviews = {} if overlap else dict(about_commit.reviews)
        case jobs.Sealed(commit):
            about_commit.sealed = commit
        case jobs.Landed():
            assert isinstance(step.job, jobs.Land)
            state.landed, state.latest, state.verified = step.job.commit, step.candidate, None
            state.landings.append(LandedCommit(step.job.commit, step.candidate, step.node))
        case jobs.Waited():
            visit.step, visit.limited = None, {}
            visit.outages += 1
        case jobs.HookRefused():
            about_commit.hook_refused_at = step.node
        case jobs.HooksFound():
            state.spec = replace(state.spec, has_hooks=True)
        case jobs.Restacked(target, on):
            state.spec = replace(state.spec, target=target, stacked_on=on)
        case jobs.Blocked():
            about_commit.sealed = None
            visit.step = step
        case jobs.Abandoned():
            about_commit.sealed = None
        case jobs.ProgramSynced():
            pass  # it is for the board
        case jobs.Seen() | jobs.Adopted():
            pass  # it is for the trail
        case _:
            assert_never(outcome)


def _worked(state: State, visit: Visit, step: Step, outcome: jobs.Worked) -> None:
    node, reply = state.shape.agents[step.node], outcome.reply
    step.reply = reply
    if outcome.candidate:
        about_commit = visits.advance(state, visit, outcome.candidate)
        about_commit.writer = node.id if state.shape.can_fix(node.id) else about_commit.writer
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
    visit.answers.pop(AGENT_ASKS, None)
    if reply.conversation:
        state.conversations[node.id] = step
    if node.is_critic:
        about_commit = state.evidence_of(step.candidate)
        if not step.copy:  # a review of the whole takes the place of those of its items
            about_commit.reviews = {
                place: review for place, review in about_commit.reviews.items() if place[0] != node.id
            }
        about_commit.reviews[step.place] = step
        if reply.verdict == "fail" and node.id in state.shape.required_reviews():
            state.faulted.add(step.candidate.tree)
        for loop in state.shape.loops_of(node.id):
            state.loops[loop.id].invalid |= reply.verdict == "invalid-evidence"


def _has_new_reports(state: State, step: Step, outcome: jobs.Worked) -> bool:
    return not state.shape.agents[step.node].is_critic and outcome.digest not in ("", state.digests.get(step.place))


# What each step is charged, to the run and to the loops that it ran in.


def charge(step: Step, measure: Measure, total: float) -> None:
    """Make `total` what the step has spent."""
    change = total - step.spent[measure]
    for account in (step.spent, *step.accounts):
        _add(account, measure, change)


def meter(step: Step, usage: Usage) -> None:
    step.usage = usage
    step.estimated = usage.estimated
    charge(step, "usd", usage.usd or 0)
    charge(step, "tokens", usage.tokens)
    charge(step, "turns", usage.turns)


def measure(state: State, step: Step, resources: Resources) -> None:
    total, before, step.resources = state.resources, step.resources, resources
    state.resources = Resources(
        cpu_ms=total.cpu_ms + resources.cpu_ms - before.cpu_ms,
        memory_mib=max(total.memory_mib, resources.memory_mib),
        disk_mib=total.disk_mib + resources.disk_mib - before.disk_mib,
    )


def pass_time(state: State, seconds: float) -> None:
    """Steps that run side by side use the same minutes, and waiting uses none."""
    working = [step for step in state.running.values() if not isinstance(step.job, Wait)]
    accounts = {id(account): account for step in working for account in (step.spent, *step.accounts)}
    if state.board and state.board.usage.steps > state.board.usage.waits:
        accounts[id(state.spent)] = state.spent
    for account in accounts.values():
        _add(account, "minutes", seconds / 60)


def settle(state: State, step: Step, outcome: Outcome) -> None:
    if isinstance(outcome, Worked):
        meter(step, outcome.reply.usage)
    if _never_ran(step, outcome):
        charge(step, "dispatches", 0)
    elif isinstance(step.job, RunAgent) and step.usage.usd is None:
        charge(step, "usd", step.job.estimate_usd)
        step.estimated = True
        if isinstance(outcome, Worked) and outcome.reply.ending == "finished":
            state.unmetered.add(step.job.harness)


def _never_ran(step: Step, outcome: Outcome) -> bool:
    match outcome:
        case Worked(reply):
            return reply.ending in ("unavailable", "limited", "offline") and not (step.usage.usd or step.usage.tokens)
        case Abandoned():
            # An agent that was launched always leaves a reply, if only that it was interrupted.
            return isinstance(step.job, RunAgent)
    return isinstance(outcome, Blocked)


def _add(account: Spending, measure: Measure, amount: float) -> None:
    # Rounded, so that ten dimes reach a limit of one dollar.
    account[measure] = round(account[measure] + amount, 9)


# The part of the fold that takes in what a person has decided.


def answered(state: State, event: ev.Answered) -> None:
    question = state.questions.pop(event.question)
    visit = state.visits[question.node, question.copy]
    state.asked[question.id].answer, state.asked[question.id].answered_at = event, state.position
    if event.note and question.code == "question":
        state.notes.append(f"{question.message}\nThe answer: {event.note}")
    elif event.note:
        state.notes.append(event.note)
    if (question.code, event.option) == ("network", "allow"):
        state.allowed_hosts += question.hosts
    match question.code, event.option:
        case _ if question.subject.startswith(PROGRAM):
            pass  # it is for the board
        case _, "replan" if question.code not in ("gate", "step"):
            state.replan, visit.retry = f"{question.message}\n{event.note}".strip(), True
        case "gate" | "step" | "human", _:
            _decided(state, visit, question, event)
        case "environment", "rework":
            state.left_to_writer.add(question.subject)
            _object(state, visit, Feedback("The person sent the work back", event.note))
        case "environment", "retry":
            results.forget_failures(state, visit)
            visit.retry = visit.step is not None and isinstance(visit.step.outcome, jobs.Blocked)
        case "network", "rework":
            state.left_to_writer.update(f"network:{host}" for host in question.hosts)
            _object(state, visit, Feedback(f"The person will not allow {', '.join(question.hosts)}", event.note))
        case "network", "allow" | "retry":
            results.forget_failures(state, visit)
            visit.retry = visit.step is not None
        case "concern", "accept":
            state.accepted.update(evidence.concerns(state, visit.candidate))
        case _, "rework":
            _object(state, visit, Feedback("The person sent the work back", event.note))
        case "pull-request", _:
            pass  # it is for the trail
        case _, option if question.subject == AGENT_ASKS:
            visit.answers[AGENT_ASKS], visit.retry = event, option != "proceed"
            if option == "deny":
                state.denied.update(question.paths)
            elif option == "allow":
                _widen(state, [*map(scope.literal, question.paths)])
        case _, "retry" | "afresh":
            visit.retry, visit.afresh = True, visit.afresh or event.option == "afresh"
            state.rebases = 0
        case _, "recheck" | "review":
            _judge_again(state, visit, event.option)
        case _, "allow":
            _widen(state, [*map(scope.literal, visit.candidate.out_of_scope)])
        case "irreversible", "run":
            visit.authorised = True
        case "irreversible", "done":
            visit.settled = True
        case "diminishing-returns" | "evidence-invalid", "continue" if question.loop:
            state.loops[question.loop].passes.clear()
            visit.answers[question.subject] = event


def _decided(state: State, visit: Visit, question: Question, event: ev.Answered) -> None:
    node, about_commit = state.shape.nodes[question.node], state.evidence_of(visit.candidate)
    visit.answers[question.subject] = event
    if question.code == "step" and state.shape.can_fix(node.id):
        about_commit.writer = node.id
        state.dispatched.add(node.id)
        state.unheard = False
    if question.code == "gate" and event.option in question.refusals:
        about_commit.approval, about_commit.land_request, about_commit.refused = None, None, True
        state.declines[question.subject or node.id] = Decline(state.position, visit.candidate, event.by, event.note)
    elif node.id in state.shape.landing_gates and not question.subject:
        assert isinstance(node, Gate)
        if event.option == state.shape.yes(node):
            about_commit.approval = Consent(how="gate", by=event.by, gate=node.id, candidate=question.candidate)
            state.accepted.update(evidence.concerns(state, visit.candidate))


def _object(state: State, visit: Visit, objection: Feedback) -> None:
    about_commit = state.evidence_of(visit.candidate)
    about_commit.approval, about_commit.land_request, about_commit.sealed, about_commit.refused = None, None, None, True
    visit.objection, visit.retry = objection, True


def _judge_again(state: State, visit: Visit, option: str) -> None:
    candidate = visit.candidate
    if option == "recheck":
        for check in evidence.failed_checks(state, candidate, evidence.required_checks(state, candidate)):
            _forget_result(state, candidate.tree, check)
    else:
        reviews = state.evidence_of(candidate).reviews.items()
        state.evidence_of(candidate).reviews = {
            p: step for p, step in reviews if step.reply and step.reply.verdict == "pass"
        }
    node = state.shape.agents.get(visit.node)
    if node and (node.edits or (visit.repeats["idle"] and not node.is_critic)):
        visit.settled = True
    else:
        visit.step = None


def granted(state: State, event: ev.Granted) -> None:
    state.repairs = state.repairs if event.repairs is None else event.repairs
    state.replacements |= event.replacements
    set_config(state, state.spec.config)
    _widen(state, list(event.allow))


def _widen(state: State, patterns: list[str]) -> None:
    state.granted += patterns
    state.granted_at = state.position if patterns else state.granted_at
    state.latest = visits.forgiven(state, state.latest)
    for visit in state.visits.values():
        visit.heads = [visits.forgiven(state, head) for head in visit.heads]


def edited(state: State, event: ev.Edited) -> None:
    state.reports.update(dict.fromkeys(event.reports, jobs.PERSON))
    state.lacking = {name: sections for name, sections in state.lacking.items() if name not in event.reports}
    before, state.queued, state.slot = state.candidate, None, None
    if not event.stays:
        for other in list(state.visits.values()):
            if all(state.includes(before, head) for head in other.heads):
                other.later.clear()
                visits.leave(state, other)
        _revive(state, event.node, before)
    visit = state.visits[event.node, event.copy]
    if question := state.question_at(visit):
        del state.questions[question.id]
    about_commit = visits.advance(state, visit, event.candidate)
    if state.shape.can_fix(event.node):
        about_commit.writer = about_commit.writer or event.node  # it may never have run
    visits.produced(state, before)
    visit.begun, visit.authorised, visit.step, visit.objection = True, False, None, None
    visit.settled = event.settles
    visit.answers.clear()


def land_requested(state: State, event: ev.LandRequested) -> None:
    state.evidence_of(state.latest).land_request = Consent(how="land", by=event.by, candidate=state.latest.commit)
    if state.ending and state.ending.node:
        _revive(state, state.ending.node, state.latest)


def verify_requested(state: State, event: ev.VerifyRequested) -> None:
    """It takes the place of an earlier one, whether that was cut short or has reopened the run."""
    state.visits, state.questions, state.paused, state.landed = {}, {}, False, state.landings[-1].commit
    _at_the_tip(state, event.tip)
    state.afterwards, state.verified, state.latest = "verifying", event.tip, event.tip
    for check in state.shape.required_checks():
        _forget_result(state, event.tip.tree, check)


def _forget_result(state: State, tree: str, check: Check) -> None:
    if (result := state.checked(check, tree)) and not result.passed:
        state.rechecked.add((tree, check))
    state.checks.pop((tree, check), None)


def reopen_requested(state: State, event: ev.ReopenRequested) -> None:
    ending = state.ending
    assert ending
    state.notes.append(event.note)
    if ending.outcome == "succeeded":
        visit = _at_the_tip(state, event.tip) if event.tip else _revive(state, ending.node or "", state.latest)
        reopened(state, visit)
    else:
        state.ending, state.visits, state.land, state.replan = None, state.left_off, state.spec.land, ""
    if returned := to_send_back(state, state.visits, ending):
        _object(state, returned, Feedback("The person reopened the work", event.note))


def to_send_back(state: State, where: dict[Place, Visit], ending: ev.Ended) -> Visit | None:
    """The visit at which it ended. For a run that was cancelled, one whose work has left its writer."""
    if visit := where.get((ending.node or "", ending.copy)):
        return visit if state.evidence_of(visit.candidate).writer else None
    left = (each for each in where.values() if len(each.heads) == 1 and not state.shape.can_fix(each.node))
    return next((each for each in left if state.evidence_of(each.candidate).writer), None)


def reopened(state: State, visit: Visit) -> None:
    results.new_message(state, "" if state.landed else state.commit_message)
    state.afterwards, state.latest, state.landed = "reopened", visit.candidate, None
    state.land, state.landing_begun, state.rebases = state.spec.land, False, 0


def _at_the_tip(state: State, tip: jobs.Candidate) -> Visit:
    landing = state.landings[-1]
    state.commits[tip.commit] = CommitEvidence(writer=state.evidence_of(landing.candidate).writer)
    return _revive(state, landing.node, tip)


def _revive(state: State, node: str, candidate: jobs.Candidate) -> Visit:
    state.ending = None
    visits.arrive(state, Arrival(node), candidate)
    return state.visits[node, 0]


# What a change of settings does to a run that has started.


def reconfiguration(state: State, config: Config, guarded: tuple[str, ...], test_in_file: str | None) -> Reconfigured:
    old = state.spec.config
    voids_checks = (config.test, config.checks, config.of_checks) != (old.test, old.checks, old.of_checks)
    return Reconfigured(config, voids_checks, guarded, test_in_file)


def _reconfigured(state: State, event: Reconfigured) -> None:
    old, new = state.spec.config.test or _graphs_own_test(state), event.config.test
    if old and new and new != state.spec.config.test:
        state.spec = _with_test(state.spec, old, new)
        if board := state.board:
            board.templates = {key: _with_test(template, old, new) for key, template in board.templates.items()}
    guarded = tuple(dict.fromkeys([*state.spec.guarded, *event.guarded]))
    state.spec = replace(state.spec, guarded=guarded, test_in_file=event.test_in_file)
    set_config(state, event.config)
    if event.voids_checks:
        state.shape = shape_of(state.spec)
        results.void(state)


def set_config(state: State, config: Config) -> None:
    """A replacement that was granted outlasts a reload. So does the team, for which the tasks' graphs were made."""
    harnesses = dict(config.harnesses)
    for name, replacement in state.replacements.items():
        harnesses[name] = replace(harnesses.get(name, HarnessConfig()), banned=True, replacement=replacement)
    config, member = replace(config, harnesses=harnesses, team=state.spec.config.team), state.spec.member
    state.spec = replace(state.spec, config=teams.cast(config, member.team, state.shape.graph) if member else config)


def _graphs_own_test(state: State) -> str | None:
    """Return the one command with which the graph runs tests, for a run that has no `test` to correct."""
    checks = [node.check for node in state.shape.graph.nodes if isinstance(node, CheckNode)]
    commands = {check.run for check in checks if check.kind == "tests"}
    return commands.pop() if len(commands) == 1 else None


def _with_test(stored: HasGraph, old: str, new: str) -> HasGraph:
    commands = tuple(new.strip() if command == old.strip() else command for command in stored.commands)
    return replace(stored, document=with_command(stored.document, old, new), commands=commands)
