import hashlib
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.errors import GatewrightError
from gatewright.repo.pool import APART, Pools
from gatewright.repo.repository import Repository
from tests.repo.tools import files_in, snapshot, start_engine, statuses
from tests.support.git import make_repo, write
from tests.support.processes import alive, eventually


def first_path(root):
    with Pools(Repository.discover(root)).acquire("writer") as workspace:
        return workspace.path


def test_the_root_follows_the_environment(repo, home, tmp_path, monkeypatch):
    assert Pools(repo).root == home / ".local/state/gatewright"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert Pools(repo).root == tmp_path / "state/gatewright"
    monkeypatch.setenv("GATEWRIGHT_HOME", str(tmp_path / "pools"))
    assert Pools(repo).root == tmp_path / "pools"


def test_looking_creates_nothing(repo):
    pools = Pools(repo)
    assert (pools.claims(), pools.claimed("fix/1"), pools.remove_idle()) == ([], None, 0)
    assert not pools.root.exists() and not repo.state_dir.exists()


def test_a_root_inside_the_checkout_must_be_ignored(root, repo, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(root / "pools"))
    with pytest.raises(GatewrightError, match="not ignored"):
        Pools(repo)
    monkeypatch.setenv("GATEWRIGHT_HOME", str(root / "deps"))
    assert first_path(root).is_relative_to(root / "deps")


def test_a_copied_or_remade_repository_has_a_pool_of_its_own(root, tmp_path):
    original = first_path(root)
    assert first_path(root) == original
    assert first_path(shutil.copytree(root, tmp_path / "copy")) != original
    shutil.rmtree(root)
    assert first_path(make_repo(root, {"a": ""})) != original


def test_a_moved_repository_keeps_its_pool_and_a_copy_at_its_old_path_does_not_get_it(root, tmp_path):
    original = first_path(root)
    moved = root.rename(tmp_path / "moved")
    assert first_path(moved) == original
    assert first_path(shutil.copytree(moved, root)) != original
    assert first_path(moved) == original


def test_a_pool_that_an_earlier_version_made_is_found(repo):
    write(repo.state_dir, {"pool-token": "token"})
    key = hashlib.sha256(bytes(repo.common_dir) + b"token").hexdigest()[:12]
    write(Pools(repo).root, {f"{key}/writer-0/claim": "fix/1"})
    assert Pools(repo).claims() == ["fix/1"]
    assert first_path(repo.root).parent == Pools(repo).root / key / "writer-1"


def test_threads_get_the_lowest_free_slots(repo, base):
    def acquire(_):
        workspace = Pools(repo).acquire("check")
        workspace.reset(base)
        return workspace

    with ThreadPoolExecutor(6) as threads:
        held = sorted(threads.map(acquire, range(6)), key=lambda workspace: workspace.slot)
    assert [workspace.slot for workspace in held] == list(range(6))
    for workspace in held:
        with workspace:
            assert files_in(workspace.path) == files_in(repo.root)
    with Pools(repo).acquire("check") as check, Pools(repo).acquire("critic") as critic:
        assert (check.slot, critic.slot) == (0, 0) and check.path != critic.path


def test_only_idle_workspaces_are_removed(repo, workspace):
    pools = Pools(repo)
    with pools.acquire("writer") as claimed, pools.acquire("writer") as idle:
        claimed.claim("fix/7")
    assert pools.remove_idle() == 1
    assert [each.path.exists() for each in (workspace, claimed, idle)] == [True, True, False]
    with pools.acquire("writer") as other:
        assert other.slot == 2
    with pools.claimed("fix/7") as found:
        found.release_claim()
    assert (pools.claims(), pools.remove_idle()) == ([], 2)


def test_stand_in_caches_go_with_the_last_workspace(repo):
    pools = Pools(repo)
    with pools.acquire("check") as busy:
        (cache := busy.folder.parent / APART / "caches").mkdir(parents=True)
        assert pools.remove_idle() == 0 and cache.exists()
    assert pools.remove_idle() == 1 and not cache.parent.exists()


def test_edits_survive_a_kill_in_the_middle_of_a_snapshot(root, repo, base, hold):
    hold.arm(root, "b.txt", "clean")
    with Pools(repo).acquire("writer") as workspace:
        workspace.reset(base)
        workspace.claim("fix/7")
        write(workspace.path, {"a.txt": "1", "b.txt": "2", ".git/index.lock": ""})
    code = "from gatewright.repo.pool import Pools; w = Pools(repo).claimed('fix/7')\n"
    with start_engine(root, code + "w.snapshot(base=w.commit, limit_bytes=99)") as engine:
        filter_ = hold.reached()
        git = next(parent for parent in filter_.parents() if parent.name() == "git")
        engine.send_signal(signal.SIGSTOP)  # It dies last, or its watchdog might end git more gently first.
        for process in (git, filter_, engine):
            process.kill()
    assert Pools(repo).claims() == ["fix/7"]
    with Pools(repo).claimed("fix/7") as workspace:
        assert not (workspace.path / ".git/index.lock").exists()
        assert statuses(repo, base, snapshot(workspace).tree) == {"a.txt": "added", "b.txt": "added"}


def test_a_workspace_stays_taken_until_a_killed_engines_git_is_gone(root, repo, base, hold):
    hold.arm(root, "README.md", "smudge")
    code = f"from gatewright.repo.pool import Pools; Pools(repo).acquire('writer').reset('{base}')"
    with start_engine(root, code) as engine:
        filter_ = hold.reached()
        git = next(parent for parent in filter_.parents() if parent.name() == "git")
        (watchdog,) = set(git.parent().children()) - {git}
        watchdog.suspend()
        engine.kill()
    with Pools(repo).acquire("writer") as workspace:
        watchdog.resume()
        assert workspace.slot == 1
    eventually(lambda: not alive([git.pid, filter_.pid]))


@pytest.mark.parametrize("part", ["state.json", "git/index", "git/config", "git", "files", "out"])
def test_a_damaged_workspace_is_repaired(repo, base, workspace, part):
    with workspace:
        damaged = workspace.folder / part
        shutil.rmtree(damaged, ignore_errors=True)
        damaged.write_text("[rubbish")
    with Pools(repo).acquire("writer") as again:
        again.reset(base)
        assert (again.slot, files_in(again.path), again.changed()) == (0, files_in(repo.root), [])
        assert again.out.is_dir()
