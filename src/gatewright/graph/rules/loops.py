"""These rules see that loops are cycles, and that something sensible ends them."""

from collections.abc import Iterator

from gatewright.graph.document import (
    Agent,
    BarPassed,
    Budget,
    CheckNode,
    DiminishingReturns,
    Edge,
    EvidenceInvalid,
    HumanStop,
    Loop,
    MaxIterations,
    Stop,
)
from gatewright.graph.rules.lookups import GraphIndex, GraphWithShape
from gatewright.graph.schema import Issue, error, issue, warning
from gatewright.graph.topology import cycles, grouped
from gatewright.text import listed

SHORT_LOOP = 5
GIVE_A_BAR = 'a bar whose "inspects" names a file, checklist, metric, artifact or URL'


def loop_back_edge(index: GraphIndex) -> Iterator[Issue]:
    targets = grouped((edge.source, edge.to) for edge in index.graph.edges)
    for loop in index.graph.loops:
        if not loop.back:
            yield issue(
                "E_LOOP_BACK_EDGE",
                f'loop "{loop.id}" has no back edge',
                [loop.id],
                'List the edge that starts another round in the loop\'s "back".',
            )
        members = set(loop.members)
        within = {name: members.intersection(targets.get(name, ())) for name in members}
        on_a_cycle = {name: i for i, cycle in enumerate(cycles(within)) for name in cycle}
        for edge in _back_edges(loop, index):
            subject = f'back edge "{edge.id}" of loop "{loop.id}"'
            if outside := sorted({edge.source, edge.to} - members):
                message = f"{subject} has an end outside the loop: {listed(outside)}"
                remedy = 'Add both ends to the loop\'s "members", or take the edge out of "back".'
            elif edge.to not in on_a_cycle or on_a_cycle[edge.to] != on_a_cycle.get(edge.source):
                message = (
                    f'{subject} closes no cycle: no path among the members leads from "{edge.to}" to "{edge.source}"'
                )
                remedy = 'Add the nodes between them to the loop\'s "members", or add the missing edge.'
            else:
                continue
            yield issue("E_LOOP_BACK_EDGE", message, [loop.id, edge.id], remedy)


def cycle_no_stop(index: GraphIndex) -> Iterator[Issue]:
    stopped = {edge for loop in index.graph.loops if loop.stops for edge in loop.back}
    steps = [(edge.source, edge.to) for edge in index.graph.edges if edge.id not in stopped]
    for cycle in cycles(grouped((source, to) for source, to in steps if source in index.nodes and to in index.nodes)):
        yield issue(
            "E_CYCLE_NO_STOP",
            f"nothing stops the cycle through {listed(cycle)}",
            cycle,
            'List its returning edge in the "back" of a loop that has a stop, such as max-iterations.',
        )


def judgment_loop_no_bar(index: GraphIndex) -> Iterator[Issue]:
    for loop in index.graph.loops:
        only_checks = all(isinstance(index.nodes.get(edge.source), CheckNode) for edge in _back_edges(loop, index))
        judged = loop.mode == "judgment" if loop.mode else not only_checks
        if judged and not _inspectable(loop, index):
            yield issue(
                "E_JUDGMENT_LOOP_NO_BAR",
                f'loop "{loop.id}" repeats on a judgment, but has no bar that says what to inspect',
                [loop.id],
                f"Give it {GIVE_A_BAR}.",
            )


def stop_not_inspectable(index: GraphIndex) -> Iterator[Issue]:
    for loop in index.graph.loops:
        if _stops_only_by(BarPassed, loop) and not _inspectable(loop, index):
            yield issue(
                "E_STOP_NOT_INSPECTABLE",
                f'loop "{loop.id}" stops only when its bar is passed, but has no bar that says what to inspect',
                [loop.id],
                f"Add a max-iterations or budget stop, or {GIVE_A_BAR}.",
            )


def long_loop_no_budget(index: GraphIndex) -> Iterator[Issue]:
    for loop in index.graph.loops:
        short = any(isinstance(stop, MaxIterations) and stop.n <= SHORT_LOOP for stop in loop.stops)
        if not short and not any(isinstance(stop, Budget) for stop in loop.stops):
            yield issue(
                "W_LONG_LOOP_NO_BUDGET",
                f'loop "{loop.id}" can run more than {SHORT_LOOP} times and has no budget',
                [loop.id],
                f"Add a budget stop, or a max-iterations stop with n of {SHORT_LOOP} or less.",
            )


def aspiration_as_acceptance(index: GraphIndex) -> Iterator[Issue]:
    for loop in index.graph.loops:
        aspiration = loop.bar.aspiration.lower().split() if loop.bar else []
        if loop.bar and aspiration and loop.bar.acceptance.lower().split() in ([], aspiration):
            yield issue(
                "W_ASPIRATION_AS_ACCEPTANCE",
                f'the bar of loop "{loop.id}" has no acceptance apart from its aspiration',
                [loop.id],
                'Put a condition that can really be met in "acceptance".',
            )


