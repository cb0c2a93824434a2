"""Verdict labels, invalid evidence, retries and shared conversations."""

import pytest

from tests.graph.documents import edge
from tests.support import graphs
from tests.support.graphs import builder, critic, graph
from tests.support.playing import play, reader
from tests.support.project import FIX, REWORK, asked

UNREADABLE = "verdict invalid-evidence 'The capture is blank'"
NOTE_CONVERSATION = 'echo "${GATEWRIGHT_CONTINUES:-new} ${GATEWRIGHT_CONVERSATION:-unsaved}" >> "$STAGE/talks"'


def test_a_label_selects_its_edges_and_always_is_no_else(project):
    nodes = [reader("triage"), builder(), reader("close"), reader("record")]
    edges = ["triage builder bug", "triage close duplicate", "triage record", "builder done", "close done"]
    project.script("triage", "verdict bug")
    assert play(project, graph(nodes, [*edges, "record done"])).status().state == "succeeded"
    assert sorted(project.calls) == ["builder", "record", "triage"]


def test_a_label_that_no_edge_has_is_bounced(project):
    project.script("triage", "verdict maybe", "verdict bug")
    play(project, graph([reader("triage"), builder()], ["triage builder bug", "triage done duplicate", "builder done"]))
    assert project.calls == ["triage", "triage", "builder"]
    assert "one of: bug, duplicate" in project.prompt("triage", 2)


def test_invalid_evidence_takes_its_own_edge_at_once(project):
    project.script("critic", UNREADABLE)
    edges = ["builder critic", "critic done pass", "critic recapture invalid-evidence"]
    run = play(project, graph([builder(), critic(), reader("recapture")], edges))
    assert (run.status().state, project.calls) == ("halted", ["builder", "critic", "recapture"])
    assert "The capture is blank" in project.prompt("recapture")


def test_invalid_evidence_is_retried_within_the_round_and_then_counts_as_fail(project):
    project.script("builder", REWORK)
    project.script("critic", UNREADABLE, UNREADABLE, UNREADABLE, "verdict pass")
    run = play(project, graphs.reviewed())
    assert (asked(run), run.status().round, project.calls) == ("gate", 1, ["builder", "critic", "critic"] * 2)
    assert "The capture is blank" in project.prompt("critic", 2)


def test_invalid_evidence_is_retried_before_an_always_edge_is_followed(project):
    project.script("critic", UNREADABLE)
    play(project, graph([builder(), critic(), reader("record")], ["builder critic", "critic record", "record done"]))
    assert project.calls == ["builder", "critic", "critic", "record"]
    assert "was invalid-evidence" in project.prompt("record")


@pytest.mark.parametrize("retries", [0, 2])
def test_an_edge_says_how_often_a_crash_is_retried(project, retries):
    project.script("builder", "exit 1")
    run = play(project, graph([reader("plan"), builder()], [edge("plan", "builder", retry={"max": retries})]))
    assert (asked(run), project.calls) == ("failed", ["plan"] + ["builder"] * (1 + retries))
    assert run.status().spent.dispatches == 2 + retries


def test_a_shared_edge_continues_its_sources_conversation_or_else_the_targets_own(project):
    document = graphs.grind(project.test_command, extra_nodes=[reader("plan")])
    document["edges"][1]["isolation"] = "shared"
    document["edges"].append(edge("plan", "builder", isolation="shared"))
    project.script("plan", NOTE_CONVERSATION)
    project.script("builder", f"{NOTE_CONVERSATION}; echo no > value.txt", f"{NOTE_CONVERSATION}; {FIX}")
    assert play(project, document).status().state == "succeeded"
    continued, saved = zip(*map(str.split, (project.stage / "talks").read_text().splitlines()), strict=True)
    assert continued == ("new", *saved[:2]) and len({*saved, "unsaved"}) == 4
