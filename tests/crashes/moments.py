"""Kills this process at a chosen position in the journals of the program `p` and its tasks.

A kill adds events of its own, so a position counts only milestones, which the work passes once however often it is
cut short. A moment is so many events past one of those.
"""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from gatewright.assembly.states import open_store
from gatewright.events import events as ev
from gatewright.journal.database import Database
from gatewright.journal.store import Journal

MILESTONES = (ev.Routed, ev.Queued, ev.Ended)
BY_THE_CLOCK = (ev.Elapsed, ev.Measured)


def _position():
    journal = open_store(Path.cwd()).journal
    runs = [journal.find(name) for name in journal.names() if name.partition(".")[0] == "p"]
    entries = (entry for run in runs for entry in journal.entries(run))
    return sum(isinstance(entry.event, MILESTONES) for entry in entries)


def die_at(moment):
    """With `commits`, just after the transaction that holds the event. Otherwise in the middle of it."""
    milestone, further, commits = json.loads(moment)
    append, transaction, reached = Journal.append, Database.transaction, _position()

    def appended(journal, run, at, event):
        nonlocal reached, further
        entry = append(journal, run, at, event)
        reached += isinstance(event, MILESTONES)
        further -= reached >= milestone and not isinstance(event, BY_THE_CLOCK)
        if further < 0 and not commits:
            os.kill(os.getpid(), signal.SIGKILL)
        return entry

    @contextmanager
    def committed(database):
        with database.mutex:
            with transaction(database):
                yield
            if further < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    Journal.append, Database.transaction = appended, committed
