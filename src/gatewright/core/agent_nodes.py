"""What comes next at an agent or a check: dispatch it, or draw the consequence of its result."""

import math

from gatewright.core import checks, evidence, limits, loops, moves, routing, scope
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Event, Repeated
from gatewright.events.jobs import RunAgent, RunCheck, Wait, Worked
from gatewright.events.records import AGENT_ASKS, Arrival, Feedback
from gatewright.events.replies import Reply
from gatewright.graph.document import Agent

# How often the engine tries again by itself, within one visit, before it asks.
CRASH_RETRIES = 1
BOUNCES = 2
IDLE_RETRIES = 1
EVIDENCE_RETRIES = 1
SAID = {"allow": "Those paths may now be changed.", "deny": "Those paths must stay as they are."}
MOST_WAITS = 12  # within one visit


def at_agent(state: State, visit: Visit, node: Agent) -> Proposal:
    if visit.settled or node.role == "lead":  # the engine is the lead
        return _hand_on(state, visit, "pass", [])
    if node.by == "person":
        return _ask_person(state, visit, node)
    if visit.items and not visit.copy:
        return _split(visit)
    if visit.step is None:
        return _dispatch(state, visit, node)
    reply = visit.step.reply
    assert reply
    if checks.may_have_stopped(reply):
        return checks.ask_about_refused_step(state, visit, node.id, reply.refused_hosts, reply.problem)
    match reply.ending:
        case "unavailable":
            afresh = ["afresh"] if isinstance(visit.step.job, RunAgent) and visit.step.job.continues else []
            return moves.blocked(state, visit, "failed", f"{node.id} could not start. {_why_not(reply)}", *afresh)
        case "limited" if reply.failure == "usage-limit":
            return _dispatch(state, visit, node)
        case "limited" | "offline":
            return wait(state, visit, reply.resets_at)
        case "crashed":
            return _crashed(state, visit, node, reply)
    if request := hear_request(state, visit, reply):
        return request
    if another_try := tell_at_once(state, visit, visit.step):
        return another_try
    if back_to_landing := _new_message(state, visit):
        return back_to_landing
    fault = _idle(state, visit, node, reply) or _malformed(state, visit, node, visit.step)
    return fault or _judge(state, visit, node, reply)


def _split(visit: Visit) -> Event:
    edges, feedback = tuple(visit.edges), tuple(visit.feedback)
    copies = [Arrival(visit.node, edges, feedback, copy=n, items=(item,)) for n, item in enumerate(visit.items, 1)]
    return routing.go(visit, "items", *copies)


def _dispatch(state: State, visit: Visit, node: Agent) -> Proposal:
    harness = state.spec.config.harness_of(node)
    if state.spec.config.is_banned(harness):
        return _ask_for_replacement(state, visit, harness)
    able = [name for name in state.spec.config.in_turn(harness) if _conversation(state, visit, name) != ""]
    if not able:
        return moves.halt(visit, f"{node.id} is to continue a conversation, and there is none on its harness.")
    limited = visit.limited if visit.step else {}
    if not (harness := next((name for name in able if name not in limited), "")):
        return wait(state, visit, min(filter(None, limited.values()), default=None))
    continues, resumes = _conversation(state, visit, harness), cut_short(visit, harness)
    job = RunAgent(harness, limits.estimate(state, node), limits.usd_left(state, node.id), continues, resumes)
    if bound := limits.shortfall(state, node.id, job):
        # What is reserved for the steps in flight may yet come free.
        return None if state.running and bound.left > 0 else loops.at_limit(state, visit, bound)
    # Nobody is paid to review work that a hook or a named check turns down.
    if node.id in state.shape.required_reviews() and (checking := checks.pass_extras(state, visit)):
        return checking
    if node.irreversible and not visit.authorised:
        return _ask_leave(state, visit, node)
    for check in state.shape.commands_in(state.shape.material(node, visit.edges)):
        if state.checked(check, visit.candidate.tree) is None:
            return moves.start(state, visit, RunCheck(check, "evidence"))
    if node.is_critic:
        bar = state.shape.bar_checks(node.id)
        if step := checks.gather(state, visit, bar) or checks.explain_failures(state, visit):
            return step
    return moves.start(state, visit, job)


