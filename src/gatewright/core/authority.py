"""The part of the fold that takes in what a person has decided."""

from gatewright.core import concerns, events as ev, evidence, jobs, reconfiguring, scope, visits
from gatewright.core.checks import results
from gatewright.core.receipt import Consent
from gatewright.core.records import PETITION, PROGRAM, Arrival, Feedback, Question
from gatewright.core.state import Decline, Dossier, Place, State, Visit
from gatewright.graph.document import Gate
from gatewright.graph.shape import Check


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
            state.accepted.update(concerns.of(state, visit.candidate))
        case _, "rework":
            _object(state, visit, Feedback("The person sent the work back", event.note))
        case "pull-request", _:
            pass  # it is for the trail
        case _, option if question.subject == PETITION:
            visit.answers[PETITION], visit.retry = event, option != "proceed"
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
            state.laps[question.loop].passes.clear()
            visit.answers[question.subject] = event


def _decided(state: State, visit: Visit, question: Question, event: ev.Answered) -> None:
    node, dossier = state.shape.nodes[question.node], state.dossier(visit.candidate)
    visit.answers[question.subject] = event
    if question.code == "step" and state.shape.mends(node.id):
        dossier.writer = node.id
        state.dispatched.add(node.id)
        state.unheard = False
    if question.code == "gate" and event.option in question.refusals:
        dossier.approval, dossier.land_request, dossier.refused = None, None, True
        state.declines[question.subject or node.id] = Decline(state.position, visit.candidate, event.by, event.note)
    elif node.id in state.shape.landing_gates and not question.subject:
        assert isinstance(node, Gate)
        if event.option == state.shape.yes(node):
            dossier.approval = Consent(how="gate", by=event.by, gate=node.id, candidate=question.candidate)
            state.accepted.update(concerns.of(state, visit.candidate))


def _object(state: State, visit: Visit, objection: Feedback) -> None:
    dossier = state.dossier(visit.candidate)
    dossier.approval, dossier.land_request, dossier.sealed, dossier.refused = None, None, None, True
    visit.objection, visit.retry = objection, True


def _judge_again(state: State, visit: Visit, option: str) -> None:
    candidate = visit.candidate
    if option == "recheck":
        for check in evidence.failed_checks(state, candidate, evidence.required_checks(state, candidate)):
            _forget_result(state, candidate.tree, check)
    else:
        reviews = state.dossier(candidate).reviews.items()
        state.dossier(candidate).reviews = {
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
    reconfiguring.set_config(state, state.spec.config)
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
    before, state.queued, state.berth = state.candidate, None, None
    if not event.stays:
        for other in list(state.visits.values()):
            if all(state.includes(before, head) for head in other.heads):
                other.later.clear()
                visits.leave(state, other)
        _revive(state, event.node, before)
    visit = state.visits[event.node, event.copy]
    if question := state.question_at(visit):
        del state.questions[question.id]
    dossier = visits.advance(state, visit, event.candidate)
    if state.shape.mends(event.node):
        dossier.writer = dossier.writer or event.node  # it may never have run
    visits.produced(state, before)
    visit.begun, visit.authorised, visit.step, visit.objection = True, False, None, None
    visit.settled = event.settles
    visit.answers.clear()


def land_requested(state: State, event: ev.LandRequested) -> None:
    state.dossier(state.latest).land_request = Consent(how="land", by=event.by, candidate=state.latest.commit)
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
        return visit if state.dossier(visit.candidate).writer else None
    left = (each for each in where.values() if len(each.heads) == 1 and not state.shape.mends(each.node))
    return next((each for each in left if state.dossier(each.candidate).writer), None)


def reopened(state: State, visit: Visit) -> None:
    results.new_message(state, "" if state.landed else state.commit_message)
    state.afterwards, state.latest, state.landed = "reopened", visit.candidate, None
    state.land, state.landing_begun, state.rebases = state.spec.land, False, 0


def _at_the_tip(state: State, tip: jobs.Candidate) -> Visit:
    landing = state.landings[-1]
    state.dossiers[tip.commit] = Dossier(writer=state.dossier(landing.candidate).writer)
    return _revive(state, landing.node, tip)


def _revive(state: State, node: str, candidate: jobs.Candidate) -> Visit:
    state.ending = None
    visits.arrive(state, Arrival(node), candidate)
    return state.visits[node, 0]
