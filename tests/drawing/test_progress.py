"""A run's progress on its graph, and the `draw` command."""

import pytest

import gatewright
from tests.drawing.test_drawing import FORMATS, words
from tests.graph.documents import edge, node
from tests.support import graphs
from tests.support.graphs import builder, command, critic, gate, graph
from tests.support.project import FIX, REWORK, approved


def progress(project):
    return gatewright.draw("fix", cwd=project.root, format="mermaid").progress


def states(project):
    return {name: node.state for name, node in progress(project).nodes.items()}


def picture(project):
    return gatewright.draw("fix", cwd=project.root).text


def test_a_run_is_drawn_as_it_goes_round_waits_and_lands(project):
    project.script("builder", FIX, f"hold build; {REWORK}")
    project.script("critic", "verdict fail", "verdict pass")
    run = project.start(graph=project.graph(graphs.reviewed()))
    engine = project.spawn("resume", "fix")
    project.held("build")
    assert states(project) == {"builder": "running", "critic": "failed", "gate": "pending", "done": "pending"}
    project.release("build")
    engine.communicate()

    assert states(project) == {"builder": "passed", "critic": "passed", "gate": "waiting", "done": "pending"}
    assert progress(project).edges == {"builder-critic": 2, "critic-builder": 1, "critic-gate": 1}
    text = picture(project)
    assert all(part in text for part in ("run fix · waiting", "round 2", "✓ passed, 2 runs", "◆ waiting", "\xd72"))
    approved(run)
    assert set(states(project).values()) == {"passed"}


def test_an_interrupted_step_is_next_and_not_running(project):
    project.script("builder", "hold build")
    project.start(graph=project.graph(graphs.reviewed()))
    engine = project.spawn("resume", "fix")
    project.held("build")
    engine.terminate()
    engine.communicate()
    assert (progress(project).state, states(project)["builder"]) == ("interrupted", "next")


def test_a_cancelled_run_shows_where_it_stood(project):
    project.run(graph=project.graph(graphs.reviewed())).cancel()
    assert states(project) == {"builder": "passed", "critic": "passed", "gate": "halted", "done": "pending"}


def test_one_failed_item_speaks_for_its_node(project):
    nodes = [command("list", "printf 'a\\nb\\nc\\n'", gatewright={"items": True}), critic(), gate()]
    spread = edge("list", "critic", when="pass", concurrency={"max": 1})
    project.test("true")
    project.script("critic", "verdict fail", "verdict pass")
    project.run(graph=project.graph(graph(nodes, [spread, "critic gate", "gate done pass"])))
    assert progress(project).edges["list-critic"] == 1
    text = picture(project)
    assert "✗ failed" in text and "items: 3 of 3" in text and "runs" not in text


def test_an_edge_waits_for_its_approval(project):
    project.run(graph=project.graph(graph([builder()], [edge("builder", "done", approval=True)])))
    assert (progress(project).awaited_edges, states(project)["builder"]) == (("builder-done",), "passed")
    assert "◆ waiting for approval" in picture(project)


def test_a_limit_is_named_where_the_run_waits_on_it(project):
    project.run(graph=project.graph(graphs.grind("false", graphs.cap(1))))
    assert "◆ waiting: max-iterations" in picture(project)


def test_a_stop_that_was_followed_is_marked(project):
    halt = node("give-up", "stop", outcome="halt")
    project.run(graph=project.graph(graphs.grind("false", graphs.cap(1, then="give-up"), extra_nodes=[halt])))
    assert states(project) == {"builder": "passed", "tests": "failed", "give-up": "halted", "done": "pending"}
    assert 'l0 ==>|"then"| n2' in gatewright.draw("fix", cwd=project.root, format="mermaid").text


@pytest.mark.parametrize(("answer", "shown"), [("ship", "→ ship"), ("reject", "✗ reject")])
def test_an_answer_of_a_gates_own_is_shown(project, answer, shown):
    nodes = [builder(), gate(options=["ship", "reject"])]
    edges = ["builder gate", "gate done ship", edge("gate", "done", id="no", when={"verdict": "reject"})]
    run = project.run(graph=project.graph(graph(nodes, edges)))
    run.answer(answer, "Because")
    run.drive()
    assert shown in picture(project)


def test_a_slot_value_stays_text(project):
    value = "\"<i>'$(id)'\x1b[2J"
    project.start(
        graph=project.graph(graph([{**builder(), "name": "{{who}}"}], ["builder done"])), slots={"who": value}
    )
    for format in FORMATS:
        text = gatewright.draw("fix", cwd=project.root, format=format).text
        assert value.replace("\x1b", "\ufffd") in words(text, format)


def test_the_command_goes_by_the_ending_of_its_output(project):
    assert project.cli("draw", "grind", "-o", "grind.svg").stdout == ""
    assert (project.root / "grind.svg").read_text().startswith("<svg")
    assert "names no format" in project.cli("draw", "grind", "-o", "grind.png", code=2).stderr
    project.start()
    assert project.json("draw", "fix")["progress"]["nodes"]["builder"]["dispatches"] == 0
    assert "Did you mean" in project.cli("draw", "fixx", code=2).stderr