def _conversation(state: State, visit: Visit, harness: str) -> str | None:
    """What a `shared` edge has it continue: its source's, or else its own. Empty if there is neither."""
    sources = [edge.source for edge in map(state.shape.edges.__getitem__, visit.edges) if edge.isolation == "shared"]
    if not sources or visit.back_to or visit.afresh:
        return None
    agents = state.shape.agents
    for step in filter(None, map(state.conversations.get, [*sources, visit.node])):
        assert isinstance(step.job, RunAgent) and step.reply
        if not state.spec.config.sees_all_of(agents[visit.node], agents[step.node]):
            return None  # that conversation may hold files which are hidden from this agent
        if step.job.harness == harness:
            return step.reply.conversation
        if state.spec.config.is_banned(step.job.harness):
            return None  # whoever approved the replacement knew that it has no memory
    return ""


def _ask_for_replacement(state: State, visit: Visit, harness: str) -> Event:
    config = state.spec.config
    message = (
        f"{visit.node} needs the harness {harness}, which is banned, and no replacement is approved.\n"
        f"To approve one: gatewright grant {state.spec.name} --replace {harness}=HARNESS"
    )
    others = [name for name in config.harnesses if not config.is_banned(name) and name != "cancel"]
    return moves.ask(state, visit, "banned", message, others, subject=harness)


def _ask_leave(state: State, visit: Visit, node: Agent) -> Event:
    what = f"{node.id} does something that cannot be undone ({', '.join(node.irreversible)})."
    if not visit.attempt:
        return moves.ask(state, visit, "irreversible", f"{what} Nobody has said yes to it on this candidate.", ["run"])
    problem = visit.correction.problem if visit.correction else "It was interrupted."
    message = f"{what} Its last attempt may or may not have done it, so find out before you answer.\n{problem}"
    return moves.ask(state, visit, "irreversible", message, ["run", "done"])


def _ask_person(state: State, visit: Visit, node: Agent) -> Proposal:
    if answer := visit.answers.get(""):
        said = Feedback(f"The person answered {answer.option!r} at {node.id}", answer.note)
        return _weigh(state, visit, node, "pass" if answer.option == "done" else answer.option, [said])
    for check in state.shape.bar_checks(node.id) if node.is_critic else ():
        if state.checked(check, visit.candidate.tree) is None:
            return moves.start(state, visit, RunCheck(check, "evidence"))
    labels = [label for label in state.shape.verdicts(node) if label != "invalid-evidence"]
    options = labels if state.shape.needs_verdict(node) else ["done", *(label for label in labels if label != "pass")]
    lines = [f"{node.name} is yours to do. {node.brief}", *(f"Hand in: {output}" for output in node.outputs)]
    message = moves.explain("\n".join(lines), visit.feedback)
    return moves.ask(state, visit, "step", message, options, refusals=tuple({"fail"}.intersection(options)))


def _why_not(reply: Reply) -> str:
    remedy = (
        "\nA `shared` edge needs it. If the harness's own folder has moved since it was held, move that back. "
        "Or answer `afresh`, to go on without it."
    )
    return reply.problem + (remedy if reply.failure == "forgotten" else "")


def _tries(node: Agent, times: float) -> float:
    """Each attempt at an irreversible step is asked for anyway, so no count leads to a second question."""
    return math.inf if node.irreversible else times


def _crashed(state: State, visit: Visit, node: Agent, reply: Reply) -> Event:
    stated = [edge.retry.max for edge in map(state.shape.edges.__getitem__, visit.edges) if edge.retry]
    times = min(stated, default=moves.patience(state, CRASH_RETRIES))
    if again := moves.repeat(visit, "crashed", _tries(node, times), reply.problem):
        return again
    attempts = visit.repeats["crashed"] + 1
    headline = f"{visit.node} failed {'once' if attempts == 1 else f'{attempts} times'}. {reply.problem}"
    message = moves.explain(headline, _last_words(reply))
    return moves.ask(state, visit, "failed", message, ["retry", *moves.rework(state, visit)])


