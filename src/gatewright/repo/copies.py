"""Bringing untracked files, such as `.env`, from the user's checkout into another."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.repo import disk
from gatewright.repo.checkout import Checkout
from gatewright.repo.objects import index_entries
from gatewright.repo.redaction import Hides
from gatewright.room import require_room


def paths_to_copy(checkout: Checkout, patterns: Iterable[str], hides: Hides | None = None) -> list[str]:
    """The files and whole folders that match, and that neither the user's checkout nor this one tracks."""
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
        require_room(checkout.path, said=str(error))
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
    """Whether it is hidden, or leads by a link to what is, or is the bytecode of that."""
    if hides is None:
        return False
    real = Path(os.path.realpath(root / path))
    names = {path, str(real.relative_to(root))} if real.is_relative_to(root) else {path}
    sources = {re.sub(r"__pycache__/([^/.]+)\.[^/]*pyc$", r"\1.py", name) for name in names}
    return any(hides(name + "/" * real.is_dir()) for name in names | sources)
