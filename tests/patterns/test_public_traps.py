"""Where a literal reading of a public pattern would do something that its author did not mean."""

import pytest

import gatewright
from tests.support.project import FIX, asked
from tests.support.public import (
    BANK,
    BREAK,
    CAPTURE,
    DEBATE,
    NOTE,
    PIECE_PASSES,
    POLISH,
    SPECIALISTS,
    answering,
    assert_order,
    changed,
    judges,
    lists,
    pieces,
    published,
    reviews,
    seen,
    writes,
)

pytest_plugins = ["tests.support.public"]

# Checks and evidence


def test_ralph_goes_by_the_count_that_grep_prints(played):
    project, run = played("ralph-loop")
    steps = [charge.step for charge in run.cost().charges if charge.node == "plan-check"]
    # grep exits 0 for the first of these and 1 for the second.
    assert [run.output(step).read_text().split()[-1] for step in steps] == ["1", "0"]
    assert project.show("PLAN.md", run.status().branch).splitlines() == ["- [x] first", "- [x] second"]


@pytest.mark.parametrize(
    "scan", ["grep ERROR missing.log", "no-such-scanner", "echo ERROR; exit 3", "cat missing.log | grep ERROR"]
)
def test_a_patrol_whose_scan_errors_does_not_end_clean(play, scan):
    project, run = play("patrol-pulse", slots={"scan-command": scan})
    assert (asked(run), project.calls) == ("failed", [])


@pytest.mark.parametrize(
    ("scan", "order"), [("grep FATAL app.log", "scan"), ("true", "scan"), ("grep INFO app.log", "scan investigator")]
)
def test_a_patrol_that_finds_nothing_ends_clean(play, scan, order):
    scripts = {"investigator": judges("PULSE.md", "clean")}
    project, run = play("patrol-pulse", scripts, slots={"scan-command": scan}, land=True)
    assert (run.status().state, project.untouched) == ("succeeded", True)
    assert_order(run, order)


def test_tickets_left_for_later_are_kept(play):
    project, run = play("patrol-pulse")
    status = answering(run, "prioritize: later")
    assert status.state == "succeeded" and "T2" in project.show("TICKETS.md", status.branch)


def test_a_capture_check_that_leaves_no_captures_has_not_passed(play):
    scripts = {"owner": f'{FIX}; echo "card $N" > card.txt; {NOTE}', "critic": judges("GAPS.md", "pass")}
    _, run = play("taste-polish", scripts, slots={"capture-command": f"grep -q 1 card.txt || {{ {CAPTURE}; }}"})
    assert_order(run, f"owner capture-check {POLISH}")


def test_traces_add_up_when_the_red_team_writes_them_where_its_brief_says(play):
    attack = "put traces/$N.txt input; report ATTACK.md; verdict fail"
    project, _ = play("red-team-loop", {"red-team": [attack, attack, judges("ATTACK.md", "pass")]})
    assert all(f"traces/{n}.txt" in project.prompt("red-team", 3) for n in (1, 2))


# Joins and copies


def test_triage_gets_all_four_reviews_of_its_round(played):
    project, _ = played("specialist-critic-bank")
    for call in (1, 2):
        assert all(f"{name} wrote this on call {call}" in project.prompt("triage", call) for name in SPECIALISTS)


def test_triage_runs_once_whatever_the_specialists_say(play):
    scripts = {
        **{name: reviews(name, "pass") for name in SPECIALISTS},
        "security": reviews("security", "fail"),
        "taste": [reviews("taste", "invalid-evidence"), reviews("taste", "pass")],
        "triage": judges("TRIAGE.md", "pass"),
    }
    project, run = play("specialist-critic-bank", scripts)
    assert_order(run, BANK.replace("taste", "taste+taste"))
    assert asked(run) == "gate" and "taste wrote this on call 2" in project.prompt("triage")


def test_the_filter_and_the_judge_have_all_three_candidates(played):
    project, _ = played("tournament-then-judge")
    assert seen(project, "judge") == ["way a", "way b", "way c"]
    assert "candidates/b/value.txt:good\ncandidates/c/value.txt:good" in project.prompt("judge")


@pytest.mark.parametrize(
    ("scripts", "order"),
    [
        ({f"candidate-{x}": f"put candidates/{x}/value.txt bad" for x in "bc"}, "filter"),
        ({"finisher": f"rm -r candidates; echo worse > value.txt; {NOTE}"}, "filter judge finisher"),
    ],
    ids=["no finalist", "a broken finish"],
)
def test_a_tournament_without_working_code_halts(play, scripts, order):
    project, run = play("tournament-then-judge", scripts, land=True)
    assert (run.status().state, project.untouched) == ("halted", True)
    assert_order(run, f"candidate-a+candidate-b+candidate-c {order}")


def test_a_worker_runs_for_each_item_three_at_a_time(play):
    items = [f"ui/{n}" for n in range(4)]
    scripts = {"owner-b": f"{writes('HANDOFF-B.md')}; {lists(*items)}", "worker": 'meet 3; put "$GATEWRIGHT_ITEM" ok'}
    project, run = play("ownership-not-swarm", scripts)
    assert_order(run, "planner owner-a owner-b worker worker worker worker integrator tests")
    assert changed(project, run.status().branch) >= set(items)
    steps = [charge.step for charge in run.cost().charges if charge.node == "worker"]
    starts_and_ends = [entry.step for entry in run.log() if entry.step in steps]
    assert starts_and_ends[:3] == steps[:3] and starts_and_ends[3] in steps[:3]


