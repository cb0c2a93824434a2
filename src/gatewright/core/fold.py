"""The fold applies each event to the state. It keeps the books, and chooses nothing.

Every choice is made in `decide.py` and stored as an event. So folding a journal gives the same state in every later
version of Gatewright, whatever that version would have decided, and a new engine needs nothing from the one that died.

Here is the start of a run, with what each event does:

    Routed(entry -> builder)         opens a visit at the builder
    StepStarted(1, RunAgent)         adds step 1 to the ledger, and charges a dispatch
    Metered(1, $0.30)                charges the run, and each loop around the builder
    StepFinished(1, Worked(C))       makes C the visit's candidate, and leaves the step on the visit
    Routed(builder -> tests)         closes that visit, and opens one at the tests

A finished step only leaves its outcome on the visit. The consequence, here the second `Routed`, is an event of its own.

`visits.py` and `results.py` are parts of the fold, and so are the effects of answers in `questions.py`. The run's
`Landing` and `Lead` see each event too, and keep their own state from it.
"""

from typing import TypeVar, assert_never

from msgspec.structs import asdict, replace

from gatewright.core import questions, results, reviews, visits
from gatewright.core.account import writers_steps
from gatewright.core.state import (
    BY_HAND,
    AskedQuestion,
    CommitEvidence,
    LandedCommit,
    PastCandidate,
    Spending,
    State,
    Step,
    Visit,
    shape_of,
)
from gatewright.events import events as ev, jobs
from gatewright.events.config import Config, HarnessConfig, Limits
from gatewright.events.program_records import TaskTemplate
from gatewright.events.receipt import Consent
from gatewright.events.records import AGENT_ASKS, Arrival, Feedback, Question, Spec
from gatewright.events.replies import Resources, Usage
from gatewright.graph.document import CheckNode, Measure
from gatewright.graph.templates import with_command


def apply(state: State, event: ev.Event) -> None:
    state.position += 1
    state.landing.before_event(state, event)
    _apply(state, event)
    if state.lead:
        state.lead.after_event(state, event)
    state.landing.after_event(state, event)
    state.derived.clear()


def _apply(state: State, event: ev.Event) -> None:
    running, owner = state.ledger.running, state.owner
    match event:
        case ev.RunStarted():
            raise ValueError("a run starts once")

        # What the core has decided
        case ev.Routed():
            visits.route(state, event)
        case ev.Repeated():
            _repeated(state.work.visits[event.node, event.copy], event)
        case ev.StepStarted():
            _started(state, event)
        case ev.Asked(question):
            _asked(state, question)
        case ev.Withdrawn(question_id):
            del owner.questions[question_id]
        case ev.Stopping(ending):
            _stopping(state, ending)
        case ev.Ended():
            _ended(state, event)
        case ev.Reopened():
            _reopen_at(state, state.work.visits[state.landing.history[-1].node, 0])
            owner.paused = True

        # What the engine has reported
        case ev.Prepared(step):
            running[step].is_prepared = True
        case ev.Elapsed(seconds):
            _charge_time(state, seconds)
        case ev.Metered(step, usage):
            _charge_usage(running[step], usage)
        case ev.Measured(step, resources):
            _charge_resources(state, running[step], resources)
        case ev.Conversing(step, conversation):
            running[step].conversation = conversation
        case ev.Replied(step, reply):
            running[step].reply = reply
            _charge_usage(running[step], reply.usage)
        case ev.StepFinished(step, outcome):
            _finished(state, running.pop(step), outcome)

        # What a person has done
        case ev.Answered():
            _answered(state, event)
        case ev.LimitsSet(limits):
            _limits_set(state, limits)
        case ev.DailyShareSet(usd):
            owner.daily_share = usd
        case ev.RoundsAdded(loops, rounds):
            owner.extra_rounds.update(dict.fromkeys(loops, rounds))
        case ev.Noted(note, steers):
            owner.notes.append(note)
            owner.has_unheard_note |= steers
            owner.has_steered |= steers
        case ev.Paused() | ev.Resumed():
            owner.paused = isinstance(event, ev.Paused)
        case ev.Hurried():
            _hurried(state)
        case ev.Edited():
            edited(state, event)
        case ev.Amended(goal):
            _amended(state, goal)
        case ev.Reworded(message):
            results.set_commit_message(state, message)
            owner.has_reworded = True
            state.evidence.of(state.candidate).sealed = None
        case ev.Granted():
            _granted(state, event)
        case ev.Reconfigured():
            _reconfigured(state, event)
        case ev.LandRequested():
            _land_requested(state, event)
        case ev.VerifyRequested():
            _verify_requested(state, event)
        case ev.ReopenRequested():
            _reopen_requested(state, event)

        # What is only for the log, the landing or the lead
        case ev.SettingUp() | ev.Refused():
            pass
        case ev.Queued() | ev.Placed() | ev.Told() | ev.Retasked() | ev.Revived():
            assert state.spec.member
        case ev.Delivered():
            assert state.spec.upstream
        case ev.Attached() | ev.Nudged() | ev.RepairAdded() | ev.Leased() | ev.Reported() | ev.Recertified():
            assert state.lead
        case ev.TasksLeftOut() | ev.TasksTakenUp():
            assert state.lead
        case _:
            assert_never(event)


