"""These rules say what happens next at an agent's node: dispatch the agent, or act on how it ended."""

import math

from gatewright.core import checks, evidence, limits, loops, moves, old_failures, questions, reviews, routing, scope
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Event, Repeated
from gatewright.events.jobs import RunAgent, RunCheck, Wait, Worked
from gatewright.events.records import ABOUT_NODE, AGENT_ASKS, Arrival, Feedback
from gatewright.events.replies import Reply
from gatewright.graph.document import Agent

# How often the engine tries again by itself, within one visit, before it asks.
CRASH_RETRIES = 1
MALFORMED_RETRIES = 2
IDLE_RETRIES = 1
EVIDENCE_RETRIES = 1
MOST_WAITS = 12  # for a provider
LONGEST_WAIT = 1800  # seconds, unless the provider names a later time

SCOPE_ANSWERS = {"allow": "Those paths may now be changed.", "deny": "Those paths must stay as they are."}


def at_agent(state: State, visit: Visit, node: Agent) -> Proposal:
    if visit.settled or node.role == "lead":  # the engine does a lead's work itself
        return _hand_on(state, visit, "pass", [])
    if node.by == "person":
        return _ask_person(state, visit, node)
    if checks.has_only_failed_patches(state, visit):
        return routing.follow(state, visit, "fail", visit.feedback)  # nobody is paid to choose among none
    if visit.items and not visit.copy:
        return _split(visit)
    if visit.step is None:
        return _dispatch(state, visit, node)

    step, reply = visit.step, visit.step.reply
    assert reply
    if _may_have_lacked_a_host(reply):
        return checks.ask_about_refused_step(state, visit, node.id, reply.refused_hosts, reply.problem)
    match reply.ending:
        case "unavailable":
            return _ask_about_harness(state, visit, step, reply)
        case "limited" if reply.failure == "usage-limit":
            return _dispatch(state, visit, node)  # on a fallback harness, if there is one
        case "limited" | "offline":
            return _wait_for_provider(state, visit, reply.resets_at)
        case "crashed":
            return _after_crash(state, visit, node, reply)

    # It has finished. Each of these may have a reason not to take its result yet.
    if event := _hear_request(state, visit, reply):
        return event
    if event := _tell_of_work_left_out(state, visit, step):
        return event
    if event := _return_with_new_message(state, visit):
        return event
    if event := _settle_dispute(state, visit):
        return event
    if event := _refuse_unchanged_work(state, visit, reply):
        return event
    if event := _refuse_malformed_result(state, visit, node, step):
        return event
    return _take_result(state, visit, node, step)


# Before the agent runs


def _split(visit: Visit) -> Event:
    """Replace the visit with one copy for each of its items."""
    edges, feedback = tuple(visit.edges), tuple(visit.feedback)
    copies = [Arrival(visit.node, edges, feedback, copy=n, items=(item,)) for n, item in enumerate(visit.items, 1)]
    return routing.go(visit, "items", *copies)


def _dispatch(state: State, visit: Visit, node: Agent) -> Proposal:
    """Choose a harness, and start the agent on it if the limits allow."""
    config = state.spec.config
    first_choice = config.harness_of(node)
    if config.is_banned(first_choice):
        return _ask_for_replacement(state, visit, first_choice)
    able = [
        name for name in config.with_fallbacks(first_choice) if _conversation(state, visit, name) != NO_CONVERSATION
    ]
    if not able:
        return moves.halt(visit, f"{node.id} is to continue a conversation, and there is none on its harness.")
    limited = visit.limited if visit.step else {}
    harness = next((name for name in able if name not in limited), None)
    if harness is None:
        return _wait_for_provider(state, visit, min(filter(None, limited.values()), default=None))

    job = RunAgent(
        harness,
        estimate_usd=limits.estimate(state, node),
        budget_usd=limits.usd_left(state, node.id),
        continues=_conversation(state, visit, harness),
        resumes=_interrupted_conversation(visit, harness),
    )
    if bound := limits.shortfall(state, node.id, job):
        may_come_free = bool(state.ledger.running) and bound.left > 0  # it is only reserved for the steps in flight
        return None if may_come_free else loops.at_limit(state, visit, bound)
    if state.shape.test and old_failures.needs_base_first(state, visit):
        return moves.start(state, visit, RunCheck(state.shape.test, "base", may_recall=True))
    if old_failures.is_awaiting_base(state, visit):
        return None
    return _prerequisite(state, visit, node) or moves.start(state, visit, job)


