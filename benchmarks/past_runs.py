"""What everyday commands cost with 5,000 past runs, against the same with 50.

Each history has the same 50 recent runs, of which 10 wait at a gate. The others ended 31 days ago or earlier. Of every
ten that have ended, six have landed, one was cancelled and still has its branch, and three are a landed program and its
two tasks. All are copies of real runs that commit 17e7a32 made, so any version since can open them.

A figure is the CPU time of the whole command with its children. Nothing is taken off for printing: the output goes to a
file, and writing it counts. This version opens each history once before it is timed.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil

from benchmarks import rig
from gatewright.journal.store import checksum
from tests.support.git import git, write
from tests.web.serving import Server

FEW, SOME, MANY = 50, 500, 5000
WAITING, REQUESTS, MOST = 10, 20, 2
DAY = 86_400
AGENT = """cat > /dev/null; echo '{"type": "usage", "usd": 0.25, "tokens": 100, "turns": 1}'
case $GATEWRIGHT_ROLE in critic) echo '{"type": "result", "verdict": "pass"}';; *) echo 1 > "$GATEWRIGHT_RUN.txt";; esac
"""
TEN = (*["landed-0"] * 6, "cancelled-0", "program-0.b", "program-0.a", "program-0")  # newest first
# With the exit code of each. The last adds a waiting run to every history alike.
COMMANDS = {
    "inbox": 0,
    "cost": 0,
    "clean": 0,
    "status --json": 0,
    "status": 0,
    "status landed-0": 0,
    "run Another": 3,
}
PAGES = ("/", "/runs", "/runs?state=landed", "/cost", "/runs/waiting-0")
OF_THE_TARGET = ("inbox", "cost", "clean", "status --json")


def past_runs(folder: Path) -> Iterator[rig.Figure]:
    roots = histories(folder)
    old = {size: shutil.copytree(roots[size], folder / f"old-{size}") for size in (FEW, MANY)}
    for words, code in COMMANDS.items():
        yield _command(words, code, roots, old if words in OF_THE_TARGET else {})
    yield from pages(roots)


def histories(folder: Path) -> dict[int, Path]:
    """Repositories by their number of runs."""
    first = rig.repository(folder / "first", rig.settings(AGENT, "true"), files=20)
    write(folder, {"plan.yaml": "tasks: [{id: a, goal: One}, {id: b, goal: Two}]"})
    for words, code in (
        ("run Land --name landed-0", 3),
        ("approve landed-0", 0),
        ("run --plan ../plan.yaml --name program-0", 3),
        ("approve program-0", 0),
        ("run Cancel --name cancelled-0", 3),
        ("cancel cancelled-0", 0),
        ("run Wait --name waiting-0", 3),
        ("clean", 0),
    ):
        rig.seconds(*rig.THEN, *words.split(), cwd=first, code=code)
    return {size: _multiplied(shutil.copytree(first, folder / str(size)), size) for size in (FEW, SOME, MANY)}


def _copies(size: int) -> Iterator[tuple[str, int, float]]:
    """For each run, newest first: its original, the number that replaces the 0 in its name, and its age in seconds."""
    numbers = Counter[str]()
    for index, original in enumerate([*["waiting-0"] * WAITING, *islice(cycle(TEN), size - WAITING)]):
        yield original, numbers[original], index // len(TEN) * 3600 + 31 * DAY * (index >= FEW)
        numbers[original] += 1


def _multiplied(root: Path, size: int) -> Path:
    state, branches = root / ".git/gatewright", []
    tips = {name: git(root, "rev-parse", f"gatewright/{name}") for name in ("cancelled-0", "waiting-0")}
    with closing(sqlite3.connect(state / "journal.db")) as journal, journal:
        query = "SELECT position, at, event FROM events JOIN runs ON run = id WHERE name = ? ORDER BY position"
        events = {name: journal.execute(query, (name,)).fetchall() for name in {*TEN, "waiting-0"}}
        journal.executescript("DELETE FROM events; DELETE FROM runs")
        for run, (original, number, age) in enumerate(reversed([*_copies(size)]), 1):
            head = original.partition(".")[0]
            renamed = f"{head[:-1]}{number}"
            name = original.replace(head, renamed)
            copies = [(position, at - age, event.replace(head, renamed)) for position, at, event in events[original]]
            rows = [(run, *copy, checksum(run, *copy[:2], copy[2].encode())) for copy in copies]
            journal.execute("INSERT INTO runs VALUES (?, ?)", (run, name))
            journal.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
            (state / "marks" / name).write_bytes(bytes(len(rows)))
            os.utime(state / "marks" / name, (time.time() - age,) * 2)
            branches += [f"update refs/heads/gatewright/{name} {tips[head]}\n"] if head in tips else []
    subprocess.run(["git", "update-ref", "--stdin"], cwd=root, input="".join(branches), text=True, check=True)
    return root


def _command(words: str, code: int, roots: Mapping[int, Path], old: Mapping[int, Path]) -> rig.Figure:
    """The baseline has copies of its own, since it could not read the runs that this version adds."""
    megabytes: dict[int, float] = {}

    def sample(size: int) -> float:
        seconds, megabytes[size] = _usage([*rig.NOW, *words.split()], roots[size], code)
        return seconds

    def at_baseline(size: int) -> float:
        return _usage([*rig.THEN, *words.split()], old[size], code)[0]

    for size, root in roots.items():
        listed = subprocess.run([*rig.NOW, "status", "--all"], cwd=root, capture_output=True, check=True)
        assert (listed.stdout.count(b"\n"), listed.stderr) == (size + 1, b""), listed.stderr[:2000]
    variants = {str(size): partial(sample, size) for size in roots}
    took = rig.interleaved(variants | {f"then {size}": partial(at_baseline, size) for size in old}, rig.SAMPLES)
    # A list is nearly all printing, from a process that imports next to nothing.
    figure = _figure(
        f"`{words}`", {size: took[size] for size in variants}, None if words == "status" else MOST, megabytes
    )
    if not old:
        return figure
    few, many = took[f"then {FEW}"], took[f"then {MANY}"]
    return replace(figure, detail=f"{figure.detail}. {rig.BASELINE}: {many / few:.1f}x, {many:.1f} s")


def _usage(command: rig.Command, root: Path, code: int) -> tuple[float, float]:
    """Seconds of CPU and peak megabytes. A small process starts it, since a child inherits its parent's peak."""
    with tempfile.TemporaryFile() as output:
        starter = [sys.executable, "-IS", "-c", MEASURE, *command]
        said = subprocess.run(starter, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=output).stdout
        ended, seconds, kilobytes = map(float, said.split())
        output.seek(0)
        assert ended == code, (command, output.read()[-2000:])
    return seconds, kilobytes * 1024 / 10**6


