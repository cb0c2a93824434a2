"""Which tasks run, when, and what becomes of the others when one waits or fails."""

import itertools
import random
import threading

import pytest

import gatewright
from gatewright.core import scope
from gatewright.events.events import Nudged
from gatewright.programs.scheduler import overlaps
from tests.support.git import commit
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE
from tests.support.project import approved, asked, finished


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/", "src/a.py", True),
        ("src", "./src/deep/**", True),
        ("src/", "src2/", False),
        ("src/a.py", "src/a.pyi", False),
        ("src/", "docs/", False),
        ("*.md", "src/", True),
        ("*.md", "*.py", False),
        ("*.md", "src/a.py", False),
        ("src/*.py", "src/test_*", True),
        ("src/[ab].py", "src/c.py", False),
        ("src/**/x/*.py", "src/y/", True),
        ("v1.2", "v1.2/a.py", True),
        (".", "anything", True),
        ("!src/", "src/", False),
    ],
)
def test_paths_overlap_by_matching(one, other, expected):
    assert overlaps((one,), (other,)) == overlaps((other,), (one,)) == expected


def test_patterns_that_git_finds_a_common_file_for_overlap():
    rng, names = random.Random(1), ["a", "b", "ab", "*", "a*", "*b", "?", "[ab]", "**"]
    paths = ["/".join(parts) for n in (1, 2, 3) for parts in itertools.product(["a", "b", "ab"], repeat=n)]
    patterns = ["/" + "/".join(rng.choices(names, k=rng.randint(1, 3))) for _ in range(60)]
    matched = {pattern: set(filter(scope.matcher([pattern]), paths)) for pattern in patterns}
    sharing = [pair for pair in itertools.combinations(patterns, 2) if matched[pair[0]] & matched[pair[1]]]
    assert sharing and [(a, b) for a, b in sharing if not overlaps((a,), (b,))] == []


def test_the_longest_chain_goes_first(epic):
    program = epic.start("lone", "a", "b: a", "c: b", limits={"parallel": 1}, land=True)
    tasks = {task.id: task for task in program.status().tasks}
    assert (tasks["c"].state, tasks["c"].blocker_path, tasks["a"].blocker_path) == ("blocked", ("c", "b", "a"), ())
    assert program.drive().landed and epic.built[0] == "a"


def test_tasks_with_overlapping_paths_take_turns_and_keep_to_them(epic):
    epic.builds("a", "hold a; mkdir src; touch src/a.py")
    epic.builds("b", "test -e src/a.py; touch src/b.py stray", "rm stray")
    plan = epic.plan({"id": "a", "paths": "src/"}, {"id": "b", "paths": "src/b.py"}, {"id": "c", "paths": "c.txt"})
    engine = epic.spawn("run", "--plan", plan, "--name", "p", "--land")
    eventually(lambda: epic.built and epic.states()["c"] == "succeeded")
    assert [(task.state, task.overlaps) for task in epic.get().status().tasks][:2] == [
        ("running", ()),
        ("ready", ("a",)),
    ]
    epic.release("a")
    finished(engine, 0)
    assert epic.files() == {"value.txt", "src/a.py", "src/b.py", "c.txt"}


def test_a_task_that_waits_or_fails_holds_up_only_its_dependants(epic):
    epic.builds("bad", "exit 1")
    overlapping = {"id": "other", "paths": "*.txt"}
    program = epic.run({"id": "bad", "paths": "bad.txt"}, "after: bad", overlapping, limits={"parallel": 1})
    assert (program.status().state, program.status().program.state) == ("waiting", "attention_required")
    assert epic.states() == {"bad": "waiting", "after": "blocked", "other": "succeeded"}

    epic.get("p.bad").cancel()
    program.drive()
    assert asked(program) == "failed" and "after needs bad" in program.status().questions[0].message
    program.answer("skip")
    program.drive()
    assert approved(program).landed and epic.landed() == ["other"]


