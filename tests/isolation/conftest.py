import json

import pytest

from gatewright.process.sandbox.bubblewrap import unavailable


@pytest.fixture(autouse=True)
def bubblewrap(request):
    if request.node.get_closest_marker("sandbox") and (problem := unavailable()):
        pytest.fail(str(problem), pytrace=False)


@pytest.fixture
def confine(project):
    """Configures the project with a sandbox, in which its scripts can still write to the stage."""

    def configure(top="", tables="", sandbox="required", writable=()):
        places = json.dumps([str(place) for place in (project.stage, *writable)])
        project.configure(f'sandbox = "{sandbox}"\nwritable = {places}\n{top}', tables)

    configure()
    return configure
