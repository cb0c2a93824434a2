"""The part of the fold that takes in what a person has decided."""

from msgspec.structs import replace

from gatewright.core import events as ev, jobs, scope, visits
from gatewright.core.config import Config, HarnessConfig
from gatewright.core.receipt import Consent
from gatewright.core.state import Decline, Dossier, State, Visit
from gatewright.graph.document import Gate


def answered(state: State, event: ev.Answered) -> None:
    question = state.questions.pop(event.question)
    visit = state.visits[question.node, question.copy]
    state.asked[question.id].answer, state.asked[question.id].answered_at = event, state.position
    if event.note and question.code == "question":
        state.notes.append(f"{question.message}\nThe answer: {event.note}")
    elif event.note:
        state.notes.append(event.note)
    match question.code, event.option:
        case "gate" | "step" | "human", _:
            _decided(state, visit, question, event)
        case _, "rework":
            _object(state, visit, ev.Feedback("The person sent the work back", event.note))
        case _, option if question.subject == ev.PETITION:
            visit.answers[ev.PETITION], visit.retry = event, option != "proceed"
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


def _decided(state: State, visit: Visit, question: ev.Question, event: ev.Answered) -> None:
    node, dossier = state.shape.nodes[question.node], state.dossier(visit.candidate)
    visit.answers[question.subject] = event
    if question.code == "step" and state.shape.mends(node.id):
        dossier.writer = node.id
        state.dispatched.add(node.id)
        state.unheard = False
    if question.code == "gate" and event.option in question.refusals:
        dossier.approval, dossier.refused = None, True
        state.declines[question.subject or node.id] = Decline(state.position, visit.candidate, event.by, event.note)
    elif node.id in state.shape.landing_gates and not question.subject:
        assert isinstance(node, Gate)
        if event.option == state.shape.yes(node):
            dossier.approval = Consent(how="gate", by=event.by, gate=node.id, candidate=question.candidate)


def _object(state: State, visit: Visit, objection: ev.Feedback) -> None:
    dossier = state.dossier(visit.candidate)
    dossier.approval, dossier.sealed, dossier.refused = None, None, True
    visit.objection, visit.retry = objection, True


def _judge_again(state: State, visit: Visit, option: str) -> None:
    candidate = visit.candidate
    if option == "recheck":
        for check in state.shape.required_checks():
            if (result := state.checked(check, candidate.tree)) and not result.passed:
                state.rechecked.add((candidate.tree, check))
                del state.checks[candidate.tree, check]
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
    reconfigured(state, state.spec.config)
    _widen(state, list(event.allow))


def reconfigured(state: State, config: Config) -> None:
    """A replacement that was granted outlasts a reload."""
    harnesses = dict(config.harnesses)
    for name, replacement in state.replacements.items():
        harnesses[name] = replace(harnesses.get(name, HarnessConfig()), banned=True, replacement=replacement)
    state.spec = replace(state.spec, config=replace(config, harnesses=harnesses))


def _widen(state: State, patterns: list[str]) -> None:
    state.granted += patterns
    state.latest = visits.forgiven(state, state.latest)
    for visit in state.visits.values():
        visit.heads = [visits.forgiven(state, head) for head in visit.heads]


def edited(state: State, event: ev.Edited) -> None:
    state.reports.update(dict.fromkeys(event.reports, jobs.PERSON))
    state.lacking = {name: sections for name, sections in state.lacking.items() if name not in event.reports}
    before = state.candidate
    if not event.stays:
        for other in list(state.visits.values()):
            if all(state.includes(before, head) for head in other.heads):
                other.later.clear()
                visits.leave(state, other)
        _revive(state, event.node, before)
    visit = state.visits[event.node, event.copy]
    if question := state.question_at(visit):
        del state.questions[question.id]
    visits.advance(state, visit, event.candidate)
    visits.produced(state, before)
    visit.begun, visit.authorised, visit.step, visit.objection = True, False, None, None
    visit.settled = event.settles
    visit.answers.clear()


def land_requested(state: State, event: ev.LandRequested) -> None:
    state.land, state.land_request = True, Consent(how="land", by=event.by)
    if state.ending and state.ending.node:
        _revive(state, state.ending.node, state.latest)


def verify_requested(state: State, event: ev.VerifyRequested) -> None:
    _at_the_tip(state, event.tip)
    state.afterwards, state.verified, state.latest = "verifying", event.tip, event.tip
    for check in state.shape.required_checks():
        state.checks.pop((event.tip.tree, check), None)


def reopen_requested(state: State, event: ev.ReopenRequested) -> None:
    ending, objection = state.ending, ev.Feedback("The person reopened the work", event.note)
    assert ending
    state.notes.append(event.note)
    if ending.outcome == "succeeded":
        visit = _at_the_tip(state, event.tip) if event.tip else _revive(state, ending.node or "", state.latest)
        reopened(state, visit)
        _object(state, visit, objection)
        return
    state.ending, state.visits = None, state.left_off
    if ending.node:
        _object(state, state.visits[ending.node, ending.copy], objection)
    else:
        state.unheard = True


def reopened(state: State, visit: Visit) -> None:
    """Whatever let the work land before does not let it land again."""
    state.commit_message = "" if state.landed else state.commit_message
    state.afterwards, state.latest, state.landed = "reopened", visit.candidate, None
    state.land, state.land_request, state.landing_begun, state.rebases = state.spec.land, None, False, 0


def _at_the_tip(state: State, tip: jobs.Candidate) -> Visit:
    landing = state.landings[-1]
    state.dossiers[tip.commit] = Dossier(writer=state.dossier(landing.candidate).writer)
    return _revive(state, landing.node, tip)


def _revive(state: State, node: str, candidate: jobs.Candidate) -> Visit:
    state.ending = None
    visits.arrive(state, ev.Arrival(node), candidate)
    return state.visits[node, 0]
