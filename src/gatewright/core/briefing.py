"""A briefing lists what one dispatch of an agent is entitled to know. It never has another agent's transcript.

The core only names files and reports. The engine fetches them, and `harnesses/prompt.py` puts it all into words.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from gatewright.core import concerns, evidence, old_failures, reviews
from gatewright.core.reviews import FollowUp
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Repeated
from gatewright.events.jobs import Checked, RunCheck, SetAside, Worked
from gatewright.events.records import Feedback
from gatewright.events.replies import Finding
from gatewright.graph import prose
from gatewright.graph.document import Agent, Bar, Contract, DiminishingReturns

MOST_PATHS = 20  # that are named in advice about work which was left out
PLACES = {"stash": "the stash {}", "branch": "the branch {}", "nested": "the nested repository {}"}


@dataclass(frozen=True, kw_only=True)
class Briefing:
    node: Agent
    item: str | None  # its share of the work, if it is one of several copies

    # What it may look at.
    material: list[str]  # its inputs and evidence, in the graph's words
    paths: list[str]  # what among them may be a file of the repository
    needed: list[str]  # the files without which it must not start
    reports: dict[str, int]  # the reports that it may see, and the steps that wrote them
    earlier: set[str]  # those of them that were written before the latest change
    open_reports: list[str] = field(default_factory=list)  # those whose authors saw no more than it may
    sees_diff: bool
    sees_graph: bool
    bars: list[Bar]

    # Why it runs.
    feedback: list[Feedback]
    returned: bool  # a failure has sent the work back
    notes: list[str]  # the owner's
    persons_words: list[str] = field(default_factory=list)  # the goal and every note, in which nothing is masked
    correction: Repeated | None  # why its last attempt is being repeated
    interrupted: bool  # its last attempt was cut short
    drafts: list[str]  # the reports that it had written by then
    follow_up: FollowUp | None  # its last review, if this one is only of what has happened since
    overruled: list[Finding]  # by the owner
    has_findings_to_answer: bool
    summaries: list[str]  # its own, of earlier rounds
    landed: list[str]  # the commits in which this run has already landed work for its present goal

    # What it may change, and is to hand in.
    granted: list[str]  # patterns of paths that the owner has allowed
    reserved: list[str]  # paths that other nodes own
    own_reports: list[prose.Output]
    contracts: dict[str, Contract]
    verdicts: tuple[str, ...]
    dead_ends: list[str]  # the verdicts for which the graph has no edge
    needs_verdict: bool
    spreads_to: list[str]  # nodes that run once for each item that it lists
    metric: str | None  # what it is to give a score for


def brief(state: State, step: Step) -> Briefing:
    shape, visit = state.shape, state.work.visits[step.place]
    node = shape.agents[step.node]
    material = shape.material(node, visit.edges)
    feedback = _feedback(state, visit, material)
    bars = shape.bars(node.id) if node.is_critic else []
    reports = _visible_reports(state, visit, [*material, *(bar.acceptance for bar in bars)])
    report_names = {evidence.declared_name(name) for name in reports}
    paths = (prose.path_in(text) or text for text in material)
    has_work = not visit.candidate.is_empty or state.evidence.of(visit.candidate).writer is not None
    in_feedback = {item.text for item in feedback}
    last = visit.last_attempt.outcome if visit.last_attempt else None
    cut_short = last if isinstance(last, Worked) and last.reply.ending != "finished" else None
    goal = [] if state.spec.is_repair else [state.spec.goal]  # a repair's goal quotes a critic
    return Briefing(
        node=node,
        item=visit.items[0] if visit.copy else None,
        material=material,
        paths=[path for path in paths if path not in report_names],
        needed=[path for path in shape.required_evidence(visit.edges) if path not in report_names],
        reports=reports,
        earlier={name for name, author in reports.items() if _is_about_another_tree(state, author, step)},
        open_reports=[name for name, author in reports.items() if _saw_no_more(state, author, node)],
        sees_diff=(node.is_critic and has_work) or any(map(prose.means_diff, material)),
        sees_graph=any(map(prose.means_graph, material)),
        bars=bars,
        feedback=feedback,
        returned=visit.returned,
        notes=[note for note in state.owner.notes if note not in in_feedback],
        persons_words=[*goal, *state.owner.notes],
        correction=visit.correction,
        interrupted=cut_short is not None,
        drafts=list(cut_short.reports if cut_short else ()),
        follow_up=reviews.follow_up(state, step),
        overruled=list(state.owner.overruled),
        has_findings_to_answer=node.edits and bool(reviews.findings_at(state, visit)),
        summaries=reviews.own_summaries(state, step) if node.edits else [],
        landed=[each.commit for each in state.landing.history[state.work.landings_before_goal :]],
        granted=list(state.owner.granted),
        reserved=shape.reserved_from(node.id),
        own_reports=shape.reports(node),
        contracts=prose.contracts(shape.graph, node),
        verdicts=shape.verdicts(node),
        dead_ends=[each for each in ("pass", "fail") if node.is_critic and not shape.selected(node.id, each)],
        needs_verdict=shape.needs_verdict(node),
        spreads_to=[edge.to for edge in shape.outgoing[node.id] if shape.spreads(edge)],
        metric=_metric(state, node),
    )


def _metric(state: State, node: Agent) -> str | None:
    """Return what the node is to score, if it ends the passes of a loop that stops when the score stops rising."""
    turned = state.shape.loops_turned_by(state.shape.outgoing[node.id])
    metrics = [stop.metric for loop in turned for stop in loop.stops if isinstance(stop, DiminishingReturns)]
    return next(filter(None, metrics), "how close the work is to done") if metrics else None


# Reports


def _visible_reports(state: State, visit: Visit, material: list[str]) -> dict[str, int]:
    reports = state.evidence.reports
    # Whoever sends work back is heard in full, whether or not an edge says so.
    senders = {item.step for item in visit.feedback} if visit.returned else set()
    # An edge that names no evidence hands on all that its source wrote, except to a critic.
    if not state.shape.agents[visit.node].is_critic:
        edges = (state.shape.edges[edge] for edge in visit.edges)
        sources = {edge.source for edge in edges if not edge.evidence}
        senders |= {author for author in reports.values() if author and state.ledger.steps[author].node in sources}

    def is_named(report: str) -> bool:
        return any(prose.mentions(text, evidence.declared_name(report)) for text in material)

    return {name: author for name, author in reports.items() if author in senders or is_named(name)}


def _is_about_another_tree(state: State, author: int, reader: Step) -> bool:
    step = state.ledger.steps.get(author)
    if step is None:
        return False  # a person wrote it
    made = step.outcome.candidate if isinstance(step.outcome, Worked) else None
    return (made or step.candidate).tree != reader.candidate.tree


def _saw_no_more(state: State, author: int, reader: Agent) -> bool:
    step = state.ledger.steps.get(author)
    agent = state.shape.agents.get(step.node) if step and isinstance(step.outcome, Worked) else None
    return agent is not None and state.spec.config.sees_all_of(reader, agent)


# Feedback


def _feedback(state: State, visit: Visit, material: list[str]) -> list[Feedback]:
    candidate = visit.candidate
    checks = state.shape.commands_in(material)
    if any(map(prose.means_check_output, material)):
        checks += [*evidence.required_checks(state, candidate), *state.shape.checks.values()]
    steps = filter(None, (state.evidence.checks.get((candidate.tree, check)) for check in checks))
    told = [*visit.feedback, *evidence.flaws(candidate), *(evidence.from_check(state, step) for step in steps)]
    if state.shape.edits(visit.node):
        told += map(_advice_on_left_out, _work_left_out(state, visit))
        told += [*old_failures.on_base(state, candidate), *_concerns_for_writer(state, visit)]
    elif state.shape.agents[visit.node].is_critic:
        told += map(concerns.as_feedback, concerns.concerns_of(state, candidate))
    if state.lead:
        told += state.lead.feedback(state, visit.node)
    if any(map(prose.means_run_notes, material)):
        lines = (_line_about(state, step) for step in state.ledger.steps.values())
        told.append(Feedback("The run so far", "\n".join(filter(None, lines))))
    # Of several items from one step, or with one title and no step, the last is kept.
    return list({item.step or item.title: item for item in told}.values())


def _concerns_for_writer(state: State, visit: Visit) -> Iterator[Feedback]:
    """Yield the concerns that the work has so far. For work that is left out, the writer has advice instead."""
    has_hidden_tests = bool(evidence.hidden_from_writers(state))
    for concern in concerns.concerns_of(state, visit.candidate):
        if concern.code != "left-out":
            said = concerns.as_feedback(concern)
            yield Feedback(f"The owner will be shown this concern. {said.title}", "" if has_hidden_tests else said.text)


def _line_about(state: State, step: Step) -> str:
    match step.job, step.outcome:
        case _, Worked(reply):
            return f"Round {step.round + 1}, {step.node}: {reply.verdict or reply.ending}"
        case RunCheck(_, purpose), Checked() if purpose != "base":
            return f"Round {step.round + 1}, {step.node}: {evidence.from_check(state, step).title}"
    return ""


def _work_left_out(state: State, visit: Visit) -> list[SetAside]:
    """Return what the writer's last dispatch set aside, and the files that are still ignored."""
    here = (step for step in reversed(state.ledger.steps.values()) if step.place == visit.place)
    outcomes = (step.outcome for step in here if step.spent["dispatches"])
    last = next((outcome for outcome in outcomes if isinstance(outcome, Worked)), None)
    set_aside = list(last.set_aside) if last else []
    return [*set_aside, visit.candidate.ignored] if visit.candidate.ignored else set_aside


def place_of(work: SetAside) -> str:
    return PLACES[work.kind].format(work.name)


def _advice_on_left_out(work: SetAside) -> Feedback:
    paths = shlex.join(work.paths[:MOST_PATHS])
    if len(work.paths) > MOST_PATHS:
        paths += f" ...and {len(work.paths) - MOST_PATHS} more"
    if work.kind == "ignored":
        text = (
            f"Git ignores these new files, so they will not land, and no check has them: {paths}\n"
            "If the change needs one, add it with `git add -f PATH`, or correct the ignore rule. If not, delete it."
        )
        return Feedback("An ignore rule keeps files out of the change", text)
    text = (
        f"Only the files in the working directory are your change. That work is kept as commit {work.commit}, "
        f"and differs in: {paths}\n"
        f"See it with `git show {work.commit}`, and take a file with `git checkout {work.commit} -- PATH`."
    )
    return Feedback(f"The work that you left in {place_of(work)} is not in the change", text)
