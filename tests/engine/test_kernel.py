"""The kernel takes a graph to a landed commit with no feature loaded."""

import subprocess
import sys

KERNEL_ALONE = """
import sys, threading
from pathlib import Path

from gatewright.core import commands
from gatewright.core.landing import DirectLanding
from gatewright.core.state import State
from gatewright.engine.driver import Listener, drive
from gatewright.engine.executor import LocalExecutor
from gatewright.engine.group import RunGroup
from gatewright.engine.start import Starter, StartOptions
from gatewright.engine.store import RunStore
from gatewright.events.config import Limits

store = RunStore(Path.cwd(), lambda started: State(started, DirectLanding(started.spec)))
options = StartOptions(
    cwd=Path.cwd(), goal="Make the value good", name="fix", graph=None, slots={}, harness="scripted", test=None,
    limits=Limits(), allow=(), onto=None, land=None,
)
history = store.history(Starter(store).start(options))

def go_on():
    drive(RunGroup(store, history), LocalExecutor(), Listener(), threading.Event(), lambda: None)

go_on()
history.record(lambda state: commands.approve_or_reject(state, True, "me", note="", question_id=None, commit=None))
go_on()
print(*{name.split(".")[1] for name in sys.modules if name.startswith("gatewright.")})
"""
FEATURES = {"api", "assembly", "drawing", "forges", "judging", "notify", "programs", "trackers", "views", "workers"}


def test_the_kernel_alone_lands_a_commit(project):
    loaded = subprocess.check_output([sys.executable, "-c", KERNEL_ALONE], cwd=project.root, text=True).split()
    assert (project.calls, project.show("value.txt")) == (["builder", "critic"], "good")
    assert project.status().landed == project.tip()
    assert "engine" in loaded and FEATURES.isdisjoint(loaded)