def _prerequisite(state: State, visit: Visit, node: Agent) -> Proposal:
    """Return what has to happen before the agent is paid for, if anything."""
    if state.spec.is_review:  # there is no next round, so the person hears of everything in this one
        return checks.gather(state, visit, evidence.required_checks(state, visit.candidate))
    # Nobody is paid to review work that a hook or a named check turns down.
    if node.id in state.shape.required_reviews() and (checking := checks.enforce_extra_checks(state, visit)):
        return checking
    if node.irreversible and not visit.authorised:
        return _ask_before_irreversible(state, visit, node)
    whose_output_it_reads = state.shape.commands_in(state.shape.material(node, visit.edges))
    if step := checks.start_missing(state, visit, whose_output_it_reads):
        return step
    if not node.is_critic:
        return None
    return checks.gather(state, visit, state.shape.bar_checks(node.id)) or checks.explain_failures(state, visit)


NO_CONVERSATION = ""


def _conversation(state: State, visit: Visit, harness: str) -> str | None:
    """Return the conversation that a `shared` edge has the agent continue: the edge's source's, or else its own.

    None means that it starts a new one. `NO_CONVERSATION` means that it needs one, and this harness has none.
    """
    edges = (state.shape.edges[edge] for edge in visit.edges)
    sources = [edge.source for edge in edges if edge.isolation == "shared"]
    if not sources or visit.back_to or visit.afresh:
        return None
    agents, config = state.shape.agents, state.spec.config
    for step in filter(None, map(state.work.conversations.get, [*sources, visit.node])):
        assert isinstance(step.job, RunAgent) and step.reply
        if not config.sees_all_of(agents[visit.node], agents[step.node]):
            return None  # that conversation may hold files which are hidden from this agent
        if step.job.harness == harness:
            return step.reply.conversation
        if config.is_banned(step.job.harness):
            return None  # whoever approved the replacement knew that it has no memory
    return NO_CONVERSATION


def _interrupted_conversation(visit: Visit, harness: str) -> str | None:
    """Return the conversation of an attempt that was cut short. One that crashed is left, as it may be the cause."""
    step = visit.last_attempt
    if not (step and step.reply and isinstance(step.job, RunAgent)):
        return None
    if step.reply.ending in ("finished", "crashed") or step.job.harness != harness:
        return None
    return step.reply.conversation or step.job.resumes


def _ask_for_replacement(state: State, visit: Visit, harness: str) -> Event:
    config = state.spec.config
    message = (
        f"{visit.node} needs the harness {harness}, which is banned, and no replacement is approved.\n"
        f"To approve one: gatewright grant {state.spec.name} --replace {harness}=HARNESS"
    )
    others = [name for name in config.harnesses if not config.is_banned(name) and name not in questions.COMMON]
    return moves.ask(state, visit, "banned", message, others, subject=harness)


def _ask_before_irreversible(state: State, visit: Visit, node: Agent) -> Event:
    what = f"{node.id} does something that cannot be undone ({', '.join(node.irreversible)})."
    if not visit.last_attempt:
        return moves.ask(state, visit, "irreversible", f"{what} Nobody has said yes to it on this candidate.", ["run"])
    problem = visit.correction.problem if visit.correction else "It was interrupted."
    message = f"{what} Its last attempt may or may not have done it, so find out before you answer.\n{problem}"
    return moves.ask(state, visit, "irreversible", message, ["run", "done"])


