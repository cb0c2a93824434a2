"""This module turns a workspace's files into a tree.

`git add -A` will not do: it hashes before the size is known, takes a nested repository for a submodule, and believes an
emptied .gitignore. So the files are listed, the list is checked, and only then are they hashed. All of it happens in a
scratch copy of the index, which is why a snapshot can be killed and repeated.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from gatewright.core.scope import matcher
from gatewright.events.jobs import SetAside
from gatewright.repo import disk
from gatewright.repo.agent_git import AgentGit
from gatewright.repo.checkout import EDITED, UNBLOCKED, Checkout, sizes_of, store, update_index
from gatewright.repo.git import Git, GitError, nul_separated
from gatewright.repo.hidden_files import Hides
from gatewright.repo.ignored_files import ChangeText, IgnoredFiles, classify
from gatewright.repo.ignores import DROPPINGS, is_dropping, rules_of, without_tool_output
from gatewright.repo.lender import HEADS
from gatewright.repo.objects import Entries, Listing, TreeEntry, index_entries, put_in_index, tree_entries
from gatewright.repo.scanning import Scan
from gatewright.repo.set_aside import Keeper, oversized

PLACEHOLDER = ".gatewright-placeholder"


@dataclass(frozen=True)
class Snapshot:
    tree: str
    oversized: tuple[str, ...]
    """Files and folders that were left out to stay within the size limit."""
    left_out: tuple[str, ...]
    """What is kept nowhere: hidden paths, special files, and what git refuses or cannot read."""
    ignored: Entries = field(default_factory=dict)
    """New files that the change seems to need, and that an ignore rule keeps out of the tree."""
    set_aside: tuple[SetAside, ...] = ()
    """The caller has to pin these commits."""
    private: tuple[str, ...] = ()
    """This run's files that a reset would leave for the next run, since they may be ignored."""


@dataclass(frozen=True)
class SnapshotRequest:
    commit: str  # what the files were reset to
    whole: str  # what `commit` lacks of this was withheld, and is put back
    base: str
    limit_bytes: int
    hides: Hides
    ignored: Collection[str]  # the files that were needed and ignored before this step
    reports: Collection[str]  # these are kept with the run even if they are ignored


@dataclass(frozen=True)
class _Edits:
    git: Git
    """Its index is the scratch copy, from which the removed files are already gone."""
    tracked: Listing
    removed: list[str]
    sizes: dict[str, int]
    """The new and changed files."""
    left_out: list[str]
    submodules: dict[str, Checkout | None]
    """None is for one that the user does not have."""
    in_submodules: dict[str, list[str]]
    scan: Scan
    nested: list[str]
    """The new folders that are repositories, and are not ignored."""


def take_snapshot(checkout: Checkout, request: SnapshotRequest) -> Snapshot:
    own = AgentGit(checkout.path)
    inside = [each.path for each in own.worktrees if each.is_readable and checkout.path in each.path.parents]
    worktrees = [str(path.relative_to(checkout.path)) for path in inside]
    checkout = replace(checkout, spared=(*checkout.spared, *worktrees))
    commit, whole = request.commit, request.whole
    edits = _find_edits(checkout, commit, request.base)
    ignored = _ignored_files(checkout, edits, request)
    entries = edits.tracked if whole == commit else tree_entries(checkout.lender.git, whole)
    withheld = {path: entries[path] for path in entries.lacking_from(edits.tracked)}
    sizes = edits.sizes | sizes_of(checkout.path, ignored.forced)
    barred = _barred([path for path in (*sizes, *ignored.needed) if path not in edits.tracked], withheld, request.hides)
    sizes = {path: size for path, size in sizes.items() if path not in barred}
    dropped, too_large = oversized(sizes, request.limit_bytes, edits.tracked.folders)
    paths = [path for path in sizes if path not in dropped]
    complaints = os.fsdecode(update_index(edits.git, paths, "--add", "--remove", "--replace"))
    refused = [path for path in paths if f"Ignoring path {path}\n" in complaints]
    if withheld:
        checkout.lender.fetch_files(whole)
        put_in_index(edits.git, withheld)
    tree = edits.git.text("write-tree")

    bytes_left = request.limit_bytes - sum(sizes[path] for path in paths)
    needed = sizes_of(checkout.path, (path for path in ignored.needed if path not in barred))
    unkept, _ = oversized(needed, bytes_left, edits.tracked.folders)
    kept = store(checkout, [path for path in needed if path not in unkept])
    keeper = Keeper(checkout, commit or whole, tree, kept, bytes_left - sum(needed[p] for p in kept), request.hides)
    nested = _nested_repositories(edits, [*ignored.forced, *kept])
    _set_aside(keeper, own, edits, nested)

    saved = {path for each in keeper.kept for path in each.paths}
    unsaved = (path for paths in edits.in_submodules.values() for path in paths if path not in saved)
    left_out = {*edits.left_out, *refused, *barred, *unkept, *ignored.refused, *unsaved, *keeper.lost}
    private = (*ignored.forced, *ignored.needed, *worktrees, *(f"{folder}/.git" for folder in nested))
    return Snapshot(tree, tuple(too_large), tuple(sorted(left_out)), kept, tuple(keeper.kept), tuple(sorted(private)))


