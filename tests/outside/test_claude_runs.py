"""Whole runs through the command line, with the pinned Claude Code CLI on a scripted model."""

import json
import os
from pathlib import Path

import psutil
import pytest

from tests.graph.documents import agent, edge, loop
from tests.support.claude import claude_toml, kept_sessions
from tests.support.graphs import builder, cap, command, critic, graph
from tests.support.model_server import Hold, Tokens, answer, call, refuse, write_report
from tests.support.processes import alive, eventually, written_pids
from tests.support.project import finished
from tests.support.shared import shared

pytestmark = pytest.mark.harnesses

RUN = ("run", "Make the value good", "--name", "fix", "--harness", "claude")
# What the pinned CLI reports for one scripted response.
SONNET, OPUS = 0.00525, 0.0105
FIX = call("Bash", command="echo good > value.txt")
DONE = answer(summary="Made it good", commit_message="Make the value good")
PASS = answer(verdict="pass", summary="It is good")
PLANNER = agent("planner", "planner", outputs=["a plan"], allow=["read-files"])
BUILDER = builder(allow=["edit-files", "run-commands"])

CHECKLIST = "concepts/workshop/graphs/CHECKLIST.md"
KIT = "concepts/workshop/kit.js"
MEASURE = "concepts/workshop/tools/measure.mjs"
WORKSHOP = {
    CHECKLIST: "- There are 640 splats.\n- The next part is named.\n",
    KIT: "exports.splats = 0;\n",
    MEASURE: 'import kit from "../kit.js"; console.log("splats:", kit.splats); process.exit(+(kit.splats !== 640));',
}


@pytest.fixture
def make_claude_project(make_project, model, tmp_path, monkeypatch):
    monkeypatch.delenv("PYENV_ROOT", raising=False)

    def make(files=None, test='test = "grep -qx good value.txt"', sandbox="required"):
        return make_project(
            {"gatewright.toml": f"{test}\nsandbox = '{sandbox}'\n{claude_toml(model, tmp_path)}", **(files or {})}
        )

    return make


@pytest.fixture
def project(make_claude_project):
    return make_claude_project()


def question(project):
    (only,) = project.json("status", "fix")["questions"]
    return only


def agents_charges(project):
    return [charge["spent"] for charge in project.json("cost", "fix")["charges"] if charge["harness"]]


def test_a_failed_round_is_mended_reviewed_and_landed(project, model):
    model.add(call("Bash", command="echo fair > value.txt"), answer(summary="BUILDERS-OWN-WORDS"), FIX, DONE, PASS)

    project.cli(*RUN, code=3)
    assert project.untouched
    project.cli("approve", "fix")

    assert project.git("log", "--format=%s", f"{project.base}..main") == "Make the value good"
    assert (project.files(), project.show("value.txt")) == ({"value.txt"}, "good")
    first, second, review = model.prompts
    assert "came back" not in first and "`grep -qx good value.txt` failed" in second
    assert "+good" in review and "BUILDERS-OWN-WORDS" not in review
    assert [charge["usd"] for charge in agents_charges(project)] == [2 * SONNET, 2 * SONNET, OPUS]
    spent = project.json("status", "fix")["spent"]
    assert spent["usd"] == pytest.approx(4 * SONNET + OPUS)
    assert (spent["tokens"], spent["estimated"]) == (5 * Tokens().total, False)


