"""These rules say what happens next at a gate, and what any work needs before a person or a target gets it.

A graph can be drawn so that failing work reaches its last gate, or its success stop. So neither trusts the way by which
the work came. Each runs the required checks that are missing, and asks the manager's table in `tables.py`.
"""

from gatewright.core import branches, checks, evidence, moves, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.core.tables import facts_of, manager
from gatewright.events.events import Event
from gatewright.events.jobs import Worked
from gatewright.events.records import ABOUT_NODE, Arrival, Feedback
from gatewright.graph.document import Gate


def at_gate(state: State, visit: Visit, gate: Gate) -> Proposal:
    options, refusals = state.shape.options(gate), state.shape.refusals(gate)
    if answer := visit.answers.get(ABOUT_NODE):
        said = Feedback(f"The person answered {answer.option!r} at {gate.id}", answer.note)
        return routing.follow(state, visit, options[answer.option], [said], refused=answer.option in refusals)
    if gate.id in state.shape.last_gates and branches.holds_all_the_work(state, visit):
        if step := run_required_checks(state, visit, before=gate):
            return step
        ruling = manager(facts_of(state, visit.candidate)).label
        if ruling == "REJECT":
            return reject(state, visit)
        if ruling == "VERIFY" and (review := get_missing_review(state, visit, before=gate)):
            return review
    return moves.ask(state, visit, "gate", _prompt(state, gate), list(options), refusals=refusals)


def _prompt(state: State, gate: Gate) -> str:
    """Return the gate's prompt, with a plan's tasks if approving is what starts them."""
    author = state.ledger.steps.get(state.evidence.reports.get(state.shape.plan or "", 0))
    outline = author.outcome.outline if author and isinstance(author.outcome, Worked) else ""
    if outline and state.shape.starts_tasks(gate):
        return f"{gate.prompt}\n\nThe tasks of {state.shape.plan}:\n{outline}"
    return gate.prompt


def run_required_checks(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    """Start the next required check, unless the work is going back whatever the checks say."""
    candidate = visit.candidate
    if state.evidence.of(candidate).refused or evidence.flaws(candidate) or evidence.failed_reviews(state, candidate):
        return None
    return checks.gather(state, visit, evidence.required_checks(state, candidate, before))


def get_missing_review(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    """Send the work to a required critic that has not seen it.

    A pass comes straight back here. Any other verdict takes the critic's own edges.
    """
    critics = evidence.missing_reviews(state, visit.candidate, before)
    if not critics:
        return None
    return routing.go(visit, "review-again", Arrival(critics[0], state.shape.ways_in(critics[0]), back_to=visit.node))


def reject(state: State, visit: Visit) -> Proposal:
    """Send failing work back to its writer, unless something outside the code explains the failure."""
    if explanation := checks.explain_failures(state, visit):
        return explanation
    code = "landing-blocked" if state.landing.has_begun else "failed"
    return routing.send_back(state, visit, code, evidence.defects(state, visit.candidate))
