from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.crashes.outcome", "tests.crashes.sweep")

from tests.crashes.launcher import Launcher  # noqa: E402
from tests.crashes.sweep import Sweep  # noqa: E402


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(tmp_path / "live/workspaces"))
    with closing(Launcher()) as launcher:
        yield Sweep(tmp_path, launcher)