def _ask_person(state: State, visit: Visit, node: Agent) -> Proposal:
    """Ask the person to do a node that is theirs, and take their answer as its result."""
    if answer := visit.answers.get(ABOUT_NODE):
        said = Feedback(f"The person answered {answer.option!r} at {node.id}", answer.note)
        return _apply_bar(state, visit, node, "pass" if answer.option == "done" else answer.option, [said])
    if node.is_critic and (step := checks.start_missing(state, visit, state.shape.bar_checks(node.id))):
        return step
    options = [label for label in state.shape.verdicts(node) if label != "invalid-evidence"]
    if not state.shape.needs_verdict(node):
        options = ["done", *(label for label in options if label != "pass")]
    lines = [f"{node.name} is yours to do. {node.brief}", *(f"Hand in: {output}" for output in node.outputs)]
    message = moves.explain("\n".join(lines), visit.feedback)
    return moves.ask(state, visit, "step", message, options, refusals=("fail",) if "fail" in options else ())


# When the agent has not finished


def _may_have_lacked_a_host(reply: Reply) -> bool:
    """Return whether a host that the sandbox refused could be why the dispatch failed."""
    if reply.ending == "offline" and reply.usage.turns:
        return False  # it has had answers, so it did reach its provider
    return bool(reply.refused_hosts) and reply.ending in ("offline", "unavailable", "crashed")


def _ask_about_harness(state: State, visit: Visit, step: Step, reply: Reply) -> Event:
    problem = f"{visit.node} could not start. {reply.problem}"
    if reply.failure == "forgotten":
        problem += (
            "\nA `shared` edge needs it. If the harness's own folder has moved since it was held, move that back. "
            "Or answer `afresh`, to go on without it."
        )
    options = ["afresh"] if isinstance(step.job, RunAgent) and step.job.continues else []
    return moves.blocked(state, visit, "failed", problem, *options)


def _wait_for_provider(state: State, visit: Visit, resets_at: float | None) -> Event:
    assert visit.step and visit.step.reply
    if visit.outages >= MOST_WAITS:
        message = (
            f"{visit.node} is still turned away by its provider after {MOST_WAITS} waits. {visit.step.reply.problem}"
        )
        return moves.blocked(state, visit, "failed", message)
    # The back-off also covers a reset time that has already passed.
    back_off = (1 if resets_at else 30) * 2**visit.outages
    return moves.start(state, visit, Wait(min(back_off, LONGEST_WAIT), resets_at))


def _after_crash(state: State, visit: Visit, node: Agent, reply: Reply) -> Event:
    retries = (state.shape.edges[edge].retry for edge in visit.edges)
    stated = [retry.max for retry in retries if retry]
    times = min(stated, default=moves.with_granted_repairs(state, CRASH_RETRIES))
    if again := moves.repeat(visit, "crashed", _unless_irreversible(node, times), reply.problem):
        return again
    attempts = visit.repeats["crashed"] + 1
    headline = f"{visit.node} failed {'once' if attempts == 1 else f'{attempts} times'}. {reply.problem}"
    message = moves.explain(headline, _summary_of(reply))
    return moves.ask(state, visit, "failed", message, ["retry", *moves.rework_option(state, visit)])


def _unless_irreversible(node: Agent, times: float) -> float:
    """Lift the cap for an irreversible step. Each attempt at one is asked for anyway."""
    return math.inf if node.irreversible else times


def _summary_of(reply: Reply) -> list[Feedback]:
    return [Feedback("Its reply", reply.summary)] if reply.summary else []


# When the agent has finished