MEASURE = """
import os, sys
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def pages(roots: Mapping[int, Path]) -> Iterator[rig.Figure]:
    """This version's web inbox. A sample is the mean of several requests, since the kernel counts CPU in ticks."""

    def sample(server: Server, path: str) -> float:
        process = psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:4])
        assert all(server.get(path).status == 200 for _ in range(REQUESTS))
        return (sum(process.cpu_times()[:4]) - before) / REQUESTS

    with ExitStack() as stack:
        servers = {str(size): stack.enter_context(Server(roots[size])) for size in (FEW, MANY)}
        for path in PAGES:
            took = rig.interleaved(
                {size: partial(sample, server, path) for size, server in servers.items()}, rig.SAMPLES
            )
            yield _figure(f"The page {path}", took, MOST, {})


def _figure(work: str, took: Mapping[str, float], most: float | None, megabytes: Mapping[int, float]) -> rig.Figure:
    detail = "; ".join(
        f"{int(size):,} runs: {1000 * seconds:.0f} ms" + (f", {megabytes[int(size)]:.0f} MB" if megabytes else "")
        for size, seconds in took.items()
    )
    return rig.Figure(
        f"{work}, {MANY:,} runs", took[str(MANY)] / took[str(FEW)], f"x the CPU with {FEW}", most, detail=detail
    )
