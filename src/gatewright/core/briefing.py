"""What one dispatch of an agent is entitled to know. It never includes another agent's transcript."""

import shlex
from dataclasses import dataclass

from gatewright.core import evidence
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Repeated
from gatewright.events.jobs import Checked, RunAgent, RunCheck, SetAside, Worked
from gatewright.events.records import Feedback
from gatewright.graph import prose
from gatewright.graph.document import Agent, Bar, Contract, DiminishingReturns
from gatewright.graph.prose import contracts
from gatewright.programs import planning

MOST_PATHS = 20
PLACES = {"stash": "the stash {}", "branch": "the branch {}", "nested": "the nested repository {}"}


@dataclass(frozen=True, kw_only=True)
class Briefing:
    node: Agent
    item: str | None  # its share, if it is one of several copies
    material: list[str]  # its inputs and evidence, in the graph's words
    paths: list[str]  # what among them may be a file of the repository
    needed: list[str]  # those without which it must not start
    reports: dict[str, int]  # those that it may see, and the steps that wrote them
    earlier: set[str]  # those of them that were written before the latest change
    sees_diff: bool
    sees_graph: bool
    bars: list[Bar]
    feedback: list[Feedback]
    returned: bool
    notes: list[str]
    correction: Repeated | None
    interrupted: bool
    drafts: list[str]  # the reports that it had written by then
    own_reports: list[prose.Output]
    contracts: dict[str, Contract]
    granted: list[str]
    reserved: list[str]  # paths that other nodes own
    verdicts: tuple[str, ...]
    dead_ends: list[str]  # the verdicts for which the graph has no edge
    needs_verdict: bool
    spreads_to: list[str]  # nodes that run once for each item that it lists
    metric: str | None  # what it is to give a score for
    focus: Step | None  # its last review, if this one is only of the repair that followed
    persons_words: list[str]  # the goal and every note, in which nothing is hidden from it
    open_reports: list[str]  # those whose authors saw no more than it may


def brief(state: State, step: Step) -> Briefing:
    shape, visit = state.shape, state.visits[step.place]
    node = shape.agents[step.node]
    material = shape.material(node, visit.edges)
    feedback = _feedback(state, visit, material)
    bars = shape.bars(node.id) if node.is_critic else []
    reports = _visible_reports(state, visit, [*material, *(bar.acceptance for bar in bars)])
    has_work = not visit.candidate.is_empty or state.evidence_of(visit.candidate).writer is not None
    seen = {evidence.declared_name(name) for name in reports}
    said = {item.text for item in feedback}
    last = visit.attempt.outcome if visit.attempt else None
    cut_short = last if isinstance(last, Worked) and last.reply.ending != "finished" else None
    ends_passes = shape.loops_turned_by(shape.outgoing[node.id])
    metrics = [stop.metric for loop in ends_passes for stop in loop.stops if isinstance(stop, DiminishingReturns)]
    return Briefing(
        node=node,
        item=visit.items[0] if visit.copy else None,
        material=material,
        paths=[path for text in material if (path := prose.path_in(text) or text) not in seen],
        needed=[path for path in shape.required_evidence(visit.edges) if path not in seen],
        reports=reports,
        earlier={
            name for name, author in reports.items() if _tree_after(state, author) not in (None, step.candidate.tree)
        },
        sees_diff=(node.is_critic and has_work) or any(map(prose.means_diff, material)),
        sees_graph=any(map(prose.means_graph, material)),
        bars=bars,
        feedback=feedback,
        returned=visit.returned,
        notes=[note for note in state.notes if note not in said],
        correction=visit.correction,
        interrupted=bool(cut_short),
        drafts=list(cut_short.reports if cut_short else ()),
        own_reports=shape.reports(node),
        contracts=contracts(shape.graph, node),
        granted=list(state.granted),
        reserved=shape.reserved_from(node.id),
        verdicts=shape.verdicts(node),
        dead_ends=[v for v in ("pass", "fail") if node.is_critic and not shape.selected(node.id, v)],
        needs_verdict=shape.needs_verdict(node),
        spreads_to=[edge.to for edge in shape.outgoing[node.id] if shape.spreads(edge)],
        focus=evidence.review_to_follow_up(state, step),
        persons_words=[*([] if state.spec.is_repair else [state.spec.goal]), *state.notes],
        open_reports=[name for name, author in reports.items() if _saw_no_more(state, author, node)],
        metric=next(filter(None, metrics), "how close the work is to done") if metrics else None,
    )


