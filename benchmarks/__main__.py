"""`make bench`, or some of it: `make bench ONLY="step loop"`. It exits 1 if a target is missed.

docs/performance.md has the method and the current figures.
"""

import os
import platform
import sys

from benchmarks import (
    disk,
    footprint,
    growth,
    loop,
    past_runs,
    programs,
    readying,
    rig,
    sandbox,
    steps,
    suite,
    validate,
    web,
    workers,
)
from gatewright.process.sandbox import bubblewrap

BENCHMARKS = {
    "suite-runs": programs.suite_runs,
    "cpu": programs.cpu,
    "schedule": programs.schedule,
    "loop": loop.loop,
    "step": steps.durable_step,
    "decision": steps.decision,
    "past-runs": past_runs.past_runs,
    "growth": growth.growth,
    "flood": footprint.flood,
    "waiting": footprint.waiting,
    "workers": workers.workers,
    "readying": readying.readying,
    "disk": disk.disk,
    "sandbox": sandbox.sandbox,
    "suite": suite.suite,
    "validate": validate.validate,
    "web": web.web,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {' '.join(BENCHMARKS)}")
    if problem := bubblewrap.unavailable():
        sys.exit(f"The benchmarks measure the defaults, which include the sandbox. {problem}")
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}.", end=" ")
    print("Every write is synced. The sandbox is on.")
    missed = 0
    for name in names or BENCHMARKS:
        with rig.scratch() as folder:
            for figure in BENCHMARKS[name](folder):
                print(figure, flush=True)
                missed += not figure.holds
    return int(missed > 0)


sys.exit(main(sys.argv[1:]))
