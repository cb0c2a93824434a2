"""`gatewright status` as a whole process, with 1,000 runs in the journal."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from benchmarks.web import RUNS, many_runs

SAMPLES = 15
OTHERS = (("status", "run-500"), ("status", "run-500", "--json"), ("status", "--json"))


def status(folder: Path) -> Iterator[rig.Figure]:
    root = many_runs(folder)
    assert subprocess.check_output([rig.GATEWRIGHT, "status"], cwd=root).count(b"\n") == RUNS + 1
    for args in (("status",), *OTHERS):
        variants = {
            "python": lambda: rig.seconds(sys.executable, "-c", "pass"),
            "ours": lambda args=args: rig.seconds(rig.GATEWRIGHT, *args, cwd=root),
        }
        took = rig.interleaved(variants, 3 if args in OTHERS else SAMPLES)
        yield rig.Figure(
            f"`{' '.join(args)}`, 1,000 runs",
            took["ours"] / took["python"],
            "x `python -c pass`",
            most=None if args in OTHERS else 8,
            detail=f"{1000 * took['ours']:.0f} ms against {1000 * took['python']:.0f} ms",
        )
