"""--model and --effort choose for the agents that edit files."""

import pytest

from gatewright import GatewrightError
from tests.support.project import REWORK

TELL = 'echo "$GATEWRIGHT_NODE $GATEWRIGHT_MODEL $GATEWRIGHT_EFFORT" >> "$STAGE/told"'


def test_they_reach_only_writers_and_outlast_a_reload(project):
    project.script("builder", f"{TELL}; {REWORK}")
    project.script("critic", f"{TELL}; verdict pass")
    tables = '[nodes.builder]\nmodel = "small"\neffort = "low"\n[roles.critic]\nmodel = "{}"\neffort = "medium"'
    project.configure(tables=tables.format("old"))
    assert "big, max effort" in project.cli("run", "fix", "--model", "big", "--effort", "max", code=3).stdout
    project.configure(tables=tables.format("new"))
    project.cli("resume", "fix", "--reload", "--no-resume")
    project.cli("reject", "fix", "-m", "Again", code=3)
    told = (project.stage / "told").read_text().splitlines()
    assert told == ["builder big max", "critic old medium", "builder big max", "critic new medium"]


def test_bad_values_are_refused(project):
    with pytest.raises(GatewrightError, match="low, medium, high, max"):
        project.start(effort="huge")
    with pytest.raises(GatewrightError, match="names no model"):
        project.start(model=" ")