def _new_message(state: State, visit: Visit) -> Event | None:
    """Take the work straight back to its landing, with its evidence and its approval, if only its message is new."""
    stop = state.evidence_of(visit.candidate).hook_refused_at
    if stop and visit.returned and visit.candidate == visit.found and evidence.has_new_message_for_hooks(state, visit):
        return routing.go(visit, "new-message", Arrival(stop))
    return None


def _idle(state: State, visit: Visit, node: Agent, reply: Reply) -> Event | None:
    candidate = visit.candidate
    if not evidence.is_idle(state, visit):
        return None
    problem = "The files are as they were when the work came back."
    if again := moves.repeat(visit, "idle", moves.patience(state, IDLE_RETRIES), problem):
        return again
    times = "twice" if visit.repeats["idle"] == 1 else f"{visit.repeats['idle'] + 1} times"
    headline = f"{node.id} has {times} handed in work that had already come back."
    message = moves.explain(headline, [*visit.feedback, *_last_words(reply)])
    if candidate.out_of_scope:
        return moves.ask(state, visit, "scope", message, ["retry", "allow"])
    if candidate.conflicts:
        return moves.ask(state, visit, "conflict", message, ["retry"])
    # Either lets the work go on as it stands. They differ in which of its failures they set aside.
    only_checks_failed = evidence.defects(state, candidate) and not evidence.failed_reviews(state, candidate)
    again_as_is = [] if evidence.flaws(candidate) else ["recheck"] if only_checks_failed else ["recheck", "review"]
    return moves.ask(state, visit, "no-progress", message, ["retry", *again_as_is])


def _malformed(state: State, visit: Visit, node: Agent, step: Step) -> Event | None:
    if not (problem := evidence.malformation(state, step)):
        return None
    if again := moves.repeat(visit, "malformed", _tries(node, moves.patience(state, BOUNCES)), problem):
        return again
    assert step.reply
    headline = f"{visit.node} keeps giving a result that cannot be used. {problem}"
    message = moves.explain(headline, _last_words(step.reply))
    return moves.ask(state, visit, "malformed", message, ["retry", *moves.rework(state, visit)])


def _judge(state: State, visit: Visit, node: Agent, reply: Reply) -> Proposal:
    assert visit.step
    result = reply.verdict if reply.verdict and reply.verdict in state.shape.verdicts(node) else "pass"
    if result == "invalid-evidence" and all(edge.result != result for edge in state.shape.outgoing[node.id]):
        if again := moves.repeat(visit, "invalid-evidence", EVIDENCE_RETRIES, reply.summary):
            return again
        result = "fail"
    is_private = (node.edits or node.is_writer) and result == "pass" and not _goes_to_colleagues(state, node)
    return _weigh(state, visit, node, result, [] if is_private else [evidence.from_agent(visit.step)])


def _goes_to_colleagues(state: State, writer: Agent) -> bool:
    """A writer's own account is never handed to those who judge it."""
    edges = state.shape.selected(writer.id, "pass")
    return all(state.shape.edits(edge.to) for edge in edges) and not state.shape.loops_turned_by(edges)


def _weigh(state: State, visit: Visit, node: Agent, result: str, feedback: list[Feedback]) -> Proposal:
    if node.is_critic and (failures := evidence.failures(state, visit.candidate, state.shape.bar_checks(node.id))):
        return _hand_on(state, visit, "fail" if result == "pass" else result, feedback + failures)
    return _hand_on(state, visit, result, feedback)


def _hand_on(state: State, visit: Visit, result: str, feedback: list[Feedback]) -> Proposal:
    if state.shape.edits(visit.node) and (flaws := evidence.flaws(visit.candidate)):
        return routing.send_back(state, visit, "conflict" if visit.candidate.conflicts else "scope", flaws)
    if step := _before_reviews(state, visit, result):
        return step
    if visit.back_to and result == "pass":
        return routing.go(visit, "reviewed", Arrival(visit.back_to), result=result)
    items = visit.step.reply.items if visit.step and visit.step.reply else ()
    return routing.follow(state, visit, result, feedback, items)


