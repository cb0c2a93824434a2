"""A pool keeps workspaces across runs for each kind of work, because resetting one is quicker than making one."""

import hashlib
import itertools
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from gatewright.disk_full import is_full
from gatewright.errors import GatewrightError
from gatewright.locks import try_lock, wait_for_lock
from gatewright.repo import disk
from gatewright.repo.repository import Repository
from gatewright.repo.spares import Spares
from gatewright.repo.workspace import STATE, Workspace, has_index, owner_of

Kind = Literal["writer", "critic", "check"]

APART = "apart"  # beside the workspaces: the caches that sandboxed steps get in place of the user's
TRANSCRIPTS = "transcripts"  # there too: their conversations
LAYERS = f"{APART}/layers"  # the installed packages that agents share, which `installs/layers.py` describes
LAYER = "layer"  # in a workspace's folder: a link to the one that it uses
LAYER_RECORD = "record"  # in a layer that is complete
KEY = "pool-key"  # in the repository's state: the name of its folder of workspaces
POOLS = "[0-9a-f]" * 12  # a pattern for that name
USER = "repository"  # in that folder: the path of the state whose workspaces these are
MOVE_HOME = "Set GATEWRIGHT_HOME to a folder of yours outside the repository."


class Pools:
    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._key = repo.state_dir / KEY
        self.root = pools_home()
        self.spares = Spares()
        self._refuse_root_in_checkout()

    def acquire(self, kind: Kind, hidden: tuple[str, ...] = ()) -> Workspace:
        """Return the first workspace of its kind that is neither in use nor claimed. Reset it before use.

        Each set of hidden patterns has its own pool, since an ignored file may hold what its last user could see.
        """
        pool = f"{kind}-{hashlib.sha256(ascii(hidden).encode()).hexdigest()[:12]}" if hidden else kind
        return self._open(*self._first_idle(pool), hidden)

    def make_spare(self, kind: Kind, slot: int, commit: str) -> None:
        """Have this workspace made in the background with the commit's files, if there is none yet."""
        folder = self._create() / f"{kind}-{slot}"

        def fill(*, is_first: bool) -> None:
            if lock := lock_if_idle(folder):
                with lock:
                    is_due = not folder.exists() if is_first else has_index(folder)
                    if is_due:
                        self._open(folder, lock).fill(commit)

        if not folder.exists():
            self.spares.start(folder, partial(fill, is_first=True), partial(fill, is_first=False))

    @contextmanager
    def fresh(self) -> Iterator[Workspace]:
        """Yield a workspace that nothing has used, and that is deleted afterwards."""
        folder, lock = self._first_idle("fresh")
        with lock:
            _delete(folder)
            try:
                yield self._open(folder, lock)
            finally:
                _delete(folder)

    def claimed(self, owner: str) -> Workspace | None:
        """Return the workspace that holds the owner's edits, once the last process in it is gone."""
        for folder in self._folders():
            if owner_of(folder) != owner:
                continue
            lock = wait_for_lock(_lock_path(folder))
            if owner_of(folder) == owner:
                disk.remove_within(folder, "files/.git/index.lock")
                return self._open(folder, lock)
            lock.close()
        return None

    def claims(self) -> list[str]:
        return sorted(filter(None, map(owner_of, self._folders())))

    def paths_of(self, owners: Container[str]) -> list[Path]:
        return [folder / "files" for folder in self._folders() if owner_of(folder) in owners]

    def remove_idle(self) -> int:
        removed = sum(map(remove_if_idle, self._folders()))
        if pools := self._location():
            remove_unused_caches(pools)
        return removed

    def of_every_repository(self) -> Iterator[tuple[Path, bool]]:
        """Yield the folder of each repository that has the same home, and whether it is this one, which is first."""
        if own := self._created():
            yield own, True
        others = (file.parent for file in sorted(self.root.glob(f"{POOLS}/{USER}")))
        yield from ((pools, False) for pools in others if pools != own and disk.is_folder(pools))

    def _first_idle(self, pool: str) -> tuple[Path, BinaryIO]:
        pools = self._create()
        slots = itertools.count()
        while True:
            folder = pools / f"{pool}-{next(slots)}"
            self.spares.leave_to_step(folder)
            if lock := lock_if_idle(folder):
                return folder, lock

    def _open(self, folder: Path, lock: BinaryIO, hidden: tuple[str, ...] = ()) -> Workspace:
        os.utime(lock.fileno())  # for `last_used`
        return Workspace(self._repo, folder, int(folder.name.rpartition("-")[2]), lock, hidden)

    def _location(self) -> Path | None:
        """Return the folder of this repository's workspaces.

        A repository that was moved keeps its workspaces. A copy does not, since the original still has the key.
        """
        if not (key := disk.read_if_present(self._key).decode() or self._key_from_token()):
            return None
        user = Path(os.fsdecode(disk.read_if_present(self.root / key / USER)) or self._repo.state_dir)
        is_copy = user != self._repo.state_dir and disk.read_if_present(user / KEY).decode() == key
        return None if is_copy else self.root / key

    def _key_from_token(self) -> str:
        """Return the key for a stored token.

        Released versions stored one, and their workspaces may still hold edits.
        """
        token = disk.read_if_present(self._repo.state_dir / "pool-token")
        return hashlib.sha256(os.fsencode(self._repo.common_dir) + token).hexdigest()[:12] if token else ""

    def _folders(self) -> list[Path]:
        pools = self._location()
        return workspaces_in(pools) if pools else []

    def _create(self) -> Path:
        if pools := self._created():
            return pools
        with wait_for_lock(self._key.with_suffix(".lock")):
            if pools := self._created():  # by the step that had the lock
                return pools
            pools = self._location() or self.root / os.urandom(6).hex()
            disk.write_durably(self._key, pools.name.encode())
            self._make(pools)
            disk.write_durably(pools / USER, os.fsencode(self._repo.state_dir))
        return pools

    def _created(self) -> Path | None:
        pools = self._location()
        return pools if pools and disk.read_if_present(pools / USER) == os.fsencode(self._repo.state_dir) else None

    def _make(self, pools: Path) -> None:
        try:
            pools.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, since secrets are copied in.
        except OSError as error:
            if is_full(error):
                raise
            raise GatewrightError(f"Workspaces cannot be made in {self.root}: {error.strerror}.", MOVE_HOME) from error

    def _refuse_root_in_checkout(self) -> None:
        repo = self._repo
        is_inside = self.root.is_relative_to(repo.root) and not self.root.is_relative_to(repo.common_dir)
        if is_inside and not repo.ignores(str(self.root / "pool")):
            message = f"Workspaces would be made in {self.root}, which is inside the repository and not ignored."
            raise GatewrightError(message, MOVE_HOME)


