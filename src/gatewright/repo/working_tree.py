"""This module makes a tree of a person's own checkout, and leaves that checkout and its index as they are."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.git import nul_separated
from gatewright.repo.ignores import is_dropping, without_tool_output
from gatewright.repo.repository import Repository


def tree_of_checkout(repo: Repository, private: Sequence[str]) -> str:
    """Return a tree with the tracked files as they are now, and with the new ones that would be part of a change.

    `private` are paths that are left out unless git tracks them.
    """
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        index, own = Path(scratch, "index"), repo.root / repo.git.text("rev-parse", "--git-path", "index")
        # The person's index knows what they have staged, what a sparse checkout lacks, and whose edits are local.
        if own.exists():
            shutil.copy2(own, index)
        git = repo.git.with_variables(GIT_INDEX_FILE=index).with_config("core.splitIndex=false")
        git.run("add", "--update")
        untracked = git.fields("ls-files", "-z", "--others", "--exclude-standard")
        files = (path for path in untracked if not path.endswith("/"))  # a folder is a repository of its own
        new = [path for path in files if not (is_dropping(path) or disk.is_within(path, private))]
        new = without_tool_output(new, git.fields("ls-files", "-z"))
        git.run("update-index", "--add", "-z", "--stdin", stdin=nul_separated(new))
        return git.text("write-tree")