def _before_reviews(state: State, visit: Visit, result: str) -> Event | None:
    """Let hooks and formatters edit a writer's work while there is one copy of it, and not one for each critic."""
    onward = {edge.to for edge in state.shape.selected(visit.node, result)}
    if not state.shape.can_fix(visit.node) or onward.isdisjoint(state.shape.required_reviews()):
        return None
    return checks.gather(state, visit, evidence.extra_checks(state, visit.candidate))


def _last_words(reply: Reply) -> list[Feedback]:
    return [Feedback("Its reply", reply.summary)] if reply.summary else []


# An agent may ask a question, or for more scope. Only a person's answer grants anything.


def hear_request(state: State, visit: Visit, reply: Reply) -> Event | None:
    answer = visit.answers.get(AGENT_ASKS)
    if answer and answer.option == "proceed":
        return None
    if answer:
        return _tell(visit, reply, f"{SAID.get(answer.option, '')} {answer.note}".strip())
    barred = _barred(state, visit, reply)
    why = [Feedback("It says", text) for text in [reply.question or reply.summary] if text]
    # Nobody is asked for what is allowed already, or twice for the same.
    if paths := scope.ungranted(state.spec, state.granted, barred):
        message = moves.explain(f"{visit.node} asks to change {', '.join(paths)}.", why)
        return moves.ask(state, visit, "scope", message, ["allow", "deny"], subject=AGENT_ASKS, paths=paths)
    if barred and visit.step and visit.step.opened < state.granted_at:
        return _tell(visit, reply, SAID["allow"])  # it worked without knowing of the grant
    if reply.question:
        message = f"{visit.node} has a question.\n{reply.question}"
        options = ["reply", "proceed", *moves.rework(state, visit)]
        return moves.ask(state, visit, "question", message, options, subject=AGENT_ASKS)
    return None


def _tell(visit: Visit, reply: Reply, said: str) -> Event:
    asked = reply.question or f"to change {', '.join(reply.scope)}"
    return Repeated(visit.node, "answered", f"You asked: {asked}\nThe person answered: {said}", visit.copy)


def _barred(state: State, visit: Visit, reply: Reply) -> list[str]:
    if not (reply.scope and state.shape.edits(visit.node)):
        return []
    barred = {*scope.out_of_scope(state.spec, reply.scope), *scope.trespasses(state.shape, visit.node, reply.scope)}
    return [path for path in reply.scope if path in barred - state.denied]


# What follows a dispatch that was cut short through no fault of the agent's.


def wait(state: State, visit: Visit, resets_at: float | None) -> Event:
    assert visit.step and visit.step.reply
    if visit.outages >= MOST_WAITS:
        message = f"{visit.node} is still turned away after {MOST_WAITS} waits. {visit.step.reply.problem}"
        return moves.blocked(state, visit, "failed", message)
    # The back-off also covers a reset time that has already passed.
    back_off = (1 if resets_at else 30) * 2**visit.outages
    return moves.start(state, visit, Wait(min(back_off, 1800), resets_at))


def cut_short(visit: Visit, harness: str) -> str | None:
    """The conversation to resume. That of an agent which crashed may be what made it, so its retry starts anew."""
    step = visit.attempt
    if not (step and step.reply and isinstance(step.job, RunAgent)) or step.reply.ending in ("finished", "crashed"):
        return None
    return (step.reply.conversation or step.job.resumes) if step.job.harness == harness else None


def tell_at_once(state: State, visit: Visit, step: Step) -> Event | None:
    """Give the writer one more dispatch in this round, if its last has left something out that it has not heard of."""
    assert isinstance(step.outcome, Worked)
    before, now = step.candidate.ignored, visit.candidate.ignored
    is_newly_ignored = now is not None and not set(now.paths) <= set(before.paths if before else ())
    if not (state.shape.can_fix(visit.node) and (is_newly_ignored or step.outcome.set_aside)):
        return None
    return moves.repeat(visit, "left-out", 1, "Some of its work is not in the change.")
