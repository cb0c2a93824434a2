"""CPU, memory and disk are measured from real processes, and a program's limits on them hold."""

import sys

import pytest

from gatewright.assembly.states import open_store
from gatewright.process import run
from gatewright.process.run import run_command
from tests.support.processes import make_launch, make_sandbox
from tests.support.programs import OWN_FILE
from tests.support.project import asked

PYTHON = f"{sys.executable} -I -S -c"
BURN = "import time\nwhile time.process_time() < {}: pass"
FILL = "kept = b'x' * (80 << 20)"
WRITE = "import os; f = os.open('junk', os.O_CREAT | os.O_WRONLY); os.write(f, bytes(24 << 20)); os.unlink('junk')"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, disk traffic is not counted in bytes")


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(run, "INTERVAL", 0.1)


def measured(root, name):
    store = open_store(root)
    with store.history(name).reading() as state:
        return [step for step in state.ledger.steps.values() if step.resources.memory_mib]


@pytest.mark.parametrize(
    ("key", "limit", "hog"),
    [
        ("cpu_ms", 400, BURN.format(0.7)),
        ("memory_mib", 60, FILL),
        pytest.param("disk_mib", 16, WRITE, marks=on_linux),
    ],
    ids=["cpu", "memory", "disk"],
)
def test_a_hog_is_stopped_midway_and_goes_on_under_a_higher_limit(epic, quickly, key, limit, hog):
    epic.builds("a", f'echo kept > early.txt; {PYTHON} "{hog}\nimport signal; signal.pause()"', OWN_FILE)
    program = epic.run("a", limits={key: limit}, land=True)
    assert asked(program) == "budget" and f"{limit} " in program.status().questions[0].message
    program.resume(limits={key: 100 * limit})
    assert program.drive().state == "succeeded" and {"early.txt", "a.txt"} <= epic.files()


def test_every_step_that_runs_a_process_is_measured_and_only_in_a_program(epic):
    epic.configure(f'setup = """{PYTHON} "{FILL}" """')
    hook = epic.root / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    epic.run("a", land=True)
    steps = measured(epic.root, "p.a")
    assert {type(step.job).__name__ for step in steps} == {"RunAgent", "RunCheck"}
    assert steps[0].resources.memory_mib > 80 and measured(epic.root, "p")
    assert epic.project.run().status().spent.dispatches and not measured(epic.root, "fix")


@on_linux
@pytest.mark.parametrize("confined", [False, pytest.param(True, marks=pytest.mark.sandbox)], ids=["open", "sandbox"])
@pytest.mark.parametrize("live", [False, True], ids=["at the end", "live"])
def test_orphans_and_killed_processes_count_and_commands_add_up(tmp_path, monkeypatch, confined, live):
    monkeypatch.setattr(run, "INTERVAL", 0.05 if live else 60)
    sandbox = make_sandbox(tmp_path) if confined else None
    totals = []

    def record(total):
        totals.append(total)
        if total.cpu_ms >= 300 and total.memory_mib >= 80 and total.disk_mib >= 24:
            launch.stop.set()

    launch = make_launch(tmp_path, sandbox=sandbox, gauge=run.Gauge(record))
    run_command(f'{PYTHON} "{BURN.format(0.1)}"', launch)
    # A sample late in the write leaves too little of it to be worth a record, so something else must grow after it.
    news = f"more = b'x' * ({run.LEAST.memory_mib + 2} << 20)" if live else ""
    orphan = f"{BURN.format(0.2)}\n{FILL}\n{WRITE}\n{news}\nopen('ready', 'w'); import signal; signal.pause()"
    wait = "sleep 60" if live else "until [ -e ready ]; do sleep 0.05; done"
    assert run_command(f'(setsid {PYTHON} "{orphan}" &); {wait}', launch).ending == ("stopped" if live else "exited")
    first, last = totals[0], totals[-1]
    assert 100 <= first.cpu_ms < 200 and 300 <= last.cpu_ms < 900
    assert 80 <= last.memory_mib < 120 and 24 <= last.disk_mib < 40 and len(totals) <= (6 if live else 2)