# What the core has decided


def _repeated(visit: Visit, event: ev.Repeated) -> None:
    if visit.retry:
        visit.repeats.clear()
        visit.outages = 0
    else:
        visit.repeats[event.cause] += 1
    if event.cause != "blocked":
        visit.correction = event
    visit.answers.pop(AGENT_ASKS, None)
    visit.answers.pop(reviews.DISPUTE, None)
    visit.step, visit.limited, visit.retry = None, {}, False


def _started(state: State, event: ev.StepStarted) -> None:
    visit = state.work.visits[event.node, event.copy]
    of_loops = [state.work.loops[loop.id].spent for loop in state.shape.loops_of(event.node)]
    step = Step(
        id=event.step,
        node=event.node,
        copy=event.copy,
        job=event.job,
        candidate=visit.candidate,
        round=state.round_at(event.node),
        totals=[state.ledger.spent, *of_loops],
        opened=state.position,
    )
    state.ledger.steps[step.id] = state.ledger.running[step.id] = step
    visit.begun = True
    if isinstance(step.job, jobs.Seal):
        state.landing.has_begun = True
    if jobs.is_dispatch(step.job):
        _charge(step, "dispatches", 1)
        state.work.dispatched.add(step.node)
    if isinstance(step.job, jobs.RunAgent):
        step.kind = state.attempt_kind(visit)
        visit.step = None  # if that one was turned away, this one is on its fallback harness
        if state.shape.can_fix(step.node):
            state.owner.has_unheard_note = False


def _asked(state: State, question: Question) -> None:
    questions.kind_of(state, question)  # raises if a newer version asked it
    state.visit_of(question).begun = True
    state.owner.questions[question.id] = question
    state.owner.asked[question.id] = AskedQuestion(question, state.position)


def _stopping(state: State, ending: ev.Ended) -> None:
    if state.ending:  # a program that had succeeded without landing is given up
        state.ending, state.work.visits = None, state.work.left_off
    state.stopping = ending
    state.owner.questions.clear()


def _ended(state: State, event: ev.Ended) -> None:
    work, landing = state.work, state.landing
    if visit := work.visits.get((event.node or "", event.copy)):
        visits.set_latest(state, visit.candidate)
    if landing.history and event.outcome == "succeeded" and work.latest.is_empty:
        # It was verified, or reopened for nothing, so what had landed is still its work.
        landing.landed, work.latest = landing.history[-1].commit, landing.history[-1].candidate
    state.ending, state.stopping, landing.after_success = event, None, None
    work.left_off, work.visits = work.visits, {}
    state.owner.questions.clear()
    state.owner.paused = False


# The outcomes of steps


