"""What comes next at a gate or a stop node. Here the manager stands between the work and the target."""

from gatewright.core import branches, concerns, evidence, moves, routing
from gatewright.core.certifying import certify
from gatewright.core.checks import base, gathering
from gatewright.core.events import Ended, Event, Queued, Reopened
from gatewright.core.facts import facts_of
from gatewright.core.jobs import Land, RunCheck
from gatewright.core.moves import Proposal
from gatewright.core.program import planning, queue
from gatewright.core.pull_request import following
from gatewright.core.records import Arrival, Feedback, QuestionCode
from gatewright.core.state import State, Visit
from gatewright.core.tables import manager
from gatewright.graph.document import Gate, StopNode

REBASES = 25  # within one landing: enough for a busy target, and an end to chasing one that never rests


def at_gate(state: State, visit: Visit, gate: Gate) -> Proposal:
    options, refusals = state.shape.options(gate), state.shape.refusals(gate)
    if answer := visit.answers.get(""):
        said = Feedback(f"The person answered {answer.option!r} at {gate.id}", answer.note)
        return routing.follow(state, visit, options[answer.option], [said], refused=answer.option in refusals)
    if gate.id in state.shape.last_gates and branches.holds_all_the_work(state, visit):
        if step := _check(state, visit, before=gate):
            return step
        match manager(facts_of(state, visit.candidate)).label:
            case "REJECT":
                return _reject(state, visit)
            case "VERIFY" if review := _review_again(state, visit, before=gate):
                return review
    return moves.ask(state, visit, "gate", planning.prompt_at(state, gate), list(options), refusals=refusals)


def at_stop(state: State, visit: Visit, stop: StopNode) -> Proposal:
    if stop.outcome == "halt":
        return moves.halt(visit, f"The graph halts at {stop.id}.", visit.feedback)
    if other := next((other for other in state.visits.values() if other is not visit), None):
        # Only other success stops are left, and a run has one end.
        return routing.go(visit, "gathered", Arrival(other.node))
    if visit.later:
        return routing.go(visit, "gathered", Arrival(stop.id))
    if (step := queue.step_in_queue(state, visit)) or queue.is_waiting(state):
        return step
    if step := _check(state, visit):
        return step
    match manager(facts_of(state, visit.candidate)).label:
        case "REOPEN":
            return _reopen(state, visit)
        case "ACCEPT" if state.afterwards:
            return Ended("succeeded", f"{_landed(state)} It passes at {visit.candidate.commit[:10]}.", visit.node)
        case "ACCEPT":
            return _land(state, visit)
        case "VERIFY":
            return _review_again(state, visit) or moves.halt(visit, "No check, review or approval covers this change.")
        case "REJECT" if _may_go_back(state, visit):
            return _reject(state, visit)
    headline = f"The graph reached {stop.id}, but the work does not pass."
    defects = evidence.defects(state, visit.candidate)
    return base.explain_failures(state, visit) or moves.halt(visit, headline, defects)


def _may_go_back(state: State, visit: Visit) -> bool:
    """A graph that leads failing work to success has given it up, unless it could not have known of the failure."""
    if state.landing_begun or state.spec.member or state.board or state.checks_voided_at:
        return True
    return bool(evidence.failed_checks(state, visit.candidate, evidence.extra_checks(state, visit.candidate)))


def unverifiable(state: State, visit: Visit, problem: str) -> Ended:
    """A check that cannot start says nothing against the work, and a run that has landed asks no questions."""
    return Ended("succeeded", f"{_landed(state)} It could not be verified: {problem}", visit.node)


def _landed(state: State) -> str:
    return f"Landed on {state.spec.destination} as {state.landings[-1].commit[:10]}."


def _reopen(state: State, visit: Visit) -> Proposal:
    if state.afterwards == "verifying":
        return Reopened()
    since = f"as {state.landings[-1].commit[:10]}, and {state.spec.target} no longer passes"
    defects = evidence.defects(state, visit.candidate)
    return routing.send_back(state, visit, "failed", [Feedback(f"This work had landed, {since}"), *defects])


def _reject(state: State, visit: Visit) -> Proposal:
    code: QuestionCode = "landing-blocked" if state.landing_begun else "failed"
    defects = evidence.defects(state, visit.candidate)
    return base.explain_failures(state, visit) or routing.send_back(state, visit, code, defects)


def _check(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    """Run every required check before the manager rules, unless the work is going back whatever they say."""
    candidate = visit.candidate
    if state.dossier(candidate).refused or evidence.flaws(candidate) or evidence.failed_reviews(state, candidate):
        return None
    return gathering.gather(state, visit, evidence.required_checks(state, candidate, before))


def _review_again(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    if critics := evidence.missing_reviews(state, visit.candidate, before):
        # A pass comes straight back here. Any other verdict takes the critic's own edges.
        return routing.go(
            visit, "review-again", Arrival(critics[0], state.shape.ways_in(critics[0]), back_to=visit.node)
        )
    return None


def _land(state: State, visit: Visit) -> Proposal:
    candidate = visit.candidate
    if news := following.follow(state, visit):
        return news
    left = following.left_open(state)
    if queue.has_nothing_to_land(state, visit):
        # All of the work may have been left out.
        return concerns.ask_about_unseen(state, visit) or Ended(
            "succeeded", f"Nothing needed to change, so nothing landed.{left}", visit.node
        )
    if not state.consent(candidate):
        return Ended("succeeded", f"The work is on gatewright/{state.spec.name}, and has not landed.{left}", visit.node)
    if state.spec.member and not state.queued:
        return Queued(candidate)
    if question := concerns.ask_about_unseen(state, visit):
        return question
    if sealed := state.dossier(candidate).sealed:
        for check in evidence.required_checks(state, candidate):
            if (result := state.checked(check, candidate.tree)) and not result.fresh:
                return moves.start(state, visit, RunCheck(check, "evidence"))
        receipt = certify(state, candidate, sealed)
        job = following.publication(state, state.trail, visit, receipt) if state.trail else Land(receipt)
        return moves.start(state, visit, job)
    if state.rebases >= REBASES:
        problem = f"{state.spec.target} has moved {state.rebases} times while the work was being checked against it."
        return moves.blocked(state, visit, "landing-blocked", problem)
    return gathering.seal(state, visit)
