import os
import shutil

import pytest

from gatewright.repo.git import limit_git
from gatewright.repo.pool import Pools
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Vanished
from tests.repo.tools import change, files_in, snapshot, statuses
from tests.support.git import commit, git, make_repo, write


def test_files_come_through_exactly(root, repo, base, workspace):
    files = {"é ü.txt": b"a\r\n", "a\nb": b"", ":(top)*": b"", os.fsdecode(b"caf\xe9"): b"\0\xff", "run": b"#!"}
    write(workspace.path, files)
    (workspace.path / "run").chmod(0o755)
    (workspace.path / "link").symlink_to("nowhere")
    (workspace.path / "README.md").unlink()
    taken = snapshot(workspace)
    assert {name: repo.read(taken.tree, name) for name in files} == files
    assert git(root, "ls-tree", "--format=%(objectmode)", taken.tree, "link", "run").split() == ["120000", "100755"]
    assert workspace.changed() == sorted([*files, "link", "README.md"]) == sorted(statuses(repo, base, taken.tree))
    assert snapshot(workspace) == taken


def test_it_makes_no_difference_whether_the_agent_committed(repo, base, workspace):
    commit(workspace.path, {"src/app.py": "x = 2\n"})
    committed = snapshot(workspace)
    shutil.rmtree(workspace.path / ".git")
    assert snapshot(workspace).tree == committed.tree == repo.tree(change(repo, base, {"src/app.py": "x = 2\n"}))


def test_a_same_size_edit_within_the_second_is_seen(repo, workspace):
    app = workspace.path / "src/app.py"
    before = app.stat()
    app.write_text("x = 2\n")
    os.utime(app, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert repo.read(snapshot(workspace).tree, "src/app.py") == b"x = 2\n"
    assert git(workspace.path, "status", "-s") == "M src/app.py"


def test_files_and_folders_swap(repo, workspace):
    (workspace.path / "README.md").unlink()
    shutil.rmtree(workspace.path / "src")
    write(workspace.path, {"README.md/index": "1", "src": "2"})
    assert repo.files(snapshot(workspace).tree) == [".gitignore", "README.md/index", "src"]


def test_a_folder_becomes_a_link_to_its_new_place(repo, workspace):
    (workspace.path / "src").rename(workspace.path / "lib")
    (workspace.path / "src").symlink_to("lib")
    assert repo.files(snapshot(workspace).tree) == [".gitignore", "README.md", "lib/app.py", "src"]


def test_line_endings_are_normalised_as_the_users_git_would(root, repo, base, workspace):
    start = change(repo, base, {"dos.txt": "a\r\n"})
    git(root, "config", "core.autocrlf", "true")
    workspace.reset(start)
    write(workspace.path, {"README.md": "one\r\ntwo\r\n", "dos.txt": "a\r\nb\r\n"})
    assert snapshot(workspace).tree == repo.tree(
        change(repo, start, {"README.md": "one\ntwo\n", "dos.txt": "a\r\nb\r\n"})
    )


def test_the_users_local_filters_and_excludes_apply(root, repo, base, workspace):
    git(root, "config", "filter.shout.clean", 'tr "a-z" "A-Z"')
    write(root / ".git", {"info/attributes": "*.loud filter=shout", "info/exclude": "notes"})
    workspace.reset(base)
    write(workspace.path, {"a.loud": "hey", "notes": ""})
    assert snapshot(workspace).tree == repo.tree(change(repo, base, {"a.loud": "HEY"}))


def test_the_bases_ignore_rules_still_apply(repo, base, workspace):
    base = change(repo, base, {"w[e]b/.gitignore": "# built\r\n/dist\r\n*.map\r\n!keep.map\r\n"})
    workspace.reset(emptied := change(repo, base, {".gitignore": "", "w[e]b/.gitignore": None}))
    wanted = ["a.map", "w[e]b/keep.map", "w[e]b/src/dist"]
    write(workspace.path, dict.fromkeys([*wanted, "deps/a", "x/a.log", "w[e]b/dist/a", "w[e]b/src/a.map"], ""))
    assert list(statuses(repo, emptied, snapshot(workspace, base).tree)) == wanted


def test_a_change_can_make_an_exception_to_a_rule(repo, workspace):
    write(workspace.path, {".gitignore": "*.log\n!sample.log\n", "sample.log": ""})
    assert "sample.log" in repo.files(snapshot(workspace).tree)


def test_droppings_are_ignored_unless_tracked(repo, base, workspace):
    workspace.reset(start := change(repo, base, {"node_modules/vendored.js": "1"}))
    droppings = ["src/__pycache__/a.pyc", ".venv/a", "a.egg-info/a", ".DS_Store", "node_modules/a"]
    write(workspace.path, dict.fromkeys([*droppings, "node_modules/vendored.js"], "2"))
    assert statuses(repo, start, snapshot(workspace).tree) == {"node_modules/vendored.js": "modified"}


def test_a_tracked_but_ignored_file_can_come_back(repo, base, workspace):
    base = change(repo, base, {"golden.log": "1"})
    workspace.reset(change(repo, base, {"golden.log": None}))
    write(workspace.path, {"golden.log": "1"})
    assert snapshot(workspace, base).tree == repo.tree(base)


def test_nested_repositories_are_plain_files(repo, base, workspace):
    make_repo(workspace.path / "lib", {"a": "1"})
    for name in ("lib/inner", "empty"):
        git(workspace.path, "init", name)
    write(workspace.path, {"lib/inner/b": "2", "lib/inner/c.log": ""})
    assert snapshot(workspace).tree == repo.tree(change(repo, base, {"lib/a": "1", "lib/inner/b": "2"}))


def test_what_git_cannot_hold_is_named(repo, base, workspace):
    write(workspace.path, {"git~1/a": "", "good": ""})
    (workspace.path / ".gitmodules").symlink_to("good")
    (workspace.path / "README.md").unlink()
    os.mkfifo(workspace.path / "README.md")
    taken = snapshot(workspace)
    assert taken.left_out == (".gitmodules", "README.md", "git~1/a")
    assert statuses(repo, base, taken.tree) == {"good": "added"}


def test_a_large_file_is_not_hashed_and_the_rest_is_kept(root, repo, base, workspace):
    write(workspace.path, {"new/dump.bin": "x" * 5000, "new/code.py": "y = 1\n"})
    taken = snapshot(workspace, limit=1000)
    assert (taken.oversized, statuses(repo, base, taken.tree)) == (("new/dump.bin",), {"new/code.py": "added"})
    assert not repo.git.succeeds("cat-file", "-e", git(root, "hash-object", workspace.path / "new/dump.bin"))


def test_a_build_of_small_files_goes_before_a_larger_source_file(repo, base, workspace):
    write(workspace.path, {f"build/{n}/a.o": "x" * 100 for n in range(40)} | {"src/app.py": "x" * 500})
    taken = snapshot(workspace, limit=1000)
    assert (taken.oversized, statuses(repo, base, taken.tree)) == (("build/",), {"src/app.py": "modified"})


def test_many_large_files_are_named_by_their_folder(workspace):
    write(workspace.path, {f"src/{n}.o": "x" * 100 for n in range(20)})
    assert snapshot(workspace, limit=10).oversized == ("src/",)
    assert snapshot(workspace, limit=2000).oversized == ()


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda folder: write(folder, {"index": "rubbish"})])
def test_edits_are_found_without_the_engines_index(repo, base, workspace, damage):
    write(workspace.path, {"a": "1"})
    damage(workspace.folder / "git")
    assert statuses(repo, base, snapshot(workspace).tree) == {"a": "added"}


