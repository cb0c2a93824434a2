"""Programs under real kills, and with many real agents at once."""

import json
import os
import random
import signal
from contextlib import closing

import pytest

import gatewright
from gatewright.assembly.states import open_store
from tests.crashes.launcher import Launcher
from tests.crashes.outcome import processes_in
from tests.support import beads
from tests.support.processes import alive, eventually, written_pids
from tests.support.programs import Programs
from tests.support.project import finished

pytestmark = pytest.mark.crashes

SAME_EVERY_TIME = 'echo "$T" > "$T.txt"'
NEEDS = {f"e.{n}": [f"e.{n - 3}"] * (n > 4) for n in range(1, 13)}  # three chains, and e.1 by itself
MILESTONES = 6 * len(NEEDS) + 3
KILLS = 50


@pytest.fixture
def epic(project):
    epic = Programs(project)
    epic.configure("check_parallel = 2", "[limits]\ndispatches = 200")
    epic.builds(None, SAME_EVERY_TIME)
    return epic


def kill_again_and_again(epic, after_each=lambda: None):
    """The agent of e.1 is at work through the first half, so that there is always one to be left behind."""
    rng, output, held = random.Random(6), epic.stage / "output", epic.stage / "slow.held"
    epic.builds("e.1", f"hold slow; {SAME_EVERY_TIME}")
    held.touch()
    # The last is in the program's own landing.
    chosen = [*sorted(rng.sample(range(2, MILESTONES - 4), KILLS - 1)), MILESTONES - 1]
    with closing(Launcher()) as launcher:
        for milestone in chosen:
            if milestone > MILESTONES / 2:
                epic.release("slow")
            moment = [milestone, rng.randrange(4 if milestone == chosen[-1] else 9), rng.random() < 0.7]
            code = launcher.run(["resume", "p"], epic.root, output, {**os.environ, "CRASH_MOMENT": json.dumps(moment)})
            assert code == -signal.SIGKILL, f"at {moment}: {output.read_text()[-3000:]}"
            eventually(lambda: not alive(written_pids(held, 0)))
            after_each()
    assert len(written_pids(held)) > 1 and "Traceback" not in output.read_text()
    epic.cli("resume", "p")


def assert_each_landed_once(epic):
    landed, store = epic.landed(), open_store(epic.root)
    assert sorted(landed) == sorted(NEEDS) and epic.get().status().landed == epic.tip()
    assert all(landed.index(need) < landed.index(task) for task, needs in NEEDS.items() for need in needs)
    assert epic.git("reflog", "--format=%gs", "main").count("gatewright") == 1
    assert [name for name in store.journal.names() if epic.get(name).replay().differences] == []
    eventually(lambda: not processes_in(epic.root) and not processes_in(store.pools.root))
    assert store.pools.claims() == []


def test_a_program_that_is_killed_fifty_times_ends_as_if_it_never_was(epic):
    tasks = [{"id": task, "needs": needs} for task, needs in NEEDS.items()]
    epic.git("branch", "calm")
    assert epic.run(*tasks, name="calm", onto="calm", land=True).status().landed
    epic.start(*tasks, land=True)
    kill_again_and_again(epic)
    assert_each_landed_once(epic)
    assert epic.tip("main^{tree}") == epic.tip("calm^{tree}")


def test_through_kills_a_task_is_closed_only_once_it_has_landed(epic, tmp_path, monkeypatch):
    bd = beads.StandInBd(tmp_path / "bd", [beads.epic("e"), *(beads.issue(t, "e", NEEDS[t]) for t in NEEDS)])
    monkeypatch.setenv("PATH", bd.path)
    (epic.root / ".beads").mkdir()
    unclosed = set()

    def compare():
        closed = {task for task, status in bd.statuses().items() if status == "closed"} - {"e"}
        landed = set(epic.landed("gatewright/p"))
        assert closed <= landed
        unclosed.update(landed - closed)

    epic.start(beads="e", land=True)
    kill_again_and_again(epic, after_each=compare)
    assert_each_landed_once(epic)
    assert set(bd.statuses().values()) == {"closed"}
    assert unclosed, "no kill came between a landing and its close"


@pytest.mark.parametrize("point", range(1, 15))
def test_a_kill_while_a_batch_lands_loses_no_task_and_leaves_no_untested_tip(epic, point):
    """The points are around the intents, the three receipts, the move of the branch, and the outcomes."""
    epic.test('git rev-parse "HEAD^{tree}" >> "$STAGE/tested"')
    engine = epic.gather(*"abc", options=["--land"])
    engine.kill()
    engine.communicate()
    epic.release("critics")
    variables = {**os.environ, "CRASH_TRACE": str(epic.stage / "trace"), "CRASH_IN_BATCH": str(point)}
    with closing(Launcher()) as launcher:
        assert launcher.run(["resume", "p"], epic.root, epic.stage / "output", variables) == -signal.SIGKILL

    epic.cli("resume", "p")

    assert sorted(epic.landed()) == sorted(epic.built) == [*"abc", "first"]
    assert {epic.tip(f"{tip}^{{tree}}") for tip in epic.tips()} <= set((epic.stage / "tested").read_text().split())
    assert gatewright.check_receipt("p", cwd=epic.root).problems == ()
    assert [epic.get(f"p.{task}").replay().differences for task in "abc"] == [()] * 3


def test_sixteen_tasks_start_at_once(epic):
    tasks = [f"t{n}" for n in range(16)]
    epic.builds(None, f"hold start; {SAME_EVERY_TIME}")
    engine = epic.spawn("run", "--plan", epic.plan(*tasks), "--name", "p", "--parallel", "16", "--land")
    assert len(alive(epic.held("start", 16))) == 16
    epic.release("start")
    finished(engine, 0)
    assert sorted(epic.landed()) == sorted(epic.built) == sorted(tasks)
