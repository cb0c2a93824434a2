import pytest

from tests.support.programs import Programs


@pytest.fixture
def epic(project):
    return Programs(project)
