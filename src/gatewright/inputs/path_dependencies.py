"""Finds dependencies on relative paths that leave the repository."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gatewright.inputs.ecosystems import go, json_table, peek, table, toml_table
from gatewright.inputs.project_folder import NOT_PROJECTS

MANIFEST = re.compile(
    r"(^|/)(package\.json|Cargo\.toml|pyproject\.toml|Pipfile|go\.(mod|work)|[^/]*requirements[^/]*(/[^/]+)?\.txt)$"
)
NODE_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "resolutions", "overrides")
REQUIREMENT = r"""(?m)^[ \t]*(?:-e[ \t]*|--editable[ \t=]+|[\w.-]+[ \t]*@[ \t]*)?["']?(?:file:)?(\.[^\s\["';#]*)"""


@dataclass(frozen=True)
class PathDependency:
    manifest: str  # from the root
    path: str  # as it is written
    folder: str  # from the root: where the path starts
    readers: tuple[str, ...]  # a command with one of these words needs it


def outside_dependencies(root: Path, files: Iterable[str]) -> Iterator[PathDependency]:
    for name in filter(MANIFEST.search, files):
        if NOT_PROJECTS.isdisjoint(name.split("/")) and ".." in peek(root / name):
            for each in _dependencies(root / name, name):
                if posixpath.normpath(posixpath.join(each.folder, each.path)).partition("/")[0] == "..":
                    yield each


def _dependencies(file: Path, name: str) -> list[PathDependency]:
    folder = posixpath.dirname(name)
    found: dict[tuple[str, ...], Iterable[str]]
    match file.name:
        case "package.json":
            found = {("npm", "pnpm", "yarn", "bun"): _node_paths(file)}
        case "Cargo.toml":
            tables = {key: value for key, value in toml_table(file).items() if key not in ("package", "lib")}
            found = {("cargo",): _paths(tables)}
        case "pyproject.toml":
            tool = table(toml_table(file), "tool")
            found = {("uv",): _paths(table(tool, "uv", "sources")), ("poetry", "pip"): _paths(table(tool, "poetry"))}
        case "Pipfile":
            found = {("pipenv",): _paths(toml_table(file))}
        case "go.mod" | "go.work":
            replaced = re.findall(r'=>[ \t]*"?(\.[^\s"]*)', re.sub("//.*", "", peek(file)))
            found = {("go",): replaced + (go.workspace_modules(file.parent) if file.name == "go.work" else [])}
        case _:
            # pip reads a path from where it runs, which is above a `requirements` folder.
            folder = re.sub(r"(^|/)requirements$", "", folder)
            found = {(file.name,): re.findall(REQUIREMENT, peek(file))}
    return [PathDependency(name, path, folder, readers) for readers, paths in found.items() for path in paths]


def _node_paths(file: Path) -> Iterator[str]:
    package = json_table(file)
    for version in (version for section in NODE_SECTIONS for version in table(package, section).values()):
        if found := re.fullmatch(r"(?:file:|link:|portal:)?(\..*)", str(version)):
            yield found[1]


def _paths(value: object) -> Iterator[str]:
    """Yield every `path` at any depth."""
    if isinstance(path := table(value).get("path"), str):
        yield path
    for inner in value if isinstance(value, list) else table(value).values():
        yield from _paths(inner)
