"""Which reports and other evidence a step is handed, and which of its files count as its own."""

from pathlib import Path

from tests.graph.documents import edge
from tests.support import graphs
from tests.support.graphs import builder, command, critic, graph
from tests.support.playing import driven, play, question, reader, start
from tests.support.project import FIX, REWORK, approved, asked


def test_either_of_two_alternative_outputs_will_do_and_a_bare_edge_hands_it_on(project):
    project.script("planner", "report REBUT.md 'It cannot be planned yet'")
    nodes = [reader("planner", "PLAN.md, or REBUT.md if it is not ready"), builder(), critic()]
    run = play(project, graph(nodes, ["planner builder", "builder critic", "critic done pass"]))
    assert (project.calls, list(run.status().reports)) == (["planner", "builder", "critic"], ["REBUT.md"])
    assert "cannot be planned" in project.prompt("builder") and "cannot be planned" not in project.prompt("critic")


def test_an_edge_that_names_evidence_hands_on_only_that(project):
    project.script("planner", "report PLAN.md 'the way'; report ASIDE.md 'a doubt'")
    nodes = [reader("planner", "PLAN.md", "ASIDE.md"), builder()]
    play(project, graph(nodes, [edge("planner", "builder", evidence=["PLAN.md"]), "builder done"]))
    assert "the way" in project.prompt("builder") and "a doubt" not in project.prompt("builder")


def test_ignored_captures_of_an_editing_node_reach_the_critic_and_do_not_land(make_project):
    project = make_project({".gitignore": "shots/\n"})
    project.script("builder", f"{FIX}; mkdir shots; echo pixels > shots/page.txt")
    project.script("critic", 'grep -q pixels "$GATEWRIGHT_OUT/shots/page.txt" && verdict pass')
    edges = [edge("builder", "critic", evidence=["shots/"]), "critic done pass"]
    assert play(project, graph([builder(outputs=["the change", "shots/"]), critic()], edges), land=True).status().landed
    assert project.files() == {".gitignore", "value.txt"}


def test_a_report_that_is_handed_over_is_labelled_when_stale_and_must_be_written_again(project):
    document = graphs.reviewed()
    document["nodes"][1] |= {"inputs": ["REVIEW.md"], "outputs": ["REVIEW.md"]}
    project.script("builder", REWORK)
    project.script("critic", "report REVIEW.md first; verdict fail", "verdict pass", "report REVIEW.md; verdict pass")
    assert asked(play(project, document)) == "gate"
    assert project.calls == ["builder", "critic", "builder", "critic", "critic"]
    assert "## The report REVIEW.md\n" in project.prompt("builder", 2)
    assert "The report REVIEW.md, from before the latest change" in project.prompt("critic", 2)
    assert "REVIEW.md was not written" in project.prompt("critic", 3)


def test_a_copy_of_another_steps_report_never_lands(project):
    document = graphs.reviewed()
    document["nodes"][1]["outputs"] = ["REVIEW.md"]
    project.script("builder", REWORK, f'{REWORK}; cp "$GATEWRIGHT_OUT/REVIEW.md" . && echo ticked >> REVIEW.md')
    project.script("critic", "report REVIEW.md; verdict fail", "report REVIEW.md; verdict pass")
    approved(play(project, document))
    assert (project.files(), len(project.calls)) == ({"value.txt", "attempt.txt"}, 4)


def test_an_interrupted_builders_reports_are_kept(project):
    project.script("builder", "report NOTES.md 'half way'; hold step", FIX)
    run = start(project, graph([builder(outputs=["the change", "NOTES.md"])], ["builder done"]))
    with driven(run):
        project.held("step")
        run.steer("Finish up")
    assert (run.status().state, project.calls) == ("succeeded", ["builder", "builder"])
    assert Path(run.status().reports["NOTES.md"]).read_text() == "half way\n"


def test_the_graph_and_the_run_notes_are_inputs(project):
    nodes = [builder(), command("tests", "true"), critic(), reader("retro", inputs=["the graph", "the run notes"])]
    play(project, graph(nodes, ["builder tests", "tests critic pass", "critic retro pass", "retro done"]))
    for text in ('"id": "critic-retro"', "Round 1, builder: finished", "tests: `true` passed", "critic: pass"):
        assert text in project.prompt("retro") and text not in project.prompt("builder")


def test_a_routing_check_that_only_complains_does_not_end_clean(project):
    nodes = [command("scan", "cat missing.log | grep ERROR"), builder()]
    document = graph(nodes, ["scan builder pass", "scan done fail", "builder done"])
    run = play(project, document, test="true")
    assert asked(run) == "failed" and "missing.log" in question(run).message
    nodes[0]["check"]["run"] = "cat value.txt | grep ERROR"
    assert play(project, document, test="true", name="quiet").status().state == "succeeded"
    assert project.calls == []
