"""`make bench`, or some of it: `make bench ONLY="step status"`. It exits 1 if a target is missed.

docs/performance.md has the method and the current figures.
"""

import os
import platform
import sys

from benchmarks import (
    disk,
    footprint,
    loop,
    programs,
    readying,
    rig,
    sandbox,
    status,
    steps,
    suite,
    validate,
    web,
    workers,
)

BENCHMARKS = {
    "step": steps.durable_step,
    "loop": loop.loop,
    "decision": steps.decision,
    "status": status.status,
    "schedule": programs.schedule,
    "growth": programs.growth,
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
    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}.", end=" ")
    print("Every write is synced. The sandbox is off unless a line says otherwise.")
    missed = 0
    for name in names or BENCHMARKS:
        with rig.scratch() as folder:
            for figure in BENCHMARKS[name](folder):
                print(figure, flush=True)
                missed += not figure.holds
    return int(missed > 0)


sys.exit(main(sys.argv[1:]))
