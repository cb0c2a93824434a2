import sqlite3
from types import SimpleNamespace

import psutil
import pytest

import gatewright
from gatewright.assembly.states import open_store
from gatewright.events.events import Paused, Resumed
from gatewright.journal.database import DamagedRun
from tests.journal.files import alter
from tests.support.project import approved


def test_looking_creates_nothing(project):
    assert gatewright.runs(cwd=project.root) == []
    assert not (project.root / ".git/gatewright").exists()


def test_it_opens_where_a_reader_may_not_make_the_log(project, monkeypatch):
    """A stand-in for Apple's SQLite."""
    connect, log = sqlite3.connect, project.root / ".git/gatewright/journal.db-wal"
    refusals = []

    def as_apple(address, **options):
        if str(address).endswith("mode=ro") and not log.exists():
            refusals.append(address)
            address = "file:/nowhere/at/all?mode=ro"
        return connect(address, **options)

    monkeypatch.setattr(sqlite3, "connect", as_apple)
    assert approved(project.run()).landed and refusals


def test_a_network_file_system_is_named(project, monkeypatch):
    assert not [each for each in gatewright.dry_run("Fix", cwd=project.root).warnings if "network" in each]
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(project.root), fstype="nfs4"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: mounts)
    assert [
        each for each in gatewright.dry_run("Fix", cwd=project.root).warnings if "network file system (nfs4)" in each
    ]


def test_what_is_rolled_back_leaves_no_trace_in_the_state(project):
    project.start()
    history = open_store(project.root).history("fix")
    with pytest.raises(ZeroDivisionError), history.writing():
        history.append(Paused())
        raise ZeroDivisionError
    with history.reading() as state:
        assert not state.owner.paused


def test_a_reading_does_not_see_what_others_write_meanwhile_or_take_it_for_a_loss(project):
    first, second = project.start(), project.start(name="other")
    store = open_store(project.root)
    with store.history("fix").reading():
        first.pause()
        second.pause()
        assert [store.history(name).latest().owner.paused for name in ("fix", "other")] == [False, False]
    assert [store.history(name).latest().owner.paused for name in ("fix", "other")] == [True, True]


def test_a_write_inside_a_reading_starts_from_what_others_have_written(project):
    run = project.start()
    history = open_store(project.root).history("fix")
    with history.reading():
        run.pause()
        history.record(lambda state: [Resumed()] if state.owner.paused else [])
    assert [entry.type for entry in run.log()][-2:] == ["paused", "resumed"]


def test_a_lost_end_is_noticed_inside_a_reading(project):
    project.start()
    project.start(name="other").pause()
    alter(project, "DELETE FROM events WHERE rowid = (SELECT max(rowid) FROM events)")
    store = open_store(project.root)
    with store.history("fix").reading(), pytest.raises(DamagedRun, match="are gone"):
        store.history("other")
