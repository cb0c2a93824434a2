import os
import shutil
import sys

import pytest

from tests.installs.registry import Registry
from tests.support.shared import PROJECT


@pytest.fixture
def registry(home, tmp_path, monkeypatch):
    """The only place where pip, uv and npm look for packages."""
    folders = [PROJECT / ".tools/uv/bin", f"{sys.base_prefix}/bin", os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    assert shutil.which("uv") and shutil.which("npm"), "Use make test-setups"
    with Registry(tmp_path / "registry") as served:
        served.configure(home)
        yield served
