"""Each built-in pattern does what it says, from its first dispatch to what lands."""

import json

import pytest

import gatewright
from tests.support.project import FIX, REWORK, approved, asked

SPECIALISTS = ["correctness", "design", "performance", "security"]
CONTESTANTS = ["minimal", "rethink", "robust"]
TICK = """awk '!done && sub(/\\[ \\]/, "[x]") { done = 1 } 1' "$GATEWRIGHT_OUT/STEPS.md" > "$STAGE/ticked"
cp "$STAGE/ticked" "$GATEWRIGHT_OUT/STEPS.md"
"""


def lands(project, run, *files):
    """Nothing is on the target before the approval, and no report is on it afterwards."""
    assert project.untouched
    status = approved(run)
    assert (status.state, status.landed) == ("succeeded", project.tip()), status.reason
    assert project.show("value.txt") == "good"
    assert project.files() == {"value.txt", *files}


def test_every_pattern_has_a_test_here():
    names = [pattern.name.replace("-", "_") for pattern in gatewright.list_patterns()]
    assert [name for name in names if not any(test.startswith(f"test_{name}_") for test in globals())] == []


def test_default_pays_for_a_review_only_once_the_tests_pass(project):
    project.script("builder", "echo worse > value.txt", REWORK)
    project.script("critic", "finding 'a bug'", "verdict pass")
    lands(project, project.run(), "attempt.txt")
    assert project.calls == ["builder", "builder", "critic", "builder", "critic"]


def test_grind_asks_nobody_and_leaves_the_work_on_its_branch(project):
    project.script("builder", "echo worse > value.txt", FIX)
    assert project.run(graph="grind").status().state == "succeeded"
    assert project.calls == ["builder", "builder"]
    assert project.untouched and project.show("value.txt", "gatewright/fix") == "good"


def test_grind_stops_when_the_same_failure_keeps_coming_back(project):
    project.script("builder", 'echo "$N" > attempt.txt')
    assert asked(project.run(graph="grind")) == "diminishing-returns"
    assert project.calls == ["builder"] * 4


def test_review_gate_needs_no_test_command(project):
    project.configure(test=False)
    project.test("false")
    project.script("builder", REWORK)
    project.script("critic", "finding 'a wrong default'", "verdict pass")
    lands(project, project.run(graph="review-gate"), "attempt.txt")
    assert project.calls == ["builder", "critic", "builder", "critic"]


def test_second_opinion_sends_only_the_critic_to_the_other_harness(project):
    command = json.dumps(["env", "WHO=other", "sh", str(project.stage / "agent")])
    project.configure(tables=f"[harnesses.other]\ncommand = {command}")
    note = 'echo "$GATEWRIGHT_NODE:$WHO" >> "$STAGE/who"'
    project.script("builder", f"{note}; {FIX}")
    project.script("critic", f"{note}; verdict pass")
    lands(project, project.run(graph="second-opinion", slots={"critic-harness": "other"}))
    assert (project.stage / "who").read_text().split() == ["builder:", "critic:other"]


def test_second_opinion_refuses_a_harness_that_is_not_set_up(project):
    with pytest.raises(gatewright.GatewrightError, match="nowhere"):
        project.start(graph="second-opinion", slots={"critic-harness": "nowhere"})


def test_spec_first_builds_and_reviews_against_the_agreed_spec(make_project):
    project = make_project({"SPEC.md": "An older spec of the project's own\n"})
    project.script("specifier", "report SPEC.md 'first draft'", "report SPEC.md 'second draft'")
    run = project.run(graph="spec-first")
    run.reject("Leave the exports out")
    run.drive()
    assert project.calls == ["specifier", "specifier"]
    assert all(words in project.prompt("specifier", 2) for words in ("first draft", "Leave the exports out"))
    approved(run)
    lands(project, run, "SPEC.md")
    assert project.calls == ["specifier", "specifier", "builder", "critic"]
    for prompt in map(project.prompt, ("builder", "critic")):
        assert "second draft" in prompt and "older spec" not in prompt
    assert project.show("SPEC.md") == "An older spec of the project's own"


def test_critic_bank_gives_the_builder_only_what_triage_upholds(project):
    for name in SPECIALISTS:
        project.script(name, f"report REVIEW-{name.upper()}.md 'notes on {name}'; verdict pass")
    project.script("design", "report REVIEW-DESIGN.md 'notes on design'; finding 'a matter of taste'")
    project.script("triage", "report TRIAGE.md 'a confirmed bug'; verdict fail", "report TRIAGE.md; verdict pass")
    project.script("builder", REWORK)
    lands(project, project.run(graph="critic-bank"), "attempt.txt")
    rounds = [project.calls[:6], project.calls[6:]]
    assert [(each[0], sorted(each[1:-1]), each[-1]) for each in rounds] == [("builder", SPECIALISTS, "triage")] * 2
    assert all(f"notes on {name}" in project.prompt("triage") for name in SPECIALISTS)
    assert "a confirmed bug" in project.prompt("builder", 2) and "matter of taste" not in project.prompt("builder", 2)


def test_red_team_hands_the_builder_each_attack_and_keeps_none_of_its_files(project):
    attack = "echo junk > exploit.py; report ATTACKS.md"
    project.script("attacker", f"{attack} 'an empty id crashes it'; verdict fail", f"{attack}; verdict pass")
    project.script("builder", REWORK)
    lands(project, project.run(graph="red-team"), "attempt.txt")
    assert project.calls == ["builder", "attacker"] * 2
    assert "an empty id crashes it" in project.prompt("builder", 2)


