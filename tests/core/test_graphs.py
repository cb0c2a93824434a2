"""Checks, gates, prompts and reports in graphs other than the default."""

import pytest

from tests.graph.documents import edge, loop, node
from tests.support import graphs
from tests.support.git import commit
from tests.support.graphs import READS, builder, command, critic, gate, graph
from tests.support.project import FIX, REWORK, asked


def test_a_check_that_cannot_start_is_a_question(project):
    run = project.run(test="no-such-program")
    assert asked(run) == "environment" and "no-such-program cannot be run" in run.status().questions[0].message
    assert (project.calls, run.status().round) == (["builder"], 0)


@pytest.mark.parametrize(("script", "state"), [("exit 0", "succeeded"), ("exit 1", "halted"), ("exit 2", "waiting")])
def test_a_routing_check_that_errs_is_a_question(project, script, state):
    nodes = [command("scan", script), node("stop", "stop", outcome="halt")]
    document = graph(nodes, ["scan done pass", "scan stop fail"])
    project.test("true")
    assert project.run(graph=project.graph(document)).status().state == state


def test_a_check_goes_by_what_it_prints_when_its_prose_says_so(project):
    document = graphs.grind("grep -c bad value.txt")
    document["nodes"][1]["check"]["pass"] = "the printed count is 0"
    project.script("builder", "echo still bad > value.txt", FIX)
    assert project.run(graph=project.graph(document)).status().state == "succeeded"
    assert project.calls == ["builder"] * 2


def test_reports_pass_from_an_agent_to_a_check_and_on_to_a_critic(project):
    nodes = [
        builder("planner", role="planner", outputs=["PLAN.md"], allow=READS),
        command("capture", "mkdir shots && cp PLAN.md shots/one.txt"),
        critic(),
    ]
    edges = ["planner capture", edge("capture", "critic", when="pass", evidence=["shots/ of it"]), "critic done pass"]
    project.test("true")
    project.script("planner", "report PLAN.md 'the plan'")
    project.script(
        "critic", 'grep -q plan "$GATEWRIGHT_OUT/shots/one.txt" && test ! -e "$GATEWRIGHT_OUT/PLAN.md" && verdict pass'
    )
    assert project.run(graph=project.graph(graph(nodes, edges))).status().state == "succeeded"


def test_a_report_that_is_a_link_is_not_followed(project):
    (project.stage / "secret").write_text("hunter2")
    project.script("critic", 'ln -s "$STAGE/secret" "$GATEWRIGHT_OUT/REVIEW.md"; verdict pass')
    assert project.run().status().reports == {}


def test_a_critic_gets_the_bases_conventions_and_nothing_of_the_builders_account(project):
    commit(project.root, {"AGENTS.md": "Prefer small functions.\n"})
    project.script("builder", f"{FIX}; rm AGENTS.md; echo my private reasoning; verdict pass 'trust me'")
    project.run()
    prompt = project.prompt("critic")
    assert "\nPrefer small functions." in prompt
    assert "private reasoning" not in prompt and "trust me" not in prompt


def test_a_large_diff_goes_in_a_file(project):
    project.script("builder", f"{FIX}; seq 100000 > numbers")
    project.script("critic", 'grep -qx +50000 "$GATEWRIGHT_OUT/.evidence/change.diff" && verdict pass')
    assert asked(project.run()) == "gate"
    prompt = project.prompt("critic")
    assert len(prompt) < 40_000 and "+1\n" in prompt and "+100000\n" in prompt


def test_an_agent_is_told_where_it_stands(project):
    project.script(
        "builder",
        'echo "$GATEWRIGHT_RUN $GATEWRIGHT_ROLE $GATEWRIGHT_ROUND" >> seen',
        f'echo "$GATEWRIGHT_ROUND" >> seen; {FIX}',
    )
    assert project.show("seen", project.run().status().candidate) == "fix builder 0\n1"


def test_gate_options_map_to_edges_and_an_unrouted_refusal_halts(project):
    nodes = [builder(), gate(options=["ship it", "later", "drop"]), node("parked", "stop")]
    path = project.graph(graph(nodes, ["builder gate", "gate done pass", "gate parked later"]))
    results = {}
    for option in ("later", "drop", "ship"):
        run = project.run(graph=path, name=option)
        run.answer(option)
        results[option] = run.drive().state, bool(run.status().landed)
    assert results == {"later": ("succeeded", False), "drop": ("halted", False), "ship": ("succeeded", True)}


def test_a_refusal_that_the_graph_calls_success_does_not_land(project):
    run = project.run(graph=project.graph(graph([builder(), gate()], ["builder gate", "gate done"])), land=True)
    run.reject("No")
    assert (run.drive().state, project.untouched) == ("succeeded", True)


def test_a_cap_with_then_cannot_land_failing_work(project):
    retro = builder("retro", role="researcher", allow=READS)
    document = graphs.grind(
        project.test_command, graphs.cap(2, then="retro"), extra_nodes=[retro], extra_edges=["retro done"]
    )
    project.script("builder", 'echo "$N" > value.txt')
    project.script("retro", "true")
    assert project.run(graph=project.graph(document), land=True).status().state == "halted"
    assert project.calls == ["builder", "builder", "retro"] and project.untouched
    assert "cap of 2 rounds" in project.prompt("retro")


def test_a_goal_and_slot_values_stay_text(project):
    document = graph([builder(brief="Mind {{topic}}")], ["builder done"], [], goal="{{task}} Be brief.")
    project.run("Render {{name}} and $(id).", graph=project.graph(document), slots={"topic": '"{{task}}"'})
    assert "Render {{name}} and $(id).\n\nBe brief." in project.prompt("builder")
    assert 'Mind "{{task}}"' in project.prompt("builder")


def test_an_inner_loop_starts_afresh_in_each_round_of_the_outer(project):
    edges = ["builder tests", "tests builder fail", "tests critic pass", "critic builder fail", "critic done pass"]
    loops = [
        loop(id="inner", members=["builder", "tests"], back=["tests-builder"], stops=[graphs.cap(2)]),
        loop(id="outer", members=["builder", "tests", "critic"], back=["critic-builder"], bar=graphs.bar("it")),
    ]
    loops[1]["stops"] = [graphs.cap(2)]
    project.script("builder", "echo no > value.txt", FIX, "echo nor > value.txt", REWORK)
    project.script("critic", "verdict fail", "verdict pass")
    document = graph([builder(), command("tests", project.test_command), critic()], edges, loops)
    assert project.run(graph=project.graph(document)).status().state == "succeeded"
    assert project.calls == ["builder", "builder", "critic"] * 2


def test_a_template_with_an_empty_slot_does_not_start(project):
    document = graph([builder(brief="Mind {{topic}}")], ["builder done"])
    assert "--set topic=" in project.cli("run", "goal", "--graph", project.graph(document), code=2).stderr
    assert project.calls == []
