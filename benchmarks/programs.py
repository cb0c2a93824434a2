"""Whole programs: how near to the ideal schedule, and whether a task costs the same in a large one."""

import math
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from tests.support.git import git

TASKS, AT_ONCE, SECONDS = 100, 16, 2
MANY = 1000


def agent(pause: str) -> str:
    # Fifty files serve all tasks, so that a larger program does not also have a larger repository.
    builder = 'echo "$GATEWRIGHT_RUN" > "part-$((${GATEWRIGHT_TASK#t} % 50)).txt"'
    verdict = 'echo \'{"type": "result", "verdict": "pass"}\''
    return f'cat > /dev/null; {pause}; if [ "$GATEWRIGHT_ROLE" = builder ]; then {builder}; else {verdict}; fi'


def plan(path: Path, tasks: int) -> Path:
    path.write_text("title: Many\ntasks:\n" + "".join(f"  - id: t{n}\n    goal: Do part {n}\n" for n in range(tasks)))
    return path


def program(root: Path, name: str, tasks: int, parallel: int) -> rig.Cost:
    """From the command's start to its gate, by when every task has landed on the program's branch."""
    options = ("--plan", plan(root.with_name(f"{name}.yaml"), tasks), "--name", name, "--parallel", str(parallel))
    cost = rig.watched(rig.GATEWRIGHT, "run", *options, cwd=root, code=3)
    assert int(git(root, "rev-list", "--count", f"main..gatewright/{name}")) == tasks
    return cost


def schedule(folder: Path) -> Iterator[rig.Figure]:
    pause = f"sleep {SECONDS}"
    root = rig.repository(folder / "repo", rig.settings(agent(pause), pause, more=f"check_parallel = {AT_ONCE}"))
    # The check of the base; a builder, the tests and a critic for each wave of tasks; the queue's check of the last.
    ideal = (1 + 3 * math.ceil(TASKS / AT_ONCE) + 1) * SECONDS
    for pools in ("cold", "warm"):
        cost = program(root, pools, TASKS, AT_ONCE)
        detail = f"{cost.seconds:.1f} s against {ideal} s. CPU: {cost.all_cpu:.0f} s, the engine's own {cost.cpu:.0f} s"
        most = 1.2 if pools == "warm" else None
        yield rig.Figure(f"100 tasks, {pools} pools", cost.seconds / ideal, "x the ideal", most=most, detail=detail)


def growth(folder: Path) -> Iterator[rig.Figure]:
    """Agents and checks are instant and the repository is small, so that nothing hides the engine's share."""
    settings = rig.settings(agent(":"), "true", more="check_parallel = 4")
    sizes = {"before": TASKS, "many": MANY, "after": TASKS}
    costs = {name: program(rig.repository(folder / name, settings, 20), name, size, 4) for name, size in sizes.items()}
    few, many = (costs["before"].seconds + costs["after"].seconds) / (2 * TASKS), costs["many"].seconds / MANY
    detail = f"{1000 * many:.0f} ms a task against {1000 * few:.0f} ms"
    yield rig.Figure("1,000 tasks", many / few, "x the time a task of 100", most=1.2, detail=detail)
    detail = f"{costs['after'].megabytes:.0f} MB with 100"
    yield rig.Figure("1,000 tasks, the engine's peak memory", costs["many"].megabytes, " MB", most=150, detail=detail)
