"""From a brief to landed commits: each profile, each way back, and what a plan that an agent wrote may say."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.patterns import PROGRAM_PATTERNS
from tests.support.git import commit, write
from tests.support.playing import question
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE
from tests.support.project import approved, asked, finished

BRIEF = "# Export orders\n\nPeople want their orders as CSV."
PLAN = "tasks:\n  - {id: a, goal: Do a}\n  - {id: b, goal: Do b, needs: a}\n"
ONE = "tasks:\n  - {id: a, goal: Do a}\n"


def document(profile):
    return json.loads((PROGRAM_PATTERNS / f"brief-{profile}.grooph.json").read_text())


def writes(node):
    """A script that meets the node's contract, with other words each time."""
    ((name, terms),) = next(n for n in document("full")["nodes"] if n["id"] == node)["gatewright"]["contract"].items()
    sections = terms if isinstance(terms, list) else [*terms["sections"], *terms["when"]["replan"]]
    headings = "".join(f"## {section}\n" for section in sections)
    return f'report {name} "{headings}by $GATEWRIGHT_ROLE, draft $N"'


def plans(epic, *texts):
    write(epic.stage, {f"tasks.{n}.yaml": text for n, text in enumerate(texts)})
    copies = (f'cp "$STAGE/tasks.{n}.yaml" "$GATEWRIGHT_OUT/tasks.yaml"' for n in range(len(texts)))
    epic.script("architect", *(f"{writes('architect')}; {copy}" for copy in copies))


def verdicts(epic, *results):
    epic.script("verifier", *(f"{writes('verifier')}; {result}" for result in results))


@pytest.fixture
def line(epic):
    write(epic.stage, {"brief.md": BRIEF})
    epic.brief = epic.stage / "brief.md"
    epic.script("analyst", writes("analyst"))
    epic.script("ops", writes("ops"))
    plans(epic, ONE)
    verdicts(epic, "verdict pass")
    return epic


def on_to(run, gate):
    while question(run).node != gate:
        approved(run)
    return run


def answered(run, option, note):
    run.answer(option, note)
    run.drive()
    return run


def test_the_standard_line_survives_a_kill_and_lands_a_commit_for_each_task(line):
    line.script("analyst", "report spec.md 'No headings'", writes("analyst"))
    line.builds("b", f"hold b; {OWN_FILE}")
    line.configure(tables='[roles.verifier]\nmodel = "keen"\n[roles.critic]\nmodel = "any"\nestimate_usd = 0.125')
    plans(line, PLAN.replace("needs: a", 'needs: a, checks: "test -e b.txt\\ntrue"'))
    line.cli("run", "--brief", line.brief, "--name", "p", code=3)
    assert "spec.md lacks these headings" in line.prompt("analyst", 2) and BRIEF in line.prompt("analyst")
    shown = line.cli("approve", "p", code=3).stdout
    assert "b: Do b" in shown and r"runs: test -e b.txt\ntrue" in shown and not line.built
    engine = line.spawn("approve", "p")
    line.held("b")
    engine.kill()
    engine.communicate()
    line.release("b")
    eventually(lambda: line.status("p").state == "interrupted")
    finished(line.spawn("resume", "p"), 3)
    assert "by analyst, draft 2" in line.prompt("builder") and "by architect" in line.prompt("critic")
    assert line.untouched and approved(line.get()).landed == line.tip()
    assert (line.landed(), line.files()) == (["a", "b"], {"value.txt", "a.txt", "b.txt"})
    assert [line.calls.count(node) for node in ("analyst", "architect", "verifier")] == [2, 1, 1]
    receipt = line.get().check_receipt().receipt
    assert [(review.node, review.model) for review in receipt.reviews] == [("verifier", "keen")]
    assert {agent.role: agent.usd for agent in receipt.agents}["verifier"] == 0.125
    assert line.get().replay().differences == () and line.status("p").program.title == "Export orders"