def _ignored_files(checkout: Checkout, edits: _Edits, request: SnapshotRequest) -> IgnoredFiles:
    tracked, base = edits.tracked, tree_entries(checkout.lender.git, request.base)
    elsewhere = [*edits.in_submodules, *request.reports]
    untracked = set(edits.scan.files).difference(tracked.keys(), edits.sizes, edits.left_out)
    ignored = [path for path in untracked if not (is_dropping(path) or disk.is_within(path, elsewhere))]

    def needs(paths: list[str], made_by_setup: list[str]) -> list[str]:
        files = {*tracked, *edits.sizes}.difference(edits.removed)
        changed = [path for path in files if path in edits.sizes or base.get(path) != tracked[path]]
        return ChangeText(checkout.path, files, changed, made_by_setup).needs(paths)

    return classify(checkout, ignored, request.ignored, tracked, base, needs)


def _nested_repositories(edits: _Edits, kept_ignored: list[str]) -> list[str]:
    """Return those that are the agent's work. Builds and tests make others, in ignored folders."""
    if not edits.scan.repositories:
        return []
    folders = {*edits.nested, *edits.tracked.folders, *disk.folders_of(kept_ignored)}
    return sorted(path for path in edits.scan.repositories if path in folders and path not in edits.in_submodules)


def _set_aside(keeper: Keeper, own: AgentGit, edits: _Edits, nested: list[str]) -> None:
    keeper.keep_other_work(own)
    for folder in nested:
        keeper.keep_nested(folder)
    for folder, edited in edits.in_submodules.items():
        keeper.keep_submodule(folder, edits.submodules.get(folder), edited)


def _barred(new: list[str], withheld: Entries, hides: Hides) -> set[str]:
    """Return the new files that are at a hidden path, or would take the place of one or of a folder above it."""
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
    inner = (path for paths in edits.in_submodules.values() for path in paths)
    return sorted({*edits.removed, *edits.sizes, *edits.left_out, *inner})


def _find_edits(checkout: Checkout, commit: str, base: str) -> _Edits:
    checkout = replace(checkout, fresh=None)  # Droppings are no edits, even in a checkout that starts without any.
    listing = tree_entries(checkout.lender.git, commit) if commit else None  # There is none if its state is lost.
    found = checkout.unblock(listing.folders if listing is not None else ())
    git, differing = _scratch_index(checkout, commit)
    tracked = index_entries(git) if listing is None else listing
    # A device is how an overlay marks a shared folder as deleted.
    special = {path for path in found.special if not (checkout.path / path).is_char_device()}
    special.update(checkout.recall(UNBLOCKED))
    if rules := [path for path in special if path in tracked and not disk.look(checkout.path, path)]:
        git.run("checkout-index", "-z", "--stdin", stdin=nul_separated(rules))
    modules = {path: id for path, id in tracked.submodules.items() if disk.is_folder(checkout.path / path)}
    modified = [path for path in differing if path not in modules]
    removed = {path for path in modified if not disk.is_file(checkout.path, path)}
    update_index(git, sorted(removed), "--force-remove")
    base_tree = tree_entries(checkout.lender.git, base)
    # A file that the base tracks may come back after an earlier round deleted it, even if it is ignored.
    returned = [path for path in base_tree.lacking_from(tracked) if not disk.is_within(path, checkout.spared)]
    has_no_others = not removed and found.has_only(tracked)
    new, nested = ([], []) if has_no_others else _new_files(checkout, git, base_tree)
    work = without_tool_output([*new, *nested], tracked)
    paths = sorted(
        path
        for path in {*modified, *returned, *work}
        if disk.is_file(checkout.path, path) and not disk.is_within(path, modules)
    )
    checkout.remember(EDITED, paths)
    sizes = sizes_of(checkout.path, paths)
    left_out = sorted(special.union(path for path in paths if path not in sizes))
    inner = {path: checkout.submodule(commit, path, pinned) for path, pinned in modules.items()}
    edited = {path: list(_submodule_edits(checkout, path, inner[path], pinned)) for path, pinned in modules.items()}
    nested = [path.removesuffix(f"/{PLACEHOLDER}") for path in set(nested).intersection(work)]
    return _Edits(git, tracked, sorted(removed), sizes, left_out, inner, edited, found, nested)


