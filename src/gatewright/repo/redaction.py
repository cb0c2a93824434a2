"""Commits without their hidden files, for an agent that may not see them."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from gatewright.repo.git import nul_separated
from gatewright.repo.lender import Lender
from gatewright.repo.objects import SUBMODULE, tree_entries, write_commit
from gatewright.repo.repository import Repository

Hides = Callable[[str], bool]
"""Whether a path is hidden. A folder's ends in a slash."""

LONGEST_HISTORY = 3
# The same files make the same commit, so that its pack is made once and a resumed conversation's ids still hold.
NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Gatewright"), ("EMAIL", "gatewright@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}


def redact(repo: Repository, commits: Sequence[str], hides: Hides) -> dict[str, str]:
    """A stand-in for each commit. The first has no parent, and each of the others follows the one before."""
    lender, history = Lender.of(repo), list(dict.fromkeys(commits))
    assert len(history) <= LONGEST_HISTORY
    made: list[str] = []
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        lender.make_engine_dir(Path(scratch, "git"))
        git = lender.engine_git(Path(scratch, "git"), Path(scratch)).with_variables(**NOBODY)
        for commit in history:
            entries = tree_entries(repo.git, commit)
            hidden = [path for path, entry in entries.items() if hides(path + "/" * (entry.mode == SUBMODULE))]
            git.run("read-tree", commit)
            git.run("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(hidden))
            tree = git.text("write-tree", "--missing-ok")  # A partial clone has yet to fetch its files.
            made.append(write_commit(git, tree, made[-1:], "The work so far" if made else "The base"))
    return dict(zip(history, made, strict=True))
