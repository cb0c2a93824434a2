"""What a command such as a formatter has done to the tracked files of a checkout."""

import os
import shutil

from gatewright.core.scope import matcher
from gatewright.repo import disk
from gatewright.repo.branches import HEADS
from gatewright.repo.checkout import Checkout
from gatewright.repo.ignores import DROPPINGS
from gatewright.repo.objects import index_entries
from gatewright.repo.storing import update_index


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