def _scratch_index(checkout: Checkout, commit: str) -> tuple[Git, list[str]]:
    """Return a copy of the index as the last reset left it, and the paths that differ from that."""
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


def _new_files(checkout: Checkout, git: Git, base_tree: Listing) -> tuple[list[str], list[str]]:
    """Return the new files, and a placeholder's path in each nested repository."""
    rules = checkout.git_dir / "base-gitignore"
    rules.write_bytes(rules_of(checkout.lender.git, base_tree))
    options = ("-z", "--others", "--exclude-standard", f"--exclude-from={rules}", *checkout.exclusions)
    placeholders: list[str] = []
    while True:
        paths = git.fields("ls-files", *options)
        # Git lists a nested repository as one folder, unless the index has something in it.
        nested = [path + PLACEHOLDER for path in paths if path.endswith("/") and path + PLACEHOLDER not in placeholders]
        if not nested:
            update_index(git, placeholders, "--force-remove")
            return paths, placeholders
        put_in_index(git, dict.fromkeys(nested, TreeEntry("100644", git.text("hash-object", "--stdin"))))
        placeholders += nested


def _submodule_edits(checkout: Checkout, path: str, inner: Checkout | None, pinned: str) -> Iterator[str]:
    if inner and inner.index.exists():
        yield from (f"{path}/{changed}" for changed in changed_paths(inner, pinned))
    elif disk.is_within(path, checkout.spared):
        return
    elif disk.look(checkout.path, f"{path}/.git"):
        yield path  # The agent has cloned it, and its files cannot be told from the agent's edits.
    else:
        yield from disk.files_under(checkout.path, path)


# What a command such as a formatter has done to the tracked files of a checkout


def tree_with_edits(checkout: Checkout, limit_bytes: int, *, with_staged: bool) -> str | None:
    """Store the rewritten files, and return the tree that has them, unless there are none or they are too large.

    A deleted file is not an edit: a command that tidies up must not take an agent's file out of the change. For a hook,
    `with_staged` also takes the files that it has added to the index or removed from it, as `git commit` would.
    """
    if not _is_on_its_branch(checkout):
        return None  # it has checked out other files, as a benchmark does to compare with the base
    checkout.unblock(())
    added, removed = _staged(checkout) if with_staged else ([], [])
    differing = checkout.git.fields("ls-files", "-z", "--modified")
    edited = [path for path in (*differing, *added) if _is_readable_file(checkout, path)]
    if not (edited or removed) or sum((checkout.path / path).stat().st_size for path in edited) > limit_bytes:
        return None
    scratch = checkout.git_dir / "scratch-index"
    disk.remove(scratch.with_suffix(".lock"))
    shutil.copy2(checkout.index, scratch)  # Without its time, the copy would hide a same-size edit.
    git = checkout.git.with_variables(GIT_INDEX_FILE=scratch)
    update_index(git, edited, "--add", "--replace")
    update_index(git, removed, "--force-remove")
    return git.text("write-tree")


def _staged(checkout: Checkout) -> tuple[list[str], list[str]]:
    """Return the paths that the checkout's own index has gained, and those that it has lost."""
    if not _is_readable_file(checkout, ".git/index"):
        return [], []
    before = set(index_entries(checkout.git))
    after = set(index_entries(checkout.git.with_variables(GIT_INDEX_FILE=checkout.path / ".git/index")))
    # `git add -A` would also pick up what `copy` brought, and what `setup` installed.
    is_unwanted = matcher([*DROPPINGS, *checkout.ignored])
    return sorted(path for path in after - before if not is_unwanted(path)), sorted(before - after)


def _is_on_its_branch(checkout: Checkout) -> bool:
    head = disk.read_regular(checkout.path, ".git/HEAD").strip()
    return checkout.branches is not None and head == os.fsencode(f"ref: {HEADS}{checkout.branches.current}")


def _is_readable_file(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    is_regular = disk.is_file(checkout.path, path) and not file.is_symlink() and file.is_file()
    return is_regular and os.access(file, os.R_OK)
