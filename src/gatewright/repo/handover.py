"""A workspace that has no files may take those of an idle one, since renaming a folder is quicker than a checkout.

A task's builder, check and critic run one after the other, each in a pool of its own. So sixteen tasks would need 48
checkouts, and with this they need about sixteen:

    writer-3 has saved the candidate    its files and their index become those of check-0
    check-0 has passed                  they become those of critic-0
    critic-0 has answered               they become those of the next task's writer

Only files that are in a commit move. A workspace that has anything else, such as a build folder, keeps all that it has.
So none loses what makes it warm, and none gets what an agent has left beside its work. The step that takes the files
resets them like any others.

HOME never moves, and an agent's may hold build output from the workspace's earlier files. A tool such as `make`
rebuilds only from a source that is newer than its output, so a file that differs from the earlier one gets a new time.
"""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.checkout import EDITED, Checkout
from gatewright.repo.git import GitError
from gatewright.repo.objects import tree_entries
from gatewright.repo.pool import last_used, lock_if_idle
from gatewright.repo.rebase import changed_between
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace, checkout_in, has_index, turn_at

_SEES_EVERY_FILE = re.compile(r"(writer|critic|check)-\d+")  # a pool with hidden paths has a longer name
_LOOKING = threading.Semaphore()


def take_files(repo: Repository, workspace: Workspace, commit: str) -> None:
    """Give the workspace the files of an idle one, if it has none. It is about to be reset to this commit."""
    own = workspace.checkout()
    if own.index.exists() or not _SEES_EVERY_FILE.fullmatch(workspace.folder.name):
        return
    # A step that found a workspace locked by another that was only looking at it would check out files of its own.
    # Whatever fails here, the reset makes up for it.
    with turn_at(_LOOKING), suppress(GitError, OSError):
        folders = _idle_with_files(workspace.folder.parent)
        others = {folder: checkout_in(folder, own.lender, own.lock_fd) for folder in folders}
        # The one that was used last is most likely that of the step before.
        for folder in sorted(others, key=lambda each: (others[each].last_restored != commit, -last_used(each))):
            if lock := lock_if_idle(folder):
                with lock:
                    if _has_nothing_of_its_own(others[folder], commit):
                        _remove_what_would_seem_built(repo, workspace, others[folder], commit)
                        _move(others[folder], own)
                        return


def _idle_with_files(pools: Path) -> Iterator[Path]:
    for name in filter(_SEES_EVERY_FILE.fullmatch, os.listdir(pools)):  # noqa: PTH208 (most are passed over)
        if has_index(f"{pools}/{name}") and (lock := lock_if_idle(pools / name)):
            lock.close()
            yield pools / name


def _has_nothing_of_its_own(checkout: Checkout, commit: str) -> bool:
    """Return whether each of its files is tracked, or is in the commit, as those are that a builder has just added."""
    if not (disk.is_folder(checkout.path) and checkout.index.exists()):
        return False
    before, after = checkout.indexed(), tree_entries(checkout.lender.git, commit)
    usual = checkout.git_dir.stat().st_mode, _attributes(str(checkout.git_dir))
    reader, pending = checkout.reader(), [""]
    for folder in pending:
        try:
            content = reader.read(folder)
        except PermissionError:
            return False
        if content.special or (content.mode, _attributes(f"{checkout.path}/{folder}")) != usual:
            return False
        if not all(path in after for path in filterfalse(before.keys().__contains__, content.files)):
            return False
        inner = [path for path in content.folders if path != ".git"]
        if not all(path in before.folders or path in after.folders for path in inner):
            return False
        pending += (f"{path}/" for path in inner)
    return True


def _attributes(folder: str) -> list[str]:
    """Return the names of a folder's extended attributes, such as an access list. No reset would remove one."""
    return os.listxattr(folder) if sys.platform == "linux" else []


def _remove_what_would_seem_built(repo: Repository, workspace: Workspace, source: Checkout, commit: str) -> None:
    """Delete the files that differ from the workspace's earlier ones and are older, so that the reset writes them."""
    if not workspace.commit:
        return
    emptied_at = workspace.path.stat().st_mtime_ns
    for path in {*changed_between(repo, workspace.commit, commit), *workspace.checkout().recall(EDITED)}:
        if (found := disk.look(source.path, path)) and found.st_mtime_ns <= emptied_at:
            disk.remove(source.path / path)


def _move(source: Checkout, target: Checkout) -> None:
    edited = source.recall(EDITED)
    disk.remove(target.git_dir)
    disk.make_empty(target.path)
    # The index goes first. After a kill, files without an index are deleted, and an index without files is no harm.
    source.git_dir.rename(target.git_dir)
    source.path.rename(target.path)
    source.remember(EDITED, edited)
    source.path.mkdir()  # Last, since a workspace without this folder takes no files.
