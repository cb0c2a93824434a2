import os

import pytest

KEPT = ("PATH", "LANG", "PYENV_ROOT", "PYTEST_CURRENT_TEST")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a fresh HOME with a git identity, and none of the developer's environment."""
    path = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name not in KEPT:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (path / ".gitconfig").write_text("[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    return path
