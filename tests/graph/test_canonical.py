import json

from gatewright.graph.canonical import canonical
from tests.graph.documents import agent, check, document, loop
from tests.support.shared import shared


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


def ordered(**fields):
    return json.loads(canonical(backwards(document(**fields))))


def test_the_text_is_indented_unescaped_and_ends_in_one_newline():
    text = canonical({"loops": [], "edges": [], "nodes": [], "version": 1.0, "name": "Café", "id": "a", "grooph": 0})
    assert text == (
        '{\n  "grooph": 0,\n  "id": "a",\n  "name": "Café",\n  "version": 1,\n'
        '  "nodes": [],\n  "edges": [],\n  "loops": []\n}\n'
    )


def test_known_keys_follow_the_format():
    stop = {"then": "done", "n": 2, "kind": "max-iterations"}
    graph = ordered(nodes=[agent("build", coupled=True, by="agent")], loops=[loop(stops=[stop])])
    assert list(graph["nodes"][0]) == ["id", "kind", "name", "coupled", "by", "role", "brief", "outputs", "allow"]
    assert list(graph["edges"][1]) == ["id", "from", "to", "when"]
    assert list(graph["loops"][0]["stops"][0]) == ["kind", "n", "then"]


def test_unknown_keys_and_our_own_come_last_and_sorted():
    settings = {"pass": {"at_least": 1, "exit": 0}}
    graph = ordered(alpha={"id": 1, "kind": 2, "b": 3}, zeta=1, layout={}, nodes=[check("t", gatewright=settings)])
    assert list(graph)[-3:] == ["layout", "alpha", "zeta"]
    assert list(graph["alpha"]) == ["b", "id", "kind"]
    assert list(graph["nodes"][0]) == ["id", "kind", "name", "check", "gatewright"]
    assert list(graph["nodes"][0]["gatewright"]["pass"]) == ["at_least", "exit"]


def test_maps_and_patches_are_sorted_and_lists_are_not():
    note = {"id": "n", "run": "r", "at": "graph", "proposal": {"summary": "", "patch": [{"a": None, "b": 1}, 3, 2]}}
    graph = ordered(layout={"a": {"x": 1, "y": 2, "w": 3}, "b": {"x": 0, "y": 0}}, notes=[note])
    assert list(graph["layout"]) == ["a", "b"]
    assert list(graph["layout"]["a"]) == ["x", "y", "w"]
    assert json.dumps(graph["notes"][0]["proposal"]["patch"]) == '[{"a": null, "b": 1}, 3, 2]'


def test_public_patterns_come_back_from_any_order_as_they_were_published():
    for path in shared("data/graphs/patterns").iterdir():
        text = path.read_text(encoding="utf-8")
        assert canonical(backwards(json.loads(text))) == text, path.name