@pytest.mark.programs
def test_in_the_full_line_every_answer_goes_to_whoever_can_mend_it(line):
    run = line.run(brief=line.brief, profile="full")
    ways_back = [
        ("spec-gate", "reject", "analyst"),
        ("plan-gate", "reject", "architect"),
        ("plan-gate", "respec", "analyst"),
        ("merge-gate", "replan", "architect"),
        ("merge-gate", "respec", "analyst"),
        ("merge-gate", "reject", "builder"),
        ("release-gate", "redraft", "ops"),
        ("release-gate", "replan", "architect"),
        ("release-gate", "reject", "builder"),
    ]
    for gate, option, node in ways_back:
        on_to(run, gate)
        before = len(line.calls)
        answered(run, option, f"{option} at {gate}, please")
        assert line.calls[before] == node
        assert f"{option} at {gate}, please" in line.prompt(node, line.calls.count(node))
    answered(on_to(run, "release-gate"), "respec", "Once more")
    assert asked(run) == "max-iterations" and line.untouched
    answered(run, "continue", "")
    assert question(run).node == "spec-gate"
    assert approved(on_to(run, "release-gate")).landed and line.landed() == ["a", "repair-1", "repair-2"]
    assert run.check_receipt().receipt.approved.gate == "release-gate"


@pytest.mark.programs
def test_a_patch_is_one_task_between_two_gates(line):
    declined = line.run(brief=line.brief, profile="patch", name="no")
    assert BRIEF in question(declined).message
    assert answered(declined, "reject", "Not now").status().state == "halted" and not line.calls
    run = line.run(brief=line.brief, profile="patch")
    answered(on_to(run, "merge-gate"), "reject", "Quote the commas")
    assert approved(run).landed and line.landed() == ["task", "repair-1"]
    assert set(line.calls) == {"builder", "critic"} and line.git("log", "-1", "--format=%s", "main~") == "Export orders"


@pytest.mark.programs
def test_the_verifier_has_the_code_repaired_or_the_plan_made_again(line):
    verdicts(line, "finding 'R1 fails'", "verdict replan 'Nothing meets R2'", "verdict pass")
    plans(line, ONE, PLAN.replace("Do a", "Do a differently"), PLAN)
    run = on_to(line.run(brief=line.brief), "plan-gate")
    approved(run)
    assert "R1 fails" in line.prompt("builder", 2) and "by verifier, draft 1" in line.prompt("builder", 2)
    for words in ("Nothing meets R2", "a: landed", "repair-1: landed", "by verifier, draft 2", "goal: Do a"):
        assert words in line.prompt("architect", 2)
    assert "Task a has landed, so it cannot be changed" in line.prompt("architect", 3)
    assert "a has landed" in question(run).message
    assert approved(on_to(run, "merge-gate")).landed and line.landed() == ["a", "repair-1", "b"]


@pytest.mark.parametrize("by", ["task", "program"])
@pytest.mark.programs
def test_an_escalation_can_ask_for_a_new_plan(line, by):
    plans(line, PLAN, PLAN.replace("Do b", "Do b another way") if by == "task" else PLAN.replace("id: b", "id: c"))
    line.builds("b", """echo '{"type": "result", "question": "Is this even possible?"}'""", OWN_FILE)
    run = on_to(line.run(brief=line.brief), "plan-gate")
    approved(run)
    if by == "program":
        line.get("p.b").cancel()
        run.drive()
    answered(line.get("p.b") if by == "task" else run, "replan", "Go round it")
    why = "Is this even possible?" if by == "task" else "p.b has ended"
    assert all(words in line.prompt("architect", 2) for words in (why, "Go round it", "a: landed", "b: started"))
    assert ("b is dropped" in question(run).message) == (by == "program")
    assert approved(on_to(run, "merge-gate")).landed and line.landed() == ["a", "b" if by == "task" else "c"]
    assert by == "program" or "Do b another way" in line.prompt("builder", 3)


def test_a_bad_plan_goes_back_to_the_architect_with_its_lines_before_any_gate(line):
    faults = {
        "tasks:\n\t- id: a": "tasks.yaml:2",
        PLAN.replace("Do a", "Do a, needs: b"): "cycle",
        PLAN.replace("needs: a", "needs: z"): "tasks.yaml:3",
        "defaults:\n  limits: {usd: 900}\n" + ONE: "tasks.yaml:2: defaults.limits is for the owner",
        ONE.replace("Do a", "Do a, harness: scripted"): "harness is for the owner",
        ONE.replace("Do a", f"Do a, graph: '{line.graph({})}'"): "only a built-in pattern",
        ONE.replace("Do a", "Do a, graph: sweep"): "Task a: ",
    }
    plans(line, *faults, ONE.replace("Do a", "Do a, graph: grind"))
    run = line.run(brief=line.brief)
    approved(run)
    for _ in range(2):
        assert asked(run) == "malformed"
        answered(run, "retry", "")
    for n, words in enumerate(faults.values(), 2):
        assert words in line.prompt("architect", n)
    assert question(run).node == "plan-gate" and "graph: grind" in question(run).message


