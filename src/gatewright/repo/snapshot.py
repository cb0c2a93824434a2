"""Turning a workspace's files into a tree.

`git add -A` will not do: it hashes before the size is known, takes a nested repository for a submodule, and believes an
emptied .gitignore. So the files are listed, the list is checked, and only then are they hashed. All of it happens in a
scratch copy of the index, which is why a snapshot can be killed and repeated.
"""

import os
import shutil
import stat
from dataclasses import dataclass

from gatewright.repo import disk
from gatewright.repo.checkout import Checkout
from gatewright.repo.git import Git, GitError, nul_separated
from gatewright.repo.ignores import rules_of, without_tool_output
from gatewright.repo.objects import Entries, Entry, Listing, index_entries, put_in_index, tree_entries
from gatewright.repo.oversize import oversized
from gatewright.repo.redaction import Hides

PLACEHOLDER = ".gatewright-placeholder"


@dataclass(frozen=True)
class Snapshot:
    tree: str
    oversized: tuple[str, ...]
    """Files and folders that were left out to stay within the size limit."""
    left_out: tuple[str, ...]
    """What cannot be part of a change: edits inside submodules, hidden paths, and what git refuses or cannot read."""


@dataclass(frozen=True)
class _Edits:
    git: Git
    """Its index is the scratch copy, from which the removed files are already gone."""
    tracked: Listing
    removed: list[str]
    sizes: dict[str, int]
    """The new and changed files."""
    left_out: list[str]


def take_snapshot(checkout: Checkout, commit: str, whole: str, base: str, limit_bytes: int, hides: Hides) -> Snapshot:
    """The files are `commit`'s, edited. What that lacks of `whole` was withheld, and is put back."""
    edits = _find_edits(checkout, commit, base)
    entries = edits.tracked if whole == commit else tree_entries(checkout.lender.git, whole)
    withheld = {path: entries[path] for path in entries.lacking_from(edits.tracked)}
    barred = _barred([path for path in edits.sizes if path not in edits.tracked], withheld, hides)
    sizes = {path: size for path, size in edits.sizes.items() if path not in barred}
    dropped, too_large = oversized(sizes, limit_bytes, edits.tracked.folders)
    paths = [path for path in sizes if path not in dropped]
    complaints = os.fsdecode(_update_index(edits.git, paths, "--add", "--remove", "--replace"))
    refused = [path for path in paths if f"Ignoring path {path}\n" in complaints]
    if withheld:
        checkout.lender.fetch_files(whole)
        put_in_index(edits.git, withheld)
    left_out = sorted([*edits.left_out, *refused, *barred])
    return Snapshot(edits.git.text("write-tree"), tuple(too_large), tuple(left_out))


def _barred(new: list[str], withheld: Entries, hides: Hides) -> set[str]:
    """The new files that are at a hidden path, or would take the place of one or of a folder above it."""
    folders = disk.folders_of(withheld)
    return {
        path
        for path in new
        if hides(path)
        or hides(f"{path}/")
        or path in folders
        or any(name in withheld for name in (path, *disk.parents(path)))
    }


def changed_paths(checkout: Checkout, commit: str) -> list[str]:
    edits = _find_edits(checkout, commit, commit)
    return sorted({*edits.removed, *edits.sizes, *edits.left_out})


def _find_edits(checkout: Checkout, commit: str, base: str) -> _Edits:
    git, differing = _scratch_index(checkout, commit)
    tracked = tree_entries(checkout.lender.git, commit) if commit else index_entries(git)  # if its state is lost
    modules = {path: id for path, id in tracked.submodules.items() if disk.is_folder(checkout.path / path)}
    modified = [path for path in differing if path not in modules]
    removed = {path for path in modified if not disk.is_file(checkout.path, path)}
    _update_index(git, sorted(removed), "--force-remove")
    base_tree = tree_entries(checkout.lender.git, base)
    # A file that the base tracks may come back after an earlier round deleted it, even if it is ignored.
    returned = [path for path in base_tree.lacking_from(tracked) if not disk.is_within(path, checkout.spared)]
    sizes, left_out = {}, []
    new = without_tool_output(_new_files(checkout, git, base_tree), tracked)
    for path in sorted({*modified, *returned, *new}):
        found = disk.look(checkout.path, path)
        if found is None or stat.S_ISDIR(found.st_mode) or disk.is_within(path, modules):
            continue
        if stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and os.access(checkout.path / path, os.R_OK)):
            sizes[path] = found.st_size
        else:
            left_out.append(path)
    for path, pinned in modules.items():
        left_out += _submodule_edits(checkout, commit, path, pinned)
    return _Edits(git, tracked, sorted(removed), sizes, left_out)


def _scratch_index(checkout: Checkout, commit: str) -> tuple[Git, list[str]]:
    """With the paths that differ from it. It is as the last reset left it, and so holds the commit."""
    scratch = checkout.git_dir / "scratch-index"
    git = checkout.git.with_variables(GIT_INDEX_FILE=scratch)
    disk.remove(checkout.git_dir / "scratch-index.lock")
    try:
        shutil.copy2(checkout.index, scratch)  # Without its time, the copy would hide a same-size edit.
        return git, git.fields("ls-files", "-z", "--modified")
    except (FileNotFoundError, GitError):  # The index only saves time: the edits can be found without it.
        disk.remove(scratch)
        checkout.lender.make_engine_dir(checkout.git_dir)
        git.run("read-tree", commit)
        return git, git.fields("ls-files", "-z", "--modified")


def _new_files(checkout: Checkout, git: Git, base_tree: Listing) -> list[str]:
    rules = checkout.git_dir / "base-gitignore"
    rules.write_bytes(rules_of(checkout.lender.git, base_tree))
    options = ("-z", "--others", "--exclude-standard", f"--exclude-from={rules}", *checkout.exclusions)
    placeholders: list[str] = []
    while True:
        paths = git.fields("ls-files", *options)
        # Git lists a nested repository as one folder, unless the index has something in it.
        nested = [path + PLACEHOLDER for path in paths if path.endswith("/") and path + PLACEHOLDER not in placeholders]
        if not nested:
            _update_index(git, placeholders, "--force-remove")
            return paths
        put_in_index(git, dict.fromkeys(nested, Entry("100644", git.text("hash-object", "--stdin"))))
        placeholders += nested


def _submodule_edits(checkout: Checkout, commit: str, path: str, pinned: str) -> list[str]:
    inner = checkout.submodule(commit, path, pinned)
    if inner and inner.index.exists():
        return [f"{path}/{changed}" for changed in changed_paths(inner, pinned)]
    return [path] if any(disk.files_under(checkout.path, path)) and not disk.is_within(path, checkout.spared) else []


def _update_index(git: Git, paths: list[str], *options: str) -> bytes:
    return git.run("update-index", "-z", *options, "--stdin", stdin=nul_separated(paths)).stderr if paths else b""
