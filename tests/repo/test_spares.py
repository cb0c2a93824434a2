"""A workspace that is reset in advance is as good as one that its step resets."""

import shutil
import threading

import pytest

from gatewright.repo import git as git_module
from gatewright.repo.git import Git, limit_git
from gatewright.repo.pool import Pools
from gatewright.repo.pruning import Fresh
from tests.repo.tools import change, files_in
from tests.support.git import git, write
from tests.support.processes import alive, eventually


@pytest.fixture
def pools(repo):
    yield (pools := Pools(repo))
    pools.spares.release()


def reserved(pools, commit):
    """Return the workspace that the next step gets, after its reset in advance has run."""
    pools.reserve("writer", 0, commit, only_if_new=False)
    eventually(lambda: not any(thread.name.startswith("spare") for thread in threading.enumerate()))
    return pools.acquire("writer")


def test_the_step_does_not_go_through_the_files_again(root, repo, base, pools, monkeypatch):
    with pools.acquire("writer") as used:
        used.reset(base)
        write(used.path, {"README.md": "edited", "stray": "", "deps/kept": ""})
    commit, calls, start = change(repo, base, {"new": "1"}), [], Git.start
    with reserved(pools, commit) as spare:
        monkeypatch.setattr(Git, "start", lambda self, *args: calls.append(args[0]) or start(self, *args))
        spare.reset(commit)
        assert spare.slot == 0 and "read-tree" not in calls
        assert files_in(spare.path) == {**files_in(root), "new": "1", "deps/kept": ""}
        assert (git(spare.path, "status", "-s"), git(spare.path, "rev-parse", "HEAD")) == ("", commit)

        write(spare.path, {"new": "2"})  # the same size, and most likely in the same second
        assert spare.changed() == ["new"]
        spare.reset(commit)
        assert files_in(spare.path)["new"] == "1"


def test_it_follows_another_commit_and_changed_settings(root, repo, base, pools):
    with reserved(pools, change(repo, base, {"new": "1"})) as spare:
        spare.reset(base)
        assert files_in(spare.path) == files_in(root)
    with reserved(pools, base) as spare:
        git(root, "config", "core.autocrlf", "true")
        spare.reset(base)
        assert files_in(spare.path)["README.md"] == "hello\r\n"


def test_a_fresh_reset_still_leaves_nothing_ignored(root, base, pools):
    with pools.acquire("writer") as used:
        used.reset(base)
        write(used.path, {"deps/old": "", "src/old.log": ""})
    with reserved(pools, base) as spare:
        spare.reset(base, fresh=Fresh())
        assert files_in(spare.path) == files_in(root)


def test_one_that_is_in_use_or_claimed_is_left_alone(repo, base, pools):
    with pools.acquire("writer") as busy:
        busy.reset(base)
        write(busy.path, {"unsaved": "work"})
        with reserved(pools, base) as other:
            assert other.slot == 1
        busy.claim("fix/1")
    with reserved(pools, base) as other:
        assert other.slot == 1
    assert files_in(busy.path)["unsaved"] == "work"


def test_another_engine_gets_it_only_once_it_is_released(repo, base, pools):
    pools.reserve("writer", 0, base, only_if_new=True)
    with Pools(repo).acquire("writer") as other:
        assert other.slot == 1
    pools.spares.release()
    with Pools(repo).acquire("writer") as other:
        assert other.slot == 0


@pytest.mark.parametrize("deleted", ["files", ".", ".."])
def test_one_that_was_deleted_meanwhile_is_made_again(root, base, pools, deleted):
    pools.reserve("writer", 0, base, only_if_new=True)
    eventually(lambda: not any(thread.name.startswith("spare") for thread in threading.enumerate()))
    (folder,) = pools.root.glob("*/writer-0")
    shutil.rmtree((folder / deleted).resolve())
    with pools.acquire("writer") as workspace:
        workspace.reset(base)
        assert files_in(workspace.path) == files_in(root) and workspace.changed() == []


def test_a_step_that_is_stopped_does_not_wait_for_a_stuck_reset(root, base, pools, hold, monkeypatch):
    monkeypatch.setattr(git_module, "IDLE_SECONDS", 0)
    hold.arm(root, "README.md", "smudge")
    pools.reserve("writer", 0, base, only_if_new=True)
    stuck = hold.reached()
    with limit_git(should_stop=lambda: True), pools.acquire("writer") as workspace:
        assert workspace.slot == 0 and not alive([stuck.pid])
    with pools.acquire("writer") as workspace:
        workspace.reset(base)
        assert files_in(workspace.path) == files_in(root)
