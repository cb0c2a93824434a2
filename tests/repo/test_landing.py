import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.repo.git import GitError
from gatewright.repo.landing import has_landed, move_target, seal
from gatewright.repo.landing_intent import Move
from tests.repo.tools import change, files_in, script, start_engine
from tests.support.git import commit, git, write

CHANGE = {"README.md": "landed\n", "deps/new.txt": "new\n", "src/app.py": None, "z.txt": "last\n"}
LANDED = {".gitignore": "*.log\ndeps/\n", "README.md": "landed\n", "deps/new.txt": "new\n", "z.txt": "last\n"}


@pytest.fixture
def new(repo, base):
    return change(repo, base, CHANGE)


def git_locks(root):
    return sorted(path.name for path in (root / ".git").rglob("*.lock") if path.parent.name != "landing")


def everything(root):
    return files_in(root), git(root, "ls-files", "--stage", "-v"), git(root, "for-each-ref"), git_locks(root)


def assert_blocked(repo, old, new, cause):
    before = everything(repo.root)
    move = move_target(repo, "main", old, new)
    assert move.result == "blocked" and cause in move.problem
    assert not has_landed(repo, "main", new)
    assert everything(repo.root) == before


def test_a_sealed_commit_is_the_users(root, repo, base):
    sealed = seal(repo, repo.tree(base), base, "Fix é\n\n# Why\n\nGatewright-Run: fix")
    shown = git(root, "log", "-1", "--format=%an %ce %P%n%B", sealed)
    assert shown == f"Test User test@example.com {base}\nFix é\n\n# Why\n\nGatewright-Run: fix"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_sealed_commit_is_signed_or_not_made(root, repo, base, tmp_path):
    for key, value in {"commit.gpgsign": "yes", "gpg.format": "ssh", "user.signingKey": tmp_path / "key"}.items():
        git(root, "config", key, value)
    with pytest.raises(GitError):
        seal(repo, repo.tree(base), base, "Fix")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    assert "BEGIN SSH SIGNATURE" in git(root, "cat-file", "commit", seal(repo, repo.tree(base), base, "Fix"))


def test_landing_keeps_unrelated_changes_and_runs_no_hooks(root, repo, base, new):
    write(root, {"staged": "1"})
    git(root, "add", "staged")
    mine = {"staged": "2", ".gitignore": "*.log\ndeps/\n#", "src/untracked": "3", "deps/ignored": "4"}
    write(root, mine)
    os.utime(root / "README.md", (1, 1))
    script(root / ".git/hooks/reference-transaction", "exit 1")
    assert not has_landed(repo, "main", new)
    assert move_target(repo, "main", base, new) == Move("landed")
    assert (repo.tip("main"), files_in(root), git_locks(root)) == (new, LANDED | mine, [])
    assert git(root, "status", "-s").splitlines() == ["M .gitignore", "AM staged", "?? src/"]


def test_a_commit_lands_at_most_once(root, repo, base, new):
    move_target(repo, "main", base, new)
    later = commit(root, {"later": ""})
    assert move_target(repo, "main", base, new) == Move("landed")
    assert has_landed(repo, "main", new) and repo.tip("main") == later


def test_of_racing_landings_one_wins(root, repo, base):
    rivals = [change(repo, base, {"winner": str(n)}) for n in range(3)]
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda rival: move_target(repo, "main", base, rival).result, rivals))
    assert sorted(results) == ["landed", "moved", "moved"]
    assert ((root / "winner").read_text(), repo.is_dirty()) == (str(results.index("landed")), False)


def test_a_rewound_target_has_moved(root, repo, base):
    old = commit(root, {"dropped": ""})
    git(root, "reset", "--hard", base)
    assert move_target(repo, "main", old, change(repo, old, CHANGE)) == Move("moved")
    assert repo.tip("main") == base


def test_the_target_moves_and_not_the_branch_that_the_user_switched_to(root, repo, base, new):
    git(root, "switch", "-c", "side")
    before = files_in(root)
    assert move_target(repo, "main", base, new) == Move("landed")
    assert (repo.tip("main"), repo.tip("side"), files_in(root)) == (new, base, before)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_target_in_another_worktree(root, repo, base, new, tmp_path, deleted):
    git(root, "worktree", "add", "-b", "side", tmp_path / "side")
    if deleted:
        shutil.rmtree(tmp_path / "side")
    assert move_target(repo, "side", base, new) == Move("landed")
    assert deleted or (files_in(tmp_path / "side"), git(tmp_path / "side", "status", "-s")) == (LANDED, "")


def test_files_and_folders_swap(root, repo, base):
    swapped = change(repo, base, {"src/app.py": None, "src": "1", "README.md": None, "README.md/a": "2"})
    write(root, {"src/debug.log": "mine"})
    assert_blocked(repo, base, swapped, "src/debug.log")
    (root / "src/debug.log").unlink()
    assert move_target(repo, "main", base, swapped) == Move("landed")
    assert not repo.is_dirty()


@pytest.mark.parametrize("path", ["README.md", "src/app.py", "z.txt", "z.txt/a.log", "deps/new.txt", "deps"])
def test_a_file_of_the_users_blocks(root, repo, base, new, path):
    git(root, "config", "merge.autoStash", "true")
    write(root, {path: "mine"})
    assert_blocked(repo, base, new, path)