def _finished(state: State, step: Step, outcome: jobs.Outcome) -> None:
    _charge_outcome(state, step, outcome)
    step.outcome, step.closed = outcome, state.position
    if jobs.is_base_check(step.job):  # the visit that started it may have moved on
        results.base_checked(state, step, outcome)
        return
    visit, known = state.work.visits[step.place], state.evidence.of(step.candidate)
    if isinstance(outcome, jobs.Worked | jobs.Checked):
        state.evidence.reports.update(dict.fromkeys(outcome.reports, step.id))
    match outcome:
        case jobs.Worked():
            _worked(state, visit, step, outcome)
        case jobs.Checked():
            results.checked(state, visit, step, outcome)
        case jobs.Clash():
            known.clash = outcome
        case jobs.EditsTaken():
            results.edits_taken(state, visit, step, outcome)
        case jobs.Merged(candidate):
            visits.advance(state, visit, candidate, visit.candidates[1])
            visit.on_arrival, visit.merged = visit.candidate, True
            results.set_commit_message(state, "")  # each writer's describes only its own part
        case jobs.Rebased():
            _rebased(state, visit, step, outcome)
        case jobs.Sealed(commit):
            known.sealed = commit
        case jobs.Landed():
            assert isinstance(step.job, jobs.Land)
            landed(state, LandedCommit(step.job.commit, step.candidate, step.node))
        case jobs.Waited():
            visit.step, visit.limited = None, {}
            visit.outages += 1
        case jobs.HookRefused():
            results.hooks_refused(state, step)
        case jobs.HooksFound():
            state.spec = replace(state.spec, has_hooks=True)
        case jobs.Restacked(target, on):
            state.spec = replace(state.spec, target=target, stacked_on=on)
        case jobs.Blocked():
            known.sealed = None
            visit.step = step
        case jobs.Abandoned():
            known.sealed = None
        case jobs.ProgramSynced() | jobs.Seen() | jobs.Adopted():
            pass  # these are for the lead and the landing
        case _:
            assert_never(outcome)


def _worked(state: State, visit: Visit, step: Step, outcome: jobs.Worked) -> None:
    """Take an agent's edits however it ended, and its result only if it finished."""
    node, reply = state.shape.agents[step.node], outcome.reply
    step.reply = reply
    if outcome.candidate:
        known = visits.advance(state, visit, outcome.candidate)
        if state.shape.can_fix(node.id):
            known.writer = node.id
        results.set_commit_message(state, reply.commit_message or state.work.commit_message)
        state.work.test_changes = reply.test_changes or state.work.test_changes
    state.ledger.set_aside.setdefault(node.id, []).extend(each.commit for each in outcome.set_aside)
    if _made_something(state, step, outcome):
        visits.mark_redone(state, step.candidate)
    if step.spent["dispatches"]:  # it really ran
        visit.last_attempt, visit.authorised = step, False
    if reply.ending != "interrupted":
        visit.step = step
    if reply.failure == "usage-limit" and isinstance(step.job, jobs.RunAgent):
        visit.limited[step.job.harness] = reply.resets_at
    if reply.ending != "finished":
        return

    if node.edits and reply.summary:
        state.ledger.summarised.append(step)
    state.evidence.digests[step.place] = outcome.digest
    state.evidence.lacking |= outcome.lacking
    visit.answers.pop(AGENT_ASKS, None)
    if reply.conversation:
        state.work.conversations[node.id] = step
    if node.is_critic and step.opened > state.work.began_afresh_at:  # or else it has judged by an old goal
        _reviewed(state, step)


def _made_something(state: State, step: Step, outcome: jobs.Worked) -> bool:
    if outcome.candidate:
        return outcome.candidate.tree != step.candidate.tree
    has_new_reports = outcome.digest not in ("", state.evidence.digests.get(step.place))
    return has_new_reports and not state.shape.agents[step.node].is_critic


def _reviewed(state: State, step: Step) -> None:
    """File a critic's review under the commit that it was shown."""
    known = state.evidence.of(step.candidate)
    if not step.copy:  # a review of the whole takes the place of those of its items
        known.reviews = {place: review for place, review in known.reviews.items() if review.node != step.node}
    known.reviews[step.place] = step
    if step.verdict == "fail" and step.node in state.shape.required_reviews():
        state.evidence.faulted.add(step.candidate.tree)
    if step.verdict == "invalid-evidence":
        for loop in state.shape.loops_of(step.node):
            state.work.loops[loop.id].invalid = True


