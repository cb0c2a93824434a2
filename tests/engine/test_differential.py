"""Over generated projects, runs, rounds, cancels and kills, each check's result is that of a fresh clone."""

import pytest
from hypothesis import given
from msgspec.structs import replace

from gatewright.engine import fresh_clone, warm_workspace
from tests.support.differential import IGNORED, Shell, compare, histories, seeded


@seeded(6)
@given(ignored=IGNORED, history=histories())
def test_checks_agree_with_a_fresh_clone(tmp_path, ignored, history):
    compare(Shell(), tmp_path, ignored, history)


def test_checks_in_warm_workspaces_are_caught(tmp_path, monkeypatch):
    def stay_warm(order, workspace, commit, head, branches):
        """Keep ignored files, and run `setup` only when a manifest has changed, as for an agent."""
        warm_workspace.prepare(order, workspace, replace(order.candidate, commit=commit))

    @seeded(20)
    @given(ignored=IGNORED, history=histories(mishaps=[None]))
    def checks_agree(ignored, history):
        compare(Shell(), tmp_path, ignored, history)

    monkeypatch.setattr(fresh_clone, "ready", stay_warm)
    with pytest.raises(AssertionError, match="a fresh clone disagrees"):
        checks_agree()
