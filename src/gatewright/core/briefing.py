"""What one dispatch of an agent is entitled to know. It never includes another agent's transcript."""

from dataclasses import dataclass

from gatewright.core import evidence
from gatewright.core.events import Feedback, Repeated
from gatewright.core.state import State, Step
from gatewright.graph import prose
from gatewright.graph.document import Agent, Bar


@dataclass(frozen=True, kw_only=True)
class Briefing:
    node: Agent
    material: list[str]  # its inputs and evidence, in the graph's words
    paths: list[str]  # what among them may be a file of the repository
    reports: dict[str, int]  # those that it may see, and the steps that wrote them
    sees_diff: bool
    bars: list[Bar]
    feedback: list[Feedback]
    returned: bool
    notes: list[str]
    correction: Repeated | None
    interrupted: bool
    outputs: list[prose.Output]
    own_reports: list[prose.Output]
    verdicts: tuple[str, ...]
    needs_verdict: bool


def brief(state: State, step: Step) -> Briefing:
    shape, visit = state.shape, state.visits[step.node]
    node = shape.agents[step.node]
    material = shape.material(node, visit.arrival.edges)
    feedback = _feedback(state, step, material)
    # Whoever sends work back is heard in full, whether or not an edge says so.
    senders = {item.step for item in feedback} if visit.arrival.returned else set()
    reports = {
        name: author
        for name, author in state.reports.items()
        if author in senders or any(prose.mentions(text, name) for text in material)
    }
    said = {item.text for item in feedback}
    return Briefing(
        node=node,
        material=material,
        paths=[path for text in material if (path := prose.path_in(text) or text) not in reports],
        reports=reports,
        sees_diff=node.is_critic or any(map(prose.means_diff, material)),
        bars=[loop.bar for loop in shape.loops_of(node.id) if loop.bar and node.is_critic],
        feedback=feedback,
        returned=visit.arrival.returned,
        notes=[note for note in state.notes if note not in said],
        correction=visit.correction,
        interrupted=visit.interrupted,
        outputs=shape.outputs(node),
        own_reports=shape.reports(node),
        verdicts=shape.verdicts(node),
        needs_verdict=shape.needs_verdict(node),
    )


def _feedback(state: State, step: Step, material: list[str]) -> list[Feedback]:
    checks = state.shape.commands_in(material)
    if any(map(prose.means_check_output, material)):
        checks += state.shape.required_checks()
    results = [evidence.from_check(state, check) for check in checks if state.checked(check)]
    told = [*state.visits[step.node].arrival.feedback, *evidence.flaws(state.candidate), *results]
    return list({item.step or item.title: item for item in told}.values())
