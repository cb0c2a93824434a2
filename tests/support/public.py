"""The public graph documents, each with a repository and agents that do what its briefs ask."""

import json
import os
from dataclasses import dataclass, field

import pytest

import gatewright
from tests.support.git import write
from tests.support.graphs import builder, graph
from tests.support.project import AGENT, FIX, REWORK
from tests.support.shared import shared

VERBS = """
put() { mkdir -p "$(dirname "$1")"; echo "$2" > "$1"; }
tick() { awk '!done && sub(/^- \\[ \\]/, "- [x]") { done = 1 } 1' "$1" > "$1.new"; mv "$1.new" "$1"; }
saw() { cat "$@" >> "$STAGE/$GATEWRIGHT_NODE.saw"; }
meet() {
  echo >> "$STAGE/met"
  until [ ! -d "$STAGE" ] || [ "$(wc -l < "$STAGE/met")" -ge "$1" ]; do sleep 0.02; done
}
"""
NOTE = 'report CHANGES.md "the account of $GATEWRIGHT_NODE"'
BUILD = f"{REWORK}; {NOTE}"
BREAK = f'echo "wrong $N" > value.txt; {NOTE}'
CAPTURE = "mkdir -p captures && cp card.txt captures/card.txt"
DRAW = f'{FIX}; echo "card $GATEWRIGHT_NODE $N" > card.txt; {CAPTURE}; {NOTE}'
LOOK = 'saw "$GATEWRIGHT_OUT/captures/card.txt"'
SPECIALISTS = ("correctness", "security", "performance", "taste")
CHECKLIST = {"docs/checklist.md": "- the value is good\n"}
REFERENCE = {"reference.txt": "the card to match\n"}


def judges(name, verdict):
    """Writes a report that can be told from any other, and gives the verdict."""
    return f'report {name} "$GATEWRIGHT_NODE wrote this on call $N"; verdict {verdict} "said $GATEWRIGHT_NODE"'


def reviews(specialist, verdict):
    return judges(f"REVIEW-{specialist.upper()}.md", verdict)


def writes(name):
    return f'report {name} "$GATEWRIGHT_NODE wrote this on call $N"'


def boxes(*items):
    return "".join(f"- [ ] {item}\n" for item in items)


def pieces(count):
    return f"printf -- '{boxes(*(f'piece {n}' for n in range(1, count + 1)))}' > \"$GATEWRIGHT_OUT/PIECES.md\""


def lists(*items):
    return f"echo '{json.dumps({'type': 'result', 'items': items})}'"


@dataclass(frozen=True)
class Cast:
    scripts: dict[str, str | list[str]]  # a list is one script for each call, and its last for any after
    slots: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    test: str | None = None
    answers: tuple[str, ...] = ()  # what the person says on the way to success


