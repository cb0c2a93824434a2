"""A workspace is a private repository in which one agent or check works at a time."""

import os
import re
import shutil
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace as with_changes
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self

import msgspec
from msgspec.structs import replace

from gatewright.core.scope import matcher
from gatewright.disk_full import require_space
from gatewright.errors import GatewrightError
from gatewright.repo import disk, ignored_files
from gatewright.repo.checkout import MADE_BY_SETUP, Checkout
from gatewright.repo.hidden_files import LONGEST_HISTORY, Hides
from gatewright.repo.ignores import is_dropping
from gatewright.repo.lender import Branches, Lender
from gatewright.repo.objects import give_commit, index_entries, tree_entries
from gatewright.repo.pruning import Fresh
from gatewright.repo.repository import Repository
from gatewright.repo.scanning import FolderReader, scan
from gatewright.repo.snapshot import Snapshot, SnapshotRequest, changed_paths, take_snapshot, tree_with_edits

CLAIM = "claim"
STATE = "state.json"
TURN_SECONDS = 2
_CORES = threading.Semaphore(os.cpu_count() or 1)  # Only so many workspaces run git at once, so that some start early.
_LOCK_FILE = re.compile(r"[.-]lockb?(\.json|\.yaml|\.hcl)?$|(^|/)go\.sum$")


class Vanished(GatewrightError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"The workspace {path} was deleted while it was in use, so what was done in it is lost.")


class _State(msgspec.Struct, frozen=True):
    commit: str = ""
    head: str = ""
    prepared: str | None = None
    # Paths are bytes here because JSON cannot hold a name that is not UTF-8.
    copied: tuple[bytes, ...] = ()
    leftovers: tuple[bytes, ...] = ()
    """What setup left that nothing ignores."""
    installed: tuple[bytes, ...] = ()
    """Everything untracked that was there after setup."""
    private: tuple[bytes, ...] = ()
    """Ignored files that belong to the last run, which the next reset deletes."""
    hidden: tuple[str, ...] = ()
    branches: Branches | None = None


def owner_of(folder: Path) -> str | None:
    return disk.read_if_present(folder / CLAIM).decode() or None


def has_index(folder: Path | str) -> bool:
    """Return whether the workspace in this folder has been checked out, and has not handed its files over since."""
    return disk.is_there(f"{folder}/git/index")


def checkout_in(folder: Path, lender: Lender, lock_fd: int) -> Checkout:
    return Checkout(lender, folder / "files", folder / "git", lock_fd)


