"""What the benchmarks share: a clean environment, sample repositories, interleaved samples and one way to report."""

import ctypes
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.git import make_repo, write

HERE = Path(__file__).parent
LANGGRAPH = HERE.parent / ".tools/langgraph/bin/python"
GATEWRIGHT = str(Path(sys.executable).with_name("gatewright"))
BASELINE = "17e7a32"
RELEASED = HERE.parent / ".tools/released"  # a virtualenv with that commit, whose files are in `source`
Command = Sequence[str]  # that starts Gatewright
NOW, THEN = [GATEWRIGHT], [str(RELEASED / "bin/gatewright")]
SAMPLES = 3
PR_SET_CHILD_SUBREAPER = 36
# A large commit would start `git gc` in the background.
GIT_SETTINGS = "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0"
FILES, FOLDERS, LINES = 4000, 200, 40
NO_LIMITS = {"usd": "unlimited", "dispatches": 10**6, "minutes": 10**4}


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str  # with what it is a ratio to
    most: float | None = None
    least: float | None = None
    detail: str = ""

    @property
    def holds(self) -> bool:
        return (self.most is None or self.value <= self.most) and (self.least is None or self.value >= self.least)

    def __str__(self) -> str:
        target = f"at most {self.most:g}" if self.most else f"at least {self.least:g}" if self.least else ""
        verdict = f" [{target}: {'holds' if self.holds else 'MISSED'}]" if target else ""
        return f"{self.work}: {self.value:.2f}{self.unit}{verdict}" + f"\n    {self.detail}" * bool(self.detail)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float  # of the process itself
    all_cpu: float  # with every process that it has started
    megabytes: float  # of the process itself, at its peak


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is also HOME. The developer's settings and version managers would only add noise."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="gatewright-bench-") as folder:
        write(Path(folder), {".gitconfig": GIT_SETTINGS})
        path = [entry for entry in before["PATH"].split(os.pathsep) if "shims" not in entry]
        os.environ.clear()
        os.environ.update(PATH=os.pathsep.join(path), HOME=folder, GIT_CONFIG_NOSYSTEM="1", LANG="C.UTF-8")
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(before)


def repository(root: Path, settings: str, files: int = FILES) -> Path:
    def text(number: int) -> str:
        return "".join(f"value_{number}_{line} = compute({line}, {number})\n" for line in range(LINES))

    content = {f"src/part{n % FOLDERS}/module{n}.py": text(n) for n in range(files)}
    made = make_repo(root, content | {"gatewright.toml": settings, ".gitignore": "*.log\n"})
    subprocess.run(["git", "-C", made, "gc", "--quiet"], check=True)  # as a clone would be
    return made


def settings(agent: str, test: str, sandbox: str = "auto", more: str = "") -> str:
    command = json.dumps(["sh", "-c", agent])
    top = f'harness = "bench"\ntest = {json.dumps(test)}\nsandbox = "{sandbox}"\n{more}'
    return f"{top}\n[harnesses.bench]\ncommand = {command}\n"


def interleaved(variants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each, sampled in turns and in a shuffled order, so that a slow minute falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in variants}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(variants), len(variants)):
            samples[name].append(variants[name]())
    return {name: statistics.median(values) for name, values in samples.items()}


def compared(measure: Callable[[Command], float]) -> tuple[float, float]:
    """The median for this checkout, and that for the baseline."""
    found = interleaved({"now": lambda: measure(NOW), "then": lambda: measure(THEN)}, SAMPLES)
    return found["now"], found["then"]


def fresh(folder: Path) -> Path:
    """A path for a sample's repository. Its workspaces get a new folder too, so that it starts cold.

    Nothing is deleted between samples, since ext4 is slow to make files for a while after many have gone.
    """
    sample = Path(tempfile.mkdtemp(dir=folder))
    os.environ["GATEWRIGHT_HOME"] = str(sample / "workspaces")
    os.sync()  # or else this sample would pay for writing out the last one's files
    return sample / "repo"


def seconds(*command: str | Path, cwd: Path | None = None, code: int = 0) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    took = time.perf_counter() - began
    assert done.returncode == code, (command, done.returncode, done.stdout[-2000:], done.stderr[-2000:])
    return took


def watched(*command: str | Path, cwd: Path, code: int = 0) -> Cost:
    """The kernel's own peak for a process includes its children's, so this one's is read from /proc as it runs."""
    began, before, cpu, megabytes = time.perf_counter(), _cpu_of_descendants(), 0.0, 0.0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                cpu, megabytes = sum(psutil.Process(process.pid).cpu_times()[:2]), int(peak[1]) * 1024 / 10**6
            time.sleep(0.05)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        assert process.returncode == code, output.read()[-3000:].decode()
    took = time.perf_counter() - began
    return Cost(took, cpu, _cpu_of_descendants() - before, megabytes)


def _cpu_of_descendants() -> float:
    """A sandbox's first process outlives its parent, and would take its CPU time to `init` if it were not adopted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def printed(*command: str | Path, cwd: Path | None = None) -> float:
    """For a command that times itself."""
    return float(subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, check=True).stdout)
