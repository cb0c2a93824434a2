"""What comes next at an agent or a check: dispatch it, or draw the consequence of its result."""

from gatewright.core import evidence, limits, moves
from gatewright.core.events import Arrival, Event, Feedback, Routed
from gatewright.core.jobs import Checked, RunAgent, RunCheck, Wait
from gatewright.core.reply import Reply
from gatewright.core.state import State, Step, Visit
from gatewright.graph.document import Agent

# How often the engine tries again by itself, within one visit, before it asks.
CRASH_RETRIES = 1
BOUNCES = 2
IDLE_RETRIES = 1
EVIDENCE_RETRIES = 1
OUTAGES = 12


def at_check(state: State, visit: Visit) -> Event:
    check = state.shape.checks[visit.node]
    if visit.step is None:
        bound = limits.shortfall(state, visit.node)
        return moves.stop_at(state, visit, bound) if bound else moves.start(state, visit, RunCheck(check, "node"))
    result = visit.step.outcome
    assert isinstance(result, Checked)
    feedback = [evidence.from_check(state, check)]
    if result.passed:
        return moves.follow(state, visit, "pass", feedback)
    if result.code not in (0, 1) and not state.shape.is_required(visit.node):
        # grep exits 1 for "no" and 2 for "I could not look". Routing on the second would be a guess.
        return moves.blocked(state, visit, "failed", moves.explain(f"Check {visit.node} gave no answer.", feedback))
    return moves.check_base(state, visit) or moves.follow(state, visit, "fail", feedback)


def at_agent(state: State, visit: Visit, node: Agent) -> Event:
    if visit.edited:
        return _hand_on(state, visit, "pass", [])
    if visit.step is None:
        return _dispatch(state, visit, node)
    reply = visit.step.reply
    assert reply
    match reply.ending:
        case "unavailable":
            return moves.blocked(state, visit, "failed", f"{node.id} could not start. {reply.problem}")
        case "limited" | "offline":
            return _wait(state, visit, reply)
        case "crashed":
            return _crashed(state, visit, reply)
    return _idle(state, visit, node, reply) or _malformed(state, visit, visit.step) or _judge(state, visit, node, reply)


def harness_of(state: State, node: Agent) -> str:
    config = state.spec.config
    role = config.roles.get(node.role_name)
    harness = (role and role.harness) or config.harness
    assert harness, "a run does not start without one"
    return harness


def _dispatch(state: State, visit: Visit, node: Agent) -> Event:
    job = RunAgent(harness_of(state, node), limits.estimate(state, node), limits.usd_left(state, node.id))
    if bound := limits.shortfall(state, node.id, job):
        return moves.stop_at(state, visit, bound)
    for check in state.shape.commands_in(state.shape.material(node, visit.arrival.edges)):
        if state.checked(check) is None:
            return moves.start(state, visit, RunCheck(check, "evidence"))
    return moves.check_base(state, visit) or moves.start(state, visit, job)


def _wait(state: State, visit: Visit, reply: Reply) -> Event:
    if visit.outages >= OUTAGES:
        message = f"{visit.node} is still turned away after {OUTAGES} waits. {reply.problem}"
        return moves.blocked(state, visit, "failed", message)
    # The back-off also covers a reset time that has already passed.
    back_off = (1 if reply.resets_at else 30) * 2**visit.outages
    return moves.start(state, visit, Wait(min(back_off, 1800), reply.resets_at))


def _crashed(state: State, visit: Visit, reply: Reply) -> Event:
    stated = [edge.retry.max for edge in map(state.shape.edges.__getitem__, visit.arrival.edges) if edge.retry]
    if again := moves.repeat(visit, "crashed", min(stated, default=CRASH_RETRIES), reply.problem):
        return again
    attempts = visit.repeats["crashed"] + 1
    headline = f"{visit.node} failed {'once' if attempts == 1 else f'{attempts} times'}. {reply.problem}"
    return moves.ask(state, visit, "failed", moves.explain(headline, _last_words(reply)), ["retry"])


def _idle(state: State, visit: Visit, node: Agent, reply: Reply) -> Event | None:
    if not (node.edits and visit.arrival.returned and state.candidate == visit.found):
        return None
    if state.hook_refused_at and state.commit_message != visit.found_message:
        # A commit hook may have objected to the message alone. The tree keeps its evidence and its approval.
        return Routed(node.id, "new-message", (Arrival(state.hook_refused_at),))
    if again := moves.repeat(visit, "idle", IDLE_RETRIES, "The work was sent back, and nothing was changed."):
        return again
    message = moves.explain(f"{node.id} changed nothing, twice.", [*visit.arrival.feedback, *_last_words(reply)])
    if state.candidate.out_of_scope:
        return moves.ask(state, visit, "scope", message, ["retry", "allow"])
    options = ["retry"] if evidence.flaws(state.candidate) else ["retry", "recheck"]
    return moves.ask(state, visit, "no-progress", message, options)


def _malformed(state: State, visit: Visit, step: Step) -> Event | None:
    problem = evidence.malformation(state, step)
    if not problem:
        return None
    assert step.reply
    message = moves.explain(
        f"{visit.node} keeps giving a result that cannot be used. {problem}", _last_words(step.reply)
    )
    return moves.repeat(visit, "malformed", BOUNCES, problem) or moves.ask(
        state, visit, "malformed", message, ["retry"]
    )


def _judge(state: State, visit: Visit, node: Agent, reply: Reply) -> Event:
    assert visit.step
    result = reply.verdict if reply.verdict and reply.verdict in state.shape.verdicts(node) else "pass"
    if result == "invalid-evidence" and all(edge.result != result for edge in state.shape.outgoing[node.id]):
        if again := moves.repeat(visit, "invalid-evidence", EVIDENCE_RETRIES, reply.summary):
            return again
        result = "fail"
    # A writer's own account is never handed to those who judge it.
    feedback = [] if node.edits and result == "pass" else [evidence.from_agent(visit.step)]
    if node.is_critic and (failures := evidence.failures(state, state.shape.bar_checks(node.id))):
        feedback += failures
        result = "fail" if result == "pass" else result
    return _hand_on(state, visit, result, feedback)


def _hand_on(state: State, visit: Visit, result: str, feedback: list[Feedback]) -> Event:
    if state.shape.edits(visit.node) and (flaws := evidence.flaws(state.candidate)):
        return moves.send_back(state, visit, "landing-blocked" if state.candidate.conflicts else "scope", flaws)
    return moves.follow(state, visit, result, feedback)


def _last_words(reply: Reply) -> list[Feedback]:
    return [Feedback("Its reply", reply.summary)] if reply.summary else []