@pytest.mark.parametrize("remade", [None, {}, {"README.md": "written afterwards"}])
def test_a_vanished_workspace_has_no_snapshot(workspace, remade):
    shutil.rmtree(workspace.path)
    if remade is not None:
        workspace.path.mkdir()
        write(workspace.path, remade)
    with pytest.raises(Vanished):
        snapshot(workspace)


def test_a_workspace_that_another_step_has_made_again_has_vanished(repo, base, workspace):
    shutil.rmtree(Pools(repo).root)
    with Pools(repo).acquire("writer") as other:
        other.reset(base)
        other.claim("other/1")
        assert other.path == workspace.path and workspace.has_vanished and not other.has_vanished
        workspace.release_claim()
    assert Pools(repo).claims() == ["other/1"]


def test_deleting_every_file_is_a_change(repo, workspace):
    git(workspace.path, "rm", "-r", ".")
    assert repo.files(snapshot(workspace).tree) == []


@pytest.mark.parametrize(
    "path", [".gitignore", ".gitattributes", "src/.gitignore", "new/deep/.gitignore", "new/.git/HEAD", "src/app.py"]
)
def test_a_pipe_blocks_neither_a_snapshot_nor_a_reset(root, repo, base, workspace, path):
    def leave_pipe():
        write(workspace.path, {"src/b.py": "1", "a.log": ""})
        (workspace.path / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace.path / path).unlink(missing_ok=True)
        os.mkfifo(workspace.path / path)

    leave_pipe()
    with limit_git(20):
        taken = snapshot(workspace)
        assert (statuses(repo, base, taken.tree), taken.left_out) == ({"src/b.py": "added"}, (path,))
        assert snapshot(workspace) == taken
        for fresh in (None, Fresh()):
            leave_pipe()
            workspace.reset(base, fresh=fresh)
            assert snapshot(workspace).left_out == ()
    assert files_in(workspace.path) == files_in(root)


def test_edits_to_what_setup_made_are_named_and_so_is_its_lock_file(repo, base, workspace):
    write(workspace.path, {"uv.lock": "1", "settings.py": "1", "gen/a.py": "1", "gen/b.py": "1", "stamp": ""})
    workspace.mark_prepared("key")
    assert snapshot(workspace).left_out == ("uv.lock",)
    write(workspace.path, {"settings.py": "2", "gen/a.py": "2"})
    taken = snapshot(workspace)
    assert (taken.tree, taken.left_out) == (repo.tree(base), ("gen/a.py", "settings.py", "uv.lock"))


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        (["coverage/coverage-final.json", "coverage/index.html"], False),
        (["packages/a/coverage/lcov.info", "packages/a/coverage/lcov-report/base.css"], False),
        (["target/CACHEDIR.TAG", "target/debug/app"], False),
        (["env/pyvenv.cfg", "env/bin/activate"], False),
        (["coverage/__init__.py", "target/linux.c", "fixtures/lcov.info", "fixtures/env/pyvenv.cfg"], True),
        (["src/CACHEDIR.TAG", "src/new.py"], True),
    ],
)
def test_a_new_folder_of_tool_output_is_no_part_of_a_change(repo, base, workspace, files, kept):
    write(workspace.path, dict.fromkeys(files, "text"))
    assert sorted(statuses(repo, base, snapshot(workspace).tree)) == (sorted(files) if kept else [])
