"""Several entries, fan-out, joins, and what becomes of parallel writers' work."""

import pytest

from tests.graph.documents import edge, loop, node
from tests.support.git import write
from tests.support.graphs import bar, builder, cap, command, critic, gate, graph
from tests.support.playing import (
    active,
    answered,
    driven,
    halt,
    kill_at,
    merge,
    most_at_once,
    play,
    policy,
    question,
    reader,
    start,
)
from tests.support.processes import alive, eventually
from tests.support.project import FIX, REWORK, asked


def two_writers(*after, edges=("join done",)):
    return graph([builder("left"), builder("right"), *after], ["left join", "right join", *edges])


def test_two_entries_run_at_once_and_their_work_is_merged_before_it_is_reviewed(project):
    project.script("left", f"{FIX}; hold left")
    project.script("right", "cat value.txt > seen.txt; hold right")
    run = start(project, two_writers(merge(), critic(), edges=["join critic", "critic done pass"]), land=True)
    with driven(run):
        assert project.held("left") != project.held("right")
        project.release("left")
        eventually(lambda: "left" not in active(project))
        assert active(project) == ["right"]
        project.release("right")
    assert (sorted(project.calls[:2]), project.calls[2:]) == (["left", "right"], ["critic"])
    assert "+good" in project.prompt("critic") and "seen.txt" in project.prompt("critic")
    assert (project.show("value.txt"), project.show("seen.txt")) == ("good", "bad")
    assert project.git("rev-list", "--parents", f"{project.base}..main").split() == [project.tip(), project.base]


@pytest.mark.parametrize(
    ("scope", "limits", "at_once"),
    [
        (None, None, ["a", "b", "c"]),
        (None, {"parallel": 2}, ["a", "b"]),
        ("graph", None, ["a"]),
        ("node:builder", None, ["a"]),
        ("loop:fix", None, ["a", "c"]),
    ],
)
def test_a_fan_out_keeps_within_its_caps_and_joins_once(project, scope, limits, at_once):
    nodes = [builder(), *map(reader, "abc"), critic()]
    edges = [*(f"builder {name}" for name in "abc"), *(f"{name} critic" for name in "abc")]
    loops = [loop(members=["builder", "a", "b", "critic"], back=["critic-builder"], stops=[cap(2)], bar=bar("it"))]
    policies = [policy("concurrency-cap", scope, max=1)] if scope else []
    for name in "abc":
        project.script(name, f"hold step; verdict '' 'said by {name}'")
    document = graph(nodes, [*edges, "critic builder fail", "critic done pass"], loops, policies=policies)
    run = start(project, document, limits=limits)
    with driven(run):
        project.held("step", len(at_once))
        assert active(project) == at_once
        project.release("step")
    assert (run.status().state, most_at_once(run)) == ("succeeded", len(at_once))
    assert (project.calls[0], sorted(project.calls[1:4]), project.calls[4:]) == ("builder", ["a", "b", "c"], ["critic"])
    assert all(f"said by {name}" in project.prompt("critic") for name in "abc")


def test_a_join_does_not_wait_for_a_branch_that_failed_and_went_elsewhere(project):
    nodes = [builder(), command("probe", "false"), reader("extra"), reader("note"), reader("survey"), critic()]
    edges = ["builder probe", "builder survey", "probe extra pass", "probe note fail", "note done"]
    run = play(project, graph(nodes, [*edges, "extra critic", "survey critic", "critic done pass"]))
    assert run.status().state == "succeeded"
    assert sorted(project.calls) == ["builder", "critic", "note", "survey"]


def test_a_branch_that_crashes_holds_the_join_behind_a_question(project):
    project.script("left", FIX)
    project.script("right", "exit 1", "exit 1", "echo r > right.txt")
    run = play(project, two_writers(builder("join")), land=True)
    assert (question(run).node, sorted(project.calls)) == ("right", ["left", "right", "right"])
    assert answered(run, "failed", "retry").landed
    assert project.calls[3:] == ["right", "join"] and project.files() == {"value.txt", "right.txt"}


def test_critics_that_fail_the_same_pass_share_one_round(project):
    nodes = [builder(), critic("style"), critic("safety")]
    edges = [text for c in ("style", "safety") for text in (f"builder {c}", f"{c} builder fail", f"{c} done pass")]
    members, back = ["builder", "style", "safety"], ["style-builder", "safety-builder"]
    project.script("builder", REWORK)
    project.script("style", "finding 'Too long'", "verdict pass")
    project.script("safety", "finding 'Unchecked input'", "verdict pass")
    run = play(project, graph(nodes, edges, [loop(members=members, back=back, stops=[cap(2)], bar=bar("it"))]))
    assert (run.status().state, project.calls.count("builder"), len(project.calls)) == ("succeeded", 2, 6)
    assert "Too long" in project.prompt("builder", 2) and "Unchecked input" in project.prompt("builder", 2)


