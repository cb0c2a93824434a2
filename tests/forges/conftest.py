import pytest

from tests.support.github import TOOLS, GitHub
from tests.support.project import REWORK


@pytest.fixture
def github(project, tmp_path, monkeypatch):
    """The project's `origin`. Its builder makes a different change each time."""
    assert (TOOLS / "gh").exists(), "run these with: make test-github"
    stand_in = GitHub(tmp_path, project.root)
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    project.script("builder", REWORK)
    yield stand_in
    stand_in.close()


@pytest.fixture
def published(project, github):
    """A run whose pull request is open."""
    run = project.run(pr=True)
    run.approve()
    assert run.drive().pull_request.state == "open"
    yield run
    assert run.replay().differences == () and project.untouched
