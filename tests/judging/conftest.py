import pytest

pytest.register_assert_rewrite("tests.judging.tools")

from tests.judging.tools import ChoiceServer, Desk  # noqa: E402


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)


@pytest.fixture
def server():
    with ChoiceServer() as server:
        yield server
