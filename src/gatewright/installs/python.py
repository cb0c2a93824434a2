"""This module splits the set-ups that we detect for uv and pip."""

import csv
import os
import posixpath
import re
import shlex
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewright.inputs.project_files import peek, table, toml_table
from gatewright.installs.split import Install, Split, Update
from gatewright.repo import disk

UV = re.compile(r"(?P<sync>uv sync --frozen( --(extra|group) [\w.-]+)*)(?P<pytest> && uv pip install pytest)?")
PIP = re.compile(
    r"""python3\ -m\ venv\ \.venv
    (?P<upgrade>\ &&\ \.venv/bin/python\ -m\ pip\ install\ -q\ 'pip>=25\.1')?
    \ &&\ (?P<finish>\.venv/bin/python\ -m\ pip\ install\ -q
        (?P<editable>\ -e\ (\.|'\.\[(?P<extra>[\w.-]+)\]'))?
        (?P<others>(\ -r\ [\w./-]+|\ --group\ [\w.-]+|\ pytest(-[\w.-]+)?)*)
    )""",
    re.VERBOSE,
)
# A name with its extras, versions, markers and hashes. A path, an archive or a URL may hold the project's own code.
FROM_INDEX = re.compile(r"(?![^;]*\.(whl|zip|tar|tgz)\b)\w[^/@$\\]*")
INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url)[ =]https?://\S+|--trusted-host[ =]\S+")
INCLUDE = re.compile(r"(?:-[rc] *|--(?:requirement|constraint)[ =])([\w./-]+)")
# Without -I, a module of the project's could stand in for one that pip imports.
ISOLATED_PIP = ".venv/bin/python -I -m pip install -q"
REQUIREMENT = re.compile(r"flit[-_]core[ <>=!~,.*\d]*", re.IGNORECASE)
DEFAULT_LICENCES = ("COPYING*", "LICEN[CS]E*", "NOTICE*", "AUTHORS*")
# With any of these, uv or flit would bring other packages or files into the build.
OTHER_INPUTS = re.compile(r"extra-build|external-data|config-settings|import-name|tool\.uv\.(sources|workspace)")
PACKAGE = "[[package]]"


def split_uv(command: str, root: Path, files: Collection[str]) -> Split | None:
    if not (found := UV.fullmatch(command)) or "uv.lock" not in files:
        return None
    manifests = [path for path in files if posixpath.basename(path) == "pyproject.toml"]
    if any("no-build-isolation" in peek(root / name) for name in ("pyproject.toml", "uv.toml")):
        return None  # a dependency's build could then import the project
    if _has_path_dependency(lock := peek(root / "uv.lock")):
        return None
    # A hard link would let a check that edits an installed file edit uv's cache too.
    copying = "export UV_LINK_MODE=copy && "
    sync = f"{copying}{found['sync']} --no-install-workspace"
    install = Install(sync, ("uv.lock", "uv.toml", *manifests), True, update=uv_update(sync, root, lock, manifests))
    finish = copying + re.sub(r"(^|&& )uv ", r"\1{uv} ", command)
    if found["pytest"] or (inputs := flit_build_inputs(root, files)) is None:
        return Split(("uv",), (".venv",), (install,), finish)
    return Split(("uv",), (".venv",), (install, Install(finish, inputs, is_locked=False)), finish="")


def _has_path_dependency(lock: str) -> bool:
    """Return whether the lock file names a local package that is not a member of the uv workspace.

    uv always writes these lines in the same form, and parsing a whole lock file takes longer than `uv sync`.
    """
    members = re.findall(r'"(.+?)"', found[0]) if (found := re.search(r"(?m)^members = \[[^\]]*\]", lock)) else []
    packages = re.findall(r'(?m)^name = "(.+)"\n(?:version = .*\n)?source = \{ \w+ = "(.*?)"', lock)
    if not packages or len(packages) != lock.count("[[package]]"):
        return True
    return any(not re.match(r"\.$|(https?|ssh)://", place) and name not in members for name, place in packages)


def split_pip(command: str, root: Path, files: Collection[str]) -> Split | None:
    if not (found := PIP.fullmatch(command)):
        return None
    upgrade = f" && {ISOLATED_PIP} 'pip>=25.1'" if found["upgrade"] else ""
    installs = [Install(f"python3 -I -m venv .venv{upgrade}", (), is_locked=not upgrade)]
    packages = _pip_packages(found, root)
    if packages is None:
        return Split(("python3",), (".venv",), tuple(installs), found["finish"])
    installs.append(packages)
    inputs = flit_build_inputs(root, files) if found["editable"] else ()
    if inputs is None or _may_shadow_pip(files):
        return Split(("python3",), (".venv",), tuple(installs), found["finish"])
    installs.append(Install(found["finish"], inputs, is_locked=False))
    return Split(("python3",), (".venv",), tuple(installs), finish="")


def _may_shadow_pip(files: Collection[str]) -> bool:
    """Return whether `python -m pip` could import a module of the project's in place of one of its own."""
    modules = {re.split(r"[./]", path)[0] for path in files if re.fullmatch(r"\w+(/__\w+__)?\.pyc?", path)}
    return not modules.isdisjoint({"pip", *sys.stdlib_module_names})


