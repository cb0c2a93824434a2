"""Gets at a project's journal behind Gatewright's back."""

import sqlite3
from contextlib import closing


def journal_of(project):
    return project.root / ".git/gatewright/journal.db"


def alter(project, statement, *values):
    with closing(sqlite3.connect(journal_of(project), isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def stored_bytes(project):
    """Not those of the -shm file, which is an index of the log that every reader may rebuild."""
    path = journal_of(project)
    log = path.with_name(f"{path.name}-wal")
    return path.read_bytes(), log.read_bytes() if log.exists() else b""