def _hear_request(state: State, visit: Visit, reply: Reply) -> Event | None:
    """Put an agent's question, or its request for more scope, to the person. Only their answer grants anything."""
    if answer := visit.answers.get(AGENT_ASKS):
        if answer.option == "proceed":
            return None
        return _tell_answer(visit, reply, f"{SCOPE_ANSWERS.get(answer.option, '')} {answer.note}".strip())

    # Nobody is asked for what is allowed already, or twice for the same.
    barred = _barred_paths(state, visit, reply)
    if paths := scope.ungranted(state.spec, state.owner.granted, barred):
        reason = reply.question or reply.summary
        why = [Feedback("It says", reason)] if reason else []
        message = moves.explain(f"{visit.node} asks to change {', '.join(paths)}.", why)
        return moves.ask(state, visit, "scope", message, ["allow", "deny"], subject=AGENT_ASKS, paths=paths)
    if barred and visit.step and visit.step.opened < state.owner.granted_at:
        return _tell_answer(visit, reply, SCOPE_ANSWERS["allow"])  # it worked without knowing of the grant
    if reply.question:
        message = f"{visit.node} has a question.\n{reply.question}"
        options = ["reply", "proceed", *moves.rework_option(state, visit)]
        return moves.ask(state, visit, "question", message, options, subject=AGENT_ASKS)
    return None


def _tell_answer(visit: Visit, reply: Reply, said: str) -> Event:
    asked = reply.question or f"to change {', '.join(reply.scope)}"
    return Repeated(visit.node, "answered", f"You asked: {asked}\nThe person answered: {said}", visit.copy)


def _barred_paths(state: State, visit: Visit, reply: Reply) -> list[str]:
    """Return those of the paths that the agent asks for which it may not change, and has not been denied."""
    if not (reply.scope and state.shape.edits(visit.node)):
        return []
    barred = {*scope.out_of_scope(state.spec, reply.scope), *scope.not_owned(state.shape, visit.node, reply.scope)}
    return [path for path in reply.scope if path in barred - state.owner.denied]


def _tell_of_work_left_out(state: State, visit: Visit, step: Step) -> Event | None:
    """Give a writer one more dispatch in this round, if it has left something out and has not heard of that."""
    assert isinstance(step.outcome, Worked)
    before, now = step.candidate.ignored, visit.candidate.ignored
    is_newly_ignored = now is not None and not set(now.paths) <= set(before.paths if before else ())
    if state.shape.can_fix(visit.node) and (is_newly_ignored or step.outcome.set_aside):
        return moves.repeat(visit, "left-out", 1, "Some of its work is not in the change.")
    return None


def _return_with_new_message(state: State, visit: Visit) -> Event | None:
    """Take the work straight back to its landing, with its evidence and its approval, if only its message is new."""
    stop = state.evidence.of(visit.candidate).hook_refused_at
    has_same_files = visit.returned and visit.candidate == visit.on_arrival
    if stop and has_same_files and not state.owner.has_reworded and evidence.has_new_message_for_hooks(state, visit):
        return routing.go(visit, "new-message", Arrival(stop))
    return None


def _settle_dispute(state: State, visit: Visit) -> Event | None:
    """Put a finding that has been disputed twice to the person. If they uphold it, the writer gets to mend it."""
    if not reviews.for_the_person(state, visit):
        return None
    answer = visit.answers.get(reviews.DISPUTE)
    if answer is None:
        message = reviews.both_sides(state, visit)
        return moves.ask(state, visit, "disputed", message, ["overrule", "uphold"], subject=reviews.DISPUTE)
    if answer.option == "uphold":
        return Repeated(visit.node, "answered", "The person has upheld the findings that you disputed.", visit.copy)
    return None


