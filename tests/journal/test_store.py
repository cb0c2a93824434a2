import sqlite3
from contextlib import closing

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.core.events import Paused
from gatewright.engine.site import Site


def alter(project, statement):
    with closing(sqlite3.connect(project.root / ".git/gatewright/journal.db", isolation_level=None)) as database:
        database.execute(statement)


def test_looking_creates_nothing(project):
    assert gatewright.runs(cwd=project.root) == []
    assert not (project.root / ".git/gatewright").exists()


def test_what_is_rolled_back_leaves_no_trace_in_the_state(project):
    project.start()
    history = Site(project.root).history("fix")
    with pytest.raises(ZeroDivisionError), history.writing():
        history.append(Paused())
        raise ZeroDivisionError
    with history.reading() as state:
        assert not state.paused


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "Upgrade"),
        ("""INSERT INTO events VALUES (1, 2, 0, '{"type": "unheard-of"}')""", "cannot be read"),
    ],
)
def test_a_journal_from_a_newer_version_is_refused(project, statement, words):
    project.start()
    alter(project, statement)
    with pytest.raises(GatewrightError, match=words):
        project.status()


def test_a_damaged_journal_is_named(project):
    path = project.root / ".git/gatewright/journal.db"
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    assert str(path) in project.cli("status", code=2).stderr
