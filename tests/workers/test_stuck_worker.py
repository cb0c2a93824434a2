"""Git hangs on a worker."""

import pytest

from tests.support.git import git, write
from tests.support.playing import driven
from tests.support.processes import alive, eventually
from tests.support.stuck_git import Hang

pytestmark = pytest.mark.temporal


def test_cancel_ends_a_stuck_git_on_a_worker(project, fleet):
    fleet.configure()
    hang, worker = Hang(project), fleet.hire("one")
    git(worker.clone, "config", "filter.hang.smudge", hang.write())
    write(worker.clone, {".git/info/attributes": "value.txt filter=hang\n"})
    with driven(project.start()):
        processes = hang.reached()
        project.spawn("cancel", "fix").communicate()
        eventually(lambda: not alive(processes))
    assert project.status().state == "cancelled" and project.calls == []
