"""How long the inbox takes with 1,000 runs, and a gate with a diff of 10,000 lines.

Each figure is the time from a request to its last byte, from the real server on loopback: the slower of a new server's
first page and its later ones. The CPU time includes git's, and a busy machine changes it little.
"""

import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from msgspec.structs import replace

import gatewright
from benchmarks import rig
from gatewright.assembly.states import open_store
from gatewright.views.run_index import RunIndex
from tests.support.git import write
from tests.support.project import FIX, Project, approved
from tests.web.serving import Server

RUNS, WAITING = 1000, 200
LINES, FILES = 10_000, 40
SERVERS, REQUESTS = 5, 5
TARGET_MS = 300


def many_runs(folder: Path) -> Path:
    """Copies of two real runs of two rounds each, summed up as their engines would have left them."""
    project = Project(folder)
    project.script("builder", "usage 0.5; echo wrong > value.txt", f"usage 0.5; {FIX}")
    project.run(name="waiting")
    write(project.stage, {"calls": ""})
    approved(project.run(name="landed"))
    store = open_store(project.root)
    events = {name: [entry.event for entry in store.history(name).entries()] for name in ("waiting", "landed")}
    with store.journal.transaction():
        for number in range(2, RUNS):
            started, *rest = events["waiting" if number <= WAITING else "landed"]
            run = store.journal.add_run(name := f"run-{number}")
            for position, event in enumerate([replace(started, spec=replace(started.spec, name=name)), *rest], 1):
                store.journal.append(run, position, event)
    assert len(RunIndex(store).summaries(print)) == RUNS
    return project.root


def large_change(folder: Path, lines: int) -> Path:
    """New files of this package's own Python, every line of which is highlighted."""
    sources = sorted(Path(gatewright.__file__).parent.rglob("*.py"))
    code = [line for source in sources for line in source.read_text().splitlines(keepends=True)] * 10
    project, each = Project(folder), lines // FILES
    write(folder / "new", {f"part_{n}.py": "".join(code[n * each : (n + 1) * each]) for n in range(FILES)})
    project.test("true")
    project.script("builder", f"cp '{folder}'/new/* .")
    assert sum(file.added for file in project.run().change().files) == lines
    return project.root


def measure(root: Path, path: str, proof: str, *, without_index: bool = False) -> tuple[float, ...]:
    """The median milliseconds of first requests, of later ones, and of CPU for the first."""
    first, later, cpu = [], [], []
    for _ in range(SERVERS):
        if without_index:
            shutil.rmtree(root / ".git/gatewright/summaries")
        with Server(root) as server:
            (wall, used), *others = (_timed(server, path, proof) for _ in range(1 + REQUESTS))
        first.append(wall)
        cpu.append(used)
        later += [wall for wall, _ in others]
    return tuple(statistics.median(seconds) * 1000 for seconds in (first, later, cpu))


def _timed(server: Server, path: str, proof: str) -> tuple[float, float]:
    process = psutil.Process(server.process.pid)
    before, began = sum(process.cpu_times()[:4]), time.perf_counter()
    reply = server.get(path)
    wall, used = time.perf_counter() - began, sum(process.cpu_times()[:4]) - before
    assert proof in reply.text, reply.text[:500]
    return wall, used


def web(folder: Path) -> Iterator[rig.Figure]:
    runs, asked, change = many_runs(folder / "runs"), f"{WAITING} questions", "/runs/fix/change"
    large, larger = large_change(folder / "large", LINES), large_change(folder / "larger", 10 * LINES)
    for work, most, (first, later, cpu) in (
        ("The inbox, 1,000 runs", TARGET_MS, measure(runs, "/", asked)),
        ("The inbox, its index deleted", None, measure(runs, "/", asked, without_index=True)),
        ("A gate, 10,000 lines", TARGET_MS, measure(large, change, "+10,000")),
        ("A gate, page 5 of 100,000 lines", None, measure(larger, f"{change}?page=5", "Page 5 of 10")),
    ):
        detail = f"{first:.0f} ms at first, with {cpu:.0f} ms of CPU, and {later:.0f} ms later"
        yield rig.Figure(work, max(first, later), " ms", most=most, detail=detail)
