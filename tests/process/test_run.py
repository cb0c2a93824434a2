import os
import signal
import socket
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from gatewright.locks import try_lock
from gatewright.process import supervisor
from gatewright.process.run import Exit, run_command
from gatewright.process.tree import Tree
from tests.support.processes import alive, eventually, make_launch, written_pids

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the supervisor is not a subreaper")

# Four processes that ignore SIGTERM: a child, an orphan under nohup, an orphan in its own session, and the command.
FAMILY = """
trap '' TERM
stay='echo $$ >> pids; exec sleep 600'
sh -c "$stay" &
(nohup sh -c "$stay" >/dev/null 2>&1 &)
(setsid sh -c "$stay" &)
echo $$ >> pids
until [ "$(wc -l < pids)" -eq 4 ]; do sleep 0.01; done
echo $PPID > supervisor
"""
ENGINE = """
import os, sys, threading
from pathlib import Path
from gatewright.process.run import Launch, run_command
from gatewright.process.tree import Tree
from gatewright.locks import try_lock
lock = try_lock(Path("lock"))
run_command(sys.argv[1], Launch(Path.cwd(), {"PATH": os.defpath}, Path("log"), 60, threading.Event(), (lock.fileno(),)))
"""


@pytest.fixture
def launch(tmp_path):
    return make_launch(tmp_path)


def test_a_command_gives_its_code_and_output_and_adds_to_the_log(launch):
    launch.log.write_text("earlier\n")
    done = run_command(r"cat; printf 'out \377\n'; echo err >&2; exit 3", launch)
    assert done == Exit(3, "exited", "out �\n", "out �\nerr\n")
    assert launch.log.read_text() == "earlier\nout �\nerr\n"


def test_a_list_runs_without_a_shell_in_the_given_place_and_environment(launch):
    assert run_command(["echo", "$HOME"], launch).stdout == "$HOME\n"
    assert run_command(["pwd"], launch).stdout == f"{launch.cwd}\n"
    assert {line.partition("=")[0] for line in run_command(["env"], launch).stdout.split()} == {
        "PATH",
        "GATEWRIGHT_TREE",
    }


def test_a_command_that_signals_its_own_group_gives_a_negative_code(launch):
    assert run_command("kill -TERM 0", launch) == Exit(-signal.SIGTERM, "exited", "", "")


@pytest.mark.parametrize(
    ("command", "code"), [(["nothing"], None), (["./plain"], None), ("nothing", 127), ("./plain", 126), ("a\0", None)]
)
def test_a_command_that_cannot_start_says_why(launch, command, code):
    (launch.cwd / "plain").touch()
    done = run_command(command, launch)
    assert (done.code, done.ending) == (code, "unstartable")
    assert any(word in done.output for word in ("nothing", "plain", "null"))


def test_a_missing_directory_is_unstartable(launch):
    launch.cwd.rmdir()
    assert run_command("true", launch).ending == "unstartable"


def test_a_time_limit_ends_a_command_even_if_it_never_pauses(tmp_path):
    done = run_command("yes", make_launch(tmp_path, timeout=0.3))
    assert (done.code, done.ending) == (None, "timed-out")


def test_nothing_starts_after_a_stop(launch):
    launch.stop.set()
    assert run_command("touch ran", launch).ending == "stopped"
    assert not (launch.cwd / "ran").exists()


def test_the_log_can_be_followed(launch):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_command, "printf early; sleep 600", launch)
        eventually(lambda: launch.log.exists() and launch.log.read_text() == "early")
        launch.stop.set()
    assert running.result() == Exit(None, "stopped", "early", "early")


@pytest.mark.parametrize(
    "sign", ["not ok 7 adds", "--- FAIL: TestAdd", "E   assert 1 == 2", "  ● adds", "TypeError: x"]
)
def test_failures_in_the_middle_of_long_output_are_kept(launch, sign):
    done = run_command(f"seq 5000; echo '{sign}'; echo '  expected: 2'; seq 5000; echo last", launch)
    assert f"{sign}\n  expected: 2\n" in done.output
    assert done.output.endswith("last\n") and len(done.output) < 7_000


def test_paths_in_the_workspace_are_given_as_relative(launch):
    assert run_command(["echo", f"at {launch.cwd}/src/a.js:3"], launch).output == "at src/a.js:3\n"


def test_a_flood_keeps_its_head_and_tail_in_flat_memory(launch):
    tracemalloc.start()
    done = run_command("echo first; head -c 100000000 /dev/zero; echo last", launch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
    for text, size in ((done.output, 6_000), (done.stdout, 1_000_000), (launch.log.read_text(), 5_000_000)):
        assert text.startswith("first\n") and text.endswith("last\n")
        assert f"[... {100_000_011 - size:,} bytes left out ...]" in text
        assert len(text) < size + 50


@linux_only
def test_an_exit_ends_the_children_that_still_hold_its_pipes(launch):
    assert run_command(FAMILY, launch).code == 0
    assert not alive(written_pids(launch.cwd / "pids", 4))


@linux_only
def test_a_stop_ends_the_whole_tree(launch):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_command, FAMILY + "sleep 600", launch)
        pids = written_pids(launch.cwd / "pids", 4)
        launch.stop.set()
    assert running.result().ending == "stopped"
    assert not alive(pids)


