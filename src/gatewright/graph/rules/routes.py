"""These rules are about whether a run can start, and where each result takes it."""

import re
from collections.abc import Collection, Iterator

from gatewright.graph.document import BarPassed, Gate, HumanStop, Node, StopNode
from gatewright.graph.rules.lookups import GraphWithShape, is_passed_through
from gatewright.graph.schema import Issue, error, warning
from gatewright.graph.templates import SLOT
from gatewright.graph.topology import cycles, grouped, reach
from gatewright.text import listed, shown

RESULTS = ("pass", "fail")
MEANT_TO_HALT = re.compile(r"(stop|halt|cancel|abort)\b", re.IGNORECASE)
PLAN_SUFFIXES = (".yaml", ".yml", ".json", ".toml")


def no_entry(shaped: GraphWithShape) -> Iterator[Issue]:
    if not shaped.shape.entries:
        remedy = "Add a node that only a loop's back edges lead into."
        yield error("GW_NO_ENTRY", "the graph has no node to start at", [shaped.graph.id], remedy)


def halts_at_once(shaped: GraphWithShape) -> Iterator[Issue]:
    for name in shaped.shape.entries:
        if isinstance(shaped.nodes[name], StopNode) and not shaped.shape.is_success(name):
            message = f'nothing leads to the halting stop "{name}", so the run would start there and halt'
            yield error("GW_HALTS_AT_ONCE", message, [name], 'Lead an edge or a stop\'s "then" to it, or remove it.')


def check_no_command(shaped: GraphWithShape) -> Iterator[Issue]:
    for node in shaped.checks.values():
        if not (node.check.run or "").strip():
            remedy = "Give it one in check.run. If it takes judgment, make the node a critic."
            yield error("GW_CHECK_NO_COMMAND", f'check "{node.id}" has no command', [node.id], remedy)
        elif "\0" in (node.check.run or ""):
            message = f'check "{node.id}" has a null character in its command, which no shell accepts'
            yield error("GW_CHECK_NO_COMMAND", message, [node.id], r"Remove the \u0000.")


def empty_cycle(shaped: GraphWithShape) -> Iterator[Issue]:
    free = {name for name, node in shaped.nodes.items() if is_passed_through(node)}
    for cycle in cycles(grouped((edge.source, edge.to) for edge in shaped.graph.edges if edge.source in free)):
        yield error(
            "GW_EMPTY_CYCLE",
            f"the cycle through {listed(cycle)} does no work, since leads and merge nodes are only passed through",
            cycle,
            "Put an agent or a check on the cycle, or remove the edge that closes it.",
        )


def cap_no_max(shaped: GraphWithShape) -> Iterator[Issue]:
    for policy in shaped.graph.policies:
        if policy.kind == "concurrency-cap" and not _is_cap(policy.params.get("max", 0)):
            yield error(
                "GW_CAP_NO_MAX",
                f'policy "{policy.id}" needs params.max, a whole number from 1',
                [policy.id],
                'Say how many steps may run at once: "params": {"max": 2}.',
            )


def result_no_edge(shaped: GraphWithShape) -> Iterator[Issue]:
    is_fragment = shaped.graph.template and shaped.graph.template.kind == "fragment"
    remedy = 'Add the edge. If halting is what you mean, lead it to a stop node with "outcome": "halt".'
    for node in shaped.nodes.values():
        routed = {edge.result for edge in shaped.shape.outgoing[node.id]}
        if isinstance(node, StopNode) or node.id in shaped.ignored or None in routed:
            continue
        if not routed and not is_fragment:
            yield warning("GW_RESULT_NO_EDGE", f'no edge leaves "{node.id}", so the run halts there', [node.id], remedy)
        elif routed == {"fail"} and node.id in shaped.agents.keys() - shaped.critics and not is_passed_through(node):
            message = f'"{node.id}" can only answer "fail", since no other edge leaves it'
            yield warning("GW_RESULT_NO_EDGE", message, [node.id], 'Add an edge for "pass".')
        elif routed and (lost := _unrouted(node, routed, shaped)):
            message = f'no edge leaves "{node.id}" on {listed(map(shown, lost), "or")}, which halts the run'
            yield warning("GW_RESULT_NO_EDGE", message, [node.id], remedy)


def edge_never_taken(shaped: GraphWithShape) -> Iterator[Issue]:
    for node in shaped.nodes.values():
        if (results := shaped.results(node)) is None:
            continue
        for edge in shaped.shape.outgoing[node.id]:
            if not results:
                reason, remedy = f'the run ends at "{node.id}"', "Remove the edge, or start it at another node."
            elif edge.result not in (None, *results):
                reason = f'"{node.id}" never gives {shown(edge.result)}'
                remedy = f"Its results are {listed(map(shown, results))}. Use one of those, or remove the edge."
            else:
                continue
            yield warning("GW_EDGE_NEVER_TAKEN", f'edge "{edge.id}" is never taken: {reason}', [edge.id], remedy)


def required_to_fail(shaped: GraphWithShape) -> Iterator[Issue]:
    """Find a required check that seems meant to fail.

    A check that asks "is there more to do?" only routes, unless its `fail` edge leads to an agent in its loop.
    """
    for name in shaped.checks:
        repeats = {result: {e.id in shaped.back for e in shaped.shape.selected(name, result)} for result in RESULTS}
        if repeats == {"pass": {True}, "fail": {False}} and shaped.shape.is_required(name):
            yield warning(
                "GW_REQUIRED_TO_FAIL",
                f'the work goes on only when check "{name}" fails, yet it has to pass for the run to succeed',
                [name],
                "Lead its fail edge through a merge node, or out of its loops. Then it only chooses a way.",
            )


