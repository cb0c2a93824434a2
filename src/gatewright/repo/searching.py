"""Finds text in what commits hold."""

import os
from collections.abc import Collection

from gatewright.repo.git import Git
from gatewright.repo.objects import SUBMODULE, Entries, Entry, contents, tree_entries
from gatewright.repo.repository import DIFF


def written(git: Git, old: str, new: str) -> Entries:
    """Return the files that `new` adds to `old`, or changes."""
    fields = git.fields(*DIFF, "-z", "--no-renames", "--raw", "--diff-filter=d", old, new, "--")
    rows = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
    return {path: Entry(row[1], row[3]) for row, path in rows if row[1] != SUBMODULE}


def held(git: Git, commit: str, texts: Collection[str]) -> set[str]:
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
