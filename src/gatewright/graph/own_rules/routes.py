"""Rules about whether a run can start, and where each result takes it."""

import re
from collections.abc import Iterator

from gatewright.graph.document import Gate, Node, StopNode
from gatewright.graph.issues import Issue, error, warning
from gatewright.graph.own_rules.survey import Survey, is_passed_through
from gatewright.graph.slots import SLOT
from gatewright.graph.topology import cycles, grouped
from gatewright.graph.wording import listed, shown

RESULTS = ("pass", "fail")
MEANT_TO_HALT = re.compile(r"(stop|halt|cancel|abort)\b", re.IGNORECASE)


def no_entry(survey: Survey) -> Iterator[Issue]:
    if not survey.shape.entries:
        remedy = "Add a node that only a loop's back edges lead into."
        yield error("GW_NO_ENTRY", "the graph has no node to start at", [survey.graph.id], remedy)


def halts_at_once(survey: Survey) -> Iterator[Issue]:
    for name in survey.shape.entries:
        if isinstance(survey.nodes[name], StopNode) and not survey.shape.is_success(name):
            message = f'nothing leads to the halting stop "{name}", so the run would start there and halt'
            yield error("GW_HALTS_AT_ONCE", message, [name], 'Lead an edge or a stop\'s "then" to it, or remove it.')


def check_no_command(survey: Survey) -> Iterator[Issue]:
    for node in survey.checks.values():
        if not (node.check.run or "").strip():
            remedy = "Give it one in check.run. If it takes judgment, make the node a critic."
            yield error("GW_CHECK_NO_COMMAND", f'check "{node.id}" has no command', [node.id], remedy)
        elif "\0" in (node.check.run or ""):
            message = f'check "{node.id}" has a null character in its command, which no shell accepts'
            yield error("GW_CHECK_NO_COMMAND", message, [node.id], r"Remove the \u0000.")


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
        if policy.kind == "concurrency-cap" and not _is_cap(policy.params.get("max", 0)):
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
        elif routed == {"fail"} and node.id in survey.agents.keys() - survey.critics and not is_passed_through(node):
            message = f'"{node.id}" can only answer "fail", since no other edge leaves it'
            yield warning("GW_RESULT_NO_EDGE", message, [node.id], 'Add an edge for "pass".')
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


def required_to_fail(survey: Survey) -> Iterator[Issue]:
    """A check that asks "is there more to do?" only routes, unless its `fail` edge leads to an agent in its loop."""
    for name in survey.checks:
        repeats = {result: {e.id in survey.back for e in survey.shape.selected(name, result)} for result in RESULTS}
        if repeats == {"pass": {True}, "fail": {False}} and survey.shape.is_required(name):
            yield warning(
                "GW_REQUIRED_TO_FAIL",
                f'the work goes on only when check "{name}" fails, yet it has to pass for the run to succeed',
                [name],
                "Lead its fail edge through a merge node, or out of its loops. Then it only chooses a way.",
            )


def no_fan_out(survey: Survey) -> Iterator[Issue]:
    listing = {name for name, node in survey.checks.items() if node.gatewright.items}
    for edge in survey.graph.edges:
        if not edge.concurrency or edge.concurrency.max == 1:
            continue
        if not survey.shape.spreads(edge):
            reason, remedy = "only an agent has copies", 'Remove "concurrency" from the edge.'
        elif edge.source not in listing and edge.source not in survey.shape.workers:
            reason = f'"{edge.source}" lists no items'
            remedy = 'Start it at an agent, or at a check with "gatewright": {"items": true}.'
        else:
            continue
        message = f'edge "{edge.id}" runs "{edge.to}" only once, since {reason}'
        yield warning("GW_NO_FAN_OUT", message, [edge.id], remedy)
    for name in survey.checks:
        if name in listing and not survey.shape.fans_out(name):
            remedy = 'Give an edge from it to an agent "concurrency": {"max": 4}.'
            yield warning("GW_NO_FAN_OUT", f'no edge fans out over the items of check "{name}"', [name], remedy)


def _is_cap(most: str | float | bool) -> bool:
    """A slot can only be filled with text."""
    if isinstance(most, str):
        return bool(re.fullmatch(r"[1-9][0-9]{0,8}", most) or SLOT.fullmatch(most))
    return not isinstance(most, bool) and most >= 1 and most == int(most)


def _unrouted(node: Node, routed: set[str | None], survey: Survey) -> list[str]:
    """The results, or a gate's answers, that the author is likely to have overlooked."""
    if isinstance(node, Gate):
        # Everyone expects a bare refusal to halt, and so does an answer that says it.
        options = survey.shape.options(node)
        offered = node.options or list(options)[:1]
        return [option for option in offered if options[option] not in routed and not MEANT_TO_HALT.match(option)]
    # Any other agent is offered only the results that its edges name.
    results = RESULTS if node.id in survey.critics else survey.results(node) or ()
    return [result for result in results if result not in routed]
