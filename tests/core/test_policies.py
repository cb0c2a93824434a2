"""`owns`, and what each policy adds to a run. Caps on concurrency are in test_branches.py."""

import json

import pytest

from gatewright import GatewrightError
from tests.graph.documents import edge
from tests.support import graphs
from tests.support.git import commit
from tests.support.graphs import builder, critic, graph
from tests.support.playing import play, policy, question, reader, start
from tests.support.project import FIX, REWORK, approved, asked


def reviewed_once(*policies, **edge_fields):
    edges = [edge("builder", "critic", **edge_fields), "critic done pass"]
    return graph([builder(), critic()], edges, policies=list(policies))


def test_an_owner_keeps_to_its_paths_and_others_keep_out(make_project):
    project = make_project({"db/schema": "old\n"})
    project.script("owner", "echo new > db/schema; echo stray > stray", "rm stray")
    project.script("builder", f"{FIX}; echo mine > db/schema", "echo new > db/schema")
    play(project, graph([builder("owner", owns=["db/"]), builder()], ["owner builder", "builder done"]), land=True)
    assert project.calls == ["owner", "owner", "builder", "builder"]
    assert "may not be changed\n```\nstray" in project.prompt("owner", 2)
    assert "may not be changed\n```\ndb/schema" in project.prompt("builder", 2)
    assert (project.files(), project.show("db/schema")) == ({"value.txt", "db/schema"}, "new")


def test_a_non_owner_may_delete_only_what_the_run_added(make_project):
    project = make_project({"drafts/old": "old\n"})
    project.script("owner", "echo good > drafts/new")
    project.script("builder", "mv drafts/new value.txt; rm drafts/old", "mkdir drafts; echo old > drafts/old")
    play(project, graph([builder("owner", owns=["drafts/"]), builder()], ["owner builder", "builder done"]), land=True)
    assert "may not be changed\n```\ndrafts/old\n\n" in project.prompt("builder", 2)
    assert (project.files(), project.show("value.txt")) == ({"value.txt", "drafts/old"}, "good")


def test_owner_per_artifact_refuses_owners_that_overlap(project):
    nodes, edges = [builder("all", owns=["src/"]), builder("part", owns=["src/db/"])], ["all part", "part done"]
    assert any("GW_OWNERS_OVERLAP" in warning for warning in start(project, graph(nodes, edges)).plan().warnings)
    with pytest.raises(GatewrightError, match="GW_OWNERS_OVERLAP"):
        start(project, graph(nodes, edges, policies=[policy("owner-per-artifact")]), name="strict")


@pytest.mark.parametrize(
    ("policies", "code"), [([], "GW_CRITIC_INHERITS"), ([policy("critic-isolation")], "E_CRITIC_NOT_ISOLATED")]
)
def test_a_critic_never_continues_a_writers_conversation(project, policies, code):
    with pytest.raises(GatewrightError, match=code):
        start(project, reviewed_once(*policies, isolation="shared"))


@pytest.mark.parametrize("policies", [[], [policy("no-self-grading")]])
def test_nobody_grades_their_own_work_with_or_without_the_policy(make_project, policies):
    project = make_project({".gitignore": "cache\n"})
    document = graphs.reviewed() | {"policies": policies}
    document["nodes"][1]["allow"] = ["read-files", "edit-files"]
    project.script("builder", f"{REWORK}; echo hint > cache; echo my reasoning; verdict pass 'trust me'")
    project.script("critic", "test ! -e cache && echo mine > patch.txt && verdict pass")
    approved(play(project, document))
    assert project.calls == ["builder", "critic"] and "patch.txt" not in project.files()
    assert "my reasoning" not in project.prompt("critic") and "trust me" not in project.prompt("critic")


def test_evidence_required_holds_a_step_whose_evidence_is_missing(project):
    rule = policy("evidence-required", "edge:builder-critic")
    run = play(project, reviewed_once(rule, evidence=["shots/page.txt"]))
    assert (asked(run), project.calls, run.status().spent.dispatches) == ("failed", ["builder"], 1)
    assert "shots/page.txt" in question(run).message

    project.script("builder", f"{FIX}; mkdir shots; echo captured > shots/page.txt")
    assert play(project, reviewed_once(rule, evidence=["shots/page.txt"]), name="again").status().state == "succeeded"


def test_a_run_follows_the_graph_that_it_started_with(project):
    document = graphs.reviewed() | {"policies": [policy("no-live-graph-rewrite")]}
    commit(project.root, {"loop.json": json.dumps(document)})
    run = project.start(graph="loop.json")
    (project.root / "loop.json").write_text(json.dumps(graph([builder()], ["builder done"])))
    run.drive()
    assert (asked(run), project.calls) == ("gate", ["builder", "critic"])


def test_a_custom_policy_is_reported_as_not_enforced(project):
    run = play(project, graph([reader("scan")], ["scan done"], policies=[policy({"custom": "be-kind"})]), test="true")
    assert any("be-kind" in warning and "GW_NOT_ENFORCED" in warning for warning in run.plan().warnings)
    assert run.status().state == "succeeded"