class Workspace:
    def __init__(self, repo: Repository, folder: Path, slot: int, lock: BinaryIO, hidden: tuple[str, ...]) -> None:
        self.folder = folder
        self.path = folder / "files"
        self.out = folder / "out"
        self.scratch = folder / "scratch"  # for a harness's own files, which may hold a login
        self.slot = slot
        self.lock_fd = lock.fileno()
        self._repo = repo
        self._lender = Lender.of(repo)
        self._lock = lock
        self._fresh: Fresh | None = None
        self._state = self._load()
        if hidden:
            self._save(replace(self._state, hidden=hidden))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    @property
    def commit(self) -> str:
        """Return the commit of the last reset; empty before the first."""
        return self._state.commit

    @property
    def hidden(self) -> tuple[str, ...]:
        """Return the patterns of what is kept out of it.

        They never change. Reset it only to commits redacted by them.
        """
        return self._state.hidden

    @cached_property
    def hides(self) -> Hides:
        return matcher(self.hidden)

    @property
    def installed(self) -> tuple[str, ...]:
        """Return all that was untracked after the last successful setup. A whole folder ends in a slash."""
        return _decoded(self._state.installed)

    @property
    def prepared(self) -> str | None:
        """Return the key of the last successful setup, for as long as what it installed is still there."""
        intact = all(os.path.lexists(self.path / path) for path in self.installed)
        return self._state.prepared if intact else None

    @property
    def has_vanished(self) -> bool:
        """Say whether its files were deleted from outside, even if the folder has been made again.

        An agent may delete `.git` or most of the files as a part of its work, but has no reason to delete both.
        """
        if not (self._is_locked and disk.is_folder(self.path)):
            return True
        if disk.is_there(f"{self.path}/.git") or not self.commit:
            return False
        tracked = tree_entries(self._lender.git, self.commit)
        return 2 * sum(disk.is_there(f"{self.path}/{path}") for path in tracked) <= len(tracked)

    @property
    def _is_locked(self) -> bool:
        """Return whether this process still holds the workspace.

        If the lock was deleted with the whole pool, whatever is at this path now belongs to another step.
        """
        return os.fstat(self.lock_fd).st_nlink > 0

    @property
    def holds_files(self) -> bool:
        return self._is_locked and disk.is_folder(self.path) and any(self.path.iterdir())

    def require_present(self) -> None:
        if self.has_vanished:
            raise Vanished(self.path)

    def claim(self, owner: str) -> None:
        """Mark the workspace as holding edits that are in no snapshot, so that only their owner gets it again."""
        disk.write_durably(self.folder / CLAIM, owner.encode())

    def release_claim(self) -> None:
        if not (self._is_locked and self.folder.is_dir()):
            return
        disk.make_empty(self.scratch)
        disk.remove(self.folder / CLAIM)
        disk.sync_folder(self.folder)

    def reset(
        self, commit: str, *, head: str | None = None, branches: Branches | None = None, fresh: Fresh | None = None
    ) -> None:
        """Make the files exactly the commit's. With `head`, they show as staged on it.

        Ignored files and what `setup` left stay, unless the workspace is to be `fresh`.
        """
        commit, head = self._repo.resolved(commit), self._repo.resolved(head or commit)
        self._lender = Lender.of(self._repo)  # which reads the user's settings once, and holds them until the next
        self._remove_copies()
        self._remove_private_files()
        disk.make_empty(self.out)
        disk.make_empty(self.scratch)
        self._fresh = fresh
        if fresh:
            self._save(replace(self._state, prepared=None, leftovers=(), installed=()))
        with turn_at(_CORES):
            with_changes(self.checkout(), branches=branches).restore(commit, head)
        self._save(replace(self._state, commit=commit, head=head, branches=branches))

    def fill(self, commit: str) -> None:
        """Give its files to a workspace that no step has had. Unlike `reset`, this takes no turn from a step."""
        has_had_a_step = self._state.branches is not None
        if not has_had_a_step:
            self.checkout().restore(commit, commit)
            self._save(replace(self._state, commit=commit, head=commit))

    def copy_in(self, paths: Iterable[str]) -> None:
        """Copy untracked files and folders from the user's checkout. They stay until the next reset."""
        self._remove_copies()
        checkout = self.checkout()
        pools, hides = self.folder.parent, self.hides if self.hidden else None
        found = paths_to_copy(checkout, paths, hides)
        wanted = [path for path in found if not (self._repo.root / path).is_relative_to(pools)]
        if wanted:
            self._save(replace(self._state, copied=_encoded(wanted)))  # First, so that a kill leaves none unrecorded.
            for path in wanted:
                copy(checkout, path, hides)
            self.checkout().renew_dot_git(self._state.head)

    def put_back(self, ignored: str) -> None:
        """Write the files of a commit of ignored files. They stay until the next reset."""
        files, tracked = (tree_entries(self._lender.git, commit) for commit in (ignored, self.commit))
        paths = [
            path
            for path in files
            if not (
                self.hides(path) or path in tracked.folders or any(p in tracked for p in (path, *disk.parents(path)))
            )
        ]
        self._save(replace(self._state, private=_encoded(paths)))  # First, so that a kill leaves none unrecorded.
        ignored_files.put_back(self.checkout(), ignored, paths)

    def lend(self, commits: Iterable[str]) -> None:
        """Let the agent read commits that it set aside. A workspace without hidden paths borrows them anyway."""
        checkout = self.checkout()
        for commit in commits if self.hidden else ():
            if not any(map(self.hides, tree_entries(self._lender.git, commit))):
                give_commit(checkout.git, self._lender.objects, checkout.git_dir / "packs", self.path / ".git", commit)

    def mark_prepared(self, key: str | None) -> None:
        """Call with None before setup runs, and with its key once it has succeeded."""
        if key is None:
            self._save(replace(self._state, prepared=None))
            return
        copied = _decoded(self._state.copied)
        checkout, tracked = self.checkout(sparing=copied), tree_entries(self._lender.git, self.commit)
        untracked = set(checkout.unblock(tracked.folders).files).difference(tracked)
        made = untracked.intersection(checkout.recall(MADE_BY_SETUP)).union(checkout.written_since_reset(untracked))
        checkout.remember(MADE_BY_SETUP, made)
        leftovers = checkout.strays(self.commit)
        self._save(replace(self._state, leftovers=_encoded(leftovers)))
        checkout = self.checkout()
        checkout.restore(self.commit, self._state.head)
        installed = [
            path
            for path in checkout.untracked("--directory", "--exclude=__pycache__/")
            if not any(disk.is_within(copy, [path]) for copy in copied)
        ]
        self._save(replace(self._state, prepared=key, installed=_encoded(installed)))

    def changed(self) -> list[str]:
        """Return the paths that differ from the last reset."""
        self.require_present()
        with turn_at(_CORES):
            return changed_paths(self.checkout(), self.commit)

    def snapshot(
        self,
        *,
        base: str,
        limit_bytes: int,
        whole: str | None = None,
        ignored: Collection[str] = (),
        reports: Collection[str] = (),
    ) -> Snapshot:
        """Store the files as they are in the user's repository. The base's .gitignore files still apply.

        If it was reset to a redacted commit, `whole` is the one that this stands in for.
        """
        self.require_present()
        request = SnapshotRequest(self.commit, whole or self.commit, base, limit_bytes, self.hides, ignored, reports)
        with turn_at(_CORES):
            taken = take_snapshot(self.checkout(), request)
        self._save(replace(self._state, private=tuple(sorted({*self._state.private, *_encoded(taken.private)}))))
        return with_changes(taken, left_out=tuple(sorted({*taken.left_out, *self._dropped_spared_files()})))

    def _dropped_spared_files(self) -> list[str]:
        """Return the files of `setup` and `copy` that were edited, and the lock files that `setup` created."""
        checkout, tracked = self.checkout(), tree_entries(self._lender.git, self.commit or "HEAD")
        spared = [path.rstrip("/") for path in checkout.spared if not is_dropping(path)]
        reader = FolderReader(self.path)
        files = [
            file
            for path in spared
            for file in (scan(reader, start=path).files if disk.is_folder(self.path / path) else [path])
            if file not in tracked
        ]
        locks = [path for path in _decoded(self._state.leftovers) if _LOCK_FILE.search(path) and path not in tracked]
        return [*checkout.modified_since_reset(files), *(path for path in locks if disk.look(self.path, path))]

    def tracked_edits(self, limit_bytes: int, *, with_staged: bool) -> str | None:
        """Store the tracked files as a command has rewritten them, and return that tree if it differs."""
        with turn_at(_CORES):
            return tree_with_edits(self.checkout(), limit_bytes, with_staged=with_staged)

    def checkout(self, sparing: tuple[str, ...] | None = None) -> Checkout:
        spared = _decoded(self._state.copied + self._state.leftovers) if sparing is None else sparing
        depth = LONGEST_HISTORY if self.hidden else None
        plain = checkout_in(self.folder, self._lender, self.lock_fd)
        return with_changes(plain, spared=spared, depth=depth, branches=self._state.branches, fresh=self._fresh)

    def _remove_private_files(self) -> None:
        for path in _decoded(self._state.private) if disk.is_folder(self.path) else ():
            if disk.look(self.path, path):
                disk.remove(self.path / path)
                with suppress(OSError):  # at the first folder that has something else in it
                    for folder in reversed([*disk.parents(path)]):
                        (self.path / folder).rmdir()
        self._save(replace(self._state, private=()))

    def _remove_copies(self) -> None:
        for path in _decoded(self._state.copied) if disk.is_folder(self.path) else ():
            disk.remove_within(self.path, path)
        self._save(replace(self._state, copied=()))

    def _load(self) -> _State:
        try:
            return msgspec.json.decode(disk.read_if_present(self.folder / STATE), type=_State)
        except msgspec.DecodeError:
            if not owner_of(self.folder):  # New, half made or half deleted.
                disk.make_empty(self.folder)
                self.path.mkdir()
                self.out.mkdir()
            return _State()

    def _save(self, state: _State) -> None:
        if state != self._state:
            disk.write_durably(self.folder / STATE, msgspec.json.encode(state))
            self._state = state