def test_a_worker_may_not_change_an_owners_subsystem(play):
    scripts = {
        "owner-b": writes("HANDOFF-B.md"),
        "worker": ["put db/tags.sql mine", "put db/tags.sql table; put ui ok"],
    }
    project, run = play("ownership-not-swarm", scripts)
    assert_order(run, "planner owner-a owner-b worker worker integrator tests")
    assert "db/tags.sql" in project.prompt("worker", 2)
    assert project.show("db/tags.sql", run.status().branch) == "table"


# Stops with `then`


def test_a_debate_cannot_go_on_for_ever(play):
    project, run = play("debate-then-build", {"judge": judges("REBUT.md", "rebut")})
    assert_order(run, DEBATE * 2 + "judge")
    assert asked(run) == "max-iterations" and "cap of 2 rounds" in project.prompt("judge", 3)


def test_a_debate_that_is_out_of_rounds_is_decided_and_built_up_to_its_own_cap(play):
    judge = [judges("REBUT.md", "rebut")] * 2 + [judges("PLAN.md", "pass")]
    project, run = play("debate-then-build", {"judge": judge, "builder": BREAK}, land=True)
    answering(run, "plan-gate: approve")
    assert_order(run, DEBATE * 2 + "judge " + "builder tests " * 5)
    assert "planner-b wrote this on call 2" in project.prompt("judge", 3)
    assert (asked(run), project.untouched) == ("max-iterations", True)


def test_failing_work_never_lands_through_the_retrospective(play):
    project, run = play("retrospective-rewrite", {"builder": BREAK}, land=True)
    assert_order(run, "builder tests " * 5 + "retro")
    assert run.status().state == "halted" and "PROPOSALS.md" in run.status().reports
    assert "cap of 5 rounds" in project.prompt("retro")
    with pytest.raises(gatewright.GatewrightError):
        run.land()
    assert project.untouched


# The gauntlet


def test_the_piece_critic_sees_the_checks_captures(played):
    project, _ = played("gauntlet-decomposed")
    assert seen(project, "critic") == ["card owner 1", "card owner 2", "card owner 3"]


def test_the_final_critic_sees_captures_of_the_whole(played):
    project, _ = played("gauntlet-decomposed")
    assert seen(project, "final-critic") == ["card integrator 1"]


def test_captures_that_git_does_not_ignore_are_current_too(play):
    look = 'saw "$GATEWRIGHT_OUT/captures/card.txt" || saw captures/card.txt'
    scripts = {
        "planner": pieces(2),
        "owner": [f'{FIX}; echo "card $N" > card.txt; {NOTE}', f"put card.txt two; put captures/card.txt two; {NOTE}"],
        "critic": f"{look}; {PIECE_PASSES}",
        "final-critic": f"{look}; {judges('FINAL.md', 'fail')}",
    }
    project, run = play("gauntlet-decomposed", scripts, {".gitignore": ""})
    answering(run, "decomposition-gate: approve")
    assert seen(project, "critic") + seen(project, "final-critic") == ["card 1", "two", "card integrator 1"]
    # The person decides, whichever verdict the final critic gives.
    assert answering(run, "release-gate: approve").landed == project.tip()


def test_the_person_may_stop_the_gauntlet_after_two_pieces(play):
    project, run = play("gauntlet-decomposed", {"planner": pieces(3), "critic": PIECE_PASSES}, land=True)
    answering(run, "decomposition-gate: approve")
    assert asked(run) == "human"
    assert (answering(run, "next-piece: stop").state, project.untouched) == ("halted", True)
    assert_order(run, "planner " + f"{POLISH} next-piece " * 2)


# Refusals and irreversible steps


@pytest.mark.parametrize(
    ("name", "refusal", "order"),
    [
        ("gauntlet-decomposed", "decomposition-gate: revise", "planner"),
        ("human-gated-irreversible", "gate: stop", "builder"),
        ("merge-queue", "land-gate: stop", "builder integrate bisect integrate"),
    ],
)
def test_a_refusal_without_an_edge_halts(play, name, refusal, order):
    project, run = play(name, land=True)
    assert (answering(run, refusal).state, published(project), project.untouched) == ("halted", "", True)
    assert_order(run, order)


def test_the_last_fix_of_a_queue_is_checked_before_anyone_is_asked_to_land_it(play):
    bisect = f"sed '1d' QUEUE.md > next; mv next QUEUE.md; {writes('BISECT.md')}"
    project, run = play("merge-queue", {"bisect": bisect}, {"QUEUE.md": "broken\n" * 4 + "sound\n"})
    assert_order(run, "builder " + "integrate bisect " * 4)
    assert asked(run) == "max-iterations"
    answering(run, "bisect: continue")
    assert_order(run, "builder " + "integrate bisect " * 4 + "integrate")
    assert (asked(run), published(project)) == ("gate", "")
    assert (answering(run, "land-gate: land").state, published(project)) == ("succeeded", "sound\n")


def test_an_irreversible_step_that_fails_is_not_repeated(play):
    project, run = play("human-gated-irreversible", {"act": 'echo once >> "$STAGE/published"; exit 1'})
    answering(run, "gate: go ahead")
    run.drive()
    assert (asked(run), published(project)) == ("irreversible", "once\n")
