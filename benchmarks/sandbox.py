"""What the sandbox adds to a step: working out its rules, and starting bubblewrap."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import rig
from gatewright.engine import step
from tests.support.git import write
from tests.support.readying import Checks

SAMPLES, ENTRIES = 31, 2000


def sandbox(folder: Path) -> Iterator[rig.Figure]:
    checks = {
        mode: Checks(rig.repository(folder / mode, rig.settings("true", "true", mode), files=1))
        for mode in ("off", "required")
    }
    for each in checks.values():
        assert each.ready(each.context.candidate.commit) is None
    for entries in (0, ENTRIES):
        places = ("", ".cache/", ".config/", ".local/share/")
        write(Path(os.environ["HOME"]), {f"{places[n % 4]}folder{n}/file": "" for n in range(entries)})
        took = rig.interleaved({mode: partial(_step, each) for mode, each in checks.items()}, SAMPLES)
        detail = f"{1000 * took['required']:.0f} ms against {1000 * took['off']:.0f}"
        added = 1000 * (took["required"] - took["off"])
        yield rig.Figure(
            f"The sandbox, with {entries} more folders in HOME", added, " ms a step", most=50, detail=detail
        )


def _step(checks: Checks) -> float:
    with checks.store.pools.acquire("check") as workspace:
        began = time.perf_counter()
        assert step.run_command_as_check(checks.context, workspace, "true").code == 0
        return time.perf_counter() - began
