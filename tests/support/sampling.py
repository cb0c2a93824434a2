"""`pytest --one-in N` runs every test function, but only one in N of the cases of each.

The commit decides which, so a failure can be repeated, and over several commits every case gets its turn.
"""

import subprocess
import zlib
from itertools import groupby

import pytest


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="Run one in N of each test's cases.")


@pytest.hookimpl(trylast=True)  # so that it sees only what -m and -k have chosen
def pytest_collection_modifyitems(config, items):
    if (stride := config.getoption("--one-in")) == 1:
        return
    commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=config.rootpath, capture_output=True, check=False).stdout
    kept = []
    for function, group in groupby(items, key=lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        first = zlib.crc32(commit + function.encode()) % min(stride, len(cases))
        kept += cases[first::stride]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept
