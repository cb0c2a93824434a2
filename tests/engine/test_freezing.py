"""An engine that is frozen counts nothing, so its agents must not go on spending."""

import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import eventually
from tests.support.project import FIX, approved, finished


def shells(engine):
    """Return the agent's, and the one that it detached."""
    found = []
    for each in psutil.Process(engine.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [each] * (each.name() == "sh" and each.environ().get("GATEWRIGHT_ROLE") == "builder")
    return found


def is_stopped(process):
    """A shell that was in the middle of `vfork` waits for its child instead."""
    with suppress(psutil.NoSuchProcess):
        return any(each.status() == psutil.STATUS_STOPPED for each in (process, *process.children()))


@pytest.mark.parametrize("sandbox", ["off", pytest.param("required", marks=pytest.mark.sandbox)])
def test_an_agent_and_what_it_detached_are_paused_and_go_on_afterwards(project, sandbox):
    project.configure(f'sandbox = "{sandbox}"\nwritable = ["{project.stage}"]')
    detached = """setsid sh -c 'touch "$0/detached"; while :; do sleep 0.1; done' "$STAGE" &"""
    project.script("builder", f"echo half > early.txt; usage 1\n{detached}\nhold work; usage 1; {FIX}")
    run = project.start()
    engine = project.spawn("resume", "fix")
    project.held("work")
    eventually((project.stage / "detached").exists)
    agent = shells(engine)
    assert len(agent) >= 2 and psutil.STATUS_STOPPED not in map(psutil.Process.status, agent)

    engine.send_signal(signal.SIGSTOP)
    eventually(lambda: all(map(is_stopped, filter(psutil.Process.is_running, agent))), seconds=5)
    project.release("work")
    engine.send_signal(signal.SIGCONT)

    finished(engine, 3)
    approved(run)
    assert (project.show("early.txt"), project.show("value.txt")) == ("half", "good")
    assert project.calls.count("builder") == 1 and project.status().spent.usd >= 2


def test_a_check_that_fails_after_a_pause_is_run_again_and_costs_no_round(project):
    once = 'grep -qx good value.txt || exit; [ -e "$STAGE/check.released" ] || { hold check; exit 1; }'
    project.test(once)
    run = project.start()
    engine = project.spawn("resume", "fix")
    check = psutil.Process(project.held("check")[0])

    engine.send_signal(signal.SIGSTOP)
    eventually(lambda: is_stopped(check))
    project.release("check")
    engine.send_signal(signal.SIGCONT)

    finished(engine, 3)
    approved(run)
    assert project.calls.count("builder") == 1 and project.show("value.txt") == "good"