@pytest.mark.programs
def test_a_plan_that_has_not_passed_its_gate_is_never_taken_up(line):
    plans(line, ONE, PLAN)
    run = answered(on_to(line.run(brief=line.brief), "merge-gate"), "replan", "More")
    write(run.edit(), {"by-hand.txt": "x"})
    run.finish_edit()
    run.drive()
    assert question(run).node == "merge-gate" and line.built == ["a"]


@pytest.mark.programs
def test_a_note_during_replanning_reaches_the_new_tasks_and_an_overlap_is_verified_again(line):
    plans(line, ONE, PLAN)
    line.builds("b", "echo same > value.txt; touch b.txt")
    run = on_to(line.run(brief=line.brief), "merge-gate")
    run.answer("replan", "More")
    run.steer("Mind the commas")
    run.drive()
    assert question(run).node == "plan-gate"
    on_to(run, "merge-gate")
    commit(line.root, {"value.txt": "same\n"})
    assert approved(run).landed and line.landed() == ["a", "b"]
    assert "Mind the commas" in line.prompt("builder", 2) and line.calls.count("verifier") == 3


@pytest.mark.programs
def test_a_graph_of_ones_own_can_run_tasks(line):
    graph = document("standard")
    graph = json.loads(json.dumps(graph).replace("tasks.yaml", "work.json"))
    line.script("architect", f"""{writes("architect")}; report work.json '[{{"id": "j", "goal": "Do j"}}]'""")
    run = line.project.run("Export orders", graph=line.graph(graph), name="p")
    assert approved(on_to(run, "merge-gate")).landed and line.landed() == ["j"]
    with pytest.raises(GatewrightError, match="both say"):
        line.start(brief=line.brief, graph=line.graph(graph), profile="full", name="q")


def with_setting(**settings):
    graph = document("standard")
    for node in graph["nodes"]:
        node |= settings.get(node["id"], {})
    return graph


@pytest.mark.parametrize(
    ("graph", "codes"),
    [
        *((document(profile), set()) for profile in ("patch", "standard", "full")),
        (with_setting(analyst={"role": "lead", "gatewright": {"tasks": True}}), {"E_SECOND_LEAD"}),
        (with_setting(analyst={"gatewright": {"tasks": True}}), {"GW_TASKS_NOT_LEAD"}),
        (with_setting(tasks={"gatewright": {"tasks": "other.yaml"}}), {"GW_TASKS_NO_PLAN"}),
        (with_setting(tasks={"gatewright": {"tasks": "plan.md"}}), {"GW_TASKS_NO_PLAN"}),
        (with_setting(architect={"outputs": ["plan.md", "tasks.yaml, if needed"]}), {"GW_TASKS_NO_PLAN"}),
        (
            with_setting(
                architect={"outputs": ["plan.md"]}, verifier={"outputs": ["verification-report.md", "tasks.yaml"]}
            ),
            {"GW_TASKS_NO_PLAN"},
        ),
    ],
)
def test_what_validate_says_of_the_setting(tmp_path, graph, codes):
    write(tmp_path, {"graph.json": json.dumps(graph)})
    issues = gatewright.validate(tmp_path / "graph.json", cwd=tmp_path).issues
    assert {issue.code for issue in issues if issue.severity == "error" or not codes} == codes


def test_a_part_of_a_brief_is_verified_again_and_only_then_lands(line):
    plans(line, PLAN)
    run = line.run(brief=line.brief)
    with pytest.raises(GatewrightError, match=r"no task|yet to build"):
        on_to(run, "plan-gate").approve(without=["b"])
    on_to(run, "merge-gate").approve(without=["b"])
    assert run.drive().landed and line.landed() == ["a"]
    assert "left these tasks for later" in line.prompt("verifier", 2)
