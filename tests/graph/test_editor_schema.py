import json

import jsonschema_rs
import pytest

import gatewright
from gatewright.graph.schema import check_schema
from tests.graph.documents import agent, chain, check, document, node
from tests.support.shared import PROJECT, shared


def accepts(doc):
    return jsonschema_rs.is_valid(gatewright.graph_schema(), doc)


def test_the_published_schema_is_current():
    published = json.loads((PROJECT / "docs/graph.schema.json").read_text())
    assert published == gatewright.graph_schema(), "Run: gatewright patterns schema > docs/graph.schema.json"
    assert jsonschema_rs.meta.is_valid(published)


def test_it_accepts_every_pattern():
    names = [pattern.name for pattern in gatewright.list_patterns()]
    assert [name for name in names if not accepts(json.loads(gatewright.show_pattern(name)))] == []


@pytest.mark.parametrize(
    ("doc", "valid"),
    [
        (document(**{"$schema": "graph.schema.json", "mine": 1}), True),
        (chain(check("a", gatewright={"pass": {"exit": [0, 1], "at_most": 0}})), True),
        (chain(agent("a", {"custom": "poet"})), True),
        (chain(agent("a", "poet")), False),
        (chain(agent("a", gatewright={"harnes": "x"})), False),
        (chain(node("a", "check")), False),
        (document(goal=None), False),
        (document(layout={"Not An Id": {"x": 0, "y": 0}}), False),
        (document(nodes=[node("a", "stop")] * 501), False),
    ],
)
def test_it_agrees_with_validate(doc, valid):
    assert (accepts(doc), not check_schema(doc)) == (valid, valid)


def test_it_agrees_with_validate_on_the_public_documents():
    docs = {path.name: json.loads(path.read_text()) for path in shared("data/graphs").rglob("*.grooph.json")}
    assert [name for name, doc in docs.items() if not accepts(doc)] == ["wrong-version-and-no-nodes.grooph.json"]