def test_the_review_gate_graph_runs_unchanged(make_claude_project, model):
    graph = shared("mission/review-gate.grooph.json")
    project = make_claude_project(WORKSHOP, test="")
    model.add(
        call("Bash", command=f"echo 'exports.splats = 640;' > {KIT}; echo Splats > $GATEWRIGHT_OUT/CHANGES.md"),
        answer(summary="Drew the splats"),
        call("Bash", command=f"node {MEASURE}; echo '// by the critic' >> {KIT}"),
        write_report("REVIEW.md", "The part has NO-NAME"),
        answer(verdict="fail", summary="One item is unmet"),
        call("Bash", command=f"echo 'exports.part = \"wheel\";' >> {KIT}"),
        write_report("CHANGES.md", "Named the part"),
        answer(summary="Named the part", commit_message="Draw the wheel"),
        call("Bash", command="echo Both hold > $GATEWRIGHT_OUT/REVIEW.md"),
        PASS,
    )

    output = project.cli("run", "--graph", graph, "--name", "fix", "--harness", "claude", code=3).stdout
    project.cli("approve", "fix")

    assert project.git("diff", "--name-only", project.base, "main") == KIT
    assert project.show(KIT) == 'exports.splats = 640;\nexports.part = "wheel";'
    assert f"{KIT} were discarded" in output
    reports = {name: Path(path).read_text().strip() for name, path in project.json("status", "fix")["reports"].items()}
    assert reports == {"CHANGES.md": "Named the part", "REVIEW.md": "Both hold"}
    _, review, rework, _ = model.prompts
    assert "splats: 640" in review and "The next part is named." in review
    assert "NO-NAME" in rework
    critics = {"Bash", "Glob", "Grep", "Read", "StructuredOutput", "Write"}
    tools = [set(request.tools) - {"DeferredToolPlaceholder"} for request in model.openings]
    assert tools == [critics | {"Edit"}, critics] * 2
    for request in model.requests:
        assert "sonnet" in request.body["model"] and request.body["output_config"]["effort"] == "high"


def test_each_node_gets_its_own_model_and_effort(project, model):
    with (project.root / "gatewright.toml").open("a") as config:
        config.write('[roles.builder]\neffort = "low"\n')
    model.add(FIX, DONE, PASS)
    project.cli(*RUN, code=3)
    chosen = [(r.body["model"].split("-")[1], r.body["output_config"]["effort"]) for r in model.openings]
    assert chosen == [("sonnet", "low"), ("opus", "high")]


def test_a_builder_continues_the_planners_conversation_and_then_its_own(project, model, tmp_path):
    document = graph(
        [PLANNER, BUILDER, command("tests", "grep -qx good value.txt"), critic()],
        [
            edge("planner", "builder", isolation="shared"),
            edge("tests", "builder", when="fail", isolation="shared"),
            *("builder tests", "tests critic pass", "critic done pass"),
        ],
        [loop(members=["builder", "tests"], back=["tests-builder"], stops=[cap(3)])],
    )
    model.add(answer(summary="THE-PLAN"), call("Bash", command="echo fair > value.txt"), answer(summary="FIRST-TRY"))
    model.add(FIX, DONE, PASS)

    project.cli(*RUN, "--graph", project.graph(document), "--land")

    assert project.show("value.txt") == "good"
    _, build, _, rework, _, review = (request.text for request in model.requests)
    assert "THE-PLAN" in build and "Environment update" in build  # planners and builders have different workspaces
    assert "THE-PLAN" in rework and "FIRST-TRY" in rework
    assert "THE-PLAN" not in review and "FIRST-TRY" not in review
    assert [charge["usd"] for charge in agents_charges(project)] == [OPUS, 2 * OPUS, 2 * OPUS, OPUS]
    assert project.json("status", "fix")["spent"]["tokens"] == 6 * Tokens().total
    assert "Your working directory is now" in build and len(kept_sessions(tmp_path)) == 4


def test_each_item_gets_a_builder_that_continues_the_planners_conversation(project, model):
    spread = edge("planner", "builder", isolation="shared", concurrency={"max": 2})
    document = graph(
        [PLANNER, BUILDER, command("tests", "grep -qx good value.txt")], [spread, "builder tests", "tests done pass"]
    )
    model.add(answer(summary="THE-PLAN", items=["left", "right"]))
    for item in ("left", "right"):
        when = f"Yours:\\n{item}"
        model.add(call("Bash", command="echo good > value.txt; touch $GATEWRIGHT_ITEM", when=when))
        model.add(answer(summary="Done", when=when))

    project.cli(*RUN, "--graph", project.graph(document), "--land")

    assert project.files() == {"value.txt", "left", "right"}
    assert all("THE-PLAN" in request.text for request in model.requests[1:])
    assert [charge["usd"] for charge in agents_charges(project)] == [OPUS, 2 * OPUS, 2 * OPUS]


