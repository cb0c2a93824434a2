import pytest

from tests.outside.user import User
from tests.support.model_server import ModelServer


@pytest.fixture
def user(home):
    return User(home)


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
