"""The disk that eight tasks at once take, in the sandbox, in a project with 400 MB of dependencies."""

import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import programs, rig
from gatewright.repo.disk import remove
from tests.installs.registry import Registry
from tests.support.git import git, make_repo
from tests.support.readying import megabytes

TASKS, CRITIC_SECONDS = 8, 5
PACKAGES, FILES, FILE_BYTES = 40, 50, 200_000
MEGABYTES = PACKAGES * FILES * FILE_BYTES / 10**6
NAMES = [f"part{number}" for number in range(PACKAGES)]
PACKAGE = {"dependencies": dict.fromkeys(NAMES, "1"), "scripts": {"test": "test -e node_modules/part0/0.txt"}}


def disk(folder: Path) -> Iterator[rig.Figure]:
    with dependencies(folder):
        now, then = rig.compared(lambda gatewright: peak(gatewright, folder))
    detail = f"{now:,.0f} MB against {then:,.0f} MB, which are {now / MEGABYTES:.1f} and {then / MEGABYTES:.1f} copies"
    yield rig.Figure(f"{TASKS} tasks at once, peak disk", now / then, f"x {rig.BASELINE}", most=1 / 3, detail=detail)


@contextmanager
def dependencies(home: Path) -> Iterator[None]:
    """Serve the packages on loopback. No two files are alike, and each packs to about a sixth, as source code does."""
    generator = random.Random(0)
    with Registry(home / "registry") as registry:
        registry.configure(home)
        for name in NAMES:
            files = {f"{number}.txt": _text(generator) for number in range(FILES)}
            registry.add_npm_package(name, files)
        yield


def _text(generator: random.Random) -> str:
    return "".join(generator.randbytes(1000).hex() * 4 for _ in range(FILE_BYTES // 8000))


def peak(gatewright: rig.Command, home: Path) -> float:
    """Run the tasks from cold up to the program's gate. Return the most megabytes in use.

    That counts all workspaces and caches, and each file once however many names it has.
    """
    folder = Path(tempfile.mkdtemp(dir=home))
    root, state = _project(folder), folder / "state"
    options = ("--plan", programs.plan(folder / "plan.yaml", TASKS), "--name", "disk", "--parallel", str(TASKS))
    env, most = os.environ | {"GATEWRIGHT_HOME": str(state)}, 0.0
    with (folder / "output").open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        engine = subprocess.Popen([*gatewright, "run", *options], cwd=root, env=env, **streams)
    while engine.poll() is None:
        looked = time.perf_counter()
        most = max(most, megabytes(state))
        time.sleep(max(0.2, 5 * (time.perf_counter() - looked)))  # so that looking takes little from the run
    most = max(most, megabytes(state))
    assert engine.returncode == 3, (folder / "output").read_text()[-3000:]
    assert int(git(root, "rev-list", "--count", "main..gatewright/disk")) == TASKS
    remove(folder)
    return most


def _project(folder: Path) -> Path:
    """Every agent uses the packages, and no builder finishes before all have started. `setup` is detected."""
    files, lock = {"package.json": json.dumps(PACKAGE)}, "npm install --package-lock-only"
    (started := folder / "started").mkdir()
    wait = f"touch {started}/$GATEWRIGHT_TASK; until set -- {started}/*; [ $# = {TASKS} ]; do sleep 0.5; done"
    pause = f'if [ "$GATEWRIGHT_ROLE" = builder ]; then {wait}; else sleep {CRITIC_SECONDS}; fi'
    command = json.dumps(["sh", "-c", programs.agent(f"{pause}; npm test > /dev/null || exit 1")])
    settings = (
        f'harness = "bench"\nsandbox = "required"\nwritable = ["{started}"]\n[harnesses.bench]\ncommand = {command}'
    )
    root = make_repo(folder / "repo", files | {"gatewright.toml": settings, ".gitignore": "node_modules\n"})
    assert shutil.which("npm"), "This benchmark needs npm."
    subprocess.run(f"{lock} && git add . && git commit -m Lock", shell=True, cwd=root, check=True, capture_output=True)
    return root
