"""Makes real git hang, and finds the processes that are hanging."""

import psutil

from tests.support.git import git, write
from tests.support.processes import written_pids


class Hang:
    """A program that git can run as a filter or a signer. Until `mend` is called, it waits like a held script."""

    def __init__(self, project):
        self._project = project
        self._program = project.stage / "hang"
        self._pids = project.stage / "hang.held"

    def write(self, before=""):
        write(self._project.stage, {"hang": f"#!/bin/sh\n{self._project.verbs}{before}\nhold hang\nexec cat\n"})
        self._program.chmod(0o755)
        return self._program

    def as_filter(self, direction, path, before=""):
        git(self._project.root, "config", f"filter.hang.{direction}", self.write(before))
        write(self._project.root, {".git/info/attributes": f"{path} filter=hang\n"})

    def reached(self, count=1):
        """Wait until it has been started this many times, and return the ids of the last one and of its git."""
        pid = written_pids(self._pids, count)[-1]
        return [pid, next(parent.pid for parent in psutil.Process(pid).parents() if parent.name() == "git")]

    @property
    def started(self):
        return written_pids(self._pids)

    def mend(self):
        self._project.release("hang")
