"""Where a graph needs a person: approvals, refusals, irreversible steps and steps of their own. And the lead."""

import pytest

from tests.graph.documents import edge, loop, node
from tests.support.git import write
from tests.support.graphs import bar, builder, cap, critic, gate, graph
from tests.support.playing import answered, kill_at, play, question, reader
from tests.support.project import FIX, REWORK, asked


def person(name, role, *outputs):
    return node(name, "agent", by="person", role=role, brief="Use your judgment", outputs=list(outputs))


def publishing():
    nodes = [builder(), gate(), reader("publish", irreversible=["publish"])]
    return graph(nodes, ["builder gate", "gate publish pass", "publish done"])


@pytest.mark.parametrize(("answer", "state", "after"), [("approve", "succeeded", ["critic"]), ("reject", "halted", [])])
def test_an_edge_waits_for_its_approval(project, answer, state, after):
    edges = [edge("builder", "critic", approval=True, label="costly"), "critic done pass"]
    run = play(project, graph([builder(), critic()], edges))
    assert "from builder to critic? (costly)" in question(run).message and project.calls == ["builder"]
    assert answered(run, "gate", answer).state == state
    assert project.calls == ["builder", *after] and project.untouched


@pytest.mark.parametrize(
    ("options", "edges", "answer"),
    [
        (["ship", "reject"], ["gate done pass", edge("gate", "also", when={"verdict": "reject"})], "reject"),
        (["No", "Yes"], ["gate done Yes", "gate also No"], "No"),
        (["decline it", "ship"], ["gate done pass", "gate also fail"], "decline it"),
    ],
)
def test_a_refusal_never_lands_even_where_its_edge_leads_to_success(project, options, edges, answer):
    nodes = [builder(), gate(options=options), node("also", "stop")]
    run = play(project, graph(nodes, ["builder gate", *edges]), land=True)
    assert question(run).refusals == (answer,)
    assert (answered(run, "gate", answer).state, project.untouched) == ("succeeded", True)


def test_an_irreversible_step_runs_on_a_recorded_yes_and_a_crash_is_never_retried(project):
    project.script("publish", "exit 1", "true")
    run = play(project, publishing())
    assert project.calls == ["builder"]
    answered(run, "gate", "approve")
    run.resume()
    run.drive()
    assert project.calls == ["builder", "publish"] and "may or may not have done it" in question(run).message
    assert answered(run, "irreversible", "run").state == "succeeded"
    assert project.calls == ["builder", "publish", "publish"]
    answers = [entry.event for entry in run.log() if entry.type == "answered"]
    assert [(each["option"], "Test User" in each["by"]) for each in answers] == [("approve", True), ("run", True)]


def test_a_kill_during_an_irreversible_step_is_a_question_and_done_goes_on_without_it(project):
    project.script("publish", "hold step")
    run = play(project, publishing())
    run.approve()
    kill_at(project, "step")
    run.resume()
    run.drive()
    assert answered(run, "irreversible", "done").state == "succeeded"
    assert project.calls == ["builder", "publish"]


def test_a_persons_step_takes_their_edits_and_reports_and_waits_for_done(project):
    edges = [edge("design", "critic", evidence=["NOTES.md"]), "critic done pass"]
    run = play(project, graph([person("design", "builder", "the change", "NOTES.md"), critic()], edges), land=True)
    assert "Use your judgment" in question(run).message and "NOTES.md" in question(run).message
    write(run.edit(), {"value.txt": "good\n", "NOTES.md": "I chose the simple way"})
    assert run.finish_edit()
    run.drive()
    assert (asked(run), project.calls) == ("step", [])
    status = answered(run, "step", "done")
    assert (status.landed, status.spent.dispatches, project.files()) == (project.tip(), 1, {"value.txt"})
    assert "I chose the simple way" in project.prompt("critic")


def test_a_person_may_be_the_critic(project):
    project.script("builder", REWORK)
    edges = ["builder taste", "taste builder fail", "taste done pass"]
    loops = [loop(members=["builder", "taste"], back=["taste-builder"], stops=[cap(3)], bar=bar("it"))]
    run = play(project, graph([builder(), person("taste", "critic", "a verdict")], edges, loops), land=True)
    assert list(question(run).options) == ["pass", "fail"]
    answered(run, "step", "fail", "Too loud")
    assert "Too loud" in project.prompt("builder", 2)
    assert answered(run, "step", "pass").landed and project.show("attempt.txt") == "2"


@pytest.mark.parametrize("edges", [[], ["lead builder"]])
def test_a_lead_node_is_never_dispatched(project, edges):
    project.script("builder", FIX)
    status = play(project, graph([builder("lead", role="lead"), builder()], [*edges, "builder done"])).status()
    assert (status.state, status.spent.dispatches, project.calls) == ("succeeded", 1, ["builder"])
