import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.project import Project  # noqa: E402
from tests.support.sampling import pytest_addoption, pytest_collection_modifyitems  # noqa: E402, F401

KEPT = ("PATH", "LANG", "PYENV_ROOT", "PYTEST_CURRENT_TEST")

# A shell starts a background job with SIGINT ignored, which every process that a test interrupts would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and nohup does the same with SIGHUP


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a fresh HOME with a git identity, and none of the developer's environment."""
    path = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name not in KEPT:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (path / ".gitconfig").write_text(
        "[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
    )
    return path


@pytest.fixture
def make_project(tmp_path):
    made = []

    def make(*args, **options):
        made.append(Project(tmp_path, *args, **options))
        return made[-1]

    yield make
    for project in made:
        project.close()


@pytest.fixture
def project(make_project):
    return make_project()