def no_fan_out(shaped: GraphWithShape) -> Iterator[Issue]:
    listing = {name for name, node in shaped.checks.items() if node.gatewright.items}
    for edge in shaped.graph.edges:
        if not edge.concurrency or edge.concurrency.max == 1:
            continue
        if not shaped.shape.spreads(edge):
            reason, remedy = "only an agent has copies", 'Remove "concurrency" from the edge.'
        elif edge.source not in listing and edge.source not in shaped.shape.dispatched_agents:
            reason = f'"{edge.source}" lists no items'
            remedy = 'Start it at an agent, or at a check with "gatewright": {"items": true}.'
        else:
            continue
        message = f'edge "{edge.id}" runs "{edge.to}" only once, since {reason}'
        yield warning("GW_NO_FAN_OUT", message, [edge.id], remedy)
    for name in shaped.checks:
        if name in listing and not shaped.shape.fans_out(name):
            remedy = 'Give an edge from it to an agent "concurrency": {"max": 4}.'
            yield warning("GW_NO_FAN_OUT", f'no edge fans out over the items of check "{name}"', [name], remedy)


def _is_cap(most: str | float | bool) -> bool:
    """Return whether the value is a valid cap. A slot can only be filled with text."""
    if isinstance(most, str):
        return bool(re.fullmatch(r"[1-9][0-9]{0,8}", most) or SLOT.fullmatch(most))
    return not isinstance(most, bool) and most >= 1 and most == int(most)


def _unrouted(node: Node, routed: set[str | None], shaped: GraphWithShape) -> list[str]:
    """Return the results, or a gate's answers, that the author is likely to have overlooked."""
    if isinstance(node, Gate):
        # Everyone expects a bare refusal to halt, and so does an answer that says it.
        options = shaped.shape.options(node)
        offered = node.options or list(options)[:1]
        return [option for option in offered if options[option] not in routed and not MEANT_TO_HALT.match(option)]
    # Any other agent is offered only the results that its edges name.
    results = RESULTS if node.id in shaped.critics else shaped.results(node) or ()
    return [result for result in results if result not in routed]


# Rules about ways to a success stop on which nothing looks at the work


def limit_to_success(shaped: GraphWithShape) -> Iterator[Issue]:
    succeeding = _succeeding(shaped, avoiding={*shaped.checks, *shaped.critics, *shaped.gates})
    for loop in shaped.graph.loops:
        limits = (stop for stop in loop.stops if not isinstance(stop, BarPassed | HumanStop))
        for target in dict.fromkeys(stop.then for stop in limits if stop.then and stop.then in succeeding):
            yield warning(
                "GW_LIMIT_TO_SUCCESS",
                f'when loop "{loop.id}" runs out, "{target}" leads to success although the work has not passed',
                [loop.id, target],
                "Lead that way to a halting stop or a gate. Now only a required check or review can halt it.",
            )


def unchecked_success(shaped: GraphWithShape) -> Iterator[Issue]:
    succeeding = _succeeding(shaped, avoiding={*shaped.checks, *shaped.critics})
    # A program's tasks have each been checked already.
    writers = [name for name, agent in shaped.agents.items() if agent.edits and not agent.runs_tasks]
    if editors := [name for name in writers if name in succeeding]:
        yield warning(
            "GW_UNCHECKED_SUCCESS",
            f"the edits of {listed(editors)} can reach success past no check or critic",
            editors,
            "Put a check or a critic after the last step that edits.",
        )


def _succeeding(shaped: GraphWithShape, *, avoiding: Collection[str]) -> Collection[str]:
    """Return the nodes from which a success stop can be reached."""
    ends = filter(shaped.shape.is_success, shaped.nodes)
    return reach(grouped((edge.to, edge.source) for edge in shaped.graph.edges if edge.source not in avoiding), ends)


# Rules about the node that runs a program's tasks
#
# E_SECOND_LEAD already keeps a graph to one.


def tasks_not_lead(shaped: GraphWithShape) -> Iterator[Issue]:
    for name, agent in shaped.agents.items():
        if agent.gatewright.tasks and not agent.runs_tasks:
            message = f'"{name}" is to run tasks, which only the lead can do'
            yield error("GW_TASKS_NOT_LEAD", message, [name], 'Give it the role "lead", or remove gatewright.tasks.')


def tasks_no_plan(shaped: GraphWithShape) -> Iterator[Issue]:
    shape = shaped.shape
    if not (shape.lead and shape.plan):
        return
    ways = [*((edge.source, edge.to) for edge in shaped.graph.edges), *shape.jumps]
    unplanned = reach(grouped(way for way in ways if way[0] not in shape.planners), shape.entries)
    if not shape.plan.lower().endswith(PLAN_SUFFIXES):
        problem, remedy = "is not named as a plan is", f"End its name in {listed(PLAN_SUFFIXES, 'or')}."
    elif shape.lead.id in unplanned:
        problem = "nobody has to write before it"
        remedy = f'Put {shown(shape.plan)} in the "outputs" of an agent without edit-files, on every way to that node.'
    else:
        return
    message = f'"{shape.lead.id}" takes its tasks from {shown(shape.plan)}, which {problem}'
    yield error("GW_TASKS_NO_PLAN", message, [shape.lead.id], remedy)
