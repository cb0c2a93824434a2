"""Real git that hangs is ended at its time limit, on a stop, and when its caller dies."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gatewright.deadline import Interrupted
from gatewright.errors import GatewrightError
from gatewright.repo import git, landing
from gatewright.repo.git import GitStuck, limit_git
from gatewright.repo.pool import Pools
from gatewright.repo.remote import Remote
from gatewright.repo.repository import Repository
from tests.repo.tools import change, script, start_engine
from tests.support.git import write
from tests.support.processes import alive, eventually
from tests.support.stuck_git import Hang

ADD = "repo.git.run('add', 'new.txt')"


@pytest.fixture
def repo(project):
    write(project.root, {"new.txt": "new\n"})
    return Repository.discover(project.root)


@pytest.fixture
def hang(project):
    yield (hang := Hang(project))
    hang.mend()


@pytest.fixture
def time_passes(monkeypatch):
    """Return a function that moves the clock of git's limits on, so that no test has to wait for a limit."""
    real, skipped = git.clock.now, []

    class Clock:
        now = staticmethod(lambda: real() + sum(skipped))

    monkeypatch.setattr(git, "clock", Clock)
    return skipped.append


def being_timed(monkeypatch):
    """Wait for a call in another thread to read the clock. On a busy machine, git can be stuck before it first has."""
    now, read = git.clock.now, threading.Event()
    monkeypatch.setattr(git.clock, "now", lambda: (now(), read.set())[0])
    read.wait()


def locks_in(repo):
    return [path.name for path in repo.git_dir.rglob("*.lock") if not path.is_relative_to(repo.state_dir)]


def test_the_time_limit_ends_git_and_its_filter_and_leaves_no_lock(repo, hang, time_passes, monkeypatch):
    hang.as_filter("clean", "new.txt")
    with ThreadPoolExecutor() as threads:
        call = threads.submit(repo.git.run, "add", "new.txt")
        processes = hang.reached()
        assert locks_in(repo) == ["index.lock"]
        being_timed(monkeypatch)
        time_passes(git.DEFAULT_SECONDS)
        with pytest.raises(GitStuck, match=r"git add in .* did not finish in 600 seconds.\nLook for a filter"):
            call.result()
    assert not alive(processes) and locks_in(repo) == []


def test_the_time_limit_ends_git_that_reads_a_named_pipe(repo):
    os.mkfifo(repo.root / ".gitignore")
    with limit_git(0.1), pytest.raises(GitStuck, match="named pipe"):
        repo.is_dirty()


def test_a_reset_does_not_wait_for_the_same_filter_twice(project, repo, hang, time_passes, monkeypatch):
    hang.as_filter("smudge", "value.txt")

    def reset():
        with limit_git(100), Pools(repo).acquire("check") as workspace:
            workspace.reset(project.base)

    with ThreadPoolExecutor() as threads:
        call = threads.submit(reset)
        hang.reached()
        being_timed(monkeypatch)
        time_passes(100)
        assert isinstance(call.exception(), GitStuck)
    assert len(hang.started) == 1


def test_a_stop_ends_a_filter_that_ignores_sigterm(repo, hang, monkeypatch):
    monkeypatch.setattr("gatewright.deadline.GRACE_SECONDS", 0.1)
    hang.as_filter("clean", "new.txt", before="trap '' TERM")
    with limit_git(should_stop=lambda: bool(hang.started), stop_at_once=True), pytest.raises(Interrupted):
        repo.git.run("add", "new.txt")
    eventually(lambda: not alive(hang.started))


def test_a_stop_spares_a_git_that_is_working(project, repo, hang, time_passes):
    """Each file's filter waits for the next check of the limits, and between two checks a long time passes."""
    names = [f"{n}.txt" for n in range(4)]
    write(repo.root, dict.fromkeys(names, "text\n"))
    hang.as_filter("clean", "*.txt", before='hold "$$"; exec cat')
    seen = []

    def should_stop():
        if seen:
            project.release(seen[-1])
        waiting = {path.stem for path in project.stage.glob("*.held")} - {*seen}
        seen.extend(waiting)
        time_passes(git.IDLE_SECONDS * 2 * len(waiting))
        return bool(waiting)

    with limit_git(should_stop=should_stop):
        repo.git.run("add", *names)
    assert len(seen) >= 4 and project.git("diff", "--cached", "--name-only").split() == names


