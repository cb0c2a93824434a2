"""Runs that land on one branch take turns, and share the check of their base."""

import signal
import threading

from gatewright.engine import turn
from tests.support.processes import eventually
from tests.support.project import approved, finished

OWN_FILE = 'echo new > "$GATEWRIGHT_RUN.txt"'


def test_runs_that_land_at_once_are_each_rebased_and_checked_once(project):
    names = ["one", "two", "three", "four"]
    project.test('echo "$GATEWRIGHT_RUN" >> "$STAGE/tested"')
    project.script("builder", f"hold builders; {OWN_FILE}")
    engines = [project.spawn("run", "Add a file", "--name", name, "--graph", "grind", "--land") for name in names]
    project.held("builders", len(names))
    eventually((project.stage / "tested").exists)
    project.release("builders")

    for engine in engines:
        finished(engine, 0)

    assert project.files() >= {f"{name}.txt" for name in names}
    assert len((project.stage / "tested").read_text().split()) == 1 + 4 + 3  # the base, each change, each rebase


def test_a_run_says_that_it_waits_for_its_turn_and_goes_ahead_of_a_frozen_engine(project, monkeypatch):
    project.test('if [ -e zero.txt ] && [ "$GATEWRIGHT_RUN" = one ]; then hold rebased; fi')
    project.script("builder", OWN_FILE)
    zero, _, two = (project.run(name=name) for name in ("zero", "one", "two"))
    approved(zero)
    engine = project.spawn("approve", "one")
    project.held("rebased")
    waiting = threading.Thread(target=approved, args=[two])
    waiting.start()
    eventually(lambda: "waiting while another run lands on main" in project.cli("status", "two", "--json").stdout)
    assert "two.txt" not in project.files()

    engine.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(turn, "FROZEN_SECONDS", 0.2)
    waiting.join()
    assert "two.txt" in project.files()
    engine.send_signal(signal.SIGCONT)
    project.release("rebased")
    finished(engine, 0)
    assert "one.txt" in project.files()
