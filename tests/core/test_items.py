"""A node that runs once for each item that the step before it lists."""

from tests.graph.documents import edge
from tests.support.graphs import builder, command, critic, graph
from tests.support.playing import active, driven, most_at_once, play, question, reader, result, start
from tests.support.project import FIX, asked

WORK = f'{FIX}; echo "$GATEWRIGHT_ITEM" > "part-${{GATEWRIGHT_ITEM:-all}}"'


def spread(source, worker=None):
    edges = [edge(source["id"], "worker", concurrency={"max": 2}), edge("worker", "critic", evidence=["NOTES.md"])]
    return graph([source, worker or builder("worker"), critic()], [*edges, "critic done pass"])


def lister(run):
    return command("lister", run, gatewright={"items": True})


def test_copies_run_two_at_a_time_and_each_has_its_own_item_workspace_and_report(project):
    project.script("planner", result(items=["a", "b", "c"]))
    project.script("worker", f'test ! -e part-a && {WORK}; report NOTES.md "about $GATEWRIGHT_ITEM"; hold step')
    run = start(project, spread(reader("planner"), builder("worker", outputs=["the change", "NOTES.md"])), land=True)
    with driven(run):
        project.held("step", 2)
        assert active(project) == ["worker[1]", "worker[2]"]
        project.release("step")
    assert (project.calls, most_at_once(run)) == (["planner", "worker", "worker", "worker", "critic"], 2)
    assert "`items`" in project.prompt("planner")
    assert project.files() == {"value.txt", "part-a", "part-b", "part-c"}
    assert set(run.status().reports) == {f"item-{n}/NOTES.md" for n in (1, 2, 3)}
    assert all(f"about {item}" in project.prompt("critic") for item in "abc")


def test_a_check_lists_the_lines_that_it_prints_and_they_stay_text(project):
    project.script("worker", WORK)
    play(project, spread(lister("echo one; echo; echo noise >&2; echo ' $(id) two '")), land=True)
    assert project.files() == {"value.txt", "part-one", "part-$(id) two"}
    assert project.calls == ["worker", "worker", "critic"]


def test_with_no_items_the_node_runs_once(project):
    project.script("planner", result(items=[]))
    project.script("worker", WORK)
    play(project, spread(reader("planner")), land=True)
    assert (project.calls, project.files()) == (["planner", "worker", "critic"], {"value.txt", "part-all"})


def test_an_agent_that_lists_too_many_items_is_bounced(project):
    project.script("planner", result(items=[str(n) for n in range(51)]), result(items=["only"]))
    project.script("worker", WORK)
    play(project, spread(reader("planner")))
    assert project.calls == ["planner", "planner", "worker", "critic"]
    assert "more than 50 items" in project.prompt("planner", 2) and "Yours:\nonly" in project.prompt("worker")


def test_a_check_that_lists_too_many_items_is_a_question(project):
    run = play(project, spread(lister("seq 51")))
    assert (asked(run), project.calls) == ("failed", []) and "more than 50 items" in question(run).message


def test_copies_stop_at_the_budget_and_the_rest_run_when_it_is_raised(project):
    project.script("worker", WORK)
    run = play(project, spread(lister("seq 3")), limits={"dispatches": 2}, land=True)
    assert (asked(run), project.calls) == ("budget", ["worker"])
    run.resume(limits={"dispatches": 5})
    assert run.drive().spent.dispatches == 5
    assert project.files() == {"value.txt", "part-1", "part-2", "part-3"}
