"""A whole round, from workspace to landing, in each kind of repository."""

import shutil

import pytest

from gatewright.repo.landing import move_target, seal
from gatewright.repo.landing_intent import Move
from gatewright.repo.rebase import rebase
from tests.repo.tools import change, files_in, script, snapshot, statuses, workspace_of
from tests.support.git import commit, git, make_repo, write

LOCAL = ("-c", "protocol.file.allow=always")


def cloned(*options):
    def make(root, path):
        git(root, "config", "uploadpack.allowFilter", "true")
        git(root, "clone", *options, root.as_uri(), path)

    return make


KINDS = {
    "shallow": cloned("--depth=1"),
    "sparse": cloned("--sparse"),
    "blobless": cloned("--filter=blob:none", "--sparse"),
    "treeless": cloned("--filter=tree:0", "--sparse"),
    "split index": cloned("-c", "core.splitIndex=true"),
    "separate git dir": lambda root, path: git(root, "clone", f"--separate-git-dir={path}.git", root, path),
    "linked worktree": lambda root, path: git(root, "worktree", "add", "-b", "side", path),
    "sha256": lambda root, path: make_repo(path, files_in(root), "--object-format=sha256"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_lands(root, tmp_path, kind):
    commit(root, {"docs/guide.md": "guide\n"})
    KINDS[kind](root, tmp_path / "kind")
    with workspace_of(tmp_path / "kind") as (repo, workspace):
        base, visible = workspace.commit, files_in(repo.root)
        assert files_in(workspace.path) == files_in(root)
        assert git(workspace.path, "log", "--format=%H").startswith(base)
        commit(workspace.path, {"README.md": "changed\n", "src/app.py": "x = 2\n"})
        candidate = repo.commit(snapshot(workspace).tree, [base], "Work")
    tip = commit(repo.root, {"other": "1"})
    new = seal(repo, rebase(repo, base, candidate, tip).tree, tip, "Land")
    assert move_target(repo, repo.current_branch(), tip, new) == Move("landed")
    assert statuses(repo, tip, new) == {"README.md": "modified", "src/app.py": "modified"}
    assert files_in(repo.root).keys() == {*visible, "other"}
    assert ((repo.root / "README.md").read_text(), repo.is_dirty()) == ("changed\n", False)


@pytest.fixture
def superproject(root, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.py": "1"})
    git(root, *LOCAL, "submodule", "add", "--name", "the lib", library, "vendor/lib")
    git(root, "commit", "-m", "Add a library")
    return root


def test_a_submodule_is_populated_and_edits_in_it_are_set_aside(superproject, tmp_path):
    with workspace_of(superproject) as (repo, workspace):
        library = workspace.path / "vendor/lib"
        assert (files_in(library), git(workspace.path, "status", "-s")) == ({"lib.py": "1"}, "")
        commit(library, {"lib.py": "2", "new.py": ""})
        git(library, "config", "core.fsmonitor", script(tmp_path / "trap", f"touch {tmp_path}/ran"))
        taken = snapshot(workspace)
        (aside,) = taken.set_aside
        assert (taken.tree, aside.paths) == (repo.tree("HEAD"), ("vendor/lib/lib.py", "vendor/lib/new.py"))
        assert (aside.kind, aside.name, repo.read(aside.commit, "vendor/lib/lib.py")) == ("nested", "vendor/lib", b"2")
        git(library, "-c", "core.fsmonitor=false", "switch", "--detach", "HEAD^")
        (aside,) = snapshot(workspace).set_aside
        assert repo.read(aside.commit, "vendor/lib/lib.py") == b"2"
        workspace.reset(workspace.commit)
        assert (files_in(library), (tmp_path / "ran").exists()) == ({"lib.py": "1"}, False)


def test_what_setup_builds_in_a_submodule_stays(superproject):
    with workspace_of(superproject) as (_, workspace):
        write(workspace.path, {"vendor/lib/lib.so": ""})
        workspace.mark_prepared("key")
        workspace.reset(workspace.commit)
        assert (workspace.path / "vendor/lib/lib.so").exists() and workspace.changed() == []


def test_a_submodule_can_be_removed(superproject):
    with workspace_of(superproject) as (repo, workspace):
        shutil.rmtree(workspace.path / "vendor")
        assert statuses(repo, "HEAD", snapshot(workspace).tree) == {"vendor/lib": "deleted"}


def test_a_submodule_that_the_user_does_not_have_is_empty(superproject, tmp_path):
    git(tmp_path, "clone", superproject, "clone")
    with workspace_of(tmp_path / "clone") as (_, workspace):
        assert workspace.changed() == []
        write(workspace.path, {"vendor/lib/new.py": ""})
        assert snapshot(workspace).set_aside[0].paths == ("vendor/lib/new.py",)
        workspace.reset(workspace.commit)
        assert list((workspace.path / "vendor/lib").iterdir()) == []


def test_landing_leaves_work_in_a_submodule_alone(superproject):
    git(superproject, "config", "submodule.recurse", "true")
    write(superproject, {"vendor/lib/lib.py": "mine"})
    with workspace_of(superproject) as (repo, workspace):
        old = workspace.commit
    replaced = change(repo, old, {"vendor/lib": None, "vendor/lib/lib.py": "vendored"})
    assert "vendor/lib/lib.py" in move_target(repo, "main", old, replaced).problem
    assert move_target(repo, "main", old, change(repo, old, {"vendor/lib": None})) == Move("landed")
    assert (superproject / "vendor/lib/lib.py").read_text() == "mine"


def test_a_run_inside_a_submodule(superproject):
    with workspace_of(superproject / "vendor/lib") as (repo, workspace):
        old = workspace.commit
    assert move_target(repo, "main", old, change(repo, old, {"lib.py": "2"})) == Move("landed")
    assert files_in(repo.root) == {"lib.py": "2"}
