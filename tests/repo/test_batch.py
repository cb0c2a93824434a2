"""A git that is kept running answers as a new one would, and ends with the block that keeps it."""

import psutil
import pytest

from gatewright.repo import batch
from gatewright.repo.git import GitError
from gatewright.repo.repository import DIFF
from tests.repo.tools import change
from tests.support.git import git


def running():
    return {each for each in psutil.Process().children() if each.name() == "git" and each.status() != "zombie"}


@pytest.fixture
def kept():
    with batch.keeping_git_running():
        yield


def test_one_process_answers_until_the_last_block_ends(repo, base):
    with batch.keeping_git_running():
        with batch.keeping_git_running():
            assert repo.read(base, "README.md") == b"hello\n"
        (first,) = running()
        assert (repo.read(base, "missing"), repo.read(base, "src/app.py")) == (None, b"x = 1\n")
        assert running() == {first}
    assert running() == set()


@pytest.mark.usefixtures("kept")
def test_diffs_are_those_of_plain_git(root, repo, base):
    commits = [base, change(repo, base, {"new\nline": "a\n" * 50_000}), change(repo, base, {"README.md": None})]
    for old in commits:
        for new in commits:
            assert repo.diff(old, new) == repo.git.run(*DIFF, "--patch", "--find-renames", old, new).stdout


@pytest.mark.usefixtures("kept")
def test_a_tree_that_cannot_be_read_is_not_an_empty_diff(repo, base):
    with pytest.raises(GitError, match="could not read"):
        batch.diff_trees(repo.git, DIFF, repo.tree(base), "1" * 40)


@pytest.mark.usefixtures("kept")
def test_it_sees_what_others_have_written_and_packed_since(root, repo, base):
    assert repo.read("main", "README.md") == b"hello\n"
    git(root, "update-ref", "refs/heads/main", change(repo, base, {"README.md": "later\n"}))
    git(root, "gc", "--quiet", "--prune=now")
    assert repo.read("main", "README.md") == b"later\n"


@pytest.mark.usefixtures("kept")
def test_a_refused_update_has_gits_message_and_the_next_one_works(root, repo, base):
    batch.update_refs(repo.git, "test", f"create refs/heads/one {base}\n")
    with pytest.raises(GitError, match="already exists"):
        batch.update_refs(repo.git, "test", f"create refs/heads/two {base}\ncreate refs/heads/one {base}\n")
    batch.update_refs(repo.git, "test", f"create refs/heads/three {base}\n")
    assert repo.branches() == ["main", "one", "three"]


@pytest.mark.usefixtures("kept")
def test_a_process_that_was_killed_or_is_old_is_replaced(repo, base, monkeypatch):
    repo.read(base, "README.md")
    (first,) = running()
    first.kill()
    assert [repo.read(base, "README.md") for _ in range(2)] == [b"hello\n"] * 2
    (second,) = running()
    monkeypatch.setattr(batch, "REUSE_SECONDS", 0)
    assert repo.read(base, "README.md") == b"hello\n"
    assert len(running() - {first, second}) == len(running()) == 1
