"""This module deletes whatever a fresh clone would not have.

`git clean -x` is not enough: it passes over pipes and sockets, and leaves the permissions that a folder was given.
"""

import os
from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from gatewright.core.scope import matcher
from gatewright.repo import disk
from gatewright.repo.scanning import FolderReader


@dataclass(frozen=True)
class Fresh:
    """This class asks for a checkout that has the commit's files, and of all others only these."""

    keep: tuple[str, ...] = ()  # patterns, as in .gitignore
    prefix: str = ""  # the path of the submodule that is being pruned, with its slash

    def inside(self, submodule: str) -> "Fresh":
        return Fresh(self.keep, f"{self.prefix}{submodule}/")

    def keeps(self, path: str) -> bool:
        return matcher(self.keep)(self.prefix + path)


def prune(root: Path, reader: FolderReader, files: Container[str], folders: set[str], fresh: Fresh) -> None:
    """Delete all under `root` but `.git`, these files and folders, and what is to be kept."""
    usual_mode = (root / ".git").stat().st_mode
    for folder in ["", *(f"{folder}/" for folder in sorted(folders))]:
        try:
            content = reader.read(folder)
        except PermissionError:
            (root / folder).chmod(usual_mode)
            content = reader.read(folder)
        if content.mode != usual_mode:
            (root / folder).chmod(usual_mode)
        for path in filterfalse(files.__contains__, (*content.files, *content.folders, *content.special)):
            if path in folders or path == ".git":
                continue
            if fresh.keep:
                _remove_unless_kept(root, path, fresh.keeps)
            else:
                disk.remove(root / path)


def _remove_unless_kept(root: Path, name: str, keeps: Callable[[str], bool]) -> None:
    path = root / name
    is_folder = disk.is_folder(path)
    if keeps(f"{name}/" if is_folder else name):
        return
    if is_folder and os.access(path, os.R_OK | os.W_OK | os.X_OK):
        for child in os.listdir(path):  # noqa: PTH208 (only the names are needed)
            _remove_unless_kept(root, f"{name}/{child}", keeps)
        if any(path.iterdir()):
            return
    disk.remove(path)
