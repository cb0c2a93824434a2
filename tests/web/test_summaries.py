import sqlite3
from contextlib import closing

import gatewright
from gatewright.engine.store import RunStore
from gatewright.views.summaries import RunIndex
from tests.support.project import FIX


def summaries(project):
    errors = []
    return {each.name: each for each in RunIndex.of(project.root).summaries(errors.append)}, errors


def test_the_index_is_never_the_source_of_truth(project, monkeypatch):
    project.script("builder", f"usage 0.5; {FIX}")
    run, folder = project.run(), project.root / ".git/gatewright/summaries"
    with monkeypatch.context() as patched:
        patched.delattr(RunStore, "history")  # the engine has left it up to date
        (waiting, _), stored = summaries(project), (folder / "fix").read_bytes()
    assert [each.question for each in waiting["fix"].questions] == list(run.status().questions)
    assert (waiting["fix"].state, waiting["fix"].spent) == ("waiting", run.status().spent)

    for damaged in (b"", stored[:-9], stored.replace(b"waiting", b"running")):
        (folder / "fix").write_bytes(damaged)
        assert summaries(project) == (waiting, [])

    # A crash can come between an event and its mark.
    mark = project.root / ".git/gatewright/marks/fix"
    before = mark.read_bytes()
    run.approve()
    mark.write_bytes(before)
    assert summaries(project)[0]["fix"].state == run.status().state == "interrupted"

    # A namesake that has got exactly as far.
    gatewright.clean("fix", cwd=project.root, force=True)
    assert summaries(project) == ({}, []) and not list(folder.iterdir())
    project.run("Another goal")
    (folder / "fix").write_bytes(stored)
    assert summaries(project)[0]["fix"].title == "Another goal"

    with closing(sqlite3.connect(project.root / ".git/gatewright/journal.db")) as journal, journal:
        journal.execute("DELETE FROM events WHERE position > 3")
    found, (error,) = summaries(project)
    assert not found and "damaged" in error.message
