from copy import deepcopy
from pathlib import Path

import pytest

from gatewright import GatewrightError
from gatewright.graph.templates import insert
from gatewright.graph.topology import entries
from gatewright.inputs.graph_file import GraphSurroundings, examine
from tests.graph.documents import TEMPLATE, agent, chain, check, document, edge, node
from tests.support.graphs import command, gate, graph

SLOT = {"key": "lint", "ask": "Which command?", "example": "make lint"}
LINT = chain(command("lint", "{{lint}}"), id="linting", template=TEMPLATE | {"kind": "fragment", "slots": [SLOT]})


def inserted(fragment, host, values=None, **options):
    before = deepcopy([fragment, host])
    made = insert(fragment, host, values=values or {}, **options)
    assert [fragment, host] == before
    assert [issue for issue in examine(made, GraphSurroundings(Path())).issues if issue.severity == "error"] == []
    return made


def ids(parts):
    return [part["id"] for part in parts]


def links(doc):
    return {f"{each['from']} {each['to']}" for each in doc["edges"]}


def test_ids_that_clash_get_a_suffix_wherever_they_are_used():
    fragment = document(policies=[{"id": "cap", "kind": "no-self-grading", "scope": "loop:fix"}])
    made = inserted(fragment, document())
    assert ids(made["nodes"]) == ["build", "test", "done", "build-2", "test-2", "done-2"]
    assert (made["loops"][1]["members"], made["loops"][1]["back"]) == (["build-2", "test-2"], ["test-build-2"])
    assert made["policies"][0]["scope"] == "loop:fix-2"


def test_a_suffix_does_not_take_another_id_of_the_fragment():
    made = inserted(chain(check("test"), check("test-2")), document())
    assert "test-3 test-2" in links(made)


def test_a_policy_that_the_host_has_is_skipped():
    had, new = ({"id": kind, "kind": kind, "scope": "graph"} for kind in ("no-self-grading", "critic-isolation"))
    made = inserted(document(policies=[had | {"id": "other"}, new]), document(policies=[had]))
    assert made["policies"] == [had, new]


def test_a_prefix_makes_a_subgrooph():
    made = inserted(LINT, document(), {"lint": "ruff check"}, prefix="style")
    assert made["nodes"][3]["check"]["run"] == "ruff check"
    (group,) = made["groups"]
    assert (group["id"], group["members"]) == ("style", ["style-lint", "style-done"])
    assert (group["from"], group["with"]) == ("linting@3", {"lint": "ruff check"})


def test_a_template_goes_on_to_ask_for_open_slots():
    assert inserted(LINT, document(template=TEMPLATE))["template"]["slots"] == [SLOT]
    assert inserted(LINT, document(template=TEMPLATE), {"lint": "true"})["template"] == TEMPLATE


def test_splicing_keeps_the_condition_and_the_evidence():
    host = document()
    host["edges"][2]["evidence"] = ["the diff"]
    made = inserted(LINT, host, at="test-done")
    assert ids(made["nodes"]) == ["build", "test", "done", "lint"]
    into, out = made["edges"][2:]
    assert (into["to"], into["when"], out["to"], out["evidence"]) == ("lint", "pass", "done", ["the diff"])
    assert made["loops"] == host["loops"]


@pytest.mark.parametrize(("at", "back"), [("build-test", "test-build"), ("test-build", "lint-done")])
def test_splicing_into_a_loop_joins_it(at, back):
    made = inserted(LINT, document(), at=at)
    assert (made["loops"][0]["members"], made["loops"][0]["back"]) == (["build", "test", "lint"], [back])
    assert entries(examine(made, GraphSurroundings(Path())).graph) == ["build"]


def test_splicing_leads_to_every_entry_and_keeps_a_halt():
    fragment = graph(
        [check("a"), check("b"), node("halt", "stop", outcome="halt")], ["a done pass", "b done", "a halt fail"]
    )
    made = inserted(fragment, chain(agent("build")), at="build-done")
    assert links(made) == {"build a", "build b", "a done", "b done", "a halt"}


def test_splicing_leaves_a_question_just_before_an_irreversible_step():
    host = graph([gate(), agent("ship", irreversible=["publish"])], ["gate ship pass", "ship done"])
    assert inserted(LINT, host, at="gate-ship")["edges"][-1] == edge("lint", "done", approval=True) | {"to": "ship"}


@pytest.mark.parametrize(
    ("fragment", "options", "says"),
    [
        (LINT, {"prefix": "Style"}, "cannot start an id"),
        (LINT, {"prefix": "build"}, "already has"),
        (chain(agent("lead", "lead")), {"prefix": "p"}, "has a lead"),
        (LINT, {"at": "test-don"}, 'Did you mean "test-done"'),
        (document(nodes=[check("a")], edges=[], loops=[]), {"at": "test-done"}, "needs an entry and a success stop"),
        (LINT, {"values": {"lnit": "x"}}, 'Did you mean "lint"'),
    ],
)
def test_refusals(fragment, options, says):
    with pytest.raises(GatewrightError, match=says):
        inserted(fragment, document(), **options)
