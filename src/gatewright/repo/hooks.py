"""The commit hooks that the user's `git commit` would run, in a version that a candidate cannot have edited."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.repo import copies
from gatewright.repo.checkout import Checkout
from gatewright.repo.lender import Lender
from gatewright.repo.objects import EXECUTABLE, SYMLINK, tree_entries
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace

NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")


@dataclass(frozen=True)
class Hook:
    name: str
    path: Path


def has_commit_hooks(repo: Repository, base: str) -> bool:
    folder = _hooks_folder(repo)
    return any(_is_active(repo, base, folder / name) for name in NAMES)


def commit_hooks(repo: Repository, base: str, workspace: Workspace) -> list[Hook]:
    """In the order in which git runs them.

    Hooks find their helpers relative to themselves, so those that live among the project's files are run from a whole
    checkout of the base, beside the workspace.
    """
    folder = _hooks_folder(repo)
    hooks = [Hook(name, folder / name) for name in NAMES if _is_active(repo, base, folder / name)]
    if not any(_in_tree(repo, hook.path) or _tracked_target(repo, base, hook.path) for hook in hooks):
        return hooks
    checkout = Checkout(Lender.of(repo), workspace.folder / "base", workspace.folder / "base-git", workspace.lock_fd)
    commit = repo.resolved(base)
    checkout.restore(commit, commit)
    if inside := _in_tree(repo, folder):
        for path in copies.paths_to_copy(checkout, NAMES if inside == "." else [inside]):
            copies.copy(checkout, path)
    moved = [Hook(hook.name, _in_base(repo, base, checkout, hook)) for hook in hooks]
    return [hook for hook in moved if _is_executable(hook.path)]


def _hooks_folder(repo: Repository) -> Path:
    return (repo.root / replace(repo.git, overrides=()).text("rev-parse", "--git-path", "hooks")).resolve()


def _in_tree(repo: Repository, path: Path) -> str | None:
    inside = path.is_relative_to(repo.root) and not path.is_relative_to(repo.common_dir)
    return str(path.relative_to(repo.root)) if inside else None


def _mode(repo: Repository, base: str, path: Path) -> str | None:
    inside = _in_tree(repo, path)
    entry = tree_entries(repo.git, base, inside).get(inside) if inside else None
    return entry.mode if entry else None


def _tracked_target(repo: Repository, base: str, path: Path) -> str | None:
    """The tracked script that an untracked link, such as one in .git/hooks, points to."""
    target = Path(os.path.realpath(path))
    linked = path.is_symlink() and not _mode(repo, base, path) and _mode(repo, base, target)
    return _in_tree(repo, target) if linked else None


def _is_active(repo: Repository, base: str, path: Path) -> bool:
    if mode := _mode(repo, base, path) or _mode(repo, base, Path(os.path.realpath(path))):
        return mode in (EXECUTABLE, SYMLINK)
    inside = _in_tree(repo, path)
    return _is_executable(path) and not (inside and repo.git.fields("ls-files", "-z", "--", inside))


def _is_executable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)


def _in_base(repo: Repository, base: str, checkout: Checkout, hook: Hook) -> Path:
    inside = _in_tree(repo, hook.path)
    target = _tracked_target(repo, base, hook.path)
    if not inside and not target:
        return hook.path
    path = checkout.path / (inside or f".git/hooks/{hook.name}")
    if target:  # Still a link, since one script may serve several hooks and go by the name that it was called by.
        path.unlink(missing_ok=True)
        path.symlink_to(checkout.path / target)
    return path