def test_a_change_that_is_only_in_the_index_blocks(root, repo, base, new):
    write(root, {"README.md": "staged"})
    git(root, "add", "README.md")
    write(root, {"README.md": "hello\n"})
    assert_blocked(repo, base, new, "README.md")


def test_a_deletion_blocks(root, repo, base, new):
    (root / "README.md").unlink()
    assert_blocked(repo, base, new, "README.md")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_blocks(root, repo, base, new, flag):
    git(root, "update-index", flag, "README.md")
    write(root, {"README.md": "mine"})
    assert_blocked(repo, base, new, "README.md")


@pytest.mark.parametrize("command", ["rebase side", "rebase --apply side", "merge side", "bisect start main main~2"])
def test_an_operation_in_progress_blocks(root, repo, command):
    git(root, "switch", "-c", "side")
    commit(root, {"clash": "side"})
    git(root, "switch", "main")
    commit(root, {"clash": "1"})
    old = commit(root, {"clash": "2"})
    git(root, *command.split(), check=False)
    assert_blocked(repo, old, change(repo, old, CHANGE), f"{command.split()[0]} is in progress")


def test_a_deleted_branch_blocks(root, repo, base, new):
    git(root, "branch", "-m", "renamed")
    assert_blocked(repo, base, new, "no longer exists")


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_anothers_lock_blocks_and_stays(root, repo, base, new, lock):
    write(root / ".git", {lock: ""})
    assert_blocked(repo, base, new, lock)


def test_a_checkout_that_fails_midway_is_undone(root, repo, base, new):
    git(root, "config", "filter.broken.smudge", "false")
    git(root, "config", "filter.broken.required", "true")
    write(root / ".git", {"info/attributes": "z.txt filter=broken"})
    assert_blocked(repo, base, new, "z.txt")
    assert not (root / "deps").exists()


@pytest.fixture
def midway(root, base, new, hold):
    """An engine whose landing has written every file but the last, and the processes below it, innermost first."""
    hold.arm(root, "z.txt", "smudge")
    code = f"from gatewright.repo.landing import move_target; move_target(repo, 'main', '{base}', '{new}')"
    with start_engine(root, code) as engine:
        held = hold.reached()
        chain = [held, *held.parents()]
        yield engine, chain[: [process.pid for process in chain].index(engine.pid)]


@pytest.fixture
def killed(root, midway):
    """The landing died with everything that it had started, as in a crash."""
    engine, chain = midway
    mover = chain[-1]
    processes = [mover, *mover.children(recursive=True)]
    for process in processes:
        process.suspend()
    engine.kill()
    engine.wait()
    for process in reversed(processes):
        process.kill()
    assert git_locks(root) == ["HEAD.lock", "gatewright-index.lock", "index.lock", "main.lock"]
    assert (root / "README.md").read_text() == "landed\n"


def assert_landed(repo, new):
    assert (repo.tip("main"), files_in(repo.root), repo.is_dirty(), git_locks(repo.root)) == (new, LANDED, False, [])


@pytest.mark.parametrize("signal_", [signal.SIGKILL, signal.SIGINT])
def test_a_landing_outlives_the_engine_and_is_waited_for(repo, new, midway, hold, signal_):
    engine, _ = midway
    os.killpg(engine.pid, signal_)
    engine.wait()
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(has_landed, repo, "main", new)
        hold.release()
        assert answer.result()
    assert_landed(repo, new)


def test_an_engine_that_survives_its_mover_finishes_the_landing(repo, new, midway):
    engine, chain = midway
    chain[-1].kill()
    assert engine.wait() == 0
    assert_landed(repo, new)


def test_killing_git_alone_changes_nothing(root, repo, base, midway, hold):
    engine, chain = midway
    next(process for process in chain if process.name() == "git").kill()
    hold.release()
    assert engine.wait() == 0
    assert (repo.tip("main"), repo.is_dirty(), git_locks(root)) == (base, False, [])


def test_asking_finishes_a_killed_landing(repo, new, killed):
    assert has_landed(repo, "main", new)
    assert_landed(repo, new)


def test_another_landing_undoes_a_killed_one(root, repo, base, new, killed):
    other = change(repo, base, {"other": ""})
    assert not has_landed(repo, "main", other)
    assert move_target(repo, "main", base, other) == Move("landed")
    assert (sorted(files_in(root)), repo.is_dirty()) == (repo.files(other), False)
    assert not has_landed(repo, "main", new)


def test_an_edit_made_after_the_kill_is_kept(root, repo, base, new, killed):
    write(root, {"README.md": "mine"})
    move = move_target(repo, "main", base, new)
    assert move.result == "blocked" and "README.md" in move.problem
    assert ((root / "README.md").read_text(), repo.tip("main"), git_locks(root)) == ("mine", base, [])
    git(root, "restore", "README.md")
    assert move_target(repo, "main", base, new) == Move("landed")
    assert_landed(repo, new)


def test_a_kill_between_the_index_and_the_branch(root, repo, new, killed):
    (root / ".git/index.lock").unlink()
    git(root, "read-tree", "--reset", "-u", new)
    assert has_landed(repo, "main", new)
    assert_landed(repo, new)


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_lock_taken_by_another_after_the_kill_stays(root, repo, base, new, killed, lock):
    write(root / ".git", {"theirs": ""})
    (root / ".git/theirs").replace(root / ".git" / lock)
    assert lock in move_target(repo, "main", base, new).problem
    (root / ".git" / lock).unlink()
    assert move_target(repo, "main", base, new) == Move("landed")
    assert_landed(repo, new)
