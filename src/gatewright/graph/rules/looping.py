"""Rules about loops: that they are cycles, and that something sensible ends them."""

from collections.abc import Iterator

from gatewright.graph.document import BarPassed, Budget, CheckNode, Edge, Loop, MaxIterations
from gatewright.graph.issues import Issue, issue
from gatewright.graph.rules.index import Index
from gatewright.graph.topology import cycles, grouped
from gatewright.graph.wording import listed

SHORT_LOOP = 5
GIVE_A_BAR = 'a bar whose "inspects" names a file, checklist, metric, artifact or URL'


def loop_back_edge(index: Index) -> Iterator[Issue]:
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


def cycle_no_stop(index: Index) -> Iterator[Issue]:
    stopped = {edge for loop in index.graph.loops if loop.stops for edge in loop.back}
    steps = [(edge.source, edge.to) for edge in index.graph.edges if edge.id not in stopped]
    for cycle in cycles(grouped((source, to) for source, to in steps if source in index.nodes and to in index.nodes)):
        yield issue(
            "E_CYCLE_NO_STOP",
            f"nothing stops the cycle through {listed(cycle)}",
            cycle,
            'List its returning edge in the "back" of a loop that has a stop, such as max-iterations.',
        )


def judgment_loop_no_bar(index: Index) -> Iterator[Issue]:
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


def stop_not_inspectable(index: Index) -> Iterator[Issue]:
    for loop in index.graph.loops:
        if _stops_only_by(BarPassed, loop) and not _inspectable(loop, index):
            yield issue(
                "E_STOP_NOT_INSPECTABLE",
                f'loop "{loop.id}" stops only when its bar is passed, but has no bar that says what to inspect',
                [loop.id],
                f"Add a max-iterations or budget stop, or {GIVE_A_BAR}.",
            )


def long_loop_no_budget(index: Index) -> Iterator[Issue]:
    for loop in index.graph.loops:
        short = any(isinstance(stop, MaxIterations) and stop.n <= SHORT_LOOP for stop in loop.stops)
        if not short and not any(isinstance(stop, Budget) for stop in loop.stops):
            yield issue(
                "W_LONG_LOOP_NO_BUDGET",
                f'loop "{loop.id}" can run more than {SHORT_LOOP} times and has no budget',
                [loop.id],
                f"Add a budget stop, or a max-iterations stop with n of {SHORT_LOOP} or less.",
            )


def aspiration_as_acceptance(index: Index) -> Iterator[Issue]:
    for loop in index.graph.loops:
        aspiration = loop.bar.aspiration.lower().split() if loop.bar else []
        if loop.bar and aspiration and loop.bar.acceptance.lower().split() in ([], aspiration):
            yield issue(
                "W_ASPIRATION_AS_ACCEPTANCE",
                f'the bar of loop "{loop.id}" has no acceptance apart from its aspiration',
                [loop.id],
                'Put a condition that can really be met in "acceptance".',
            )


def only_max_iterations(index: Index) -> Iterator[Issue]:
    for loop in index.graph.loops:
        if _stops_only_by(MaxIterations, loop):
            yield issue(
                "W_ONLY_MAX_ITERATIONS",
                f'loop "{loop.id}" has no stop but max-iterations',
                [loop.id],
                "Add a budget, bar-passed or diminishing-returns stop.",
            )


def _back_edges(loop: Loop, index: Index) -> list[Edge]:
    return [index.edges[name] for name in loop.back if name in index.edges]


def _stops_only_by(kind: type, loop: Loop) -> bool:
    return {type(stop) for stop in loop.stops} == {kind}


def _inspectable(loop: Loop, index: Index) -> bool:
    if loop.bar is None:
        return False
    has_key = loop.bar.answer_key_from in index.nodes
    return any(has_key or evidence.kind != "answer-key" for evidence in loop.bar.inspects)
