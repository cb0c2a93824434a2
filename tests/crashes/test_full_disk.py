"""A full disk stops a run with one message, costs it no retry or round, and `resume` carries on.

A limit on the size of files works everywhere, and stands in for a quota: writes fail although blocks are free.
"""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from tests.crashes.outcome import assert_landed_cleanly, assert_stopped_for_space
from tests.crashes.points import ROOT
from tests.crashes.sweep import ONLY
from tests.support.project import FIX, asked

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


def stops_at(kilobytes, project, *args):
    limit = (kilobytes * 1024, resource.RLIM_INFINITY)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would cache bytecode that is cut short
    process = project.spawn(*args, env=env, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    _, stderr = process.communicate()
    assert_stopped_for_space(process.returncode, stderr, project.root)
    return stderr


def test_a_journal_that_cannot_be_made_starts_nothing(project):
    assert "give the command again" in stops_at(4, project, "run", "goal", "--name", "fix")
    assert project.calls == []
    assert project.start().name == "fix"


def test_an_object_that_git_cannot_write_is_not_the_builders_fault(project):
    (project.stage / "large").write_bytes(os.urandom(2_000_000))
    project.script("builder", f'{FIX}; ln "$STAGE/large" data.bin')
    assert "gatewright resume fix" in stops_at(1024, project, "run", "goal", "--name", "fix")
    project.cli("resume", "fix", code=3)
    project.cli("approve", "fix")
    assert project.calls == ["builder", "critic"] and "data.bin" in project.files()
    assert_landed_cleanly(project)


def test_a_file_of_the_users_checkout_that_was_cut_short_is_written_again(project):
    project.script("builder", f"{FIX}; head -c 2000000 /dev/zero > zeros.bin")
    project.run()
    stops_at(1024, project, "approve", "fix")
    assert project.untouched and project.git("status", "--porcelain") == ""
    project.cli("resume", "fix")
    assert_landed_cleanly(project)


def test_a_failing_test_that_only_talks_of_a_full_disk_has_failed(project, tmp_path):
    if shutil.disk_usage(tmp_path).free < 2**31:
        pytest.skip("this disk really is short of room")
    project.test("echo 'expected: No space left on device'; exit 1")
    assert asked(project.run()) == "no-progress"


@pytest.mark.crashes
@pytest.mark.timeout(900)
@pytest.mark.parametrize("tests", ["not sweep", "sweep and repo", "sweep and workspaces"])
def test_on_small_disks(tmp_path, tests):
    mount = [*NAMESPACE, "mount", "-t", "tmpfs", "small", tmp_path]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs Linux and unprivileged user namespaces")
    options = ["-qs", "--timeout=0", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner", "-k", tests]
    command = [*NAMESPACE, sys.executable, "-m", "pytest", *options, "tests/crashes/on_small_disks.py"]
    assert subprocess.run(command, cwd=ROOT, env=os.environ | {"KILL_AT": ONLY}).returncode == 0
