"""What comes next at a gate or a stop node. Here the manager stands between the work and the target."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from gatewright.core import branches, checks, evidence, moves, routing
from gatewright.core.evidence import concern_as_feedback, concerns
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Step, Visit
from gatewright.core.tables import facts_of, manager
from gatewright.events.events import Ended, Event, Queued, Reopened
from gatewright.events.jobs import Candidate, Checked, Land, RunAgent, RunCheck
from gatewright.events.receipt import AgentCost, PassedCheck, PassedReview, Receipt
from gatewright.events.records import Arrival, Feedback, QuestionCode
from gatewright.forges import pull_request
from gatewright.graph.document import Gate, StopNode
from gatewright.programs import planning, queue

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
    return checks.explain_failures(state, visit) or moves.halt(visit, headline, defects)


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
    return checks.explain_failures(state, visit) or routing.send_back(state, visit, code, defects)


def _check(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    """Run every required check before the manager rules, unless the work is going back whatever they say."""
    candidate = visit.candidate
    if state.evidence_of(candidate).refused or evidence.flaws(candidate) or evidence.failed_reviews(state, candidate):
        return None
    return checks.gather(state, visit, evidence.required_checks(state, candidate, before))


def _review_again(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    if critics := evidence.missing_reviews(state, visit.candidate, before):
        # A pass comes straight back here. Any other verdict takes the critic's own edges.
        return routing.go(
            visit, "review-again", Arrival(critics[0], state.shape.ways_in(critics[0]), back_to=visit.node)
        )
    return None


def _land(state: State, visit: Visit) -> Proposal:
    candidate = visit.candidate
    if news := pull_request.follow(state, visit):
        return news
    left = pull_request.left_open(state)
    if queue.has_nothing_to_land(state, visit):
        # All of the work may have been left out.
        return ask_about_unseen(state, visit) or Ended(
            "succeeded", f"Nothing needed to change, so nothing landed.{left}", visit.node
        )
    if not state.consent(candidate):
        return Ended("succeeded", f"The work is on gatewright/{state.spec.name}, and has not landed.{left}", visit.node)
    if state.spec.member and not state.queued:
        return Queued(candidate)
    if question := ask_about_unseen(state, visit):
        return question
    if sealed := state.evidence_of(candidate).sealed:
        for check in evidence.required_checks(state, candidate):
            if (result := state.checked(check, candidate.tree)) and not result.fresh:
                return moves.start(state, visit, RunCheck(check, "evidence"))
        receipt = certify(state, candidate, sealed)
        job = pull_request.publication(state, state.trail, visit, receipt) if state.trail else Land(receipt)
        return moves.start(state, visit, job)
    if state.rebases >= REBASES:
        problem = f"{state.spec.target} has moved {state.rebases} times while the work was being checked against it."
        return moves.blocked(state, visit, "landing-blocked", problem)
    return checks.seal(state, visit)


# Draws up the receipt for a commit that is about to land.


def certify(state: State, candidate: Candidate, commit: str) -> Receipt:
    about_commit, graph, consent = state.evidence_of(candidate), state.shape.graph, state.consent(candidate)
    assert consent
    checks = [state.checks[candidate.tree, check] for check in evidence.required_checks(state, candidate)]
    return Receipt(
        receipt=1,
        run=state.spec.name,
        graph=f"{graph.id}@{graph.version}",
        target=state.spec.target,
        commit=commit,
        tree=candidate.tree,
        parent=candidate.base,
        candidates=(candidate.commit, *about_commit.rebased_from),
        checks=tuple(_passed_check(state, step) for step in checks),
        reviews=tuple(
            _review(step) for step in about_commit.reviews.values() if step.reply and step.reply.verdict == "pass"
        ),
        approved=consent,
        agents=tuple(_agents(state)),
        usd=state.spent["usd"],
        estimated=state.is_estimated,
        tokens=int(state.spent["tokens"]),
        dispatches=int(state.spent["dispatches"]),
        keep=state.spec.config.keep,
        concerns=tuple(evidence.concerns(state, candidate)),
    )


def for_part(program: Receipt, own: Receipt | None, run: str, commit: str, tree: str, parent: str) -> Receipt:
    """For one of the commits that a program lands. `own` is what its task landed with on the program's branch."""
    if run == program.run:
        return replace(program, parent=parent, program=program)
    if own and own.commit == commit:
        return replace(own, program=program)
    # It was replayed, or its receipt is lost, so nothing is known to have passed on its tree.
    unknown = replace(program, run=run, agents=(), usd=0, estimated=True, tokens=0, dispatches=0)
    return replace(
        own or unknown,
        target=program.target,
        commit=commit,
        tree=tree,
        parent=parent,
        candidates=(),
        checks=(),
        reviews=(),
        approved=program.approved,
        program=program,
        original=own and replace(own, program=None),
    )


def _passed_check(state: State, step: Step) -> PassedCheck:
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    check, tree = step.job.check, step.job.tree(step.candidate)
    return PassedCheck(command=check.command, tree=tree, flaky=step.outcome.flaky, name=evidence.name_of(state, check))


def _review(step: Step) -> PassedReview:
    assert isinstance(step.job, RunAgent)
    return PassedReview(node=step.label, candidate=step.candidate.commit, harness=step.job.harness, model=step.model)


def _agents(state: State) -> Iterator[AgentCost]:
    alike = defaultdict(list)
    for step in state.steps.values():
        if isinstance(step.job, RunAgent) and step.spent["dispatches"]:
            alike[state.shape.agents[step.node].role_name, step.job.harness, step.model].append(step.spent["usd"])
    for (role, harness, model), costs in alike.items():
        yield AgentCost(role=role, harness=harness, model=model, dispatches=len(costs), usd=round(sum(costs), 6))


# Concerns: facts about a candidate that a person should see before it lands.
#
# Honest work has them too, so a concern stops nothing and costs no round. Approving at a gate accepts those that the
# gate showed. Any other is a question just before the landing, unless `accept` names its code.


def ask_about_unseen(state: State, visit: Visit) -> Event | None:
    if state.spec.member:
        return None  # its program asks, once for all its tasks
    unseen = [
        each
        for each in concerns(state, visit.candidate)
        if each not in state.accepted and each.code not in state.spec.config.accept
    ]
    if not unseen:
        return None
    message = moves.explain("The work passes, but you should see this first.", [*map(concern_as_feedback, unseen)])
    return moves.ask(state, visit, "concern", message, ["accept", *moves.rework(state, visit)])
