"""This module guesses how a repository is set up and tested.

The commands are for /bin/sh in a fresh copy of the repository, with that copy's `.venv/bin` and `node_modules/.bin`
first on PATH. They avoid writing lock files, which would become part of an agent's change.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gatewright.inputs import detect_node, detect_python, project_files
from gatewright.inputs.detect_python import NOT_SEARCHED
from gatewright.inputs.project_files import Detected, json_table, peek, table, toml_table
from gatewright.inputs.shell_commands import in_folder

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
MANIFESTS = (
    *("pyproject.toml", "setup.py", "requirements.txt", "Pipfile", "manage.py"),
    *("package.json", "go.mod", "go.work", "Cargo.toml"),
)
# A manifest in one of these serves the project around it, or is somebody else's.
NOT_PROJECTS = {*NOT_SEARCHED, "test", "tests", "testing", "testdata", "fixtures", "doc", "docs", "third_party"}
DEEPEST = 3
MANIFEST_WITH_PATHS = re.compile(
    r"(^|/)(package\.json|Cargo\.toml|pyproject\.toml|Pipfile|go\.(mod|work)|[^/]*requirements[^/]*(/[^/]+)?\.txt)$"
)
NODE_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "resolutions", "overrides")
REQUIREMENT = r"""(?m)^[ \t]*(?:-e[ \t]*|--editable[ \t=]+|[\w.-]+[ \t]*@[ \t]*)?["']?(?:file:)?(\.[^\s\["';#]*)"""


def detect_commands(root: Path, start: Path | None = None) -> Detected:
    """Detect the commands of the project that is meant by starting in `start`. They are to be run at the root."""
    folder = project_folder(root, start or root)
    found = _detect(root / folder)
    test, setup = (command and in_folder(folder, command) for command in (found.test, found.setup))
    return Detected(test, setup, found.kind)


def project_folder(root: Path, start: Path) -> str:
    """Return the folder of the project around `start`, or else of the only project. "" is the root."""
    if (folder := folder_for_test(root, start)) or has_manifest(root) or "test" in project_files.recipes(root):
        return folder
    projects = list(projects_below(root))
    if len(projects) != 1 or not all(
        (root / file).is_relative_to(projects[0]) for file in detect_python.test_files(root)
    ):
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
    """Return the commands of the first ecosystem that has tests. `kind` is python, node, go, rust, make or unknown."""
    found = [
        each
        for detect in (detect_python.detect, detect_node.detect, project_files.detect, _rust)
        if (each := detect(root))
    ]
    if not found and (loose := detect_python.detect_loose_tests(root)):
        return loose
    if tested := next((each for each in found if each.test), None):
        return tested
    first = found[0] if found else Detected(None, None, "unknown")
    return Detected("make test", first.setup, "make") if "test" in project_files.recipes(root) else first


def is_manifest(path: str) -> bool:
    """Return whether a change to this file means that `setup` must run again."""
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


# Finding which folder of a repository holds the project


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
        "go.mod": project_files.workspace_modules(outer),
        # Cargo refuses a package under a workspace unless it is a member, is excluded or has a workspace of its own.
        "Cargo.toml": ["**", *(f"!{each}/**" for each in _strings(table(cargo, "workspace").get("exclude")))]
        if "workspace" in cargo and "workspace" not in toml_table(folder / "Cargo.toml")
        else [],
    }
    return any((folder / manifest).is_file() and _includes(patterns, path) for manifest, patterns in members.items())


def _pnpm_packages(folder: Path) -> list[str]:
    import yaml  # slow to import, and few projects have this file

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


# Finding dependencies on relative paths that leave the repository


@dataclass(frozen=True)
class PathDependency:
    manifest: str  # from the root
    path: str  # as it is written
    folder: str  # from the root: where the path starts
    readers: tuple[str, ...]  # a command with one of these words needs it


def outside_dependencies(root: Path, files: Iterable[str]) -> Iterator[PathDependency]:
    for name in filter(MANIFEST_WITH_PATHS.search, files):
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
            found = {
                ("go",): replaced + (project_files.workspace_modules(file.parent) if file.name == "go.work" else [])
            }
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