def _rebased(state: State, visit: Visit, step: Step, outcome: jobs.Rebased) -> None:
    """Take the rebased commit. Checks always run again, since their results are filed by tree.

    A clean rebase keeps the approval. It keeps the reviews too, unless the target has changed one of the same files.
    """
    before = state.evidence.of(step.candidate)
    after = visits.advance(state, visit, outcome.candidate)
    state.landing.rebases += 1
    if outcome.candidate.conflicts:
        return
    after.rebased_from = (step.candidate.commit, *before.rebased_from)
    after.approval, after.land_request = before.approval, before.land_request
    after.reviews = {} if outcome.overlap else dict(before.reviews)


def landed(state: State, commit: LandedCommit) -> None:
    """Note that the run's work is on its target."""
    state.work.latest = commit.candidate
    state.landing.landed, state.landing.verified = commit.commit, None
    state.landing.history.append(commit)
    state.work.began_afresh_at = state.work.landed_at = state.position


# What steps are charged


def _charge(step: Step, measure: Measure, total: float) -> None:
    """Make `total` what the step has spent, and charge the difference to the run and to the step's loops."""
    if change := total - step.spent[measure]:
        for spending in (step.spent, *step.totals):
            _add(spending, measure, change)


def _add(total: Spending, measure: Measure, amount: float) -> None:
    # Rounded, so that ten dimes reach a limit of one dollar.
    total[measure] = round(total[measure] + amount, 9)


def _charge_usage(step: Step, usage: Usage) -> None:
    step.usage, step.estimated = usage, usage.estimated
    _charge(step, "usd", usage.usd or 0)
    _charge(step, "tokens", usage.tokens)
    _charge(step, "turns", usage.turns)


def _charge_resources(state: State, step: Step, resources: Resources) -> None:
    total, before = state.ledger.resources, step.resources
    step.resources = resources
    state.ledger.resources = Resources(
        cpu_ms=total.cpu_ms + resources.cpu_ms - before.cpu_ms,
        memory_mib=max(total.memory_mib, resources.memory_mib),
        disk_mib=total.disk_mib + resources.disk_mib - before.disk_mib,
    )


def _charge_time(state: State, seconds: float) -> None:
    """Charge each total once, however many of its steps are running. Waiting for a provider is free."""
    working = [step for step in state.ledger.running.values() if not isinstance(step.job, jobs.Wait)]
    totals = {id(total): total for step in working for total in (step.spent, *step.totals)}
    if state.task_usage.steps > state.task_usage.waits:
        totals[id(state.ledger.spent)] = state.ledger.spent
    for total in totals.values():
        _add(total, "minutes", seconds / 60)


def _charge_outcome(state: State, step: Step, outcome: jobs.Outcome) -> None:
    """Make a step's last charge. An agent whose cost is unknown is charged its estimate, and never nothing."""
    if isinstance(outcome, jobs.Worked):
        _charge_usage(step, outcome.reply.usage)
    if _never_ran(step, outcome):
        _charge(step, "dispatches", 0)
    elif isinstance(step.job, jobs.RunAgent) and step.usage.usd is None:
        _charge(step, "usd", step.job.estimate_usd)
        step.estimated = True
        if isinstance(outcome, jobs.Worked) and outcome.reply.ending == "finished":
            state.ledger.unmetered.add(step.job.harness)


def _never_ran(step: Step, outcome: jobs.Outcome) -> bool:
    match outcome:
        case jobs.Worked(reply):
            was_turned_away = reply.ending in ("unavailable", "limited", "offline")
            return was_turned_away and not step.usage.has_begun
        case jobs.Abandoned():
            # An agent that was launched always leaves a reply, if only that it was interrupted.
            return isinstance(step.job, jobs.RunAgent)
    return isinstance(outcome, jobs.Blocked)


# What a person has done