def test_a_task_that_was_given_up_can_be_tried_again(epic):
    epic.builds("a", "exit 1", "exit 1", OWN_FILE)
    program = epic.run("a", "b: a", land=True)
    epic.get("p.a").cancel()
    program.drive()
    program.answer("retry")
    program.drive()
    epic.get("p.a").resume()
    assert program.drive().landed and epic.landed() == ["a", "b"]


def test_a_task_has_its_own_graph_harness_and_limits(epic):
    spare = f'[harnesses.spare]\ncommand = ["sh", "{epic.stage}/agent"]'
    epic.configure(tables=spare)
    epic.builds("b", 'echo "$K" > broken')
    epic.run({"id": "a", "graph": "grind", "harness": "spare"}, {"id": "b", "limits": {"rounds": 2}})
    assert [charge.harness for charge in epic.get("p.a").cost().charges] == ["spare", None]
    assert (epic.states()["a"], asked(epic.get("p.b")), epic.built.count("b")) == ("succeeded", "max-iterations", 2)


def test_the_review_after_a_repair_is_of_the_open_findings(epic):
    epic.script("critic", "finding 'No test for zero'", "verdict pass")
    assert epic.run("a", land=True).status().landed
    assert "focused review" not in epic.prompt("critic") and "one task of a program: The epic" in epic.prompt("critic")
    assert "F1 (blocking): No test for zero" in epic.prompt("critic", 2).partition("# A focused review")[2]


def test_a_red_base_is_asked_about_before_anything_is_spent(epic):
    commit(epic.root, {"broken": ""})
    program = epic.run("a", land=True)
    assert (asked(program), epic.calls) == ("base-red", [])
    epic.git("rm", "broken")
    epic.git("commit", "-m", "Mend it")
    program.resume()
    assert program.drive().landed and epic.landed() == ["a"]


def test_a_red_base_can_be_for_a_task_to_mend(epic):
    commit(epic.root, {"broken": ""})
    epic.builds("a", "rm broken")
    program = epic.run("a", land=True)
    program.answer("continue")
    assert program.drive().landed and "broken" not in epic.files()


def test_a_superseded_workers_result_is_refused_and_its_edits_are_kept(epic):
    epic.builds("a", "hold a; echo first > first.txt", OWN_FILE)
    program, errors = epic.start("a", land=True), []

    def drive():
        with pytest.raises(gatewright.GatewrightError, match="Another engine has taken p over") as caught:
            program.drive(watch=frozen.wait)
        errors.append(caught)

    frozen, engine = threading.Event(), threading.Thread(target=drive)
    frozen.set()
    engine.start()
    epic.held("a")
    frozen.clear()
    epic.get()._history.record(lambda _: [Nudged(takes_over=True)])
    epic.release("a")
    frozen.set()
    engine.join()
    assert errors and not [entry for entry in epic.get("p.a").log() if entry.type == "step-finished"]
    assert epic.get().drive().landed and epic.built == ["a", "a"]
    leases = [entry.event for entry in epic.get()._history.entries() if type(entry.event).__name__ == "Leased"]
    assert [lease.epoch for lease in leases] == [1, 2]


def test_pausing_and_cancelling_pass_through_their_states(epic):
    def state():
        return epic.get().status().program.state

    epic.builds(None, f'{OWN_FILE}; hold "$T"')
    epic.start("a", "b: a")
    assert state() == "draft"
    engine = epic.spawn("resume", "p")
    epic.held("a")
    epic.get().pause()
    assert state() == "pausing"
    epic.release("a")
    finished(engine, 3)
    assert (state(), epic.calls) == ("paused", ["builder"])

    engine = epic.spawn("resume", "p")
    epic.held("b")
    assert state() == "running"
    epic.cli("cancel", "p")
    finished(engine, 1)
    assert (state(), epic.states(), epic.untouched) == ("stopped", {"a": "succeeded", "b": "cancelled"}, True)
    assert epic.show("b.txt", "gatewright/p.b") == "1"

    epic.release("b")
    epic.get().reopen("Go on")
    epic.get().drive()
    assert approved(epic.get()).landed and epic.landed()[:2] == ["a", "b"]
