"""What comes next at a gate or a stop node. Here the manager stands between the work and the target."""

from gatewright.core import evidence, moves
from gatewright.core.events import Arrival, Ended, Event, Feedback, QuestionCode, Routed
from gatewright.core.facts import observe
from gatewright.core.jobs import HookRefused, Land, RunCheck, Seal
from gatewright.core.state import State, Visit
from gatewright.core.tables import manager
from gatewright.graph.document import Gate, StopNode

REBASES = 25  # within one landing: enough for a busy target, and an end to chasing one that never rests


def at_gate(state: State, visit: Visit, gate: Gate) -> Event:
    options = state.shape.options(gate)
    if answer := visit.answer:
        said = Feedback(f"The person answered {answer.option!r} at {gate.id}", answer.note)
        return moves.follow(state, visit, options[answer.option], [said])
    if gate.id in state.shape.landing_gates:
        match manager(observe(state, asking=False)):
            case "REJECT":
                return _reject(state, visit)
            case "VERIFY" if verification := _verify(state, visit, before=gate):
                return verification
    if gate.id in state.approvals:
        return moves.follow(state, visit, "pass")
    return moves.ask(state, visit, "gate", gate.prompt, list(options))


def at_stop(state: State, visit: Visit, stop: StopNode) -> Event:
    if stop.outcome == "halt":
        return Ended("halted", moves.explain(f"The graph halts at {stop.id}.", visit.arrival.feedback))
    match manager(observe(state, asking=False)):
        case "ACCEPT":
            return _land(state, visit)
        case "VERIFY":
            return _verify(state, visit) or Ended("halted", "No check, review or approval covers this change.")
        case "REJECT" if state.landing_begun:
            return _reject(state, visit)
    reason = moves.explain(f"The graph reached {stop.id}, but the work does not pass.", evidence.defects(state))
    return moves.check_base(state, visit) or Ended("halted", reason)


def _reject(state: State, visit: Visit) -> Event:
    code: QuestionCode = "landing-blocked" if state.landing_begun else "failed"
    return moves.check_base(state, visit) or moves.send_back(state, visit, code, evidence.defects(state))


def _verify(state: State, visit: Visit, before: Gate | None = None) -> Event | None:
    if checks := evidence.missing_checks(state, before):
        return moves.start(state, visit, RunCheck(checks[0], "evidence"))
    if critics := evidence.missing_reviews(state):
        # The work re-enters the graph at the critic, so that its verdict is routed like any other.
        return Routed(visit.node, "review-again", (Arrival(critics[0], state.shape.ways_in(critics[0])),))
    return None


def _land(state: State, visit: Visit) -> Event:
    if state.candidate.is_empty:
        return Ended("succeeded", "Nothing needed to change, so nothing landed.", visit.node)
    if not state.will_land:
        return Ended("succeeded", f"The work is on gatewright/{state.spec.name}, and has not landed.", visit.node)
    if visit.step and isinstance(refusal := visit.step.outcome, HookRefused):
        feedback = Feedback(f"The repository's {refusal.hook} hook refused the commit", refusal.output, visit.step.id)
        return moves.send_back(state, visit, "landing-blocked", [feedback])
    if state.sealed:
        return moves.start(state, visit, Land(state.sealed))
    if state.rebases >= REBASES:
        problem = f"{state.spec.target} has moved {state.rebases} times while the work was being checked against it."
        return moves.blocked(state, visit, "landing-blocked", problem)
    return moves.start(state, visit, Seal())