REVIEWED = Cast(
    {"builder": BUILD, "critic": [judges("REVIEW.md", "fail"), judges("REVIEW.md", "pass")]},
    {"checklist": "docs/checklist.md"},
    CHECKLIST,
    answers=("merge-gate: approve",),
)
PIECE_PASSES = f'tick "$GATEWRIGHT_OUT/PIECES.md"; {judges("GAPS.md", "pass")}'
CASTS = {
    "grind-loop": Cast({"builder": [BREAK, BUILD]}),
    "review-gate": REVIEWED,
    "heterogeneous-critic": REVIEWED,
    "retrospective-rewrite": Cast({"builder": [BREAK, BUILD], "retro": writes("PROPOSALS.md")}),
    "ralph-loop": Cast(
        {"builder": f'{REWORK}; tick PLAN.md; echo "lesson $N" >> AGENT.md; git commit -qam "Do item $N"'},
        {"plan-file": "PLAN.md", "agent-file": "AGENT.md"},
        {"PLAN.md": boxes("first", "second"), "AGENT.md": "Lessons\n"},
    ),
    "debate-then-build": Cast(
        {
            "planner-a": writes("CASE-A.md"),
            "planner-b": writes("CASE-B.md"),
            "judge": [judges("REBUT.md", "rebut"), judges("PLAN.md", "pass")],
            "builder": BUILD,
        },
        answers=("plan-gate: approve",),
    ),
    "fresh-grind-rare-judge": Cast(
        {
            "builder": [BREAK, BUILD],
            "judge": [judges("PHASE-REVIEW.md", verdict) for verdict in ("next-phase", "fail", "pass")],
        },
        {"phase-checklist": "docs/phases.md"},
        {"docs/phases.md": "1. the value\n2. the rest\n"},
    ),
    "red-team-loop": Cast(
        {
            "builder": BUILD,
            "red-team": [
                f'put "$GATEWRIGHT_OUT/traces/empty.txt" "an empty token gets in"; {judges("ATTACK.md", "fail")}',
                judges("ATTACK.md", "pass"),
            ],
        },
        {"attack-surface": "the login form"},
    ),
    "specialist-critic-bank": Cast(
        {
            "builder": BUILD,
            # None can finish until all four have started.
            **{name: f"meet $((4 * N)); {reviews(name, 'pass')}" for name in SPECIALISTS},
            "triage": [judges("TRIAGE.md", "fail"), judges("TRIAGE.md", "pass")],
        },
        answers=("gate: accept",),
    ),
    "taste-polish": Cast(
        {"owner": DRAW, "critic": [judges("GAPS.md", "fail"), judges("GAPS.md", "pass")]},
        {"reference": "reference.txt", "capture-command": CAPTURE},
        {**REFERENCE, ".gitignore": "captures/\n"},
    ),
    "gauntlet-decomposed": Cast(
        {
            "planner": pieces(2),
            "owner": DRAW,
            "critic": [f"{LOOK}; {judges('GAPS.md', 'fail')}", f"{LOOK}; {PIECE_PASSES}"],
            "integrator": f"{DRAW}; {writes('ASSEMBLY.md')}",
            "final-critic": f"{LOOK}; {judges('FINAL.md', 'pass')}",
        },
        {"reference": "reference.txt", "capture-command": CAPTURE},
        {**REFERENCE, ".gitignore": "captures/\n"},
        answers=("decomposition-gate: approve", "release-gate: approve"),
    ),
    "ownership-not-swarm": Cast(
        {
            "planner": writes("PLAN.md"),
            "owner-a": f"put db/tags.sql table; {writes('HANDOFF-A.md')}",
            "owner-b": f"put api/tags.py routes; {writes('HANDOFF-B.md')}; {lists('ui/chips', 'ui/filter')}",
            "worker": 'put "$GATEWRIGHT_ITEM" built',
            "integrator": f"{REWORK}; {writes('ARCHITECTURE.md')}",
        },
        {"subsystem-a": "db/", "subsystem-b": "api/"},
    ),
    "patrol-pulse": Cast(
        {
            "investigator": judges("PULSE.md", "finding"),
            "ticket-writer": f"echo 'T2: the disk is full' >> TICKETS.md; {writes('FILED.md')}",
        },
        {"scan-command": "grep -n ERROR app.log", "ticket-store": "TICKETS.md"},
        {"value.txt": "good\n", "app.log": "INFO up\nERROR disk full\n", "TICKETS.md": "T1: slow start\n"},
        answers=("prioritize: prioritized",),
    ),
    "tournament-then-judge": Cast(
        {
            **{
                f"candidate-{x}": f"put candidates/{x}/value.txt {value}; put candidates/{x}/APPROACH.md 'way {x}'"
                for x, value in zip("abc", ("bad", "good", "good"), strict=True)
            },
            "judge": f"saw candidates/*/APPROACH.md; {judges('PICK.md', 'pass')}",
            "finisher": f"mv candidates/b/value.txt value.txt; {NOTE}",
        },
        {"criteria": "the plainest one"},
        test="grep -x good value.txt candidates/*/value.txt",
    ),
    "human-gated-irreversible": Cast(
        {"builder": FIX, "act": f'cat value.txt >> "$STAGE/published"; {writes("ACTION.md")}'},
        {"action": "Publish the value.", "irreversible": "publish"},
        answers=("gate: go ahead",),
    ),
    "merge-queue": Cast(
        {
            "builder": FIX,
            "bisect": f"sed 's/^broken/held/' QUEUE.md > next; mv next QUEUE.md; {writes('BISECT.md')}",
            "land": f'cat QUEUE.md >> "$STAGE/published"; {writes("LANDING.md")}',
        },
        {"integration-command": "! grep broken QUEUE.md", "queue-file": "QUEUE.md", "land-command": "make ship"},
        {"QUEUE.md": "sound one\nbroken two\n"},
        answers=("land-gate: land",),
    ),
    "glyph-vocabulary": Cast(
        {
            "plan": writes("PLAN.md"),
            "scout": writes("NOTES.md"),
            "docs": "put docs/guide.md guide",
            "build": 'put src/app.txt "build $N"',
            "critic": [judges("REVIEW.md", "needs-evidence"), judges("REVIEW.md", "pass")],
            "ship": 'cat src/app.txt docs/guide.md >> "$STAGE/published"',
        },
        test="test -e src/app.txt",
        answers=("gate: approve", "gate: approve"),
    ),
    "subgrooph-in-a-graph": Cast(
        {
            "plan": writes("PLAN.md"),
            "review-builder": BUILD,
            "review-critic": REVIEWED.scripts["critic"],
            "release": writes("RELEASE.md"),
        },
        files=CHECKLIST,
        answers=("review-merge-gate: approve",),
    ),
}
BANK = f"builder {'+'.join(SPECIALISTS)} triage "
DEBATE = "planner-a planner-b judge "
POLISH = "owner capture-check critic "
FRAGMENTS = ("human-gated-irreversible", "merge-queue")
NOT_PATTERNS = ("glyph-vocabulary", "subgrooph-in-a-graph")


