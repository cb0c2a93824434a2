import os
import subprocess
import sys
from contextlib import contextmanager

import psutil

from gatewright.repo.pool import Pools
from gatewright.repo.repository import Repository
from tests.support.git import git, write


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.relative_to(root).parts)
    return {str(path.relative_to(root)): path.read_bytes().decode() for path in found}


def change(repo, parent, files):
    """A commit made without touching the checkout. None deletes a file."""
    door = repo.git.with_variables(GIT_INDEX_FILE=repo.root.parent / "test-index")
    door.run("read-tree", parent)
    for path, content in sorted(files.items(), key=lambda item: item[1] is not None):
        if content is None:
            door.run("update-index", "--force-remove", "--", path)
        else:
            blob = door.text("hash-object", "-w", "--stdin", stdin=os.fsencode(content))
            door.run("update-index", "--add", "--cacheinfo", "100644", blob, path)
    return repo.commit(door.text("write-tree"), [parent], "Change files")


def snapshot(workspace, base=None, limit=10**6):
    return workspace.snapshot(base=base or workspace.commit, limit_bytes=limit)


def shell(workspace, commands):
    subprocess.run(["sh", "-ec", commands], cwd=workspace.path, check=True, capture_output=True)


def statuses(repo, old, new):
    return {file.path: file.status for file in repo.changes(old, new)}


@contextmanager
def workspace_of(root):
    repo = Repository.discover(root)
    with Pools(repo).acquire("writer") as workspace:
        workspace.reset(git(root, "rev-parse", "HEAD"))
        yield repo, workspace


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def start_engine(root, code):
    """A process with `repo` open, in a group of its own, for a test to kill."""
    opening = "from pathlib import Path; from gatewright.repo.repository import Repository\n"
    source = f"{opening}repo = Repository.discover(Path.cwd())\n{code}"
    return subprocess.Popen([sys.executable, "-c", source], cwd=root, start_new_session=True)


class Hold:
    """A filter that stops git at one file, once, until the test releases it."""

    def __init__(self, folder):
        self.folder = folder

    def arm(self, root, path, direction):
        write(self.folder, {"armed": ""})
        os.mkfifo(self.folder / "reached")
        os.mkfifo(self.folder / "release")
        body = f"cd {self.folder}\nif rm armed 2>/dev/null; then echo $$ > reached; read _ < release; fi\nexec cat"
        git(root, "config", f"filter.hold.{direction}", script(self.folder / "filter", body))
        write(root / ".git", {"info/attributes": f"{path} filter=hold\n"})

    def reached(self):
        """Wait for git to stop, and return the filter's process."""
        return psutil.Process(int((self.folder / "reached").read_text()))

    def release(self):
        (self.folder / "release").write_text("\n")
