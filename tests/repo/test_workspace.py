import os
import py_compile
import shutil

import pytest

from gatewright.errors import GatewrightError
from gatewright.repo.pool import Pools
from tests.repo.tools import change, files_in, script, snapshot, statuses
from tests.support.git import commit, git, write


def test_git_works_in_a_workspace_and_cannot_reach_the_users_refs(root, repo, base, workspace):
    git(root, "config", "user.name", 'Zoë "Z" Local')
    git(root, "tag", "-a", "v1.0", "-m", "Release")
    git(root, "config", "--global", "commit.gpgsign", "true")
    refs = repo.git.refs()
    workspace.reset(base)
    assert (git(workspace.path, "status", "-s"), git(workspace.path, "describe")) == ("", "v1.0")
    commit(workspace.path, {"a": "1"})
    git(workspace.path, "tag", "-d", "v1.0")
    git(workspace.path, "branch", "-f", "main")
    git(workspace.path, "push", "origin", "HEAD:pushed", check=False)
    assert git(workspace.path, "branch", "--list", "pushed") == ""
    assert git(workspace.path, "log", "--format=%an").splitlines() == ['Zoë "Z" Local', "Test User"]
    assert repo.git.refs() == refs


def test_reset_keeps_only_ignored_files(root, base, workspace):
    write(workspace.path, {"src/app.py": "x = 2\n", "new/a": "", "deps/lib": "kept", ".gitignore": ""})
    write(workspace.path, {"src/.gitignore": "*", "src/hidden.py": "", "node_modules/a": "kept"})
    write(workspace.out, {"REVIEW.md": ""})
    (workspace.path / "README.md").unlink()
    git(workspace.path, "init", "nested")
    git(workspace.path, "init", "src")
    workspace.reset(base)
    assert files_in(workspace.path) == {**files_in(root), "deps/lib": "kept", "node_modules/a": "kept"}
    assert list(workspace.path.rglob(".git")) == [workspace.path / ".git"]
    assert list(workspace.out.iterdir()) == []
    assert git(workspace.path, "status", "-s") == ""


def test_reset_does_not_follow_links(root, base, workspace, tmp_path):
    (workspace.path / "src").rename(tmp_path / "elsewhere")
    (workspace.path / "src").symlink_to(tmp_path / "elsewhere")
    shutil.rmtree(workspace.path / ".git")
    (workspace.path / ".git").symlink_to(root / ".git")
    workspace.reset(base)
    assert files_in(workspace.path) == files_in(root)
    assert files_in(tmp_path / "elsewhere") == {"app.py": "x = 1\n"}
    assert (git(root, "branch"), git(workspace.path, "branch", "--show-current")) == ("* main", "work")


def test_the_workspaces_own_git_settings_are_never_run(repo, base, workspace, tmp_path):
    trap = script(tmp_path / "trap", f"touch {tmp_path}/ran")
    git(workspace.path, "config", "core.fsmonitor", trap)
    git(workspace.path, "config", "filter.trap.clean", trap)
    write(workspace.path, {".gitattributes": "* filter=trap", ".git/info/exclude": "a", "a": "1"})
    assert repo.read(snapshot(workspace).tree, "a") == b"1"
    workspace.reset(base)
    git(workspace.path, "status")
    assert not (tmp_path / "ran").exists()


def test_with_a_head_the_change_is_staged(repo, base, workspace):
    candidate = change(repo, base, {"a": "1", "README.md": None})
    workspace.reset(candidate, head=base)
    assert git(workspace.path, "status", "-s") == "D  README.md\nA  a"
    assert (workspace.commit, workspace.changed()) == (candidate, [])


def test_a_pooled_checkout_follows_changed_attributes_and_settings(root, repo, base, workspace):
    workspace.reset(change(repo, base, {".gitattributes": "*.md eol=crlf\n"}))
    assert (workspace.path / "README.md").read_bytes() == b"hello\r\n"
    workspace.reset(base)
    assert (workspace.path / "README.md").read_bytes() == b"hello\n"
    git(root, "config", "core.autocrlf", "true")
    workspace.reset(base)
    assert (workspace.path / "README.md").read_bytes() == b"hello\r\n"


