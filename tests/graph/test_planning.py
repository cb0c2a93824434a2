"""Whether a person always sees a plan before its tasks start."""

import pytest

from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Shape
from tests.graph.documents import agent, edge, loop
from tests.support.graphs import READS, cap, command, critic, gate, graph

GATED = ["planner gate", "gate tasks pass", "gate planner fail"]


def unread(edges, *, others=(), stop=None, **planner):
    nodes = [
        agent("planner", "planner", outputs=["tasks.yaml"], allow=READS, **planner),
        gate(),
        agent("tasks", "lead", gatewright={"tasks": "tasks.yaml"}),
        *others,
    ]
    loops = [loop(members=["planner", "gate"], back=["gate-planner"], stops=[stop])] if stop else []
    return Shape(to_graph(graph(nodes, edges, loops)), None, (), ()).unread_planners()


def test_an_approval_on_every_way_is_enough():
    assert unread(GATED, stop=cap(3)) == []


@pytest.mark.parametrize(
    "edges",
    [
        ["gate planner pass", "planner tasks"],
        [*GATED, "planner tasks urgent"],
        ["planner gate", "gate tasks"],
        ["planner gate", "gate tasks fail"],
        [edge("planner", "tasks", approval=True)],
    ],
    ids=["gate-too-early", "way-round", "any-answer", "refusal", "approval-that-lists-no-tasks"],
)
def test_a_way_past_the_gate_is_found(edges):
    assert unread(edges) == ["planner"]


def test_a_stop_can_lead_past_the_gate():
    assert unread(GATED, stop=cap(3, then="tasks")) == ["planner"]


def test_a_later_step_can_replace_the_plan():
    reviser = critic(outputs=["tasks.yaml, if needed"])
    assert unread([*GATED, "tasks critic", "critic tasks fail"], others=[reviser]) == ["critic"]
    handed_on = edge("lint", "tasks", evidence=["tasks.yaml"])
    assert unread(["planner gate", "gate lint pass", handed_on], others=[command("lint", "true")]) == ["lint"]


def test_a_persons_own_plan_needs_no_gate():
    assert unread(["planner tasks"], by="person") == []
