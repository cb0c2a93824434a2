"""`run --dry-run` shows everything that a run could do, and does none of it."""

import pytest

import gatewright
from tests.support import graphs
from tests.support.graphs import budget, cap
from tests.support.playing import play
from tests.support.project import asked

MODELS = '[harnesses.scripted.models]\nfast = "small-1"\n[roles.critic]\nmodel = "large-2"\neffort = "high"'


def files_under(*folders):
    return {path for folder in folders for path in folder.rglob("*")}


def test_it_shows_the_steps_the_cast_every_command_and_the_worst_case_and_creates_nothing(project, tmp_path, home):
    setup, check, bar, evidence = (f"touch ../{name}" for name in ("setup", "check", "bar", "evidence"))
    project.configure(f'setup = "{setup}"', MODELS)
    document = graphs.reviewed(cap(3), budget("dispatches", 7), budget("usd", 4), inspects=[f"output of {bar}"])
    document["nodes"][0] |= {"model": {"tier": "fast"}, "inputs": [f"output of {evidence}"]}
    document["nodes"].append(graphs.command("lint", check))
    document["edges"] = graphs.graph([], ["builder lint", "lint critic pass"])["edges"] + document["edges"][1:]
    document["loops"][0]["members"].append("lint")
    arguments = ["run", "goal", "--dry-run", "--graph", project.graph(document), "--test", "true"]
    before = files_under(tmp_path, home)

    plan = project.json(*arguments)
    steps = {step["node"]: step for step in plan["steps"]}
    assert list(steps) == ["builder", "critic", "gate", "done", "lint"]
    assert [(steps[name]["harness"], steps[name]["model"], steps[name]["tools"]) for name in ("builder", "critic")] == [
        ("scripted", "small-1", ["edit-files"]),
        ("scripted", "large-2", ["read-files", "write-outputs"]),
    ]
    assert steps["critic"]["then"] == ["builder on fail", "gate on pass"]
    assert (plan["setup"], set(plan["commands"])) == (setup, {"true", check, bar, evidence})
    assert (plan["worst_case"], plan["landing"]) == ({"dispatches": 7, "usd": 4}, "on approval")

    shown = " ".join(project.cli(*arguments).stdout.split())
    cast = ["scripted, small-1 with edit-files", "scripted, large-2, high effort with read-files, write-outputs"]
    for text in (*cast, setup, check, bar, evidence, "7 dispatches and $4.00", "nothing was started"):
        assert text in shown
    assert (files_under(tmp_path, home), project.calls) == (before, [])


@pytest.mark.parametrize(
    ("limits", "dispatches", "usd"), [({}, 40, 20), ({"dispatches": 5, "usd": "unlimited"}, 5, None)]
)
def test_the_worst_case_is_what_the_limits_allow(project, limits, dispatches, usd):
    worst = gatewright.dry_run("goal", cwd=project.root, graph=project.graph(graphs.reviewed()), limits=limits)
    assert (worst.worst_case.dispatches, worst.worst_case.usd) == (dispatches, usd)


def test_a_run_that_never_passes_reaches_the_worst_case_and_no_more(project):
    project.script("builder", 'echo "$N" > value.txt')
    run = play(project, graphs.grind(project.test_command, cap(9), budget("dispatches", 3)))
    assert asked(run) == "budget" and run.status().spent.dispatches == run.plan().worst_case.dispatches == 3


def test_it_refuses_what_a_run_would(project):
    with pytest.raises(gatewright.GatewrightError, match="cannot be run"):
        gatewright.dry_run("goal", cwd=project.root, graph=project.graph(graphs.graph([], ["nobody done"])))