def _answered(state: State, event: ev.Answered) -> None:
    question = state.owner.questions.pop(event.question)
    asked = state.owner.asked[question.id]
    asked.answer, asked.answered_at = event, state.position
    if event.note:
        quotes_question = questions.kind_of(state, question).quotes_question
        state.owner.notes.append(f"{question.message}\nThe answer: {event.note}" if quotes_question else event.note)
    option = questions.option_of(state, question, event.option)
    option.effect(state, questions.Answer(question, state.visit_of(question), event))


def _limits_set(state: State, limits: Limits) -> None:
    given = {key: value for key, value in asdict(limits).items() if value is not None}
    state.owner.limits = replace(state.owner.limits, **given)
    if limits.usd is not None:
        state.owner.daily_share = None
    if limits.rounds:
        state.owner.extra_rounds.clear()


def _hurried(state: State) -> None:
    for visit in state.work.visits.values():
        if visit.is_turned_away:
            visit.step, visit.limited = None, {}


def edited(state: State, event: ev.Edited) -> None:
    """Treat a person's edit as the work of `event.node`, so that it goes through all that follows that node."""
    known, before = state.evidence, state.candidate
    known.reports.update(dict.fromkeys(event.reports, jobs.PERSON))
    known.lacking = {name: sections for name, sections in known.lacking.items() if name not in event.reports}
    if not event.stays:
        for other in list(state.work.visits.values()):
            if all(state.includes(before, each) for each in other.candidates):
                other.later.clear()
                visits.leave(state, other)
        _open_visit(state, event.node, before)

    visit = state.work.visits[event.node, event.copy]
    visits.drop_question(state, visit)
    after = visits.advance(state, visit, event.candidate)
    if state.shape.can_fix(event.node):
        after.writer = after.writer or event.node  # it may never have run
    visits.mark_redone(state, before)
    visit.begun, visit.authorised, visit.settled = True, False, event.settles
    visit.step = visit.objection = None
    visit.answers.clear()
    if event.rewinds_to:
        _rewound(state, event.rewinds_to)
        if not event.settles:  # It goes back as rejected work does, and so uses a round.
            words = f"It has been put back as it was at {event.rewinds_to[:10]}. Go on from there."
            visits.object_to(state, visit, Feedback("The owner has rewound the work", words))
    else:
        made = PastCandidate(
            event.candidate, BY_HAND, state.round_at(event.node), state.position, len(state.ledger.steps)
        )
        state.work.by_hand.append(made)


def _rewound(state: State, commit: str) -> None:
    """Forget what the writers have said since they made that commit."""
    work, steps = state.work, state.ledger.steps
    last_kept = next((each.last_step for each in state.past_candidates() if each.candidate.commit == commit), 0)
    work.steps_undone = {step for step in steps if step > last_kept or (step < last_kept and step in work.steps_undone)}
    work.began_afresh_at = state.position
    messages = [step.reply.commit_message for step in writers_steps(state) if step.reply]
    results.set_commit_message(state, next(filter(None, reversed(messages)), ""))


def _amended(state: State, goal: str) -> None:
    """Replace the goal, drop the reviews and approvals that were given for the old one, and tell the writer."""
    state.spec, state.work.began_afresh_at = replace(state.spec, goal=goal), state.position
    results.set_commit_message(state, "")
    state.evidence.faulted.clear()
    for known in state.evidence.commits.values():
        known.reviews, known.approval, known.land_request, known.sealed = {}, None, None, None
    state.owner.overruled.clear()
    state.work.landings_before_goal = len(state.landing.history)
    words = "The goal above is new, and outranks all that I said before this. The work so far was for another."
    news = Feedback("The owner has replaced the goal", words)
    state.owner.notes.append(news.text)
    for visit in state.work.visits.values():
        if state.shape.can_fix(visit.node) and visit.step is None:
            state.owner.has_unheard_note = True
        elif state.evidence.of(visit.candidate).writer:
            visits.object_to(state, visit, news)


def _granted(state: State, event: ev.Granted) -> None:
    if event.repairs is not None:
        state.owner.extra_attempts = event.repairs
    state.owner.replacements |= event.replacements
    _set_config(state, state.spec.config)
    visits.allow_paths(state, list(event.allow))


