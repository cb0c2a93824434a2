import pytest

from gatewright.repo.pool import Pools
from gatewright.repo.repository import Repository
from tests.repo.tools import Hold
from tests.support.git import make_repo

FILES = {"README.md": "hello\n", "src/app.py": "x = 1\n", ".gitignore": "*.log\ndeps/\n"}


@pytest.fixture
def root(tmp_path):
    return make_repo(tmp_path / "my projèct", FILES, "--template=")


@pytest.fixture
def repo(root):
    return Repository.discover(root)


@pytest.fixture
def base(repo):
    return repo.tip("main")


@pytest.fixture
def workspace(repo, base):
    with Pools(repo).acquire("writer") as workspace:
        workspace.reset(base)
        yield workspace


@pytest.fixture
def hold(tmp_path):
    return Hold(tmp_path / "hold")
