from contextlib import ExitStack

import pytest

from tests.support.clients import client as make_client


@pytest.fixture
def clients(tmp_path):
    """Makes a client by its name, with its model server running."""
    with ExitStack() as stack:

        def make(name):
            made = make_client(name, tmp_path)
            stack.enter_context(made.server)
            return made

        yield make
