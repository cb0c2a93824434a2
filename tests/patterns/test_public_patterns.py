"""Every public document runs unchanged to its success stop and, where it has a loop, to a limit."""

import pytest

from tests.support.project import asked
from tests.support.public import (
    BANK,
    BREAK,
    BUILD,
    CASTS,
    DEBATE,
    PIECE_PASSES,
    POLISH,
    answering,
    assert_order,
    changed,
    judges,
    pieces,
    writes,
)
from tests.support.shared import shared

pytest_plugins = ["tests.support.public"]

OWNERS = "planner owner-a owner-b worker+worker "
WORK = "value.txt attempt.txt"

# Its dispatches, the files that it changes, and whether they land unasked.
SUCCESSES = {
    "grind-loop": ("builder tests " * 2, WORK, False),
    "review-gate": ("builder critic " * 2, WORK, True),
    "heterogeneous-critic": ("builder critic " * 2, WORK, True),
    "retrospective-rewrite": ("builder tests " * 2 + "retro", WORK, False),
    "ralph-loop": ("builder tests plan-check " * 2, f"{WORK} PLAN.md AGENT.md", False),
    "debate-then-build": (DEBATE * 2 + "builder tests", WORK, False),
    "fresh-grind-rare-judge": ("builder tests " + "builder tests judge " * 3, WORK, False),
    "red-team-loop": ("builder red-team " * 2, WORK, False),
    "specialist-critic-bank": (BANK * 2, WORK, True),
    "taste-polish": (POLISH * 2, "value.txt card.txt", False),
    "gauntlet-decomposed": (
        f"planner {POLISH * 2} next-piece {POLISH} next-piece integrator final-critic",
        "value.txt card.txt",
        True,
    ),
    "ownership-not-swarm": (
        f"{OWNERS} integrator tests",
        f"{WORK} db/tags.sql api/tags.py ui/chips ui/filter",
        False,
    ),
    "patrol-pulse": ("scan investigator ticket-writer", "TICKETS.md", True),
    "tournament-then-judge": (
        "candidate-a+candidate-b+candidate-c filter judge finisher",
        "value.txt candidates/a/value.txt candidates/c/value.txt "
        "candidates/a/APPROACH.md candidates/b/APPROACH.md candidates/c/APPROACH.md",
        False,
    ),
    "human-gated-irreversible": ("builder act", "value.txt", False),
    "merge-queue": ("builder integrate bisect integrate land", "value.txt QUEUE.md", False),
    "glyph-vocabulary": (
        # The merge makes a candidate that the critic has not seen.
        "plan+scout+docs " + "build tests critic " * 2 + "critic ship",
        "src/app.txt docs/guide.md",
        False,
    ),
    "subgrooph-in-a-graph": (
        "plan " + "review-builder review-critic " * 2 + "release",
        WORK,
        False,
    ),
}


def test_every_public_document_is_played():
    paths = [path for folder in ("patterns", "valid") for path in shared(f"data/graphs/{folder}").iterdir()]
    assert {path.name.removesuffix(".grooph.json") for path in paths} == set(SUCCESSES) == set(CASTS)


@pytest.mark.parametrize("name", SUCCESSES)
def test_it_runs_to_its_success_stop(played, name):
    order, files, lands = SUCCESSES[name]
    project, run = played(name)
    status = run.status()
    assert status.state == "succeeded", (status.reason, status.questions)
    assert_order(run, order)
    assert changed(project, status.branch) == set(files.split())
    assert changed(project, "main") == (set(files.split()) if lands else set())


def test_status_does_not_set_the_runs_count_against_one_loops_budget(played):
    project, _ = played("gauntlet-decomposed")
    (spent,) = [line for line in project.cli("status", "fix").stdout.splitlines() if line.startswith("Spent")]
    assert "14 of 10" not in spent and "14" in spent


def limit(name, what, code, order, answers=(), **scripts):
    scripts = {node.replace("_", "-"): script for node, script in scripts.items()}
    return pytest.param(name, scripts, answers, code, order, id=f"{name}, {what}")


CAP, STALL = "max-iterations", "diminishing-returns"
NEVER = judges("REVIEW.md", "fail")
SAME_GAP = "report GAPS.md 'the margin is too wide'; verdict fail"
NEW_TRACE = 'put "$GATEWRIGHT_OUT/traces/$N.txt" "input $N"; report ATTACK.md; verdict fail'
# The limits of debate-then-build, retrospective-rewrite and merge-queue are among the traps.
LIMITS = [
    limit("grind-loop", "cap", CAP, "builder tests " * 5, builder=BREAK),
    limit("review-gate", "cap", CAP, "builder critic " * 4, critic=NEVER),
    limit(
        "heterogeneous-critic",
        "a person's refusals count as rounds",
        CAP,
        "builder critic " * 4,
        ["merge-gate: reject with feedback"] * 3,
    ),
    limit("ralph-loop", "the same failure", STALL, "builder tests " * 3, builder=BREAK),
    limit(
        "fresh-grind-rare-judge",
        "outer cap",
        CAP,
        "builder tests judge " * 5,
        builder=BUILD,
        judge=judges("PHASE-REVIEW.md", "next-phase"),
    ),
    limit("red-team-loop", "new traces", CAP, "builder red-team " * 5, red_team=NEW_TRACE),
    limit("specialist-critic-bank", "cap", CAP, BANK * 4, triage=judges("TRIAGE.md", "fail")),
    limit("taste-polish", "the same gap", STALL, POLISH * 3, ["critic: continue"], critic=SAME_GAP),
    limit(
        "gauntlet-decomposed",
        "the human stop does not hide the cap",
        CAP,
        "planner " + f"{POLISH} next-piece " * 4,
        ["decomposition-gate: approve", "next-piece: continue", "next-piece: continue"],
        planner=pieces(5),
        critic=PIECE_PASSES,
    ),
    limit(
        "ownership-not-swarm",
        "cap",
        CAP,
        OWNERS + "integrator tests " * 3,
        integrator=f"{BREAK}; {writes('ARCHITECTURE.md')}",
    ),
    limit(
        "glyph-vocabulary",
        "cap",
        CAP,
        "plan+scout+docs " + "build tests critic " * 3,
        critic=judges("REVIEW.md", "needs-evidence"),
    ),
    limit("subgrooph-in-a-graph", "cap", CAP, "plan " + "review-builder review-critic " * 4, review_critic=NEVER),
]


@pytest.mark.parametrize(("name", "scripts", "answers", "code", "order"), LIMITS)
def test_it_runs_to_a_limit_and_waits(play, name, scripts, answers, code, order):
    project, run = play(name, scripts, land=True)
    answering(run, *answers)
    assert_order(run, order)
    assert asked(run) == code
    assert project.untouched