def test_debate_builds_nothing_until_the_judge_has_decided(project):
    project.script("proposer", "report PROPOSAL.md 'use a queue'")
    project.script("challenger", "report CHALLENGE.md 'a table would do'")
    project.script("judge", "report DECISION.md 'how many?'; verdict fail", "report DECISION.md 'a list'; verdict pass")
    lands(project, project.run(graph="debate"))
    assert project.calls == ["proposer", "challenger", "judge"] * 2 + ["builder", "critic"]
    assert all(words in project.prompt("proposer", 2) for words in ("a table would do", "how many?"))
    assert "a list" in project.prompt("builder") and "use a queue" not in project.prompt("builder")


def enter_contestants(project):
    """Each ends with the very command that its brief gives it."""
    for name in CONTESTANTS:
        command = f"""$(sed -n 's/.*so end with: //p' "$STAGE/{name}.1.prompt")"""
        project.script(name, f'{FIX}; echo solution > {name}.txt; eval "{command}"')


def test_tournament_keeps_only_the_winner(project):
    enter_contestants(project)
    tried = 'for patch in "$GATEWRIGHT_OUT"/*.patch; do git apply --check "$patch" || exit 1; done'
    project.script(
        "judge", f'{tried}; git apply "$GATEWRIGHT_OUT/minimal.patch"; report RULING.md robust; verdict pass'
    )
    project.script("builder", 'git apply "$GATEWRIGHT_OUT/$(cat "$GATEWRIGHT_OUT/RULING.md").patch"')
    lands(project, project.run(graph="tournament"), "robust.txt")
    assert (sorted(project.calls[:3]), project.calls[3:]) == (CONTESTANTS, ["judge", "builder", "critic"])


def test_tournament_gives_its_judge_only_the_patches_that_pass(project):
    enter_contestants(project)
    project.script("minimal", "report minimal.patch 'No patch at all'")
    project.test("grep -qx good value.txt && [ ! -e rethink.txt ]")
    project.script("judge", 'ls "$GATEWRIGHT_OUT" > "$STAGE/given"; report RULING.md; verdict fail')
    project.run(graph="tournament")
    assert (project.stage / "given").read_text().split() == ["robust.patch"]
    assert "with robust.patch passed" in project.prompt("judge") and "judged by its exit code" in project.prompt(
        "judge"
    )


def test_tournament_pays_no_judge_when_no_patch_passes(project):
    enter_contestants(project)
    project.test("false")
    status = project.run(graph="tournament").status()
    assert (status.state, sorted(project.calls)) == ("halted", CONTESTANTS) and "robust.patch" in status.reason


def test_tournament_halts_without_a_winner(project):
    enter_contestants(project)
    project.script("judge", "report RULING.md; verdict fail")
    assert project.run(graph="tournament").status().state == "halted"
    assert project.calls[3:] == ["judge"] and project.untouched


def plan(project, *steps):
    project.script("planner", f"""printf '%s\\n' '{"' '".join(steps)}' > "$GATEWRIGHT_OUT/STEPS.md" """)


def test_plan_loop_ends_when_the_plan_is_done(project):
    plan(project, "- [ ] one", "* [ ] two", "3. [ ] three", "Notes")
    project.script(
        "builder",
        f"{TICK}echo worse > value.txt",
        f'{FIX}; touch "$GATEWRIGHT_OUT/STEPS.md"',  # mends the first step, and starts no other
        f"{TICK}touch two.txt",
        TICK,  # the third step turns out to be done already
        'touch mended.txt "$GATEWRIGHT_OUT/STEPS.md"',
    )
    project.script("critic", "finding 'a gap'", "verdict pass")
    lands(project, project.run(graph="plan-loop"), "two.txt", "mended.txt")
    assert project.calls == ["planner", *["builder"] * 4, "critic", "builder", "critic"]
    assert "3. [x] three" in project.prompt("critic")
    assert "STEPS.md` will be run on your change" not in project.prompt("builder")


def test_plan_loop_asks_when_a_builder_gets_no_further(project):
    plan(project, "- [ ] one", "- [ ] two")
    project.script("builder", f"{TICK}{FIX}", 'touch "$GATEWRIGHT_OUT/STEPS.md"')
    assert asked(project.run(graph="plan-loop")) == "diminishing-returns"
    assert project.calls == ["planner", "builder", "builder"]


def test_fan_out_joins_the_work_on_every_item(project):
    result = json.dumps({"type": "result", "items": ["csv", "xml", "yaml"]})
    project.script("splitter", f"report SPLIT.md 'call it export'; echo '{result}'")
    project.script("worker", 'grep -q export "$GATEWRIGHT_OUT/SPLIT.md" && touch "$GATEWRIGHT_ITEM.txt"')
    project.script("integrator", f"cat csv.txt xml.txt yaml.txt && {FIX}")
    lands(project, project.run(graph="fan-out"), "csv.txt", "xml.txt", "yaml.txt")
    assert project.calls == ["splitter", *["worker"] * 3, "integrator", "critic"]


def test_sweep_gives_each_listed_file_to_a_worker(make_project):
    project = make_project({"a.txt": "old_api\n", "b c.txt": "old_api\n", "d.txt": "fine\n", "value.txt": "good\n"})
    project.script("worker", 'echo new_api > "$GATEWRIGHT_ITEM"')
    project.script("integrator", "true")
    run = project.run(graph="sweep", slots={"list-command": "git grep -l old_api"})
    lands(project, run, "a.txt", "b c.txt", "d.txt")
    assert project.calls == ["worker", "worker", "integrator", "critic"]
    assert [project.show(name) for name in ("a.txt", "b c.txt", "d.txt")] == ["new_api", "new_api", "fine"]


def test_sweep_halts_for_free_when_nothing_is_listed(project):
    run = project.run(graph="sweep", slots={"list-command": "git grep -l old_api"})
    assert (run.status().state, project.calls) == ("halted", [])
