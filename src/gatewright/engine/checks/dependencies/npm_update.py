"""Deletes the packages whose entries differ between two of npm's lock files.

`npm install` then puts in the new ones for each check, as it does those that have install scripts.
"""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewright.inputs.ecosystems import table
from gatewright.repo import disk

# With more, one install from nothing is cheaper than installing them for every check.
MOST_MISSING = 25
# npm does not notice that an optional package is missing, and a bundled one comes only with its parent.
NOT_INSTALLED_ALONE = ("optional", "devOptional", "inBundle")
PLAIN_PATH = re.compile(r"(@?\w[\w.-]*/)*\w[\w.-]*")


def remove_changed_packages(root: Path, old_lock: str, new_lock: str) -> bool:
    """Return False, and delete nothing, if `npm install` might then leave other files than `npm ci`."""
    old, new = _packages(old_lock), _packages(new_lock)
    changed = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
    if not old or not new or not all(map(PLAIN_PATH.fullmatch, changed)):
        return False
    required = (path for path, entry in new.items() if not any(map(entry.get, ("link", *NOT_INSTALLED_ALONE))))
    if sum(path in changed or not os.path.lexists(root / path) for path in required) > MOST_MISSING:
        return False
    for packages in (old, new):
        programs = Counter(name for entry in packages.values() for name in table(entry, "bin"))
        for entry in (packages[path] for path in changed & packages.keys()):
            shares_a_program = any(programs[name] > 1 for name in table(entry, "bin"))
            if shares_a_program or any(map(entry.get, NOT_INSTALLED_ALONE)):
                return False
    for path in changed:
        _remove_package(root, path)
    return True


def has_packages(root: Path) -> bool:
    """npm 9 empties node_modules even for `npm ci --dry-run`."""
    return any(root.glob("node_modules/*/package.json"))


def _packages(lock: str) -> dict[str, dict[str, Any]]:
    try:
        entries = table(json.loads(lock), "packages")
    except (ValueError, RecursionError):
        return {}
    return {path: table(entry) for path, entry in entries.items() if "node_modules" in path.split("/")[:-1]}


def _remove_package(root: Path, path: str) -> None:
    """Delete a package, the links to its programs, and the folders that this leaves empty."""
    modules = path.rpartition("node_modules/")[0] + "node_modules"
    if not disk.look(root, modules):
        return
    disk.remove_within(root, path)
    remove_broken_links(root / modules)
    for folder in (root / modules / ".bin", (root / path).parent, root / modules):
        with suppress(OSError):  # it is not empty
            folder.rmdir()


def remove_broken_links(modules: Path) -> None:
    for link in modules.glob(".bin/*"):
        if not link.exists():
            link.unlink()
