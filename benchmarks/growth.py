"""Ten times the usual tasks, rounds or files should take at most ten times the time and the memory."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import loop, programs, rig

USUAL_TASKS, USUAL_ROUNDS, FACTOR = 10, 5, 10


def growth(folder: Path) -> Iterator[rig.Figure]:
    def tasks(count: int) -> rig.Cost:
        root = rig.repository(rig.fresh(folder), rig.settings(programs.agent(":"), "true"), programs.FEW_FILES)
        return programs.program(root, count)

    def rounds(count: int, files: int = programs.FEW_FILES) -> rig.Cost:
        root = rig.repository(rig.fresh(folder), rig.settings(loop.agent(count), "true"), files)
        return loop.go_round(root, "long", count)

    yield from _tenfold("tasks", USUAL_TASKS, tasks)
    yield from _tenfold("rounds", USUAL_ROUNDS, rounds)
    yield from _tenfold("files", rig.FILES, lambda files: rounds(USUAL_ROUNDS, files))


def _tenfold(what: str, usual: int, measure: Callable[[int], rig.Cost]) -> Iterator[rig.Figure]:
    pairs = [(measure(usual), measure(FACTOR * usual)) for _ in range(rig.SAMPLES)]
    for name, key, unit in (("time", "seconds", "s"), ("peak memory", "megabytes", "MB")):
        small, large = (statistics.median(getattr(cost, key) for cost in costs) for costs in zip(*pairs, strict=True))
        work, detail = f"{FACTOR * usual:,} {what}, {name}", f"{large:.1f} {unit} against {small:.1f}"
        yield rig.Figure(work, large / small, f"x that of {usual:,}", most=FACTOR, detail=detail)
