"""What a newer version wrote is refused, and left as it is."""

import json
import subprocess
import sys

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.journal.store import checksum
from tests.journal.files import alter, journal_of, stored_bytes

CONVERT_AND_DIE = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("PRAGMA user_version = 2")
os._exit(0)
"""


def assert_refused_untouched(project, *others):
    before, refs, root = stored_bytes(project), project.git("for-each-ref"), project.root
    for attempt in (
        lambda: gatewright.get("fix", cwd=root),
        lambda: gatewright.clean("fix", cwd=root, force=True),
        *others,
    ):
        with pytest.raises(GatewrightError, match="A newer Gatewright wrote"):
            attempt()
    assert "Upgrade Gatewright" in project.cli("resume", "fix", code=2).stderr
    assert (stored_bytes(project), project.git("for-each-ref"), project.calls) == (before, refs, [])


@pytest.mark.parametrize("where", ["in the file", "still in the log"])
def test_a_higher_format(project, where):
    run = project.start()  # an engine that had it open before it was converted
    subprocess.run([sys.executable, "-c", CONVERT_AND_DIE, journal_of(project)], check=True)
    with pytest.raises(GatewrightError, match="format 2"):
        run.pause()
    if where == "in the file":
        alter(project, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert bool(stored_bytes(project)[1]) == (where == "still in the log")
    assert_refused_untouched(project, lambda: project.start(name="other"), lambda: gatewright.runs(cwd=project.root))


def test_a_log_that_a_newer_version_left_is_not_folded_in(project):
    start = "import gatewright; gatewright.start('goal', name='fix')"
    subprocess.run([sys.executable, "-c", start + CONVERT_AND_DIE, journal_of(project)], cwd=project.root, check=True)
    before = stored_bytes(project)
    assert "format 2" in project.cli("run", "goal", code=2).stderr
    assert before[1] and stored_bytes(project) == before


@pytest.mark.parametrize(
    "event",
    [
        {"type": "unheard-of"},
        {"type": "paused", "until": 5},
        {"type": "limits-set", "limits": {"usd": 1, "litres": 2}},
    ],
    ids=["type", "field", "inner field"],
)
def test_an_unknown_event_with_a_good_checksum(project, event):
    project.start()
    project.start(name="other")
    body = json.dumps(event)
    alter(project, "INSERT INTO events VALUES (1, 2, 0.5, ?, ?)", body, checksum(1, 2, 0.5, body.encode()))
    assert_refused_untouched(project)
    complaints = []
    assert [run.name for run in gatewright.runs(cwd=project.root, on_unreadable=complaints.append)] == ["other"]
    assert "event 2 of run fix" in str(*complaints)


def test_a_kind_of_question_that_this_version_lacks(project):
    project.start()
    question = {"id": "q1", "code": "unheard-of", "node": "builder", "candidate": "", "message": "", "options": ["go"]}
    body = json.dumps({"type": "asked", "question": question})
    alter(project, "INSERT INTO events VALUES (1, 2, 0.5, ?, ?)", body, checksum(1, 2, 0.5, body.encode()))
    assert_refused_untouched(project)
