"""Work that is in a workspace and not in its files."""

import pytest

from gatewright.repo.git import Git
from gatewright.repo.hidden_files import redact
from gatewright.repo.pool import Pools
from tests.repo.tools import change, script, shell, snapshot, statuses
from tests.support.git import git, make_repo, write

EDIT = "echo 'x = 2' > src/app.py"
COMMIT = f"{EDIT}; git commit -qam work"
SIDE = f"git switch -qc side; {COMMIT}; git switch -q work"


@pytest.mark.parametrize(
    ("commands", "kind", "name"),
    [
        (f"{EDIT}; git stash", "stash", "stash@{0}"),
        (f"{EDIT}; git add .; git show HEAD:src/app.py > src/app.py; git stash", "stash", "stash@{0}"),
        (SIDE, "branch", "side"),
        (f"{SIDE}; git gc -q", "branch", "side"),
        (f"{COMMIT}; git switch -qc other HEAD^", "branch", "work"),
        (f"{COMMIT}; git tag -a v1 -m v1; git reset --hard HEAD^", "branch", "v1"),
        (f"git switch -q --detach; {COMMIT}; git switch -q work", "branch", "detached HEAD"),
        (f"git worktree add ../../tree; cd ../../tree; {EDIT}", "branch", "worktree tree"),
        (f"git worktree add inside; cd inside; {COMMIT}", "branch", "worktree inside"),
        (f"git worktree add --detach ../../tree; cd ../../tree; {COMMIT}; rm -r ../tree", "branch", "worktree tree"),
    ],
)
def test_work_elsewhere_is_kept(repo, base, workspace, commands, kind, name):
    shell(workspace, commands)
    taken = snapshot(workspace)
    (aside,) = taken.set_aside
    assert (aside.kind, aside.paths, taken.left_out) == (kind, ("src/app.py",), ()) and aside.name.startswith(name)
    assert taken.tree == repo.tree(base)
    workspace.reset(base)
    git(workspace.path, "cherry-pick", "-n", aside.commit)
    assert snapshot(workspace).tree == repo.tree(change(repo, base, {"src/app.py": "x = 2\n"}))


@pytest.mark.parametrize(
    "commands",
    [
        f"{SIDE}; git merge side; echo other > src/app.py",
        f"{SIDE}; git merge --squash side; echo more >> src/app.py",
        f"{SIDE}; git branch -D side",
        f"{EDIT}; git stash; git stash apply; echo more >> src/app.py",
        f"{COMMIT}; git branch backup; echo other > src/app.py; git commit -qam again",
        f"git switch -q --detach; {COMMIT}; git switch -qc side; echo other > src/app.py; git commit --amend -qam b",
        "git worktree add ../../tree",
        "git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm a",
        "git clone -q . copy",
        "git init -q deps/x; cd deps/x; echo 1 > a; git add a; git commit -qm a",
    ],
)
def test_what_the_snapshot_holds_or_is_no_work_is_not_set_aside(workspace, commands):
    shell(workspace, commands)
    taken = snapshot(workspace)
    assert (taken.set_aside, taken.left_out) == ((), ())


@pytest.mark.parametrize("commands", [f"git switch -qc side; {COMMIT}", f"{EDIT}; git stash; git stash pop"])
def test_ordinary_use_of_git_costs_no_call(base, workspace, monkeypatch, commands):
    calls, start = [], Git.start
    monkeypatch.setattr(Git, "start", lambda self, *args: calls.append(args[0]) or start(self, *args))
    shell(workspace, commands)
    assert snapshot(workspace).set_aside == ()
    assert calls == ["ls-files", "update-index", "write-tree"]


def test_every_stash_is_kept_with_its_new_files_but_no_copies_or_droppings(root, repo, base, workspace):
    write(root, {".env": "KEY=1"})
    workspace.copy_in([".env"])
    shell(workspace, "rm README.md; git stash; mkdir node_modules; touch node_modules/a new.py; git stash --all")
    newer, older = snapshot(workspace).set_aside
    assert statuses(repo, base, newer.commit) == {"new.py": "added"}
    assert statuses(repo, base, older.commit) == {"README.md": "deleted"}


def test_a_nested_repositorys_history_and_branches_are_kept(root, repo, workspace):
    shell(
        workspace,
        """git init -q lib; cd lib; echo 1 > a; echo 1 > old; git add .; git commit -qm first; git rm -q old
        git commit -qm second; git switch -qc side; echo 2 > b; git add b; git commit -qm side; git switch -q main""",
    )
    taken = snapshot(workspace)
    history, side = taken.set_aside
    assert [(each.kind, each.name) for each in taken.set_aside] == [("nested", "lib")] * 2
    assert (history.paths, side.paths, repo.read(side.commit, "lib/b")) == (("lib/old",), ("lib/b",), b"2\n")
    assert git(root, "log", "--format=%s", f"{history.commit}^2").split() == ["second", "first"]
    assert "lib/a" in repo.files(taken.tree)


def test_the_size_limit_holds(root, repo, workspace):
    write(workspace.path, {"big": "x" * 5000, "small": "x"})
    blob = git(workspace.path, "hash-object", "big")
    git(workspace.path, "stash", "-u")
    taken = snapshot(workspace, limit=1000)
    assert (taken.set_aside[0].paths, taken.left_out) == (("small",), ("big",))
    assert not repo.git.succeeds("cat-file", "-e", blob)


def test_an_agent_with_hidden_paths_can_use_what_it_set_aside_and_sees_no_more(repo, base):
    whole = change(repo, base, {"held/test": "secret"})
    with Pools(repo).acquire("writer", ("/held/",)) as workspace:
        workspace.reset(seen := redact(repo, [whole], workspace.hides)[whole])
        shell(workspace, f"{EDIT}; mkdir held; echo mine > held/test; git stash -u")
        taken = workspace.snapshot(base=whole, limit_bytes=1000, whole=whole)
        (aside,) = taken.set_aside
        assert (aside.paths, taken.left_out) == (("src/app.py",), ("held/test",))
        workspace.reset(seen)
        workspace.lend([aside.commit, whole])
        git(workspace.path, "checkout", aside.commit, "--", "src/app.py")
        assert (workspace.path / "src/app.py").read_text() == "x = 2\n"
        objects = git(workspace.path, "cat-file", "--batch-all-objects", "--batch-check")
        assert git(repo.root, "rev-parse", f"{whole}:held/test") not in objects


def test_the_agents_git_can_neither_run_a_program_nor_reach_other_files(repo, workspace, tmp_path):
    other = make_repo(tmp_path / "other", {"secret": "1"})
    trap = script(tmp_path / "trap", f"touch {tmp_path}/ran")
    shell(workspace, f"{SIDE}; git config core.fsmonitor {trap}; git config diff.external {trap}")
    planted = {
        "objects/info/alternates": f"{other}/.git/objects\n",
        "refs/heads/stolen": git(other, "rev-parse", "HEAD"),
        "worktrees/w/gitdir": f"{other}/.git",
        "worktrees/w/HEAD": workspace.commit,
    }
    write(workspace.path / ".git", planted)
    taken = snapshot(workspace)
    assert ([each.paths for each in taken.set_aside], taken.left_out) == ([("src/app.py",)], ("stolen",))
    assert not (tmp_path / "ran").exists()