def document(name):
    return shared(f"data/graphs/{'valid' if name in NOT_PATTERNS else 'patterns'}/{name}.grooph.json")


@pytest.fixture
def play(make_project, monkeypatch):
    """Runs a document as it is, until it ends or waits. `scripts`, `files` and `slots` replace parts of its cast."""

    def play(name, scripts=None, files=None, slots=None, **options):
        cast, path = CASTS[name], document(name)
        project = make_project({**cast.files, **(files or {})})
        write(project.stage, {"agent": project.verbs + VERBS + AGENT})
        for node, script in {**cast.scripts, **(scripts or {})}.items():
            project.script(node, *([script] if isinstance(script, str) else script))
        if cast.test:
            project.test(cast.test)
        slots = {**cast.slots, **(slots or {})}
        if name in FRAGMENTS:
            host = project.graph(graph([builder()], ["builder done"]))
            whole = gatewright.insert_graph(path, host, slots=slots, at="builder-done")
            path, slots = project.graph(json.loads(whole)), {}
        if name in NOT_PATTERNS:  # they have no slot for their test command
            write(project.stage, {"bin/pnpm": f"#!/bin/sh\nexec {project.test_command}\n"})
            (project.stage / "bin/pnpm").chmod(0o755)
            monkeypatch.setenv("PATH", str(project.stage / "bin"), prepend=os.pathsep)
        return project, project.run(graph=path, slots=slots, harness="scripted", **options)

    return play


@pytest.fixture(scope="session")
def performances():
    return {}


@pytest.fixture
def played(play, performances):
    """A document's run to its success stop. It is made once for all the tests that only look at it."""

    def played(name):
        if name not in performances:
            project, run = play(name)
            answering(run, *CASTS[name].answers)
            performances[name] = project, run
        return performances[name]

    return played


def answering(run, *answers):
    """Give each answer, written `node: option`, to the one question that is open, and drive on."""
    for answer in answers:
        node, option = answer.split(": ")
        status = run.status()
        assert [question.node for question in status.questions] == [node], (status.reason, status.questions)
        run.answer(option)
        run.drive()
    return run.status()


def assert_order(run, expected):
    """Dispatches are separated by spaces. Those joined by `+` may start in any order."""
    nodes, groups = [charge.node for charge in run.cost().charges], []
    for group in expected.split():
        size = group.count("+") + 1
        started, nodes = nodes[:size], nodes[size:]
        groups.append(group if sorted(started) == sorted(group.split("+")) else "+".join(started))
    assert [*groups, *nodes] == expected.split()


def changed(project, revision):
    return set(project.git("diff", "--name-only", project.base, revision).split())


def seen(project, node):
    """The lines that the node's script passed to `saw`, over all its calls."""
    return (project.stage / f"{node}.saw").read_text().splitlines()


def published(project):
    """What an irreversible step has done to the world outside the repository."""
    path = project.stage / "published"
    return path.read_text() if path.exists() else ""