def test_a_lost_conversation_is_a_question_and_the_run_goes_on_once_it_is_back(make_claude_project, model, tmp_path):
    project = make_claude_project(sandbox="off")  # for a check to reach the conversations
    lose = command("tests", f"mv {tmp_path}/claude-home/.claude/projects {tmp_path}/moved; grep -qx good value.txt")
    document = graph(
        [BUILDER, lose],
        ["builder tests", edge("tests", "builder", when="fail", isolation="shared"), "tests done pass"],
        [loop(members=["builder", "tests"], back=["tests-builder"], stops=[cap(3)])],
    )
    model.add(call("Bash", command="echo fair > value.txt"), DONE, FIX, DONE)

    project.cli(*RUN, "--graph", project.graph(document), "--land", code=3)

    asked = question(project)
    assert asked["code"] == "failed" and "no longer has the conversation" in asked["message"]
    assert project.json("status", "fix")["spent"]["usd"] == 2 * OPUS
    (tmp_path / "moved").replace(tmp_path / "claude-home/.claude/projects")
    project.cli("resume", "fix")
    assert project.show("value.txt") == "good"


def test_a_budget_stops_the_builder_within_one_response_and_can_be_raised(project, model):
    model.add(FIX, *[call("Bash", command="true")] * 3, DONE, PASS)

    project.cli(*RUN, "--budget-usd", 3.5 * SONNET, code=3)

    assert (question(project)["code"], len(model.requests)) == ("budget", 4)
    spent = project.json("status", "fix")["spent"]
    assert (spent["usd"], spent["estimated"]) == (4 * SONNET, False)
    assert project.untouched and project.show("value.txt", "gatewright/fix") == "good"
    project.cli("resume", "fix", "--budget-usd", 1, code=3)
    project.cli("approve", "fix")
    assert project.show("value.txt") == "good"


def test_a_refused_key_costs_nothing_and_says_what_to_do(project, model):
    model.add(refuse(401, "authentication_error", "invalid x-api-key"))

    assert "claude auth login" in project.cli(*RUN, code=3).stdout

    spent = project.json("status", "fix")["spent"]
    assert (spent["usd"], spent["dispatches"]) == (0, 0)
    assert len(model.requests) <= 3 and project.untouched
    model.replace(FIX, DONE, PASS)
    project.cli("resume", "fix", code=3)
    assert question(project)["code"] == "gate"


def test_killing_the_engine_during_a_command_loses_nothing_and_leaves_nothing(make_claude_project, model):
    project = make_claude_project(sandbox="off")  # for the command to give its process ids
    pids = project.stage / "pids"
    command = f"echo kept > early.txt; sleep 600 & echo $! >> {pids}; echo $$ >> {pids}; wait"
    model.add(call("Bash", command=command, tokens=Tokens(cache_read=150_000)), FIX, DONE, PASS)
    engine = project.spawn(*RUN)
    sleepers = written_pids(pids, 2)
    eventually(lambda: project.status().spent.tokens == Tokens(cache_read=150_000).total)
    started = {*sleepers, *(child.pid for child in psutil.Process(engine.pid).children(recursive=True))}

    os.kill(engine.pid, 9)

    eventually(lambda: not alive(started), seconds=5)
    assert project.json("status", "fix")["state"] == "interrupted"
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert (project.show("early.txt"), project.show("value.txt")) == ("kept", "good")
    assert "cut short" in model.requests[1].text
    killed = agents_charges(project)[0]
    assert killed["estimated"] and 0.01 < killed["usd"] < 0.1  # by its tokens, not the role's flat dollar


def test_steering_keeps_the_edits_and_reaches_the_builder_and_the_critic(project, model):
    hold = Hold()
    model.add(call("Bash", command="echo kept > early.txt"), answer(summary="Never sent", hold=hold), FIX, DONE, PASS)
    engine = project.spawn(*RUN, "--json")
    hold.wait()

    project.cli("steer", "fix", "-m", "Use lower case")

    status = json.loads(finished(engine, 3).stdout)
    assert (status["round"], status["questions"][0]["code"]) == (0, "gate")
    assert ["Use lower case" in request.text for request in model.requests] == [False, False, True, True, True]
    project.cli("approve", "fix")
    assert (project.show("early.txt"), project.show("value.txt")) == ("kept", "good")
