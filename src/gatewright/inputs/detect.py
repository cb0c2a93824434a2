"""Guessing how a repository is set up and tested.

The commands are for /bin/sh in a fresh copy of the repository, with that copy's `.venv/bin` and `node_modules/.bin`
first on PATH. They avoid writing lock files, which would become part of an agent's change.
"""

import re
from pathlib import Path, PurePosixPath

from gatewright.inputs.ecosystems import Detected, node, peek, python

__all__ = ["Detected", "detect_commands", "is_manifest"]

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


def detect_commands(root: Path) -> Detected:
    """The first ecosystem that has tests wins. `kind` is python, node, go, rust, make or unknown."""
    found = [each for detect in (python.detect, node.detect, _go, _rust) if (each := detect(root))]
    if not found and (loose := python.detect_loose_tests(root)):
        return loose
    if tested := next((each for each in found if each.test), None):
        return tested
    first = found[0] if found else Detected(None, None, "unknown")
    return Detected("make test", first.setup, "make") if _makes_test(root) else first


def is_manifest(path: str) -> bool:
    """Whether a change to this file means that `setup` must run again."""
    file = PurePosixPath(path)
    return bool(MANIFEST.fullmatch(file.name)) or (
        file.parent.name == "requirements" and file.suffix in (".txt", ".in")
    )


def _go(root: Path) -> Detected | None:
    return Detected("go test ./...", None, "go") if (root / "go.mod").is_file() else None


def _rust(root: Path) -> Detected | None:
    if not (root / "Cargo.toml").is_file():
        return None
    test = "cargo test --workspace" if "[workspace" in peek(root / "Cargo.toml") else "cargo test"
    # Cargo always writes a lock file. If setup is the first to, it does not become part of a change.
    return Detected(test, "cargo fetch", "rust")


def _makes_test(root: Path) -> bool:
    makefile = peek(root / "GNUmakefile") or peek(root / "makefile") or peek(root / "Makefile")
    return re.search(r"^(?:[\w-]+ +)*test(?: +[\w-]+)* *:(?!:?=)", makefile, re.MULTILINE) is not None
