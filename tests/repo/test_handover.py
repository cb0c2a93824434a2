"""A workspace takes an idle one's files only if they are all in a commit, and then trusts none of them."""

import os
import stat
import sys
from pathlib import Path

import pytest

from gatewright.repo import disk
from gatewright.repo.handover import take_files
from gatewright.repo.pool import Pools
from gatewright.repo.pruning import Fresh
from tests.repo.tools import change, files_in, shell, snapshot


@pytest.fixture
def pools(repo):
    return Pools(repo)


def leave(pools, commit, commands="true", kind="writer", hidden=()):
    """Return the files of a workspace that is idle after these commands."""
    with pools.acquire(kind, hidden) as workspace:
        workspace.reset(commit)
        shell(workspace, commands)
    return workspace.path


def taken(pools, commit, kind="check", hidden=()):
    """Return the files of a workspace that has been readied as a step's is."""
    with pools.acquire(kind, hidden) as workspace:
        take_files(workspace._repo, workspace, commit)
        workspace.reset(commit, fresh=Fresh() if kind == "check" else None)
    return workspace.path


def test_the_files_move_and_the_workspace_that_had_them_still_works(root, pools, base):
    writers = leave(pools, base)
    before = (writers / "README.md").stat()
    checks = taken(pools, base)
    after = (checks / "README.md").stat()
    assert (after.st_ino, after.st_ctime_ns) == (before.st_ino, before.st_ctime_ns) and files_in(writers) == {}
    assert files_in(checks) == files_in(leave(pools, base)) == files_in(root)


@pytest.mark.parametrize("kind", ["check", "critic"])
def test_a_builders_files_are_written_again_from_the_commit(repo, pools, base, kind):
    commit = change(repo, base, {"new/file": "1\n"})
    writers = leave(
        pools,
        base,
        """
        mkdir new; echo 2 > new/file; chmod 400 new/file
        echo 'x = 2' > src/app.py; rm README.md
        echo planted > .git/hooks/pre-commit
        """,
    )
    files = taken(pools, commit, kind)
    assert files_in(writers) == {} and files_in(files) == files_in(repo.root) | {"new/file": "1\n"}
    assert (files / "new/file").stat().st_mode & stat.S_IWUSR and not any((files / ".git/hooks").iterdir())


@pytest.mark.parametrize(
    "commands",
    [
        "echo > build.log",
        "echo > CLAUDE.md",
        "mkdir node_modules; echo > node_modules/left",
        "mkdir src/__pycache__; echo > src/__pycache__/app.pyc",
        "mkdir empty",
        "mkfifo pipe",
        "git init --quiet src",
        "chmod g+s src",
        "mv src elsewhere; ln -s elsewhere src",
    ],
)
def test_a_workspace_with_anything_of_its_own_keeps_its_files(root, pools, base, commands):
    writers = leave(pools, base, commands)
    assert files_in(taken(pools, base, "critic")) == files_in(root) and (writers / "README.md").exists()


def test_one_that_is_in_use_or_claimed_keeps_its_files(pools, base, workspace):
    with workspace:
        taken(pools, base, "check")
        assert (workspace.path / "README.md").exists()
        workspace.claim("fix/1")
    with pools.acquire("check"):
        taken(pools, base, "critic")
    assert (workspace.path / "README.md").exists()


def test_nothing_moves_into_or_out_of_a_pool_with_hidden_paths(pools, base):
    with_hidden = leave(pools, base, hidden=("secret",))
    checks = taken(pools, base)
    taken(pools, base, "critic", hidden=("secret",))
    assert (with_hidden / "README.md").exists() and (checks / "README.md").exists()


def test_one_that_is_at_the_commit_gives_first_and_then_the_one_used_last(repo, pools, base):
    commit = change(repo, base, {"new": "1"})
    writers = leave(pools, base)
    leave(pools, commit)
    with pools.acquire("check") as first, pools.acquire("check") as second:
        first.reset(base)
        second.reset(base)
    os.utime(second.folder, (2**31, 2**31))
    with pools.acquire("critic") as critic:
        take_files(repo, critic, commit)
        assert files_in(writers) == {}
        taken(pools, commit, "critic")
    assert files_in(second.path) == {} and files_in(first.path) != {}


@pytest.mark.skipif(sys.platform != "linux", reason="only there can Python set an extended attribute")
def test_a_folder_with_an_extended_attribute_does_not_move(pools, base):
    try:
        os.setxattr(leave(pools, base) / "src", "user.note", b"from the builder")
    except OSError:
        pytest.skip("this disk has no extended attributes")
    assert "user.note" not in os.listxattr(taken(pools, base) / "src")


@pytest.mark.parametrize("is_own_edit", [False, True])
def test_a_file_that_differs_from_the_one_before_is_newer_than_what_was_built_from_that(repo, pools, base, is_own_edit):
    commit = change(repo, base, {"src/app.py": "x = 2\n"})
    with pools.acquire("check") as older:
        older.reset(base)
        with pools.acquire("writer") as writer:
            writer.reset(base if is_own_edit else commit)
            shell(writer, "echo 'x = 2' > src/app.py")
            snapshot(writer)
            built_at = disk.time_at(writer.folder)
        with pools.acquire("critic") as critic:
            take_files(repo, critic, commit)
            assert files_in(writer.path) == {}
            while disk.time_at(critic.folder) <= built_at:
                pass
            older.__exit__()
            files = taken(pools, base, "writer")
    assert files_in(older.path) == {} and (files / "src/app.py").stat().st_mtime_ns > built_at
    assert (files / "README.md").stat().st_mtime_ns <= built_at


@pytest.mark.parametrize("renames", [0, 1])
def test_both_work_after_a_handover_that_was_cut_short(root, pools, base, monkeypatch, renames):
    leave(pools, base, "echo 'x = 2' > src/app.py")
    allowed = [os.rename] * renames
    with monkeypatch.context() as patch, pools.acquire("check") as workspace, pytest.raises(IndexError):
        patch.setattr(Path, "rename", lambda *paths: allowed.pop()(*paths))
        take_files(workspace._repo, workspace, base)
    assert files_in(taken(pools, base)) == files_in(taken(pools, base, "writer")) == files_in(root)


# Root may enter any folder, so the last two tell something only as another user. See test_unprivileged.py.
@pytest.mark.parametrize("fresh", [None, Fresh()])
@pytest.mark.parametrize(
    "commands",
    [
        "echo 'x = 2' > src/app.py",
        "rm README.md",
        "chmod +x README.md",
        "rm -r src; ln -s .. src",
        "echo 'x = 22' > src/app.py; chmod 644 src",
        "rm src/app.py; chmod 000 src",
    ],
)
def test_a_reset_to_the_same_commit_still_looks_at_every_file(repo, root, base, workspace, commands, fresh):
    workspace.reset(base)
    shell(workspace, commands)
    assert snapshot(workspace).tree != repo.tree(base)
    workspace.reset(base, fresh=fresh)
    assert files_in(workspace.path) == files_in(root) and snapshot(workspace).tree == repo.tree(base)
