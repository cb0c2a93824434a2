"""A spare saves its step a checkout, and is trusted with nothing."""

import threading

import pytest

from gatewright.deadline import Interrupted
from gatewright.repo.git import limit_git
from gatewright.repo.lender import Branches
from gatewright.repo.pool import Pools
from gatewright.repo.pruning import Fresh
from tests.repo.tools import change, files_in
from tests.support.git import write
from tests.support.processes import alive, eventually


@pytest.fixture
def pools(repo):
    yield (pools := Pools(repo))
    pools.spares.stop()


def make_spare(pools, commit):
    pools.make_spare("writer", 0, commit)
    eventually(lambda: not any(thread.name.startswith("spare") for thread in threading.enumerate()))
    return next(pools.root.glob("*/writer-0/files"))


def test_the_next_step_of_any_engine_keeps_its_files(repo, base, pools):
    written = (make_spare(pools, base) / "README.md").stat().st_ctime_ns
    with Pools(repo).acquire("writer") as workspace:
        workspace.reset(change(repo, base, {"new": "1"}))
        assert (workspace.path / "README.md").stat().st_ctime_ns == written and files_in(workspace.path)["new"] == "1"


@pytest.mark.parametrize("fresh", [None, Fresh()])
def test_what_is_written_to_one_reaches_no_step(root, base, pools, fresh):
    files = make_spare(pools, base)
    write(files, {"src/app.py": "x = 2\n", "stray": ""})  # the same size, and most likely in the same second
    (files / "README.md").unlink()
    with pools.acquire("writer") as workspace:
        workspace.reset(base, fresh=fresh)
        assert workspace.path == files and files_in(files) == files_in(root)


def test_a_workspace_that_exists_is_left_alone(repo, base, workspace, pools):
    write(workspace.path, {"unsaved": "work"})
    with workspace:
        workspace.claim("fix/1")
    assert files_in(make_spare(pools, change(repo, base, {"new": "1"})))["unsaved"] == "work"
    assert not (workspace.path / "new").exists()


def test_a_step_waits_for_one_that_is_being_made_unless_it_is_stopped(root, base, pools, hold):
    hold.arm(root, "README.md", "smudge")
    pools.make_spare("writer", 0, base)
    hold.reached()
    with limit_git(should_stop=lambda: True), pytest.raises(Interrupted):
        pools.acquire("writer")
    with limit_git(should_stop=release_once(hold)), pools.acquire("writer") as workspace:
        assert workspace.slot == 0 and files_in(workspace.path) == files_in(root)


def release_once(hold):
    """Return a stop condition that is never true, and lets git go on when a step first waits under it."""
    calls = [hold.release]
    return lambda: bool(calls and calls.pop()())


def test_stopping_ends_a_stuck_checkout_and_the_workspace_still_works(root, base, pools, hold):
    hold.arm(root, "README.md", "smudge")
    pools.make_spare("writer", 0, base)
    stuck = hold.reached()
    pools.spares.stop()
    assert not alive([stuck.pid])
    with pools.acquire("writer") as workspace:
        workspace.reset(base)
        assert workspace.slot == 0 and files_in(workspace.path) == files_in(root)


def test_one_that_a_step_has_had_is_not_filled_again(repo, base, pools):
    pools.make_spare("writer", 0, base)
    eventually(lambda: any(pools.root.glob("*/writer-0/state.json")))
    other_engine = Pools(repo)
    with eventually(lambda: idle_first_slot(other_engine)) as workspace:
        workspace.reset(change(repo, base, {"new": "1"}), branches=Branches("run", "main", base))
    assert files_in(make_spare(pools, base))["new"] == "1"


def idle_first_slot(pools):
    if (workspace := pools.acquire("writer")).slot == 0:
        return workspace
    with workspace:
        return None


def test_its_index_ends_up_newer_than_its_files(base, pools):
    files = make_spare(pools, base)
    assert int((files.parent / "git/index").stat().st_mtime) > int((files / "README.md").stat().st_mtime)


def test_one_that_has_been_deleted_does_not_come_back(base, pools):
    pools.make_spare("writer", 0, base)
    eventually(lambda: any(pools.root.glob("*/writer-0/state.json")) and pools.remove_idle())
    eventually(lambda: not any(thread.name.startswith("spare") for thread in threading.enumerate()))
    assert not any(pools.root.glob("*/writer-0"))
