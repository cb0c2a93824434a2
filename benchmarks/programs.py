"""Whole programs and runs side by side: how often the suite runs, the CPU time, and how near to the ideal schedule."""

import json
import math
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import rig
from tests.support.git import git

FEW_TASKS, SEPARATE_RUNS, FEW_FILES = 8, 10, 200
TASKS, AT_ONCE, SECONDS = 48, 16, 2
# The check of the base; a builder, the tests and a critic for each wave of tasks; the queue's check of the last.
IDEAL = (1 + 3 * math.ceil(TASKS / AT_ONCE) + 1) * SECONDS


def agent(pause: str) -> str:
    builder = 'echo done > "$GATEWRIGHT_RUN.txt"'
    verdict = 'echo \'{"type": "result", "verdict": "pass"}\''
    return f'cat > /dev/null; {pause}; if [ "$GATEWRIGHT_ROLE" = builder ]; then {builder}; else {verdict}; fi'


def plan(path: Path, tasks: int) -> Path:
    path.write_text("title: Many\ntasks:\n" + "".join(f"  - id: t{n}\n    goal: Do part {n}\n" for n in range(tasks)))
    return path


def program(root: Path, tasks: int, *options: str, gatewright: rig.Command = rig.NOW) -> rig.Cost:
    """From the command's start to its gate, by when every task has landed on the program's branch."""
    source = ("--plan", plan(root.with_name("plan.yaml"), tasks))
    cost = rig.watched(*gatewright, "run", *source, "--name", "many", *options, cwd=root, code=3)
    assert int(git(root, "rev-list", "--count", "main..gatewright/many")) == tasks
    return cost


def suite_runs(folder: Path) -> Iterator[rig.Figure]:
    def counting(root: Path) -> Path:
        """Make a repository whose suite adds a byte to the file that is returned."""
        tally = root.with_name("tally") / "runs"
        more = f"writable = {json.dumps([str(tally.parent)])}"
        rig.repository(root, rig.settings(agent(":"), f"echo >> {tally}", more=more), FEW_FILES)
        return tally

    def as_tasks(gatewright: rig.Command) -> float:
        tally = counting(root := rig.fresh(folder))
        program(root, FEW_TASKS, gatewright=gatewright)
        return tally.stat().st_size

    def as_runs(gatewright: rig.Command) -> float:
        tally = counting(root := rig.fresh(folder))
        command = [*gatewright, "run", "Add a file", "--graph", "grind", "--land", "--name"]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        engines = [subprocess.Popen([*command, f"run-{n}"], cwd=root, **quiet) for n in range(SEPARATE_RUNS)]
        assert [engine.wait() for engine in engines] == [0] * SEPARATE_RUNS
        assert int(git(root, "rev-list", "--count", "main")) == 1 + SEPARATE_RUNS
        return tally.stat().st_size

    for work, measure, most in ((f"{FEW_TASKS} tasks", as_tasks, 12), (f"{SEPARATE_RUNS} separate runs", as_runs, 22)):
        now, then = rig.compared(measure)
        yield rig.Figure(work, now, " runs of the suite", most=most, detail=f"{rig.BASELINE}: {then:g}")


def cpu(folder: Path) -> Iterator[rig.Figure]:
    def measure(gatewright: rig.Command, sandbox: str = "auto") -> float:
        root = rig.repository(rig.fresh(folder), rig.settings(agent(":"), "true", sandbox), FEW_FILES)
        return program(root, FEW_TASKS, gatewright=gatewright).all_cpu

    variants = {"now": [rig.NOW], "then": [rig.THEN], "off": [rig.NOW, "off"]}
    now, then, off = rig.interleaved({name: partial(measure, *each) for name, each in variants.items()}, 5).values()
    detail = f"{now:.1f} s against {then:.1f} s. With the sandbox off: {off / then:.2f}x"
    yield rig.Figure(f"CPU for {FEW_TASKS} instant tasks", now / then, f"x {rig.BASELINE}", most=0.4, detail=detail)


def schedule(folder: Path) -> Iterator[rig.Figure]:
    pause = f"sleep {SECONDS}"

    def measure(gatewright: rig.Command) -> float:
        root = rig.repository(rig.fresh(folder), rig.settings(agent(pause), pause, more=f"check_parallel = {AT_ONCE}"))
        return program(root, TASKS, f"--parallel={AT_ONCE}", gatewright=gatewright).seconds

    now, then = rig.compared(measure)
    detail = f"{now:.1f} s against {IDEAL} s. {rig.BASELINE}: {then / IDEAL:.2f}x"
    yield rig.Figure(f"{TASKS} tasks, {AT_ONCE} at once, cold", now / IDEAL, "x the ideal", most=1.4, detail=detail)
