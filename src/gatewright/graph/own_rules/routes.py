"""Rules about whether a run can start, and where each result takes it."""

import re
from collections.abc import Iterator

from gatewright.graph.document import Agent, Gate, Node, StopNode
from gatewright.graph.issues import Issue, error, warning
from gatewright.graph.own_rules.survey import Survey, is_dispatched, is_passed_through
from gatewright.graph.topology import cycles, entries, grouped
from gatewright.graph.wording import listed, shown

MEANT_TO_HALT = re.compile(r"(stop|halt|cancel|abort)\b", re.IGNORECASE)


def no_entry(survey: Survey) -> Iterator[Issue]:
    if survey.ignored.issuperset(entries(survey.graph)):
        remedy = "Add a node that only a loop's back edges lead into."
        yield error("GW_NO_ENTRY", "the graph has no node to start at", [survey.graph.id], remedy)


def check_no_command(survey: Survey) -> Iterator[Issue]:
    for node in survey.checks.values():
        if not (node.check.run or "").strip():
            remedy = "Give it one in check.run. If it takes judgment, make the node a critic."
            yield error("GW_CHECK_NO_COMMAND", f'check "{node.id}" has no command', [node.id], remedy)


def empty_cycle(survey: Survey) -> Iterator[Issue]:
    free = {name for name, node in survey.nodes.items() if is_passed_through(node)}
    for cycle in cycles(grouped((edge.source, edge.to) for edge in survey.graph.edges if edge.source in free)):
        yield error(
            "GW_EMPTY_CYCLE",
            f"the cycle through {listed(cycle)} does no work, since leads and merge nodes are only passed through",
            cycle,
            "Put an agent or a check on the cycle, or remove the edge that closes it.",
        )


def cap_no_max(survey: Survey) -> Iterator[Issue]:
    for policy in survey.graph.policies:
        most = policy.params.get("max")
        whole = isinstance(most, int | float) and not isinstance(most, bool) and most >= 1 and most == int(most)
        if policy.kind == "concurrency-cap" and not whole:
            yield error(
                "GW_CAP_NO_MAX",
                f'policy "{policy.id}" needs params.max, a whole number from 1',
                [policy.id],
                'Say how many steps may run at once: "params": {"max": 2}.',
            )


def result_no_edge(survey: Survey) -> Iterator[Issue]:
    is_fragment = survey.graph.template and survey.graph.template.kind == "fragment"
    remedy = 'Add the edge. If halting is what you mean, lead it to a stop node with "outcome": "halt".'
    for node in survey.nodes.values():
        routed = {edge.result for edge in survey.shape.outgoing[node.id]}
        if isinstance(node, StopNode) or node.id in survey.ignored or None in routed:
            continue
        if not routed and not is_fragment:
            yield warning("GW_RESULT_NO_EDGE", f'no edge leaves "{node.id}", so the run halts there', [node.id], remedy)
        elif routed and (lost := _unrouted(node, routed, survey)):
            message = f'no edge leaves "{node.id}" on {listed(map(shown, lost), "or")}, which halts the run'
            yield warning("GW_RESULT_NO_EDGE", message, [node.id], remedy)


def edge_never_taken(survey: Survey) -> Iterator[Issue]:
    for node in survey.nodes.values():
        if (results := survey.results(node)) is None:
            continue
        for edge in survey.shape.outgoing[node.id]:
            if not results:
                reason, remedy = f'the run ends at "{node.id}"', "Remove the edge, or start it at another node."
            elif edge.result not in (None, *results):
                reason = f'"{node.id}" never gives {shown(edge.result)}'
                remedy = f"Its results are {listed(map(shown, results))}. Use one of those, or remove the edge."
            else:
                continue
            yield warning("GW_EDGE_NEVER_TAKEN", f'edge "{edge.id}" is never taken: {reason}', [edge.id], remedy)


def no_fan_out(survey: Survey) -> Iterator[Issue]:
    listing = {name for name, node in survey.checks.items() if node.gatewright.items}
    for edge in survey.graph.edges:
        has_items = edge.source in listing or is_dispatched(survey.nodes[edge.source])
        if edge.concurrency and edge.concurrency.max > 1 and not has_items:
            yield warning(
                "GW_NO_FAN_OUT",
                f'edge "{edge.id}" runs "{edge.to}" only once, since "{edge.source}" lists no items',
                [edge.id],
                'Start it at an agent, or at a check with "gatewright": {"items": true}.',
            )
    for name in survey.checks:
        if name in listing and not any(edge.concurrency for edge in survey.shape.outgoing[name]):
            remedy = 'Give an edge that leaves it "concurrency": {"max": 4}.'
            yield warning("GW_NO_FAN_OUT", f'no edge fans out over the items of check "{name}"', [name], remedy)


def _unrouted(node: Node, routed: set[str | None], survey: Survey) -> list[str]:
    """The results, or a gate's answers, that the author is likely to have overlooked."""
    if isinstance(node, Gate):
        # Everyone expects a bare refusal to halt, and so does an answer that says it.
        options = survey.shape.options(node)
        offered = node.options or list(options)[:1]
        return [option for option in offered if options[option] not in routed and not MEANT_TO_HALT.match(option)]
    if isinstance(node, Agent) and not is_passed_through(node):
        # Labels of the author's own take the place of pass and fail.
        expected = ["pass", "fail"] if node.is_critic else ["pass"]
        has_labels = routed - {"pass", "fail", "invalid-evidence"}
        return [] if has_labels else [result for result in expected if result not in routed]
    return [result for result in survey.results(node) or () if result not in routed]
