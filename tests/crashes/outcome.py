"""What has to be true of a run that has landed, whatever happened to it on the way."""

from contextlib import suppress
from pathlib import Path

import psutil

from gatewright.assembly.states import open_store
from gatewright.core.decide import replay
from gatewright.locks import try_lock
from tests.support.processes import eventually


def events_of(project):
    return [entry.event for entry in open_store(project.root).history("fix").entries()]


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found


def assert_stopped_for_space(code, output, disk):
    assert code == 1 and "Traceback" not in output, f"exit {code}\n{output}"
    complaints = [line for line in output.splitlines() if line.startswith("gatewright: ")]
    assert len(complaints) == 1 and f"There is no room on the disk at {disk}" in complaints[0], output


def assert_landed_cleanly(project):
    status, store = project.status(), open_store(project.root)
    assert (status.state, status.landed) == ("succeeded", project.tip())
    assert project.git("log", "--format=%(trailers:key=Gatewright-Run,valueonly)").split() == ["fix"]
    assert project.git("reflog", "--format=%gs", "main").count("gatewright") == 1
    assert project.git("status", "--porcelain", "--branch", "--ignored") == "## main"
    assert project.git("fsck", "--strict", "--no-dangling") == ""
    assert replay(events_of(project), store.new_state).differences == []
    with store.history("fix").reading() as state:
        assert not state.ledger.running

    eventually(lambda: not processes_in(project.root) and not processes_in(store.pools.root))
    assert store.pools.claims() == []
    git_dir, state_dir = store.repo.git_dir, store.repo.state_dir
    assert [path for path in git_dir.rglob("*.lock") if not path.is_relative_to(state_dir)] == []
    assert [*git_dir.glob("gatewright-*"), *state_dir.glob("landing/*.json")] == []
    for path in [*state_dir.rglob("*.lock"), *state_dir.glob("locks/*"), *store.pools.root.glob("*/*.lock")]:
        lock = try_lock(path)
        assert lock, f"{path} is still held"
        lock.close()