def _refuse_unchanged_work(state: State, visit: Visit, reply: Reply) -> Event | None:
    if reviews.disputed(state, visit) and not evidence.failed_required_checks(state, visit.candidate):
        return None  # its answer is for the critic to hear
    if not evidence.has_handed_in_same_work(state, visit):
        return None
    if evidence.came_back_for_checks(state, visit) and old_failures.are_all_that_fails(state, visit.candidate):
        return None  # the owner will be asked about those
    problem = "The files are as they were when the work came back."
    if again := moves.repeat(visit, "idle", moves.with_granted_repairs(state, IDLE_RETRIES), problem):
        return again

    candidate = visit.candidate
    times = "twice" if visit.repeats["idle"] == 1 else f"{visit.repeats['idle'] + 1} times"
    headline = f"{visit.node} has {times} handed in work that had already come back."
    message = moves.explain(headline, [*visit.feedback, *_summary_of(reply)])
    if candidate.out_of_scope:
        return moves.ask(state, visit, "scope", message, ["retry", "allow"])
    if candidate.conflicts:
        return moves.ask(state, visit, "conflict", message, ["retry"])
    # `recheck` and `review` both let the work go on as it stands. They differ in which failures they set aside.
    if evidence.flaws(candidate):
        options = ["retry"]
    elif evidence.defects(state, candidate) and not evidence.failed_reviews(state, candidate):
        options = ["retry", "recheck"]
    else:
        options = ["retry", "recheck", "review"]
    return moves.ask(state, visit, "no-progress", message, options)


def _refuse_malformed_result(state: State, visit: Visit, node: Agent, step: Step) -> Event | None:
    problem = evidence.malformation(state, step)
    if not problem:
        return None
    times = _unless_irreversible(node, moves.with_granted_repairs(state, MALFORMED_RETRIES))
    if again := moves.repeat(visit, "malformed", times, problem):
        return again
    assert step.reply
    headline = f"{visit.node} keeps giving a result that cannot be used. {problem}"
    message = moves.explain(headline, _summary_of(step.reply))
    return moves.ask(state, visit, "malformed", message, ["retry", *moves.rework_option(state, visit)])


def _take_result(state: State, visit: Visit, node: Agent, step: Step) -> Proposal:
    """Send the work on by the agent's verdict. An agent that needs none has passed by finishing."""
    assert step.reply
    result = step.verdict if step.verdict and step.verdict in state.shape.verdicts(node) else "pass"
    has_edge = any(edge.result == result for edge in state.shape.outgoing[node.id])
    if result == "invalid-evidence" and not has_edge:
        if again := moves.repeat(visit, "invalid-evidence", EVIDENCE_RETRIES, step.reply.summary):
            return again
        result = "fail"
    # A writer's own account is never handed to those who judge it.
    is_writers_account = (node.edits or node.is_writer) and result == "pass"
    is_private = is_writers_account and not _goes_only_to_writers(state, node)
    return _apply_bar(state, visit, node, result, [] if is_private else [evidence.from_agent(step)])


def _goes_only_to_writers(state: State, writer: Agent) -> bool:
    edges = state.shape.selected(writer.id, "pass")
    return all(state.shape.edits(edge.to) for edge in edges) and not state.shape.loops_turned_by(edges)


def _apply_bar(state: State, visit: Visit, node: Agent, result: str, feedback: list[Feedback]) -> Proposal:
    """Hand the work on. A critic's pass becomes a fail if a command of its loop's bar has failed."""
    bar = state.shape.bar_checks(node.id) if node.is_critic else []
    failures = evidence.failures(state, visit.candidate, bar)
    if failures and result == "pass":
        result = "fail"
    return _hand_on(state, visit, result, feedback + failures)


def _hand_on(state: State, visit: Visit, result: str, feedback: list[Feedback]) -> Proposal:
    candidate = visit.candidate
    if state.shape.edits(visit.node) and (flaws := evidence.flaws(candidate)):
        return routing.send_back(state, visit, "conflict" if candidate.conflicts else "scope", flaws)

    # Hooks and formatters edit a writer's work while there is one copy of it, and not one for each critic.
    onward = {edge.to for edge in state.shape.selected(visit.node, result)}
    goes_to_review = state.shape.can_fix(visit.node) and not onward.isdisjoint(state.shape.required_reviews())
    if goes_to_review and (step := checks.gather(state, visit, evidence.extra_checks(state, candidate))):
        return step

    if visit.back_to and result == "pass":
        return routing.go(visit, "reviewed", Arrival(visit.back_to), result=result)
    items = visit.step.reply.items if visit.step and visit.step.reply else ()
    return routing.follow(state, visit, result, feedback, items)