@contextmanager
def turn_at(turns: threading.Semaphore) -> Iterator[None]:
    """Wait for a turn, but not for long, since whoever has it may be stuck on a filter or the network."""
    has_turn = turns.acquire(timeout=TURN_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            turns.release()


def _encoded(paths: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(map(os.fsencode, paths))


def _decoded(paths: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(map(os.fsdecode, paths))


# Bringing untracked files, such as `.env`, from the user's checkout into another


def paths_to_copy(checkout: Checkout, patterns: Iterable[str], hides: Hides | None = None) -> list[str]:
    """Return the files and whole folders that match, and that neither the user's checkout nor this one tracks."""
    root = checkout.lender.root
    matches = sorted({path for pattern in patterns for path in _matches(root, pattern)})
    if not matches:
        return []
    tracked = {*index_entries(checkout.lender.git), *index_entries(checkout.git)}
    folders = disk.folders_of(tracked)

    def untracked(path: str) -> Iterator[str]:
        source = root / path
        if ".git" in path.split("/") or not tracked.isdisjoint([path, *disk.parents(path)]):
            return
        if path in folders:
            for child in sorted(source.iterdir()) if source.is_dir() else ():
                yield from untracked(f"{path}/{child.name}")
        elif (source.is_file() or source.is_dir()) and not checkout.path.is_relative_to(source):
            yield path

    found = dict.fromkeys(path for match in matches for path in untracked(match) if not _reveals(root, path, hides))
    return [path for path in found if not any(folder in found for folder in disk.parents(path))]


def copy(checkout: Checkout, path: str, hides: Hides | None = None) -> None:
    root = checkout.lender.root
    source, copied = root / path, checkout.path / path

    def left_out(folder: str, names: list[str]) -> list[str]:
        inside = Path(folder).relative_to(root)
        return [name for name in names if _is_special(Path(folder, name)) or _reveals(root, f"{inside}/{name}", hides)]

    for folder in disk.parents(path):
        if not disk.is_folder(checkout.path / folder):
            disk.make_empty(checkout.path / folder)
    disk.remove(copied)
    try:
        if source.is_dir():
            shutil.copytree(source, copied, symlinks=True, ignore=left_out)
        else:
            shutil.copy2(source, copied)
    except OSError as error:
        require_space(checkout.path, said=str(error))
        remedy = "Make it readable, or take it out of `copy` in gatewright.toml."
        raise GatewrightError(f"{path} could not be copied into a workspace: {error}", remedy) from error


def _matches(root: Path, pattern: str) -> list[str]:
    path = Path(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts or any("**" in p and p != "**" for p in path.parts):
        remedy = "Give a path inside the repository, such as `.env` or `config/**/*.key`."
        raise GatewrightError(f"`copy` cannot use {pattern!r}.", remedy)
    found = [root / path] if os.path.lexists(root / path) else root.glob(str(path))
    return [str(match.relative_to(root)) for match in found if match != root]


def _is_special(path: Path) -> bool:
    return path.is_socket() or path.is_fifo()


def _reveals(root: Path, path: str, hides: Hides | None) -> bool:
    """Return whether it is hidden, or leads by a link to what is, or is the bytecode of that."""
    if hides is None:
        return False
    real = Path(os.path.realpath(root / path))
    names = {path, str(real.relative_to(root))} if real.is_relative_to(root) else {path}
    sources = {re.sub(r"__pycache__/([^/.]+)\.[^/]*pyc$", r"\1.py", name) for name in names}
    return any(hides(f"{name}/" if real.is_dir() else name) for name in names | sources)
