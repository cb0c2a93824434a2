"""Trees that differ from another in a few files, and a program's commits on a target that has moved."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gatewright.repo import landing, notes
from gatewright.repo.git import nul_separated
from gatewright.repo.objects import Entry, is_ancestor, put_in_index, tree_entries
from gatewright.repo.rebase import rebase
from gatewright.repo.repository import Repository


def replay(
    repo: Repository, commits: Sequence[str], tip: str, outcome: str, amend: Callable[[notes.Commit, str, str], str]
) -> str:
    """The last of these commits once they are on the tip. A file that conflicts is taken as it is in `outcome`.

    `amend` has the last word on each tree. It is given the commit, that tree and the new parent.
    """
    for commit in filter(None, (notes.find_commit(repo, each) for each in commits)):
        if commit.parents == [tip]:
            tip = commit.id
            continue
        if is_ancestor(repo.git, commit.id, tip):  # somebody has merged it by hand
            continue
        merged = rebase(repo, commit.parents[0], commit.id, tip)
        tree = amend(commit, with_files_of(repo, merged.tree, outcome, merged.conflicts), tip)
        if tree != repo.tree(tip):
            tip = landing.seal(repo, tree, tip, commit.message)
    return tip


def with_files_of(repo: Repository, tree: str, other: str, paths: Sequence[str]) -> str:
    """Return the tree with these paths as `other` has them."""
    if not paths:
        return tree
    return with_entries(repo, tree, paths, tree_entries(repo.git, other, *paths))


def with_content(repo: Repository, tree: str, path: str, content: bytes) -> str:
    blob = repo.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
    return with_entries(repo, tree, [path], {path: Entry(tree_entries(repo.git, tree, path)[path].mode, blob)})


def with_entries(repo: Repository, tree: str, removed: Sequence[str], added: Mapping[str, Entry]) -> str:
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        git = repo.git.with_variables(GIT_INDEX_FILE=Path(scratch, "index"))
        git = git.with_config("core.splitIndex=false", "core.sparseCheckout=false")
        git.run("read-tree", tree)
        git.run("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(removed))
        put_in_index(git, added)
        return git.text("write-tree")
