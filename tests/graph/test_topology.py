import random

from gatewright.graph.schema import to_graph
from gatewright.graph.topology import cycles, entries, reach
from tests.graph.documents import BUDGET, agent, document, loop


def test_entries_ignore_back_edges_and_jumps_within_a_loop():
    doc = document(loops=[loop(stops=[BUDGET | {"then": "build"}, BUDGET | {"then": "retro"}])])
    doc["nodes"] += [agent("retro"), agent("aside")]
    assert entries(to_graph(doc)) == ["build", "aside"]


def test_cycles_keep_the_given_order():
    successors = {"a": "bc", "b": "ad", "c": "c", "d": "ef", "e": "d"}
    assert cycles(successors) == [["a", "b"], ["c"], ["d", "e"]]


def test_a_long_ring_needs_no_recursion():
    ring = {str(i): [str((i + 1) % 5000)] for i in range(5000)}
    assert cycles(ring) == [list(ring)]


def test_cycles_are_the_sets_that_reach_each_other():
    for seed in range(200):
        draw = random.Random(seed)
        successors = {name: draw.sample("abcdefgh", draw.randrange(3)) for name in "abcdefg"}
        after = {name: reach(successors, successors.get(name, ())) for name in "abcdefgh"}
        mutual = {frozenset(other for other in after[name] if name in after[other]) for name in successors}
        assert set(map(frozenset, cycles(successors))) == mutual - {frozenset()}