def _reconfigured(state: State, event: ev.Reconfigured) -> None:
    old, new = test_command(state), event.config.test
    if old and new and new != state.spec.config.test:
        state.spec = with_test(state.spec, old, new)
    guarded = tuple(dict.fromkeys([*state.spec.guarded, *event.guarded]))
    state.spec = replace(state.spec, guarded=guarded, test_in_file=event.test_in_file)
    _set_config(state, event.config)
    if event.voids_checks:
        state.shape = shape_of(state.spec)
        results.void_all(state)


def _set_config(state: State, config: Config) -> None:
    """Take new settings, but keep the replacements that were granted, and the team that the graph was made for."""
    harnesses = dict(config.harnesses)
    for name, replacement in state.owner.replacements.items():
        harnesses[name] = replace(harnesses.get(name, HarnessConfig()), banned=True, replacement=replacement)
    state.spec = replace(state.spec, config=replace(config, harnesses=harnesses, team=state.spec.config.team))


def test_command(state: State) -> str | None:
    """Return `test`, or else the one command with which the graph itself runs tests."""
    if state.spec.config.test:
        return state.spec.config.test
    checks = [node.check for node in state.shape.graph.nodes if isinstance(node, CheckNode)]
    commands = {check.run for check in checks if check.kind == "tests"}
    return commands.pop() if len(commands) == 1 else None


HasGraph = TypeVar("HasGraph", Spec, TaskTemplate)


def with_test(stored: HasGraph, old: str, new: str) -> HasGraph:
    """Return a copy whose graph runs the new test command wherever it ran the old."""
    commands = tuple(new.strip() if command == old.strip() else command for command in stored.commands)
    return replace(stored, document=with_command(stored.document, old, new), commands=commands)


def _land_requested(state: State, event: ev.LandRequested) -> None:
    latest = state.work.latest
    state.evidence.of(latest).land_request = Consent(how="land", by=event.by, candidate=latest.commit)
    if state.ending and state.ending.node:
        _open_visit(state, state.ending.node, latest)


def _verify_requested(state: State, event: ev.VerifyRequested) -> None:
    """Start verifying the target's tip, discarding any earlier verification."""
    landing = state.landing
    state.work.visits, state.owner.questions, state.owner.paused = {}, {}, False
    landing.landed = landing.history[-1].commit
    _open_visit_at_tip(state, event.tip)
    landing.after_success, landing.verified, state.work.latest = "verifying", event.tip, event.tip
    for check in state.shape.required_checks():
        results.forget(state, event.tip.tree, check)


def _reopen_requested(state: State, event: ev.ReopenRequested) -> None:
    ending = state.ending
    assert ending
    state.owner.notes.append(event.note)
    if ending.outcome != "succeeded":
        state.ending, state.work.visits = None, state.work.left_off
        state.landing.is_wanted = state.spec.land
    elif event.tip:
        _reopen_at(state, _open_visit_at_tip(state, event.tip))
    else:
        _reopen_at(state, _open_visit(state, ending.node or "", state.work.latest))
    if visit := visits.to_send_back(state, state.work.visits, ending):
        visits.object_to(state, visit, Feedback("The person reopened the work", event.note))


def _reopen_at(state: State, visit: Visit) -> None:
    """Make a run that had succeeded one that has yet to land."""
    landing = state.landing
    if landing.landed:
        results.set_commit_message(state, "")
    state.work.latest = visit.candidate
    landing.after_success, landing.landed = "reopened", None
    landing.is_wanted, landing.has_begun, landing.rebases = state.spec.land, False, 0


def _open_visit_at_tip(state: State, tip: jobs.Candidate) -> Visit:
    last = state.landing.history[-1]
    state.evidence.commits[tip.commit] = CommitEvidence(writer=state.evidence.of(last.candidate).writer)
    return _open_visit(state, last.node, tip)


def _open_visit(state: State, node: str, candidate: jobs.Candidate) -> Visit:
    state.ending = None
    visits.arrive(state, Arrival(node), candidate)
    return state.work.visits[node, 0]
