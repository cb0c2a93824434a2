import pytest

from tests.workers.fleet import Fleet, Server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("temporal"))
    yield server
    server.kill()


@pytest.fixture
def server(request, tmp_path, monkeypatch):
    """A test that asks for `own_server` may kill it."""
    server = request.getfixturevalue("own_server" if "own_server" in request.fixturenames else "shared_server")
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    return server


@pytest.fixture
def own_server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def fleet(project, server, tmp_path):
    fleet = Fleet(project, tmp_path)
    yield fleet
    fleet.close()
