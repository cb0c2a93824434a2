"""The real `bd`, and the stand-in beside it, given the same work."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from gatewright.errors import GatewrightError
from gatewright.trackers.beads import FILE, BeadsDatabase, close, read_epic
from gatewright.trackers.beads_closings import closed_in
from gatewright.trackers.beads_issues import parse_issues
from tests.support.beads import StandInBd, epic, issue, jsonl
from tests.trackers.dolt import dolt_server

pytestmark = pytest.mark.beads

INSTALLED = Path(__file__).parents[2] / ".tools" / "beads" / "bin"
ISSUES = [
    epic("demo-e"),
    issue("demo-e.1", "demo-e", description="a < b, café", metadata={"gatewright": {"paths": ["src/"]}}),
    issue("demo-e.2", "demo-e", needs=["demo-e.1"]),
    issue("demo-e.2.1", "demo-e.2"),
    epic("demo-e.3", parent="demo-e"),
    issue("demo-e.3.1", "demo-e.3", needs=["demo-e.2"]),
    epic("demo-e.4", parent="demo-e", needs=["demo-e.3"]),
    issue("demo-e.4.1", "demo-e.4"),
    issue("demo-e.5", "demo-e", needs=["demo-e.4"]),
]
TASKS = ["demo-e.1", "demo-e.2.1", "demo-e.3.1", "demo-e.4.1", "demo-e.5"]


def run(root, *args):
    done = subprocess.run(["bd", *args], cwd=root, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done
    return done.stdout


def statuses(root):
    return {each.id: each.status for each in parse_issues(run(root, "export"), "export")}


@pytest.fixture
def real(root, monkeypatch):
    monkeypatch.setenv("PATH", f"{INSTALLED}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DOLT_DISABLE_EVENT_FLUSH", "1")
    with TemporaryDirectory() as folder, dolt_server(Path(folder)) as port:
        run(root, "init", "-p", "demo", "--server-port", str(port), "-q", "--skip-agents", "--skip-hooks")
        (root / FILE).write_text(jsonl(ISSUES))
        run(root, "import")
        (root / FILE).unlink()
        yield root


def work_through(root):
    """What is seen after each step of closing every task, twice, and reopening them."""
    seen = [read_epic(root, "demo-e")]
    for blocked_or_inexact in ("demo-e.3.1", "e.1", "demo-nope"):
        with pytest.raises(GatewrightError) as refusal:
            close(root, "demo-e", blocked_or_inexact, "Too soon")
        seen.append(refusal.value.message)
    tracker = BeadsDatabase(root, "demo-e")
    for step, names in ((tracker.close, [*TASKS, TASKS[0]]), (tracker.reopen, [*TASKS[::-1], TASKS[0]])):
        for name in names:
            step(name, "-a reason, with 'quotes'")
            seen.append((step.__name__, name, statuses(root)))
    return seen


def test_reading_closing_and_reopening_go_as_with_the_stand_in(real, tmp_path, monkeypatch):
    seen = work_through(real)
    source, backlog = seen[0]
    assert source.kind == "bd"
    assert [(task.id, task.needs) for task in backlog.tasks] == list(zip(TASKS, [(), *zip(TASKS)], strict=False))
    assert (backlog.tasks[0].paths, backlog.tasks[0].goal) == (("src/",), "Do demo-e.1\n\na < b, café")
    assert set(seen[3 + len(TASKS)][2].values()) == {"closed"}
    assert set(seen[-1][2].values()) == {"open"}
    monkeypatch.setenv("PATH", StandInBd(tmp_path / "bd", ISSUES).path)
    assert work_through(real) == seen


def test_bd_imports_a_line_that_was_closed_in_the_file(real):
    (real / FILE).write_bytes(closed_in(run(real, "export"), "demo-e", "demo-e.1", "Landed", 2_000_000_000))
    run(real, "import")
    assert [name for name, status in statuses(real).items() if status == "closed"] == ["demo-e.1"]
