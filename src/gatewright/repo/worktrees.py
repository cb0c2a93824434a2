"""Who is using a branch."""

import os
from pathlib import Path

from gatewright.repo.disk import read_if_present
from gatewright.repo.git import Git

# These detach HEAD, so that the branch looks unused, and come back to it when they finish.
AWAY_FROM_BRANCH = {
    "rebase-merge/head-name": "rebase",
    "rebase-merge/update-refs": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisect",
}
ON_BRANCH = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "rebase-apply": "`git am`",
}


def checkouts_of(git: Git, common_dir: Path, branch: str) -> list[Path]:
    """The worktrees that have the branch checked out, leaving out those that were deleted."""
    if all(_is_elsewhere(git_dir, common_dir, branch) for git_dir in _git_dirs(common_dir)):
        return []
    records = git.text("worktree", "list", "--porcelain", "-z").split("\0\0")
    worktrees = [dict(line.partition(" ")[::2] for line in record.split("\0")) for record in records]
    return [Path(w["worktree"]) for w in worktrees if w.get("branch") == f"refs/heads/{branch}" and "prunable" not in w]


def operation_holding(common_dir: Path, branch: str) -> str | None:
    """The rebase or bisect, in any worktree, that will come back to the branch."""
    for git_dir in _git_dirs(common_dir):
        for name, operation in AWAY_FROM_BRANCH.items():
            if {branch, f"refs/heads/{branch}"} & set(os.fsdecode(read_if_present(git_dir / name)).split("\n")):
                return operation
    return None


def operation_in(git_dir: Path) -> str | None:
    return next((operation for name, operation in ON_BRANCH.items() if (git_dir / name).exists()), None)


def _git_dirs(common_dir: Path) -> tuple[Path, ...]:
    return (common_dir, *common_dir.glob("worktrees/*"))


def _is_elsewhere(git_dir: Path, common_dir: Path, branch: str) -> bool:
    """Whether its HEAD plainly names another branch. Only git can read a reftable, or follow a symbolic branch."""
    ref = os.fsdecode(read_if_present(git_dir / "HEAD")).strip().removeprefix("ref: ")
    is_plain = ref.startswith("refs/heads/") and not (common_dir / "reftable").exists()
    return is_plain and ref != f"refs/heads/{branch}" and not read_if_present(common_dir / ref).startswith(b"ref:")