def test_input_and_output_may_be_larger_than_a_pipe(repo):
    answer = repo.git.run("cat-file", "--batch-check=%(objecttype)", stdin=b"main\n" * 30_000).stdout
    assert answer == b"commit\n" * 30_000


def test_a_daemon_that_a_filter_leaves_behind_is_not_waited_for(project, repo):
    program = script(project.stage / "filter", f'{project.verbs}sh -c \'. "$0"\' "$STAGE/daemon" >&2 &\nexec cat')
    write(project.stage, {"daemon": f"{project.verbs}hold daemon"})
    project.git("config", "filter.daemon.clean", program)
    write(project.root, {".git/info/attributes": "new.txt filter=daemon\n"})
    try:
        repo.git.run("add", "new.txt")
        assert alive(project.held("daemon")) and project.show("new.txt", "") == "new"
    finally:
        project.release("daemon")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_git_and_its_filter_die_with_their_caller_and_leave_no_lock(repo, hang, number):
    hang.as_filter("clean", "new.txt")
    with start_engine(repo.root, ADD) as engine:
        hang.reached()
        processes = [child.pid for child in psutil.Process(engine.pid).children(recursive=True)]
        os.killpg(engine.pid, number)
    eventually(lambda: not alive(processes))
    assert locks_in(repo) == []


def test_a_watchdog_that_was_killed_is_replaced(repo, hang):
    hang.as_filter("clean", "new.txt")
    kill_watchdog = (
        "import os, psutil; (shell,) = psutil.Process().children(); shell.kill()\n"
        "os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)\n"
    )
    with start_engine(repo.root, kill_watchdog + ADD) as engine:
        processes = hang.reached()
        engine.kill()
    eventually(lambda: not alive(processes))


def test_a_signer_dies_with_the_engine_although_it_shares_the_engines_group(project, repo, hang):
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", hang.write())
    code = "from gatewright.repo.landing import seal; seal(repo, repo.tree('main'), repo.tip('main'), 'Sign')"
    with start_engine(repo.root, code) as engine:
        processes = hang.reached()
        engine.kill()
    eventually(lambda: not alive(processes))


def test_a_stop_ends_a_call_to_a_remote(project, repo, hang):
    project.git("remote", "add", "origin", repo.root)
    project.git("config", "remote.origin.uploadpack", hang.write())
    stop = threading.Event()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(Remote(repo, "origin", stop).tips, "*")
        processes = hang.reached()
        stop.set()
        assert type(call.exception()) is Interrupted
    assert not alive(processes)


def test_a_landing_whose_filter_hangs_ends_says_so_and_is_repaired_by_the_next(project, repo, hang):
    (repo.root / "new.txt").unlink()
    new = change(repo, project.base, {"a.txt": "a\n", "value.txt": "good\n"})
    hang.as_filter("smudge", "value.txt")
    with limit_git(2):  # The landing process has a clock of its own.
        move = landing.move_target(repo, "main", project.base, new)
    assert move.result == "blocked" and "did not finish in 2 seconds" in move.problem and "missing" in move.problem
    assert project.untouched and not alive(hang.started) and locks_in(repo) == []
    hang.mend()
    assert landing.move_target(repo, "main", project.base, new).result == "landed"
    assert (project.tip(), repo.is_dirty()) == (new, False)


def test_a_stopped_engine_leaves_a_landing_that_is_writing_files_to_finish(project, repo, hang, monkeypatch):
    monkeypatch.setattr(landing, "STOP_WAIT_SECONDS", 0)
    new = change(repo, project.base, {"value.txt": "good\n"})
    hang.as_filter("smudge", "value.txt")
    with limit_git(should_stop=(project.stage / "hang.held").exists), pytest.raises(GatewrightError, match="alone"):
        landing.move_target(repo, "main", project.base, new)
    hang.mend()
    assert landing.has_landed(repo, "main", new) and (repo.root / "value.txt").read_text() == "good\n"
    assert len(hang.started) == 1
