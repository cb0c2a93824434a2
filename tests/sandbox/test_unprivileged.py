"""Bubblewrap works another way for root, so where the tests run as root they are also run as nobody."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.shared import PROJECT

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(600)]
NOBODY = "65534"


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests are unprivileged already")
def test_the_same_holds_for_an_unprivileged_user():
    # Python and the project may be under /root, so this run sees them with nothing closed on the way.
    needed = sorted({Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), PROJECT})
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    view = ["--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/tmp"]
    view += [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    view += [word for path in needed for word in ("--dir", path, "--ro-bind", path, path)]
    nobody = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", "--inh-caps=-all"]
    tests = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "sandbox", "tests/sandbox"]
    command = ["bwrap", *view, "--die-with-parent", "--cap-add", "ALL", "--chdir", PROJECT, *nobody, *tests]
    done = subprocess.run(command, env={"PATH": "/usr/bin:/bin", "HOME": "/tmp"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
