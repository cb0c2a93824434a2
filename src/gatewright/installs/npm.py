"""This module splits the set-ups that we detect for npm.

The packages are unpacked once, with no scripts. Those that have install scripts, which can read any file, are then
deleted, and so are the links to workspace packages. For each check `npm install` puts those back, and so runs their
scripts and the project's own in npm's usual order.
"""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewright.inputs import detect_node
from gatewright.inputs.project_files import json_table, peek, table
from gatewright.installs.split import Install, Split, Update
from gatewright.repo import disk

# A check's HOME is new each time, so npm would always ask the registry whether it is out of date itself.
NO_NOTICES = "--no-audit --no-fund --no-update-notifier"
FINISH = {
    "npm ci": f"{{npm}} install --package-lock --no-save --prefer-offline {NO_NOTICES}",
    "npm install --no-package-lock": f"{{npm}} install --no-package-lock {NO_NOTICES}",
}
# Before version 11, npm runs a workspace package's `prepare` in spite of --ignore-scripts.
NO_SCRIPTS = f"--ignore-scripts --script-shell=/usr/bin/true {NO_NOTICES}"
INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
# How a dependency on a folder, an archive or a repository is written.
NOT_FROM_REGISTRY = re.compile(
    r"(file|link|git(hub|lab|\+\w+)?|bitbucket|gist):|[.~]*/|\.+$|[\w.-]+/|[^:]*\.(tgz|gz|tar)$"
)
KINDS = ("dependencies", "devDependencies", "optionalDependencies", "overrides")
INSTALLED = "node_modules/.package-lock.json"  # npm's own list
# With more, one install from nothing is cheaper than installing them for every check.
MOST_MISSING = 25
# npm does not notice that an optional package is missing, and a bundled one comes only with its parent.
NOT_INSTALLED_ALONE = ("optional", "devOptional", "inBundle")
PLAIN_PATH = re.compile(r"(@?\w[\w.-]*/)*\w[\w.-]*")


def split_npm(command: str, root: Path, files: Collection[str]) -> Split | None:
    if command not in FINISH or "package.json" not in files:
        return None
    if any("workspaces" in json_table(above / "package.json") for above in root.parents):
        return None  # npm would install there
    package = json_table(root / "package.json")
    manifests = [path for path in files if posixpath.basename(path) == "package.json"]
    if "workspaces" not in package:
        manifests = ["package.json"]
    if any(_has_path_dependency(json_table(root / path)) for path in manifests):
        return None
    is_locked = command == "npm ci"
    folders = tuple(posixpath.join(posixpath.dirname(path), "node_modules") for path in manifests)
    inputs = (*detect_node.LOCK_FILES["npm"], ".npmrc", *manifests)
    update = _update(root, files) if is_locked else None
    install = Install(f"{command} {NO_SCRIPTS}", inputs, is_locked, _remove_what_depends_on_the_project, update)
    return Split(("npm", "node"), folders, (install,), FINISH[command])


def keeping_packages(setup: str) -> str:
    """Return an agent's `setup` with `npm install` for each `npm ci`, which would first delete the shared packages."""
    return re.sub(r"(?<![\w-])npm ci(?![\w-])", FINISH["npm ci"].format(npm="npm"), setup)


def _update(root: Path, files: Collection[str]) -> Update:
    lock = peek(root / ("npm-shrinkwrap.json" if "npm-shrinkwrap.json" in files else "package-lock.json"))
    # This installs nothing. It is run since `npm install` would not fail if the manifests and the lock file disagree.
    validate = f"npm ci --dry-run {NO_SCRIPTS}"
    return Update(lock, peek(root / ".npmrc"), remove_changed_packages, validate, has_packages)


def _has_path_dependency(package: dict[str, Any]) -> bool:
    return any(NOT_FROM_REGISTRY.match(version) for kind in KINDS for version in _versions(table(package, kind)))


def _versions(dependencies: dict[str, Any]) -> Iterator[str]:
    for value in dependencies.values():
        yield from _versions(value) if isinstance(value, dict) else [str(value)]  # overrides can be nested


def _remove_what_depends_on_the_project(root: Path) -> None:
    if not (root / INSTALLED).exists():  # nothing was installed
        return
    listed = table(json.loads((root / INSTALLED).read_bytes()), "packages")
    installed = {path: entry for path, entry in listed.items() if "node_modules" in path.split("/")}
    unwanted = {path for path, entry in installed.items() if not _is_only_unpacked(root / path, entry)}
    # npm does not notice that an optional package is missing unless it installs the one that asks for it. And a script
    # often links to the files of an optional package that holds its program, which counts as a change to them.
    optional = [
        {path, other}
        for path, entry in installed.items()
        for name in table(entry, "optionalDependencies")
        for other in installed
        if other.endswith(f"node_modules/{name}")
    ]
    while related := {path for pair in optional if pair & unwanted for path in pair} - unwanted:
        unwanted |= related
    for path in (*unwanted, INSTALLED):
        disk.remove_within(root, path)
    for folder in {path.rpartition("node_modules/")[0] for path in installed}:
        remove_broken_links(root / folder / "node_modules")


def _is_only_unpacked(folder: Path, entry: dict[str, Any]) -> bool:
    is_from_registry = entry.get("resolved", "http").startswith("http") and not entry.get("link")
    scripts = table(json_table(folder / "package.json"), "scripts")
    return is_from_registry and INSTALL_SCRIPTS.isdisjoint(scripts) and not (folder / "binding.gyp").exists()


# Deleting the packages whose entries differ between two of npm's lock files
#
# `npm install` then puts in the new ones for each check, as it does those that have install scripts.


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
    """Return whether node_modules has anything in it. npm 9 empties node_modules even for `npm ci --dry-run`."""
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