def _pip_packages(found: re.Match[str], root: Path) -> Install | None:
    """Return the command that installs all but the project, if what that is can be told without building it."""
    pyproject = toml_table(root / "pyproject.toml")
    project, others = table(pyproject, "project"), found["others"]
    declared = _declared(project, found["extra"]) if found["editable"] else []
    requirement_files = _with_includes(root, re.findall(r" -r (\S+)", others))
    if declared is None or requirement_files is None:
        return None
    groups = table(pyproject, "dependency-groups").values() if "--group" in others else ()
    grouped = [each for group in groups if isinstance(group, list) for each in group if isinstance(each, str)]
    if not all(FROM_INDEX.fullmatch(each) for each in (*declared, *grouped)) or not (declared or others):
        return None
    command = f"{ISOLATED_PIP} {shlex.join(declared)}{others}"
    if found["editable"]:
        # If anything needs the project itself, this fails, where pip would else fetch a release of the same name.
        constraint = shlex.quote(f"{project['name']} @ file:///dev/null/the-project")
        command = f"echo {constraint} | {command} -c /dev/stdin"
    return Install(command, ("pyproject.toml", *requirement_files), is_locked=False)


def _declared(project: dict[str, Any], extra: str | None) -> list[str] | None:
    """Return the project's dependencies with an extra's, unless its build decides them."""
    dynamic = str(project.get("dynamic"))
    if "name" not in project or "'dependencies'" in dynamic or (extra and "'optional-dependencies'" in dynamic):
        return None
    required = project.get("dependencies", [])
    optional = table(project, "optional-dependencies").get(extra) if extra else []
    return list(map(str, required + optional)) if isinstance(required, list) and isinstance(optional, list) else None


def _with_includes(root: Path, paths: list[str]) -> list[str] | None:
    """Return these requirement files and those that they include, if all name only packages from an index."""
    for path in paths:
        if not (text := peek(root / path)):
            return None
        for line in text.replace("\\\n", " ").splitlines():
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            if include := INCLUDE.fullmatch(line):
                included = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
                if included not in paths:
                    paths.append(included)
            elif line and not (FROM_INDEX.fullmatch(line) or INDEX_OPTION.fullmatch(line)):
                return None
    return paths


# What flit reads to install a project in editable form
#
# Most build backends can run the project's code, so that their builds have to be repeated for every check. Flit has no
# plugins. Unless it is to take the version or the description from the module, it copies metadata and writes one path.


def flit_build_inputs(root: Path, files: Collection[str]) -> tuple[str, ...] | None:
    """Return the files that the build reads and the folders that it looks for, or None if that cannot be told."""
    pyproject = toml_table(root / "pyproject.toml")
    system, project, tools = (table(pyproject, name) for name in ("build-system", "project", "tool"))
    requires = system.get("requires")
    if (
        system.get("build-backend") != "flit_core.buildapi"
        or "backend-path" in system
        or not isinstance(requires, list)
    ):
        return None
    if project.get("dynamic") or not all(REQUIREMENT.fullmatch(str(each)) for each in requires):
        return None
    settings = [*table(tools, "flit"), *project, *(f"tool.uv.{key}" for key in table(tools, "uv"))]
    if OTHER_INPUTS.search(" ".join([*settings, peek(root / "uv.toml")])):
        return None

    name = table(table(tools, "flit"), "module").get("name") or str(project.get("name")).replace("-", "_")
    module = str(name).replace(".", "/")
    places = [f"{folder}{module}{suffix}" for folder in ("", "src/") for suffix in ("", ".py")]
    readme = project.get("readme")
    named = [readme if isinstance(readme, str) else table(project, "readme").get("file")]
    named.append(table(project, "license").get("file"))
    try:
        patterns = [*project.get("license-files", ()), *DEFAULT_LICENCES]
        licences = sorted(str(path.relative_to(root)) for pattern in patterns for path in root.glob(pattern))
    except (TypeError, ValueError, NotImplementedError):  # flit will say what is wrong with them
        return None
    read = [*filter(None, named), *licences]
    if not all(isinstance(path, str) and path in files for path in read):
        return None
    return *read, *(place for place in places if (root / place).exists())


# Telling when `uv sync` turns the packages of one lock file into exactly those of another
#
# uv itself removes, replaces and adds packages by their names and versions. That is not enough if a version now has
# other files, or if removing one package would take a file that another also installed.


def uv_update(command: str, root: Path, lock: str, manifests: Iterable[str]) -> Update:
    projects = [toml_table(root / path) for path in manifests]
    of_projects = [(table(each, "tool", "uv"), table(each, "project").get("requires-python")) for each in projects]
    settings = [lock.partition(PACKAGE)[0], peek(root / "uv.toml"), of_projects]
    return Update(lock, ascii(settings), _can_update, command, _complete)


def _can_update(root: Path, old_lock: str, new_lock: str) -> bool:
    old, new = _origins(old_lock), _origins(new_lock)
    return all(old[release] == new[release] for release in old.keys() & new.keys()) and _no_file_is_shared(root)


def _complete(root: Path) -> bool:
    """Return whether the environment is as a new install would leave it.

    uv leaves the folders of a removed package's data and headers. And a new package may share a file.
    """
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
