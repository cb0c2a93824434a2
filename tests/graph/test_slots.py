import pytest

from gatewright.errors import GatewrightError
from gatewright.graph.templates import fill_slots, instantiate, slots_in
from tests.graph.documents import TEMPLATE, agent, chain, document

DECLARING = TEMPLATE | {"summary": "{{task}}", "slots": [{"key": "spare", "ask": "?", "example": "x"}]}


def test_slots_are_found_in_values_outside_the_template_block():
    doc = document(goal="{{ b }} {{a}} {{b}} {{not one}} {{}}", template=DECLARING, extra={"{{key}}": ["{{c}}"]})
    assert slots_in(doc) == ["b", "a", "c"]


def test_filling_is_one_literal_pass_and_leaves_the_rest():
    doc = chain(agent("build", brief="{{ task }} in {{place}}"), goal="{{task}}", template=DECLARING)
    filled = fill_slots(doc, {"task": r"\1 {{spare}}", "spare": "unused"})
    assert filled["nodes"][0]["brief"] == r"\1 {{spare}} in {{place}}"
    assert filled["template"] == DECLARING
    assert doc["goal"] == "{{task}}"


def test_an_unknown_key_is_refused_with_a_suggestion():
    with pytest.raises(GatewrightError, match='no slot "test_command"') as refusal:
        fill_slots(document(goal="{{test-command}}", template=DECLARING), {"test_command": "make"})
    assert refusal.value.remedy == 'Did you mean "test-command"? Its slots are spare and test-command.'


def test_a_template_becomes_a_graph():
    lineage = {"pattern": "sample", "from": "sample@3"}
    assert instantiate(document(template=TEMPLATE, notes=[])) == document(version=1, lineage=lineage)
    assert instantiate(document(notes=[])) == document(notes=[])


def test_a_fragment_cannot_stand_alone():
    with pytest.raises(GatewrightError, match="sample is a fragment"):
        instantiate(document(template=TEMPLATE | {"kind": "fragment"}))
