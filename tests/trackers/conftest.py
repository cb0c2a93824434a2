import pytest

from tests.support.beads import StandInBd
from tests.support.git import make_repo


@pytest.fixture
def root(tmp_path):
    return make_repo(tmp_path / "repo", {"README": "text\n"})


@pytest.fixture
def bd(tmp_path, monkeypatch):
    stand_in = StandInBd(tmp_path / "bd")
    monkeypatch.setenv("PATH", stand_in.path)
    return stand_in
