"""This module finds how a Node project is installed and tested."""

import json
import re
from pathlib import Path
from typing import Any

from gatewright.inputs.project_files import Detected, json_table, table

LOCK_FILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
# With a lock file, and without.
INSTALLS = {
    "npm": ("npm ci", "npm install --no-package-lock"),
    "pnpm": ("pnpm install --frozen-lockfile", "pnpm install --no-lockfile"),
    "yarn": ("yarn install --frozen-lockfile", "yarn install --no-lockfile"),
    "yarn 2": ("yarn install --immutable", "yarn install"),
    "bun": ("bun install --frozen-lockfile", "bun install --no-save"),
}
# What makes a script wait for changes, and what to put in its place.
WATCHING = {
    r" --watch(?:All|-all)?(?:[= ]true)?(?=\s|$)(?! false)": "",
    r"\b((?:mocha|vitest|ava)\b[^&|;]*?) -w(?=\s|$)": r"\1",
    r"\bvitest (?:watch|dev)\b": "vitest run",
    r"\b(ng test)\b(?!.*--(?:no-)?watch)": r"\1 --watch=false",
    r"\b(karma start)\b(?!.*--single-run)": r"\1 --single-run",
}
NEVER_ENDS = re.compile(r"\b(nodemon|onchange|chokidar|watchexec)\b|\brun \S*watch")
# Packages whose programs are not named after them.
PROGRAMS = {
    "typescript": "tsc",
    "@angular/cli": "ng",
    "@vue/cli-service": "vue-cli-service",
    "@sveltejs/kit": "svelte-kit",
    **dict.fromkeys(("npm-run-all", "npm-run-all2"), "npm-run-all run-s run-p"),
}
RUN_ONCE_SCRIPTS = ("test:ci", "test:run", "test:once")
BUILT_FILE = re.compile(r'"(\./)?(dist|build|out)/')


def detect(root: Path) -> Detected | None:
    if not (root / "package.json").is_file():
        return None
    package = json_table(root / "package.json")
    locked, manager = _locked(root), manager_of(root)
    version = str(package.get("packageManager")).partition("@")[2]
    modern_yarn = manager == "yarn" and ((root / ".yarnrc.yml").is_file() or version[:2] not in ("", "1."))
    with_lock, without = INSTALLS["yarn 2" if modern_yarn else manager]
    needed = any(package.get(key) for key in ("dependencies", "devDependencies", "optionalDependencies", "workspaces"))
    setup = with_lock if manager in locked else without
    test = _test(table(package, "scripts"), manager)
    if test and _must_build_first(root, package):
        test = f"{manager} run build && {test}"
    return Detected(test, setup if needed or locked else None, "node")


def manager_of(root: Path) -> str:
    declared = str(json_table(root / "package.json").get("packageManager")).partition("@")[0]
    return declared if declared in LOCK_FILES else next(iter(_locked(root)), "npm")


def installed(root: Path, setup: str) -> set[str]:
    """Return the programs that a detected `setup` is expected to install."""
    if setup.partition(" ")[0] not in LOCK_FILES:
        return set()
    package = json_table(root / "package.json")
    names = [*table(package, "dependencies"), *table(package, "devDependencies")]
    return {program for name in names for program in PROGRAMS.get(name, name.rpartition("/")[2]).split()}


def _locked(root: Path) -> list[str]:
    return [manager for manager, names in LOCK_FILES.items() if any((root / name).is_file() for name in names)]


def _must_build_first(root: Path, package: dict[str, Any]) -> bool:
    """Tell whether a workspace's members import each other's built files, which neither install nor test makes."""
    scripts = table(package, "scripts")
    is_workspace = "workspaces" in package or (root / "pnpm-workspace.yaml").is_file()
    already_run = " ".join(str(scripts.get(name)) for name in ("test", "pretest", "prepare", "postinstall"))
    if not is_workspace or "build" not in scripts or "build" in already_run:
        return False
    manifests = [*root.glob("*/package.json"), *root.glob("*/*/package.json")]
    members = [json_table(file) for file in manifests if "node_modules" not in file.relative_to(root).parts]
    imported = {name for each in members for kind in ("dependencies", "devDependencies") for name in table(each, kind)}
    return any(
        BUILT_FILE.search(json.dumps([member.get("main"), member.get("exports")]))
        for member in members
        if str(member.get("name")) in imported and "prepare" not in table(member, "scripts")
    )


def _test(scripts: dict[str, Any], manager: str) -> str | None:
    script = str(scripts.get("test") or "")
    if not script.strip() or "no test specified" in script:
        return "bun test" if manager == "bun" else None
    once = script
    for sign, replacement in WATCHING.items():
        once = re.sub(sign, replacement, once)
    if once == script and not NEVER_ENDS.search(script):
        # `bun test` is bun's own runner, and ignores the script.
        return _as_in_ci("bun run test" if manager == "bun" else f"{manager} test", script)
    if name := next((name for name in RUN_ONCE_SCRIPTS if name in scripts), None):
        return _as_in_ci(f"{manager} run {name}", str(scripts[name]))
    return None if NEVER_ENDS.search(script) else _as_in_ci(once, script)


def _as_in_ci(command: str, script: str) -> str:
    """These runners watch by default, unless they are told that nobody is there."""
    watches = re.search(r"\bvitest\b(?! run)|\b(react-scripts|craco|react-app-rewired) test\b", script)
    return f"CI=true {command}" if watches else command
