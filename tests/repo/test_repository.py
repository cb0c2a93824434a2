import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.errors import GatewrightError
from gatewright.repo.git import GitError
from gatewright.repo.objects import SCANS, tree_entries
from gatewright.repo.repository import FileChange, Repository
from tests.repo.tools import change, script
from tests.support.git import commit, git, write


def test_discovers_from_a_subdirectory_and_a_linked_worktree(root, repo, tmp_path):
    git(root, "worktree", "add", "-b", "side", tmp_path / "side")
    linked = Repository.discover(tmp_path / "side/src")
    assert Repository.discover(root / "src") == repo
    assert (repo.root, repo.state_dir) == (root, root / ".git/gatewright")
    assert (linked.root, linked.state_dir, linked.current_branch()) == (tmp_path / "side", repo.state_dir, "side")
    assert not repo.state_dir.exists()


def test_says_why_a_folder_cannot_be_used(root, tmp_path, monkeypatch):
    git(tmp_path, "init", "--bare", "bare")
    reasons = {tmp_path: "not in a git repository", tmp_path / "bare": "bare", root / ".git": "inside a git directory"}
    for path, reason in reasons.items():
        with pytest.raises(GatewrightError, match=reason) as raised:
            Repository.discover(path)
        assert raised.value.remedy
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GatewrightError, match="git was not found"):
        Repository.discover(root)


def test_inherited_variables_do_not_point_git_elsewhere(root, base, monkeypatch):
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, "/nowhere")
    repo = Repository.discover(root)
    assert (repo.tip("main"), repo.is_dirty()) == (base, False)


def test_refuses_an_old_git(repo, tmp_path, monkeypatch):
    repo.require_git_version()
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/git", "echo 'git version 2.37.1 (Apple Git-137)'").parent))
    with pytest.raises(GatewrightError, match="too old"):
        repo.require_git_version()


def test_identity_is_never_guessed(repo, home):
    assert repo.identity() == "Test User <test@example.com>"
    write(home, {".gitconfig": "[user]\nname = Only Name\n"})
    with pytest.raises(GatewrightError, match=r"git config --global user\.email"):
        repo.identity()


def test_branches(root, repo, base):
    git(root, "branch", "fix/é")
    git(root, "tag", "main")
    assert (repo.branches(), repo.current_branch()) == (["fix/é", "main"], "main")
    assert [repo.tip(name) for name in ("fix/é", "fix", "ma*", "main~0")] == [base, None, None, None]
    git(root, "checkout", "--detach")
    assert repo.current_branch() is None


def test_is_dirty_leaves_the_index_alone(root, repo):
    os.utime(root / "README.md", (1, 1))
    index = (root / ".git/index").read_bytes()
    write(root, {"debug.log": ""})
    assert not repo.is_dirty()
    write(root, {"new.txt": ""})
    assert repo.is_dirty()
    assert (root / ".git/index").read_bytes() == index


@pytest.mark.parametrize("name", ["é ü.txt", "a\nb", "a\tb", ":(top)*", "-n", os.fsdecode(b"caf\xe9")])
def test_odd_names_survive(repo, base, name):
    new = change(repo, base, {name: "one\n"})
    assert name in repo.files(new)
    assert repo.read(new, name) == b"one\n"
    assert repo.changes(base, new) == [FileChange(name, "added", 1, 0)]


@pytest.mark.parametrize("path", ["missing", "src", "", "../outside", "/etc/passwd", "*.md"])
def test_reading_what_is_not_a_file(repo, base, path):
    assert repo.read(base, path) is None


def test_changes_and_diff_ignore_the_users_settings(root, repo, base):
    for setting in ("color.ui=always", "diff.noprefix=true", "diff.external=false", "diff.renames=true"):
        git(root, "config", *setting.split("="))
    new = change(repo, base, {"README.md": None, "é.md": "hello\n", "logo": "\0", "src/app.py": "x = 2\ny = 3\n"})
    assert repo.changes(base, new) == [
        FileChange("README.md", "deleted", 0, 1),
        FileChange("logo", "added", None, None),
        FileChange("src/app.py", "modified", 2, 1),
        FileChange("é.md", "added", 1, 0),
    ]
    assert b"+++ b/src/app.py\n@@ -1 +1,2 @@\n-x = 1\n+x = 2\n" in repo.diff(base, new)
    assert repo.subjects(new, 5) == ["Change files", "Start the project"]


def test_a_failure_carries_what_git_said(repo):
    with pytest.raises(GitError, match="Not a valid object name"):
        repo.files("nonsense")


def test_a_kept_candidate_survives_gc_until_it_is_forgotten(root, repo, base):
    script(root / ".git/hooks/reference-transaction", "exit 1")
    git(root, "config", "commit.gpgsign", "true")
    first, unrelated = (change(repo, base, {"a": text}) for text in "12")
    repo.keep("fix", first)
    write(root / ".git", {"refs/gatewright-runs/fix.lock": "", "refs/heads/gatewright/fix.lock": ""})
    repo.keep("fix", unrelated)
    git(root, "prune")
    assert (repo.tip("gatewright/fix"), repo.read(unrelated, "a")) == (unrelated, b"2")
    repo.forget("fix")
    repo.forget("fix")
    assert list(repo.git.refs()) == ["refs/heads/main"]


def test_a_run_branch_that_the_user_took_over_is_left_alone(root, repo, base):
    repo.keep("fix", base)
    git(root, "switch", "gatewright/fix")
    second, third = (change(repo, base, {"a": text}) for text in "23")
    repo.keep("fix", second)
    assert (repo.tip("gatewright/fix"), git(root, "rev-parse", "refs/gatewright-runs/fix")) == (base, second)
    theirs = commit(root, {"mine": "!"})
    git(root, "switch", "main")
    repo.keep("fix", third)
    repo.forget("fix")
    assert repo.git.refs() == {"refs/heads/gatewright/fix": theirs, "refs/heads/main": base}


def test_a_run_branch_catches_up_once_the_user_leaves_it(root, repo, base):
    repo.keep("fix", base)
    git(root, "switch", "gatewright/fix")
    repo.keep("fix", second := change(repo, base, {"a": "2"}))
    git(root, "switch", "main")
    repo.keep("fix", third := change(repo, second, {"a": "3"}))
    assert repo.tip("gatewright/fix") == third


def test_a_branch_named_gatewright_does_not_stop_a_run(root, repo, base):
    git(root, "branch", "gatewright")
    repo.keep("fix", base)
    assert git(root, "rev-parse", "refs/gatewright-runs/fix") == base


def test_parallel_steps_may_pin_the_same_commit(root, repo, base):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: repo.pin("fix", base), range(60)))
    assert git(root, "rev-parse", f"refs/gatewright-work/fix/{base}") == base


def test_a_listing_finds_paths_and_not_their_lookalikes(repo, base):
    new = change(repo, base, dict.fromkeys(["a/b", "a/c/d", "ab", "x\ta", "z/a", "README.md"], "new\n"))
    assert repo.files_at(new, ["a/", "missing", "b", "ab"]) == ["a/b", "a/c/d", "ab"]
    listing = tree_entries(repo.git, new)
    for _ in range(SCANS):  # past them, it answers in another way
        assert [path in listing for path in ("a", "a/b", "b", "x\ta", "z/")] == [False, True, False, True, False]
    assert sorted(listing.lacking_from(tree_entries(repo.git, base))) == ["a/b", "a/c/d", "ab", "x\ta", "z/a"]
    assert tree_entries(repo.git, base).lacking_from(listing) == []