def test_a_halt_stops_the_other_branch_and_keeps_its_edits(project):
    project.script("builder", f"{FIX}; hold builder")
    project.script("scout", "hold scout; verdict hopeless 'The API is gone'")
    edges = ["builder done", "scout give-up hopeless", "scout done fine"]
    run = start(project, graph([builder(), reader("scout"), halt()], edges), land=True)
    with driven(run):
        writer = project.held("builder")
        project.release("scout")
    assert run.status().state == "halted" and "The API is gone" in run.status().reason
    assert not alive(writer) and project.untouched
    assert project.show("value.txt", "gatewright/fix") == "good"


def test_a_conflict_goes_to_the_joining_writer_and_its_markers_never_land(project):
    project.script("left", f"{FIX}; echo left > both.txt")
    project.script("right", "echo right > both.txt")
    project.script("builder", 'cp both.txt "$STAGE/found"; echo aside > aside.txt', "echo agreed > both.txt")
    run = play(project, two_writers(merge(), builder(), edges=["join builder", "builder done"]), land=True)
    assert {"<<<<<<<", "left", "right"} <= set((project.stage / "found").read_text().split())
    assert "conflict" in project.prompt("builder") and "both.txt" in project.prompt("builder")
    assert project.calls[2:] == ["builder", "builder"]
    assert (run.status().landed, project.show("both.txt")) == (project.tip(), "agreed")


@pytest.mark.parametrize("by", ["person", "writer"])
def test_a_conflict_where_no_writer_joins_is_a_question(project, by):
    project.script("left", f"{FIX}; echo left > both.txt", "echo agreed > both.txt")
    project.script("right", "echo right > both.txt", "echo agreed > both.txt")
    run = play(project, two_writers(critic("join"), edges=["join done pass"]), land=True)
    project.script("join", "verdict pass")
    assert asked(run) == "conflict" and "both.txt" in question(run).message and len(project.calls) == 2
    if by == "person":
        folder = run.edit()
        assert "<<<<<<<" in (folder / "both.txt").read_text()
        write(folder, {"both.txt": "agreed\n"})
        run.finish_edit()
        run.drive()
    else:
        answered(run, "conflict")
    assert (len(project.calls), project.calls[-1]) == (3 if by == "person" else 4, "join")
    assert (project.show("both.txt"), project.show("value.txt")) == ("agreed", "good")


def test_conflicts_without_markers_stand_until_someone_settles_them(make_project):
    project = make_project({"logo.bin": b"\0base", "old.txt": "old\n"})
    project.script("left", f"{FIX}; printf '\\0left' > logo.bin; rm old.txt")
    project.script("right", "printf '\\0right' > logo.bin; echo new > old.txt")
    project.script("join", "printf '\\0both' > logo.bin")
    run = play(project, two_writers(builder("join")), land=True)
    assert "logo.bin" in project.prompt("join") and "old.txt" in project.prompt("join")
    assert asked(run) == "conflict" and project.untouched
    assert "old.txt" in question(run).message and "logo.bin" not in question(run).message
    run.edit()
    assert run.finish_edit(), "looking, and leaving the file as it is, is a decision"
    assert run.drive().landed
    assert (project.show("logo.bin"), project.show("old.txt")) == ("\0both", "new")


def test_a_kill_with_two_writers_in_flight_keeps_the_edits_of_both(project):
    project.script("left", "echo kept > left.txt; hold step", f"test -e left.txt -a ! -e right.txt && {FIX}")
    project.script("right", "echo kept > right.txt; hold step", "echo more >> right.txt")
    run = start(project, two_writers(merge()), land=True)
    kill_at(project, "step", 2)
    assert run.status().state == "interrupted"
    assert run.drive().landed == project.tip()
    assert sorted(project.calls) == ["left", "left", "right", "right"]
    assert (project.show("left.txt"), project.show("right.txt")) == ("kept", "kept\nmore")


def test_a_cap_on_one_edge_holds_for_the_copies_that_it_starts(project):
    project.script("builder", f"""{FIX}; echo '{{"type": "result", "items": ["a", "b", "c"]}}'""")
    edges = [edge("builder", "each", concurrency={"max": 3}), "each done"]
    policies = [policy("concurrency-cap", "edge:builder-each", max=2)]
    run = play(project, graph([builder(), reader("each")], edges, policies=policies))
    assert (run.status().state, project.calls.count("each"), most_at_once(run)) == ("succeeded", 3, 2)


def test_a_gate_that_sees_only_one_branch_does_not_say_that_approving_lands(project):
    project.script("other", "echo more > more.txt")
    edges = ["builder gate", "gate done pass", "other done"]
    run = play(project, graph([builder(), builder("other"), gate()], edges))
    assert not run.status().lands_on_approval
    assert (answered(run, "gate").state, project.untouched) == ("succeeded", True)


def test_two_success_stops_end_in_one_landing(project):
    project.script("left", FIX)
    project.script("right", "echo more > other.txt")
    document = graph(
        [builder("left"), builder("right"), node("also", "stop", outcome="success")], ["left done", "right also"]
    )
    assert play(project, document, land=True).status().landed == project.tip()
    assert project.files() == {"value.txt", "other.txt"} and project.tip("main~1") == project.base