def pools_home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.environ.get("GATEWRIGHT_HOME") or Path(state, "gatewright")).expanduser().resolve()


def workspaces_in(pools: Path) -> list[Path]:
    return sorted(filter(disk.is_folder, pools.glob("*-*")))


def last_used(folder: Path) -> float:
    """Return when a workspace was last taken, claimed or released. One that is half deleted has no use."""
    try:
        return max(path.stat().st_mtime for path in (folder / STATE, folder, _lock_path(folder)))
    except FileNotFoundError:
        return 0


def remove_if_idle(folder: Path) -> bool:
    if lock := lock_if_idle(folder):
        with lock:
            _delete(folder)
    return lock is not None


def remove_unused_caches(pools: Path) -> None:
    """Delete the shared caches once no workspace is left. The conversations stay, since a run may continue one."""
    doomed = pools / f"{APART}.deleted"
    with suppress(FileNotFoundError):  # there are none, or another process is deleting them
        disk.remove(doomed)
        if not workspaces_in(pools):
            (pools / APART).rename(doomed)  # first, so that no step finds half of a package
            disk.remove(doomed)


def _delete(folder: Path) -> None:
    disk.remove(folder / STATE)  # First, so that what a kill leaves is not taken for a workspace.
    disk.remove(folder)
    remove_unused_layers(folder.parent)


def remove_unused_layers(pools: Path) -> None:
    for layer in filter(disk.is_folder, pools.glob(f"{LAYERS}/*")):
        if lock := try_lock(layer.with_suffix(".lock")):
            with lock:
                if all(link.resolve() != layer for link in pools.glob(f"*-*/{LAYER}")):
                    disk.remove(layer / LAYER_RECORD)  # First, so that what a kill leaves is not taken for a layer.
                    disk.remove(layer)


def _lock_path(folder: Path) -> Path:
    """Return the lock's path.

    It is beside the folder and never deleted, so two processes cannot lock different files.
    """
    return folder.with_suffix(".lock")


def lock_if_idle(folder: Path) -> BinaryIO | None:
    lock = try_lock(_lock_path(folder))
    if lock and owner_of(folder):
        lock.close()
        return None
    return lock
