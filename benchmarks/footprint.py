"""What the engine takes while an agent floods it with output, and while it only waits."""

import json
import os
import pty
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks import programs, rig
from tests.support.processes import eventually

LINE = "a line of an agent's log, of a hundred bytes with its end ".ljust(99, ".")
WATCHED_SECONDS = 20


def flood(folder: Path) -> Iterator[rig.Figure]:
    costs = {}
    for name, size in (("small", 20 * 10**6), ("large", 10**9)):
        agent = f'cat > /dev/null; yes "{LINE}" | head -c {size}; echo made > value.txt'
        root = rig.repository(folder / name, rig.settings(agent, "true"), files=1)
        costs[name] = rig.watched(rig.GATEWRIGHT, "run", "Print", "--name", "flood", "--graph", "grind", cwd=root)
    log = (root / ".git/gatewright/runs/flood/1/log").stat().st_size
    small, large = costs["small"], costs["large"]
    detail = f"{large.megabytes:.0f} MB against {small.megabytes:.0f} MB. It took {large.seconds:.0f} s"
    ratio = large.megabytes / small.megabytes
    yield rig.Figure("An agent prints 1 GB, peak memory", ratio, "x that for 20 MB", most=1.1, detail=detail)
    yield rig.Figure("An agent prints 1 GB, stored log", log / 10**6, " MB", most=5.1)


def waiting(folder: Path) -> Iterator[rig.Figure]:
    """The three wait side by side, since what is counted is CPU time."""
    cases = {
        "for an agent": (["Wait"], 1, False),
        "for an agent, at a terminal": (["Wait"], 1, True),
        "for a program's 4 agents": (["--plan", str(programs.plan(folder / "plan.yaml", 4))], 4, False),
    }
    with ExitStack() as stack:
        engines = []
        for number, case in enumerate(cases.values()):
            root = folder / str(number)
            rig.repository(root, sleepers(root), files=1)
            engines.append(waiting_engine(stack, root, *case))
        for case, share in zip(cases, shares(engines), strict=True):
            yield rig.Figure(f"Waiting {case}", share, "% of a core", most=1)


def sleepers(root: Path, more: str = "") -> str:
    """The settings of agents that only sleep."""
    more = f"writable = {json.dumps([str(_marks(root).parent)])}\n{more}"
    return rig.settings(f"cat > /dev/null; echo >> {_marks(root)}; sleep 600", "true", more=more)


def _marks(root: Path) -> Path:
    """It gains a byte for each sleeper that starts."""
    return root.with_suffix(".marks") / "started"


def waiting_engine(
    stack: ExitStack, root: Path, args: list[str], agents: int, at_terminal: bool = False
) -> subprocess.Popen[bytes]:
    """Once so many of its sleepers have started."""
    stream, marks = subprocess.DEVNULL, _marks(root)
    if at_terminal:
        screen, stream = pty.openpty()
        threading.Thread(target=_discard, args=(screen,), daemon=True).start()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
    engine = subprocess.Popen([rig.GATEWRIGHT, "run", *args], cwd=root, env=env, stdin=stream, stdout=stream)
    stack.callback(engine.wait)
    stack.callback(engine.kill)
    eventually(lambda: marks.exists() and marks.stat().st_size == agents)
    return engine


def shares(engines: list[subprocess.Popen[bytes]]) -> list[float]:
    """The percentage of a core that each takes, once it has settled."""
    time.sleep(3)
    before = [_cpu(engine) for engine in engines]
    time.sleep(WATCHED_SECONDS)
    return [100 * (_cpu(engine) - cpu) / WATCHED_SECONDS for engine, cpu in zip(engines, before, strict=True)]


def _discard(screen: int) -> None:
    with suppress(OSError):
        while os.read(screen, 65536):
            pass


def _cpu(engine: subprocess.Popen[bytes]) -> float:
    """With its supervisors."""
    top = psutil.Process(engine.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (top, *top.children(recursive=True)))
