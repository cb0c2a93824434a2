"""The five team policies, with scripted builders, helpers and judges."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright import GatewrightError
from gatewright.events.config import Team
from gatewright.graph.shape import Shape
from gatewright.graph.templates import fill_slots, instantiate, slots_in
from gatewright.inputs.graph_file import GraphSurroundings, examine
from gatewright.patterns import PROGRAM_PATTERNS
from gatewright.programs.team_graph import with_team
from tests.support.git import git, write
from tests.support.graphs import builder, command, critic, graph
from tests.support.programs import OWN_FILE
from tests.support.project import asked

REPORT = 'report HELPER-REPORT.md "Found ${GATEWRIGHT_ITEM:-something} on ${SIDE:-home}"'
PATTERNS = [PROGRAM_PATTERNS / "task.grooph.json", *sorted(PROGRAM_PATTERNS.parent.glob("*.json"))]


def line(**fields):
    return f"echo '{json.dumps(fields)}'; "


def lists(*items):
    return line(type="result", items=items) + "true"


def spawn(*names, depth=1):
    return "".join(line(type="helper", id=name, state="started", depth=depth) for name in names)


def use(*names):
    return "".join(spawn(name) + line(type="helper", id=name, state="finished") for name in names)


def task(mode, **team):
    return {"id": "a", "team": {"mode": mode, **team}}


@pytest.fixture
def epic(epic):
    epic.script("team-briefer", lists("one"))
    epic.script("team-helper", REPORT)
    epic.script("team-judge", "verdict pass")
    return epic


def question(epic):
    run = epic.get("p.a")
    return asked(run), run.status().questions[0].message


def test_delegated_helpers_are_capped_run_once_and_report_to_the_builder(epic):
    epic.script("team-briefer", lists(*"wxyz"), lists(*"xyz"))
    epic.script("team-helper", f"hold help; echo stray > stray.txt; {REPORT}")
    epic.script("critic", "finding Again", "verdict pass")
    program = epic.start(task("delegated", max_helpers=3, max_concurrent=2), land=True)
    with ThreadPoolExecutor() as pool:
        driver = pool.submit(program.drive)
        try:
            epic.held("help", 2)
            time.sleep(0.3)  # in which a third would have started
            assert epic.calls.count("team-helper") == 2
        finally:
            epic.release("help")
    assert driver.result().state == "succeeded" and epic.files() == {"value.txt", "a.txt"}
    assert epic.calls == [*["team-briefer"] * 2, *["team-helper"] * 3, *["builder", "critic"] * 2]
    assert "lists 4 briefs, and the team has room for 3" in epic.prompt("team-briefer", 2)
    assert all(f"Found {item} on" in epic.prompt("builder", n) for item in "xyz" for n in (1, 2))
    assert "Found" not in epic.prompt("critic") and epic.get("p.a").replay().differences == ()


def test_one_helper_runs_on_another_harness_even_with_no_brief_and_sees_no_more_than_the_builder(epic):
    with pytest.raises(GatewrightError, match=r"Task a: .* other than the builder's, scripted"):
        epic.start(task("cross_provider"))
    write(epic.root, {"secret.txt": "the answers"})
    git(epic.root, "add", "secret.txt")
    git(epic.root, "commit", "-m", "Add the answers")
    away = f'[harnesses.away]\ncommand = ["sh", "{epic.stage}/agent"]\nenv = {{ SIDE = "away" }}\n'
    epic.configure(tables=f'{away}[roles.builder]\nhidden = ["secret.txt"]')
    epic.script("team-briefer", '[ -z "$SIDE" ] && [ ! -e secret.txt ]')
    epic.script("team-helper", f'[ "$GATEWRIGHT_ROLE" = helper ] && [ ! -e secret.txt ] && {REPORT}')
    assert epic.run(task("cross_provider"), land=True).status().state == "succeeded"
    assert "Found something on away" in epic.prompt("builder")


@pytest.mark.parametrize(
    ("team", "limits", "breach", "reason"),
    [
        ({"mode": "solo"}, {}, spawn("x"), "left it none"),
        (
            {"mode": "native_collaborative", "max_concurrent": 3},
            {"helpers": 1},
            spawn("x", "y"),
            "2 sub-agents at once",
        ),
        ({"mode": "native_collaborative"}, {}, spawn("x", depth=2), "started another"),
    ],
    ids=["solo", "capacity", "depth"],
)
def test_a_breach_stops_the_builder_and_keeps_its_edits(epic, team, limits, breach, reason):
    epic.builds("a", f"echo kept > early.txt; {breach} hold forever", OWN_FILE)
    assert epic.run(task(**team), limits=limits, land=True).status().state == "succeeded"
    assert reason in epic.prompt("builder", 2) and {"early.txt", "a.txt"} <= epic.files()


def test_a_native_helper_is_owed_once_and_the_total_is_for_the_whole_task(epic):
    epic.builds("a", *[OWN_FILE] * 3, use("x") + OWN_FILE, OWN_FILE, use("y", "z") + "hold forever", use("again") + ":")
    epic.script("critic", "finding Again")
    program = epic.run(task("native_collaborative", max_helpers=2))
    code, message = question(epic)
    assert code == "malformed" and "No sub-agent was started" in message and "critic" not in epic.calls
    assert "at least one sub-agent. Start at most 2 in all" in epic.prompt("builder")
    epic.get("p.a").answer("retry")
    program.drive()
    assert "You may give work to sub-agents. Start at most 1 in all" in epic.prompt("builder", 6)
    assert "left it 1" in epic.prompt("builder", 7) and "Work alone" in epic.prompt("builder", 7)
    code, message = question(epic)
    assert code == "failed" and "left it none" in message


def test_a_hybrid_shares_its_helpers_and_is_judged_at_most_max_rounds_times(epic):
    criteria = ["Zebra {{first}}, with `ticks`", "Aardvark second"]
    epic.script("team-briefer", lists(*"xyz"), lists(*"xy"))
    epic.builds("a", use("x") + OWN_FILE, OWN_FILE)
    epic.script("team-judge", "finding Unmet", "finding Unmet", "verdict pass")
    program = epic.run(task("layered_hybrid", max_helpers=3, max_rounds=2, criteria=criteria), land=True)
    assert question(epic)[0] == "max-iterations" and epic.calls[4:] == ["builder", "critic", "team-judge"] * 2
    assert f"1. {criteria[0]}\n2. {criteria[1]}\n" in epic.prompt("team-judge") and "Zebra" not in epic.prompt("critic")
    assert "Start at most 1 in all" in epic.prompt("builder") and "Unmet" in epic.prompt("builder", 2)
    epic.get("p.a").answer("continue")
    assert program.drive().state == "succeeded" and epic.landed() == ["a"]


def shape_of(document, root):
    found = examine(document, GraphSurroundings(root))
    assert [issue for issue in found.issues if issue.severity == "error"] == []
    return Shape(found.graph, None, found.prose_commands, ())


@pytest.mark.parametrize("path", PATTERNS, ids=lambda path: path.name.partition(".")[0])
def test_every_pattern_takes_a_team_and_keeps_what_guards_it(tmp_path, path):
    template = json.loads(path.read_text())
    document = instantiate(fill_slots(template, {key: f"true {key}" for key in slots_in(template)}))
    before = shape_of(document, tmp_path)
    after = shape_of(with_team(document, before, Team(mode="layered_hybrid", criteria=("Good",))), tmp_path)
    assert after.entries == ["team-briefer"] and after.required_checks() == before.required_checks()
    assert after.required_reviews() == [*before.required_reviews(), "team-judge"]
    assert sum("spawn-agents" in node.capabilities for node in after.dispatched_agents.values()) == 1


def test_only_the_team_says_who_may_spawn_and_a_routing_check_stays_one(tmp_path):
    nodes = [builder(allow=["edit-files", "spawn-agents"]), command("small", "true"), critic(allow=["spawn-agents"])]
    document = graph(nodes, ["builder small", "small done pass", "small critic fail", "critic done pass"])
    for team, spawners in [(Team(), []), (Team(mode="layered_hybrid", criteria=("Good",)), ["builder"])]:
        shape = shape_of(with_team(document, shape_of(document, tmp_path), team), tmp_path)
        assert [node.id for node in shape.dispatched_agents.values() if "spawn-agents" in node.capabilities] == spawners
        assert not shape.is_required("small")
    review = graph([critic()], ["critic done pass"])
    with pytest.raises(GatewrightError, match="no agent that edits"):
        with_team(review, shape_of(review, tmp_path), Team(mode="delegated"))
