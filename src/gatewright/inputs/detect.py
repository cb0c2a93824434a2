"""Guessing how a repository is set up and tested.

The commands are for /bin/sh in a fresh copy of the repository, with that copy's `.venv/bin` and `node_modules/.bin`
first on PATH. They avoid writing lock files, which would become part of an agent's change.
"""

import re
from pathlib import Path, PurePosixPath

from gatewright.inputs.command_folder import in_folder
from gatewright.inputs.ecosystems import Detected, go, make, node, peek, python
from gatewright.inputs.project_folder import has_manifest, projects_around, projects_below

__all__ = ["Detected", "detect_commands", "folder_for_test", "is_manifest", "project_folder"]

MANIFEST = re.compile(
    r"""
    pyproject\.toml | setup\.(py|cfg) | Pipfile(\.lock)? | (uv|poetry|pdm)\.lock | pylock(\..+)?\.toml
    | .*(requirements|constraints).*\.(txt|in) | environment\.ya?ml
    | package(-lock)?\.json | npm-shrinkwrap\.json | pnpm-(lock|workspace)\.yaml | yarn\.lock | bun\.lockb?
    | \.npmrc | \.yarnrc(\.yml)? | go\.(mod|sum|work) | Cargo\.(toml|lock) | Gemfile(\.lock)? | composer\.(json|lock)
    | pom\.xml | build\.gradle(\.kts)? | mix\.(exs|lock)
    """,
    re.VERBOSE,
)


def detect_commands(root: Path, start: Path | None = None) -> Detected:
    """Detect the commands of the project that is meant by starting in `start`. They are to be run at the root."""
    folder = project_folder(root, start or root)
    found = _detect(root / folder)
    test, setup = (command and in_folder(folder, command) for command in (found.test, found.setup))
    return Detected(test, setup, found.kind)


def project_folder(root: Path, start: Path) -> str:
    """Return the folder of the project around `start`, or else of the only project. "" is the root."""
    if (folder := folder_for_test(root, start)) or has_manifest(root) or "test" in make.recipes(root):
        return folder
    projects = list(projects_below(root))
    if len(projects) != 1 or not all((root / file).is_relative_to(projects[0]) for file in python.test_files(root)):
        return ""
    return projects[0].relative_to(root).as_posix()


def folder_for_test(root: Path, start: Path) -> str:
    """Return the folder in which a test command that was typed in `start` is to run. "" is the root."""
    projects = projects_around(root, start)
    if projects in ([], [root]):
        return ""
    # A manifest with no tests may only set a module type or list a tool, so one with tests goes before it.
    chosen = next((folder for folder in projects if _detect(folder).test), projects[0])
    return "" if chosen == root else chosen.relative_to(root).as_posix()


def _detect(root: Path) -> Detected:
    """The first ecosystem that has tests wins. `kind` is python, node, go, rust, make or unknown."""
    found = [each for detect in (python.detect, node.detect, go.detect, _rust) if (each := detect(root))]
    if not found and (loose := python.detect_loose_tests(root)):
        return loose
    if tested := next((each for each in found if each.test), None):
        return tested
    first = found[0] if found else Detected(None, None, "unknown")
    return Detected("make test", first.setup, "make") if "test" in make.recipes(root) else first


def is_manifest(path: str) -> bool:
    """Whether a change to this file means that `setup` must run again."""
    file = PurePosixPath(path)
    return bool(MANIFEST.fullmatch(file.name)) or (
        file.parent.name == "requirements" and file.suffix in (".txt", ".in")
    )


def _rust(root: Path) -> Detected | None:
    if not (root / "Cargo.toml").is_file():
        return None
    test = "cargo test --workspace" if "[workspace" in peek(root / "Cargo.toml") else "cargo test"
    # Cargo always writes a lock file. If setup is the first to, it does not become part of a change.
    return Detected(test, "cargo fetch", "rust")
