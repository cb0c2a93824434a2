"""What a command such as a formatter has done to the tracked files of a checkout."""

import os
import shutil

from gatewright.repo import disk
from gatewright.repo.branches import HEADS
from gatewright.repo.checkout import Checkout
from gatewright.repo.git import nul_separated


def tree_with_edits(checkout: Checkout, limit_bytes: int) -> str | None:
    """Store the rewritten files, and return the tree that has them, unless there are none or they are too large.

    A deleted file is not an edit: a command that tidies up must not take an agent's file out of the change.
    """
    if not _is_on_its_branch(checkout):
        return None  # it has checked out other files, as a benchmark does to compare with the base
    checkout.unblock(())
    differing = checkout.git.fields("ls-files", "-z", "--modified")
    edited = [path for path in differing if _is_readable_file(checkout, path)]
    if not edited or sum((checkout.path / path).stat().st_size for path in edited) > limit_bytes:
        return None
    scratch = checkout.git_dir / "scratch-index"
    disk.remove(scratch.with_suffix(".lock"))
    shutil.copy2(checkout.index, scratch)  # Without its time, the copy would hide a same-size edit.
    git = checkout.git.with_variables(GIT_INDEX_FILE=scratch)
    git.run("update-index", "-z", "--stdin", stdin=nul_separated(edited))
    return git.text("write-tree")


def _is_on_its_branch(checkout: Checkout) -> bool:
    head = checkout.path / ".git/HEAD"
    if not (checkout.branches and _is_readable_file(checkout, ".git/HEAD")):
        return False
    return head.read_bytes().strip() == os.fsencode(f"ref: {HEADS}{checkout.branches.current}")


def _is_readable_file(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    is_regular = disk.is_file(checkout.path, path) and not file.is_symlink() and file.is_file()
    return is_regular and os.access(file, os.R_OK)
