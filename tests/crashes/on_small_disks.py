"""Disks that really fill up. `test_full_disk` runs these, in a namespace where they may mount."""

from functools import partial

import pytest

from gatewright.events.events import Repeated
from tests.crashes.disks import fill, fill_command, small_disk
from tests.crashes.outcome import assert_landed_cleanly, assert_stopped_for_space, events_of
from tests.crashes.sweep import FILLERS, ONLY, assert_survived
from tests.support.project import FIX

RUN = ("run", "goal", "--name", "fix")
EVERY = 1 if ONLY else 4


@pytest.fixture
def disks(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(tmp_path / "spaces"))
    with small_disk(tmp_path / "disk") as repository, small_disk(tmp_path / "spaces") as workspaces:
        yield repository, workspaces


@pytest.fixture
def project(disks, make_project):
    return make_project(name="disk/repo")


def stops(project, disk, *args):
    process = project.spawn(*args)
    _, stderr = process.communicate()
    assert_stopped_for_space(process.returncode, stderr, disk)


def goes_on(project, calls):
    assert project.json("resume", "fix", code=3)["round"] == 0
    project.cli("approve", "fix")
    assert project.calls == calls
    assert not any(isinstance(event, Repeated) for event in events_of(project))
    assert_landed_cleanly(project)


def once(project, script):
    return f"if mkdir '{project.stage}/once' 2> /dev/null; then {script}; fi"


@pytest.mark.parametrize("ending", ["exit 1", "exit 0"])
def test_a_builder_that_ran_out_of_room_goes_on_from_its_edits(project, disks, ending):
    filler = disks[1] / "filler"
    project.script("builder", f"echo kept > half.txt; {fill_command(filler)}; echo lost > other.txt; {ending}", FIX)
    stops(project, disks[1], *RUN)
    stops(project, disks[1], "resume", "fix")
    filler.unlink()
    goes_on(project, ["builder", "builder", "critic"])
    assert project.show("half.txt") == "kept"


def test_a_log_that_cannot_be_written(project, disks):
    filler = disks[0] / "filler"
    project.script("builder", f"echo kept > half.txt; {fill_command(filler)}; echo words; hold never", FIX)
    stops(project, disks[0], *RUN)
    filler.unlink()
    goes_on(project, ["builder", "builder", "critic"])
    assert project.show("half.txt") == "kept"


@pytest.mark.parametrize("what", ["object", "report"])
def test_work_that_does_not_fit_is_not_paid_for_again(project, disks, what):
    filler, large = disks[0] / "filler", "head -c 2000000 /dev/urandom >"
    filler.write_bytes(bytes(6 * 2**20))
    if what == "object":
        project.script("builder", f"{FIX}; {large} data.bin")
    else:
        project.script("critic", f'{large} "$GATEWRIGHT_OUT/REVIEW.md"; verdict pass')
    stops(project, disks[0], *RUN)
    filler.unlink()
    goes_on(project, ["builder", "critic"])
    kept = project.root / ("data.bin" if what == "object" else project.status().reports["REVIEW.md"])
    assert kept.stat().st_size == 2_000_000


@pytest.mark.parametrize("command", ["test", "setup", "hook"])
def test_a_command_that_ran_out_of_room_and_tidied_up_has_not_failed(project, disks, command):
    run_out = once(project, "cat /dev/zero > build.out; rm build.out; exit 1")
    script = f"if grep -qx good value.txt; then {run_out}; fi"  # On the base, it could cut the builder short.
    if command == "test":
        project.test(script)
    elif command == "setup":
        project.configure(f'setup = "{script}"')
        project.git("commit", "--quiet", "--all", "-m", "Set up")
    else:
        hook = project.root / ".git/hooks/pre-commit"
        hook.write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)
    stops(project, disks[1], *RUN, "--graph", "grind", "--land")
    assert project.json("resume", "fix")["round"] == 0
    assert project.calls == ["builder"]
    assert_landed_cleanly(project)


def test_a_landing_that_would_not_fit_leaves_the_checkout_alone(project, disks):
    project.script("builder", f"{FIX}; head -c 2000000 /dev/zero > zeros.bin")
    project.cli(*RUN, code=3)
    (filler := disks[0] / "filler").write_bytes(bytes(6 * 2**20))
    stops(project, disks[0], "approve", "fix")
    assert project.untouched and project.git("status", "--porcelain") == ""
    filler.unlink()
    project.cli("resume", "fix")
    assert_landed_cleanly(project)


def test_clean_makes_room_on_a_disk_that_is_too_full_to_open_the_journal(project, disks, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(disks[0] / "spaces"))
    project.cli(*RUN, code=3)
    fill(disks[0] / "filler")
    stops(project, disks[0], "status")
    assert "idle workspaces" in project.cli("clean").stdout
    assert project.json("status", "fix")["state"] == "waiting"


@pytest.mark.parametrize("disk", FILLERS)
def test_sweep(sweep, disk):
    steps = [kill for kill in sweep.chosen() if kill.point.startswith("before") and "by mover" not in kill.point]
    if disk == "workspaces":
        points = [kill for kill in steps if "by step" in kill.point][::EVERY]  # nobody else writes there
    else:  # every point of the landing process, which writes among the user's own files
        points = steps[::EVERY] + [k for k in sweep.chosen() if "by mover" in k.point and not k.spares_engine]
    print(f"The disk of the {disk} fills at {len(points)} points")
    assert_survived(partial(sweep.play_full, disk=disk), points)
