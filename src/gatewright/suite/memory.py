"""This module keeps what outlasts a run: the results on each tree, and the names of accepted and of flaky tests.

It is all in the repository's state, where no step can reach it.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from gatewright.locks import wait_for_lock
from gatewright.repo import disk
from gatewright.repo.repository import Repository
from gatewright.suite.results import SuiteRun

FOLDER = "suite-runs"
LONGEST_SECONDS = 24 * 3600  # since the machine changes too
ListName = Literal["accepted-failures", "flaky-tests"]


def file_for(repo: Repository, key: str) -> Path:
    return repo.state_dir / FOLDER / key


def recall(file: Path) -> SuiteRun | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):  # another run may be writing it
        if time.time() - file.stat().st_mtime < LONGEST_SECONDS:
            return msgspec.msgpack.decode(file.read_bytes(), type=SuiteRun)
    return None


def remember(file: Path, run: SuiteRun) -> None:
    """Keep a run, unless it was cut short or never reached its tests. That may be the machine's doing."""
    if run.code is None or run.has_obstacles:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(msgspec.msgpack.encode(run))
    _forget_old_runs(file.parent, int(time.time() // 3600))


@cache  # so that a program of many tasks looks through them once an hour, and not after every check
def _forget_old_runs(folder: Path, _hour: int) -> None:
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - file.stat().st_mtime > LONGEST_SECONDS:
                file.unlink()


def forget_runs(repo: Repository) -> None:
    disk.remove(repo.state_dir / FOLDER)


# Lists of tests
#
# A list has one name to a line, so that a person can take one off it.


def read_names(file: Path | str) -> set[str]:
    lines = disk.read_if_present(file).decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
    return set(filter(None, lines))


def write_names(file: Path, names: Collection[str]) -> None:
    disk.write_durably(file, "".join(f"{name}\n" for name in sorted(names)).encode())


def names_on(
    repo: Repository, which: ListName, add: Collection[str] = (), remove: Collection[str] = ()
) -> frozenset[str]:
    """Return the names on one of the repository's lists, after adding and removing these."""
    file = f"{repo.state_dir}/{which}"
    names = read_names(file)
    if not (names.issuperset(add) and names.isdisjoint(remove)):
        with wait_for_lock(repo.state_dir / "locks" / f".{which}"):
            names = read_names(file).union(add).difference(remove)
            write_names(Path(file), names)
    return frozenset(names)
