import pytest

from gatewright.assembly.states import open_store
from tests.support.processes import eventually
from tests.web.serving import Server


@pytest.fixture
def ui(project):
    with Server(project.root, "--allow-host", "box.example.net") as server:
        yield server
    # The engines that it started are detached, and must be gone before their files are.
    store = open_store(project.root)
    for held in project.stage.glob("*.held"):
        project.release(held.stem)
    eventually(lambda: not any(map(store.is_driven, store.journal.names())))


@pytest.fixture
def reaches(project):
    """Waits for a run to be in that state, with no engine left on it."""

    def wait(state, name="fix"):
        eventually(lambda: not open_store(project.root).is_driven(name) and project.status(name).state == state)
        return project.status(name)

    return wait
