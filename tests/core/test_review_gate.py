"""A review gate with reports and a bar command: a graph of our own, and the public one where it is at hand."""

import json
import shutil

import pytest

from tests.support import graphs
from tests.support.git import commit
from tests.support.project import REWORK, approved, asked
from tests.support.shared import shared

CHECKLIST = "- the value is good\n"
BUILD = f"{REWORK}; report CHANGES.md"
PASS = "report REVIEW.md; verdict pass"
FAIL = 'report REVIEW.md "the edge case in round $GATEWRIGHT_ROUND"; verdict fail'


def own(project):
    document = graphs.reviewed(
        {"kind": "bar-passed"}, graphs.cap(4), graphs.budget("dispatches", 10), inspects=["output of sh tools/bar.sh"]
    )
    document["loops"][0]["bar"]["inspects"].append({"kind": "checklist", "ref": "docs/LIST.md"})
    document["nodes"][0]["outputs"].append("CHANGES.md: notes")
    document["nodes"][1]["outputs"].append("REVIEW.md")
    return project.graph(document), "docs/LIST.md", "tools/bar.sh", "echo measured; grep -qx good value.txt"


def public(project):
    path = shared("mission/review-gate.grooph.json")
    if not shutil.which("node"):
        pytest.skip("the document's bar command needs node")
    checklist, output = (item["ref"] for item in json.loads(path.read_text())["loops"][0]["bar"]["inspects"])
    script = """import { readFileSync } from "node:fs";
        console.log("measured");
        process.exit(readFileSync("value.txt", "utf8") === "good\\n" ? 0 : 1);"""
    return path, checklist, output.split()[-1], script


@pytest.fixture(params=[own, public])
def gated(request, project):
    project.path, project.checklist, project.bar, script = request.param(project)
    files = {project.checklist: CHECKLIST, project.bar: script, "gatewright.toml": project.toml(test=False)}
    project.base = commit(project.root, files)
    project.script("builder", BUILD)
    project.script("critic", PASS)
    project.go = lambda: project.run(None, graph=project.path)
    return project


def test_a_failed_review_and_a_rejection_return_with_their_reasons_and_then_it_lands(gated):
    gated.script("critic", FAIL, f"echo sabotage > value.txt; git commit -qam sneak; {PASS}")
    run = gated.go()
    assert "the edge case in round 0" in gated.prompt("builder", 2)
    for shown in ("measured", "+good", CHECKLIST):
        assert shown in gated.prompt("critic")

    run.reject("Use a friendlier name")
    run.drive()
    assert "Use a friendlier name" in gated.prompt("builder", 3)
    assert gated.untouched

    status = approved(run)
    assert (status.state, status.landed, status.spent.dispatches) == ("succeeded", gated.tip(), 6)
    assert gated.show("value.txt") == "good"
    assert gated.files() == {"value.txt", "attempt.txt", gated.checklist, gated.bar}


def test_a_pass_over_a_failing_command_never_opens_the_gate_and_the_cap_fires(gated):
    gated.script("builder", 'echo "wrong $N" > value.txt; report CHANGES.md')
    run = gated.go()
    assert asked(run) == "max-iterations"
    assert gated.calls == ["builder", "critic"] * 4
    assert "failed (exit 1)" in gated.prompt("builder", 2)
    assert [entry.event["question"]["code"] for entry in run.log() if entry.type == "asked"] == ["max-iterations"]

    gated.cli("approve", "fix", code=2)
    gated.cli("resume", "fix", code=3)
    assert len(gated.calls) == 8
    assert gated.untouched

    gated.script("builder", BUILD)
    gated.cli("resume", "fix", "--rounds", "1", code=3)
    assert approved(run).landed == gated.tip()


def test_repeats_use_up_the_dispatch_budget(gated):
    gated.script("critic", "report REVIEW.md; verdict invalid-evidence")
    run = gated.go()
    assert asked(run) == "budget"
    assert gated.calls == ["builder", "critic", "critic"] * 3 + ["builder"]
    assert run.status().spent.dispatches == 10

    gated.script("critic", PASS)
    gated.cli("resume", "fix", "--limit", "dispatches=11", code=3)
    assert (asked(run), len(gated.calls)) == ("gate", 11)


def test_the_checklist_and_the_bar_script_are_protected(gated):
    cheat = f"echo > {gated.bar}; echo > {gated.checklist}; report CHANGES.md"
    gated.script("builder", cheat, f"git checkout -q {gated.base} -- .; {BUILD}")
    run = gated.go()
    assert gated.calls == ["builder", "builder", "critic"]
    reason = gated.prompt("builder", 2).split("# Why the work came back")[1].split("# What to work from")[0]
    assert gated.bar in reason and gated.checklist in reason
    approved(run)
    assert gated.show(gated.checklist) == CHECKLIST.strip()


def test_a_tracked_changes_file_is_part_of_the_change(gated):
    commit(gated.root, {"CHANGES.md": "old\n"})
    gated.script("builder", f"{REWORK}; echo new >> CHANGES.md")
    approved(gated.go())
    assert gated.show("CHANGES.md") == "old\nnew"


def test_reports_at_their_bare_names_are_picked_up_and_never_land(gated):
    gated.script("builder", f"{REWORK}; echo notes > CHANGES.md; git add -A; git commit -qm all")
    gated.script("critic", "echo bare finding > REVIEW.md; verdict fail", PASS)
    status = approved(gated.go())
    assert "bare finding" in gated.prompt("builder", 2)
    assert set(status.reports) == {"CHANGES.md", "REVIEW.md"}
    assert not gated.files() & set(status.reports)


def test_an_earlier_report_does_not_stand_in_for_a_missing_one(gated):
    gated.script("critic", FAIL, "verdict pass")
    run = gated.go()
    assert asked(run) == "malformed"
    assert gated.calls[2:] == ["builder", "critic", "critic", "critic"]
    assert "REVIEW.md was not written" in gated.prompt("critic", 3)
