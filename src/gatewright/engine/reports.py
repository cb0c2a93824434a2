"""Moves reports between workspaces and the run's own files. Links are never followed: an agent made them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.engine.order import Order


def hand_over(order: Order, names: Iterable[str], folder: Path) -> None:
    for name in names:
        remove(folder, name)
        _copy(order.report(name), folder / name)


def keep(order: Order, folder: Path, name: str) -> bool:
    """Store `name` from the folder as this step's report, if it is there."""
    return _inside(folder, name) and _copy(folder / name, order.folder / "reports" / name)


def is_kept(order: Order, name: str) -> bool:
    return any(files_of(order.folder / "reports" / name))


def remove(folder: Path, name: str) -> None:
    path = folder / name
    if not _inside(folder, name):
        return
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def untracked(names: Iterable[str], files: list[str]) -> list[str]:
    return [name for name in names if not is_tracked(name, files)]


def is_tracked(name: str, files: list[str]) -> bool:
    folder = f"{name.rstrip('/')}/"
    return any(file == name or file.startswith(folder) for file in files)


def files_of(report: Path) -> Iterator[Path]:
    paths = sorted(report.rglob("*")) if report.is_dir() else [report]
    return (path for path in paths if path.is_file() and not path.is_symlink())


def _inside(folder: Path, name: str) -> bool:
    return os.path.realpath(folder / name) == str(folder.resolve() / name)


def _copy(source: Path, target: Path) -> bool:
    files = list(files_of(source))
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as reader, copy.open("wb") as writer:
            shutil.copyfileobj(reader, writer)
            writer.flush()
            os.fsync(writer.fileno())  # before the event that names it
    return bool(files)
