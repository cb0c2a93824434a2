"""Runs some of the tests again as nobody, since bubblewrap works another way for root."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.shared import PROJECT

NOBODY = "65534"


def pass_as_nobody(*arguments):
    if os.getuid() != 0:
        pytest.skip("the other tests are unprivileged already")
    # Python and the project may be under /root, so this run sees them with nothing closed on the way.
    node = [Path(found).resolve().parent for found in filter(None, [shutil.which("node")])]
    needed = sorted({*node, Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), PROJECT})
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    view = ["--dev-bind", "/", "/", "--perms", "1777", "--tmpfs", "/tmp"]
    view += [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    view += [word for path in needed for word in ("--dir", path, "--ro-bind", path, path)]
    nobody = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", "--inh-caps=-all"]
    tests = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    command = ["bwrap", *view, "--die-with-parent", "--cap-add", "ALL", "--chdir", PROJECT, *nobody, *tests]
    env = {"PATH": os.pathsep.join(["/usr/bin", "/bin", *map(str, node)]), "HOME": "/tmp"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