@linux_only
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_the_engines_death_ends_the_tree_before_its_locks_are_free(tmp_path, kill):
    argv = [sys.executable, "-c", ENGINE, FAMILY + "sleep 600"]
    with subprocess.Popen(argv, cwd=tmp_path, start_new_session=True) as engine:
        [parent] = written_pids(tmp_path / "supervisor")
        os.kill(parent, signal.SIGSTOP)
        kill(engine.pid, signal.SIGKILL)
    held = try_lock(tmp_path / "lock") is None
    os.kill(parent, signal.SIGCONT)
    eventually(lambda: try_lock(tmp_path / "lock")).close()
    assert held
    assert not alive(written_pids(tmp_path / "pids", 4))


@linux_only
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_supervisors_death_ends_the_tree(launch, number):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_command, FAMILY + "sleep 600", launch)
        os.kill(*written_pids(launch.cwd / "supervisor"), number)
    assert (running.result().code, running.result().ending) == (-signal.SIGKILL, "exited")
    eventually(lambda: not alive(written_pids(launch.cwd / "pids", 4)))


def test_commands_in_other_threads_share_no_descriptors_and_no_fate(tmp_path):
    with try_lock(tmp_path / "lock") as lock, ThreadPoolExecutor(4) as pool:
        launches = [make_launch(tmp_path, hold=(lock.fileno(),)) for _ in range(4)]
        command = "echo $$ >> pids; exec sleep 600"
        runs = [pool.submit(run_command, command, launch) for launch in launches]
        try:
            pids = written_pids(launches[0].cwd / "pids", 4)
            eventually(lambda: [psutil.Process(pid).num_fds() for pid in pids] == [3] * 4)
            launches[0].stop.set()
            assert runs[0].result().ending == "stopped"
            assert len(alive(pids)) == 3
        finally:
            for launch in launches:
                launch.stop.set()


@pytest.mark.timeout(20)
def test_an_exit_that_comes_just_after_an_orphans_is_not_missed(monkeypatch):
    """The gap is microseconds wide, so the kernel's part is played: the command exits as the orphan is reaped."""
    command, reaped = 7, iter([(8, 0), (0, 0), (7, 0)])
    (engine, supervisors_end), (signals, wakeup) = socket.socketpair(), socket.socketpair()

    def waitpid(*_):
        wakeup.send(bytes([signal.SIGCHLD]))
        return next(reaped)

    with engine, supervisors_end, signals, wakeup, monkeypatch.context() as patch:
        wakeup.send(bytes([signal.SIGCHLD]))
        patch.setattr(supervisor.posix, "waitpid", waitpid)
        supervisor.watch(command, supervisors_end.fileno(), signals.fileno(), None)
        assert engine.recv(100) == b"exited 0\n"


def test_no_descriptor_is_left_open(launch):
    before = psutil.Process().num_fds()
    run_command("true", launch)
    run_command(["nothing"], launch)
    assert psutil.Process().num_fds() == before


@linux_only
def test_a_command_starts_with_no_signal_ignored_or_blocked(launch):
    handler = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
    try:
        done = run_command(["grep", "-E", "SigIgn|SigBlk", "/proc/self/status"], launch)
    finally:
        signal.signal(signal.SIGQUIT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    # The C library keeps two signals to itself, and leaves them ignored in whatever `make` spawns.
    settable = sum(1 << (number - 1) for number in signal.valid_signals())
    assert [int(line.split()[1], 16) & settable for line in done.stdout.splitlines()] == [0, 0]


@pytest.mark.skipif(not os.access("/bin/ps", os.X_OK), reason="needs ps")
def test_parents_can_be_found_without_proc():
    assert (os.getpid(), os.getppid()) in supervisor.parents_from_ps()


@linux_only
def test_the_fork_servers_death_ends_its_trees_and_the_next_command_gets_another(launch):
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(run_command, FAMILY + "sleep 600", launch)
        (parent,) = written_pids(launch.cwd / "supervisor")
        fork_server = psutil.Process(parent).parent()
        assert fork_server.ppid() == os.getpid()
        fork_server.kill()
    assert result.result().code == -signal.SIGKILL
    assert not alive(written_pids(launch.cwd / "pids"))
    assert run_command("echo again", launch).stdout == "again\n"


def test_an_interrupted_request_does_not_give_the_next_tree_its_supervisors_id(launch, monkeypatch):
    send_fds = socket.send_fds

    def interrupted(*arguments):
        send_fds(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(socket, "send_fds", interrupted)
        run_command("true", launch)
    with closing(Tree(())) as tree:
        tree.start(["/bin/sh", "-c", "echo $PPID > supervisor"], launch.cwd, {}, None)
        assert written_pids(launch.cwd / "supervisor") == [tree._pid]
        tree.end()