def _saw_no_more(state: State, author: int, reader: Agent) -> bool:
    step = state.steps.get(author)
    agent = state.shape.agents.get(step.node) if step and isinstance(step.outcome, Worked) else None
    return agent is not None and state.spec.config.sees_all_of(reader, agent)


def _visible_reports(state: State, visit: Visit, material: list[str]) -> dict[str, int]:
    # Whoever sends work back is heard in full, whether or not an edge says so.
    senders = {item.step for item in visit.feedback} if visit.returned else set()
    # An edge that names no evidence hands on all that its source wrote, except to a critic.
    edges = [] if state.shape.agents[visit.node].is_critic else map(state.shape.edges.__getitem__, visit.edges)
    sources = {edge.source for edge in edges if not edge.evidence}
    senders |= {author for author in state.reports.values() if author and state.steps[author].node in sources}
    return {
        name: author
        for name, author in state.reports.items()
        if author in senders or any(prose.mentions(text, evidence.declared_name(name)) for text in material)
    }


def _tree_after(state: State, step_id: int) -> str | None:
    if not (step := state.steps.get(step_id)):
        return None
    made = step.outcome.candidate if isinstance(step.outcome, Worked) else None
    return (made or step.candidate).tree


def _feedback(state: State, visit: Visit, material: list[str]) -> list[Feedback]:
    checks = state.shape.commands_in(material)
    if any(map(prose.means_check_output, material)):
        checks += [*evidence.required_checks(state, visit.candidate), *state.shape.checks.values()]
    steps = filter(None, (state.checks.get((visit.candidate.tree, check)) for check in checks))
    told = [*visit.feedback, *evidence.flaws(visit.candidate), *(evidence.from_check(state, step) for step in steps)]
    if state.shape.edits(visit.node):
        told += left_out_feedback(state, visit)
    elif state.shape.agents[visit.node].is_critic:
        told += map(evidence.concern_as_feedback, evidence.concerns(state, visit.candidate))
    told += planning.progress(state, visit.node)
    if any(map(prose.means_run_notes, material)):
        told.append(
            Feedback("The run so far", "\n".join(filter(None, (_note(state, s) for s in state.steps.values()))))
        )
    return list({item.step or item.title: item for item in told}.values())


def _note(state: State, step: Step) -> str:
    match step.job, step.outcome:
        case _, Worked(reply):
            return f"Round {step.round + 1}, {step.node}: {reply.verdict or reply.ending}"
        case RunCheck(_, purpose), Checked() if purpose != "base":
            return f"Round {step.round + 1}, {step.node}: {evidence.from_check(state, step).title}"
    return ""


# Tells a writer of the work that it made and that is not in its candidate.


def left_out_feedback(state: State, visit: Visit) -> list[Feedback]:
    """Return what the writer's last dispatch set aside, and the files that are still ignored."""
    dispatches = (step for step in reversed(state.steps.values()) if isinstance(step.job, RunAgent))
    outcomes = (step.outcome for step in dispatches if step.place == visit.place and step.spent["dispatches"])
    last = next((outcome for outcome in outcomes if isinstance(outcome, Worked)), None)
    items = [*(last.set_aside if last else ()), visit.candidate.ignored]
    return [_advice(item) for item in items if item]


def place_of(item: SetAside) -> str:
    return PLACES[item.kind].format(item.name)


def _advice(item: SetAside) -> Feedback:
    paths = shlex.join(item.paths[:MOST_PATHS])
    more = f" ...and {len(item.paths) - MOST_PATHS} more" if len(item.paths) > MOST_PATHS else ""
    if item.kind == "ignored":
        text = (
            f"Git ignores these new files, so they will not land, and no check has them: {paths}{more}\n"
            "If the change needs one, add it with `git add -f PATH`, or correct the ignore rule. If not, delete it."
        )
        return Feedback("An ignore rule keeps files out of the change", text)
    text = (
        f"Only the files in the working directory are your change. That work is kept as commit {item.commit}, "
        f"and differs in: {paths}{more}\n"
        f"See it with `git show {item.commit}`, and take a file with `git checkout {item.commit} -- PATH`."
    )
    return Feedback(f"The work that you left in {place_of(item)} is not in the change", text)
