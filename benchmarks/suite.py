"""What results by test add to a check whose suite has 50,000 tests."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

import gatewright
from benchmarks import rig
from tests.support.git import make_repo

TESTS, SAMPLES = 50_000, 3
SUITE = f"""import unittest

class Many(unittest.TestCase):
    pass

for n in range({TESTS}):
    setattr(Many, f"test_that_the_value_number_{{n}}_is_as_expected", lambda self: None)
"""
# With -E, Python does not load our plugin, and the check is judged by its exit code.
COMMANDS = {"by test": "python3 -m unittest", "by exit code": "python3 -E -m unittest"}


def suite(folder: Path) -> Iterator[rig.Figure]:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    builder = 'cat > /dev/null; echo "$GATEWRIGHT_RUN" > value.txt'
    files = {"test_many.py": SUITE, ".gitignore": "__pycache__/\n"}
    roots = {
        name: make_repo(
            folder / name.replace(" ", "-"), files | {"gatewright.toml": rig.settings(builder, command, "required")}
        )
        for name, command in COMMANDS.items()
    }

    def check_seconds(root: Path) -> float:
        run = gatewright.start("Change the value", cwd=root, graph="grind", land=True)
        step = run.drive().checks[0].step
        times = [entry.at for entry in run.log() if entry.step == step]
        return times[-1] - times[0]

    took = rig.interleaved({name: lambda root=root: check_seconds(root) for name, root in roots.items()}, SAMPLES)
    detail = f"{took['by test']:.1f} s against {took['by exit code']:.1f} s, with the sandbox on"
    yield rig.Figure(
        f"Results of {TESTS:,} tests", took["by test"] - took["by exit code"], " s a check", most=2, detail=detail
    )
    sizes = [sum(map(len, sqlite3.connect(root / ".git/gatewright/journal.db").iterdump())) for root in roots.values()]
    yield rig.Figure("Their journal", sizes[0] / sizes[1], "x that of exit codes", most=1.5)
