"""A damaged journal is named, is never read as a shorter or different history, and its remedy works."""

import os
import re
import shutil
import signal

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.journal.database import Unreadable
from gatewright.journal.store import Journal
from tests.journal.files import alter, journal_of, stored_bytes
from tests.support.project import FIX, approved


@pytest.fixture
def at_gate(project):
    """Run by a process that has ended, so that nothing has the journal open and all of it is in the one file."""
    project.cli("run", "goal", "--name", "fix", code=3)
    assert not stored_bytes(project)[1]
    return project


def follow_remedy(project, complaint):
    commands = re.findall(r": ((?:git|gatewright) .*)$", complaint, re.MULTILINE)
    assert commands, complaint
    return [
        project.git(*(word.strip("'") for word in words)) if program == "git" else project.cli(*words).stdout
        for program, *words in map(str.split, commands)
    ]


def read_back(folder, content):
    (folder / "journal.db").write_bytes(content)
    journal = Journal(folder)
    try:
        assert "fix" in journal.names()
        return (run := journal.find("fix")) and journal.entries(run)
    except Unreadable:
        return None
    finally:
        del journal
        for leftover in folder.glob("journal.db*"):
            leftover.unlink()


@pytest.mark.parametrize("stride", [101, pytest.param(3, marks=pytest.mark.crashes)])
def test_a_flipped_byte_or_a_cut_is_harmless_or_noticed(at_gate, tmp_path, stride):
    folder, whole = tmp_path / "copy", journal_of(at_gate).read_bytes()
    shutil.copytree(journal_of(at_gate).parent / "marks", folder / "marks")
    events = read_back(folder, whole)
    assert len(events) > 10
    noticed = 0
    for offset in [*range(100), *range(100, len(whole), stride)]:  # every byte of the header
        found = read_back(folder, whole[:offset] + bytes([whole[offset] ^ 1 << offset % 8]) + whole[offset + 1 :])
        assert found in (None, events), f"a flip at {offset}"
        noticed += found is None
    assert noticed > 20
    for length in [0, 1, *range(100, len(whole), 10 * stride), *range(4096, len(whole), 4096)]:
        assert read_back(folder, whole[:length]) in (None, events), f"a cut at {length}"


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE events SET event = replace(event, 'critic', 'cretic') WHERE run = 1", "not as it was written"),
        ("DELETE FROM events WHERE run = 1 AND position = 5", "event 5 is gone"),
        ("DELETE FROM events WHERE run = 1 AND position > 5", "the events after 5 are gone"),
        ("DELETE FROM runs WHERE id = 1", "all its events are gone"),
    ],
    ids=["altered", "a gap", "no end", "no run"],
)
def test_a_damaged_run_leaves_the_others_usable_and_its_work_can_be_saved(project, statement, problem):
    project.run()
    other = project.start(name="other")
    alter(project, statement)
    before = stored_bytes(project)
    complaint = project.cli("approve", "fix", code=2).stderr
    assert problem in complaint and str(journal_of(project)) in complaint
    assert stored_bytes(project) == before and project.untouched

    with pytest.warns(match=problem):
        assert [run.name for run in gatewright.runs(cwd=project.root)] == ["other"]
    other.drive()
    assert approved(other).landed == project.tip()

    follow_remedy(project, complaint)
    assert project.show("value.txt", "saved-fix") == "good"
    assert project.start().status().name == "fix"


def test_a_lost_log_is_noticed_and_the_edits_are_pointed_to(project):
    project.script("builder", "echo kept > half.txt; hold step", FIX)
    engine = project.spawn("run", "goal", "--name", "fix", start_new_session=True)
    project.held("step")
    os.killpg(engine.pid, signal.SIGKILL)
    engine.communicate()
    for leftover in journal_of(project).parent.glob("journal.db-*"):
        leftover.unlink()

    listing = project.cli("status")
    assert "The journal of run fix is damaged" in listing.stderr
    (workspace,) = re.findall(r"Edits that are on no branch are in (.*)", listing.stderr)
    assert (project.root / workspace / "half.txt").read_text() == "kept\n"
    follow_remedy(project, listing.stderr)
    assert project.run().status().state == "waiting"


@pytest.mark.parametrize("keep", [0, 5000], ids=["emptied", "cut"])
def test_a_broken_file_is_left_alone_and_can_be_restored(at_gate, keep):
    project, path = at_gate, journal_of(at_gate)
    backup = path.read_bytes()
    path.write_bytes(backup[:keep])
    assert f"The journal {path} is damaged" in project.cli("run", "another goal", code=2).stderr
    assert path.read_bytes() == backup[:keep]
    path.write_bytes(backup)
    assert approved(gatewright.get("fix", cwd=project.root)).landed == project.tip()


def test_a_broken_file_can_be_moved_away(at_gate):
    project, path = at_gate, journal_of(at_gate)
    path.write_bytes(b"not a database" * 100)
    assert follow_remedy(project, project.cli("status", code=2).stderr) == ["gatewright/fix"]
    path.rename(path.with_name("broken.db"))

    assert approved(project.run(name="other")).landed == project.tip()
    with pytest.raises(GatewrightError, match="all its events are gone") as lost:
        project.status()
    follow_remedy(project, str(lost.value))
    assert project.show("value.txt", "saved-fix") == "good"
    assert [run.name for run in gatewright.runs(cwd=project.root)] == ["other"]
