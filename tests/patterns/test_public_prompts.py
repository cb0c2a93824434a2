"""Each agent of a public document is handed what its brief speaks of, and nothing that it must not see."""

import pytest

from tests.support.public import CASTS

pytest_plugins = ["tests.support.public"]

# A document, a node, which of its calls, and what that prompt holds.
HANDED = [
    ("review-gate", "critic", 1, ["- the value is good", "+good", "` passed"]),
    ("review-gate", "builder", 2, ["critic wrote this on call 1"]),
    ("ralph-loop", "builder", 2, ["- [x] first\n- [ ] second", "lesson 1"]),
    ("debate-then-build", "planner-b", 2, ["planner-a wrote this on call 2"]),
    ("debate-then-build", "planner-a", 2, ["planner-b wrote this on call 1", "judge wrote this on call 1"]),
    ("debate-then-build", "builder", 1, ["judge wrote this on call 2"]),
    ("fresh-grind-rare-judge", "builder", 3, ["next-phase", "judge wrote this on call 1", "2. the rest"]),
    ("red-team-loop", "builder", 2, ["traces/empty.txt"]),
    ("red-team-loop", "red-team", 2, ["traces/empty.txt"]),
    ("specialist-critic-bank", "builder", 2, ["triage wrote this on call 1"]),
    ("taste-polish", "critic", 1, ["captures/card.txt", "the card to match"]),
    ("gauntlet-decomposed", "owner", 3, ["- [x] piece 1\n- [ ] piece 2"]),
    ("ownership-not-swarm", "integrator", 1, ["planner wrote", "owner-a wrote", "owner-b wrote"]),
    ("patrol-pulse", "investigator", 1, ["2:ERROR disk full", "T1: slow start"]),
    ("patrol-pulse", "ticket-writer", 1, ["investigator wrote", "T1: slow start"]),
    ("tournament-then-judge", "finisher", 1, ["judge wrote"]),
    ("retrospective-rewrite", "retro", 1, ["failed (exit 1)", "e-tests-retro"]),
    ("merge-queue", "bisect", 1, ["failed (exit 1)", "broken two"]),
    # Their edges name no evidence, but a plan that nobody reads would be paid for in vain.
    ("glyph-vocabulary", "build", 1, ["plan wrote", "scout wrote"]),
    ("glyph-vocabulary", "critic", 1, ["plan wrote"]),
    ("subgrooph-in-a-graph", "review-builder", 1, ["plan wrote"]),
]
WITHHELD = [
    ("gauntlet-decomposed", "owner", 2, ["the card to match"]),
    ("gauntlet-decomposed", "critic", 1, ["Every box in PIECES.md is ticked"]),  # that is the outer loop's bar
    ("specialist-critic-bank", "security", 2, ["correctness wrote", "taste wrote"]),
    ("specialist-critic-bank", "triage", 2, ["security wrote this on call 1"]),
    # Nothing has been built for these two to judge, and `pass` or `fail` would halt the run.
    ("patrol-pulse", "investigator", 1, ["already meets the goal"]),
    ("debate-then-build", "judge", 1, ["already meets the goal"]),
]


def cases(rows):
    return pytest.mark.parametrize(
        ("name", "node", "call", "texts"), rows, ids=[f"{name} {node} {call}" for name, node, call, _ in rows]
    )


@cases(HANDED)
def test_it_is_handed(played, name, node, call, texts):
    prompt = played(name)[0].prompt(node, call)
    assert [text for text in texts if text not in prompt] == []


@cases(WITHHELD)
def test_it_is_not_handed(played, name, node, call, texts):
    prompt = played(name)[0].prompt(node, call)
    assert [text for text in texts if text in prompt] == []


@pytest.mark.parametrize("name", CASTS)
def test_no_slot_is_left_open_and_no_critic_reads_a_writers_account(played, name):
    prompts = {path.name: path.read_text() for path in played(name)[0].stage.glob("*.prompt")}
    assert prompts and [file for file, text in prompts.items() if "{{" in text] == []
    assert [file for file, text in prompts.items() if "`verdict`" in text and "the account of" in text] == []


def test_the_finisher_is_not_forbidden_to_move_the_winner(played):
    rules = played("tournament-then-judge")[0].prompt("finisher").splitlines()
    assert [rule for rule in rules if rule.startswith("- Do not change") and "candidates/b" in rule] == []
