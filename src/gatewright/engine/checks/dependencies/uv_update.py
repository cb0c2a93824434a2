"""Tells when `uv sync` turns the packages of one lock file into exactly those of another.

uv itself removes, replaces and adds packages by their names and versions. That is not enough if a version now has
other files, or if removing one package would take a file that another also installed.
"""

import csv
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gatewright.engine.checks.dependencies.split import Update
from gatewright.inputs.ecosystems import peek, table, toml_table
from gatewright.repo import disk

PACKAGE = "[[package]]"


def uv_update(command: str, root: Path, lock: str, manifests: Iterable[str]) -> Update:
    projects = [toml_table(root / path) for path in manifests]
    of_projects = [(table(each, "tool", "uv"), table(each, "project").get("requires-python")) for each in projects]
    settings = [lock.partition(PACKAGE)[0], peek(root / "uv.toml"), of_projects]
    return Update(lock, ascii(settings), _can_update, command, _complete)


def _can_update(root: Path, old_lock: str, new_lock: str) -> bool:
    old, new = _origins(old_lock), _origins(new_lock)
    return all(old[release] == new[release] for release in old.keys() & new.keys()) and _no_file_is_shared(root)


def _complete(root: Path) -> bool:
    """uv leaves the folders of a removed package's data and headers. And a new package may share a file."""
    for top in root.glob(".venv/*"):
        if disk.is_folder(top) and top.name not in ("bin", "lib"):
            for folder, _, _ in os.walk(top, topdown=False):
                with suppress(OSError):  # it is not empty
                    Path(folder).rmdir()
    return _no_file_is_shared(root)


def _no_file_is_shared(root: Path) -> bool:
    records = root.glob(".venv/lib/*/site-packages/*.dist-info/RECORD")
    files = [row[0] for record in records for row in csv.reader(peek(record).splitlines()) if row]
    return len(files) == len(set(files))


def _origins(lock: str) -> dict[str, list[str]]:
    """Return the lines that say where each release comes from, by its lines of name and version."""
    origins: dict[str, list[str]] = {}
    for entry in lock.split(PACKAGE)[1:]:
        release = " ".join(re.findall(r"(?m)^(?:name|version) = .*", entry))
        origins.setdefault(release, []).extend(line for line in entry.splitlines() if _is_origin(line))
    return origins


def _is_origin(line: str) -> bool:
    return line.startswith(("source = ", "sdist = ")) or "{ url = " in line
