"""A checkout is a folder of files that the engine tracks with a git directory and an index of its own."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.git import Git, GitError, nul_separated, split_at_nuls
from gatewright.repo.ignores import DROPPINGS, exactly
from gatewright.repo.lender import UNNAMED, Branches, Lender
from gatewright.repo.objects import OF_INDEX, Entries, Listing, give_objects, index_entries, put_in_index, tree_entries
from gatewright.repo.pruning import Fresh, prune
from gatewright.repo.scanning import MISLEADING, FolderReader, Scan, remove_what_blocks_git, scan

# Files in the engine's git directory.
HOLDS = "holds"
GIVEN_REFS = "given-refs"  # the refs that `.git` had before the agent started
# These are lists of paths, for `remember` and `recall`.
EDITED = "edited"  # the files that the last agent changed or added
FOUND_AT_RESET = "found-at-reset"
MADE_BY_SETUP = "made-by-setup"
UNBLOCKED = "unblocked"  # special files that were deleted since the last reset, so that git could run
TEMPORARY_INDEX = "temporary-index"


@dataclass(frozen=True)
class Checkout:
    lender: Lender
    path: Path
    git_dir: Path
    lock_fd: int
    spared: tuple[str, ...] = ()
    """Untracked paths that count as ignored. Folders may end in a slash."""
    depth: int | None = None
    """How many commits its `.git` gets a copy of. With None it borrows them all."""
    branches: Branches | None = None
    fresh: Fresh | None = None
    """With this, `restore` deletes ignored files too."""

    @cached_property
    def git(self) -> Git:
        return replace(self.lender.engine_git(self.git_dir, self.path), locks=(self.lock_fd,))

    @property
    def index(self) -> Path:
        return self.git_dir / "index"

    @property
    def ignored(self) -> list[str]:
        return [*(() if self.fresh else DROPPINGS), *map(exactly, self.spared)]

    @property
    def exclusions(self) -> list[str]:
        """Return the excluded patterns as git options, which no .gitignore can overrule."""
        return [f"--exclude={pattern}" for pattern in self.ignored]

    @property
    def last_restored(self) -> str:
        """Return the commit of the last restore, unless that was the first or the index has changed since."""
        commit, _, stamp = disk.read_if_present(self.git_dir / HOLDS).decode(errors="replace").partition(" ")
        return commit if stamp and stamp == self._index_stamp() else ""

    def restore(self, commit: str, head: str) -> None:
        """Make the files exactly the commit's. Unless it is to be fresh, ignored ones stay."""
        self.lender.fetch_files(commit, head)
        tree = tree_entries(self.lender.git, commit)
        if not (disk.is_folder(self.path) and self.index.is_file()):
            self._start_over()
        try:
            self._write_files(commit, tree)
        except (GitError, OSError):
            self._start_over()
            self._write_files(commit, tree)
        self.renew_dot_git(head)
        if self.fresh:
            prune(self.path, self.reader(), tree.keys(), tree.folders, self.fresh)
        for path, pinned in tree.submodules.items():
            if inner := self.submodule(commit, path, pinned):
                inner.restore(pinned, pinned)
            elif disk.is_within(path, self.spared):
                disk.remove_within(self.path, f"{path}/.git")  # It points into the `.git` that was just replaced.
            else:
                disk.make_empty(self.path / path)

    def renew_dot_git(self, head: str) -> None:
        dot_git = self.path / ".git"
        branches = self.branches or Branches(UNNAMED, UNNAMED, head)
        self.lender.make_agent_dir(dot_git, branches, self.index, self.ignored)
        self.lender.write_refs(dot_git, branches, head, has_history=self.depth is None)
        shutil.copyfile(dot_git / "packed-refs", self.git_dir / GIVEN_REFS)
        if self.depth is None:
            self.lender.lend_history(dot_git)
        else:
            history = self.lender.git.text("rev-list", "--reverse", f"--max-count={self.depth}", head, "--").split()
            give_objects(self.git, self.lender.objects, self.git_dir / "packs", dot_git, history)

    def submodule(self, commit: str, path: str, pinned: str) -> "Checkout | None":
        """Return the checkout of one of the commit's submodules, if the user has its files."""
        lender = self.lender.submodule(self._submodule_name(commit, path), path, pinned)
        if lender is None:
            return None
        git_dir = self.git_dir / "submodules" / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        inside = (spared.removeprefix(f"{path}/") for spared in self.spared if spared.startswith(f"{path}/"))
        spared, fresh = tuple(filter(None, inside)), self.fresh and self.fresh.inside(path)
        return Checkout(lender, self.path / path, git_dir, self.lock_fd, spared, self.depth and 1, fresh=fresh)

    def _submodule_name(self, commit: str, path: str) -> str:
        with contextlib.suppress(GitError):  # There may be no .gitmodules, or a broken one.
            for key, value in self.lender.git.config(f"--blob={commit}:.gitmodules").items():
                if key.endswith(".path") and value == path and ".." not in key.split("/"):
                    return key.removeprefix("submodule.").removesuffix(".path")
        return path

    def unblock(self, tracked_folders: Container[str]) -> Scan:
        """Scan the files, and delete the special ones that would block git. Call it before git looks at them."""
        found = scan(self.reader(), self.spared, tracked_folders)
        if removed := remove_what_blocks_git(self.path, found):
            self.remember(UNBLOCKED, [*self.recall(UNBLOCKED), *removed])
        return found

    def written_since_reset(self, untracked: Collection[str]) -> list[str]:
        """Return the files that are new or modified. Times alone would miss one that was moved into place."""
        if not disk.look(self.git_dir, FOUND_AT_RESET):
            return []
        old = set(self.recall(FOUND_AT_RESET))
        return [
            *(path for path in untracked if path not in old),
            *self.modified_since_reset(old.intersection(untracked)),
        ]

    def modified_since_reset(self, paths: Iterable[str]) -> list[str]:
        reset = disk.look(self.git_dir, FOUND_AT_RESET)
        return [
            path
            for path in paths
            if reset and (found := disk.look(self.path, path)) and found.st_mtime_ns >= reset.st_mtime_ns
        ]

    def remember(self, name: str, paths: Iterable[str]) -> None:
        self.git_dir.mkdir(exist_ok=True)
        (self.git_dir / name).write_bytes(nul_separated(paths))

    def recall(self, name: str) -> list[str]:
        return split_at_nuls(disk.read_if_present(self.git_dir / name))

    def untracked(self, *options: str) -> list[str]:
        return self.git.fields("ls-files", "-z", "--others", *options)

    def strays(self, commit: str) -> list[str]:
        """Return what `restore` would delete: untracked files and whole folders that are not ignored."""
        options = ("--directory", "--exclude-standard", *self.exclusions)
        filled = set(self.untracked(*options, "--no-empty-directory"))
        # A folder that holds only ignored files is no stray, but one that holds nothing at all is.
        found = [p for p in self.untracked(*options) if p in filled or not any(disk.files_under(self.path, p[:-1]))]
        for path, pinned in index_entries(self.git).submodules.items():
            if inner := self.submodule(commit, path, pinned):
                found += [f"{path}/{stray}" for stray in inner.strays(pinned)]
            elif any(disk.files_under(self.path, path)):
                found.append(f"{path}/")
        return found

    def reader(self) -> FolderReader:
        return FolderReader(self.path, self.git_dir if self.git_dir.is_dir() else None)

    def _start_over(self) -> None:
        disk.remove(self.git_dir)
        disk.make_empty(self.path)

    def _write_files(self, commit: str, tree: Listing) -> None:
        settings_changed = self.lender.make_engine_dir(self.git_dir)
        disk.remove(self.git_dir / "index.lock")
        before = self.indexed()
        found = scan(self.reader(), self.spared, before.folders | tree.folders)
        for path in found.special:  # Git would leave them, or wait for ever to read one.
            disk.remove_within(self.path, path)
        disk.remove(self.git_dir / UNBLOCKED)
        if (settings_changed or before.named(".gitattributes") != tree.named(".gitattributes")) and before:
            put_in_index(self.git, before)  # The same blob may now be a different file, so have all of them written.
        folders = ["", *(f"{folder}/" for folder in sorted(before.folders | tree.folders))]
        self._remove_what_misleads_git(folders, found, before, tree)
        # Commits with one tree share one listing. Looking at the files takes less than half as long as resetting them.
        if before is not tree or self._is_touched():
            self.git.run("read-tree", "--reset", "-u", commit)
        if not self.fresh:
            self._remove_stale_bytecode(folders, found, tree)
            is_tidy = found.has_only(before) and not before.submodules
            if not is_tidy or before.folders - tree.folders:  # a folder that is no longer tracked may have stayed
                self.git.run("clean", "-ffdq", *self.exclusions)
            self.remember(FOUND_AT_RESET, set(found.files).difference(before.keys()))
        # A first index is as new as its files, so git reads them all each time. The next restore has to replace it.
        if before:
            (self.git_dir / HOLDS).write_text(f"{commit} {self._index_stamp()}")

    def _is_touched(self) -> bool:
        """Return whether a tracked file is gone, or has other times or another size than the index says."""
        done = self.git.run("diff-files", "--name-only", "--ignore-submodules=dirty")
        return bool(done.stdout or done.stderr)  # Git only warns of a file in a folder that it may not enter.

    def indexed(self) -> Listing:
        """Return the index's entries.

        If the index is as the last restore left it, that commit's listing is likely to be at hand.
        """
        if not self.index.exists():
            return Listing("", OF_INDEX)
        if commit := self.last_restored:
            with contextlib.suppress(GitError):  # It may have been collected as garbage.
                return tree_entries(self.lender.git, commit)
        return index_entries(self.git)

    def _index_stamp(self) -> str:
        found = disk.look(self.git_dir, "index")
        return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}" if found else ""

    def _remove_what_misleads_git(self, folders: Iterable[str], found: Scan, *tracked: Listing) -> None:
        """Delete links in place of folders, nested repositories and untracked rules, which outlive `clean`."""
        for folder in folders:
            names = MISLEADING
            if folder in found.contents:
                names = names.intersection(found.contents[folder].notable)
            elif folder and os.path.islink(f"{self.path}/{folder[:-1]}"):  # noqa: PTH114 (never raises)
                (self.path / folder).unlink()
            elif not disk.is_there(f"{self.path}/{folder}"):
                continue
            for path in (folder + name for name in names):
                if not any(path in each for each in (*tracked, self.spared)):
                    disk.remove_within(self.path, path)

    def _remove_stale_bytecode(self, folders: Iterable[str], found: Scan, tracked: Listing) -> None:
        """Delete compiled Python files.

        Python trusts bytecode if its source has the same size and was written in the same second.
        """
        with_cache = {folder for folder, content in found.contents.items() if "__pycache__" in content.notable}
        for folder in with_cache.intersection(folders):
            cache = self.path / folder / "__pycache__"
            if not (disk.is_folder(cache) and disk.look(self.path, f"{folder}__pycache__")):
                continue
            for compiled in cache.glob("*.pyc"):
                if f"{folder}__pycache__/{compiled.name}" not in tracked and _may_be_stale(compiled):
                    disk.remove(compiled)
            with contextlib.suppress(OSError):
                cache.rmdir()  # Or a deleted package could still be imported, as a namespace.


