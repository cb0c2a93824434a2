"""This module makes copies of commits without their hidden files, for an agent that may not see them."""

import os
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from gatewright.repo.git import Git, nul_separated
from gatewright.repo.lender import Lender
from gatewright.repo.objects import SUBMODULE, Entries, TreeEntry, contents, tree_entries, write_commit
from gatewright.repo.repository import DIFF, Repository

Hides = Callable[[str], bool]
LONGEST_HISTORY = 3
# The same files make the same commit, so that its pack is made once and a resumed conversation's ids still hold.
NOBODY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Gatewright"), ("EMAIL", "gatewright@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}

"""Whether a path is hidden. A folder's ends in a slash."""


def redact(repo: Repository, commits: Sequence[str], hides: Hides) -> dict[str, str]:
    """Return a stand-in for each commit. The first has no parent, and each of the others follows the one before."""
    lender, history = Lender.of(repo), list(dict.fromkeys(commits))
    assert len(history) <= LONGEST_HISTORY
    made: list[str] = []
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        lender.make_engine_dir(Path(scratch, "git"))
        git = lender.engine_git(Path(scratch, "git"), Path(scratch)).with_variables(**NOBODY)
        for commit in history:
            entries = tree_entries(repo.git, commit)
            hidden = [path for path, entry in entries.items() if hides(f"{path}/" if entry.mode == SUBMODULE else path)]
            git.run("read-tree", commit)
            git.run("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(hidden))
            tree = git.text("write-tree", "--missing-ok")  # A partial clone has yet to fetch its files.
            made.append(write_commit(git, tree, made[-1:], "The work so far" if made else "The base"))
    return dict(zip(history, made, strict=True))


# Finding text in what commits hold


def written_files(git: Git, old: str, new: str) -> Entries:
    """Return the files that `new` adds to `old`, or changes."""
    fields = git.fields(*DIFF, "-z", "--no-renames", "--raw", "--diff-filter=d", old, new, "--")
    rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    return {path: TreeEntry(row[1], row[3]) for row, path in rows if row[1] != SUBMODULE}


def texts_in_commit(git: Git, commit: str, texts: Collection[str]) -> set[str]:
    """Return those of the texts that are in a file of the commit, or in a file's name."""
    if not texts:
        return set()
    # Git searches line by line, so it only narrows down the files. On stdin, no other process can see the texts.
    lines = "".join(f"{max(text.splitlines(), key=len)}\n" for text in texts)
    options = ("-z", "--files-with-matches", "--fixed-strings", "--no-textconv", "--full-name", "-f", "-")
    listed = git.text("grep", *options, commit, "--", stdin=os.fsencode(lines), ok=(0, 1)).split("\0")[:-1]
    entries, paths = tree_entries(git, commit), [name.removeprefix(f"{commit}:") for name in listed]
    places = [os.fsencode("\0".join(entries)), *contents(git, {path: entries[path] for path in paths}).values()]
    return {text for text in texts if any(os.fsencode(text) in place for place in places)}
