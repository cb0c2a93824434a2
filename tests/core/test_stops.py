"""The six kinds of stop, with and without `then`, and loops that share members."""

import pytest

from tests.graph.documents import loop
from tests.support.graphs import bar, budget, builder, cap, command, critic, gate, graph
from tests.support.playing import answered, play, question, reader, result
from tests.support.project import REWORK, asked

ROUND = ["builder", "critic"]
UNREADABLE = "verdict invalid-evidence 'The capture is blank'"

# A stop, the critic that makes it due, and who has run by then.
DUE = {
    "max-iterations": (cap(2), 'finding "fault $N"', ROUND * 2),
    "budget": (budget("dispatches", 2), 'finding "fault $N"', ROUND),
    "human": ({"kind": "human", "every": 2}, 'finding "fault $N"', ROUND * 2),
    "diminishing-returns": ({"kind": "diminishing-returns", "rounds": 1}, 'finding "slow: $N.5s"', ROUND * 2),
    "evidence-invalid": ({"kind": "evidence-invalid", "rounds": 1}, UNREADABLE, [*ROUND, "critic"]),
}


@pytest.fixture(autouse=True)
def busy_builder(project):
    project.script("builder", REWORK)


def looping(*stops, nodes=(), edges=()):
    return graph(
        [builder(), critic(), *nodes],
        ["builder critic", "critic builder fail", "critic done pass", *edges],
        [loop(members=ROUND, back=["critic-builder"], stops=[*stops, cap(6)], bar=bar("the diff"))],
    )


@pytest.mark.parametrize("kind", DUE)
def test_a_stop_without_then_waits_and_the_person_may_let_the_loop_go_on(project, kind):
    stop, failing, calls = DUE[kind]
    project.script("critic", failing)
    run = play(project, looping(stop), land=True)
    run.resume()
    run.drive()
    assert (asked(run), project.calls, project.untouched) == (kind, calls, True)
    project.script("critic", "verdict pass")
    assert answered(run, kind).landed and project.calls == calls + ROUND


@pytest.mark.parametrize("kind", DUE)
def test_then_says_why_and_does_not_get_failed_work_landed(project, kind):
    stop, failing, calls = DUE[kind]
    project.script("critic", failing)
    document = looping({**stop, "then": "wrap-up"}, nodes=[reader("wrap-up"), gate()], edges=["wrap-up gate"])
    run = play(project, document, land=True)
    if kind == "human":
        assert "the work goes to wrap-up" in question(run).message
        answered(run, "human", "stop")
    assert (project.calls, question(run).node, project.untouched) == ([*calls, "wrap-up"], "gate", True)
    assert "loop fix" in project.prompt("wrap-up").lower()


@pytest.mark.parametrize("then", [None, "wrap-up"])
def test_bar_passed_is_due_only_when_the_work_leaves_the_loop(project, then):
    project.script("critic", "verdict fail", "verdict pass")
    more = {"nodes": [reader("wrap-up")], "edges": ["wrap-up done"]} if then else {}
    run = play(project, looping({"kind": "bar-passed", **({"then": then} if then else {})}, cap(2), **more))
    assert (run.status().state, project.calls) == ("succeeded", ROUND * 2 + ([then] if then else []))


def test_bar_passed_never_skips_a_gate(project):
    nodes, edges = [gate(), reader("wrap-up")], ["critic gate pass", "gate done pass", "wrap-up done"]
    document = looping({"kind": "bar-passed", "then": "wrap-up"}, nodes=nodes, edges=edges)
    document["edges"] = [edge for edge in document["edges"] if edge["id"] != "critic-done"]
    assert (asked(play(project, document)), project.calls) == ("gate", ROUND)


def test_stopping_at_a_human_stop_without_then_halts(project):
    project.script("critic", "verdict fail")
    status = answered(play(project, looping({"kind": "human"})), "human", "stop", "Wrong approach")
    assert (status.state, project.calls) == ("halted", ROUND) and "Wrong approach" in status.reason


def test_a_human_stop_does_not_hide_a_cap_that_is_due_on_the_same_pass(project):
    project.script("critic", "verdict fail")
    run = play(project, looping({"kind": "human"}, cap(1)))
    answered(run, "human", "continue")
    assert (asked(run), project.calls) == ("max-iterations", ROUND)


def test_scores_must_gain_more_than_the_threshold(project):
    project.script("critic", *(result(verdict="fail", summary=f"at {n}", score=n) for n in (-9, -5, -4.5)))
    run = play(project, looping({"kind": "diminishing-returns", "rounds": 1, "metric": "open faults", "threshold": 1}))
    assert (asked(run), project.calls) == ("diminishing-returns", ROUND * 3)
    assert "`score` for open faults" in project.prompt("critic")


def test_then_is_followed_once_for_each_entry_of_its_loop(project):
    edges = ["planner builder", "builder critic", "critic builder fail", "critic done pass"]
    loops = [
        loop(id="inner", members=ROUND, back=["critic-builder"], stops=[cap(1, then="builder")], bar=bar("it")),
        loop(id="outer", members=["planner", *ROUND], back=["critic-planner"], stops=[cap(2)], bar=bar("it")),
    ]
    project.script("critic", "verdict fail", "verdict replan", "verdict fail")
    run = play(project, graph([reader("planner"), builder(), critic()], [*edges, "critic planner replan"], loops))
    assert (asked(run), project.calls) == ("max-iterations", ["planner", *ROUND, *ROUND] * 2)
    assert "Loop inner" in question(run).message


def test_an_outer_budget_holds_while_the_inner_loop_turns(project):
    edges = ["builder tests", "tests builder fail", "tests critic pass", "critic builder fail", "critic done pass"]
    loops = [
        loop(id="inner", members=["builder", "tests"], back=["tests-builder"], stops=[cap(9)]),
        loop(id="outer", members=[*ROUND, "tests"], back=["critic-builder"], stops=[budget("dispatches", 3)]),
    ]
    loops[1]["bar"] = bar("it")
    run = play(project, graph([builder(), command("tests", "false"), critic()], edges, loops))
    assert (asked(run), run.status().spent.dispatches) == ("budget", 3) and "Loop outer" in question(run).message


def test_loops_that_overlap_count_their_own_rounds(project):
    edges = ["builder critic", "critic builder fail", "critic auditor pass", "auditor critic fail", "auditor done pass"]
    loops = [
        loop(id="first", members=ROUND, back=["critic-builder"], stops=[cap(2)], bar=bar("it")),
        loop(id="second", members=["critic", "auditor"], back=["auditor-critic"], stops=[cap(3)], bar=bar("it")),
    ]
    project.script("critic", "verdict fail", "verdict pass", "verdict fail")
    project.script("auditor", "verdict fail")
    run = play(project, graph([builder(), critic(), critic("auditor")], edges, loops))
    assert project.calls == [*ROUND, *ROUND, "auditor", "critic"]
    assert asked(run) == "max-iterations" and "Loop first" in question(run).message
