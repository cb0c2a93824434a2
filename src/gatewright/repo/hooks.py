"""This module finds the commit hooks that the user's `git commit` would run, in a version that a candidate cannot have
edited.

Hooks often find the project from their own path, with `cd "$(dirname "$0")/.."`. So one that lives in the repository
is run from the same place in the workspace. From anywhere else it would judge other files than the change.
"""

import os
import posixpath
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.objects import EXECUTABLE, SYMLINK, tree_entries
from gatewright.repo.repository import Repository

NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")
BESIDE_ITSELF = re.compile(r'(?:\$\(dirname [^)]*\)|\$\{0%/\*\})"?/([\w./-]+)')  # how a shell script names a helper


@dataclass(frozen=True)
class Hook:
    name: str
    path: Path


def has_commit_hooks(repo: Repository, base: str) -> bool:
    folder = _hooks_folder(repo)
    return any(_is_active(repo, base, folder / name) for name in NAMES)


def install_hooks(repo: Repository, base: str, commit: str, files: Path) -> tuple[list[Hook], list[str]]:
    """Put the hooks into a workspace that holds `commit`.

    Return them in the order in which git runs them, and the tracked files that were put back as the base has them.
    """
    folder = _hooks_folder(repo)
    names = [name for name in NAMES if _is_active(repo, base, folder / name)]
    place = ".git/hooks" if folder == (repo.common_dir / "hooks").resolve() else _in_tree(repo, folder)
    if place is None:
        return [Hook(name, folder / name) for name in names], []
    _copy_untracked(repo, base, folder, files, place)
    own = _own_files(repo, base, folder, place, names)
    changed = (change.path for change in repo.changes(base, commit) if change.status != "added")
    restored = [path for path in changed if disk.is_within(path, own)]
    for path in restored:
        _write_as_in_base(repo, base, files, path)
    return [Hook(name, files / place / name) for name in names], restored


def _own_files(repo: Repository, base: str, folder: Path, place: str, names: list[str]) -> list[str]:
    """Return the paths of the hooks' folder, of the scripts that they are links to, and of the helpers beside them."""
    # Husky's stubs in `.husky/_` run the scripts in `.husky`.
    own = list(names) if place == "." else [place.removesuffix("/_")]
    for name in names:
        own += filter(None, [_tracked_target(repo, base, folder / name)])
        script = repo.read(base, posixpath.normpath(f"{place}/{name}")) or disk.read_if_present(folder / name)
        helpers = (posixpath.normpath(f"{place}/{path}") for path in BESIDE_ITSELF.findall(os.fsdecode(script)))
        own += [path for path in helpers if _mode(repo, base, repo.root / path)]
    return own


def _copy_untracked(repo: Repository, base: str, folder: Path, files: Path, place: str) -> None:
    """Copy the hooks' folder from the user's checkout. A link to a tracked script leads to the workspace's."""
    entries = [folder / name for name in NAMES] if place == "." else list(folder.glob("*"))
    for source in entries:
        if source.suffix == ".sample" or _mode(repo, base, source) or not os.path.lexists(source):
            continue
        copy = _cleared(files, posixpath.normpath(f"{place}/{source.name}"))
        if source.is_symlink():
            target = _tracked_target(repo, base, source)
            copy.symlink_to(files / target if target else os.path.realpath(source))
        elif source.is_dir():
            shutil.copytree(source, copy, ignore_dangling_symlinks=True)
        elif source.is_file():
            shutil.copy2(source, copy)


def _write_as_in_base(repo: Repository, base: str, files: Path, path: str) -> None:
    file, content, mode = _cleared(files, path), repo.read(base, path) or b"", _mode(repo, base, repo.root / path)
    if mode == SYMLINK:
        file.symlink_to(os.fsdecode(content))
    else:
        file.write_bytes(content)
        file.chmod(0o755 if mode == EXECUTABLE else 0o644)


def _cleared(files: Path, path: str) -> Path:
    """Make room for a file, with no link on the way to it: the candidate may have put one anywhere."""
    for folder in disk.parents(path):
        if not disk.is_folder(files / folder):
            disk.make_empty(files / folder)
    disk.remove(files / path)
    return files / path


def _hooks_folder(repo: Repository) -> Path:
    if "core.hookspath" not in repo.settings():
        return (repo.common_dir / "hooks").resolve()
    return (repo.root / replace(repo.git, overrides=()).text("rev-parse", "--git-path", "hooks")).resolve()


def _in_tree(repo: Repository, path: Path) -> str | None:
    inside = path.is_relative_to(repo.root) and not path.is_relative_to(repo.common_dir)
    return str(path.relative_to(repo.root)) if inside else None


def _mode(repo: Repository, base: str, path: Path) -> str | None:
    inside = _in_tree(repo, path)
    entry = tree_entries(repo.git, base, inside).get(inside) if inside else None
    return entry.mode if entry else None


def _tracked_target(repo: Repository, base: str, path: Path) -> str | None:
    """Return the tracked script that an untracked link, such as one in .git/hooks, points to."""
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
