"""These rules say what happens at a stop node. They are all that stands between the work and the target.

Landing takes two steps. `Seal` builds the one commit that would land: the candidate's tree, on the target's tip, with
its message. `Land` then moves the target to that commit, if the target is still where it was. When the target has
moved, `Seal` rebases instead. That makes a new candidate, which has to pass the checks like any other:

    Seal -> Rebased(D)      the target had moved
    RunCheck on D           D's tree has no result yet
    Seal -> Sealed(S)
    Land(receipt for S) -> Landed

The manager is asked again before each of these, so `Land` can start only while every required check has passed on the
very tree that it names.
"""

from collections import defaultdict
from collections.abc import Iterator

from gatewright.core import checks, concerns, evidence, gates, moves, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import Landing, State, Step, Visit
from gatewright.core.tables import facts_of, manager
from gatewright.events.events import Ended, Event, Reopened
from gatewright.events.jobs import Candidate, Checked, Job, Land, RunAgent, RunCheck, Seal
from gatewright.events.receipt import AgentCost, PassedCheck, PassedReview, Receipt
from gatewright.events.records import Arrival, Feedback
from gatewright.graph.document import StopNode
from gatewright.graph.shape import HOOKS

MOST_REBASES = 25  # within one landing: enough for a busy target, and an end to chasing one that never rests
FAILED_REVIEW = "The work does not pass."  # whoever asks for a review has chosen no graph, and knows none of its nodes


def at_stop(state: State, visit: Visit, stop: StopNode) -> Proposal:
    if stop.outcome == "halt":
        headline = FAILED_REVIEW if state.spec.is_review else f"The graph halts at {stop.id}."
        return moves.halt(visit, headline, visit.feedback)
    # Any other visit is at a success stop too. A run has one end, so they are brought together.
    if other := next((other for other in state.work.visits.values() if other is not visit), None):
        return routing.go(visit, "gathered", Arrival(other.node))
    if visit.later:
        return routing.go(visit, "gathered", Arrival(stop.id))
    return state.landing.propose(state, visit)


class DirectLanding(Landing):
    """This landing moves a local branch. The others extend it, and so land only what it would."""

    def propose(self, state: State, visit: Visit) -> Proposal:
        if step := gates.run_required_checks(state, visit):
            return step
        match manager(facts_of(state, visit.candidate)).label:
            case "ACCEPT" if self.after_success:
                reason = f"{_landed(state)} It passes at {visit.candidate.commit[:10]}."
                return Ended("succeeded", reason, visit.node)
            case "ACCEPT":
                return self.land(state, visit)
            case "VERIFY":
                review = gates.get_missing_review(state, visit)
                return review or moves.halt(visit, "No check, review or approval covers this change.")
            case "REOPEN":
                return _reopen(state, visit)
            case "REJECT" if _may_go_back(state, visit):
                return gates.reject(state, visit)
        if explanation := checks.explain_failures(state, visit):
            return explanation
        headline = f"The graph reached {visit.node}, but the work does not pass."
        defects = evidence.defects(state, visit.candidate)
        return moves.halt(visit, FAILED_REVIEW if state.spec.is_review else headline, defects)

    def land(self, state: State, visit: Visit) -> Proposal:
        """Return the next event for work that the manager has accepted."""
        if state.spec.is_review:
            is_checked = bool(evidence.required_checks(state, visit.candidate))
            passed = "The checks and the review have passed." if is_checked else "The review has passed. No check ran."
            return Ended("succeeded", passed, visit.node)
        if visit.candidate.is_empty:
            # There may be a concern all the same, if all of the work was left out.
            return _ask_about_concerns(state, visit) or end_with_nothing_to_land(state, visit)
        if not state.consent(visit.candidate):
            return end_without_consent(state, visit)
        return _ask_about_concerns(state, visit) or self.seal_and_deliver(state, visit)

    def seal_and_deliver(self, state: State, visit: Visit) -> Event:
        candidate = visit.candidate
        sealed = state.evidence.of(candidate).sealed
        if sealed is None and self.rebases >= MOST_REBASES:
            problem = f"{state.spec.target} has moved {self.rebases} times while the work was being checked against it."
            return moves.blocked(state, visit, "landing-blocked", problem)
        if sealed is None:
            return seal(state, visit)
        for check in evidence.required_checks(state, candidate):
            result = state.evidence.checked(check, candidate.tree)
            if result and not result.fresh:  # an earlier version ran it, beside the files of earlier steps
                return moves.start(state, visit, RunCheck(check, "evidence"))
        return moves.start(state, visit, self.delivery(state, visit, _receipt(state, candidate, sealed)))

    def delivery(self, state: State, visit: Visit, receipt: Receipt) -> Job:
        """Return the job that takes the sealed commit to the target."""
        return Land(receipt)


