"""On a machine that has no sandbox to give. These need no bubblewrap."""

import shutil
import sys

import pytest

from gatewright import GatewrightError
from gatewright.process.sandbox.bubblewrap import unavailable
from tests.support.git import write
from tests.support.project import asked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they stand in for bubblewrap")
DENIED = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """All that is on PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("git", "sh", "cat", "grep", "sleep"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def install(folder, script):
    write(folder, {"bwrap": f"#!/bin/sh\n{script}\n"})
    (folder / "bwrap").chmod(0o755)


@pytest.mark.parametrize(("script", "says"), [(None, "apt install bubblewrap"), (DENIED, "uid map.*user namespaces")])
def test_auto_says_why_and_required_refuses(project, confine, programs, script, says):
    if script:
        install(programs, script)
    with pytest.raises(GatewrightError, match=f'(?s)"required".*{says}'):
        project.start()
    confine(sandbox="auto")
    run = project.run()
    (warning,) = [warning for warning in run.plan().warnings if "no sandbox" in warning]
    assert unavailable().remedy in warning and asked(run) == "gate"
    assert run.plan().sandbox.startswith("None.")
    confine(sandbox="off")
    assert not any("sandbox" in warning for warning in project.start(name="other").plan().warnings)


def test_required_holds_on_a_machine_that_has_lost_it(project, confine, programs):
    install(programs, "exit 0")
    run = project.start()
    (programs / "bwrap").unlink()
    assert "bubblewrap (bwrap) is not installed" in run.drive().questions[0].message
    assert project.calls == []


def test_one_in_the_checkout_is_never_run(project, confine, programs, monkeypatch):
    install(project.root / "bin", "exit 0")
    monkeypatch.setenv("PATH", f"{project.root}/bin:{programs}")
    with pytest.raises(GatewrightError, match="not installed"):
        project.start()


def test_other_systems_have_none(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "needs Linux" in unavailable().message


def test_the_demo_runs(project, programs, tmp_path):
    assert "no sandbox" in project.cli("demo", tmp_path / "demo").stdout
