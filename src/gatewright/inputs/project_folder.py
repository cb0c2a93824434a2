"""Finds which folder of a repository holds the project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from gatewright.inputs.ecosystems import go, json_table, peek, table, toml_table
from gatewright.inputs.ecosystems.python import NOT_SEARCHED

MANIFESTS = (
    *("pyproject.toml", "setup.py", "requirements.txt", "Pipfile", "manage.py"),
    *("package.json", "go.mod", "go.work", "Cargo.toml"),
)
# A manifest in one of these serves the project around it, or is somebody else's.
NOT_PROJECTS = {*NOT_SEARCHED, "test", "tests", "testing", "testdata", "fixtures", "doc", "docs", "third_party"}
DEEPEST = 3


def has_manifest(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in MANIFESTS)  # noqa: PTH113 (never raises)


def folders_up(root: Path, start: Path) -> list[Path]:
    """List the starting folder and those above it, ending with the root."""
    start = start.resolve()
    inside = start.relative_to(root.resolve()) if start.is_relative_to(root.resolve()) else Path()
    return [root / folder for folder in (inside, *inside.parents)]


def projects_around(root: Path, start: Path) -> list[Path]:
    """List the projects that hold the starting folder, nearest first. An outer workspace stands for its members."""
    folders = folders_up(root, start)
    return [
        folder
        for index, folder in enumerate(folders)
        if has_manifest(folder)
        and NOT_PROJECTS.isdisjoint(folder.relative_to(root).parts)
        and not any(is_member(folder, outer) for outer in folders[index + 1 :])
    ]


def projects_below(folder: Path, depth: int = DEEPEST) -> Iterator[Path]:
    """Yield the outermost projects under a folder, apart from those in other repositories."""
    for child in sorted(folder.glob("[!.]*/")) if depth else ():
        if child.name not in NOT_PROJECTS and not child.is_symlink() and not os.path.lexists(child / ".git"):
            yield from [child] if has_manifest(child) else projects_below(child, depth - 1)


def is_member(folder: Path, outer: Path) -> bool:
    """Tell whether `outer` has an npm, pnpm, uv, Cargo or Go workspace that includes the folder."""
    path = folder.relative_to(outer).as_posix()
    npm = json_table(outer / "package.json").get("workspaces")
    uv = table(toml_table(outer / "pyproject.toml"), "tool", "uv", "workspace")
    cargo = toml_table(outer / "Cargo.toml")
    members = {
        "package.json": _strings(table(npm).get("packages") or npm) + _pnpm_packages(outer),
        "pyproject.toml": _strings(uv.get("members")) + [f"!{each}" for each in _strings(uv.get("exclude"))],
        "go.mod": go.workspace_modules(outer),
        # Cargo refuses a package under a workspace unless it is a member, is excluded or has a workspace of its own.
        "Cargo.toml": ["**", *(f"!{each}/**" for each in _strings(table(cargo, "workspace").get("exclude")))]
        if "workspace" in cargo and "workspace" not in toml_table(folder / "Cargo.toml")
        else [],
    }
    return any((folder / manifest).is_file() and _includes(patterns, path) for manifest, patterns in members.items())


def _pnpm_packages(folder: Path) -> list[str]:
    try:
        return _strings(table(yaml.safe_load(peek(folder / "pnpm-workspace.yaml"))).get("packages"))
    except (yaml.YAMLError, ValueError, RecursionError):
        return []


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _includes(patterns: list[str], path: str) -> bool:
    matching = [pattern for pattern in patterns if _matches(pattern.removeprefix("!"), path)]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _matches(glob: str, path: str) -> bool:
    parts = ("(?:[^/]+/)*" if part == "**" else re.escape(part) + "/" for part in Path(glob).parts)
    return re.fullmatch("".join(parts).replace(r"\*", "[^/]*"), f"{path}/") is not None
