"""Lists read only the runs that are open or have changed, and always agree with the journal."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from msgspec.json import encode

import gatewright
from gatewright.engine.store import RunStore
from gatewright.views import listing, summary_store
from gatewright.views.run_index import RunIndex
from gatewright.views.summary_store import Tables
from tests.journal.files import alter
from tests.support.programs import Programs
from tests.support.project import FIX, REWORK, approved


def summaries(project):
    errors = []
    return {each.name: each for each in RunIndex.of(project.root).summaries(errors.append)}, errors


def files(project):
    return sorted((project.root / ".git/gatewright/summaries").iterdir())


def assert_lists_agree(project):
    """With what each run says of itself, from its events."""
    root = project.root
    runs = gatewright.runs(cwd=root)
    statuses, heads = [run.status() for run in runs], [run for run in runs if not run.program]
    assert [*listing.statuses(root, on_unreadable=pytest.fail)] == [*map(encode, statuses)]
    lines = listing.lines(root, tasks=True, on_unreadable=pytest.fail)
    assert [(each.name, each.state) for each in lines] == [(each.name, each.state) for each in statuses]
    assert gatewright.inbox(cwd=root) == [question for run in heads for question in run.status().questions]
    bill = gatewright.bill(cwd=root)
    assert [(each.name, each.spent) for each in bill.runs if not each.cleaned] == [
        (run.name, run.cost().spent) for run in heads
    ]


@pytest.fixture
def read(monkeypatch):
    """The names of the runs whose events have been read."""
    names, history = set(), RunStore.history
    monkeypatch.setattr(RunStore, "history", lambda store, name: names.add(name) or history(store, name))
    return names


def test_lists_follow_every_change_and_leave_past_runs_unread(project, read):
    root, programs = project.root, Programs(project)
    program = programs.run("a")
    assert_lists_agree(project)
    approved(program)  # which changes its task's status, and gives that no event
    project.script("builder", f"usage 0.5; {REWORK}")
    approved(project.run())
    project.start(name="cancelled").cancel()
    gatewright.clean(cwd=root)
    project.run(name="waiting")

    read.clear()
    index = RunIndex.of(root)
    assert [each.run for each in gatewright.inbox(cwd=root)] == ["waiting"]
    assert len(gatewright.bill(cwd=root).runs) == 4 and gatewright.clean(cwd=root).branches == ()
    assert len([*listing.statuses(root, on_unreadable=pytest.fail)]) == 5
    assert [each.name for each in index.current(pytest.fail, ended=1)] == ["cancelled", "waiting"]
    found = index.search(["VALUE"], "landed", lambda count: slice(0, count), pytest.fail)
    assert ([each.name for each in found.runs], found.total, found.states["waiting"]) == (["fix"], 3, 1)
    assert read == {"waiting"}
    assert_lists_agree(project)

    for change in (("reopen", "p", "-m", "More", "--no-resume"), ("clean", "p", "--force")):
        project.cli(*change)
        assert_lists_agree(project)


def test_a_run_that_goes_on_while_it_is_summarised_is_not_left_stale(project, monkeypatch):
    run, put = project.start(), Tables.put

    def overtaken(tables, records):
        monkeypatch.setattr(Tables, "put", put)
        run.pause()
        RunIndex.of(project.root).summaries(pytest.fail, "other")  # notes the change, and summarises nothing
        put(tables, records)

    monkeypatch.setattr(Tables, "put", overtaken)
    summaries(project)
    assert run.summary().is_paused


def test_a_namesake_that_has_got_as_far_is_another_run(project):
    project.start()
    assert summaries(project)[0]["fix"].title == "Make the value good"
    gatewright.clean("fix", cwd=project.root, force=True)
    project.start("Another goal")
    assert summaries(project)[0]["fix"].title == "Another goal"


def test_the_summaries_are_never_the_source_of_truth(project, read):
    project.script("builder", f"usage 0.5; {FIX}")
    run = project.run()
    read.clear()
    (waiting, _), (file,) = summaries(project), files(project)
    assert not read  # the engine has left it up to date
    assert [each.question for each in waiting["fix"].questions] == list(run.status().questions)
    assert (waiting["fix"].state, waiting["fix"].spent) == ("waiting", run.status().spent)

    stored = file.read_bytes()
    for damaged in (b"", b"not a database" * 99, stored[:5000], stored.replace(b"waiting", b"running")):
        file.write_bytes(damaged)
        assert summaries(project) == (waiting, [])

    # A crash can come between an event and its mark.
    mark = project.root / ".git/gatewright/marks/fix"
    before = mark.read_bytes()
    run.approve()
    mark.write_bytes(before)
    assert summaries(project)[0]["fix"].state == run.status().state == "interrupted"

    shutil.rmtree(file.parent)
    file.parent.touch()  # so that none can be written
    assert_lists_agree(project)


@pytest.mark.parametrize("lost", ["position > 1", "position = 2"])
def test_events_that_a_past_run_loses_are_noticed(project, lost):
    project.start().cancel()
    project.start(name="other")
    assert len(summaries(project)[0]) == 2
    alter(project, f"DELETE FROM events WHERE run = 1 AND {lost}")
    for _ in range(2):
        found, (error,) = summaries(project)
        assert [*found] == ["other"] and "run fix is damaged" in error.message
    with pytest.warns(match="run fix is damaged"):
        gatewright.inbox(cwd=project.root)


def test_a_reader_that_is_frozen_holds_nobody_up(project, monkeypatch):
    run = project.start()
    run.summary()
    monkeypatch.setattr(summary_store, "BUSY_SECONDS", 0)
    with closing(sqlite3.connect(*files(project))) as frozen:
        frozen.execute("BEGIN EXCLUSIVE")
        run.pause()
        assert run.summary().is_paused
    assert run.summary().is_paused


def test_other_code_and_another_folder_have_summaries_of_their_own(project, monkeypatch):
    project.script("critic", "report REVIEW.md; verdict pass")
    approved(project.run())
    (first,) = files(project)
    (first.parent / "fix").write_text("as earlier versions stored it")
    for code in ("upgraded", "and again"):
        monkeypatch.setattr(summary_store, "INSTALLATION", code)
        summaries(project)
    assert len(files(project)) == 2 and not first.exists()

    moved = project.root.rename(project.root.with_name("moved"))
    (status,) = map(json.loads, listing.statuses(moved, on_unreadable=pytest.fail))
    assert status["reports"]["REVIEW.md"].startswith(str(moved))


def test_stored_costs_are_dated_in_the_readers_time_zone(project, monkeypatch):
    run, days = project.run(), set()
    with monkeypatch.context() as patched:
        for zone in ("EAST-13", "WEST+12"):
            patched.setenv("TZ", zone)
            time.tzset()
            bill = gatewright.bill(cwd=project.root, since=(day := run.cost().charges[0].date))
            assert bill.runs[0].charges == run.cost().charges and bill.by == run.cost().by
            days.add(day)
    time.tzset()
    assert len(days) == 2
