"""This module frees idle workspaces and old logs without being asked, by age and by size.

It is done when an engine has come to rest, and only now and then. Each sweep is short: the sizes that it has measured
are noted, so a later sweep goes on where it stopped. A workspace is deleted under its lock and never with a claim, and
logs are deleted only once their run's work is on its target.
"""

import math
import os
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.api.cleaning import Deliveries
from gatewright.engine import attachments
from gatewright.engine.store import FREED_LOG, RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Retention
from gatewright.inputs.config_file import read_config
from gatewright.repo import disk, pool
from gatewright.run_name import RunName

EVERY_SECONDS = 600
SWEEP_SECONDS = 2  # after which nothing more is begun
GRACE_SECONDS = 3600  # what was used more lately is neither counted nor freed
DAY, GB = 86_400, 10**9
LOGS = ("log", "setup.log", "engine.log", "notify.log")
NOT_LOGS = ("reports", attachments.FOLDER)  # folders in which a file of somebody's may have such a name
LAST_SWEEP = "retention.turn"  # in the repository's state. Its time is that of the latest sweep
NOTES = "retention.json"  # in the repository's state for its logs, and in its folder of workspaces for those


class Notes(msgspec.Struct):
    retention: Retention = Retention()  # so that another repository's engine can apply this one's settings
    sizes: dict[str, tuple[float, int]] = {}  # for each thing: when it had last been used, and its bytes then


@dataclass(frozen=True)
class Freeable:
    """This describes the workspaces, or the logs, that are freed by one rule."""

    used: Mapping[str, float]  # when each was last used
    measure: Callable[[str], int]
    free: Callable[[str], bool]  # returns False if the thing is busy, and is to be tried again
    only_by_age: Container[str] = ()


def free_if_due(store: RunStore) -> None:
    """Sweep, unless that has just been done. Whatever goes wrong is left for the next time."""
    sweep = store.repo.state_dir / LAST_SWEEP
    with suppress(FileNotFoundError):
        if abs(time.time() - sweep.stat().st_mtime) < EVERY_SECONDS:
            return
    with suppress(GatewrightError, OSError):
        sweep.touch()
        retention, deadline = read_config(store.repo.root).retention, time.monotonic() + SWEEP_SECONDS
        for pools, is_own in store.pools.of_every_repository():
            with suppress(OSError):  # another user's, perhaps
                _free_workspaces(pools, retention if is_own else None, deadline)
        with _noted(store.repo.state_dir) as notes:
            _free(_logs(store), notes, retention.log_days, retention.log_gb, deadline)


def _free_workspaces(pools: Path, retention: Retention | None, deadline: float) -> None:
    used = {folder.name: pool.last_used(folder) for folder in pool.workspaces_in(pools)}
    workspaces = Freeable(
        used=used,
        measure=lambda name: _bytes_in(_files(pools / name)),
        free=lambda name: pool.remove_if_idle(pools / name),
        only_by_age={name for name in used if name.endswith("-0")},  # or a large project would start every run cold
    )
    with _noted(pools) as notes:
        notes.retention = retention or notes.retention
        _free(workspaces, notes, notes.retention.workspace_days, notes.retention.workspace_gb, deadline)
    pool.remove_unused_caches(pools)


def _free(things: Freeable, notes: Notes, days: float | str, gb: float | str, deadline: float) -> None:
    """Keep the most lately used things that fit within the limits, and free the rest."""
    now, room = time.time(), _amount(gb) * GB
    sizes = notes.sizes = {name: known for name, known in notes.sizes.items() if known[0] == things.used.get(name)}
    for name, used in sorted(things.used.items(), key=lambda pair: -pair[1]):
        if now - used < GRACE_SECONDS or sizes.get(name) == (used, 0):
            continue
        if time.monotonic() > deadline:
            return
        is_old = now - used >= _amount(days) * DAY
        if not is_old and room >= 0:
            sizes[name] = sizes.get(name) or (used, things.measure(name))
            room -= sizes[name][1]
        with suppress(OSError):  # one that cannot be deleted must not keep the others
            if (is_old or (room < 0 and name not in things.only_by_age)) and things.free(name):
                sizes[name] = used, 0


def _amount(limit: float | str) -> float:
    return math.inf if isinstance(limit, str) else limit


@contextmanager
def _noted(folder: Path) -> Iterator[Notes]:
    """Yield a folder's notes, and save them afterwards. Losing them costs only the measuring."""
    stored, notes = disk.read_if_present(folder / NOTES), Notes()
    with suppress(msgspec.DecodeError):
        notes = msgspec.json.decode(stored, type=Notes)
    yield notes
    if (latest := msgspec.json.encode(notes)) != stored:
        (folder / NOTES).write_bytes(latest)


def _files(folder: Path, without: tuple[str, ...] = ()) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        yield from (f"{parent}/{name}" for name in names)


def _bytes_in(files: Iterator[str]) -> int:
    """Return the room that files take. One that has several hard links counts for its share."""
    total = 0
    for file in files:
        with suppress(OSError):  # a step may be at work there
            facts = os.lstat(file)
            total += facts.st_blocks * 512 // max(facts.st_nlink, 1)
    return total


# The logs of a run, or of a program together with its tasks'


def _logs(store: RunStore) -> Freeable:
    groups: dict[str, list[str]] = {}
    for name in store.journal.names():
        groups.setdefault(RunName.parse(name).head, []).append(name)

    def free(head: str) -> bool:
        if not any(next(_logs_of(store, name), None) for name in groups[head]):
            return True
        if not (lock := store.keep_undriven(head)):
            return False
        with lock, suppress(GatewrightError):  # the logs of a damaged run may be all that is left of it
            deliveries = Deliveries(store)
            if _is_done(store, head, deliveries):
                for name in (name for name in groups[head] if name == head or _is_done(store, name, deliveries)):
                    _delete_logs(store, name)
        return True

    return Freeable(
        used={head: at for head in groups if (at := store.journal.changed_at(head)) is not None},
        measure=lambda head: sum(_bytes_in(_logs_of(store, name)) for name in groups[head]),
        free=free,
    )


def _is_done(store: RunStore, name: str, deliveries: Deliveries) -> bool:
    with store.history(name).reading() as state:
        has_succeeded = state.ending is not None and state.ending.outcome == "succeeded"
        return has_succeeded and not store.claims(name) and deliveries.has(state)


def _logs_of(store: RunStore, name: str) -> Iterator[str]:
    return (file for file in _files(store.folder(name), NOT_LOGS) if file.rpartition("/")[2] in LOGS)


def _delete_logs(store: RunStore, name: str) -> None:
    for log in map(Path, _logs_of(store, name)):
        if log.name == "log":
            log.with_name(FREED_LOG).touch()  # first, so that a missing log always has its reason
        log.unlink(missing_ok=True)
