"""How long the inbox takes with 1,000 runs, and a gate with a diff of 10,000 lines.

    make bench

Each figure is the time from a request to its last byte, from the real server on loopback. The first is that of a new
server's first page. It exits 1 if the median of either is over 300 ms. The last column is the CPU time of that first
page, git's included, which a busy machine changes little.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from msgspec.structs import replace

import gatewright
from gatewright.api.summaries import Index
from gatewright.engine.site import Site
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
    site = Site(project.root)
    events = {name: [entry.event for entry in site.history(name).entries()] for name in ("waiting", "landed")}
    with site.journal.transaction():
        for number in range(2, RUNS):
            started, *rest = events["waiting" if number <= WAITING else "landed"]
            run = site.journal.add_run(name := f"run-{number}")
            for position, event in enumerate([replace(started, spec=replace(started.spec, name=name)), *rest], 1):
                site.journal.append(run, position, event)
    assert len(Index(site).summaries(print)) == RUNS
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


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write(folder, {".gitconfig": "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n"})
        kept = {"PATH": os.environ["PATH"], "HOME": temporary, "GIT_CONFIG_NOSYSTEM": "1"}
        os.environ.clear()
        os.environ.update(kept)
        runs, asked, change = many_runs(folder / "runs"), f"{WAITING} questions", "/runs/fix/change"
        held = {
            "inbox, 1,000 runs": measure(runs, "/", asked),
            "gate, 10,000 lines": measure(large_change(folder / "large", LINES), change, "+10,000"),
        }
        others = {
            "gate, page 5 of 100,000 lines": measure(
                large_change(folder / "larger", 10 * LINES), f"{change}?page=5", "Page 5 of 10"
            ),
            "inbox, its index deleted": measure(runs, "/", asked, without_index=True),
        }
    print(f"{'':34}{'first ms':>10}{'later ms':>10}{'CPU ms':>10}")
    for name, (first, later, cpu) in (held | others).items():
        print(f"{name:34}{first:10.0f}{later:10.0f}{cpu:10.0f}")
    sys.exit(any(max(first, later) > TARGET_MS for first, later, _ in held.values()))


if __name__ == "__main__":
    main()