def test_a_tracked_but_ignored_file_leaves_with_its_commit(repo, base, workspace):
    workspace.reset(change(repo, base, {"a.log": "", ".gitattributes": "* text"}))
    workspace.reset(base)
    assert not (workspace.path / "a.log").exists()


def test_bytecode_that_could_be_stale_is_deleted(repo, base, workspace):
    first = change(repo, base, {"src/same.py": "", "gone/old.py": ""})
    workspace.reset(first)
    for name in ("src/app.py", "src/same.py", "gone/old.py"):
        py_compile.compile(workspace.path / name)
    write(workspace.path, {"src/__pycache__/app.cpython-311-pytest-8.0.pyc": ""})
    [compiled] = workspace.path.glob("src/__pycache__/same.*")
    os.utime(compiled, (compiled.stat().st_mtime + 1,) * 2)
    workspace.reset(change(repo, first, {"src/app.py": "x = 2\n", "gone/old.py": None}))
    assert list(workspace.path.rglob("*.pyc")) == [compiled]
    assert not (workspace.path / "gone").exists()


def test_copies_are_never_snapshotted_and_do_not_linger(root, repo, base, workspace):
    secrets = {".env": "KEY=1", "src/local [1].py": "mine", "certs/a.pem": "a", "keys/deep/b.key": "b"}
    write(root, {**secrets, "src/app.py": "uncommitted"})
    workspace.copy_in([".e*", ".g*", "src/", "certs", "**/*.key", "missing"])
    assert files_in(workspace.path) == {**files_in(root), "src/app.py": "x = 1\n"}
    assert git(workspace.path, "status", "-s") == ""
    write(workspace.path, {".gitignore": "!.env\n"})
    assert statuses(repo, base, snapshot(workspace).tree) == {".gitignore": "modified"}
    workspace.reset(base)
    assert sorted(files_in(workspace.path)) == repo.files(base)


def test_copies_do_not_change_what_the_candidate_tracks_or_deleted(root, repo, base, workspace):
    write(root, {".env": "mine"})
    workspace.reset(change(repo, base, {".env": "tracked", "src/app.py": None}))
    workspace.copy_in([".env", "src"])
    assert (workspace.path / ".env").read_text() == "tracked"
    assert not (workspace.path / "src").exists()


@pytest.mark.parametrize("pattern", ["../.env", "/etc/hosts", "", "**.env"])
def test_a_copy_pattern_that_cannot_work(workspace, pattern):
    with pytest.raises(GatewrightError, match="cannot use"):
        workspace.copy_in([pattern])


def test_what_setup_leaves_counts_as_ignored(repo, base, workspace):
    left = {"uv.lock": "1", "env/bin/python": ""}
    workspace.mark_prepared(None)
    write(workspace.path, {**left, "README.md": "touched by setup", "junk/old.log": ""})
    (workspace.path / "tmp").mkdir()
    workspace.mark_prepared("key")
    assert (workspace.changed(), git(workspace.path, "status", "-s")) == ([], "")
    with workspace:
        write(workspace.path, {"env/bin/more": "", "junk/real.py": ""})
    with Pools(repo).acquire("writer") as again:
        assert statuses(repo, base, snapshot(again).tree) == {"junk/real.py": "added"}
        again.reset(base)
        assert again.prepared == "key" and (again.path / "tmp").is_dir()
        assert left.items() <= files_in(again.path).items()
        again.reset(change(repo, base, {"uv.lock": "2"}))
        write(again.path, {"uv.lock": "3"})
        assert repo.read(snapshot(again).tree, "uv.lock") == b"3"


def test_a_workspace_that_lost_its_dependencies_is_not_prepared(root, base, workspace):
    write(root, {"secrets/key": ""})
    workspace.copy_in(["secrets/key"])
    write(workspace.path, {"deps/lib": ""})
    workspace.mark_prepared("key")
    assert (workspace.path / "secrets/key").exists()
    workspace.reset(base)
    assert workspace.prepared == "key"
    shutil.rmtree(workspace.path / "deps")
    assert workspace.prepared is None
