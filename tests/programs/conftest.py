from pathlib import Path

import pytest

from tests.support.programs import Programs


@pytest.fixture
def epic(project):
    return Programs(project)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whole programs take too long for `make test`, which keeps those of the queue."""
    for item in items:
        is_whole = item.path.parent == Path(__file__).parent and "epic" in item.fixturenames
        if is_whole and item.path.name != "test_queue.py" and not item.get_closest_marker("crashes"):
            item.add_marker("programs")