def only_max_iterations(index: GraphIndex) -> Iterator[Issue]:
    for loop in index.graph.loops:
        if _stops_only_by(MaxIterations, loop):
            yield issue(
                "W_ONLY_MAX_ITERATIONS",
                f'loop "{loop.id}" has no stop but max-iterations',
                [loop.id],
                "Add a budget, bar-passed or diminishing-returns stop.",
            )


def _back_edges(loop: Loop, index: GraphIndex) -> list[Edge]:
    return [index.edges[name] for name in loop.back if name in index.edges]


def _stops_only_by(kind: type, loop: Loop) -> bool:
    return {type(stop) for stop in loop.stops} == {kind}


def _inspectable(loop: Loop, index: GraphIndex) -> bool:
    if loop.bar is None:
        return False
    has_key = loop.bar.answer_key_from in index.nodes
    return any(has_key or evidence.kind != "answer-key" for evidence in loop.bar.inspects)


# Rules about a loop's stops: that each can be due, and that `then` does not start it all again


def then_unbounded(shaped: GraphWithShape) -> Iterator[Issue]:
    """Find a `then` that leads back into its own loop.

    As written, this starts the loop afresh for ever. A run would not: only an outer loop's round renews a limit.
    """
    on_a_cycle = {name: i for i, cycle in enumerate(cycles(grouped(_uncounted_steps(shaped)))) for name in cycle}
    for loop in shaped.graph.loops:
        for target in _jumps(loop):
            if target not in loop.members and on_a_cycle.get(target, -1) == on_a_cycle.get(_stops_of(loop)):
                yield error(
                    "GW_THEN_UNBOUNDED",
                    f'a stop of loop "{loop.id}" goes on at "{target}", which leads back into the loop without limit',
                    [loop.id, target],
                    "Put a human gate on the way back, or make it the back edge of an outer loop with a cap.",
                )


def then_repeats(shaped: GraphWithShape) -> Iterator[Issue]:
    for loop in shaped.graph.loops:
        for target in _jumps(loop):
            if target in loop.members:
                yield warning(
                    "GW_THEN_REPEATS",
                    f'a stop of loop "{loop.id}" jumps to its member "{target}", which a run does only once',
                    [loop.id, target],
                    'For a run that goes on unattended, have "then" name a node outside the loop.',
                )


def stop_never_due(shaped: GraphWithShape) -> Iterator[Issue]:
    for loop in shaped.graph.loops:
        # Of the stops that are due on one pass, the first in the list acts.
        turns = [(_earliest_pass(stop), index) for index, stop in enumerate(loop.stops)]
        caps = [turn for turn, stop in zip(turns, loop.stops, strict=True) if _ends(stop, loop)]
        cap = min(caps, default=None)
        judged = not shaped.critics.isdisjoint(loop.members)
        for turn, stop in zip(turns, loop.stops, strict=True):
            if isinstance(stop, BarPassed) and not loop.bar and not stop.then:
                reason, remedy = "the loop has no bar", "Give the loop a bar, or remove the stop."
            elif isinstance(stop, EvidenceInvalid) and not judged:
                reason, remedy = "no member is a critic", "Remove the stop."
            elif cap and turn > cap:
                reason, remedy = f"the cap of {cap[0]} comes first", "Lower its number, or raise the cap."
            else:
                continue
            message = f'the {stop.__struct_config__.tag} stop of loop "{loop.id}" is never due: {reason}'
            yield warning("GW_STOP_NEVER_DUE", message, [loop.id], remedy)


def _jumps(loop: Loop) -> list[str]:
    """Return where the loop's stops lead without asking anybody."""
    return list(dict.fromkeys(stop.then for stop in loop.stops if stop.then and not isinstance(stop, HumanStop)))


def _uncounted_steps(shaped: GraphWithShape) -> Iterator[tuple[str, str]]:
    """Yield the steps that cost no round and need no person."""
    people = {name for name, node in shaped.nodes.items() if isinstance(node, Agent) and node.by == "person"}
    people.update(shaped.gates)
    yield from ((edge.source, edge.to) for edge in shaped.forward if not edge.approval and edge.source not in people)
    for loop in shaped.graph.loops:
        yield from ((member, _stops_of(loop)) for member in loop.members)
        yield from ((_stops_of(loop), target) for target in _jumps(loop) if target not in loop.members)


def _stops_of(loop: Loop) -> str:
    """Return a place that stands for all of them, so that the steps are members plus stops, not members times stops."""
    return f"loop:{loop.id}"


def _ends(stop: Stop, loop: Loop) -> bool:
    return isinstance(stop, MaxIterations) and stop.then not in loop.members


def _earliest_pass(stop: Stop) -> int:
    match stop:
        case MaxIterations(n=passes) | HumanStop(every=passes) | EvidenceInvalid(rounds=passes):
            return passes
        case DiminishingReturns(rounds=rounds):
            return rounds + 1  # the first pass has none to be compared with
    return 0