def seal(state: State, visit: Visit, onto: str | None = None) -> Event:
    """Start building the commit that would land. The hooks have the last word on its message."""
    hooks = state.evidence.checked(HOOKS, visit.candidate.tree)
    return moves.start(state, visit, Seal(onto, hooks.message if hooks else None))


def end_with_nothing_to_land(state: State, visit: Visit) -> Ended:
    return Ended("succeeded", f"Nothing needed to change, so nothing landed.{state.landing.left_behind}", visit.node)


def end_without_consent(state: State, visit: Visit) -> Ended:
    reason = f"The work is on gatewright/{state.spec.name}, and has not landed.{state.landing.left_behind}"
    return Ended("succeeded", reason, visit.node)


def end_unverified(state: State, visit: Visit, problem: str) -> Ended:
    """End a `verify` whose check cannot start. That says nothing against the work, and a landed run asks nothing."""
    return Ended("succeeded", f"{_landed(state)} It could not be verified: {problem}", visit.node)


def _landed(state: State) -> str:
    return f"Landed on {state.spec.destination} as {state.landing.history[-1].commit[:10]}."


def _may_go_back(state: State, visit: Visit) -> bool:
    """Return whether failing work goes back to its writer from a success stop.

    A graph that leads failing work to success has given it up. So the work goes back only if the graph could not have
    known of the failure.
    """
    if state.spec.is_review:
        return False
    is_in_a_program = state.spec.member is not None or state.lead is not None
    if is_in_a_program or state.landing.has_begun or state.evidence.voided_at:
        return True
    return bool(evidence.failed_checks(state, visit.candidate, evidence.extra_checks(state, visit.candidate)))


def _reopen(state: State, visit: Visit) -> Proposal:
    if state.landing.after_success == "verifying":
        return Reopened()
    since = f"as {state.landing.history[-1].commit[:10]}, and {state.spec.target} no longer passes"
    defects = evidence.defects(state, visit.candidate)
    return routing.send_back(state, visit, "failed", [Feedback(f"This work had landed, {since}"), *defects])


def _ask_about_concerns(state: State, visit: Visit) -> Event | None:
    """Ask about the concerns that no gate has shown, and that `accept` does not name."""
    unseen = [concerns.as_feedback(each, with_reason=True) for each in concerns.unseen(state, visit.candidate)]
    if not unseen:
        return None
    message = moves.explain("The work passes, but you should see this first.", unseen)
    return moves.ask(state, visit, "concern", message, ["accept", *moves.rework_option(state, visit)])


# The receipt


def _receipt(state: State, candidate: Candidate, commit: str) -> Receipt:
    known, graph, spent = state.evidence.of(candidate), state.shape.graph, state.ledger.spent
    consent = state.consent(candidate)
    assert consent
    passed = [state.evidence.checks[candidate.tree, check] for check in evidence.required_checks(state, candidate)]
    return Receipt(
        receipt=1,
        run=state.spec.name,
        graph=f"{graph.id}@{graph.version}",
        target=state.spec.target,
        commit=commit,
        tree=candidate.tree,
        parent=candidate.base,
        candidates=(candidate.commit, *known.rebased_from),
        checks=tuple(passed_check(state, step) for step in passed),
        reviews=tuple(_passed_review(step) for step in known.reviews.values() if step.verdict == "pass"),
        approved=consent,
        agents=tuple(_agent_costs(state)),
        usd=spent["usd"],
        estimated=state.is_estimated,
        tokens=int(spent["tokens"]),
        dispatches=int(spent["dispatches"]),
        keep=state.spec.config.keep,
        concerns=tuple(concerns.concerns_of(state, candidate)),
        batch=known.batch,
    )


def passed_check(state: State, step: Step) -> PassedCheck:
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    check, result = step.job.check, step.outcome
    return PassedCheck(
        command=check.command,
        tree=step.job.tree(step.candidate),
        flaky=result.flaky,
        name=evidence.name_of(state, check),
        tests=result.tests,
        proof=result.proof,
    )


def _passed_review(step: Step) -> PassedReview:
    assert isinstance(step.job, RunAgent)
    return PassedReview(node=step.label, candidate=step.candidate.commit, harness=step.job.harness, model=step.model)


def _agent_costs(state: State) -> Iterator[AgentCost]:
    alike = defaultdict(list)
    for step in state.ledger.steps.values():
        if isinstance(step.job, RunAgent) and step.spent["dispatches"]:
            role = state.shape.agents[step.node].role_name
            alike[role, step.job.harness, step.model].append(step.spent["usd"])
    for (role, harness, model), costs in alike.items():
        yield AgentCost(role=role, harness=harness, model=model, dispatches=len(costs), usd=round(sum(costs), 6))
