import copy
import subprocess
import sys

import pytest

from gatewright.graph.document import Predicate
from gatewright.graph.rules import check_rules
from gatewright.graph.schema import check_schema, to_graph
from tests.graph.documents import BAR, TEMPLATE, agent, chain, check, document, edge, group, loop, node


def messages(doc):
    return [issue.message for issue in check_schema(doc)]


def test_every_fault_is_reported_with_missing_keys_first():
    doc = document(version="3", grooph=1, nodes=[agent("build", brief=7), agent("critic", "critc")])
    del doc["loops"], doc["nodes"][1]["outputs"]
    assert [(issue.message.split(" should ")[0], issue.at, issue.remedy) for issue in check_schema(doc)] == [
        ("loops is missing; it", ("sample",), 'Add "loops".'),
        ("grooph", ("sample",), "Change it to an allowed value."),
        ("version", ("sample",), "Write it without quotes: 3."),
        ("nodes[0] (build): brief", ("build",), "Put it in quotes."),
        ("nodes[1] (critic): outputs is missing; it", ("critic",), 'Add "outputs".'),
        ("nodes[1] (critic): role", ("critic",), 'Did you mean "critic"?'),
    ]


@pytest.mark.parametrize(
    ("doc", "message"),
    [
        ([], "the document should be an object with"),
        (document(grooph=False), "grooph should be 0, not false"),
        (document(version=True), "version should be a whole number of 0 or more, not true"),
        (document(version=1.5), "version should be a whole number of 0 or more, not 1.5"),
        (document(target=None), 'target should be an object with "harness", not null'),
        (document(id="sample\n"), "id should be an id ("),
        (document(nodes=["build"]), 'nodes[0] should be an object, not "build"'),
        (document(layout={"Build": {"x": 0, "y": 0}}), "layout.Build is not allowed as a key, which should be an id"),
        (document(layout={"a": {"x": float("nan"), "y": 0}}), "layout.a.x should be a number, not nan"),
        (document(layout={"a": {"x": 10**400, "y": 0}}), "layout.a.x should be a number, not 1000"),
        (document(groups=[group("g", **{"with": {"0": 1}})]), "groups[0] (g): with.0 should be a string, not 1"),
        (document(groups=[group("g", **{"from": "x@0"})]), 'groups[0] (g): from should be "<id>@<version>"'),
        (chain(agent("a", effort=None)), 'nodes[0] (a): effort should be "high", "low", "max" or "medium", not null'),
        (chain(agent("a", outputs=[])), "nodes[0] (a): outputs should be a list that is not empty, not an empty list"),
        (chain(agent("a", allow=["web\n"])), "nodes[0] (a): allow[0] should be one line of text"),
        (chain(agent("a", {})), "nodes[0] (a): role.custom is missing; it should be a string"),
        (
            document(edges=[edge("a", "b", when="clean")]),
            'edges[0] (a-b): when should be "always", "fail", "pass" or an object with "verdict", not "clean"',
        ),
        (document(nodes=[{"kind": "agnet", "id": "a"}]), 'nodes[0] (a): kind should be "agent", "human-gate", "check"'),
        (document(nodes=[{"name": 1}]), "nodes[0].kind is missing"),
        (document(loops=[loop(stops=[{"kind": [], "n": 0}])]), 'loops[0] (fix): stops[0].kind should be "bar-passed"'),
        (document(gatewright={"x": 1}), "gatewright.x is not a known key"),
        (chain(agent("a", gatewright={"pass": {}})), "nodes[0] (a): gatewright.pass is not a known key"),
        (
            chain(check("a", gatewright={"pass": {"prints": "("}})),
            "nodes[0] (a): gatewright.pass.prints is not a regular expression: missing )",
        ),
    ],
)
def test_one_fault(doc, message):
    assert [text[: len(message)] for text in messages(doc)] == [message]


def test_misspelt_keys_are_pointed_out():
    misspelt = node("a", "human-gate", promt="Go?")
    missing, unknown = check_schema(chain(misspelt, check("b", gatewright={"pass": {"print": "ok"}})))
    assert missing.remedy == 'Did you mean "prompt" for "promt"?'
    assert unknown.remedy.startswith('Did you mean "prints"?')


def test_a_ceiling_hides_every_other_fault():
    assert messages({"nodes": [0] * 501, "edges": [0] * 2001}) == ["nodes has 501 items, and the format allows 500"]
    assert messages({"loops": [{"stops": [0] * 1001}] * 2}) == [
        "loops has 2002 stops in all, and the format allows 2000"
    ]


def test_whole_floats_are_integers_and_unknown_keys_are_ignored():
    doc = chain(check("a", gatewright={"pass": {"exit": [0, 1.0]}}, colour="red"), grooph=0.0, version=2.0)
    graph = to_graph(doc)
    assert check_schema(doc) == []
    assert repr(graph.version) == "2"
    assert graph.nodes[0].gatewright.passes == Predicate(exit=(0, 1))


def test_reading_a_stored_graph_does_not_load_the_validator():
    program = (
        f"import sys, gatewright.graph.schema as s; s.to_graph({document()}); print('jsonschema_rs' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def places(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(part, dict | list):
            yield from places(part)


@pytest.mark.parametrize("replacement", [None, True, -1, 1e30, "", "x", [], [[]], {}, {"kind": {}}])
def test_any_value_anywhere_is_either_explained_or_readable(replacement):
    doc = copy.deepcopy(document(template=TEMPLATE, loops=[loop(bar=BAR)], groups=[group("g", "build")]))
    doc["nodes"][0]["model"] = {"tier": "fast", "pin": {"codex": "m"}}
    doc["nodes"][1]["gatewright"] = {"pass": {"exit": [0], "prints": "ok"}}
    for holder, key in list(places(doc)):
        original, holder[key] = holder[key], replacement
        issues = check_schema(doc) or check_rules(doc, to_graph(doc), complete=True)
        assert all(issue.remedy for issue in issues)
        holder[key] = original