def _may_be_stale(compiled: Path) -> bool:
    source = compiled.parent.parent / f"{compiled.name.partition('.')[0]}.py"
    return not source.exists() or source.stat().st_ctime_ns >= compiled.lstat().st_mtime_ns


# Storing some of a checkout's files in the user's repository, without touching the checkout's index


def sizes_of(root: Path, paths: Iterable[str]) -> dict[str, int]:
    """Return the size of each path that git can store: a link, or a regular file that can be read."""
    return {
        path: found.st_size
        for path in paths
        if (found := disk.look(root, path))
        and (stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and os.access(root / path, os.R_OK)))
    }


def store(checkout: Checkout, paths: list[str]) -> Entries:
    if not paths:
        return {}
    git = empty_index(checkout)
    update_index(git, paths, "--add")
    return dict(index_entries(git))


def empty_index(checkout: Checkout) -> Git:
    """Return the checkout's git with a temporary index, which lasts until the next call."""
    index = checkout.git_dir / TEMPORARY_INDEX
    disk.remove(index)
    disk.remove(index.with_suffix(".lock"))
    return checkout.git.with_variables(GIT_INDEX_FILE=index)


def update_index(git: Git, paths: list[str], *options: str) -> bytes:
    """Return git's complaints."""
    return git.run("update-index", "-z", *options, "--stdin", stdin=nul_separated(paths)).stderr if paths else b""
