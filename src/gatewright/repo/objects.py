"""Reading trees, indexes and blobs, and writing commits."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gatewright.repo.git import Git, nul_separated

EXECUTABLE = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"


class Entry(NamedTuple):
    mode: str
    id: str


Entries = Mapping[str, Entry]


def tree_entries(git: Git, commit: str, *paths: str) -> Entries:
    rows = (row.split("\t", 1) for row in git.fields("ls-tree", "-r", "-z", "--full-tree", commit, "--", *paths))
    return {path: Entry(*details.split()[::2]) for details, path in rows}


def index_entries(git: Git) -> Entries:
    rows = (row.split("\t", 1) for row in git.fields("ls-files", "-z", "--stage"))
    return {path: Entry(*details.split()[:2]) for details, path in rows}


def put_in_index(git: Git, entries: Entries) -> None:
    """The entries get no file times, so git will not take the files on disk to match them without looking."""
    rows = (f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items())
    git.run("update-index", "-z", "--index-info", stdin=nul_separated(rows))


def named(entries: Entries, name: str) -> Entries:
    """The regular files with this name, in any folder."""
    suffix = f"/{name}"
    return {
        path: entry
        for path, entry in entries.items()
        if (path == name or path.endswith(suffix)) and entry.mode not in (SYMLINK, SUBMODULE)
    }


def submodules(entries: Entries) -> dict[str, str]:
    return {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}


def contents(git: Git, files: Entries) -> dict[str, bytes]:
    if not files:
        return {}
    ids = "".join(f"{entry.id}\n" for entry in files.values())
    output = io.BytesIO(git.run("cat-file", "--batch=%(objectsize)", stdin=ids.encode()).stdout)
    return {path: output.read(int(output.readline()) + 1)[:-1] for path in files}


def total_size(git: Git, files: Entries) -> int:
    ids = "".join(f"{entry.id}\n" for entry in files.values())
    sizes = git.text("cat-file", "--batch-check=%(objectsize)", stdin=ids.encode())
    return sum(int(size) for size in sizes.splitlines() if size.isdigit())


def write_commit(git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool = False) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    text = message.replace("\0", "").rstrip("\n") + "\n"
    signing = "--gpg-sign" if sign else "--no-gpg-sign"
    return git.text("commit-tree", signing, *options, tree, stdin=text.encode(errors="replace"))


def is_ancestor(git: Git, ancestor: str, descendant: str) -> bool:
    return git.succeeds("merge-base", "--is-ancestor", ancestor, descendant)
